package pool

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/rouse-dev/rouse/internal/runtime"
	"github.com/rouse-dev/rouse/internal/scale"
	"github.com/rouse-dev/rouse/internal/verdict"
)

// inspect calls read under the lock of a revision's pool, if it has one with a spec.
func (f *Fleet) inspect(key types.NamespacedName, read func(p *Pool, now time.Time)) {
	if p := f.Find(key); p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.spec != nil {
			read(p, time.Now())
		}
	}
}

// Facts returns what a revision's pool has seen.
func (f *Fleet) Facts(key types.NamespacedName) (facts verdict.Facts) {
	f.inspect(key, func(p *Pool, now time.Time) {
		// A program that hangs has no exit to take its last lines from.
		facts = p.facts(now)
		for _, in := range p.instances {
			if facts.Log == "" && in.state == starting && in.running != nil {
				facts.Log = in.running.LastLines()
			}
		}
	})
	return facts
}

// Images returns the digests that a revision was first ready with, by container. The caller must not change them.
func (f *Fleet) Images(key types.NamespacedName) (images map[string]string) {
	f.inspect(key, func(p *Pool, _ time.Time) { images = p.attempt.images })
	return images
}

// Load returns what a revision is carrying: the most of now and the two windows. Its error is an Elsewhere.
func (f *Fleet) Load(key types.NamespacedName) (load scale.Load, err error) {
	f.inspect(key, func(p *Pool, now time.Time) {
		if err = p.ownership(); err != nil {
			return
		}
		p.measure(now)
		load.Concurrency = max(p.stable.Concurrency, p.panic.Concurrency, float64(p.meter.Serving()))
		load.RPS = max(p.stable.RPS, p.panic.RPS)
	})
	return load, err
}

// Prepare sizes a revision for load that is about to come. It returns "" if the traffic may move
// now: the instances are there, or as many as can be had. Otherwise it says what is missing.
// Its error is an Elsewhere.
func (f *Fleet) Prepare(key types.NamespacedName, load scale.Load) (missing string, err error) {
	missing = "Rouse has yet to take it up"
	f.inspect(key, func(p *Pool, now time.Time) {
		if err = p.ownership(); err != nil {
			return
		}
		need := p.spec.Policy.SizeFor(load)
		p.expected, p.expectedUntil, p.awaitedUntil = need, now.Add(p.spec.Policy.Window), now.Add(handover)
		p.adjust(now)

		have, enough := p.count(ready), need
		switch swapping := p.published.heir; {
		case swapping:
			// Half way through a swap is when moving the traffic costs it the least.
			enough = min(need, max(1, f.siblingInstances(p)))
		case p.outOfRoom(), p.backoff.startsFail:
			enough = min(need, 1)
		}
		if missing = ""; have < enough {
			missing = fmt.Sprintf("%d of the %d instances that it needs are ready", have, need)
			if obstacle := p.facts(now).Obstacle; obstacle != "" {
				missing += "; " + obstacle
			}
		}
	})
	return missing, err
}

// outOfRoom reports whether every instance that has yet to come lacks a place to run.
func (p *Pool) outOfRoom() bool {
	unplaced := 0
	for _, in := range p.instances {
		if supervised, ok := in.running.(runtime.Supervised); ok && in.state == starting {
			if health, _ := supervised.Health(); health.NoRoom {
				unplaced++
			}
		}
	}
	return (p.noRoom != "" || unplaced > 0) && p.count(starting) == unplaced
}

// Expect keeps a revision at n instances, or as many as it may have, for a window.
// It reports whether they are ready, or nothing can reach the revision anyway.
func (f *Fleet) Expect(key types.NamespacedName, n int) (there bool) {
	f.inspect(key, func(p *Pool, now time.Time) {
		p.expected, p.expectedUntil = n, now.Add(p.spec.Policy.Window)
		p.adjust(now)
		there = !p.elsewhere && (!p.active() || p.count(ready) >= max(1, min(n, p.decision.Desired)))
	})
	return there
}

// Rest forgets that a revision was recently in use, so that it scales in without waiting for the window.
// It reports whether no instance is left.
func (f *Fleet) Rest(key types.NamespacedName) (asleep bool) {
	f.inspect(key, func(p *Pool, now time.Time) {
		p.lastActive, p.expectedUntil, p.decision.Memory = time.Time{}, time.Time{}, scale.Memory{}
		p.adjust(now)
		asleep = len(p.instances) == 0
	})
	return asleep
}

// Crew is a worker's instances.
type Crew struct {
	// Live counts those in any state, and Ready has the time since which each has been.
	Live  int
	Ready map[string]time.Time
}

// Crew returns those of a worker's pool.
func (f *Fleet) Crew(key types.NamespacedName) (crew Crew) {
	f.inspect(key, func(p *Pool, _ time.Time) {
		crew = Crew{Live: len(p.instances), Ready: map[string]time.Time{}}
		for _, in := range p.instances {
			if in.state == ready {
				crew.Ready[in.name] = in.readySince
			}
		}
	})
	return crew
}

// Instance describes one instance.
type Instance struct {
	Template *runtime.Template
	Address  string
	Started  time.Time
	Ready    bool
	Leaving  bool
}

// withInstance calls use under the pool's lock, if the instance has been started.
func (f *Fleet) withInstance(namespace, name string, use func(*Pool, *instance)) {
	revision, _, _ := runtime.ParseInstanceName(name)
	p := f.Find(types.NamespacedName{Namespace: namespace, Name: revision})
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.IndexFunc(p.instances, func(in *instance) bool { return in.name == name && in.running != nil }); i >= 0 {
		use(p, p.instances[i])
	}
}

// Instance returns the instance of that name, or nil.
func (f *Fleet) Instance(namespace, name string) (found *Instance) {
	f.withInstance(namespace, name, func(_ *Pool, in *instance) {
		found = &Instance{
			Template: in.template, Address: in.running.Address(), Started: in.created,
			Ready: in.state == ready, Leaving: in.state == stopping || in.state == draining && !in.recallable,
		}
	})
	return found
}

// Evict stops an instance once its requests have ended. Another takes its place if one is needed.
func (f *Fleet) Evict(namespace, name string) {
	f.withInstance(namespace, name, func(p *Pool, in *instance) {
		if in.state != stopping {
			p.drain(in, false)
			p.adjust(time.Now())
		}
	})
}
