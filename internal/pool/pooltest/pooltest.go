// Package pooltest is a runtime with no processes or sockets, for tests that run on a fake clock.
package pooltest

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/pool"
	"github.com/rouse-dev/rouse/internal/probe"
	"github.com/rouse-dev/rouse/internal/runtime"
	"github.com/rouse-dev/rouse/internal/verdict"
)

// Fate is what becomes of one start.
type Fate struct {
	// Err, if set, is what Start returns.
	Err error
	// Making is how long Start takes, even if it is abandoned.
	Making time.Duration
	// After is how long the instance takes to be ready or, if it Crashes, to exit.
	After   time.Duration
	Crashes bool
}

// Runtime starts instances that meet the fate which Decide gives them.
type Runtime struct {
	Decide func(*runtime.Template) Fate

	mu  sync.Mutex
	all []*Instance
}

// Instance is one that was started. Its name is its address.
type Instance struct {
	Template *runtime.Template
	Fate     Fate
	name     string
	done     chan struct{}

	mu      sync.Mutex
	history History
}

// History is what has happened to an instance; a zero time is something that has not.
type History struct {
	Started, Ready, Stopped, Crashed time.Time
}

// Fleet returns a fleet on this runtime.
func (r *Runtime) Fleet(maxInstances int, limits serving.Limits) *pool.Fleet {
	return pool.NewFleet(pool.Options{
		Runtime: r, Probe: watch, Observer: Deaf{}, Log: slog.New(slog.DiscardHandler), Room: pool.Room{pool.Instances: int64(maxInstances)}, Limits: limits,
	})
}

// Deaf is an observer that does nothing.
type Deaf struct{}

// RevisionChanged implements pool.Observer.
func (Deaf) RevisionChanged(types.NamespacedName, bool) {}

// InstanceChanged implements pool.Observer.
func (Deaf) InstanceChanged(string, string) {}

// Trouble implements pool.Observer.
func (Deaf) Trouble(types.NamespacedName, verdict.Event) {}

// Woke implements pool.Observer.
func (Deaf) Woke(pool.Name, time.Duration) {}

// Start implements runtime.Runtime.
func (r *Runtime) Start(_ context.Context, t *runtime.Template, name string, _ func(string)) (runtime.Instance, error) {
	in := &Instance{Template: t, Fate: r.Decide(t), name: name, done: make(chan struct{}), history: History{Started: time.Now()}}
	if in.Fate.Err != nil {
		in.Crash()
	}
	r.mu.Lock()
	r.all = append(r.all, in)
	r.mu.Unlock()
	time.Sleep(in.Fate.Making)
	return in, in.Fate.Err
}

// All returns every start of a revision so far; with no name, of any revision.
func (r *Runtime) All(revision string) []*Instance {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.all), func(in *Instance) bool { return revision != "" && in.Template.Revision.Name != revision })
}

// Live is All without those that have ended.
func (r *Runtime) Live(revision string) []*Instance {
	return slices.DeleteFunc(r.All(revision), func(in *Instance) bool {
		h := in.History()
		return !h.Stopped.IsZero() || !h.Crashed.IsZero()
	})
}

func watch(w *probe.Watch, ctx context.Context) error { //nolint:revive // the signature is that of a method of Watch
	in := w.Instance.(*Instance)
	for pause := time.After(in.Fate.After); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-w.Recheck:
			pause = time.After(time.Millisecond)
		case <-pause:
			if in.Fate.Crashes {
				in.Crash()
				continue
			}
			in.record(&in.history.Ready, false)
			w.Ready()
		}
	}
}

func (in *Instance) record(when *time.Time, ends bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.history.Stopped.IsZero() && in.history.Crashed.IsZero() {
		if *when = time.Now(); ends {
			close(in.done)
		}
	}
}

// History returns what has happened so far.
func (in *Instance) History() History {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.history
}

// Crash ends the instance unasked.
func (in *Instance) Crash() { in.record(&in.history.Crashed, true) }

// Stop implements runtime.Instance.
func (in *Instance) Stop(time.Duration) { in.record(&in.history.Stopped, true) }

// Address implements runtime.Instance.
func (in *Instance) Address() string { return in.name }

// Exec implements runtime.Instance.
func (in *Instance) Exec(context.Context, []string) error { return nil }

// Done implements runtime.Instance.
func (in *Instance) Done() <-chan struct{} { return in.done }

// LastLines implements runtime.Instance.
func (in *Instance) LastLines() string { return "last words" }

// ExitCode implements runtime.Instance.
func (in *Instance) ExitCode() int { return 5 }
