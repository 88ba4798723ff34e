package verdict

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rouse-dev/rouse/api/keda"
	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
)

// Steady is how long a new version must run with no restart.
const Steady = 10 * time.Second

// Digest is a short name for a pod template.
func Digest(template *corev1.PodTemplateSpec) string { return digest(template) }

func digest[T *corev1.PodTemplateSpec | keda.Options](value T) string {
	text, _ := json.Marshal(value) // both types can be
	return fmt.Sprintf("%.5x", sha256.Sum256(text))
}

// RolloutID tells one rollout of a target from any other.
func RolloutID(target metav1.Object, template *corev1.PodTemplateSpec) string {
	return fmt.Sprintf("%.8s-%s-%s", target.GetUID(), cmp.Or(target.GetAnnotations()[keda.RolloutAnnotation], "0"), Digest(template))
}

// Trial is what can be seen of a target's newest version at one moment.
type Trial struct {
	// Ready names its ready instances. One that is restarted has a new name.
	Ready []string
	// Old counts the instances of other versions.
	Old int
	// Complete holds while kubectl rollout status would succeed.
	Complete bool
	// Evidence has Exits since the instances were made, whether or not they had been ready.
	Evidence
}

// Proof is what one look at a Trial hands to the next. The zero Proof has seen nothing.
type Proof struct {
	readySince          map[string]time.Time
	progressed          time.Time
	mostReady, leastOld int
	completed           bool
	seenExits           int
	// crashes dates each exit to when it was first seen.
	crashes Evidence
}

func (p Proof) see(t *Trial, now time.Time) Proof {
	if p.progressed.IsZero() {
		p.progressed, p.leastOld, p.seenExits = now, t.Old, t.Exits
		// While none is ready, earlier exits count as of now. The kubelet may put the next three off for minutes.
		if len(t.Ready) == 0 {
			p.seenExits -= min(t.Exits, exitsToFail-1)
		}
	}
	if len(t.Ready) > p.mostReady || t.Old < p.leastOld {
		p.progressed, p.mostReady, p.leastOld = now, max(p.mostReady, len(t.Ready)), min(p.leastOld, t.Old)
	}
	for range t.Exits - p.seenExits {
		p.crashes = p.crashes.Exited(now, t.ExitCode, "", "")
	}
	since := make(map[string]time.Time, len(t.Ready))
	for _, name := range t.Ready {
		since[name] = cmp.Or(p.readySince[name], now)
	}
	p.readySince, p.seenExits, p.completed = since, t.Exits, p.completed || t.Complete && len(t.Ready) > 0
	return p
}

// steadyAt is when the version will have proven itself, if nothing happens. It is zero if that takes more than time.
func (p *Proof) steadyAt() (at time.Time) {
	for _, since := range p.readySince {
		if p.completed && (at.IsZero() || since.Before(at)) {
			at = since
		}
	}
	if at.IsZero() {
		return at
	}
	if p.crashes.LastExit.After(at) {
		at = p.crashes.LastExit
	}
	return at.Add(Steady)
}

// Prove judges a rollout. While the condition is Unknown, the duration says when to look again if nothing is heard.
func Prove(t *Trial, p Proof, patience Patience, now time.Time) (v1alpha1.Condition, Proof, time.Duration) {
	p = p.see(t, now)
	failure := func(reason, sentence string) (v1alpha1.Condition, Proof, time.Duration) {
		return says(v1alpha1.RolloutVerified, metav1.ConditionFalse, reason, "%s", t.withLog(sentence)), p, 0
	}
	waitingFor := cmp.Or(t.Obstacle, "its instances are starting")
	if t.Obstacle == "" && len(t.Ready) > 0 {
		waitingFor = "not all of its instances are available, or older ones are left"
	}
	steadyAt, waited := p.steadyAt(), now.Sub(p.progressed)
	switch {
	case !steadyAt.IsZero() && !now.Before(steadyAt):
		return says(v1alpha1.RolloutVerified, metav1.ConditionTrue, "Verified", "The new version has been ready for %v with no restart.", Steady), p, 0
	case t.Certain != "":
		return failure(t.Certain, "The new version cannot start: "+t.Obstacle)
	case p.crashes.Conclusive(patience.CrashWindow):
		return failure(fmt.Sprint("ExitCode", t.ExitCode), "The new version keeps ending: "+t.LastFailure)
	case !steadyAt.IsZero():
		return proving("The new version is ready, and must stay so for %v.", Steady), p, steadyAt.Sub(now)
	case waited >= patience.ProgressDeadline:
		return failure(ProgressDeadlineExceeded, fmt.Sprintf("The new version made no progress for %v: %s", patience.ProgressDeadline, waitingFor))
	}
	// A crash changes nothing in the target itself, so it has to be looked for.
	return proving("The new version is not ready: %s.", waitingFor), p, min(max(waited/10, time.Second), 15*time.Second, patience.ProgressDeadline-waited)
}

func proving(format string, args ...any) v1alpha1.Condition {
	return says(v1alpha1.RolloutVerified, metav1.ConditionUnknown, Deploying, format, args...)
}

// YetToRun is the condition for a rollout of which nothing has been seen.
func YetToRun() v1alpha1.Condition { return proving("The new version has yet to run.") }

// Unproven is the condition for a rollout that Rouse does not judge, or not now.
func Unproven(format string, args ...any) v1alpha1.Condition {
	return says(v1alpha1.RolloutVerified, metav1.ConditionUnknown, NotProven, format, args...)
}

// BeginRollout starts a new record, unless the status has one of that rollout. It reports whether it did.
func BeginRollout(s *v1alpha1.ScaledObjectStatus, id string, takenOver bool, now time.Time) bool {
	switch {
	case s.Rollout != nil && s.Rollout.ID == id:
		return false
	case takenOver:
		// To take over from KEDA must not wake all that sleeps.
		s.Rollout = &v1alpha1.Rollout{ID: id}
		FinishRollout(s, Unproven("This version was there before Rouse. The next one will be proven."), now)
	default:
		s.Rollout = &v1alpha1.Rollout{ID: id, AfterUnproven: s.Rollout != nil && !s.Conditions.Get(v1alpha1.RolloutVerified).IsTrue()}
		SetCondition(&s.TriggerStatus, YetToRun())
	}
	return true
}

// FinishRollout records a result. The time is rounded up, so that no hold is cut short.
func FinishRollout(s *v1alpha1.ScaledObjectStatus, result v1alpha1.Condition, now time.Time) {
	s.Rollout.FinishedAt = &metav1.Time{Time: now.Truncate(time.Second).Add(time.Second)}
	SetCondition(&s.TriggerStatus, result)
}

// NeedsWitness reports whether the recorded rollout must have replicas now: it is under way, or has failed not long ago.
// until is when that ends by itself, if it does.
func NeedsWitness(s *v1alpha1.ScaledObjectStatus, o *keda.Options, now time.Time) (needs bool, until time.Time) {
	switch {
	case s.Rollout == nil:
		return false, until
	case s.Rollout.FinishedAt == nil:
		return true, until
	case s.Conditions.Get(v1alpha1.RolloutVerified).IsFalse():
		until = s.Rollout.FinishedAt.Add(o.FailedHold)
	}
	return now.Before(until), until
}
