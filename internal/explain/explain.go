// Package explain puts into words what verdict and scale have decided. It decides nothing, does no I/O and reads no clock.
package explain

import (
	"fmt"
	"time"
)

// The kinds that can be explained.
const (
	ServiceKind      = "Service"
	ScaledObjectKind = "ScaledObject"
)

// State is how an object stands, in one word.
type State string

// The states. Failed and Pending are Ready=False and Unknown, under which an older version may well be serving.
const (
	Failed  State = "failed"
	Pending State = "pending"
	Paused  State = "paused"
	Asleep  State = "asleep"
	Awake   State = "awake"
)

// Summary is a line of a list. It comes from stored status alone.
type Summary struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	State     State  `json:"state"`
	Reason    string `json:"reason,omitempty"`
	Instances int    `json:"instances"`
	// A Service has a URL, and a ScaledObject a target.
	URL    string `json:"url,omitempty"`
	Target string `json:"target,omitempty"`
}

// Explanation is what rouse why prints. The other fields have the facts that Sections puts into sentences.
type Explanation struct {
	Summary
	Headline string    `json:"headline"`
	Sections []Section `json:"sections"`
	Settings []Setting `json:"settings"`

	Failure   *Failure   `json:"failure,omitempty"`
	Counts    []Count    `json:"counts,omitempty"`
	ColdStart *ColdStart `json:"coldStart,omitempty"`
	Revisions []Revision `json:"revisions,omitempty"`
	Triggers  []Trigger  `json:"triggers,omitempty"`
}

// Section is sentences on one subject.
type Section struct {
	Title     string   `json:"title"`
	Sentences []string `json:"sentences"`
}

// The titles of sections.
const (
	ofFailure   = "Failure"
	ofServing   = "Serving"
	ofRollout   = "Rollout"
	ofInstances = "Instances"
	ofTriggers  = "Triggers"
	ofColdStart = "Last cold start"
	ofGaps      = "Not known"
)

// Failure is why Ready is False.
type Failure struct {
	Reason   string `json:"reason"`
	Evidence string `json:"evidence"`
	NextStep string `json:"nextStep"`
}

// Count is a decision on a number of instances.
type Count struct {
	Revision string `json:"revision,omitempty"`
	Desired  int    `json:"desired"`
	Rule     string `json:"rule,omitempty"`
	Because  string `json:"because"`
	// Until is when the timer that decides runs out.
	Until time.Time `json:"until,omitzero"`
	// PerInstance is the load that one should carry, and Peak the most requests at once in the last hour.
	PerInstance float64 `json:"perInstance,omitempty"`
	Peak        int     `json:"peak,omitempty"`
}

// say adds a sentence to the last section, or to a new one.
func (e *Explanation) say(title, format string, args ...any) {
	if n := len(e.Sections); n == 0 || e.Sections[n-1].Title != title {
		e.Sections = append(e.Sections, Section{Title: title})
	}
	last := &e.Sections[len(e.Sections)-1]
	last.Sentences = append(last.Sentences, fmt.Sprintf(format, args...))
}

func (e *Explanation) fail(f Failure) {
	e.Failure = &f
	e.say(ofFailure, "%s", f.Evidence)
	e.say(ofFailure, "Next: %s", f.NextStep)
}

// Lacks says what could not be found out, unless cause is nil.
func (e *Explanation) Lacks(what string, cause error) {
	if cause != nil {
		e.say(ofGaps, "%s: %v.", what, cause)
	}
}

func counted(n int, noun string) string {
	switch n {
	case 0:
		return "no " + noun + "s"
	case 1:
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// span has two or three digits.
func span(d time.Duration) string {
	for _, unit := range []time.Duration{time.Second, 100 * time.Millisecond, time.Millisecond} {
		if d >= 10*unit {
			return d.Round(unit).String()
		}
	}
	return d.Round(100 * time.Microsecond).String()
}

func ago(t, now time.Time) string { return max(0, now.Sub(t)).Round(time.Second).String() + " ago" }

func in(t, now time.Time) string { return "in " + max(0, t.Sub(now)).Round(time.Second).String() }
