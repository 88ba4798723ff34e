package pool

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/rouse-dev/rouse/internal/record"
)

// note adds the pool's level to its timeline.
func (p *Pool) note(now time.Time) {
	if p.spec == nil {
		return
	}
	level := record.Level{Queue: float64(p.queue.Len()), Demand: p.demand(), Instances: len(p.instances)}
	if p.elsewhere {
		level = record.Level{} // the owner counts it all
	}
	p.timeline.See(now, level, p.active() && p.decision.Desired == 0 && len(p.instances) == 0 && !p.spec.Failed)
}

func (p *Pool) demand() int { return p.meter.Serving() + p.queue.Len() }

// beginColdStart begins with the oldest request's wait, if there is one.
func (p *Pool) beginColdStart(now time.Time) record.ColdStart {
	if p.queue.Len() == 0 || now.Sub(p.backlogSince) < time.Millisecond {
		return record.ColdStart{Began: now}
	}
	c := record.ColdStart{Began: p.backlogSince}
	c.Pass("waiting for room, or for earlier starts that failed", now)
	return c
}

// pass ends a phase of an instance's first start.
func (p *Pool) pass(in *instance, what string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if in.readySince.IsZero() {
		in.start.Pass(what, time.Now())
	}
}

// StartSince returns the start of the lease's instance if that ended after a time, or else nil.
func (l Lease) StartSince(t time.Time) *record.ColdStart {
	// Neither changes once the instance has been ready.
	if in := l.instance; in.readySince.After(t) && !in.adopted {
		return &in.start
	}
	return nil
}

func (p *Pool) snapshot(now time.Time) record.Revision {
	r := record.Revision{
		Policy: p.spec.Policy, Active: p.active(), Desired: p.decision.Desired, Reason: p.decision.Reason, SleepsAt: p.decision.SleepsAt,
		Ready: p.count(ready), Starting: p.count(starting), Unready: p.count(unready), Leaving: p.count(cordoned, draining, stopping),
		Serving: p.meter.Serving(), Waiting: p.queue.Len(), Obstacle: p.facts(now).Obstacle, ColdStart: p.coldStart,
	}
	if until := p.backoff.until(p.longestBackoff()); now.Before(until) {
		r.NextStart = until
	}
	return r
}

// Records answers for the revisions of a query.
func (f *Fleet) Records(q record.Query) record.Answer {
	a := record.Answer{Revisions: map[string]record.Revision{}}
	for _, name := range q.Revisions {
		f.inspect(types.NamespacedName{Namespace: q.Namespace, Name: name}, func(p *Pool, now time.Time) {
			if a.Timelines = append(a.Timelines, p.timeline.Copy(now)); !p.elsewhere {
				r := p.snapshot(now)
				r.Peak, r.PeakAt = p.timeline.PeakDemand(now)
				a.Revisions[name] = r
			}
		})
	}
	return a
}

// InUse returns the revisions that run here, and that have instances or may have.
func (f *Fleet) InUse() map[Name]record.Revision {
	all := map[Name]record.Revision{}
	for _, p := range f.all() {
		p.mu.Lock()
		if p.spec != nil && !p.elsewhere && !p.spec.Template.Worker && (p.active() || len(p.instances) > 0) {
			all[p.Name()] = p.snapshot(time.Now())
		}
		p.mu.Unlock()
	}
	return all
}

// Name is a revision's, with that of its Service or Configuration.
type Name struct{ Namespace, Service, Revision string }

// Name returns that of the pool's revision.
func (p *Pool) Name() Name { return Name{p.key.Namespace, p.Terms().Service, p.key.Name} }
