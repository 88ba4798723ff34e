package scaledobject

import (
	"context"
	"slices"
	"strconv"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/keda"
	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/controller"
	"github.com/rouse-dev/rouse/internal/trigger"
	"github.com/rouse-dev/rouse/internal/verdict"
)

var (
	specPath   = field.NewPath("spec")
	targetPath = specPath.Child("scaleTargetRef")
)

// Gate implements admission.Gate. It sees to it that a new version has replicas before any client can ask how its rollout goes.
// An error is only a warning: the controller then does the same, a moment later.
func (c *Controller) Gate(ctx context.Context, object, old *unstructured.Unstructured, dryRun bool) (fs serving.Findings) {
	var err error
	switch kind := object.GroupVersionKind(); {
	case kind == v1alpha1.GroupVersion.WithKind("ScaledObject"):
		err = c.admitScaledObject(ctx, &fs, object, old, dryRun)
	case provable(kind.GroupKind()) != nil:
		err = c.admitTarget(ctx, &fs, object, old)
	}
	if err != nil {
		fs.Warnf(specPath, "a rollout may not have begun when this write returns: %v", err)
	}
	return fs
}

func (c *Controller) admitTarget(ctx context.Context, fs *serving.Findings, object, old *unstructured.Unstructured) error {
	typed := provable(object.GroupVersionKind().GroupKind())
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed); err != nil {
		return err
	}
	t := workload(typed)
	so, err := c.scalerOf(ctx, t, old)
	if so == nil {
		return err
	}
	template := func(o *unstructured.Unstructured) map[string]any {
		found, _, _ := unstructured.NestedMap(o.Object, "spec", "template")
		return found
	}
	changed := old == nil || !equality.Semantic.DeepEqual(template(object), template(old))
	if old != nil {
		// A replacement would drop them.
		kept := map[string]string{}
		for _, key := range []string{keda.OriginalReplicasAnnotation, keda.RolloutAnnotation} {
			kept[key] = old.GetAnnotations()[key]
		}
		if changed {
			kept[keda.RolloutAnnotation] = strconv.FormatInt(old.GetGeneration()+1, 10)
		}
		typed.SetAnnotations(controller.With(typed.GetAnnotations(), kept))
		object.SetAnnotations(typed.GetAnnotations())
	}
	mark(object, t, so.Name)

	options, _ := keda.ReadOptions(so.Annotations)
	unproven, _ := verdict.NeedsWitness(&so.Status, &options, time.Now())
	if record := so.Status.Rollout; record == nil {
		unproven = !isKEDAs(&so.Status)
	} else if record.ID != verdict.RolloutID(typed, t.template) {
		unproven = true
	}
	n := t.proofReplicas(&so.Spec, &options)
	if changed && n > 0 && !t.guarded {
		fs.Warnf(specPath.Child("template"), unguarded)
	}
	if t.Replicas < n && (changed || unproven) && !options.PausedOut {
		return unstructured.SetNestedField(object.Object, int64(n), "spec", "replicas")
	}
	return nil
}

// scalerOf returns a target's ScaledObject, or nil. It misses none that was stored before this write.
func (c *Controller) scalerOf(ctx context.Context, t *target, old *unstructured.Unstructured) (*v1alpha1.ScaledObject, error) {
	kind, key := t.kind.GroupKind(), client.ObjectKeyFromObject(t)
	var names []string
	switch {
	case old != nil:
		names = []string{old.GetLabels()[keda.ScaledByLabel]}
	case t.Replicas > 0:
	case c.OnCluster:
		// Another replica may have admitted it a moment ago.
		var all v1alpha1.ScaledObjectList
		err := c.live.List(ctx, &all, client.InNamespace(key.Namespace))
		if i := slices.IndexFunc(all.Items, func(so v1alpha1.ScaledObject) bool { return so.Spec.ScaleTargetRef.Is(kind, key.Name) }); i >= 0 {
			return &all.Items[i], nil
		}
		return nil, err
	default:
		if name, found := c.admitted.Get(admitted{kind, key}); found {
			names = append(names, name.(string))
		}
		rivals, err := c.scalers(ctx, kind, key)
		if err != nil {
			return nil, err
		}
		for _, so := range rivals {
			names = append(names, so.Name)
		}
	}
	for _, name := range names {
		so, err := controller.Read[v1alpha1.ScaledObject](ctx, c.live, controller.Key{Namespace: key.Namespace, Name: name})
		if err != nil || so != nil && so.Spec.ScaleTargetRef.Is(kind, key.Name) {
			return so, err
		}
	}
	return nil, nil
}

// admitted is the key to the name of a ScaledObject that may be too new for the cache.
type admitted struct {
	kind   schema.GroupKind
	target controller.Key
}

func (c *Controller) admitScaledObject(ctx context.Context, fs *serving.Findings, object, old *unstructured.Unstructured, dryRun bool) error {
	so := &v1alpha1.ScaledObject{}
	if old != nil && equality.Semantic.DeepEqual(object.Object["spec"], old.Object["spec"]) {
		return nil // nothing may keep it from being paused, or from losing a finalizer
	} else if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, so); err != nil {
		return err
	}
	kind, key := reference(so)
	options, _ := keda.ReadOptions(so.Annotations)
	// The cache may still have one that was just deleted, as Helm does when it renames one.
	rivals, err := c.scalers(ctx, kind.GroupKind(), key)
	for _, rival := range rivals {
		if rival.Name != so.Name && c.live.Get(ctx, client.ObjectKeyFromObject(&rival), &rival) == nil && rival.Spec.ScaleTargetRef.Is(kind.GroupKind(), key.Name) {
			fs.Refusef(targetPath, "the ScaledObject %s scales it already; add the triggers to that one", rival.Name)
		}
	}
	if _, foreign := c.autoscalers(ctx, so, &options); foreign != nil {
		fs.Refusef(targetPath, "%v", foreign)
	}
	typed := provable(kind.GroupKind())
	if err != nil || typed == nil || len(*fs) > 0 {
		return err
	}
	c.admitted.Set(admitted{kind.GroupKind(), key}, so.Name, time.Minute)
	if err := c.live.Get(ctx, key, typed); err != nil {
		return client.IgnoreNotFound(err)
	}
	t := workload(typed)
	for i, tr := range so.Spec.Triggers {
		if _, err := trigger.Request(&t.template.Spec, corev1.ResourceName(tr.Type), tr.Metadata["containerName"]); err != nil && tr.MetricType == autoscalingv2.UtilizationMetricType {
			c.judgeRequest(ctx, fs, so.Namespace, specPath.Child("triggers").Index(i), err)
		}
	}
	n := t.proofReplicas(&so.Spec, &options)
	if n > 0 && !t.guarded {
		fs.Warnf(targetPath, "the %s %s %s", kind.Kind, key.Name, unguarded)
	}
	if old != nil || dryRun || len(fs.Mistakes()) > 0 || t.Replicas >= n || options.PausedOut {
		return nil
	}
	// The target of a first install came before this, and so passed unseen. Its status is changing, hence the patience.
	return retry.RetryOnConflict(wait.Backoff{Steps: 20, Duration: 5 * time.Millisecond}, func() error {
		if err := c.claim(ctx, workload(typed), so.Name); err != nil {
			return err
		}
		if err := c.live.Get(ctx, key, typed); err != nil || workload(typed).Replicas >= n {
			return err
		}
		return c.setReplicas(ctx, workload(typed), n)
	})
}

// judgeRequest only warns of a missing request where a LimitRange may supply it.
func (c *Controller) judgeRequest(ctx context.Context, fs *serving.Findings, namespace string, path *field.Path, missing error) {
	var ranges corev1.LimitRangeList
	if err := c.live.List(ctx, &ranges, client.InNamespace(namespace)); err != nil || len(ranges.Items) > 0 {
		fs.Warnf(path, "%v", missing)
	} else {
		fs.Refusef(path, "%v", missing)
	}
}
