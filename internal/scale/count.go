package scale

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/rouse-dev/rouse/api/keda"
	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
)

// Scaled is a ScaledObject, and its target at one moment.
type Scaled struct {
	Spec    *v1alpha1.ScaledObjectSpec
	Options keda.Options
	Formula *Formula
	Created time.Time

	Readings []Reading
	Replicas int
	// Proof is the fewest replicas that a rollout needs now, and a failed one until ProofUntil.
	// AwakeUntil keeps the target from rest after one.
	Proof                  int
	ProofUntil, AwakeUntil time.Time
}

// History is what one Count hands to the next. It must be passed on only if the count was then set.
type History struct {
	LastActive time.Time
	pace       pace
}

// Count is how many replicas a target should have, and why.
type Count struct {
	Desired int
	Why     string
	// Until is when the timer that holds the count runs out, if one does.
	Until time.Time
	// Cooling holds while the target runs only because it was active not long ago.
	Active, Cooling, FellBack bool
	// Failure is the formula's.
	Failure string
	// Next is when the count may change with no event. It is zero if it never will.
	Next    time.Time
	History History
}

func (c *Count) reviewAt(when, now time.Time) { c.Next = sooner(c.Next, when, now) }

// sooner returns the earlier of next, which may be zero, and a time that has yet to come.
func sooner(next, when, now time.Time) time.Time {
	if when.After(now) && (next.IsZero() || when.Before(next)) {
		return when
	}
	return next
}

// demand is what the triggers ask for together.
type demand struct {
	proposal
	// unknown and unmeasured name a trigger, and a resource, with no value.
	unknown, unmeasured string
}

// Replicas decides a ScaledObject's count, from 0 to its most.
func Replicas(s *Scaled, h History, now time.Time) Count {
	c := Count{History: h}
	var given *autoscalingv2.HorizontalPodAutoscalerBehavior
	if config := s.Spec.Advanced.HorizontalPodAutoscalerConfig; config != nil {
		given = config.Behavior
	}
	b := newBehavior(given)
	d := c.listen(s, b)
	if c.Active {
		c.History.LastActive = now
	}
	if s.Options.Frozen() {
		c.History.pace, c.Desired, c.Why = pace{}, s.Replicas, "it is paused"
		if s.Options.PausedReplicas != keda.Unset {
			c.Desired = s.Options.PausedReplicas
		}
		return c
	}
	from := c.decide(s, b, d, now)

	_, most := s.Spec.Bounds()
	if c.Desired < s.Proof {
		c.Desired, c.Why, c.Until, from = s.Proof, "a rollout needs them", s.ProofUntil, s.Proof
	}
	switch {
	case s.Options.PausedIn && c.Desired < s.Replicas:
		c.Desired, c.Why = s.Replicas, "scale-in is paused"
	case s.Options.PausedOut && c.Desired > s.Replicas:
		c.Desired, c.Why = s.Replicas, "scale-out is paused"
	}
	if c.Desired > most {
		c.Desired, c.Why = most, c.Why+", but maxReplicaCount allows no more"
	}
	if c.Desired != from && c.Desired != s.Replicas {
		c.History.pace.changes = remember(c.History.pace.changes, mark{c.Desired - from, now})
	}
	return c
}

// listen goes over the triggers.
func (c *Count) listen(s *Scaled, b *behavior) (d demand) {
	fallback := s.Spec.Fallback
	spent := func(r *Reading) bool {
		return fallback != nil && !r.Resource && r.Failures > int(fallback.FailureThreshold)
	}
	readings, external := s.Readings, func(r Reading) bool { return !r.Resource }
	c.Active = s.Options.ForceActivation || !slices.ContainsFunc(readings, external)
	if s.Formula != nil {
		var asNil func(*Reading) bool
		if fallback != nil && fallback.Behavior == v1alpha1.FallBackInFormula {
			asNil, c.FellBack = spent, slices.ContainsFunc(readings, func(r Reading) bool { return spent(&r) })
		}
		composite := s.Formula.compose(readings, asNil)
		composite.Type, c.Failure = s.Spec.Advanced.ScalingModifiers.MetricType, composite.Failure
		readings = append(slices.DeleteFunc(slices.Clone(readings), external), composite)
	}
	d.count = -1
	consider := func(p proposal) {
		if p.count > d.count {
			d.proposal = p
		}
	}
	for i := range readings {
		r := &readings[i]
		c.Active = c.Active || r.Active
		switch {
		case spent(r):
			count := fallbackCount(fallback, s.Replicas)
			c.FellBack, c.Active = true, c.Active || count > 0
			consider(proposal{count, r.Metric + " keeps failing, so the fallback applies"})
		case len(r.Measures) == 0 && r.Resource:
			d.unmeasured = r.Metric
		case len(r.Measures) == 0:
			d.unknown = r.Metric
		}
		for _, m := range r.Measures {
			consider(b.propose(r, m, s.Replicas))
		}
	}
	return d
}

func fallbackCount(f *v1alpha1.Fallback, current int) int {
	switch f.Behavior {
	case v1alpha1.FallBackCurrent:
		return current
	case v1alpha1.FallBackIfHigher:
		return max(current, int(f.Replicas))
	case v1alpha1.FallBackIfLower:
		return min(current, int(f.Replicas))
	}
	return int(f.Replicas)
}

// decide sets the count by the triggers alone. It returns the count from which a change is a step that the policies limit.
func (c *Count) decide(s *Scaled, b *behavior, d demand, now time.Time) (from int) {
	fewest, most := s.Spec.Bounds()
	rest, awake := fewest, max(fewest, 1)
	if idle := s.Spec.IdleReplicaCount; idle != nil {
		rest = int(*idle)
	}
	if rest < awake && !c.Active {
		restsAt := slices.MaxFunc([]time.Time{
			c.History.LastActive.Add(s.Spec.Cooldown()), s.Created.Add(s.Spec.InitialCooldown()), s.AwakeUntil,
		}, time.Time.Compare)
		switch cooled := !now.Before(restsAt); {
		case s.Replicas < awake && d.unknown != "":
			c.History.pace, c.Desired, c.Why = pace{}, max(rest, s.Replicas), d.unknown+" has no value, so the count stays"
			return c.Desired
		case s.Replicas < awake, cooled && d.unknown == "":
			c.History.pace, c.Desired, c.Why = pace{}, rest, "no trigger is active"
			return rest
		case !cooled:
			c.Cooling, c.Until = true, restsAt
			c.reviewAt(restsAt, now)
		}
	}
	from = min(max(s.Replicas, awake), most)
	if blind := cmp.Or(d.unknown, d.unmeasured); blind != "" && d.count < from {
		d.proposal = proposal{from, blind + " has no value, so the count does not fall"}
	}
	switch {
	case d.count >= awake:
	case c.Cooling:
		d.proposal = proposal{awake, "no trigger is active, but the cooldown has not passed"}
	case fewest > 0:
		d.proposal = proposal{awake, fmt.Sprintf("minReplicaCount is %d", fewest)}
	default:
		d.proposal = proposal{awake, "a trigger is active"}
	}
	c.follow(b, d.proposal, from, now)
	return from
}
