package scaledobject

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/internal/controller"
	"github.com/rouse-dev/rouse/internal/runtime"
	"github.com/rouse-dev/rouse/internal/runtime/pod"
	"github.com/rouse-dev/rouse/internal/verdict"
)

// Pods looks at rollouts on a cluster. Nothing caches a workload's Pods, so it asks the API server, and only during one.
type Pods struct{ Live client.Client }

// Trial says how the current template's Pods fare. It is nil until the workload's status is about that.
func (p Pods) Trial(ctx context.Context, object client.Object) (*verdict.Trial, error) {
	t, trial := workload(object), &verdict.Trial{}
	selected := []client.ListOption{client.InNamespace(t.GetNamespace()), client.MatchingLabelsSelector{Selector: t.Selector}}
	var isNew func(*corev1.Pod) bool
	switch o := object.(type) {
	case *appsv1.Deployment:
		var sets appsv1.ReplicaSetList
		if o.Status.ObservedGeneration < o.Generation {
			return nil, nil
		} else if err := p.Live.List(ctx, &sets, selected...); err != nil {
			return nil, err
		}
		// By the Deployment's own number, since a still newer ReplicaSet may be there by now.
		i := slices.IndexFunc(sets.Items, func(s appsv1.ReplicaSet) bool {
			return metav1.IsControlledBy(&s, o) && controller.Number(&s) == controller.Number(o)
		})
		isNew = func(pod *corev1.Pod) bool { return i >= 0 && metav1.IsControlledBy(pod, &sets.Items[i]) }
		trial.Complete, trial.Old = verdict.RolledOut(o), int(o.Status.Replicas-o.Status.UpdatedReplicas)
		trial.Obstacle = strings.TrimSuffix(verdict.DeploymentCondition(&o.Status, appsv1.DeploymentReplicaFailure).Message, ".")
	case *appsv1.StatefulSet:
		if o.Status.ObservedGeneration < o.Generation {
			return nil, nil
		}
		isNew = func(pod *corev1.Pod) bool { return isUpdated(o, pod) }
		s, replicas := &o.Status, ptr.Deref(o.Spec.Replicas, 1)
		trial.Complete, trial.Old = s.AvailableReplicas >= replicas && int(s.UpdatedReplicas) >= int(replicas)-partition(o), int(s.Replicas-s.UpdatedReplicas)
	}
	var pods corev1.PodList
	if err := p.Live.List(ctx, &pods, selected...); err != nil {
		return nil, err
	}
	for i := range pods.Items {
		if one := &pods.Items[i]; isNew(one) && one.DeletionTimestamp == nil && one.Status.Phase != corev1.PodFailed {
			examine(trial, one)
		}
	}
	return trial, nil
}

func isUpdated(s *appsv1.StatefulSet, pod *corev1.Pod) bool {
	return pod.Labels[appsv1.StatefulSetRevisionLabel] == s.Status.UpdateRevision
}

// examine quotes no message of a container that has run, since that could hold a secret.
func examine(trial *verdict.Trial, p *corev1.Pod) {
	exits, obstacle := 0, pod.Unplaced(p)
	for i, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		exit, waiting := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated), cmp.Or(c.State.Waiting, &corev1.ContainerStateWaiting{})
		exits += int(c.RestartCount)
		switch {
		case i < len(p.Status.InitContainerStatuses) && c.State.Terminated != nil && exit.ExitCode == 0:
		case pod.ImageIsMissing(waiting):
			trial.Certain, trial.Obstacle = runtime.ContainerMissing, "the image "+c.Image+" does not exist"
		case exit != nil:
			if c.State.Running == nil {
				exits++ // the count of restarts has it only once there has been one
			}
			trial.ExitCode = int(exit.ExitCode)
			trial.LastFailure = fmt.Sprintf("its container %s exited with code %d (see kubectl logs -n %s %s -c %s --previous)", c.Name, exit.ExitCode, p.Namespace, p.Name, c.Name)
			if exit.Reason == "OOMKilled" {
				trial.LastFailure = runtime.OutOfMemory(c.Name).Error()
			}
			obstacle = trial.LastFailure
		case waiting.Message != "":
			obstacle = fmt.Sprintf("its container %s cannot start: %s", c.Name, strings.TrimSuffix(waiting.Message, "."))
		case c.State.Running != nil && !c.Ready && obstacle == "":
			obstacle = fmt.Sprintf("its container %s is running, but is not ready", c.Name)
		}
	}
	if trial.Exits += exits; pod.IsReady(p) {
		trial.Ready = append(trial.Ready, fmt.Sprint(p.UID, exits))
	} else {
		trial.Obstacle = cmp.Or(trial.Obstacle, obstacle)
	}
}

// unblock deletes a StatefulSet's Pods that are old and not ready. Kubernetes would wait for them for ever, and never try the new version.
func unblock(ctx context.Context, p *controller.Pass, t *target) error {
	s, is := t.Object.(*appsv1.StatefulSet)
	if !is || s.Status.ObservedGeneration < s.Generation || s.Status.UpdatedReplicas == s.Status.Replicas || partition(s) > 0 {
		return nil
	}
	var pods corev1.PodList
	err := p.Live.List(ctx, &pods, client.InNamespace(s.Namespace), client.MatchingLabelsSelector{Selector: t.Selector})
	for i := range pods.Items {
		if one := &pods.Items[i]; err == nil && metav1.IsControlledBy(one, s) && !isUpdated(s, one) && !pod.IsReady(one) && one.DeletionTimestamp == nil {
			err = p.Delete(ctx, one)
		}
	}
	return err
}
