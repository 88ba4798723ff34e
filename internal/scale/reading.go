package scale

import (
	"fmt"
	"math"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
)

// Measure is a value, and the value that one replica should have.
type Measure struct {
	Value, Target float64
	// For cpu and memory, Value is the mean of so many Pods, and the others have none.
	Pods, Unmeasured int
}

// Sample is what a trigger's source says at one time.
type Sample struct {
	Measures []Measure
	Active   bool
	// Missing says why the source has no value. There are Measures all the same if the trigger says to take that for 0.
	Missing string
}

// Reading is the state of one trigger.
type Reading struct {
	// Metric is unique among an object's triggers. Name is what a formula calls it, if anything.
	Metric, Name string
	Type         autoscalingv2.MetricTargetType
	// Resource holds for cpu and memory, which neither wake a target nor keep it awake.
	Resource bool

	// At is zero until it has been read.
	At time.Time
	Sample
	// ChangesAt is when the value will change by itself, if the source can tell.
	ChangesAt time.Time
	// Failure is empty if the last reading worked. Failures counts those in a row, and Errors all.
	Failure          string
	Failures, Errors int
	// Replicas and Ready are the target's at the time, since a value says nothing of replicas that came later.
	Replicas, Ready int
}

// proposal is a count that something asks for.
type proposal struct {
	count int
	why   string
}

// propose is the HPA's arithmetic for one measure.
func (b *behavior) propose(r *Reading, m Measure, current int) proposal {
	ratio := m.Value / m.Target
	p := proposal{current, fmt.Sprintf("%s is %.6g, with a target of %.6g", r.Metric, m.Value, m.Target)}
	switch {
	case r.Resource:
		if count, changes := b.byUsage(r, m); changes {
			p.count = count
		}
	case r.Type != autoscalingv2.ValueMetricType:
		if p.why += " a replica"; current == 0 || !b.tolerates(ratio/float64(current)) {
			p.count = ceil(ratio)
		}
	case r.Replicas == 0:
		p.count = ceil(ratio)
	case b.tolerates(ratio):
	case ratio > 1:
		p.count = max(ceil(ratio*float64(r.Ready)), r.Replicas)
	default:
		p.count = ceil(ratio * float64(r.Ready))
	}
	return p
}

// byUsage takes a Pod with no value to be idle when that would stop a rise, and busy when that would stop a fall.
func (b *behavior) byUsage(r *Reading, m Measure) (count int, changes bool) {
	ratio, assumed, all := m.Value/m.Target, 0.0, float64(m.Pods+m.Unmeasured)
	if ratio < 1 {
		if assumed = 1; r.Type == autoscalingv2.UtilizationMetricType {
			assumed = math.Max(1, 100/m.Target)
		}
	}
	cautious := (ratio*float64(m.Pods) + assumed*float64(m.Unmeasured)) / all
	count = ceil(cautious * all)
	// During a rollout there are more Pods than replicas, which could turn a fall into a rise.
	return count, !b.tolerates(cautious) && cautious < 1 == (ratio < 1) && count < r.Replicas == (ratio < 1)
}
