package verdict

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rouse-dev/rouse/api/keda"
	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/scale"
)

// RolloutFailed is the reason of a ScaledObject that is not Ready because of its target's latest version.
const RolloutFailed = "RolloutFailed"

const (
	checkFailed         = "CheckFailed" // after the name of the kind
	partialTriggerError = "PartialTriggerError"
)

func says(t string, status metav1.ConditionStatus, reason, format string, args ...any) v1alpha1.Condition {
	return v1alpha1.Condition{Type: t, Status: status, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func whether(t string, holds bool, yes, no string) v1alpha1.Condition {
	if holds {
		return v1alpha1.Condition{Type: t, Status: metav1.ConditionTrue, Reason: yes}
	}
	return v1alpha1.Condition{Type: t, Status: metav1.ConditionFalse, Reason: no}
}

// SetCondition adds a condition, or replaces that of its type.
func SetCondition(s *v1alpha1.TriggerStatus, c v1alpha1.Condition) {
	if i := slices.IndexFunc(s.Conditions, func(old v1alpha1.Condition) bool { return old.Type == c.Type }); i >= 0 {
		s.Conditions[i] = c
	} else {
		s.Conditions = append(s.Conditions, c)
	}
}

// CannotScale says why an object of that kind is not being scaled. One that may still be waiting for its target is not yet False.
func CannotScale(s *v1alpha1.TriggerStatus, kind string, generation int64, certain bool, cause error) {
	c := says(v1alpha1.Ready, metav1.ConditionUnknown, kind+checkFailed, "It cannot be scaled: %v.", cause)
	if s.ObservedGeneration = generation; certain {
		c.Status = metav1.ConditionFalse
	}
	SetCondition(s, c)
	SetCondition(s, v1alpha1.Condition{Type: v1alpha1.Active, Status: metav1.ConditionUnknown})
}

// Unread reports whether some trigger has yet to give its first answer.
func Unread(readings []scale.Reading) bool {
	return slices.ContainsFunc(readings, func(r scale.Reading) bool { return r.At.IsZero() })
}

// triggers fills in what both kinds say of theirs, and returns Ready by those alone.
func triggers(s *v1alpha1.TriggerStatus, kind string, specs []v1alpha1.Trigger, readings []scale.Reading) v1alpha1.Condition {
	var types, authentications, failures []string
	s.ExternalMetricNames, s.TriggersActivity = nil, map[string]v1alpha1.TriggerActivity{}
	for i, r := range readings {
		if types = append(types, specs[i].Type); specs[i].AuthenticationRef != nil {
			authentications = append(authentications, specs[i].AuthenticationRef.Name)
		}
		if r.Resource {
			continue
		}
		s.ExternalMetricNames = append(s.ExternalMetricNames, r.Metric)
		if r.Failure != "" {
			failures = append(failures, fmt.Sprintf("The trigger %s fails: %s.", r.Metric, r.Failure))
		} else if !r.At.IsZero() {
			s.TriggersActivity[cmp.Or(r.Name, r.Metric)] = v1alpha1.TriggerActivity{IsActive: r.Active}
		}
	}
	s.TriggersTypes, s.AuthenticationsTypes = Listed(types), Listed(authentications)
	switch message := strings.Join(failures, " "); {
	case len(failures) > 0 && len(failures) == len(s.ExternalMetricNames):
		return says(v1alpha1.Ready, metav1.ConditionFalse, "TriggerError", "%s", message)
	case len(failures) > 0:
		return says(v1alpha1.Ready, metav1.ConditionUnknown, partialTriggerError, "%s", message)
	case Unread(readings):
		return says(v1alpha1.Ready, metav1.ConditionUnknown, "Reading", "The triggers are being read.")
	}
	return says(v1alpha1.Ready, metav1.ConditionTrue, kind+"Ready", "")
}

// Listed joins the distinct names, in order.
func Listed(names []string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ",")
}

func stampActivity(s *v1alpha1.TriggerStatus, at time.Time) {
	if !at.IsZero() {
		s.LastActiveTime = &metav1.Time{Time: at.Truncate(time.Second)}
	}
}

// LastActive is the latest time at which a stored status may have been active.
func LastActive(s *v1alpha1.TriggerStatus, now time.Time) time.Time {
	switch {
	case s.Conditions.Get(v1alpha1.Active).IsTrue():
		return now
	case s.LastActiveTime == nil:
		return time.Time{}
	}
	return s.LastActiveTime.Add(time.Second - 1)
}

// ScaledObject brings a status up to date with a count that has been set. The status has RolloutVerified already.
func ScaledObject(s *v1alpha1.ScaledObjectStatus, generation int64, scaled *scale.Scaled, count *scale.Count) {
	frozen := scaled.Options.Frozen()
	s.DesiredReplicas, s.PausedReplicaCount = new(int32(count.Desired)), nil
	if scaled.Options.PausedReplicas != keda.Unset {
		s.PausedReplicaCount = s.DesiredReplicas
	}
	stampActivity(&s.TriggerStatus, count.History.LastActive)
	ready := s.Conditions.Get(v1alpha1.Ready)
	// After a restart, what was said stands until the triggers have answered.
	if s.ObservedGeneration != generation || frozen || !Unread(scaled.Readings) || ready.Reason == RolloutFailed {
		ready = readiness(s, scaled, count)
		health(s, scaled, count)
	}
	if rollout := s.Conditions.Get(v1alpha1.RolloutVerified); rollout.IsFalse() {
		ready = says(v1alpha1.Ready, metav1.ConditionFalse, RolloutFailed, "%s", rollout.Message)
	}
	s.ObservedGeneration = generation
	SetCondition(&s.TriggerStatus, ready)
	SetCondition(&s.TriggerStatus, whether(v1alpha1.Paused, frozen || scaled.Options.PausedIn || scaled.Options.PausedOut, "ScaledObjectPaused", "ScaledObjectUnpaused"))
}

func readiness(s *v1alpha1.ScaledObjectStatus, scaled *scale.Scaled, count *scale.Count) v1alpha1.Condition {
	ready := triggers(&s.TriggerStatus, "ScaledObject", scaled.Spec.Triggers, scaled.Readings)
	switch failing := strings.HasSuffix(ready.Reason, "TriggerError"); {
	case scaled.Options.Frozen():
		ready = says(v1alpha1.Ready, metav1.ConditionTrue, "ScaledObjectReady", "It is paused, and its triggers are not read.")
	case count.Failure != "":
		ready = says(v1alpha1.Ready, metav1.ConditionFalse, "TriggerError", "There is no value, because %s.", count.Failure)
	case failing && scaled.Spec.Fallback != nil:
		// Its author has provided for this.
		ready.Status, ready.Reason = metav1.ConditionTrue, "ScaledObjectReady"
	}
	active := whether(v1alpha1.Active, count.Active, "ScalerActive", "ScalerNotActive")
	switch {
	case count.Cooling:
		active.Reason = "ScalerCooldown"
	case !count.Active && slices.ContainsFunc(scaled.Readings, func(r scale.Reading) bool { return !r.Resource && len(r.Measures) == 0 }):
		active.Status, active.Reason = metav1.ConditionUnknown, "NoValue"
	}
	SetCondition(&s.TriggerStatus, active)
	SetCondition(&s.TriggerStatus, whether(v1alpha1.FallingBack, count.FellBack, "FallbackExists", "NoFallbackFound"))
	return ready
}

func health(s *v1alpha1.ScaledObjectStatus, scaled *scale.Scaled, count *scale.Count) {
	if s.CompositeScalerName = ""; scaled.Formula != nil {
		s.CompositeScalerName = scale.CompositeMetric
	}
	s.Health, s.ResourceMetricNames = map[string]v1alpha1.Health{}, nil
	measuring := says(v1alpha1.HPAActive, metav1.ConditionTrue, "HPAActive", "")
	for _, r := range scaled.Readings {
		if r.Resource {
			s.ResourceMetricNames = append(s.ResourceMetricNames, r.Metric)
		}
		if r.At.IsZero() {
			continue
		}
		h := v1alpha1.Health{NumberOfFailures: int32(r.Failures), Status: "Happy", Missing: r.Missing != "", Message: cmp.Or(r.Failure, r.Missing)}
		if r.Failure != "" {
			h.Status = "Failing"
		}
		if s.Health[r.Metric] = h; len(r.Measures) == 0 && !count.FellBack {
			measuring = says(v1alpha1.HPAActive, metav1.ConditionFalse, "HPAMetricsUnavailable", "%s has no value, so the count does not fall.", r.Metric)
		}
	}
	if count.Desired == 0 || scaled.Options.Frozen() {
		measuring = says(v1alpha1.HPAActive, metav1.ConditionTrue, "ScalingDisabled", "")
	}
	SetCondition(&s.TriggerStatus, measuring)
}

// ScaledJob brings a status up to date with readings.
func ScaledJob(j *v1alpha1.ScaledJob, paused bool, readings []scale.Reading, now time.Time) {
	s := &j.Status.TriggerStatus
	if s.ObservedGeneration != j.Generation || paused || !Unread(readings) {
		ready := triggers(s, "ScaledJob", j.Spec.Triggers, readings)
		if paused {
			ready = says(v1alpha1.Ready, metav1.ConditionTrue, "ScaledJobReady", "It is paused, and its triggers are not read.")
		}
		active := slices.ContainsFunc(readings, func(r scale.Reading) bool { return r.Active })
		if active {
			stampActivity(s, now)
		}
		SetCondition(s, ready)
		SetCondition(s, whether(v1alpha1.Active, active, "ScalerActive", "ScalerNotActive"))
	}
	if s.ObservedGeneration, j.Status.Paused = j.Generation, ""; paused {
		j.Status.Paused = "true"
	}
	SetCondition(s, whether(v1alpha1.Paused, paused, "ScaledJobPaused", "ScaledJobUnpaused"))
}

// Invalid returns the first mistake that keeps an object from being scaled. One in an annotation leaves its default.
func Invalid(findings serving.Findings) error {
	for _, mistake := range findings.Mistakes() {
		if !strings.HasPrefix(mistake.Path, "metadata.annotations") {
			return errors.New(mistake.String())
		}
	}
	return nil
}
