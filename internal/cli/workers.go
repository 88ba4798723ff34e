package cli

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/keda"
	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	"github.com/rouse-dev/rouse/api/serving"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/internal/verdict"
)

// workerPause is the time between two looks at a worker, whose verdict rests on two objects.
const workerPause = 200 * time.Millisecond

// hasVerdict reports whether objects of a kind can be waited for.
func hasVerdict(kind schema.GroupKind) bool {
	return kind.Group == serving.GroupName || kind == v1alpha1.Deployment ||
		kind.Group == keda.GroupName && slices.Contains([]string{"ScaledObject", "ScaledJob"}, kind.Kind)
}

// withoutProven leaves out each Deployment on whose rollout a ScaledObject among the objects gives the verdict.
func withoutProven(objects []client.Object) []client.Object {
	proven := map[client.ObjectKey]bool{}
	for _, object := range objects {
		if raw := object.(*unstructured.Unstructured); raw.GetKind() == "ScaledObject" {
			so, _ := as[v1alpha1.ScaledObject](raw) // the server has judged it
			options, _ := keda.ReadOptions(so.Annotations)
			ref := &so.Spec.ScaleTargetRef
			proven[client.ObjectKey{Namespace: so.Namespace, Name: ref.Name}] = ref.Is(v1alpha1.Deployment, ref.Name) && options.Prove && !options.Frozen()
		}
	}
	return slices.DeleteFunc(objects, func(o client.Object) bool {
		return o.GetObjectKind().GroupVersionKind().GroupKind() == v1alpha1.Deployment && proven[client.ObjectKeyFromObject(o)]
	})
}

func as[T any](object *unstructured.Unstructured) (*T, error) {
	typed := new(T)
	return typed, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed)
}

// workerStanding is the verdict on a Deployment, a ScaledObject or a ScaledJob.
func (s *session) workerStanding(ctx context.Context, object *unstructured.Unstructured) (v1.Condition, error) {
	if object.GetKind() == "Deployment" {
		d, err := as[appsv1.Deployment](object)
		so, name := &v1alpha1.ScaledObject{}, d.Labels[keda.ScaledByLabel]
		if err == nil && name != "" {
			err = client.IgnoreNotFound(s.Get(ctx, client.ObjectKey{Namespace: d.Namespace, Name: name}, so))
		}
		if rollout := verdict.RolloutStanding(so, verdict.RolloutID(d, &d.Spec.Template)); so.Status.Rollout != nil && rollout.Reason != verdict.NotProven {
			return rollout, err
		}
		return verdict.DeploymentStanding(d), err
	}
	if object.GetKind() == "ScaledJob" {
		job, err := as[v1alpha1.ScaledJob](object)
		return verdict.TriggersStanding(&job.Status.TriggerStatus, job.Generation), err
	}
	so, err := as[v1alpha1.ScaledObject](object)
	id := ""
	if ref := so.Spec.ScaleTargetRef; err == nil && so.Status.Rollout != nil {
		// A StatefulSet has its template in the same place.
		target := &unstructured.Unstructured{}
		target.SetGroupVersionKind(ref.GroupVersionKind())
		if err = s.Get(ctx, client.ObjectKey{Namespace: so.Namespace, Name: ref.Name}, target); err == nil {
			var d *appsv1.Deployment
			d, err = as[appsv1.Deployment](target)
			id = verdict.RolloutID(d, &d.Spec.Template)
		}
	}
	return verdict.ScaledStanding(so, id), client.IgnoreNotFound(err)
}

// pollWorker is follow for a verdict that can change while the object does not. An error in reading is borne as an outage is.
func (s *session) pollWorker(ctx context.Context, object client.Object, see func(*unstructured.Unstructured, v1.Condition) (bool, error)) error {
	kind, err := s.GroupVersionKindFor(object)
	for answered := time.Now(); err == nil || passing(err, answered); {
		current, ready := &unstructured.Unstructured{}, v1.Condition{}
		current.SetGroupVersionKind(kind)
		if err = s.Get(ctx, client.ObjectKeyFromObject(object), current); client.IgnoreNotFound(err) == nil && current.GetUID() != object.GetUID() {
			current, err = nil, nil
		} else if err == nil {
			ready, err = s.workerStanding(ctx, current)
		}
		if err == nil {
			if done, err := see(current, ready); done || err != nil {
				return err
			}
			answered = time.Now()
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(workerPause):
		}
	}
	return err
}
