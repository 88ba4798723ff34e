// Package scaledobject scales each ScaledObject's target from 0 to N, in one loop, and proves its rollouts.
package scaledobject

import (
	"context"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	expiring "k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/rouse-dev/rouse/api/keda"
	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	"github.com/rouse-dev/rouse/api/serving"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/internal/controller"
	"github.com/rouse-dev/rouse/internal/trigger"
	"github.com/rouse-dev/rouse/internal/verdict"
)

// Controller reconciles ScaledObjects.
type Controller struct {
	Poller   *trigger.Poller
	Settings func() *serving.Settings
	// Targets has the Deployments and StatefulSets that bear the label, passed through Trim.
	Targets cache.Cache
	// Trial looks at the newest version of one of those. It may return nil for "not yet".
	Trial func(context.Context, client.Object) (*verdict.Trial, error)
	// Runs says whether a ScaledObject is this replica's.
	Runs func(context.Context, controller.Key) bool
	// Judged is told the result of each rollout.
	Judged func(works bool)
	// Serving holds unless that half is switched off.
	OnCluster, Serving bool

	cache    client.Reader
	live     client.Client
	trigger  controller.Trigger
	loops    sync.Map // controller.Key to *loop, which only that key's pass uses
	admitted *expiring.Expiring
}

// Register starts the controller with m.
func (c *Controller) Register(m *controller.Manager) error {
	c.cache, c.live, c.admitted = m.Shell.Cache, m.Shell.Live, expiring.NewExpiring()
	referring := func(ctx context.Context, r controller.Reference, namespace string) []controller.Key {
		return m.Keys(ctx, &v1alpha1.ScaledObjectList{}, r.In(namespace))
	}
	scaling := func(kind schema.GroupKind) func(context.Context, client.Object) []controller.Key {
		return func(ctx context.Context, o client.Object) []controller.Key {
			return referring(ctx, controller.ToTarget(kind, o.GetName()), o.GetNamespace())
		}
	}
	authenticated := func(ctx context.Context, o client.Object) []controller.Key {
		keys := referring(ctx, controller.ToAuthentication(o.GetNamespace() == "", o.GetName()), o.GetNamespace())
		for _, key := range keys {
			if l, running := c.loops.Load(key); running {
				l.(*loop).outdated.Store(true)
			}
		}
		return keys
	}
	sources := []source.TypedSource[controller.Key]{
		&c.trigger, m.Again(&v1alpha1.ScaledObjectList{}),
		controller.On(m, &v1alpha1.ScaledObject{}, func(ctx context.Context, so *v1alpha1.ScaledObject) []controller.Key {
			kind, key := reference(so)
			return append(controller.OwnKey(ctx, so), referring(ctx, controller.ToTarget(kind.GroupKind(), key.Name), key.Namespace)...)
		}),
		controller.On[client.Object](m, &v1alpha1.TriggerAuthentication{}, authenticated),
		controller.On[client.Object](m, &v1alpha1.ClusterTriggerAuthentication{}, authenticated),
		source.TypedKind[client.Object](c.Targets, &appsv1.Deployment{}, handler.TypedEnqueueRequestsFromMapFunc(scaling(v1alpha1.Deployment))),
	}
	if c.Serving {
		sources = append(sources, controller.On[client.Object](m, &v1.Service{}, scaling(v1alpha1.KnativeService)))
	}
	if c.OnCluster {
		sources = append(sources,
			source.TypedKind[client.Object](c.Targets, &appsv1.StatefulSet{}, handler.TypedEnqueueRequestsFromMapFunc(scaling(v1alpha1.StatefulSet))),
			controller.On(m, &autoscalingv1.HorizontalPodAutoscaler{}, func(ctx context.Context, hpa *autoscalingv1.HorizontalPodAutoscaler) []controller.Key {
				ref := hpa.Spec.ScaleTargetRef
				return referring(ctx, controller.ToTarget(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind(), ref.Name), hpa.Namespace)
			}))
	} else {
		sources = append(sources, controller.On[client.Object](m, &appsv1.Deployment{}, scaling(v1alpha1.Deployment)))
	}
	return controller.RegisterFor(m, "scaledobject", 8, c.Runs, c.reconcile, sources...)
}

// reconcile reads the cache. Its writes to the target and to the status each fail if that was stale.
func (c *Controller) reconcile(ctx context.Context, p *controller.Pass, key controller.Key) (time.Duration, error) {
	so, err := controller.Read[v1alpha1.ScaledObject](ctx, p.Cache, key)
	if err != nil {
		return 0, err
	}
	found, running := c.loops.Load(key)
	l, _ := found.(*loop)
	if running && (p.Follows() || so == nil || !l.isFor(so)) {
		l.stopTriggers()
		if !p.Follows() && (so == nil || !so.Spec.ScaleTargetRef.Is(l.kind, l.target.Name)) {
			if err := c.release(ctx, l.kind, l.target, key.Name); err != nil {
				return 0, err
			}
		}
		c.loops.Delete(key)
	}
	if p.Follows() || so == nil {
		return 0, nil
	}
	if p.Act(); so.DeletionTimestamp != nil {
		return 0, c.finish(ctx, p, so)
	}
	// No deletion waits for Rouse unless it has to. This also clears the one that KEDA puts on all.
	if err := p.SetFinalizer(ctx, so, keda.Finalizer, so.Spec.Advanced.RestoreToOriginalReplicaCount); err != nil {
		return 0, err
	}
	if !running || !l.isFor(so) {
		l = newLoop(so, p.Now())
		c.loops.Store(key, l)
	}
	return c.step(ctx, p, l, so)
}

// finish gives the target of a deleted ScaledObject its original count, if it is to have that.
func (c *Controller) finish(ctx context.Context, p *controller.Pass, so *v1alpha1.ScaledObject) error {
	kind, key := reference(so)
	if original := so.Status.OriginalReplicaCount; original != nil && so.Spec.Advanced.RestoreToOriginalReplicaCount && kind.GroupKind() != v1alpha1.KnativeService {
		// A target that is gone, or that Rouse may not scale, must not keep the ScaledObject for ever.
		if t, err := c.find(ctx, so); passes(err) {
			return err
		} else if t != nil && t.Replicas != int(*original) {
			if err := c.setReplicas(ctx, t, int(*original)); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	if err := c.release(ctx, kind.GroupKind(), key, so.Name); err != nil {
		return err
	}
	return p.SetFinalizer(ctx, so, keda.Finalizer, false)
}
