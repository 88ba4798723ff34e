package explain

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/rouse-dev/rouse/api/serving"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/internal/record"
	"github.com/rouse-dev/rouse/internal/verdict"
)

// Service is all that is known of one.
type Service struct {
	*v1.Service
	Revisions []*v1.Revision
	// Scaler names the ScaledObject that sets its floor, if one does.
	Scaler   string
	Operator Operator
	// Live lacks the revisions of which no running Rouse has told.
	Live map[string]record.Revision
}

// Revision is a line of a Service's history.
type Revision struct {
	Name      string    `json:"name"`
	Created   time.Time `json:"created"`
	State     State     `json:"state"`
	Reason    string    `json:"reason,omitempty"`
	Instances int       `json:"instances"`
	Percent   int       `json:"percent"`
	Tags      []string  `json:"tags,omitempty"`
}

// ColdStart is where the time of one went.
type ColdStart struct {
	Revision string    `json:"revision"`
	Began    time.Time `json:"began"`
	Seconds  float64   `json:"seconds"`
	Phases   []Phase   `json:"phases"`
}

// Phase is a part of a ColdStart.
type Phase struct {
	What    string  `json:"what"`
	Seconds float64 `json:"seconds"`
}

func standing(s *v1.Service) v1.Condition {
	return verdict.Standing(s, &s.Status.Status, s.Annotations[serving.RetryAnnotation])
}

func stateOf(ready v1.Condition, instances int) State {
	switch {
	case ready.IsFalse():
		return Failed
	case !ready.IsTrue():
		return Pending
	case instances == 0:
		return Asleep
	}
	return Awake
}

// Instances is how many a revision's status says are ready.
func Instances(r *v1.Revision) int { return int(ptr.Deref(r.Status.ActualReplicas, 0)) }

// SummarizeService takes the instances of all its revisions.
func SummarizeService(s *v1.Service, instances int) Summary {
	ready := standing(s)
	return Summary{Kind: ServiceKind, Namespace: s.Namespace, Name: s.Name, State: stateOf(ready, instances), Reason: ready.Reason, Instances: instances, URL: s.Status.URL}
}

// Explain explains the Service.
func (s *Service) Explain(now time.Time) *Explanation {
	slices.SortFunc(s.Revisions, verdict.NewestFirst)
	e, total := &Explanation{}, 0
	for _, r := range s.Revisions {
		e.Revisions = append(e.Revisions, s.line(r))
		total += s.instances(r)
	}
	e.Summary = SummarizeService(s.Service, total)
	e.Headline = fmt.Sprintf("The Service %s %s.", s.Name, map[State]string{
		Failed: "has failed", Pending: "is not ready yet", Asleep: "is ready, and asleep", Awake: "is ready, with " + counted(total, "instance"),
	}[e.State])
	if e.State == Failed {
		e.fail(s.failure())
	}
	s.serving(e)
	for _, r := range s.Revisions {
		if s.inPlay(r) {
			s.count(e, r, now)
		}
	}
	s.coldStart(e, now)
	if r := s.mainRevision(); r != nil {
		e.Settings = s.Operator.revisionSettings(r)
	}
	return e
}

func (s *Service) instances(r *v1.Revision) int {
	if live, known := s.Live[r.Name]; known {
		return live.Ready
	}
	return Instances(r)
}

func (s *Service) line(r *v1.Revision) Revision {
	ready, n := r.Status.Condition(v1.Ready), s.instances(r)
	line := Revision{Name: r.Name, Created: r.CreationTimestamp.Time, State: stateOf(ready, n), Reason: ready.Reason, Instances: n}
	for _, t := range s.Status.Traffic {
		if t.RevisionName != r.Name {
			continue
		}
		if line.Percent += t.Share(); t.Tag != "" {
			line.Tags = append(line.Tags, t.Tag)
		}
	}
	return line
}

func (s *Service) inPlay(r *v1.Revision) bool {
	live := s.Live[r.Name]
	return r.Name == s.Status.LatestCreatedRevisionName || s.instances(r)+live.Leaving > 0 || names(s.Status.Traffic, r)
}

func names(traffic []v1.TrafficTarget, r *v1.Revision) bool {
	return slices.ContainsFunc(traffic, func(t v1.TrafficTarget) bool { return t.RevisionName == r.Name })
}

// mainRevision has the most traffic, or else is the newest.
func (s *Service) mainRevision() *v1.Revision {
	if len(s.Revisions) == 0 {
		return nil
	}
	shares := verdict.Shares(s.Status.Traffic)
	return slices.MaxFunc(s.Revisions, func(a, b *v1.Revision) int { return cmp.Compare(shares[a.Name], shares[b.Name]) })
}

func (s *Service) serving(e *Explanation) {
	for _, t := range s.Status.Traffic {
		if t.Share() > 0 {
			e.say(ofServing, "%s has %d%% of the traffic at %s.", t.RevisionName, t.Share(), s.Status.URL)
		}
		if t.Tag != "" {
			e.say(ofServing, "The tag %s leads to %s at %s.", t.Tag, t.RevisionName, t.URL)
		}
	}
	if newest := s.Status.LatestCreatedRevisionName; len(s.Status.Traffic) == 0 {
		e.say(ofServing, "No revision has any traffic.")
	} else if e.State != Failed && e.State != Pending && verdict.Shares(s.Status.Traffic)[newest] == 0 {
		e.say(ofServing, "The newest revision, %s, has none, because spec.traffic gives it none; rouse traffic changes that.", newest)
	}
	if ready := standing(s.Service); !ready.IsFalse() && ready.Message != "" {
		e.say(ofServing, "%s", ready.Message)
	}
	if s.Scaler != "" {
		e.say(ofServing, "The ScaledObject %s sets a floor; rouse why so %[1]s explains it.", s.Scaler)
	}
}

func (s *Service) coldStart(e *Explanation, now time.Time) {
	var last *record.ColdStart
	for name, live := range s.Live {
		if c := live.ColdStart; c != nil && (last == nil || c.Began.After(last.Began)) {
			last, e.ColdStart = c, &ColdStart{Revision: name, Began: c.Began, Seconds: c.Took().Seconds()}
		}
	}
	if last == nil {
		return
	}
	e.say(ofColdStart, "%s woke %s, in %s.", e.ColdStart.Revision, ago(last.Began, now), span(last.Took()))
	for _, phase := range last.Phases {
		e.ColdStart.Phases = append(e.ColdStart.Phases, Phase{phase.What, phase.Took.Seconds()})
		e.say(ofColdStart, "%s went on %s.", span(phase.Took), phase.What)
	}
}
