package explain

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/rouse-dev/rouse/api/serving"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/internal/record"
	"github.com/rouse-dev/rouse/internal/scale"
)

func instancesOf(r *v1.Revision) string { return ofInstances + " of " + r.Name }

// count says why a revision has the instances that it has.
func (s *Service) count(e *Explanation, r *v1.Revision, now time.Time) {
	title := instancesOf(r)
	live, known := s.Live[r.Name]
	if !known {
		e.say(title, "By its status, it has %s and should have %d.", counted(Instances(r), "instance"), ptr.Deref(r.Status.DesiredReplicas, 0))
		return
	}
	because := live.Reason.String()
	if !live.Active && r.Status.Condition(v1.Ready).IsFalse() {
		because = "it has failed, and is not tried again unless you ask"
	} else if !live.Active {
		because = "no route leads to it"
	}
	e.Counts = append(e.Counts, Count{
		Revision: r.Name, Desired: live.Desired, Rule: string(live.Reason.Rule), Because: because,
		Until: cmp.Or(live.Reason.Until, live.SleepsAt), PerInstance: live.Policy.PerInstance(), Peak: live.Peak,
	})
	e.say(title, "It has %s, and should have %d, because %s.", crew(&live), live.Desired, because)
	if !live.Active {
		return
	}
	if live.Reason.Until.After(now) {
		e.say(title, "That ends %s.", in(live.Reason.Until, now))
	}
	if live.Obstacle != "" && live.Ready < live.Desired {
		e.say(title, "It has fewer because %s.", live.Obstacle)
	}
	if !live.NextStart.IsZero() && live.Ready < live.Desired {
		e.say(title, "Starts have failed, so the next is in %s.", span(live.NextStart.Sub(now)))
	}
	switch {
	case live.Serving+live.Waiting > 0:
		e.say(title, "It is serving %s, with %d more waiting.", counted(live.Serving, "request"), live.Waiting)
	case !live.SleepsAt.IsZero():
		e.say(title, "If no request comes, it goes to sleep %s at the soonest.", in(live.SleepsAt, now))
	case live.Desired == 0:
		e.say(title, "The next request wakes it.")
	}
	e.say(title, "One instance should carry %.4g %s: %.4g%% of a target of %.4g.", live.Policy.PerInstance(), unit(&live.Policy), live.Policy.UtilizationPercent, live.Policy.FullLoad())
	s.advise(e, r, &live, now)
}

func unit(p *scale.Policy) string {
	if p.Metric == serving.MetricRPS {
		return "requests a second"
	}
	return "requests at once"
}

func crew(r *record.Revision) string {
	parts := []string{counted(r.Ready, "instance") + " ready"}
	for i, n := range []int{r.Starting, r.Unready, r.Leaving} {
		if n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", []string{"starting", "failing a probe", "leaving"}[i]))
		}
	}
	return strings.Join(parts, ", ")
}

// advise names the setting to change, where a count is often a surprise.
func (s *Service) advise(e *Explanation, r *v1.Revision, live *record.Revision, now time.Time) {
	p, title := &live.Policy, instancesOf(r)
	if live.Reason.Rule == scale.MaxScale {
		e.say(title, "For more, raise the annotation %smax-scale, which is %d.", serving.AutoscalingPrefix, p.MaxScale)
	}
	if live.Peak < 2 {
		return
	}
	peak := fmt.Sprintf("The peak was %d requests at once, %s", live.Peak, ago(live.PeakAt, now))
	if p.Concurrency > 0 || p.Metric != serving.MetricConcurrency || float64(live.Peak) > p.PerInstance() {
		e.say(title, "%s.", peak)
		return
	}
	e.say(title, "%s, against a target of %.4g, so it called for one instance.", peak, p.PerInstance())
	limit, target := s.Operator.concurrency(r), s.Operator.target(r, p)
	e.say(title, "containerConcurrency is 0 %s, which sets no limit, and target is %s %s.", by(limit), target.Value, by(target))
	e.say(title, "For an instance for each request, set spec.template.spec.containerConcurrency to 1. For a softer limit, lower the annotation %starget in spec.template.metadata.", serving.AutoscalingPrefix)
}

func by(s Setting) string {
	if s.Source == byDefault {
		return "by default"
	}
	return "by " + s.Source
}
