package scaledobject

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/keda"
	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/internal/controller"
	"github.com/rouse-dev/rouse/internal/scale"
	"github.com/rouse-dev/rouse/internal/trigger"
)

// target is what is scaled, as it was at one version.
type target struct {
	client.Object
	trigger.Target
	kind schema.GroupVersionKind

	// The rest is for a Deployment or a StatefulSet, whose rollouts can be proven.
	template *corev1.PodTemplateSpec
	// witnesses returns the fewest replicas, up to most, that keep a waiter from an empty success.
	witnesses func(most int) int
	deadline  time.Duration
	// guarded holds if a crash keeps a waiter from success.
	guarded bool
	// halted says why a new template is not being rolled out, if that is its author's wish.
	halted string
	// onDelete holds if old Pods stay until somebody deletes them.
	onDelete bool
}

// provable returns an empty object of a kind whose rollouts can be proven, or nil.
func provable(kind schema.GroupKind) client.Object {
	switch kind {
	case v1alpha1.Deployment:
		return &appsv1.Deployment{}
	case v1alpha1.StatefulSet:
		return &appsv1.StatefulSet{}
	}
	return nil
}

// workload describes a Deployment or a StatefulSet.
func workload(object client.Object) *target {
	t := &target{Object: object, deadline: 10 * time.Minute}
	common := func(kind string, replicas *int32, ready, minReady int32, selector *metav1.LabelSelector, template *corev1.PodTemplateSpec) {
		t.kind, t.template, t.Replicas, t.Ready = appsv1.SchemeGroupVersion.WithKind(kind), template, int(ptr.Deref(replicas, 1)), int(ready)
		t.Selector, _ = metav1.LabelSelectorAsSelector(selector) // the API server judges it
		t.guarded = minReady > 0 || slices.ContainsFunc(template.Spec.Containers, func(c corev1.Container) bool { return c.ReadinessProbe != nil })
	}
	switch o := object.(type) {
	case *appsv1.Deployment:
		common("Deployment", o.Spec.Replicas, o.Status.ReadyReplicas, o.Spec.MinReadySeconds, o.Spec.Selector, &o.Spec.Template)
		t.witnesses = func(most int) int { return scale.Witnesses(o.Spec.Strategy.RollingUpdate, most) }
		t.deadline = time.Duration(ptr.Deref(o.Spec.ProgressDeadlineSeconds, 600)) * time.Second
		if o.Spec.Paused {
			t.halted = "the Deployment is paused"
		}
	case *appsv1.StatefulSet:
		common("StatefulSet", o.Spec.Replicas, o.Status.ReadyReplicas, o.Spec.MinReadySeconds, o.Spec.Selector, &o.Spec.Template)
		// Those below the partition keep the old template.
		t.witnesses = func(most int) int { return min(partition(o)+1, most) }
		t.deadline += time.Duration(o.Spec.MinReadySeconds) * time.Second
		t.onDelete = o.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType
	}
	return t
}

func partition(s *appsv1.StatefulSet) int {
	return int(ptr.Deref(cmp.Or(s.Spec.UpdateStrategy.RollingUpdate, &appsv1.RollingUpdateStatefulSetStrategy{}).Partition, 0))
}

// proofReplicas is how many replicas a rollout of the target must have, or 0 if it is not to be proven now.
func (t *target) proofReplicas(spec *v1alpha1.ScaledObjectSpec, o *keda.Options) int {
	if t.template == nil || !o.Prove || t.halted != "" || o.Frozen() || o.PausedOut && t.Replicas == 0 {
		return 0
	}
	_, most := spec.Bounds()
	if o.RolloutReplicas != keda.Unset {
		return min(o.RolloutReplicas, most)
	}
	return t.witnesses(most)
}

const unguarded = "has neither a readinessProbe nor minReadySeconds, so kubectl rollout status and helm --wait cannot see it crash; add one"

func reference(so *v1alpha1.ScaledObject) (schema.GroupVersionKind, controller.Key) {
	ref := &so.Spec.ScaleTargetRef
	return ref.GroupVersionKind(), controller.Key{Namespace: so.Namespace, Name: ref.Name}
}

// errMissing is for a target that may be yet to come.
var errMissing = errors.New("does not exist")

// find returns the target. Of the kinds that can be proven it returns only one that bears the ScaledObject's label.
func (c *Controller) find(ctx context.Context, so *v1alpha1.ScaledObject) (t *target, err error) {
	kind, key := reference(so)
	switch object := provable(kind.GroupKind()); {
	case object != nil:
		if err = c.Targets.Get(ctx, key, object); err != nil || object.GetLabels()[keda.ScaledByLabel] != so.Name {
			if err = c.live.Get(ctx, key, object); err == nil {
				err = c.claim(ctx, workload(object), so.Name)
			}
		}
		t = workload(object)
	case kind.GroupKind() != v1alpha1.KnativeService:
		t, err = c.findScale(ctx, kind, key)
	case !c.Serving:
		err = errors.New("the Serving half of Rouse is switched off")
	default:
		// Its count is the floor that the revisions read from the ScaledObject's status.
		t = &target{Object: &v1.Service{}, kind: kind}
		err = c.cache.Get(ctx, key, t.Object)
	}
	if meta.IsNoMatchError(err) || err != nil && client.IgnoreNotFound(err) == nil {
		return nil, fmt.Errorf("the %s %s %w", kind.Kind, key.Name, errMissing)
	}
	return t, err
}

func stub(kind schema.GroupVersionKind, key controller.Key) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	object.SetNamespace(key.Namespace)
	object.SetName(key.Name)
	return object
}

func (c *Controller) findScale(ctx context.Context, kind schema.GroupVersionKind, key controller.Key) (*target, error) {
	object, found := stub(kind, key), stub(scaleKind, key)
	if namespaced, err := c.live.IsObjectNamespaced(object); err != nil || !namespaced {
		return nil, cmp.Or(err, fmt.Errorf("a %s is in no namespace, and a ScaledObject reaches only its own", kind.Kind))
	}
	if err := c.live.SubResource("scale").Get(ctx, object, found); err != nil {
		return nil, err
	}
	object.SetResourceVersion(found.GetResourceVersion())
	replicas, _, _ := unstructured.NestedInt64(found.Object, "spec", "replicas")
	running, _, _ := unstructured.NestedInt64(found.Object, "status", "replicas")
	t := &target{Object: object, kind: kind, Target: trigger.Target{Replicas: int(replicas), Ready: int(running)}}
	if text, _, _ := unstructured.NestedString(found.Object, "status", "selector"); text != "" {
		t.Selector, _ = labels.Parse(text) // a trigger that needs one says that there is none
	}
	return t, nil
}

// pod returns the spec of the target's Pods.
func (c *Controller) pod(ctx context.Context, so *v1alpha1.ScaledObject) (*corev1.PodSpec, error) {
	kind, key := reference(so)
	if object := provable(kind.GroupKind()); object != nil && c.Targets.Get(ctx, key, object) == nil {
		return &workload(object).template.Spec, nil
	}
	object, spec := stub(kind, key), &corev1.PodSpec{}
	if err := c.live.Get(ctx, key, object); err != nil {
		return nil, fmt.Errorf("the target's variables cannot be read: %w", err)
	}
	content, _, _ := unstructured.NestedMap(object.Object, "spec", "template", "spec")
	return spec, runtime.DefaultUnstructuredConverter.FromUnstructured(content, spec)
}

// original is the target's count from before Rouse first changed it.
func (t *target) original() int32 {
	if n, err := strconv.ParseInt(t.GetAnnotations()[keda.OriginalReplicasAnnotation], 10, 32); err == nil && t.template != nil {
		return int32(n)
	}
	return int32(t.Replicas)
}
