package probe

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rouse-dev/rouse/internal/runtime"
)

const (
	// routineStart is how long the ordinary steps of a platform's start are no news.
	routineStart = 3 * time.Second
	// recoveryTime is given to a program that says it is not ready. Knative's specification has requests wait for it.
	recoveryTime = 10 * time.Second
)

// supervision follows an instance that is ready only while both its platform and its probe say so.
type supervision struct {
	*Watch
	probe *corev1.Probe
	ready bool
	since time.Time // when it started, or last stopped being ready
}

func (w *Watch) supervise(ctx context.Context, in runtime.Supervised) error {
	s := supervision{Watch: w, probe: cmp.Or(w.Container.ReadinessProbe, tcpProbe).DeepCopy(), since: time.Now()}
	if s.probe.Exec != nil {
		s.probe = tcpProbe.DeepCopy()
	}
	if w.Adopted {
		s.probe.InitialDelaySeconds, s.probe.SuccessThreshold = 0, 1
	}
	for ctx.Err() == nil {
		health, changed := in.Health()
		if health.Fatal != nil {
			return health.Fatal
		}
		if s.ready && (health.Objection != "" || health.Restarts != w.health.Restarts) {
			s.lose()
			w.Unready(0)
		}
		w.health = health
		phase, end := context.WithCancel(ctx)
		go func() {
			select {
			case <-changed:
				end()
			case <-phase.Done():
			}
		}()
		err := s.follow(phase)
		interrupted := phase.Err() != nil
		if end(); err != nil && !interrupted {
			return err
		}
	}
	return nil
}

func (s *supervision) lose() { s.ready, s.since = false, time.Now() }

// follow returns when there is something new to act on, at the latest when ctx ends.
func (s *supervision) follow(ctx context.Context) error {
	switch health := s.health; {
	case health.Objection != "":
		if health.Routine && !sleep(ctx, routineStart-time.Since(s.since), nil) {
			return nil
		}
		s.Waiting(health.Objection)
		sleep(ctx, s.Patience-time.Since(s.since), nil)
		return runtime.Lost(health.Objection)
	case health.Doubted:
		// The platform may be the one that is cut off, so its word alone replaces nothing.
		if s.await(ctx, "readiness", s.probe, time.Now(), routineStart) != nil {
			if ctx.Err() != nil {
				return nil
			}
			return runtime.Lost("an instance's machine is unreachable")
		}
		s.ready = true
		s.Ready()
		sleep(ctx, time.Second, s.Recheck)
	case s.ready:
		err := s.keepPassing(ctx, watchful(s.probe), s.since, s.Recheck)
		if ctx.Err() == nil {
			s.lose()
		}
		if err != nil {
			s.Unready(recoveryTime)
		}
	default:
		s.pass(phasePlatform)
		if err := s.await(ctx, "readiness", s.probe, s.since, s.Patience); err != nil {
			return err
		}
		s.ready, s.probe.InitialDelaySeconds = true, 0
		s.Ready()
	}
	return nil
}
