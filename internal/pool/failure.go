package pool

import (
	"errors"
	"fmt"
	"time"

	"github.com/rouse-dev/rouse/internal/runtime"
	"github.com/rouse-dev/rouse/internal/verdict"
)

// current reports whether what an instance does is evidence about the pool's revision.
func (p *Pool) current(in *instance) bool {
	return p.spec != nil && !p.elsewhere && p.spec.Template.UID == in.template.UID
}

func (p *Pool) noteFailure(in *instance, now time.Time) {
	if p.current(in) {
		p.backoff.fail(in.created, now)
		p.backoff.startsFail = in.readySince.IsZero()
	}
}

func (p *Pool) couldNotStart(in *instance, err error) {
	if !p.current(in) {
		return
	}
	if p.attempt.Obstacle != err.Error() {
		p.fleet.log.Warn("cannot start", "revision", p.key, "because", err.Error())
		p.tellTrouble("CannotStart", "An instance cannot start: "+err.Error()+".")
	}
	p.attempt.Evidence = p.attempt.Obstructed(err.Error())
	if impossible, ok := errors.AsType[*runtime.Impossible](err); ok {
		p.attempt.Certain = impossible.Reason
	}
	p.startFailed()
}

// ended records the end of an instance that nobody asked to stop. condemned is nil if it exited unnoticed.
func (p *Pool) ended(in *instance, condemned error, now time.Time) {
	if condemned == nil {
		p.noteFailure(in, now)
		if lingering, ok := in.running.(runtime.Lingering); ok {
			condemned = lingering.Cause()
		}
	}
	_, impossible := errors.AsType[*runtime.Impossible](condemned)
	_, lost := errors.AsType[runtime.Lost](condemned)
	switch {
	case !p.current(in):
	case impossible, lost && in.readySince.IsZero():
		p.couldNotStart(in, condemned)
	case lost:
		p.tellTrouble("InstanceLost", fmt.Sprintf("The instance %s is gone: %v.", in.name, condemned))
	case errors.Is(condemned, runtime.ErrExited):
		p.exited(in, nil, now)
	default:
		p.exited(in, condemned, now)
	}
}

func (p *Pool) exited(in *instance, condemned error, now time.Time) {
	cause := ""
	if condemned != nil {
		cause = condemned.Error()
	}
	if !p.spec.Failed {
		p.fleet.log.Warn("exited", "revision", p.key, "code", in.running.ExitCode(), "after", now.Sub(in.created), "because", cause)
	}
	if condemned != nil {
		p.tellTrouble("InstanceStopped", fmt.Sprintf("The instance %s was stopped because %v.", in.name, condemned))
	} else {
		p.tellTrouble("InstanceExited", fmt.Sprintf("The instance %s exited with code %d.", in.name, in.running.ExitCode()))
	}
	if in.readySince.IsZero() {
		p.attempt.Evidence = p.attempt.Exited(now, in.running.ExitCode(), cause, in.running.LastLines())
		p.startFailed()
	} else if in.template.Worker {
		p.attempt.Evidence = p.attempt.Crashed(now, in.running.ExitCode(), cause, in.running.LastLines())
	}
}

// tellTrouble leaves out what the status of a starting or failed revision says already.
func (p *Pool) tellTrouble(reason, message string) {
	if !p.spec.Proving && !p.spec.Failed {
		p.fleet.observer.Trouble(p.key, verdict.Event{Warning: true, Reason: reason, Message: message})
	}
}

// startFailed answers the waiting requests once it is clear that their wait is in vain.
func (p *Pool) startFailed() {
	p.attempt.recovered = false
	if p.count(ready) == 0 && (p.spec.Failed || p.attempt.Conclusive(p.fleet.limits.Load().CrashWindow)) {
		p.refuseAll(ErrFailing)
	}
}
