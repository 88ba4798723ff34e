package pool

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/probe"
	"github.com/rouse-dev/rouse/internal/runtime"
	"github.com/rouse-dev/rouse/internal/verdict"
)

// Observer hears of changes. It is called under locks, so it must only take note.
type Observer interface {
	// RevisionChanged says that Facts would differ. It is urgent if somebody may be waiting for a verdict.
	RevisionChanged(revision types.NamespacedName, urgent bool)
	InstanceChanged(namespace, name string)
	// Trouble tells of what has gone wrong with a working revision, and is no verdict.
	Trouble(revision types.NamespacedName, e verdict.Event)
	// Woke tells of a cold start.
	Woke(revision Name, took time.Duration)
}

// Options configure a Fleet.
type Options struct {
	Runtime  runtime.Runtime
	Observer Observer
	Log      *slog.Logger
	Room     Room
	Limits   serving.Limits
	// Shared makes the fleet one of several, which runs no revision until it is assigned some.
	Shared bool
	// Probe takes the place of Watch.Run, for instances that have no sockets. It may be nil.
	Probe func(*probe.Watch, context.Context) error
}

// Fleet is the pools of all revisions, and the limits that they share.
type Fleet struct {
	runtime  runtime.Runtime
	probe    func(*probe.Watch, context.Context) error
	observer Observer
	log      *slog.Logger
	limits   atomic.Pointer[serving.Limits]
	owns     atomic.Pointer[func(family types.UID) bool]
	carried  atomic.Pointer[Carried] // by other replicas

	waiting, waitingBytes atomic.Int64
	polled                atomic.Int64 // instances that have yet to be ready
	running               sync.WaitGroup

	mu         sync.Mutex
	pools      map[types.NamespacedName]*Pool
	closed     bool
	room, used Room
	occupied   map[*Pool]bool // pools with instances
	claimants  map[*Pool]bool // pools that were refused room
	swaps      map[types.UID]*swap
	rerouting  int              // calls of Reroute that are not done
	begun      map[string]begun // keyed as Carried is
	balancing  bool             // the goroutine that serves claimants is running
	nudge      chan struct{}    // tells it to look again
}

// NewFleet returns a fleet with no pools.
func NewFleet(o Options) *Fleet {
	f := &Fleet{
		runtime: o.Runtime, observer: o.Observer, log: o.Log, room: o.Room,
		pools: map[types.NamespacedName]*Pool{}, occupied: map[*Pool]bool{}, claimants: map[*Pool]bool{},
		swaps: map[types.UID]*swap{}, begun: map[string]begun{}, nudge: make(chan struct{}, 1),
	}
	if f.probe = o.Probe; f.probe == nil {
		f.probe = (*probe.Watch).Run
	}
	f.SetLimits(o.Limits)
	f.owns.Store(new(func(types.UID) bool { return !o.Shared }))
	f.carried.Store(&Carried{})
	return f
}

// SetLimits takes effect with the next request or start.
func (f *Fleet) SetLimits(limits serving.Limits) { f.limits.Store(&limits) }

// hold returns a revision's pool, which exists at least until the matching forget.
func (f *Fleet) hold(key types.NamespacedName) *Pool {
	f.mu.Lock()
	defer f.mu.Unlock()
	p := f.pools[key]
	if p == nil {
		p = &Pool{fleet: f, key: key, closed: f.closed}
		p.terms.Store(&absentTerms)
		f.pools[key] = p
	}
	p.account.holds++
	return p
}

func (f *Fleet) forget(p *Pool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if p.account.holds--; p.account.holds == 0 {
		delete(f.pools, p.key)
	}
}

// Find returns a revision's pool, or nil.
func (f *Fleet) Find(key types.NamespacedName) *Pool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.pools[key]
}

func (f *Fleet) all() []*Pool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Values(f.pools))
}

// Configure tells a revision's pool what it is for; a nil spec, that the revision is gone.
// waited is how much of its progress deadline the attempt had used before this run of Rouse.
func (f *Fleet) Configure(key types.NamespacedName, spec *Spec, waited time.Duration) {
	p := f.hold(key)
	// A pool with a spec keeps one hold.
	if wasAbsent := p.configure(spec, waited); !wasAbsent {
		f.forget(p)
	}
	if spec == nil {
		f.forget(p)
	}
}

// Configured reports whether Configure would change nothing.
func (f *Fleet) Configured(key types.NamespacedName, spec *Spec) bool {
	if p := f.Find(key); p != nil {
		return p.has(spec)
	}
	return spec == nil
}

// Route returns the pool for a route that leads to a revision.
// A pool to which no route leads stops its instances, unless it is incoming.
func (f *Fleet) Route(key types.NamespacedName) *Pool {
	p := f.hold(key)
	p.change(func(time.Time) { p.routes, p.arriving = p.routes+1, false })
	return p
}

// Unroute undoes one call of Route. The last sends the waiting requests away with ErrMoved.
func (p *Pool) Unroute() {
	p.change(func(time.Time) { p.routes-- })
	p.fleet.forget(p)
}

// Close refuses further requests, and stops each instance once its requests have ended.
// If ctx ends first it stops them all the same, and returns its error. Either way, none is left.
func (f *Fleet) Close(ctx context.Context) error {
	f.mu.Lock()
	f.closed = true
	f.mu.Unlock()
	for _, p := range f.all() {
		p.change(func(time.Time) {
			if p.closed = true; p.timer != nil {
				p.timer.Stop()
			}
		})
	}
	gone := make(chan struct{})
	go func() {
		f.running.Wait()
		close(gone)
	}()
	select {
	case <-gone:
		return nil
	case <-ctx.Done():
	}
	for _, p := range f.all() {
		p.change(func(time.Time) {
			for _, in := range p.instances {
				p.stop(in)
			}
		})
	}
	<-gone
	return ctx.Err()
}

// beginStart counts an instance as being polled until settled is first called.
func (f *Fleet) beginStart() (settled func()) {
	f.polled.Add(1)
	return sync.OnceFunc(func() { f.polled.Add(-1) })
}

func (f *Fleet) crowd() int { return int(f.polled.Load()) }

// reserveWaiting counts a request against the limits that all queues share. At a limit the
// fullest queue loses its newest request, so one Service's overload turns no other's away.
func (f *Fleet) reserveWaiting(p *Pool, bytes int64) error {
	limits := f.limits.Load()
	f.waiting.Add(1)
	f.waitingBytes.Add(bytes)
	for {
		over, own := LimitError{MaxWaiting, int64(limits.Waiting)}, int64(1)
		size := (*Pool).Waiting
		if f.waiting.Load() <= over.Limit {
			over, own = LimitError{MaxWaitingBytes, limits.WaitingBytes}, bytes
			size = func(q *Pool) int64 { return q.waitingBytes.Load() }
			if f.waitingBytes.Load() <= over.Limit {
				return nil
			}
		}
		fullest := slices.MaxFunc(append(f.all(), p), func(a, b *Pool) int { return int(size(a) - size(b)) })
		if size(fullest) <= size(p)+own {
			f.releaseWaiting(bytes)
			return over
		}
		fullest.shedNewest(over)
	}
}

func (f *Fleet) releaseWaiting(bytes int64) {
	f.waiting.Add(-1)
	f.waitingBytes.Add(-bytes)
}
