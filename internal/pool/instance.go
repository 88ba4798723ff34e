package pool

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/rouse-dev/rouse/internal/probe"
	"github.com/rouse-dev/rouse/internal/record"
	"github.com/rouse-dev/rouse/internal/runtime"
	"github.com/rouse-dev/rouse/internal/upstream"
	"github.com/rouse-dev/rouse/internal/verdict"
)

// state is where an instance is in its life. Only a ready one is given requests.
type state int

const (
	starting state = iota
	ready
	unready  // was ready; its probe or a connection has failed since
	cordoned // out of the pool for a while, because somebody wants to evict it
	released // another replica's now, but for the requests that it has from this one
	draining // out of the pool, finishing its requests
	stopping // told to end
)

const (
	longestGrace = 30 * time.Second
	// verdictFirst lets a deadline be reported before the instance that missed it is replaced.
	verdictFirst = 5 * time.Second
	// workerSettles keeps a worker with no probe, which fails as it starts, from passing for ready.
	workerSettles = time.Second
)

// instance is guarded by its pool's lock.
type instance struct {
	name     string
	template *runtime.Template
	created  time.Time
	cancel   context.CancelFunc
	recheck  chan struct{}
	needs    Room
	adopted  bool
	running  runtime.Instance   // nil until it has been started
	upstream *upstream.Upstream // nil until it has been ready

	state      state
	load       int
	carried    int // the part of load that other replicas have bound
	recallable bool
	spared     bool // it is let go of, not stopped
	cordonEnds time.Time
	recoverBy  time.Time // until when it is waited for, if it is unready
	readySince time.Time // zero if it never was
	lastUsed   time.Time
	start      record.ColdStart
}

func (p *Pool) enter(in *instance, s state) {
	if in.state != s {
		in.state = s
		p.fleet.observer.InstanceChanged(p.key.Namespace, in.name)
	}
}

// recheck has an instance probed before it is given another request.
func (p *Pool) recheck(in *instance) {
	if in.readySince.IsZero() {
		p.enter(in, starting)
	} else {
		p.enter(in, unready)
	}
	select {
	case in.recheck <- struct{}{}:
	default:
	}
}

// add must have been counted by the fleet. The context ends when the instance is to stop.
func (p *Pool) add(name string, now time.Time) (context.Context, *instance) {
	ctx, cancel := context.WithCancel(context.Background())
	in := &instance{name: name, template: p.spec.Template, needs: p.spec.needs(), created: now, cancel: cancel, recheck: make(chan struct{}, 1)}
	p.instances = append(p.instances, in)
	return ctx, in
}

func (p *Pool) start(now time.Time) {
	ctx, in := p.add(runtime.NewInstanceName(p.key.Name), now)
	in.start = p.beginColdStart(now)
	go p.launch(ctx, in, p.spec, p.decision.Reason.String())
}

func (p *Pool) stop(in *instance) {
	in.spared = in.spared || in.state == released
	p.enter(in, stopping)
	in.cancel()
}

func (p *Pool) launch(ctx context.Context, in *instance, spec *Spec, why string) {
	defer in.cancel()
	patient, giveUp := context.WithTimeout(ctx, spec.ProgressDeadline+verdictFirst)
	defer giveUp()
	running, err := p.fleet.runtime.Start(patient, spec.Template, in.name, func(step string) { p.isHeldUp(in, step) })
	if err != nil && patient.Err() != nil {
		err = errors.New("an instance did not start within the progress deadline")
	}
	if err != nil {
		p.remove(in, func(now time.Time) {
			if ctx.Err() == nil {
				p.noteFailure(in, now)
				p.couldNotStart(in, err)
			}
		})
		return
	}
	p.change(func(now time.Time) {
		in.running = running
		in.start.Pass("making the instance", now)
	})
	p.fleet.observer.InstanceChanged(p.key.Namespace, in.name)
	p.run(ctx, in, spec, why)
}

// run sees an instance that exists through the rest of its life.
func (p *Pool) run(ctx context.Context, in *instance, spec *Spec, why string) {
	defer in.cancel()
	running, settled := in.running, p.fleet.beginStart()
	defer settled()
	probing, stopProbing := context.WithCancel(ctx)
	ending := running.Done()
	if lingering, ok := running.(runtime.Lingering); ok {
		ending = lingering.Ending()
	}
	go func() {
		select {
		case <-ending:
		case <-probing.Done():
		}
		stopProbing()
	}()
	condemned := p.fleet.probe(&probe.Watch{
		Instance: running, Container: spec.Template.Main(), H2C: spec.Terms.H2C, Adopted: in.adopted,
		Sidecar: spec.Template.Worker, Settle: workerSettles,
		Patience: spec.ProgressDeadline + verdictFirst, Recheck: in.recheck, Crowd: p.fleet.crowd,
		Ready: func() {
			settled()
			p.becameReady(in, why)
		},
		Unready: func(recovery time.Duration) { p.becameUnready(in, recovery) },
		Waiting: func(why string) { p.isHeldUp(in, why) },
		Passed:  func(phase string) { p.pass(in, phase) },
	}, probing)

	// An instance that ends by itself keeps its place until its exit is on record, so that back-off applies.
	asked, spared := ctx.Err() != nil, false
	p.change(func(now time.Time) {
		if !asked && condemned != nil {
			p.noteFailure(in, now)
			p.stop(in)
		} else if in.recallable = false; in.state == ready {
			p.enter(in, unready)
		}
		if spared = in.spared; in.upstream != nil {
			in.upstream.Close()
		}
	})
	if supervised, ok := running.(runtime.Supervised); ok && spared {
		p.remove(in, func(time.Time) {})
		supervised.Release()
		return
	}
	running.Stop(spec.grace())
	<-running.Done()
	p.remove(in, func(now time.Time) {
		if !asked {
			p.ended(in, condemned, now)
		}
	})
}

// grace is the time from SIGTERM to SIGKILL. A worker may be in the middle of its work, so it has all that it asks for.
func (s *Spec) grace() time.Duration {
	if s.Template.Worker {
		return time.Duration(ptr.Deref(s.Template.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)) * time.Second
	}
	return min(s.Terms.Timeout, longestGrace)
}

func (p *Pool) becameReady(in *instance, why string) {
	var woke time.Duration
	p.change(func(now time.Time) {
		if in.state != starting && in.state != unready {
			return
		}
		if p.count(ready) == 0 {
			p.lastBound, p.backlogSince = now, now
		}
		if in.readySince.IsZero() {
			in.readySince, in.lastUsed, in.upstream = now, now, upstream.New(in.running.Address())
			// That a worker has started says nothing against its earlier exits.
			if p.attempt.Evidence, p.attempt.recovered = p.attempt.Obstructed(""), true; !in.template.Worker {
				p.attempt.Evidence = verdict.Evidence{}
			}
			p.backoff.startsFail = false
			if isolated, ok := in.running.(runtime.Isolated); ok && len(p.attempt.images) == 0 && p.current(in) {
				p.attempt.images = isolated.Images()
			}
			if !in.adopted {
				p.startTime = average(p.startTime, now.Sub(in.created))
			}
			if p.awakeSince.IsZero() {
				if p.awakeSince, p.lastActive = now, now; !in.adopted {
					woke, p.coldStart = now.Sub(in.created), new(in.start)
					p.timeline.Woke(now)
					p.fleet.observer.Woke(p.Name(), in.start.Took())
				}
			}
		}
		p.enter(in, ready)
	})
	if woke > 0 {
		p.fleet.log.Info("woke", "revision", p.key, "took", woke, "because", why)
	}
}

func (p *Pool) becameUnready(in *instance, recovery time.Duration) {
	p.change(func(now time.Time) {
		if in.recallable = false; in.state == ready {
			in.recoverBy = now.Add(recovery)
			p.enter(in, unready)
		}
	})
}

func (p *Pool) isHeldUp(in *instance, why string) {
	p.change(func(time.Time) {
		// An earlier exit says more than that the next try is not listening yet.
		if in.state == starting && (p.attempt.Exits == 0 || p.attempt.Obstacle == "") {
			p.attempt.Evidence = p.attempt.Obstructed(why)
		}
	})
}

// remove forgets an instance of which nothing is left, after record has noted how it ended.
func (p *Pool) remove(in *instance, record func(now time.Time)) {
	var awake time.Duration
	var why string
	p.change(func(now time.Time) {
		asked := in.state == stopping && !in.spared
		in.state = stopping
		p.noteBegun(in, now)
		p.instances = slices.DeleteFunc(p.instances, func(other *instance) bool { return other == in })
		p.carry(in, Burden{}, now)
		record(now)
		p.fleet.vacate(p, in.needs)
		if len(p.instances) > 0 || p.awakeSince.IsZero() {
			return
		}
		if asked {
			awake, why = now.Sub(p.awakeSince), p.whyAsleep()
		}
		p.awakeSince = time.Time{}
	})
	p.fleet.observer.InstanceChanged(p.key.Namespace, in.name)
	if awake > 0 {
		p.fleet.log.Info("went to sleep", "revision", p.key, "after", awake, "because", why)
	}
	p.fleet.forget(p)
	p.fleet.running.Done()
}

func (p *Pool) whyAsleep() string {
	switch {
	case p.closed:
		return "Rouse is stopping"
	case !p.active():
		return "no route leads to it"
	case p.decision.Desired > 0:
		return "its instance was stopped"
	case p.lastActive.IsZero() && !p.spec.Template.Worker:
		return "it was put to rest"
	}
	return p.decision.Reason.String()
}
