// Package record is what a running Rouse remembers for people to read: its latest decisions, and what came before.
// No decision rests on it, and none of it is stored. It travels between replicas as JSON.
package record

import (
	"maps"
	"time"

	"github.com/rouse-dev/rouse/internal/scale"
)

// Query names revisions of one namespace, and perhaps a ScaledObject.
type Query struct {
	Namespace    string
	Revisions    []string
	ScaledObject string
}

// Answer has nothing of what another replica runs, but for its past.
type Answer struct {
	Revisions map[string]Revision
	Scaler    *Scaler
	// Timelines are those of the revisions.
	Timelines []Timeline
}

// Add adds another replica's answer.
func (a *Answer) Add(more Answer) {
	if a.Revisions == nil {
		a.Revisions = map[string]Revision{}
	}
	maps.Copy(a.Revisions, more.Revisions)
	if a.Timelines = append(a.Timelines, more.Timelines...); more.Scaler != nil {
		a.Scaler = more.Scaler
	}
}

// Revision is a pool at one moment.
type Revision struct {
	Policy scale.Policy
	// Active is false for one that may have no instances, as when no route leads to it.
	Active bool

	Ready, Starting, Unready, Leaving int
	Serving, Waiting                  int

	Desired int
	Reason  scale.Reason
	// SleepsAt is when it will have no instances if no request comes. It is zero if it has none, or must keep some.
	SleepsAt time.Time
	// Obstacle is what holds up a start, and NextStart the end of a back-off.
	Obstacle  string
	NextStart time.Time

	// Peak is the most requests at once, served or waiting, in the timeline.
	Peak      int
	PeakAt    time.Time
	ColdStart *ColdStart
}

// ColdStart is the time from the need for a first instance until it was ready.
type ColdStart struct {
	Began  time.Time
	Phases []Phase
}

// Phase is a part of that.
type Phase struct {
	What string
	Took time.Duration
}

// Took is the sum of the phases.
func (c *ColdStart) Took() (sum time.Duration) {
	for _, p := range c.Phases {
		sum += p.Took
	}
	return sum
}

// Pass ends a phase.
func (c *ColdStart) Pass(what string, now time.Time) {
	c.Phases = append(c.Phases, Phase{what, now.Sub(c.Began) - c.Took()})
}

// Scaler is a ScaledObject's latest count.
type Scaler struct {
	Desired  int
	Why      string
	Until    time.Time
	Readings []scale.Reading
	Timeline Timeline
}
