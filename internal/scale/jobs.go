package scale

import (
	"math"
	"strconv"

	"k8s.io/utils/ptr"

	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
)

// Jobs are those of a ScaledJob that have not finished. The Pending ones have taken no work yet.
type Jobs struct{ Unfinished, Pending int }

// NewJobs decides how many Jobs to make for one set of readings.
func NewJobs(spec *v1alpha1.ScaledJobSpec, readings []Reading, jobs Jobs) int {
	fewest, most := spec.Bounds()
	if jobs.Unfinished < fewest {
		return fewest - jobs.Unfinished
	}
	queue, wanted, active := work(readings, spec.ScalingStrategy.MultipleScalersCalculation, most)
	if !active {
		return 0
	}
	running, strategy := jobs.Unfinished-fewest, &spec.ScalingStrategy
	n := wanted - running
	switch strategy.Strategy {
	case "custom":
		share, _ := strconv.ParseFloat(strategy.CustomScalingRunningJobPercentage, 64) // validation has judged it
		n = wanted - int(ptr.Deref(strategy.CustomScalingQueueLengthDeduction, 0)) - int(float64(running)*share)
	case "accurate":
		n = wanted - jobs.Pending
	case "eager":
		n, queue = min(most-running-jobs.Pending, wanted), most
	}
	return max(0, min(n, queue, most-running))
}

// work combines the active triggers: how many items wait, and how many Jobs those call for.
func work(readings []Reading, combine string, most int) (queue, wanted int, active bool) {
	var items, jobs, count float64
	for _, r := range readings {
		if !r.Active || len(r.Measures) == 0 {
			continue
		}
		m := r.Measures[0]
		need := math.Min(m.Value/m.Target, float64(most))
		switch count++; {
		case combine == "sum", combine == "avg":
			items, jobs = items+m.Value, jobs+need
		case count == 1, combine == "min" && m.Value < items, combine != "min" && m.Value > items:
			items, jobs = m.Value, need
		}
	}
	if combine == "avg" && count > 0 {
		items, jobs = items/count, jobs/count
	}
	return ceil(items), min(ceil(jobs), most), count > 0
}
