package peer

import (
	"context"
	"crypto/tls"
	"log/slog"
	"maps"
	"math/bits"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/rouse-dev/rouse/internal/gateway"
	"github.com/rouse-dev/rouse/internal/pool"
	"github.com/rouse-dev/rouse/internal/record"
	"github.com/rouse-dev/rouse/internal/upstream"
)

// How often the others are asked: at rest, and while anything is on the move.
const (
	slowRound  = time.Second
	quickRound = 25 * time.Millisecond
)

// Options configure a Ring.
type Options struct {
	// Name and Address are this replica's.
	Name, Address string
	TLS           *tls.Config
	Fleet         *pool.Fleet
	Table         *gateway.Table
	Log           *slog.Logger
	// Gained is called after this replica has been given revisions, or the lead.
	Gained func()
	// OwnRecords answers for this replica.
	OwnRecords func(record.Query) record.Answer
}

// Ring is one replica's part in the sharing.
type Ring struct {
	Options
	client *http.Client
	view   atomic.Pointer[view]
	nudge  chan struct{}

	mu      sync.Mutex
	own     standing
	heard   time.Time // when this replica last saw its own lease renewed
	resumed time.Time // when it did so after a silence
	members map[string]*member
}

// view is the outcome of the last round. It never changes.
type view struct {
	holds  shards
	owners [shardCount]*member // nil for this replica, and for one that does not answer
	deputy *member
	// routers are the other replicas that route requests by their own tables.
	routers []*member
	settled bool
}

// member is another replica.
type member struct {
	name, address string
	requests      *upstream.Upstream
	cutOff        context.CancelFunc
	renewed       time.Time // guarded by the ring's lock
	last          *report   // only Run uses it
}

// New returns a ring that holds nothing until it runs.
func New(o Options) *Ring {
	r := &Ring{Options: o, nudge: make(chan struct{}, 1), members: map[string]*member{}, heard: time.Now()}
	r.client = &http.Client{Timeout: callTimeout, Transport: &http.Transport{TLSClientConfig: o.TLS, IdleConnTimeout: time.Minute}}
	r.view.Store(&view{})
	return r
}

// Leads reports whether this replica is the leader.
func (r *Ring) Leads() bool { return r.view.Load().holds.has(leaderShard) }

// Owns reports whether this replica runs a family of revisions.
func (r *Ring) Owns(family types.UID) bool { return r.view.Load().holds.has(shardOf(family)) }

// Settled reports whether this replica holds all that it should, and no more.
func (r *Ring) Settled() bool { return r.view.Load().settled }

// Owner implements gateway.Peers.
func (r *Ring) Owner(family types.UID) *upstream.Upstream {
	return r.view.Load().owners[shardOf(family)].upstream()
}

// Deputy implements gateway.Peers.
func (r *Ring) Deputy() *upstream.Upstream { return r.view.Load().deputy.upstream() }

func (m *member) upstream() *upstream.Upstream {
	if m == nil {
		return nil
	}
	return m.requests
}

// Leave hands all that it can to the others.
func (r *Ring) Leave() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.own.Leaving = true
	r.wake()
}

func (r *Ring) wake() {
	select {
	case r.nudge <- struct{}{}:
	default:
	}
}

// Saw notes when a replica's lease was last renewed. The zero time says that it has none.
func (r *Ring) Saw(name, address string, renewed time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if name == r.Name {
		if time.Since(r.heard) > expiry/2 {
			r.resumed = time.Now()
		}
		r.heard = time.Now()
		return
	}
	if !renewed.IsZero() {
		r.meet(name, address).renewed = renewed
	} else if m := r.members[name]; m != nil {
		m.renewed = renewed
		r.wake()
	}
}

// standing needs the lock.
func (r *Ring) standing() standing {
	own := r.own
	own.Silent, own.Recovering = time.Since(r.heard), time.Since(r.resumed) < expiry
	return own
}

// meet needs the lock.
func (r *Ring) meet(name, address string) *member {
	m := r.members[name]
	if m == nil || m.address != address {
		if m != nil {
			m.cutOff()
		}
		alive, cutOff := context.WithCancel(context.Background())
		m = &member{name: name, address: address, requests: upstream.NewPeer(alive, address, r.TLS), cutOff: cutOff, renewed: time.Now()}
		r.members[name] = m
		r.wake()
	}
	return m
}

// Run takes part until ctx ends, and then lets go of everything.
func (r *Ring) Run(ctx context.Context) {
	defer func() {
		r.publish(&view{})
		r.mu.Lock()
		defer r.mu.Unlock()
		r.own.Claims, r.own.Leaving = 0, true
	}()
	for told := (standing{}); ctx.Err() == nil; {
		r.mu.Lock()
		own, members := r.standing(), slices.Collect(maps.Values(r.members))
		r.mu.Unlock()
		news := own.Claims != told.Claims || own.unfitness() != told.unfitness()
		told = own
		sightings := r.ask(ctx, members, news)
		if ctx.Err() != nil {
			return
		}
		select {
		case <-time.After(r.conclude(own, members, sightings)):
		case <-r.nudge:
		case <-ctx.Done():
		}
	}
}

func (r *Ring) ask(ctx context.Context, members []*member, news bool) []sighting {
	sightings := make([]sighting, len(members))
	var all sync.WaitGroup
	for i, m := range members {
		all.Go(func() {
			answer, err := call[report](ctx, r, m, standingPath, greeting{r.Name, r.Address, news})
			// Its address may have gone to another replica since.
			s := sighting{name: m.name, answers: err == nil && answer.Name == m.name}
			if s.answers {
				m.last = &answer
			}
			if m.last != nil {
				s.standing = &m.last.standing
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			s.alive = time.Since(m.renewed) < expiry
			sightings[i] = s
		})
	}
	all.Wait()
	return sightings
}

// conclude acts on a round, and returns the pause before the next.
func (r *Ring) conclude(own standing, members []*member, sightings []sighting) time.Duration {
	p := decide(r.Name, own, r.view.Load().holds, sightings)
	next, carried, pause := &view{holds: p.holds, settled: p.holds == p.next.Claims}, pool.Carried{}, slowRound
	for i, m := range members {
		s := sightings[i]
		if !s.answers && !s.alive {
			r.bury(m)
			continue
		}
		if s.standing == nil || !s.standing.Isolated {
			next.routers = append(next.routers, m)
		}
		if m.last != nil {
			carried.Add(m.last.Carrying)
		}
		if !s.answers {
			pause = 10 * quickRound
			continue
		}
		for shard, owner := range p.owners {
			if owner == m.name {
				next.owners[shard] = m
			}
		}
		if p.next.Isolated && s.standing.unfitness() == 0 {
			next.deputy = m
		}
	}
	r.Fleet.SetCarried(carried)
	r.publish(next)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.own.Claims, r.own.Isolated = p.next.Claims, p.next.Isolated
	switch {
	case p.next.Claims != own.Claims || p.next.Isolated != own.Isolated:
		return 0
	case !next.settled || len(carried) > 0:
		return quickRound
	}
	return pause
}

func (r *Ring) publish(next *view) {
	old := r.view.Load()
	if next.holds == old.holds {
		r.view.Store(next)
		return
	}
	// A controller writes a revision's status only while its pool is here, so the view gains last and loses first.
	r.view.Store(&view{holds: old.holds & next.holds, owners: next.owners, deputy: next.deputy, routers: next.routers})
	r.Fleet.Assign(func(family types.UID) bool { return next.holds.has(shardOf(family)) })
	r.view.Store(next)
	r.Log.Info("the sharing has changed", "shards", bits.OnesCount64(uint64(next.holds)), "of", shardCount, "leads", r.Leads())
	if next.holds&^old.holds != 0 {
		r.Gained()
	}
}

func (r *Ring) bury(m *member) {
	r.mu.Lock()
	if r.members[m.name] == m {
		delete(r.members, m.name)
	}
	r.mu.Unlock()
	m.requests.Close()
	// One that left in good order has sent all of its answers, which slow clients may still be reading.
	if m.last == nil || !m.last.Leaving {
		m.cutOff()
		r.Log.Warn("a replica is given up for dead", "replica", m.name)
	}
}
