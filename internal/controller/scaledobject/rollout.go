package scaledobject

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rouse-dev/rouse/api/keda"
	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	"github.com/rouse-dev/rouse/internal/controller"
	"github.com/rouse-dev/rouse/internal/scale"
	"github.com/rouse-dev/rouse/internal/verdict"
)

// watch is the memory of a rollout that has no result yet. Losing it only makes the proof take longer.
type watch struct {
	proof verdict.Proof
	// Pods are looked at when the target has changed from version, or at due.
	version string
	due     time.Time
	// idle holds while the rollout waits for its author.
	idle bool
}

// prove follows the target's rollout, and tells scaled what that needs. It returns how soon to look again, or 0.
func (c *Controller) prove(ctx context.Context, p *controller.Pass, l *loop, so *v1alpha1.ScaledObject, t *target, scaled *scale.Scaled) (time.Duration, error) {
	status, o, now := l.status, &scaled.Options, p.Now()
	if why := whyUnproven(t, o); why != "" {
		status.Rollout, l.takenOver = nil, false
		verdict.SetCondition(&status.TriggerStatus, verdict.Unproven("%s", why))
		return 0, nil
	}
	if verdict.BeginRollout(status, verdict.RolloutID(t, t.template), l.takenOver, now) {
		if l.watch = (watch{}); l.triggers != nil {
			l.triggers.Refresh() // its variables may have changed
		}
		if !t.guarded && !l.takenOver {
			l.untold = append(l.untold, verdict.Event{Warning: true, Reason: "CrashesUnseen", Message: "The " + t.kind.Kind + " " + t.GetName() + " " + unguarded + "."})
		}
	}
	l.takenOver = false
	if status.Rollout.FinishedAt == nil {
		if err := c.look(ctx, p, l, t, o); err != nil {
			return 0, err
		}
	}
	needs, until := verdict.NeedsWitness(status, o, now)
	if needs && !l.watch.idle {
		scaled.Proof, scaled.ProofUntil = t.proofReplicas(&so.Spec, o), until
	}
	if status.Rollout.FinishedAt == nil {
		until = l.watch.due
	} else if status.Conditions.Get(v1alpha1.RolloutVerified).IsTrue() && o.RolloutHold != keda.Unset {
		scaled.AwakeUntil = status.Rollout.FinishedAt.Add(o.RolloutHold)
	}
	return max(0, until.Sub(now)), nil
}

func whyUnproven(t *target, o *keda.Options) string {
	switch {
	case t.kind.GroupKind() == v1alpha1.KnativeService:
		return "A Service proves its own rollouts; its Ready condition has the result."
	case t.template == nil:
		return "Only the rollouts of Deployments and StatefulSets are proven, and this is a " + t.kind.Kind + "."
	case !o.Prove:
		return keda.ProveAnnotation + ` is "false".`
	}
	return ""
}

func (c *Controller) look(ctx context.Context, p *controller.Pass, l *loop, t *target, o *keda.Options) error {
	status, w, now := l.status, &l.watch, p.Now()
	wait := func(why string) error {
		*w = watch{idle: true}
		verdict.SetCondition(&status.TriggerStatus, verdict.Unproven("The new version does not run while %s.", why))
		return nil
	}
	switch {
	case t.halted != "":
		return wait(t.halted)
	case t.Replicas == 0 && (o.Frozen() || o.PausedOut):
		return wait("the ScaledObject is paused")
	case !t.onDelete && status.Conditions.Get(v1alpha1.RolloutVerified).Reason == verdict.NotProven:
		verdict.SetCondition(&status.TriggerStatus, verdict.YetToRun())
		fallthrough
	case t.Replicas == 0:
		*w = watch{due: now.Add(lookAgain)}
		return nil
	case t.GetResourceVersion() == w.version && now.Before(w.due):
		return nil
	}
	trial, err := c.Trial(ctx, t.Object)
	if trial == nil {
		return err
	}
	if t.onDelete && trial.Old > 0 {
		return wait("the StatefulSet has older Pods, and its strategy is OnDelete")
	}
	if status.Rollout.AfterUnproven {
		if err := unblock(ctx, p, t); err != nil {
			return err
		}
	}
	result, proof, again := verdict.Prove(trial, w.proof, verdict.Patience{ProgressDeadline: t.deadline, CrashWindow: c.Settings().Limits.CrashWindow}, now)
	*w = watch{proof: proof, version: t.GetResourceVersion(), due: now.Add(again)}
	if result.Status == metav1.ConditionUnknown {
		verdict.SetCondition(&status.TriggerStatus, result)
		return nil
	}
	c.Judged(result.IsTrue())
	if verdict.FinishRollout(status, result, now); result.IsTrue() && o.RolloutHold == keda.Unset {
		l.history.LastActive = now
	}
	return nil
}
