package peer

import (
	"fmt"
	"maps"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// model is a replica, whose rounds a test takes apart into single questions.
type model struct {
	name       string
	own, asked standing
	holds      shards
	known      map[string]*standing // by name, the last answer
	toAsk      []string
	seen       []sighting
	inRound    bool
	// A replica that is down answers nothing. Its lease runs out some time later.
	down, expired bool
}

type models map[string]*model

// join has a replica read the leases that there are. The others learn of it later.
func (all models) join(name string) {
	m := &model{name: name, known: map[string]*standing{}}
	for other := range all {
		m.known[other] = nil
	}
	all[name] = m
}

func (m *model) meet(name string) {
	if _, known := m.known[name]; !known && name != m.name {
		m.known[name] = nil
	}
}

func (all models) step(m *model) {
	switch {
	case m.down:
	case !m.inRound:
		m.inRound, m.asked, m.toAsk, m.seen = true, m.own, slices.Sorted(maps.Keys(m.known)), nil
	case len(m.toAsk) > 0:
		other := all[m.toAsk[0]]
		if m.toAsk = m.toAsk[1:]; !other.down {
			other.meet(m.name)
			m.known[other.name] = new(other.own)
		}
		m.seen = append(m.seen, sighting{name: other.name, standing: m.known[other.name], answers: !other.down, alive: !other.expired})
	default:
		p := decide(m.name, m.asked, m.holds, m.seen)
		m.inRound, m.holds, m.own.Claims, m.own.Isolated = false, p.holds, p.next.Claims, p.next.Isolated
	}
}

func (all models) held(t *testing.T) (union shards) {
	for _, m := range all {
		if !m.down {
			if union&m.holds != 0 {
				t.Fatalf("%s holds a shard that another does", m.name)
			}
			union |= m.holds
		}
	}
	return union
}

func TestNoShardHasTwoHoldersAndEachEndsWithOne(t *testing.T) {
	for seed := range uint64(300) {
		random, all := rand.New(rand.NewPCG(seed, 0)), models{}
		all.join("first")
		pick := func() *model { return all[slices.Sorted(maps.Keys(all))[random.IntN(len(all))]] }
		for i := range 600 {
			switch m, n := pick(), random.IntN(200); {
			case n < 2 && len(all) < 6:
				all.join(fmt.Sprint("replica-", i))
			case n < 3:
				m.own.Leaving = true
			case n < 4:
				m.down = m.down || m.name != "first"
			case n < 8:
				m.expired = random.IntN(2) == 0 // as when it, or the one who looks, has lost the API server
			case n < 10:
				m.own.Silent, m.own.Recovering = time.Duration(random.IntN(3))*expiry, random.IntN(2) == 0
			case n < 20:
				m.meet(pick().name)
			default:
				all.step(m)
			}
			all.held(t)
		}
		for range 100 {
			for _, m := range all {
				m.expired = m.down
				all.step(m)
			}
		}
		if union := all.held(t); union != ^shards(0) {
			t.Fatalf("seed %d: only %d shards are held", seed, bits.OnesCount64(uint64(union)))
		}
	}
}

func TestWhoGetsShards(t *testing.T) {
	const half = -1
	for name, c := range map[string]struct {
		own   standing
		other sighting
		want  int
	}{
		"an equal":                  {other: sighting{standing: &standing{}, answers: true, alive: true}, want: half},
		"expired, but it answers":   {other: sighting{standing: &standing{}, answers: true}, want: half},
		"silent, but not expired":   {other: sighting{standing: &standing{}, alive: true}, want: half},
		"silent and expired":        {other: sighting{standing: &standing{}}, want: shardCount},
		"it is leaving":             {other: sighting{standing: &standing{Leaving: true}, answers: true}, want: shardCount},
		"both are leaving":          {standing{Leaving: true}, sighting{standing: &standing{Leaving: true}, answers: true}, half},
		"only this one is cut off":  {standing{Silent: 2 * expiry}, sighting{standing: &standing{}, answers: true}, 0},
		"it is the first to hear":   {standing{Silent: time.Hour}, sighting{standing: &standing{Recovering: true}, answers: true}, half},
		"cut off before the outage": {standing{Silent: time.Hour, Isolated: true}, sighting{standing: &standing{Recovering: true}, answers: true}, 0},
		"the API server is stopped": {standing{Silent: time.Hour}, sighting{standing: &standing{Silent: time.Hour - time.Second}, answers: true}, half},
	} {
		c.other.name = "other"
		got := bits.OnesCount64(uint64(decide("self", c.own, 0, []sighting{c.other}).next.Claims))
		if c.want == half && (got < shardCount/4 || got > 3*shardCount/4) || c.want != half && got != c.want {
			t.Errorf("%s: it claims %d", name, got)
		}
	}
}
