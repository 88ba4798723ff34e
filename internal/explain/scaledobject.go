package explain

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/rouse-dev/rouse/api/keda"
	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/internal/record"
	"github.com/rouse-dev/rouse/internal/scale"
	"github.com/rouse-dev/rouse/internal/verdict"
)

// ScaledObject is all that is known of one. Live is nil if no running Rouse has told of a count.
type ScaledObject struct {
	*v1alpha1.ScaledObject
	Live *record.Scaler
}

// Trigger is the latest reading of one. Value is nil if there is none.
type Trigger struct {
	Name    string    `json:"name"`
	Read    time.Time `json:"read,omitzero"`
	Value   *float64  `json:"value"`
	Target  float64   `json:"target,omitempty"`
	Active  bool      `json:"active"`
	Trouble string    `json:"trouble,omitempty"`
}

func readiness(so *v1alpha1.ScaledObject) v1.Condition {
	return verdict.TriggersStanding(&so.Status.TriggerStatus, so.Generation)
}

// SummarizeScaledObject gives as its instances the count that it has set.
func SummarizeScaledObject(so *v1alpha1.ScaledObject) Summary {
	ready, n, ref := readiness(so), int(ptr.Deref(so.Status.DesiredReplicas, 0)), &so.Spec.ScaleTargetRef
	s := Summary{
		Kind: ScaledObjectKind, Namespace: so.Namespace, Name: so.Name, State: stateOf(ready, n), Reason: ready.Reason, Instances: n,
		Target: ref.GroupVersionKind().Kind + " " + ref.Name,
	}
	if rollout := so.Status.Conditions.Get(v1alpha1.RolloutVerified); ready.IsTrue() {
		if s.Reason = ""; so.Status.Conditions.Get(v1alpha1.Paused).IsTrue() {
			s.State = Paused
		} else if rollout.Reason == verdict.Deploying {
			s.State, s.Reason = Pending, rollout.Reason
		}
	}
	return s
}

// Explain explains the ScaledObject.
func (s *ScaledObject) Explain(now time.Time) *Explanation {
	e := &Explanation{Summary: SummarizeScaledObject(s.ScaledObject), Settings: s.settings()}
	e.Headline = fmt.Sprintf("The ScaledObject %s %s.", s.Name, map[State]string{
		Failed: "has failed", Pending: "is not ready yet", Paused: "is paused", Asleep: "is ready, and asks for no replicas", Awake: "is ready, and asks for " + counted(e.Instances, "replica"),
	}[e.State])
	ready, rollout := readiness(s.ScaledObject), s.Status.Conditions.Get(v1alpha1.RolloutVerified)
	if e.State == Failed {
		e.fail(s.failure(ready, rollout))
	}
	if !rollout.IsFalse() && rollout.Message != "" {
		e.say(ofRollout, "%s", rollout.Message)
	}
	if !ready.IsFalse() && ready.Message != "" {
		e.say(ofInstances, "%s", ready.Message)
	}
	if s.Live == nil {
		e.say(ofInstances, "By its status, the %s should have %s.", e.Target, counted(e.Instances, "replica"))
		return e
	}
	e.Counts = []Count{{Desired: s.Live.Desired, Because: s.Live.Why, Until: s.Live.Until}}
	e.say(ofInstances, "The %s should have %s, because %s.", e.Target, counted(s.Live.Desired, "replica"), s.Live.Why)
	if s.Live.Until.After(now) {
		e.say(ofInstances, "If nothing else happens, the count changes %s.", in(s.Live.Until, now))
	}
	if formula := s.Spec.Advanced.ScalingModifiers.Formula; formula != "" {
		e.say(ofTriggers, "%s is the formula %s.", scale.CompositeMetric, formula)
	}
	for i := range s.Live.Readings {
		reading(e, &s.Live.Readings[i], now)
	}
	return e
}

func (s *ScaledObject) failure(ready v1.Condition, rollout v1alpha1.Condition) Failure {
	switch {
	case ready.Reason == verdict.RolloutFailed:
		return Failure{rollout.Reason, ready.Message, remedy(rollout.Reason, "rouse logs or kubectl logs") + ". Then roll out again, or roll back; any change of the template is proven afresh."}
	case strings.HasSuffix(ready.Reason, "TriggerError"):
		return Failure{ready.Reason, ready.Message, "mend the source, or the trigger's keys and credentials. It is read again at each poll, and meanwhile the count does not fall."}
	}
	return Failure{ready.Reason, ready.Message, remedy(ready.Reason, "") + "."}
}

func reading(e *Explanation, r *scale.Reading, now time.Time) {
	t := Trigger{Name: cmp.Or(r.Name, r.Metric), Read: r.At, Active: r.Active, Trouble: cmp.Or(r.Failure, r.Missing)}
	if len(r.Measures) > 0 && r.Missing == "" {
		t.Value, t.Target = &r.Measures[0].Value, r.Measures[0].Target
	}
	switch e.Triggers = append(e.Triggers, t); {
	case r.At.IsZero():
		e.say(ofTriggers, "%s has not been read.", t.Name)
	case r.Failure != "":
		e.say(ofTriggers, "%s has failed %s in a row, last %s: %s.", t.Name, counted(r.Failures, "time"), ago(r.At, now), r.Failure)
	case t.Value == nil && len(r.Measures) > 0:
		e.say(ofTriggers, "%s had no value %s, which counts as 0: %s.", t.Name, ago(r.At, now), r.Missing)
	case t.Value == nil:
		e.say(ofTriggers, "%s had no value %s: %s.", t.Name, ago(r.At, now), r.Missing)
	default:
		activity := map[bool]string{true: ", and is active", false: ", and is not active"}[r.Active]
		if r.Resource {
			activity = ""
		}
		e.say(ofTriggers, "%s is %.6g as of %s, against a target of %.6g%s.", t.Name, *t.Value, ago(r.At, now), t.Target, activity)
	}
	if r.ChangesAt.After(now) {
		e.say(ofTriggers, "Its schedule changes that %s.", in(r.ChangesAt, now))
	}
}

func (s *ScaledObject) settings() []Setting {
	const inSpec = "the spec"
	field := func(name string, given *int32, value string) Setting {
		if given == nil {
			return Setting{name, value, byDefault}
		}
		return Setting{name, value, inSpec}
	}
	annotation := func(key, value string) Setting {
		_, name, _ := strings.Cut(key, "/")
		return Setting{name, value, annotated(s.Annotations, key, byDefault)}
	}
	spec := &s.Spec
	fewest, most := spec.Bounds()
	o, _ := keda.ReadOptions(s.Annotations) // admission has told of any mistake
	down := cmp.Or(spec.Advanced.HorizontalPodAutoscalerConfig, &v1alpha1.HPAConfig{}).Behavior
	window := Setting{"scaleDown.stabilizationWindowSeconds", scale.DownWindow(down).String(), byDefault}
	if down != nil && down.ScaleDown != nil && down.ScaleDown.StabilizationWindowSeconds != nil {
		window.Source = inSpec
	}
	all := []Setting{
		field("minReplicaCount", spec.MinReplicaCount, fmt.Sprint(fewest)), field("maxReplicaCount", spec.MaxReplicaCount, fmt.Sprint(most)),
		field("pollingInterval", spec.PollingInterval, spec.Interval().String()), field("cooldownPeriod", spec.CooldownPeriod, spec.Cooldown().String()),
		window, annotation(keda.ProveAnnotation, fmt.Sprint(o.Prove)), annotation(keda.FailedHoldAnnotation, o.FailedHold.String()),
	}
	rare := []Setting{
		field("initialCooldownPeriod", spec.InitialCooldownPeriod, spec.InitialCooldown().String()),
		field("idleReplicaCount", spec.IdleReplicaCount, fmt.Sprint(ptr.Deref(spec.IdleReplicaCount, 0))),
	}
	if f := spec.Fallback; f != nil {
		rare = append(rare, Setting{"fallback", fmt.Sprintf("%d (%s) after more than %d failures", f.Replicas, cmp.Or(f.Behavior, v1alpha1.FallBackStatic), f.FailureThreshold), inSpec})
	}
	for _, key := range []string{
		keda.PausedAnnotation, keda.PausedReplicasAnnotation, keda.PausedScaleInAnnotation, keda.PausedScaleOutAnnotation,
		keda.ForceActivationAnnotation, keda.RolloutReplicasAnnotation, keda.RolloutHoldAnnotation,
	} {
		rare = append(rare, annotation(key, s.Annotations[key]))
	}
	return append(all, onlySet(rare)...)
}
