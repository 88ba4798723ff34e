// Package probe tells when an instance can take requests, and when it must be replaced.
package probe

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rouse-dev/rouse/internal/runtime"
)

// Kubernetes' defaults.
const (
	defaultPeriodSeconds = 10
	defaultFailures      = 3
)

// Watch runs the probes of one instance.
type Watch struct {
	Instance  runtime.Instance
	Container *corev1.Container
	H2C       bool
	// Adopted holds if the instance was running before, so that no delay applies.
	Adopted bool
	// Sidecar holds for a container that need not listen, and is ready unless a probe of its own says otherwise.
	Sidecar bool
	// Settle is how long such a container must run first, if it has no readiness probe.
	Settle time.Duration
	// Patience is how long the instance may be not ready, at first or later.
	Patience time.Duration
	// Recheck says that a request could not connect, and that the instance now counts as not ready.
	Recheck <-chan struct{}
	// Crowd says how many instances are being polled at once.
	Crowd func() int

	// Ready is called when the instance becomes ready, and Unready when a probe says it no longer is.
	// With Unready comes how long it should be given to recover, before others start in its place.
	Ready   func()
	Unready func(recovery time.Duration)
	// Waiting is called with what the instance is waiting for, once that has lasted a while.
	Waiting func(why string)
	// Passed, if not nil, is told of the end of each phase of a start, once.
	Passed func(phase string)

	health runtime.Health // of a supervised instance
	passed []string
}

// The phases of a start.
const (
	phasePlatform = "finding a node, pulling images and starting containers"
	phaseProgram  = "the program's start"
	phaseProbe    = "its %s probe"
)

func (w *Watch) pass(phase string) {
	if w.Passed != nil && !slices.Contains(w.passed, phase) {
		w.passed = append(w.passed, phase)
		w.Passed(phase)
	}
}

var tcpProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{}}}

// Run returns nil when ctx ends, or else the reason why the instance must be replaced.
func (w *Watch) Run(parent context.Context) error {
	if in, ok := w.Instance.(runtime.Supervised); ok {
		return w.supervise(parent, in)
	}
	ctx, condemn := context.WithCancelCause(parent)
	var liveness sync.WaitGroup
	condemn(w.run(ctx, func(p *corev1.Probe, started time.Time) {
		liveness.Go(func() {
			if err := w.keepPassing(ctx, p, started, nil); err != nil {
				condemn(fmt.Errorf("its liveness probe failed: %w", err))
			}
		})
	}))
	liveness.Wait()
	if parent.Err() != nil {
		return nil
	}
	return context.Cause(ctx)
}

func (w *Watch) run(ctx context.Context, beginLiveness func(*corev1.Probe, time.Time)) error {
	started, readiness := time.Now(), cmp.Or(w.Container.ReadinessProbe, tcpProbe)
	if p := w.Container.StartupProbe; p != nil {
		budget := seconds(p.InitialDelaySeconds) + time.Duration(cmp.Or(p.FailureThreshold, defaultFailures))*period(p)
		if err := w.await(ctx, "startup", p, started, min(budget, w.Patience)); err != nil {
			return err
		}
	}
	if w.Sidecar && w.Container.ReadinessProbe == nil {
		if !sleep(ctx, w.Settle-time.Since(started), nil) {
			return context.Cause(ctx)
		}
		if w.Ready(); w.Container.LivenessProbe != nil {
			beginLiveness(w.Container.LivenessProbe, started)
		}
		<-ctx.Done()
		return context.Cause(ctx)
	}
	for since := started; ; since = time.Now() {
		if err := w.await(ctx, "readiness", readiness, since, w.Patience); err != nil {
			return err
		}
		w.Ready()
		// Liveness waits for readiness, so that a program is not killed while it loads.
		if p := w.Container.LivenessProbe; p != nil && since.Equal(started) {
			beginLiveness(p, started)
		}
		if w.keepPassing(ctx, watchful(readiness), started, w.Recheck) != nil {
			w.Unready(0)
		}
		readiness = readiness.DeepCopy()
		readiness.InitialDelaySeconds = 0
	}
}

func period(p *corev1.Probe) time.Duration {
	return seconds(cmp.Or(p.PeriodSeconds, defaultPeriodSeconds))
}

// watchful is how a readiness probe goes on once it has passed. With no period given, the default
// TCP probe stops, since a refused request tells the same; any other runs each second.
func watchful(readiness *corev1.Probe) *corev1.Probe {
	if readiness.PeriodSeconds > 0 {
		return readiness
	}
	if readiness.TCPSocket != nil {
		return nil
	}
	p := readiness.DeepCopy()
	p.PeriodSeconds = 1
	return p
}

// await polls until a probe passes, far more often than its period, since a request may be waiting.
func (w *Watch) await(ctx context.Context, name string, p *corev1.Probe, since time.Time, budget time.Duration) error {
	pause := seconds(p.InitialDelaySeconds) - time.Since(since)
	// Connecting is the cheapest probe, and no other can say ready before it does.
	listening := name == "startup" && p.Exec != nil || w.Sidecar || w.proxied()
	var opened time.Time
	for passes, told := int32(0), ""; ; {
		if !sleep(ctx, pause, nil) {
			return context.Cause(ctx)
		}
		var err error
		if !listening {
			if err = w.check(ctx, tcpProbe); err == nil {
				w.pass(phaseProgram)
			}
			listening = err == nil && (p.TCPSocket == nil || p.TCPSocket.Port.IntVal != 0 && w.isolated())
		}
		if listening {
			opened, err = cmp.Or(opened, time.Now()), w.check(ctx, p)
		}
		waited := time.Since(since)
		if err == nil {
			if passes++; passes >= p.SuccessThreshold {
				if !slices.Contains(w.passed, phaseProgram) {
					w.pass(phaseProgram) // only the probe could tell when that ended
				} else if listening || passes > 1 {
					w.pass(fmt.Sprintf(phaseProbe, name))
				}
				return nil
			}
			pause = max(seconds(p.PeriodSeconds), 50*time.Millisecond)
			continue
		}
		if waited >= budget {
			return fmt.Errorf("its %s probe did not pass within %v: %w", name, budget, err)
		}
		if why := fmt.Sprintf("an instance is running, but its %s probe has not passed: %v", name, err); waited >= time.Second && why != told && ctx.Err() == nil {
			told = why
			w.Waiting(why)
		}
		// Each pause is a small part of the wait so far, which bounds both the delay and the work.
		passes, pause = 0, min(max(waited/100, 500*time.Microsecond), max(4*time.Millisecond, waited/1000))*time.Duration(1+w.Crowd()/8)
		if listening {
			pause = min(max(time.Since(opened)/10, 5*time.Millisecond), time.Second)
		}
	}
}

// keepPassing runs a probe at its period, and returns its error once it has failed often enough.
// It returns nil when ctx ends or interrupt fires. A nil probe never fails.
func (w *Watch) keepPassing(ctx context.Context, p *corev1.Probe, started time.Time, interrupt <-chan struct{}) error {
	if p == nil {
		sleep(ctx, 1<<62, interrupt)
		return nil
	}
	pause := max(period(p), seconds(p.InitialDelaySeconds)-time.Since(started))
	for failures := int32(0); sleep(ctx, pause, interrupt); pause = period(p) {
		err := w.check(ctx, p)
		if failures++; err == nil || ctx.Err() != nil {
			failures = 0
		} else if failures >= cmp.Or(p.FailureThreshold, defaultFailures) {
			return err
		}
	}
	return nil
}

// sleep reports whether the whole time passed.
func sleep(ctx context.Context, d time.Duration, interrupt <-chan struct{}) bool {
	if d <= 0 {
		return ctx.Err() == nil
	}
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
	case <-interrupt:
	}
	return false
}
