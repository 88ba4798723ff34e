// Package pod shows the instances of one machine as Pods. The Pods follow the instances, so no wake
// waits for one to be written; the only thing that flows back is that deleting one stops its instance.
package pod

import (
	"context"
	"net"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/internal/controller"
	"github.com/rouse-dev/rouse/internal/pool"
)

// finalizer keeps a deleted Pod in sight until its instance has ended.
const finalizer = "rouse.dev/instance"

// Controller reconciles Pods.
type Controller struct {
	Fleet   *pool.Fleet
	Trigger controller.Trigger
}

// Register starts the controller with m.
func (c *Controller) Register(m *controller.Manager) error {
	return controller.Register(m, "pod", 1, c.Reconcile, &c.Trigger, controller.On(m, &corev1.Pod{}, controller.OwnKey))
}

// Reconcile is the controller.
func (c *Controller) Reconcile(ctx context.Context, p *controller.Pass, key controller.Key) (time.Duration, error) {
	pod, err := controller.Get[corev1.Pod](ctx, p, key.Namespace, key.Name)
	if err != nil {
		return 0, err
	}
	in := c.Fleet.Instance(key.Namespace, key.Name)
	leaving := in == nil || in.Leaving
	switch {
	case pod == nil && leaving:
		return 0, nil
	case pod == nil:
		return 0, p.Create(ctx, describe(key, in))
	case pod.DeletionTimestamp == nil && leaving:
		return 0, p.Delete(ctx, pod)
	case in == nil:
		if controllerutil.RemoveFinalizer(pod, finalizer) {
			return 0, p.Update(ctx, pod)
		}
		return 0, nil
	case pod.DeletionTimestamp != nil && !leaving:
		return 0, p.Apply(func() { c.Fleet.Evict(key.Namespace, key.Name) })
	}
	if status := describe(key, in).Status; !equality.Semantic.DeepEqual(pod.Status, status) {
		pod.Status = status
		return 0, p.Update(ctx, pod)
	}
	return 0, nil
}

func describe(key controller.Key, in *pool.Instance) *corev1.Pod {
	t, started := in.Template, metav1.NewTime(in.Started.Truncate(time.Second))
	pod := &corev1.Pod{Spec: *t.Spec.PodSpec.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
		Namespace: key.Namespace, Name: key.Name, Labels: controller.With(t.Labels, nil), Finalizers: []string{finalizer},
		OwnerReferences: controller.OwnedBy("Revision", &metav1.ObjectMeta{Name: t.Revision.Name, UID: t.UID}),
	}}
	// The runtime made the address, so it is well formed.
	host, portText, _ := net.SplitHostPort(in.Address)
	port, _ := strconv.ParseInt(portText, 10, 32)
	if t.Worker {
		pod.OwnerReferences[0].APIVersion, pod.OwnerReferences[0].Kind = appsv1.SchemeGroupVersion.String(), "ReplicaSet"
	} else {
		container := (&v1.RevisionSpec{PodSpec: pod.Spec}).ServingContainer()
		container.Ports = []corev1.ContainerPort{{Name: "user-port", ContainerPort: int32(port), Protocol: corev1.ProtocolTCP}}
	}

	ready := corev1.ConditionFalse
	if in.Ready {
		ready = corev1.ConditionTrue
	}
	pod.Status = corev1.PodStatus{
		Phase: corev1.PodRunning, PodIP: host, StartTime: &started,
		Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}},
		ContainerStatuses: []corev1.ContainerStatus{{
			Name: t.Main().Name, Ready: in.Ready, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: started}},
		}},
	}
	return pod
}
