// Package authentication lists, in the status of each TriggerAuthentication of either kind, who uses it.
package authentication

import (
	"context"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/rouse-dev/rouse/api/keda"
	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	"github.com/rouse-dev/rouse/internal/controller"
	"github.com/rouse-dev/rouse/internal/verdict"
)

// gather is how long changes are left to add up, since a thousand objects may come at once and share one.
const gather = time.Second

// Register starts the controller with m. A key with no namespace is that of a ClusterTriggerAuthentication.
func Register(m *controller.Manager, leads func() bool, withJobs bool) error {
	var later controller.Trigger
	used := func(namespace string, triggers []v1alpha1.Trigger) {
		for _, t := range triggers {
			if ref := t.AuthenticationRef; ref != nil && ref.IsCluster() {
				later.Add(gather, controller.Key{Name: ref.Name})
			} else if ref != nil {
				later.Add(gather, controller.Key{Namespace: namespace, Name: ref.Name})
			}
		}
	}
	job, jobs := controller.RawScaledJobs()
	sources := []source.TypedSource[controller.Key]{
		&later, m.Again(&v1alpha1.TriggerAuthenticationList{}), m.Again(&v1alpha1.ClusterTriggerAuthenticationList{}),
		controller.On(m, &v1alpha1.TriggerAuthentication{}, controller.OwnKey), controller.On(m, &v1alpha1.ClusterTriggerAuthentication{}, controller.OwnKey),
		controller.On(m, &v1alpha1.ScaledObject{}, func(_ context.Context, so *v1alpha1.ScaledObject) []controller.Key {
			used(so.Namespace, so.Spec.Triggers)
			return nil
		}),
	}
	if withJobs {
		sources = append(sources, controller.On(m, job, func(_ context.Context, raw *unstructured.Unstructured) []controller.Key {
			if sj, _ := controller.ScaledJob(raw); sj != nil {
				used(sj.Namespace, sj.Spec.Triggers)
			}
			return nil
		}))
	}
	reconcile := func(ctx context.Context, p *controller.Pass, key controller.Key) (time.Duration, error) {
		own, cluster := &v1alpha1.TriggerAuthentication{}, &v1alpha1.ClusterTriggerAuthentication{}
		object, status := client.Object(own), &own.Status
		if key.Namespace == "" {
			object, status = cluster, &cluster.Status
		}
		if err := p.Reader().Get(ctx, key, object); err != nil {
			return 0, err
		}
		// KEDA's has nothing to wait for.
		if err := p.SetFinalizer(ctx, object, keda.Finalizer, false); err != nil || object.GetDeletionTimestamp() != nil {
			return 0, err
		}
		users := func(list client.ObjectList) string {
			var names []string
			for _, user := range m.Keys(ctx, list, controller.ToAuthentication(key.Namespace == "", key.Name).In(key.Namespace)) {
				names = append(names, strings.TrimPrefix(user.String(), key.Namespace+"/"))
			}
			return verdict.Listed(names)
		}
		next := v1alpha1.AuthenticationStatus{ScaledObjects: users(&v1alpha1.ScaledObjectList{})}
		if withJobs {
			next.ScaledJobs = users(jobs.DeepCopy())
		}
		if *status == next {
			return 0, nil
		}
		*status = next
		return 0, p.Write(func(c client.Client) error { return c.Status().Update(ctx, object) })
	}
	return controller.RegisterFor(m, "authentication", 1, func(context.Context, controller.Key) bool { return leads() }, reconcile, sources...)
}
