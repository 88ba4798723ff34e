// Package keda has the names and annotations of the keda.sh API.
package keda

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/option"
	"github.com/rouse-dev/rouse/internal/suggest"
)

// GroupName is the API's group.
const GroupName = "keda.sh"

const autoscalingPrefix = "autoscaling.keda.sh/"

// Annotations of a ScaledObject. A ScaledJob takes only the first.
const (
	PausedAnnotation          = autoscalingPrefix + "paused"
	PausedReplicasAnnotation  = autoscalingPrefix + "paused-replicas"
	PausedScaleInAnnotation   = autoscalingPrefix + "paused-scale-in"
	PausedScaleOutAnnotation  = autoscalingPrefix + "paused-scale-out"
	ForceActivationAnnotation = autoscalingPrefix + "force-activation"
	TransferAnnotation        = "scaledobject.keda.sh/transfer-hpa-ownership"

	ProveAnnotation           = "rouse.dev/prove-rollouts"
	RolloutReplicasAnnotation = "rouse.dev/rollout-replicas"
	RolloutHoldAnnotation     = "rouse.dev/rollout-hold"
	FailedHoldAnnotation      = "rouse.dev/failed-rollout-hold"
)

// What Rouse puts on a target.
const (
	// ScaledByLabel names the ScaledObject. The webhook and the cache select by it.
	ScaledByLabel = "rouse.dev/scaled-by"
	// RolloutAnnotation changes with the pod template, so that a quick change and its undoing is still a rollout.
	RolloutAnnotation = "rouse.dev/rollout"
	// OriginalReplicasAnnotation is the count from before Rouse first changed it.
	OriginalReplicasAnnotation = "rouse.dev/original-replicas"
)

// What Rouse puts on a ScaledJob's Jobs.
const (
	JobLabel                = "scaledjob.keda.sh/name"
	JobGenerationAnnotation = "scaledjob.keda.sh/generation"
	JobTemplateAnnotation   = "rouse.dev/template"
)

// Finalizer holds a deleted ScaledObject until its target has its original count again.
const Finalizer = "finalizer.keda.sh"

// Unset is the value of a count or a duration that no annotation gives.
const Unset = -1

// Options is what the annotations of a ScaledObject ask for.
type Options struct {
	Paused, PausedIn, PausedOut bool
	PausedReplicas              int
	ForceActivation             bool
	TransferHPA                 bool

	Prove           bool
	RolloutReplicas int
	// RolloutHold, if Unset, is the cooldown.
	RolloutHold, FailedHold time.Duration
}

// Frozen reports whether the triggers have no say in the count.
func (o *Options) Frozen() bool { return o.Paused || o.PausedReplicas != Unset }

// ReadOptions reads the annotations of a ScaledObject. The options are usable whatever the findings.
func ReadOptions(annotations map[string]string) (Options, serving.Findings) {
	o := Options{PausedReplicas: Unset, Prove: true, RolloutReplicas: Unset, RolloutHold: Unset, FailedHold: time.Hour}
	findings := read(annotations, option.Table{
		{Key: PausedAnnotation, Set: trueIfUnclear(&o.Paused)},
		{Key: PausedScaleInAnnotation, Set: trueIfUnclear(&o.PausedIn)},
		{Key: PausedScaleOutAnnotation, Set: trueIfUnclear(&o.PausedOut)},
		{Key: ForceActivationAnnotation, Set: trueIfUnclear(&o.ForceActivation)},
		{Key: PausedReplicasAnnotation, Set: option.Int(&o.PausedReplicas, 0, option.Unbounded)},
		{Key: TransferAnnotation, Set: option.Bool(&o.TransferHPA)},
		{Key: ProveAnnotation, Set: option.Bool(&o.Prove)},
		{Key: RolloutReplicasAnnotation, Set: option.Int(&o.RolloutReplicas, 1, option.Unbounded)},
		{Key: RolloutHoldAnnotation, Set: option.Duration(&o.RolloutHold, 0, option.Forever)},
		{Key: FailedHoldAnnotation, Set: option.Duration(&o.FailedHold, 0, option.Forever)},
		{Key: "validations.keda.sh/hpa-ownership", Inert: "two scalers on one target would undo each other's work"},
		{Key: "scaledobject.keda.sh/hpa-excluded-labels", Inert: "there is no HPA"},
	})
	// Whoever wrote it wanted no scaling.
	if _, given := annotations[PausedReplicasAnnotation]; given && o.PausedReplicas == Unset {
		o.Paused = true
	}
	return o, findings
}

// JobOptions is what the annotations of a ScaledJob ask for.
type JobOptions struct {
	Paused bool
	// ExcludedLabels are those of the ScaledJob that its Jobs do not get.
	ExcludedLabels []string
}

// ReadJobOptions is ReadOptions for a ScaledJob.
func ReadJobOptions(annotations map[string]string) (o JobOptions, _ serving.Findings) {
	findings := read(annotations, option.Table{
		{Key: PausedAnnotation, Set: trueIfUnclear(&o.Paused)},
		{Key: "scaledjob.keda.sh/job-excluded-labels", Set: option.List(&o.ExcludedLabels)},
	})
	return o, findings
}

// trueIfUnclear refuses what is no boolean. One that was stored all the same counts as true, as it does for KEDA.
func trueIfUnclear(to *bool) option.Setter {
	return func(value string) error {
		_, err := strconv.ParseBool(value)
		*to = err != nil
		return option.Bool(to)(value)
	}
}

func read(annotations map[string]string, table option.Table) (fs serving.Findings) {
	path := field.NewPath("metadata", "annotations")
	fs.Apply(path, table, annotations)
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if _, known := table.Find(key); known {
			continue
		}
		if guess := suggest.Within(3, key, table.Keys()); guess != "" {
			fs.Refusef(path.Key(key), "unknown annotation; did you mean %q?", guess)
		} else if strings.HasPrefix(key, autoscalingPrefix) || strings.HasPrefix(key, "rouse.dev/") {
			fs.Refusef(path.Key(key), "unknown annotation; this kind takes %s", strings.Join(table.Keys(), ", "))
		}
	}
	return fs
}
