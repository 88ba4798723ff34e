package pod

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rouse-dev/rouse/internal/runtime"
)

// diagnosis is what a Pod's status says about its instance.
type diagnosis struct {
	runtime.Health
	// exit is the last end of the container that is most to blame, or else of the one that serves.
	exit *corev1.ContainerStateTerminated
	// setup holds until the kubelet has mounted its volumes and given it an address. Only its Events say what is wrong with that.
	setup bool
	// meshed holds if it has a container that was injected, and so may have a proxy.
	meshed bool
}

// object keeps the first objection, but lets one that is news replace one that is routine.
func (d *diagnosis) object(routine bool, format string, args ...any) {
	if d.Objection == "" || d.Routine && !routine {
		d.Objection, d.Routine = strings.TrimSuffix(fmt.Sprintf(format, args...), "."), routine
	}
}

func condition(pod *corev1.Pod, t corev1.PodConditionType) corev1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == t }); i >= 0 {
		return pod.Status.Conditions[i]
	}
	return corev1.PodCondition{}
}

// IsReady reports whether Kubernetes takes a Pod to be ready.
func IsReady(pod *corev1.Pod) bool {
	return condition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

// ReadySince is IsReady with the time of the last change.
func ReadySince(pod *corev1.Pod) (since time.Time, ready bool) {
	return condition(pod, corev1.PodReady).LastTransitionTime.Time, IsReady(pod)
}

// Unplaced says why the scheduler has no room for a Pod, or returns "".
func Unplaced(pod *corev1.Pod) string {
	if scheduled := condition(pod, corev1.PodScheduled); scheduled.Status == corev1.ConditionFalse {
		return "there is no room for its Pod: " + strings.TrimSuffix(scheduled.Message, ".")
	}
	return ""
}

// diagnose looks only at the containers that the revision has; those that were injected are not the app.
func diagnose(pod *corev1.Pod, t *runtime.Template) (d diagnosis) {
	if why := Unplaced(pod); why != "" {
		d.NoRoom = true
		d.object(false, "%s", why)
	}
	main := t.Spec.ServingContainer()
	for i := range t.Spec.InitContainers {
		d.container(&t.Spec.InitContainers[i], pod.Status.InitContainerStatuses, initRole, t)
	}
	for i := range t.Spec.Containers {
		if c := &t.Spec.Containers[i]; c == main {
			d.container(c, pod.Status.ContainerStatuses, servingRole, t)
		} else {
			d.container(c, pod.Status.ContainerStatuses, sidecarRole, t)
		}
	}
	if pod.Status.PodIP == "" {
		d.setup = !d.NoRoom
		d.object(true, "its Pod has no address yet")
	}
	d.meshed = len(pod.Spec.Containers) > len(t.Spec.Containers) ||
		slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.RestartPolicy != nil })
	// The kubelet keeps these two in step. The node controller, when it loses a node, changes only one.
	d.Doubted = condition(pod, corev1.ContainersReady).Status == corev1.ConditionTrue && !IsReady(pod) && len(pod.Spec.ReadinessGates) == 0

	switch disruption := condition(pod, corev1.DisruptionTarget); {
	case pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "":
		d.Fatal = runtime.Lost(fmt.Sprintf("its Pod was ended (%s): %s", pod.Status.Reason, strings.TrimRight(pod.Status.Message, ". ")))
	case pod.DeletionTimestamp != nil && disruption.Status == corev1.ConditionTrue:
		d.Fatal = runtime.Lost(fmt.Sprintf("its Pod was evicted (%s)", disruption.Reason))
	case pod.DeletionTimestamp != nil, pod.Status.Phase == corev1.PodFailed, pod.Status.Phase == corev1.PodSucceeded:
		d.Fatal = errDeleted
	}
	return d
}

const errDeleted = runtime.Lost("its Pod was deleted")

type role int

const (
	initRole role = iota
	servingRole
	sidecarRole
)

func (d *diagnosis) container(c *corev1.Container, statuses []corev1.ContainerStatus, r role, t *runtime.Template) {
	var s corev1.ContainerStatus
	if i := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == c.Name }); i >= 0 {
		s = statuses[i]
	}
	exit := cmp.Or(s.State.Terminated, s.LastTerminationState.Terminated)
	if r == servingRole {
		d.Restarts, d.exit = int(s.RestartCount), cmp.Or(d.exit, exit)
	}
	switch waiting := cmp.Or(s.State.Waiting, &corev1.ContainerStateWaiting{}); {
	case d.Fatal != nil, r == initRole && exit != nil && exit.ExitCode == 0:
	case s.State.Running != nil && r == initRole:
		d.object(true, "its init container %s is running", c.Name)
	case s.State.Running != nil:
		// Rouse probes the serving container itself, where it can, which is sooner.
		kubelets := r == sidecarRole || c.ReadinessProbe != nil && c.ReadinessProbe.Exec != nil
		if c.StartupProbe != nil && (s.Started == nil || !*s.Started) {
			d.object(true, "the startup probe of its container %s has not passed", c.Name)
		} else if kubelets && !s.Ready {
			d.object(true, "the readiness probe of its container %s has not passed", c.Name)
		}
	case ImageIsMissing(waiting):
		d.Fatal = runtime.Missing("the image %s does not exist: %s", c.Image, strings.TrimSuffix(waiting.Message, "."))
	case exit != nil:
		d.exited(c, exit, r, s.RestartCount)
	case waiting.Message != "":
		d.object(false, "its container %s cannot start: %s", c.Name, waiting.Message)
	case r != servingRole || t.Resolve != "" || c.StartupProbe != nil || c.ReadinessProbe != nil && c.ReadinessProbe.Exec != nil:
		// A first start also waits for the status to name the image that runs.
		d.object(true, "its container %s is being made", c.Name)
	}
}

// ImageIsMissing reports whether a container waits for an image that certainly does not exist.
func ImageIsMissing(w *corev1.ContainerStateWaiting) bool {
	switch w.Reason {
	case "InvalidImageName", "ErrImageNeverPull":
		return true
	case "ErrImagePull", "ImagePullBackOff":
		// These are how containerd and CRI-O pass on a registry's 404. A refusal may hide an image that exists.
		return strings.Contains(w.Message, "code = NotFound") || strings.Contains(w.Message, "manifest unknown")
	}
	return false
}

// exited lets the kubelet start a container again once. After that it would wait for up to five minutes, so the Pod is replaced.
func (d *diagnosis) exited(c *corev1.Container, exit *corev1.ContainerStateTerminated, r role, restarts int32) {
	var cause error
	switch {
	case exit.Reason == "StartError" && strings.Contains(exit.Message, `exec: "`):
		// The message has the command as it was expanded, which could hold a secret.
		d.Fatal = runtime.Missing("the command of its container %s does not exist in the image, or cannot be run", c.Name)
		return
	case exit.Reason == "OOMKilled":
		cause = runtime.OutOfMemory(c.Name)
	case r != servingRole:
		cause = fmt.Errorf("its container %s exited with code %d", c.Name, exit.ExitCode)
	default:
		cause = fmt.Errorf("%w with code %d", runtime.ErrExited, exit.ExitCode)
	}
	d.object(false, "%v", cause)
	if restarts > 0 {
		d.Fatal, d.exit = cause, exit
	}
}

// Trim is a cache's transform. It keeps of a Pod only what this package reads, and what selects it.
func Trim(object any) (any, error) {
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return object, nil
	}
	for _, c := range runtime.Containers(&pod.Spec) {
		*c = corev1.Container{Name: c.Name, Image: c.Image, RestartPolicy: c.RestartPolicy}
	}
	pod.Spec = corev1.PodSpec{InitContainers: pod.Spec.InitContainers, Containers: pod.Spec.Containers, ReadinessGates: pod.Spec.ReadinessGates}
	pod.ManagedFields, pod.Annotations = nil, nil
	return pod, nil
}
