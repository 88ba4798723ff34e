package scaledobject

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/keda"
	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	"github.com/rouse-dev/rouse/internal/admission"
	"github.com/rouse-dev/rouse/internal/controller"
	"github.com/rouse-dev/rouse/internal/scale"
	"github.com/rouse-dev/rouse/internal/trigger"
	"github.com/rouse-dev/rouse/internal/verdict"
)

const (
	// targetGrace is how long a target may be missing before that is a verdict. Objects come in any order.
	targetGrace = time.Minute
	// lookAgain is the pause where no event will tell of a change.
	lookAgain = 2 * time.Second
)

// errStale ends a pass whose target is known to have changed since it was cached.
var errStale = errors.New("the cache is behind")

// loop is what is remembered of one ScaledObject with one target.
type loop struct {
	uid    types.UID
	kind   schema.GroupKind
	target controller.Key

	// status is ahead of the cache. All that must outlast this loop is in it.
	status    *v1alpha1.ScaledObjectStatus
	written   time.Time
	untold    []verdict.Event
	takenOver bool
	history   scale.History
	watch     watch
	missing   time.Time // since when the target has been

	// These follow from the spec at one generation.
	generation int64
	invalid    error
	formula    *scale.Formula
	triggers   *trigger.Set // nil while it is paused
	outdated   atomic.Bool  // an authentication has changed
	// faults is what was last told of the annotations.
	faults string

	// The versions that writes have replaced. Until the cache has moved on from one, it is known to be stale.
	staleTarget, staleSelf string
	justScaled             bool

	memo memo
}

func newLoop(so *v1alpha1.ScaledObject, now time.Time) *loop {
	kind, key := reference(so)
	l := &loop{uid: so.UID, kind: kind.GroupKind(), target: key, status: so.Status.DeepCopy(), written: now, takenOver: isKEDAs(&so.Status)}
	l.history.LastActive = verdict.LastActive(&so.Status.TriggerStatus, now)
	return l
}

func (l *loop) isFor(so *v1alpha1.ScaledObject) bool {
	return so.UID == l.uid && so.DeletionTimestamp == nil && so.Spec.ScaleTargetRef.Is(l.kind, l.target.Name)
}

func (l *loop) stopTriggers() {
	if l.triggers != nil {
		l.triggers.Stop()
		l.triggers = nil
	}
}

// step is one pass over a ScaledObject that is this replica's.
func (c *Controller) step(ctx context.Context, p *controller.Pass, l *loop, so *v1alpha1.ScaledObject) (time.Duration, error) {
	options, err := c.judge(ctx, l, so)
	if err != nil {
		return 0, err
	}
	obstacle, again := l.invalid, time.Duration(0)
	if obstacle == nil {
		if obstacle, err = c.clearRivals(ctx, p, so, &options); err != nil {
			return 0, err
		}
	}
	if obstacle == nil {
		again, obstacle = c.scale(ctx, p, l, so, options)
	}
	if errors.Is(obstacle, errMissing) && l.missing.IsZero() {
		l.missing = p.Now()
	}
	switch missingFor := p.Now().Sub(l.missing); {
	case errors.Is(obstacle, errStale):
		return lookAgain, nil
	case obstacle == nil && l.justScaled:
		// The target's change brings another pass, behind those of the others. So all counts come before any status.
		return lookAgain, nil
	case obstacle == nil:
		l.missing = time.Time{}
	case errors.Is(obstacle, errMissing):
		l.stopTriggers()
		verdict.CannotScale(&l.status.TriggerStatus, "ScaledObject", so.Generation, missingFor >= targetGrace || l.status.Conditions.Get(v1alpha1.Ready).IsFalse(), obstacle)
		again = min(max(missingFor/4, lookAgain/4), 15*time.Second)
	case passes(obstacle):
		return 0, obstacle
	default:
		verdict.CannotScale(&l.status.TriggerStatus, "ScaledObject", so.Generation, true, obstacle)
		again = scale.Cycle
	}
	l.status.ObservedOptions = verdict.OptionsDigest(options)
	return again, c.report(ctx, p, l, so)
}

// passes reports whether an error says nothing of the ScaledObject, as when the API server is away.
func passes(err error) bool {
	if _, answered := errors.AsType[*apierrors.StatusError](err); answered {
		return !apierrors.IsForbidden(err) && !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err) && !apierrors.IsMethodNotSupported(err)
	}
	_, unreachable := errors.AsType[*url.Error](err)
	return unreachable || errors.Is(err, context.Canceled)
}

// judge goes over what is new in a ScaledObject, since admission lets it pass while Rouse is down, as did KEDA's.
func (c *Controller) judge(ctx context.Context, l *loop, so *v1alpha1.ScaledObject) (keda.Options, error) {
	options, findings := keda.ReadOptions(so.Annotations)
	if faults := fmt.Sprint(findings.Mistakes()); faults != l.faults && l.generation == so.Generation {
		l.untold = append(l.untold, verdict.NotAdmitted(findings)...)
	}
	if l.faults = fmt.Sprint(findings.Mistakes()); l.generation == so.Generation {
		return options, nil
	}
	if so.Status.ObservedGeneration != so.Generation {
		// Only the stored text has the fields that the Go type lacks.
		raw := stub(v1alpha1.GroupVersion.WithKind("ScaledObject"), client.ObjectKeyFromObject(so))
		if err := c.live.Get(ctx, client.ObjectKeyFromObject(so), raw); err != nil {
			return options, err
		}
		_, findings = admission.Review(admission.Request{Object: raw, Settings: c.Settings()})
		l.untold = append(l.untold, verdict.NotAdmitted(findings)...)
	}
	l.stopTriggers()
	l.generation = so.Generation
	if l.formula, l.invalid = scale.NewFormula(&so.Spec); l.invalid == nil {
		l.invalid = verdict.Invalid(so.Validate(c.Settings()))
	}
	return options, nil
}

// scale brings the target to its count, and the loop's status up to date.
func (c *Controller) scale(ctx context.Context, p *controller.Pass, l *loop, so *v1alpha1.ScaledObject, options keda.Options) (time.Duration, error) {
	t, err := c.find(ctx, so)
	if err != nil {
		return 0, err
	}
	isService := l.kind == v1alpha1.KnativeService
	if isService {
		t.Replicas = int(ptr.Deref(l.status.DesiredReplicas, 0))
		t.Ready = t.Replicas
	} else if t.GetResourceVersion() == l.staleTarget {
		l.staleTarget = ""
		return 0, errStale
	}
	c.describe(l.status, t)
	scaled := &scale.Scaled{Spec: &so.Spec, Options: options, Formula: l.formula, Created: so.CreationTimestamp.Time, Replicas: t.Replicas}
	again, err := c.prove(ctx, p, l, so, t, scaled)
	if err != nil {
		return 0, err
	}
	scaled.Readings = c.read(l, so, t, options.Frozen())
	count := scale.Replicas(scaled, l.history, p.Now())
	if l.justScaled = !l.justScaled && count.Desired != t.Replicas && !isService; count.Desired != t.Replicas {
		if !isService {
			if err = c.setReplicas(ctx, t, count.Desired); err == nil || apierrors.IsConflict(err) {
				l.staleTarget = t.GetResourceVersion()
			}
			if err != nil {
				return 0, err
			}
		}
		p.Log.Info(fmt.Sprintf("was scaled from %d to %d", t.Replicas, count.Desired), "target", l.target, "because", count.Why)
		l.untold = append(l.untold, verdict.Event{Reason: "Scaled", Message: fmt.Sprintf("From %d to %d replicas, because %s.", t.Replicas, count.Desired, count.Why)})
	}
	l.history = count.History
	l.memo.note(scaled, &count, isService, p.Now())
	verdict.ScaledObject(l.status, so.Generation, scaled, &count)
	if t.template == nil && !isService {
		again = so.Spec.Interval() // nothing watches this kind
	}
	if !count.Next.IsZero() {
		again = controller.Sooner(again, count.Next.Sub(p.Now())+time.Millisecond)
	}
	return again, nil
}

func (c *Controller) describe(s *v1alpha1.ScaledObjectStatus, t *target) {
	s.ScaleTargetKind = t.kind.GroupVersion().String() + "." + t.kind.Kind
	s.ScaleTargetGVKR = &v1alpha1.GroupVersionKindResource{Group: t.kind.Group, Version: t.kind.Version, Kind: t.kind.Kind}
	if mapping, err := c.live.RESTMapper().RESTMapping(t.kind.GroupKind(), t.kind.Version); err == nil {
		s.ScaleTargetGVKR.Resource = mapping.Resource.Resource
	}
	if s.OriginalReplicaCount == nil {
		s.OriginalReplicaCount = new(t.original())
	}
}

// read keeps the triggers running unless it is paused, and returns their readings.
func (c *Controller) read(l *loop, so *v1alpha1.ScaledObject, t *target, paused bool) []scale.Reading {
	key := client.ObjectKeyFromObject(so)
	switch outdated := l.outdated.Swap(false); {
	case paused:
		l.stopTriggers()
		return trigger.Unread(so.Spec.Triggers)
	case l.triggers == nil:
		own := so.DeepCopy()
		l.triggers = c.Poller.Start(trigger.Owner{
			Kind: "ScaledObject", NamespacedName: key, Triggers: own.Spec.Triggers, Interval: own.Spec.Interval(), Health: l.status.Health,
			Pod: func(ctx context.Context) (*corev1.PodSpec, error) { return c.pod(ctx, own) }, Container: own.Spec.ScaleTargetRef.EnvSourceContainerName,
			Changed: func() { c.trigger.Add(0, key) },
		}, t.Target)
	case outdated:
		l.triggers.Refresh()
	}
	l.triggers.See(t.Target)
	return l.triggers.Readings()
}

// report stores the status if it has news, and then the events.
func (c *Controller) report(ctx context.Context, p *controller.Pass, l *loop, so *v1alpha1.ScaledObject) error {
	stored := so.Status
	due := p.Now().Sub(l.written) >= verdict.Refresh && !equality.Semantic.DeepEqual(&stored, l.status)
	if so.ResourceVersion != l.staleSelf && (due || verdict.IsNews(&stored, l.status, so.Spec.Fallback)) {
		version := so.ResourceVersion
		so.Status = *l.status.DeepCopy()
		if err := c.live.Status().Update(ctx, so); err != nil {
			return err
		}
		if l.written = p.Now(); so.ResourceVersion != version {
			l.staleSelf = version
		}
		for _, e := range verdict.Changes(stored.Conditions, l.status.Conditions) {
			if l.untold = append(l.untold, e); e.Warning {
				p.Log.Warn("has trouble", "target", l.target, "because", e.Message)
			}
		}
	}
	var err error
	for _, e := range l.untold {
		err = errors.Join(err, p.Tell(ctx, so, e))
	}
	l.untold = nil
	return err
}
