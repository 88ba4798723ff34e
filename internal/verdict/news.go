package verdict

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	"github.com/rouse-dev/rouse/api/serving"
)

// Refresh is how old a status may get in what only counts on: lastActiveTime while it is active, and a long run of failures.
const Refresh = 5 * time.Minute

// IsNews reports whether next differs from old in more than that, so that a poll alone costs no write.
func IsNews(old, next *v1alpha1.ScaledObjectStatus, fallback *v1alpha1.Fallback) bool {
	counted := max(10, cmp.Or(fallback, &v1alpha1.Fallback{}).FailureThreshold)
	next = next.DeepCopy()
	if next.Conditions.Get(v1alpha1.Active).IsTrue() {
		next.LastActiveTime = old.LastActiveTime
	}
	for name, h := range next.Health {
		if was := old.Health[name].NumberOfFailures; min(was, h.NumberOfFailures) > counted {
			h.NumberOfFailures = was
			next.Health[name] = h
		}
	}
	return !equality.Semantic.DeepEqual(old, next)
}

// Changes returns the events for what is new in the conditions of either kind.
func Changes(old, next v1alpha1.Conditions) (events []Event) {
	for _, t := range []string{v1alpha1.RolloutVerified, v1alpha1.Ready, v1alpha1.FallingBack} {
		switch was, is := old.Get(t), next.Get(t); {
		case was.Status == is.Status && was.Reason == is.Reason, is.Reason == RolloutFailed:
		case t == v1alpha1.FallingBack:
			if is.IsTrue() {
				events = append(events, Event{true, is.Reason, "A trigger has failed more often than failureThreshold, so the fallback applies."})
			}
		case is.IsFalse(), is.Reason == partialTriggerError:
			events = append(events, Event{true, is.Reason, is.Message})
		case is.IsTrue() && (t == v1alpha1.RolloutVerified || was.IsFalse()):
			events = append(events, Event{false, is.Reason, cmp.Or(is.Message, "It is ready again.")})
		}
	}
	return events
}

// NotAdmitted returns the events for the mistakes in an object that was stored while admission was down, or was KEDA's.
func NotAdmitted(findings serving.Findings) (events []Event) {
	for _, mistake := range findings.Mistakes() {
		events = append(events, Event{true, "NotAdmitted", "This was stored without Rouse's checks: " + mistake.String()})
	}
	return events
}
