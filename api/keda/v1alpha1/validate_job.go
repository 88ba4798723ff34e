package v1alpha1

import (
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/rouse-dev/rouse/api/keda"
	"github.com/rouse-dev/rouse/api/serving"
)

// Validate returns all that is wrong with a ScaledJob, apart from its triggers' metadata.
func (j *ScaledJob) Validate(settings *serving.Settings) serving.Findings {
	_, findings := keda.ReadJobOptions(j.Annotations)
	v, s := validator{findings}, &j.Spec
	if !settings.OnCluster {
		v.Refusef(field.NewPath("kind"), "a ScaledJob needs a cluster, to run its Jobs; on one machine, scale a Deployment with a ScaledObject")
	}
	v.name(&j.ObjectMeta)
	pod, path := &s.JobTargetRef.Template.Spec, specPath.Child("jobTargetRef", "template", "spec")
	if len(pod.Containers) == 0 {
		v.Refusef(path.Child("containers"), "needs a container")
	}
	v.OneOf(path.Child("restartPolicy"), string(pod.RestartPolicy), "OnFailure", "Never")
	v.atLeast(specPath.Child("pollingInterval"), s.PollingInterval, 1)
	v.atLeast(specPath.Child("successfulJobsHistoryLimit"), s.SuccessfulJobsHistoryLimit, 0)
	v.atLeast(specPath.Child("failedJobsHistoryLimit"), s.FailedJobsHistoryLimit, 0)
	fewest, more := s.Bounds()
	v.bounds(s.MinReplicaCount, s.MaxReplicaCount, fewest+more, 0)
	v.OneOf(specPath.Child("rolloutStrategy"), s.RolloutStrategy, "immediate", "default", "gradual")
	v.OneOf(specPath.Child("rollout", "strategy"), s.Rollout.Strategy, "immediate", "default", "gradual")
	v.OneOf(specPath.Child("rollout", "propagationPolicy"), s.Rollout.PropagationPolicy, "background", "foreground")
	v.strategy(&s.ScalingStrategy)
	v.triggers(s.Triggers)
	for i, t := range s.Triggers {
		if at := specPath.Child("triggers").Index(i); t.IsResource() {
			v.Refusef(at.Child("type"), "%s says nothing of waiting work; use a queue or a query", t.Type)
		} else if t.UseCachedMetrics || t.MetricType == "Value" {
			v.Warnf(at, "useCachedMetrics and metricType have no effect in a ScaledJob")
		}
	}
	return v.Findings
}

func (v *validator) strategy(s *ScalingStrategy) {
	path := specPath.Child("scalingStrategy")
	v.OneOf(path.Child("strategy"), s.Strategy, "default", "custom", "accurate", "eager")
	v.OneOf(path.Child("multipleScalersCalculation"), s.MultipleScalersCalculation, "max", "min", "avg", "sum")
	v.number(path.Child("customScalingRunningJobPercentage"), s.CustomScalingRunningJobPercentage, 0)
	if custom := s.Strategy == "custom"; custom && s.CustomScalingRunningJobPercentage == "" {
		v.Refusef(path.Child("customScalingRunningJobPercentage"), "is required with the strategy custom")
	} else if !custom && (s.CustomScalingRunningJobPercentage != "" || s.CustomScalingQueueLengthDeduction != nil) {
		v.Warnf(path, "the customScaling fields have no effect unless the strategy is custom")
	}
}
