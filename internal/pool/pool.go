// Package pool gives each request to a revision a slot in one of its instances,
// and starts and stops those instances as package scale decides.
//
// A Pool's lock may be held while the Fleet's is taken, never the other way round.
package pool

import (
	"container/list"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/rouse-dev/rouse/internal/record"
	"github.com/rouse-dev/rouse/internal/runtime"
	"github.com/rouse-dev/rouse/internal/scale"
	"github.com/rouse-dev/rouse/internal/verdict"
)

// Spec is all that a pool is told about its revision.
type Spec struct {
	Template *runtime.Template
	Policy   scale.Policy
	Terms    Terms
	// ProgressDeadline bounds how long an instance may take to be ready.
	ProgressDeadline time.Duration

	// Attempt, Proving, Halted, Incoming and Served are those of verdict.Intent.
	Attempt                           string
	Proving, Halted, Incoming, Served bool
	// Failed holds while the revision's status says so.
	Failed bool

	// Replicas is a worker's count. It takes the place of Policy and of all the flags.
	Replicas int

	// Needs is the memory and the GPUs of one instance.
	Needs Room

	// Family is shared by the revisions of one Configuration.
	Family types.UID
	// NoSurge makes an incoming revision take the place of its family's instances, one at a time.
	NoSurge bool
}

// Terms are what the gateway must know to serve a request. A timeout of 0 is none.
type Terms struct {
	Timeout, ResponseStartTimeout, IdleTimeout time.Duration
	H2C                                        bool
	IdlePaths                                  []string
	// Limited holds if instances have a hard limit on their requests.
	Limited bool
	// Service is what its requests are counted under.
	Service string
}

// absentTerms serve for a revision that does not exist, whose requests are refused at once.
var absentTerms = Terms{Timeout: time.Minute}

// Pool is one revision's queue and instances.
//
// Invariant: while the queue is not empty, no ready instance has a free slot.
type Pool struct {
	fleet *Fleet
	key   types.NamespacedName
	terms atomic.Pointer[Terms]
	// waiting and waitingBytes mirror the queue, for the fleet to read with no lock.
	waiting, waitingBytes atomic.Int64
	account               account // guarded by the fleet's lock

	mu        sync.Mutex
	spec      *Spec // nil if the revision does not exist
	routes    int   // how many of the gateway's routes lead here
	arriving  bool  // a Route's status leads here, and this replica's gateway has yet to
	elsewhere bool  // another replica runs the instances
	closed    bool
	instances []*instance // the oldest first
	turn      int         // where the search for a slot begins, so that equals take turns
	queue     list.List   // of *waiter, the oldest first

	meter          scale.Meter
	stable, panic  scale.Load // as of the last tick
	decision       scale.Decision
	timer          *time.Timer
	timerAt        time.Time // zero if the timer is not set
	lastActive     time.Time
	lastBound      time.Time // when the queue last moved, or began to form
	backlogSince   time.Time // since when ready instances have had a queue
	serviceTime    time.Duration
	startTime      time.Duration
	expected       int
	expectedUntil  time.Time
	awaitedUntil   time.Time // zero once it has passed
	awakeSince     time.Time
	inherited      int
	inheritedUntil time.Time

	attempt   attempt
	backoff   backoff
	noRoom    string // why the last start was not allowed, if it was not
	published role
	reported  verdict.Facts

	timeline  record.Timeline
	coldStart *record.ColdStart // the last; it never changes
}

// attempt is the record on which a verdict rests.
type attempt struct {
	verdict.Evidence
	reached, recovered bool
	images             map[string]string // those of the first instance that was ready
	waited             time.Duration     // up to since
	since              time.Time         // zero unless the revision is being proven
}

func (a *attempt) waitedAt(now time.Time) time.Duration {
	if a.since.IsZero() {
		return a.waited
	}
	return a.waited + now.Sub(a.since)
}

// Revision names the pool's revision.
func (p *Pool) Revision() types.NamespacedName { return p.key }

// Terms returns the revision's terms.
func (p *Pool) Terms() *Terms { return p.terms.Load() }

// Waiting is the length of the queue.
func (p *Pool) Waiting() int64 { return p.waiting.Load() }

// change runs f under the lock, and then acts on whatever f has changed.
func (p *Pool) change(f func(now time.Time)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	f(now)
	p.adjust(now)
}

// configure reports whether the pool had no spec before. A nil spec says that the revision is gone.
func (p *Pool) configure(spec *Spec, waited time.Duration) (wasAbsent bool) {
	p.change(func(now time.Time) {
		old := p.spec
		p.spec, wasAbsent = spec, old == nil
		if spec == nil {
			return
		}
		// They belong to a deleted revision of the same name, or to the failure that is being retried.
		if old != nil && (old.Template.UID != spec.Template.UID || old.Failed && old.Attempt != spec.Attempt && p.count(ready) == 0) {
			p.drainAll()
		}
		// While another replica has the revision, the time that it has stored is the one that counts.
		if old == nil || old.Attempt != spec.Attempt || p.elsewhere {
			p.attempt, p.backoff = attempt{waited: waited}, backoff{}
		}
		p.arriving = spec.Served && p.routes == 0 && (old == nil || old.Incoming || p.arriving)
		p.settle(now)
		if old != nil && old.Proving {
			p.awaitedUntil = now.Add(handover)
		}
		if spec.Halted {
			p.attempt.reached = false
		}
		p.terms.Store(&spec.Terms)
	})
	return wasAbsent
}

func (p *Pool) has(spec *Spec) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return reflect.DeepEqual(p.spec, spec)
}

// refusal says why the pool takes no requests, or returns nil.
func (p *Pool) refusal() error {
	switch {
	case p.routes == 0:
		return ErrMoved
	case p.closed:
		return ErrShuttingDown
	case p.spec == nil:
		return ErrNoRevision
	case p.elsewhere:
		return Elsewhere{p.spec.Family}
	case p.spec.Halted:
		return ErrFailing
	}
	return nil
}

// active reports whether the pool may have instances.
func (p *Pool) active() bool {
	if p.spec == nil || p.closed || p.elsewhere || p.spec.Halted {
		return false
	}
	// With no surge, an incoming revision's instances are the serving one's loss. So once proven,
	// it keeps them only while its traffic is really on the way, which another target may prevent.
	return p.routes > 0 || p.arriving || p.spec.Template.Worker || p.spec.Incoming && (p.spec.Proving || !p.spec.NoSurge || !p.awaitedUntil.IsZero())
}

// handover is how long traffic is taken to be on the way after the last sign of it.
const handover = 5 * time.Second

func (p *Pool) count(states ...state) (n int) {
	for _, in := range p.instances {
		if slices.Contains(states, in.state) {
			n++
		}
	}
	return n
}

func (s *Spec) needs() Room { return s.Needs.plus(1, Room{Instances: 1}) }

// needed is how many ready instances prove the revision.
func (s *Spec) needed() int {
	if s.NoSurge && s.Incoming {
		// The rest can start only as the old revision's leave, and it must keep some until this one is ready.
		return min(s.Policy.Initial(), 1)
	}
	return s.Policy.Initial()
}

func (p *Pool) facts(now time.Time) verdict.Facts {
	if p.spec == nil {
		return verdict.Facts{}
	}
	f := verdict.Facts{
		Attempt: p.spec.Attempt, Ready: p.count(ready), Desired: p.decision.Desired, Initial: p.spec.needed(),
		Reached: p.attempt.reached, Recovered: p.attempt.recovered, Waited: p.attempt.waitedAt(now), Evidence: p.attempt.Evidence,
	}
	f.Settling = p.elsewhere || slices.ContainsFunc(p.instances, func(in *instance) bool {
		return in.adopted && in.state == starting && now.Sub(in.created) < settleTime
	})
	if p.noRoom != "" && f.Certain == "" {
		f.Obstacle = p.noRoom
	}
	return f
}

// report tells the observer if the facts have changed, other than by the passing of time.
func (p *Pool) report(now time.Time) {
	facts := p.facts(now)
	if facts.Waited = 0; facts != p.reported {
		p.reported = facts
		p.fleet.observer.RevisionChanged(p.key, p.spec != nil && (p.spec.Incoming || p.spec.Failed))
	}
}

// average follows a rising value quickly and a falling one slowly: to underestimate makes requests wait.
func average(mean, sample time.Duration) time.Duration {
	switch {
	case mean == 0:
		return max(sample, 1)
	case sample > mean:
		return mean + (sample-mean)/2
	}
	return mean - (mean-sample)/8
}
