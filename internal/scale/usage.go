package scale

import (
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/rouse-dev/rouse/api/keda"
	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/option"
)

// ByUsage decides the floor of a revision of the hpa class, which has so many instances now.
func ByUsage(s *serving.Scaling, r Reading, instances int, h History, now time.Time) Count {
	spec := &v1alpha1.ScaledObjectSpec{MinReplicaCount: new(int32(1)), MaxReplicaCount: new(int32(option.Unbounded))}
	if window := s.Usage.Window; window > 0 {
		rules := &autoscalingv2.HPAScalingRules{StabilizationWindowSeconds: new(int32(window.Seconds()))}
		spec.Advanced.HorizontalPodAutoscalerConfig = &v1alpha1.HPAConfig{
			Behavior: &autoscalingv2.HorizontalPodAutoscalerBehavior{ScaleUp: rules, ScaleDown: rules},
		}
	}
	return Replicas(&Scaled{Spec: spec, Options: keda.Options{PausedReplicas: keda.Unset}, Readings: []Reading{r}, Replicas: instances}, h, now)
}
