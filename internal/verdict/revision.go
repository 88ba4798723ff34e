package verdict

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/rouse-dev/rouse/api/serving"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
)

// Facts are what a revision's pool has seen.
type Facts struct {
	// Attempt is that of the Intent under which the rest was seen.
	Attempt        string
	Ready, Desired int
	// Initial is how many instances it takes to prove the revision, and Reached whether so many were ready.
	Initial int
	Reached bool
	// Recovered holds if the last start that came to an end was a success.
	Recovered bool
	// Settling holds while the revision changes hands, and the rest says too little.
	Settling bool
	// Waited is how long the pool has been trying to prove the revision, over all runs of Rouse.
	// It is measured, not read off a calendar, so neither downtime nor a changed clock adds to it.
	Waited time.Duration
	Evidence
}

// Patience is how long a revision is given.
type Patience struct {
	ProgressDeadline time.Duration
	CrashWindow      time.Duration
}

// Waited returns the part of its deadline that a revision's status says it has used.
func Waited(r *v1.Revision) time.Duration {
	// With no readable record, nothing counts against the revision.
	waited, _ := time.ParseDuration(r.Status.Annotations[serving.WaitedStatus])
	return max(waited, 0)
}

// Revision returns a revision's next status, and how soon time alone may change it (0 for never).
func Revision(r *v1.Revision, in Intent, f Facts, p Patience, now time.Time) (v1.RevisionStatus, time.Duration) {
	old := &r.Status.Status
	retrying := old.ObservedGeneration != 0 && in.Retry != old.Annotations[serving.RetryAnnotation]
	if f.Attempt != in.Attempt {
		f = Facts{Ready: f.Ready, Desired: f.Desired, Initial: 1, Waited: Waited(r)}
	}
	var resources, container v1.Condition
	if retrying && in.Wanted && !old.Condition(v1.Ready).IsTrue() {
		f.Waited = 0
		resources, container = starting("trying again")
	} else {
		resources, container = judge(r, in, f, p)
	}

	status := *r.Status.DeepCopy()
	status.Status = conclude(old, r.Generation, now, as(v1.ResourcesAvailable, resources), as(v1.ContainerHealthy, container), activity(f))
	status.ActualReplicas, status.DesiredReplicas = new(int32(f.Ready)), new(int32(f.Desired))
	annotate(&status.Status, serving.RetryAnnotation, in.Retry)
	ready := status.Condition(v1.Ready)
	if ready.IsTrue() && old.Annotations[serving.FirstReadyStatus] == "" {
		annotate(&status.Status, serving.FirstReadyStatus, now.UTC().Format(time.RFC3339))
	}
	annotate(&status.Status, serving.WaitedStatus, "")
	if ready.IsTrue() || ready.IsFalse() || WasEverReady(r) {
		return status, 0
	}
	// The time is stored in steps, rounded down: a restart can only make the deadline later.
	step := min(max(p.ProgressDeadline/20, time.Second), 10*time.Second)
	if f.Waited >= step {
		annotate(&status.Status, serving.WaitedStatus, f.Waited.Truncate(step).String())
	}
	if !in.Proving {
		return status, 0
	}
	return status, max(min(step-f.Waited%step, p.ProgressDeadline-f.Waited), time.Millisecond)
}

func judge(r *v1.Revision, in Intent, f Facts, p Patience) (resources, container v1.Condition) {
	old, everReady := &r.Status.Status, WasEverReady(r)
	was := old.Condition(v1.Ready)
	switch {
	case in.Halted && was.IsFalse():
	case in.Halted:
		c := open(Superseded, "A newer revision replaced it before it was ready, so it was stopped.")
		return c, c
	case !everReady && f.Initial == 0 && !was.IsFalse():
		return noted(NotProven, "It has not been run, because initial-scale is 0."), holds
	case !everReady && f.Reached, everReady && (f.Recovered || f.Ready > 0):
		return holds, holds
	case was.IsFalse():
		// The first cause stands, so that further tries do not rewrite the status.
	case f.Conclusive(p.CrashWindow):
		return holds, f.failure()
	case was.IsTrue():
	case !everReady && f.Waited >= p.ProgressDeadline:
		sentence := fmt.Sprintf("It was not ready within %v: %s", p.ProgressDeadline, f.holdUp())
		return failed(ProgressDeadlineExceeded, "%s", f.withLog(sentence)), open(Deploying, "It never became ready.")
	default:
		return starting(f.holdUp())
	}
	return old.Condition(v1.ResourcesAvailable), old.Condition(v1.ContainerHealthy)
}

func starting(holdUp string) (resources, container v1.Condition) {
	c := open(Deploying, "%s.", capitalized(holdUp))
	return c, c
}

func capitalized(sentence string) string { return strings.ToUpper(sentence[:1]) + sentence[1:] }

const noObstacle = "waiting for an instance to be ready"

func (f Facts) holdUp() string {
	waiting := noObstacle
	if f.Initial > 1 {
		waiting = fmt.Sprintf("%d of %d instances are ready", f.Ready, f.Initial)
	}
	return cmp.Or(f.Obstacle, waiting)
}

func (e Evidence) failure() v1.Condition {
	if e.Certain != "" {
		return failed(e.Certain, "%s.", capitalized(e.Obstacle))
	}
	sentence := fmt.Sprintf("%d starts in a row failed over %v; the last time, %s", e.Exits, e.LastExit.Sub(e.FirstExit).Round(time.Second), e.LastFailure)
	return failed(fmt.Sprintf("ExitCode%d", e.ExitCode), "%s", e.withLog(sentence))
}

func activity(f Facts) v1.Condition {
	c := failed(NoTraffic, "It has no instances.")
	if f.Ready > 0 {
		c = holds
	} else if f.Desired > 0 {
		c = open(Queued, "%s.", capitalized(cmp.Or(f.Obstacle, noObstacle)))
	}
	c.Type, c.Severity = v1.Active, v1.SeverityInfo
	return c
}
