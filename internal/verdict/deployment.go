package verdict

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/rouse-dev/rouse/internal/scale"
)

// The reasons of a Deployment's Progressing condition, which clients know.
const (
	setUpdated   = "ReplicaSetUpdated"
	setAvailable = "NewReplicaSetAvailable"
)

// RolledOut reports whether kubectl rollout status would succeed.
func RolledOut(d *appsv1.Deployment) bool {
	s := &d.Status
	return s.ObservedGeneration >= d.Generation && s.UpdatedReplicas >= ptr.Deref(d.Spec.Replicas, 1) &&
		s.Replicas == s.UpdatedReplicas && s.AvailableReplicas >= s.UpdatedReplicas
}

// DeploymentCondition returns the condition of a type, or an empty one.
func DeploymentCondition(s *appsv1.DeploymentStatus, t appsv1.DeploymentConditionType) appsv1.DeploymentCondition {
	if i := slices.IndexFunc(s.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Type == t }); i >= 0 {
		return s.Conditions[i]
	}
	return appsv1.DeploymentCondition{}
}

// Progress is what the status of a Deployment on one machine rests on, beside its counts.
type Progress struct {
	// Newest names the ReplicaSet of the current template, and Evidence is against that.
	Newest string
	Evidence
	// Begun holds if that has only now become the newest.
	Begun bool
	// Up is when Rouse started. The time before does not count toward a deadline.
	Up time.Time
}

// Deployment adds the conditions to a status that has its counts. The duration is the time left to the deadline, if one runs.
func Deployment(d *appsv1.Deployment, next *appsv1.DeploymentStatus, p *Progress, now time.Time) (left time.Duration) {
	old, replicas := &d.Status, int(ptr.Deref(d.Spec.Replicas, 1))
	next.ObservedGeneration, next.UnavailableReplicas = d.Generation, max(0, int32(replicas)-next.AvailableReplicas)
	stamp := metav1.NewTime(now.Truncate(time.Second))
	set := func(t appsv1.DeploymentConditionType, status corev1.ConditionStatus, fresh bool, reason, message string) {
		c, was := appsv1.DeploymentCondition{Type: t, Status: status, Reason: reason, Message: message}, DeploymentCondition(old, t)
		if c.LastUpdateTime, c.LastTransitionTime = stamp, stamp; was.Status == status {
			c.LastTransitionTime = was.LastTransitionTime
		}
		if was.Reason == reason && !fresh {
			c.LastUpdateTime = was.LastUpdateTime
		}
		next.Conditions = append(next.Conditions, c)
	}
	if _, unavailable := scale.Leeway(d.Spec.Strategy.RollingUpdate, replicas); int(next.AvailableReplicas) >= replicas-unavailable {
		set(appsv1.DeploymentAvailable, corev1.ConditionTrue, false, "MinimumReplicasAvailable", "Enough replicas are available.")
	} else {
		set(appsv1.DeploymentAvailable, corev1.ConditionFalse, false, "MinimumReplicasUnavailable", "Too few replicas are available: "+cmp.Or(p.Obstacle, "they are starting")+".")
	}

	was, deadline := DeploymentCondition(old, appsv1.DeploymentProgressing), time.Duration(ptr.Deref(d.Spec.ProgressDeadlineSeconds, 0))*time.Second
	// An instance that comes and goes with each crash is no progress; only one that has become available is.
	moved := p.Begun || was.Reason != setUpdated && was.Reason != ProgressDeadlineExceeded ||
		next.AvailableReplicas > old.AvailableReplicas && p.Exits == 0 || next.Replicas-next.UpdatedReplicas < old.Replicas-old.UpdatedReplicas
	// The stored time is rounded down.
	left = deadline + time.Second - min(now.Sub(was.LastUpdateTime.Time), now.Sub(p.Up))
	switch judged := (&appsv1.Deployment{Spec: d.Spec, Status: *next}); {
	case d.Spec.Paused:
		set(appsv1.DeploymentProgressing, corev1.ConditionUnknown, false, "DeploymentPaused", "The Deployment is paused.")
	case RolledOut(judged), was.Reason == setAvailable && !p.Begun:
		set(appsv1.DeploymentProgressing, corev1.ConditionTrue, p.Begun, setAvailable, fmt.Sprintf("The ReplicaSet %s has rolled out.", p.Newest))
	case !moved && was.Reason == ProgressDeadlineExceeded:
		next.Conditions = append(next.Conditions, was)
	case !moved && left <= 0:
		set(appsv1.DeploymentProgressing, corev1.ConditionFalse, false, ProgressDeadlineExceeded,
			p.withLog(fmt.Sprintf("The ReplicaSet %s made no progress for %v: %s", p.Newest, deadline, cmp.Or(p.Obstacle, "its instances are not available"))))
	default:
		set(appsv1.DeploymentProgressing, corev1.ConditionTrue, moved, setUpdated, fmt.Sprintf("The ReplicaSet %s is rolling out: %s.", p.Newest, cmp.Or(p.Obstacle, "its instances are starting")))
		if moved {
			return deadline + time.Second
		}
		return left
	}
	return 0
}
