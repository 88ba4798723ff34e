package scale

import (
	"math"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/utils/ptr"
)

// Cycle is the period of Kubernetes' HPA. Its default limits are for each cycle.
const Cycle = 15 * time.Second

// direction is the rules for scaling one way.
type direction struct {
	window    time.Duration
	tolerance float64
	selects   autoscalingv2.ScalingPolicySelect
	policies  []autoscalingv2.HPAScalingPolicy
}

// behavior is an HPA's, with Kubernetes' defaults.
type behavior struct{ up, down direction }

// atLeastPods is a policy that an HPA has only while it has no behavior: a rise to 4 is always allowed.
const atLeastPods autoscalingv2.HPAScalingPolicyType = "AtLeast"

func newBehavior(given *autoscalingv2.HorizontalPodAutoscalerBehavior) *behavior {
	each := func(kind autoscalingv2.HPAScalingPolicyType, value int32) autoscalingv2.HPAScalingPolicy {
		return autoscalingv2.HPAScalingPolicy{Type: kind, Value: value, PeriodSeconds: int32(Cycle.Seconds())}
	}
	all := each(autoscalingv2.PercentScalingPolicy, 100)
	b := &behavior{
		up:   direction{tolerance: 0.1, policies: []autoscalingv2.HPAScalingPolicy{all, each(atLeastPods, 4)}},
		down: direction{tolerance: 0.1, policies: []autoscalingv2.HPAScalingPolicy{all}, window: 5 * time.Minute},
	}
	if given != nil {
		b.up.policies[1] = each(autoscalingv2.PodsScalingPolicy, 4)
		b.up.take(given.ScaleUp)
		b.down.take(given.ScaleDown)
	}
	return b
}

// DownWindow is how long a count is remembered against a fall.
func DownWindow(given *autoscalingv2.HorizontalPodAutoscalerBehavior) time.Duration {
	return newBehavior(given).down.window
}

func (d *direction) take(rules *autoscalingv2.HPAScalingRules) {
	if rules == nil {
		return
	}
	if seconds := rules.StabilizationWindowSeconds; seconds != nil {
		d.window = time.Duration(*seconds) * time.Second
	}
	if rules.Tolerance != nil {
		d.tolerance = rules.Tolerance.AsApproximateFloat64()
	}
	if d.selects = ptr.Deref(rules.SelectPolicy, ""); len(rules.Policies) > 0 {
		d.policies = rules.Policies
	}
}

func (b *behavior) tolerates(ratio float64) bool {
	return 1-b.down.tolerance <= ratio && ratio <= 1+b.up.tolerance
}

// mark is a number and a time: a count that was asked for until then, or a change that was made then.
type mark struct {
	n  int
	at time.Time
}

// pace is what the windows and the policies remember.
type pace struct {
	begun   bool
	asked   int
	earlier []mark
	changes []mark
}

// longestMemory is the longest window that an HPA may have.
const longestMemory = time.Hour

func remember(marks []mark, m mark) []mark {
	return append(slices.DeleteFunc(slices.Clone(marks), func(old mark) bool { return m.at.Sub(old.at) > longestMemory }), m)
}

// ask notes the latest proposal. What was asked for before the first is not known, so it is taken to be what there is.
func (p *pace) ask(count, current int, now time.Time) {
	if !p.begun {
		p.begun, p.asked = true, current
	}
	if count != p.asked {
		p.earlier, p.asked = remember(p.earlier, mark{p.asked, now}), count
	}
}

// follow moves from current toward a proposal, as far as the windows and the policies allow.
func (c *Count) follow(b *behavior, p proposal, current int, now time.Time) {
	pace := &c.History.pace
	pace.ask(p.count, current, now)
	c.Desired, c.Why = p.count, p.why
	d, sign, name := &b.up, 1, "scaleUp"
	if p.count < current {
		d, sign, name = &b.down, -1, "scaleDown"
	}
	// Counts are multiplied by sign, so that less is always the more cautious.
	restrain := func(limit int, why string) {
		if limit = max(limit, sign*current); limit < sign*c.Desired {
			c.Desired, c.Why = sign*limit, p.why+", but "+why
		}
	}
	for _, was := range pace.earlier {
		if ends := was.at.Add(d.window); now.Before(ends) && sign*was.n < sign*p.count {
			restrain(sign*was.n, "the stabilization window of "+name+", "+d.window.String()+", has not passed")
			if c.Desired != p.count && sign*was.n <= sign*c.Desired {
				c.Until = ends
			}
			c.reviewAt(ends, now)
		}
	}
	limits := make([]int, len(d.policies))
	for i, policy := range d.policies {
		start := current
		for _, change := range pace.changes {
			if ends := change.at.Add(time.Duration(policy.PeriodSeconds) * time.Second); now.Before(ends) {
				start -= change.n
				c.reviewAt(ends, now)
			}
		}
		limits[i] = reach(policy, start, sign)
	}
	switch d.selects {
	case autoscalingv2.DisabledPolicySelect:
		restrain(sign*current, name+" is disabled")
	case autoscalingv2.MinChangePolicySelect:
		restrain(slices.Min(limits), "the policies of "+name+" limit each step")
	default:
		restrain(slices.Max(limits), "the policies of "+name+" limit each step")
	}
}

// reach is the furthest that a policy allows from the count at the start of its period, times sign.
func reach(policy autoscalingv2.HPAScalingPolicy, start, sign int) int {
	switch value := int(policy.Value); policy.Type {
	case atLeastPods:
		return value
	case autoscalingv2.PodsScalingPolicy:
		return sign*start + value
	default:
		return sign*start + int(math.Ceil(float64(start)*float64(value)/100))
	}
}
