package pool

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rouse-dev/rouse/internal/upstream"
)

// Why a request gets no slot. The texts are fit for a client to read.
var (
	// ErrMoved says that the request should be routed again.
	ErrMoved        = errors.New("the route no longer leads to this revision")
	ErrShuttingDown = errors.New("the server is shutting down")
	ErrNoRevision   = errors.New("the revision that this host leads to does not exist")
	ErrFailing      = errors.New("the revision is failing to start; its status says why")
	ErrTimeout      = errors.New("no instance was free within timeoutSeconds")
	// ErrBusy says that there is no slot free at once.
	ErrBusy = errors.New("no instance is free")
)

// The settings that a LimitError names.
const (
	MaxWaitingPerRevision = "max-waiting-per-revision"
	MaxWaiting            = "max-waiting"
	MaxWaitingBytes       = "max-waiting-bytes"
)

// LimitError is a refusal to queue a request.
type LimitError struct {
	Setting string
	Limit   int64
}

func (e LimitError) Error() string {
	return fmt.Sprintf("too many requests are waiting: %s is %d", e.Setting, e.Limit)
}

// Request is one that must wait.
type Request struct {
	Deadline time.Time
	// Bytes is the memory that it holds meanwhile.
	Bytes int64
	// Again puts it first, since it has had its turn before.
	Again bool
}

type waiter struct {
	bytes   int64
	place   *list.Element // nil once it has left the queue
	granted chan struct{} // closed once lease or err is set
	lease   Lease
	err     error
}

// Lease is a slot in an instance. It must be released exactly once.
type Lease struct {
	pool     *Pool
	instance *instance
	since    time.Time
	counted  bool
}

// Upstream is the way to the instance.
func (l Lease) Upstream() *upstream.Upstream { return l.instance.upstream }

// Outcome is how the use of a slot ended.
type Outcome int

const (
	// Completed means that the app answered in full.
	Completed Outcome = iota
	// Abandoned means that it did not, so the time taken says nothing.
	Abandoned
	// Unreachable means that it refused the connection.
	Unreachable
)

// Take returns a free slot, or else ErrBusy, or why waiting would be no use.
func (p *Pool) Take(now time.Time) (Lease, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.take(now)
}

func (p *Pool) take(now time.Time) (Lease, error) {
	if err := p.refusal(); err != nil {
		return Lease{}, err
	}
	p.meter.Arrive(now, p.spec.Policy.Window)
	p.lastActive = now
	in := p.freeInstance()
	if in == nil {
		return Lease{}, ErrBusy
	}
	p.tickSoon(now)
	p.timeline.Request(now, p.demand()+1)
	return p.bind(in, now), nil
}

// Borrow is Take for a request that is not load: it wakes nothing, and keeps nothing awake.
func (p *Pool) Borrow(now time.Time) (Lease, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.refusal(); err != nil {
		return Lease{}, err
	}
	if in := p.freeInstance(); in != nil {
		in.load++
		return Lease{pool: p, instance: in, since: now}, nil
	}
	if p.spec.Failed {
		return Lease{}, ErrFailing
	}
	return Lease{}, ErrBusy
}

// Wait queues a request until it has a slot.
func (p *Pool) Wait(ctx context.Context, r Request) (Lease, error) {
	if err := p.fleet.reserveWaiting(p, r.Bytes); err != nil {
		return Lease{}, err
	}
	w := &waiter{bytes: r.Bytes, granted: make(chan struct{})}
	p.change(func(now time.Time) { p.enqueue(w, r.Again, now) })

	timeout := time.NewTimer(time.Until(r.Deadline))
	defer timeout.Stop()
	var cause error
	select {
	case <-w.granted:
		return w.lease, w.err
	case <-ctx.Done():
		cause = ctx.Err()
	case <-timeout.C:
		cause = ErrTimeout
	}
	p.change(func(time.Time) {
		if w.place != nil {
			p.grant(w, Lease{}, cause)
		}
	})
	if w.err == nil {
		w.lease.Release(Abandoned) // it was granted just as it gave up
	}
	return Lease{}, cause
}

func (p *Pool) enqueue(w *waiter, first bool, now time.Time) {
	lease, err := p.take(now)
	if limit := p.fleet.limits.Load().WaitingPerRevision; errors.Is(err, ErrBusy) && p.queue.Len() >= limit {
		err = LimitError{MaxWaitingPerRevision, int64(limit)}
	}
	if !errors.Is(err, ErrBusy) {
		p.grant(w, lease, err)
		return
	}
	if p.queue.Len() == 0 {
		p.lastBound, p.backlogSince = now, now
	}
	if first {
		w.place = p.queue.PushFront(w)
	} else {
		w.place = p.queue.PushBack(w)
	}
	p.waiting.Add(1)
	p.waitingBytes.Add(w.bytes)
}

// grant ends a wait, one way or the other.
func (p *Pool) grant(w *waiter, lease Lease, err error) {
	if w.place != nil {
		p.queue.Remove(w.place)
		p.waiting.Add(-1)
		p.waitingBytes.Add(-w.bytes)
	}
	p.fleet.releaseWaiting(w.bytes)
	w.place, w.lease, w.err = nil, lease, err
	close(w.granted)
}

func (p *Pool) refuseAll(err error) {
	for p.queue.Len() > 0 {
		p.grant(p.queue.Front().Value.(*waiter), Lease{}, err)
	}
}

// shedNewest makes room for another revision's request.
func (p *Pool) shedNewest(err error) {
	p.change(func(time.Time) {
		if newest := p.queue.Back(); newest != nil {
			p.grant(newest.Value.(*waiter), Lease{}, err)
		}
	})
}

// freeInstance returns the least loaded ready instance that has a free slot, or nil.
func (p *Pool) freeInstance() *instance {
	var best *instance
	limit, n := p.spec.Policy.Concurrency, len(p.instances)
	for i, start := 0, p.turn; i < n && (best == nil || best.load > 0); i++ {
		in := p.instances[(start+i)%n]
		if in.state == ready && (limit == 0 || in.load < limit) && (best == nil || in.load < best.load) {
			best, p.turn = in, (start+i+1)%n
		}
	}
	return best
}

func (p *Pool) bind(in *instance, now time.Time) Lease {
	in.load++
	p.meter.Begin(now)
	return Lease{pool: p, instance: in, since: now, counted: true}
}

// dispatch restores the pool's invariant.
func (p *Pool) dispatch(now time.Time) {
	for p.queue.Len() > 0 {
		in := p.freeInstance()
		if in == nil {
			return
		}
		p.lastBound = now
		p.tickSoon(now)
		p.grant(p.queue.Front().Value.(*waiter), p.bind(in, now), nil)
		p.timeline.Request(now, p.demand())
	}
}

// Release frees the slot.
func (l Lease) Release(outcome Outcome) {
	p, in := l.pool, l.instance
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	in.load--
	if l.counted {
		p.meter.End(now)
		p.lastActive, in.lastUsed = now, now
		if outcome == Completed {
			p.serviceTime = average(p.serviceTime, now.Sub(l.since))
		}
	}
	if outcome == Unreachable && in.state == ready {
		p.recheck(in)
	}
	// The usual case, a ready instance and no queue, changes nothing that cannot wait for the tick.
	if in.state != ready || p.queue.Len() > 0 {
		p.adjust(now)
	}
}
