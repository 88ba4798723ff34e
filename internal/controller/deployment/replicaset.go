package deployment

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/serving"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/internal/controller"
	"github.com/rouse-dev/rouse/internal/pool"
	"github.com/rouse-dev/rouse/internal/runtime"
)

// imagesAnnotation pins a ReplicaSet's containers, as JSON, so that no later wake waits for a registry.
const imagesAnnotation = "rouse.dev/images"

// configure keeps a pool for each ReplicaSet.
func (c *Controller) configure(ctx context.Context, p *controller.Pass, key controller.Key) (time.Duration, error) {
	set, err := controller.Read[appsv1.ReplicaSet](ctx, p.Cache, key)
	switch {
	case err != nil:
		return 0, err
	case set == nil || set.DeletionTimestamp != nil:
		c.Fleet.Configure(key, nil, 0)
		c.Deleted(key)
	default:
		c.Fleet.Configure(key, poolSpec(set, c.Settings()), 0)
	}
	return 0, nil
}

func poolSpec(set *appsv1.ReplicaSet, settings *serving.Settings) *pool.Spec {
	pod := &set.Spec.Template
	t := &runtime.Template{
		Revision: client.ObjectKeyFromObject(set), UID: set.UID, Worker: true, Resolve: set.Annotations[controller.RevisionNumber],
		Labels: pod.Labels, Annotations: pod.Annotations, Spec: v1.RevisionSpec{PodSpec: asOnCluster(pod.Spec)},
	}
	_ = json.Unmarshal([]byte(set.Annotations[imagesAnnotation]), &t.Images) // with none, the tags are looked up
	return &pool.Spec{
		Template: t, Replicas: int(*set.Spec.Replicas), Needs: pool.Needs(&t.Spec), Family: set.UID,
		ProgressDeadline: settings.Deployment.ProgressDeadline,
		// What went wrong before a sleep, or in an earlier rollout, says nothing of this one.
		Attempt: fmt.Sprint(t.Resolve, *set.Spec.Replicas > 0),
	}
}

// asOnCluster spells out what a kubelet takes for granted, and the runtimes do not.
func asOnCluster(pod corev1.PodSpec) corev1.PodSpec {
	for _, c := range runtime.Containers(&pod) {
		for _, p := range runtime.Probes(c) {
			if p.HTTPGet != nil {
				p.HTTPGet.Port = intstr.FromInt32(v1.PortNumber(p.HTTPGet.Port, c))
			} else if p.TCPSocket != nil {
				p.TCPSocket.Port = intstr.FromInt32(v1.PortNumber(p.TCPSocket.Port, c))
			}
		}
		if p := c.ReadinessProbe; p != nil && p.PeriodSeconds == 0 {
			p.PeriodSeconds = 10
		}
		for j := range c.VolumeMounts {
			m := &c.VolumeMounts[j]
			m.ReadOnly = m.ReadOnly || slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool {
				return v.Name == m.Name && (v.Secret != nil || v.ConfigMap != nil || v.Projected != nil)
			})
		}
	}
	return pod
}
