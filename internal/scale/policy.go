// Package scale decides how many instances a revision or a workload should have. It does no I/O and reads no clock.
package scale

import (
	"math"
	"time"

	"github.com/rouse-dev/rouse/api/serving"
)

// Policy is all that a revision's author and the operator have said about its scale.
type Policy struct {
	serving.Scaling
	// Concurrency is the hard limit on the requests in one instance, or 0 for none.
	Concurrency int
	// Triggered is the floor that a ScaledObject, or the use of cpu or memory, sets.
	Triggered int
}

// PerInstance is the load, in the metric's unit, that one instance should carry.
func (p Policy) PerInstance() float64 { return max(0.01, p.FullLoad()*p.UtilizationPercent/100) }

// FullLoad is the effective target.
func (p Policy) FullLoad() float64 {
	total, limit := p.Target, float64(p.Concurrency)
	switch {
	case p.Metric == serving.MetricRPS:
		if total == 0 {
			total = p.DefaultRPSTarget
		}
	case limit > 0 && (total == 0 || total > limit):
		total = limit
	case total == 0:
		total = p.DefaultConcurrencyTarget
	}
	return total
}

// PanicWindow is the short window, over which a surge shows first.
func (p Policy) PanicWindow() time.Duration {
	return time.Duration(float64(p.Window) * p.PanicWindowPercent / 100)
}

// Minimum is the fewest instances that a revision in use may have.
func (p Policy) Minimum() int {
	if !p.ScaleToZero {
		return max(p.MinScale, p.Triggered, 1)
	}
	return max(p.MinScale, p.Triggered)
}

// Initial is how many instances must be ready before the revision is.
func (p Policy) Initial() int { return max(p.InitialScale, p.MinScale) }

// SizeFor is how many instances a revision needs before it is given load.
// Even with no load that is one, which shows that the revision still runs.
func (p Policy) SizeFor(load Load) int {
	return p.capped(max(ceil(p.measure(load)/p.PerInstance()), p.Minimum(), min(p.InitialScale, 1)))
}

func (p Policy) measure(load Load) float64 {
	if p.Metric == serving.MetricRPS {
		return load.RPS
	}
	return load.Concurrency
}

// slots is how many requests at once one instance is good for.
func (p Policy) slots() int {
	switch {
	case p.Concurrency > 0:
		return p.Concurrency
	case p.Metric == serving.MetricRPS:
		return math.MaxInt32
	}
	return max(1, int(p.PerInstance()))
}

func (p Policy) capped(n int) int {
	if p.MaxScale > 0 {
		return min(n, p.MaxScale)
	}
	return n
}

// ceil forgives the rounding error that would make a mean of exactly 7 call for 8.
func ceil(x float64) int { return int(max(0, min(math.Ceil(x*(1-1e-9)), math.MaxInt32))) }

func divideUp(n, by int) int { return (n + by - 1) / by }
