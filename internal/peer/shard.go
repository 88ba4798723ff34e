// Package peer shares the revisions out among the replicas of Rouse, and picks their leader.
//
// Leases say which replicas there are. From that list each works out the same owner for every shard.
// A replica first claims a shard, then asks all the others what they claim, and takes it only if none
// of them does. It drops a claim only once it binds no more requests for it. So no two hold one shard,
// unless one has been given up for dead: its lease has run out, and it does not answer.
//
// None of this needs the API server, so it all stands while that is away.
package peer

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/fnv"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

const (
	shardCount = 64
	// leaderShard has no revisions. Its holder runs the controllers of the other kinds.
	leaderShard = 0
	// expiry is how long a lease lasts.
	expiry = 6 * time.Second
)

// shards is a set of them.
type shards uint64

func (s shards) has(shard int) bool { return s&(1<<shard) != 0 }

// shardOf keeps the revisions of a Configuration together, since a rollout with no surge must count them all.
func shardOf(family types.UID) int {
	hash := fnv.New32a()
	hash.Write([]byte(family))
	return 1 + int(hash.Sum32()%(shardCount-1))
}

// standing is what a replica says of itself.
type standing struct {
	Claims shards
	// Silent is how long it has not heard from the API server, and Isolated says that another has.
	Silent   time.Duration
	Isolated bool
	// Recovering says that it hears again after a silence, but has not for long. The others may be about to.
	Recovering bool
	Leaving    bool
}

// unfitness ranks replicas. Only the fittest are given shards, so that even the last to leave serves until it goes.
func (s standing) unfitness() int {
	switch {
	case s.Leaving:
		return 2
	case s.Isolated:
		return 1
	}
	return 0
}

// sighting is what is known of another replica.
type sighting struct {
	name string
	// standing is its last answer, if it has ever given one; answers says that it gave one just now.
	standing       *standing
	answers, alive bool
}

// plan is what a replica makes of one round of answers.
type plan struct {
	owners [shardCount]string
	next   standing
	holds  shards
}

// decide is given the standing that the replica had when it asked. Those who neither answer nor have a live lease are dead.
func decide(self string, own standing, holds shards, others []sighting) (p plan) {
	p.next, p.next.Claims, p.next.Isolated = own, 0, false
	var contested shards
	others = slices.DeleteFunc(slices.Clone(others), func(s sighting) bool { return !s.answers && !s.alive })
	for _, other := range others {
		if !other.answers {
			contested = ^shards(0) // it may have claimed anything since
			continue
		}
		contested |= other.standing.Claims
		if own.Silent > other.standing.Silent+expiry && (own.Isolated || !other.standing.Recovering) {
			p.next.Isolated = true
		}
	}

	fittest, least := []string{self}, p.next.unfitness()
	for _, other := range others {
		switch {
		case other.standing == nil || other.standing.unfitness() > least:
		case other.standing.unfitness() < least:
			fittest, least = []string{other.name}, other.standing.unfitness()
		default:
			fittest = append(fittest, other.name)
		}
	}
	for shard := range p.owners {
		if p.owners[shard] = keenest(shard, fittest); p.owners[shard] == self {
			p.next.Claims |= 1 << shard
		}
	}
	p.holds = p.next.Claims & (holds | own.Claims&^contested)
	return p
}

// keenest draws lots, so that a replica's coming or going moves only its own shards.
func keenest(shard int, names []string) (winner string) {
	var best uint64
	for _, name := range names {
		lot := sha256.Sum256(append([]byte(name), byte(shard)))
		if drawn := binary.BigEndian.Uint64(lot[:]); drawn >= best {
			winner, best = name, drawn
		}
	}
	return winner
}
