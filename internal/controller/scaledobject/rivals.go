package scaledobject

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/rouse-dev/rouse/api/keda"
	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	"github.com/rouse-dev/rouse/internal/controller"
	"github.com/rouse-dev/rouse/internal/verdict"
)

// isKEDAs reports whether KEDA wrote a status, and Rouse has yet to.
func isKEDAs(s *v1alpha1.ScaledObjectStatus) bool {
	return s.ObservedGeneration == 0 && s.OriginalReplicaCount != nil
}

// scalers returns the cached ScaledObjects of a target. The first is the oldest, and the only one that counts.
func (c *Controller) scalers(ctx context.Context, kind schema.GroupKind, key controller.Key) ([]v1alpha1.ScaledObject, error) {
	var list v1alpha1.ScaledObjectList
	err := c.cache.List(ctx, &list, controller.ToTarget(kind, key.Name).In(key.Namespace))
	slices.SortFunc(list.Items, func(a, b v1alpha1.ScaledObject) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return slices.DeleteFunc(list.Items, func(so v1alpha1.ScaledObject) bool { return so.DeletionTimestamp != nil }), err
}

// autoscalers returns the HPAs on the target that are the ScaledObject's to replace, and an error if there is any other.
func (c *Controller) autoscalers(ctx context.Context, so *v1alpha1.ScaledObject, o *keda.Options) (own []autoscalingv1.HorizontalPodAutoscaler, foreign error) {
	if !c.OnCluster {
		return nil, nil
	}
	var list autoscalingv1.HorizontalPodAutoscalerList
	kind, key := reference(so)
	if err := c.cache.List(ctx, &list, controller.ToTarget(kind.GroupKind(), key.Name).In(key.Namespace)); err != nil {
		return nil, err
	}
	named := cmp.Or(so.Spec.Advanced.HorizontalPodAutoscalerConfig, &v1alpha1.HPAConfig{}).Name
	for _, hpa := range list.Items {
		if owner := metav1.GetControllerOf(&hpa); owner != nil && owner.Kind == "ScaledObject" || o.TransferHPA && hpa.Name == named {
			own = append(own, hpa)
		} else {
			foreign = fmt.Errorf(`the HorizontalPodAutoscaler %s scales the same target; delete it, or name it in advanced.horizontalPodAutoscalerConfig and set %s: "true"`,
				hpa.Name, keda.TransferAnnotation)
		}
	}
	return own, foreign
}

// clearRivals deletes the HPA that KEDA left. Its obstacle is whatever else scales the target.
func (c *Controller) clearRivals(ctx context.Context, p *controller.Pass, so *v1alpha1.ScaledObject, o *keda.Options) (obstacle, _ error) {
	kind, key := reference(so)
	rivals, err := c.scalers(ctx, kind.GroupKind(), key)
	if len(rivals) > 0 && rivals[0].Name != so.Name {
		return fmt.Errorf("the older ScaledObject %s scales the same target; delete one", rivals[0].Name), nil
	}
	own, foreign := c.autoscalers(ctx, so, o)
	for i := range own {
		if hpa := &own[i]; err == nil && hpa.DeletionTimestamp == nil {
			if err = p.Delete(ctx, hpa); err == nil {
				err = p.Tell(ctx, so, verdict.Event{Reason: "TakenOver", Message: "Rouse scales the target now, and has deleted the HorizontalPodAutoscaler " + hpa.Name + "."})
			}
		}
	}
	return foreign, err
}
