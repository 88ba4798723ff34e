package pool

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/rouse-dev/rouse/internal/runtime"
	"github.com/rouse-dev/rouse/internal/scale"
)

// A revision moves between replicas with no wait for its requests. The old owner stops binding, and
// says what it still carries on each instance; the new one counts that against the instance's slots.
// The old owner also names the instances that it has only just begun, so that the new one does not start them again.

// settleTime is the longest that an instance which was taken over may hold back its revision's status.
const settleTime = 3 * time.Second

const (
	// showsWithin is how long an instance that exists is given to show in its next owner's watch.
	showsWithin = 3 * time.Second
	// recountAfter is how soon a pool that counts on such an instance looks whether it still may.
	recountAfter = 50 * time.Millisecond
)

// Elsewhere says that this replica does not run a revision.
type Elsewhere struct{ Family types.UID }

func (Elsewhere) Error() string { return "no replica of Rouse that runs the revision can be reached" }

// Burden is what a replica still has to do with an instance of a revision that it has given up.
type Burden struct {
	Requests int
	// Stopping holds if it has told the instance to end.
	Stopping bool
	// BegunFor is the name of the instance's revision, while it may be too new for the others to have seen.
	BegunFor string `json:",omitempty"`
}

// begun is an instance that this replica made, and let go of before it was ready.
type begun struct {
	revision string
	until    time.Time
}

// Carried has burdens by namespace and instance, joined with a slash.
type Carried map[string]Burden

// Add adds another replica's burdens.
func (c Carried) Add(more Carried) {
	for key, b := range more {
		c[key] = Burden{c[key].Requests + b.Requests, c[key].Stopping || b.Stopping, cmp.Or(c[key].BegunFor, b.BegunFor)}
	}
}

func (p *Pool) ownership() error {
	if p.elsewhere {
		return Elsewhere{p.spec.Family}
	}
	return nil
}

// Park holds a request that has no owner to go to for a time, within the limits on waiting requests.
func (p *Pool) Park(ctx context.Context, bytes int64, pause time.Duration) error {
	if err := p.fleet.reserveWaiting(p, bytes); err != nil {
		return err
	}
	defer p.fleet.releaseWaiting(bytes)
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Assign says which families this replica runs. When it returns, no other's request is bound here.
func (f *Fleet) Assign(owns func(family types.UID) bool) {
	f.owns.Store(&owns)
	// All adopt before any acts, so that a swap with no surge counts its whole family.
	pools := slices.DeleteFunc(f.all(), func(p *Pool) bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.spec == nil || p.elsewhere != owns(p.spec.Family) {
			return true
		}
		p.settle(time.Now())
		return false
	})
	for _, p := range pools {
		p.change(func(time.Time) {})
	}
}

// Adopt has a revision's pool take up any instance that it does not know of.
func (f *Fleet) Adopt(key types.NamespacedName) {
	f.inspect(key, func(p *Pool, now time.Time) {
		p.settle(now)
		p.adjust(now)
	})
}

// settle takes up or lets go of the revision, as the assignment says. The pool must have a spec.
func (p *Pool) settle(now time.Time) {
	p.elsewhere = !(*p.fleet.owns.Load())(p.spec.Family)
	if p.attempt.waited, p.attempt.since = p.attempt.waitedAt(now), (time.Time{}); p.spec.Proving && !p.elsewhere {
		p.attempt.since = now
	}
	if p.elsewhere {
		p.attempt = attempt{waited: p.attempt.waited}
	}
	for _, in := range p.instances {
		switch {
		case p.elsewhere && in.state != stopping:
			p.carry(in, Burden{}, now)
			p.enter(in, released)
		case in.state == released:
			p.recheck(in)
			p.carry(in, p.burden(in), now)
			p.inherit(now)
		}
	}
	keeper, keeps := p.fleet.runtime.(runtime.Keeper)
	if !keeps || p.elsewhere || p.closed {
		return
	}
	for _, running := range keeper.Adopt(p.spec.Template) {
		p.fleet.mu.Lock()
		p.fleet.occupy(p, p.spec.needs())
		p.fleet.mu.Unlock()
		ctx, in := p.add(running.Name(), now)
		in.adopted, in.running = true, running
		p.carry(in, p.burden(in), now)
		p.inherit(now)
		go p.run(ctx, in, p.spec, "")
	}
}

func (p *Pool) inherit(now time.Time) {
	p.inherited, p.inheritedUntil = p.count(starting, ready, unready), now.Add(p.spec.Policy.Window)
	p.decision.Memory = scale.Memory{}
}

func (p *Pool) keyOf(in *instance) string { return p.key.Namespace + "/" + in.name }

func (p *Pool) burden(in *instance) Burden { return (*p.fleet.carried.Load())[p.keyOf(in)] }

// leftUnfinished holds for an instance that was let go of before it was ever ready.
func (in *instance) leftUnfinished() bool { return in.spared && in.readySince.IsZero() }

// noteBegun keeps an instance known for a while after it has left its pool, if its next owner may not have seen it.
func (p *Pool) noteBegun(in *instance, now time.Time) {
	if in.leftUnfinished() && in.running != nil {
		p.fleet.mu.Lock()
		defer p.fleet.mu.Unlock()
		p.fleet.begun[p.keyOf(in)] = begun{p.key.Name, now.Add(showsWithin)}
	}
}

// begunLately returns what noteBegun still keeps.
func (f *Fleet) begunLately(now time.Time) Carried {
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.DeleteFunc(f.begun, func(_ string, b begun) bool { return now.After(b.until) })
	carried := Carried{}
	for key, b := range f.begun {
		carried[key] = Burden{BegunFor: b.revision}
	}
	return carried
}

// unseen counts the instances that an earlier owner, which may be this replica, has begun, and that the pool has yet to adopt.
func (p *Pool) unseen(now time.Time) int {
	known := map[string]bool{}
	for _, carried := range []Carried{p.fleet.begunLately(now), *p.fleet.carried.Load()} {
		for key, b := range carried {
			if b.BegunFor == p.key.Name && strings.HasPrefix(key, p.key.Namespace+"/") {
				known[key] = true
			}
		}
	}
	for _, in := range p.instances {
		if in.leftUnfinished() {
			known[p.keyOf(in)] = true
		} else {
			delete(known, p.keyOf(in))
		}
	}
	return len(known)
}

// carry counts other replicas' requests to an instance as if they were this one's.
func (p *Pool) carry(in *instance, b Burden, now time.Time) {
	for ; in.carried < b.Requests; in.carried++ {
		p.meter.Arrive(now, p.spec.Policy.Window)
		p.bind(in, now)
	}
	for ; in.carried > b.Requests; in.carried-- {
		in.load--
		p.meter.End(now)
		p.lastActive = now
	}
	if b.Stopping && in.state != stopping {
		p.drain(in, false)
	}
}

// SetCarried says what the other replicas carry. It must not be called twice at once.
func (f *Fleet) SetCarried(carried Carried) {
	if maps.Equal(*f.carried.Swap(&carried), carried) {
		return
	}
	f.eachOccupied(func(p *Pool, now time.Time) {
		if p.spec != nil && !p.elsewhere {
			for _, in := range p.instances {
				p.carry(in, p.burden(in), now)
			}
			p.adjust(now)
		}
	})
}

// Carrying returns what this replica carries for the others.
func (f *Fleet) Carrying() Carried {
	carried := Carried{}
	f.eachOccupied(func(p *Pool, _ time.Time) {
		for _, in := range p.instances {
			if in.leftUnfinished() {
				carried[p.keyOf(in)] = Burden{BegunFor: p.key.Name}
			} else if p.elsewhere && !in.spared {
				carried[p.keyOf(in)] = Burden{Requests: in.load, Stopping: in.state == stopping}
			}
		}
	})
	// Last, since an instance is noted there as it leaves its pool.
	carried.Add(f.begunLately(time.Now()))
	return carried
}

func (f *Fleet) eachOccupied(use func(p *Pool, now time.Time)) {
	f.mu.Lock()
	pools := slices.Collect(maps.Keys(f.occupied))
	f.mu.Unlock()
	for _, p := range pools {
		p.mu.Lock()
		use(p, time.Now())
		p.mu.Unlock()
	}
}
