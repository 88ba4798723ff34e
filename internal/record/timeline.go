package record

import (
	"slices"
	"time"
)

const (
	// Step is the time that a Point covers.
	Step = 5 * time.Second
	// Span is how far back Points are kept.
	Span = time.Hour
	// mostWakes bounds the wakes that are kept.
	mostWakes = 200
)

// Level is how things stand at one moment. A ScaledObject's Queue is the value of its first trigger.
type Level struct {
	Queue             float64
	Demand, Instances int
}

func (l Level) orMore(other Level) Level {
	return Level{max(l.Queue, other.Queue), max(l.Demand, other.Demand), max(l.Instances, other.Instances)}
}

// Point is one Step.
type Point struct {
	// Index counts Steps from the Unix epoch, so that the points of all timelines line up.
	Index    int64
	Requests int
	// Last holds until the next point.
	Peak, Last Level
}

// Timeline has points only for the Steps in which something happened, so what is idle costs nothing.
// The zero Timeline is empty.
type Timeline struct {
	Points []Point
	Wakes  []time.Time
	// Since is when the record began. Slept is the time since then in which a sleep spared an instance.
	Since time.Time
	Slept time.Duration

	asleepSince time.Time
}

func indexOf(t time.Time) int64 { return t.Unix() / int64(Step/time.Second) }

func (t *Timeline) last() Level {
	if len(t.Points) == 0 {
		return Level{}
	}
	return t.Points[len(t.Points)-1].Last
}

func (t *Timeline) point(now time.Time) *Point {
	// A clock that is set back adds to the newest point.
	if index := indexOf(now); len(t.Points) == 0 || t.Points[len(t.Points)-1].Index < index {
		t.Points = append(t.Points, Point{Index: index, Peak: t.last(), Last: t.last()})
		// One point from before the Span stays, for the level at its start.
		for len(t.Points) > 1 && t.Points[1].Index <= index-int64(Span/Step) {
			t.Points = t.Points[1:]
		}
	}
	return &t.Points[len(t.Points)-1]
}

// Request counts one that begins to be served, with so many then served or waiting.
func (t *Timeline) Request(now time.Time, demand int) {
	p := t.point(now)
	p.Requests, p.Peak.Demand = p.Requests+1, max(p.Peak.Demand, demand)
}

// See notes the level. asleep holds while it would take a minimum of 1 for there to be an instance.
func (t *Timeline) See(now time.Time, level Level, asleep bool) {
	if t.Since.IsZero() {
		t.Since = now
	}
	if t.Slept, t.asleepSince = t.sleptAt(now), (time.Time{}); asleep {
		t.asleepSince = now
	}
	if level != t.last() {
		p := t.point(now)
		p.Peak, p.Last = p.Peak.orMore(level), level
	}
}

func (t *Timeline) sleptAt(now time.Time) time.Duration {
	if t.asleepSince.IsZero() {
		return t.Slept
	}
	return t.Slept + now.Sub(t.asleepSince)
}

// Woke notes a start from zero.
func (t *Timeline) Woke(now time.Time) {
	t.Wakes = append(t.Wakes[max(0, len(t.Wakes)+1-mostWakes):], now)
}

// Copy returns the timeline up to now, for another goroutine to read.
func (t *Timeline) Copy(now time.Time) Timeline {
	return Timeline{Points: slices.Clone(t.Points), Wakes: slices.Clone(t.Wakes), Since: t.Since, Slept: t.sleptAt(now)}
}

// PeakDemand returns the most within the Span, and the last Step that had it.
func (t *Timeline) PeakDemand(now time.Time) (peak int, at time.Time) {
	for _, p := range t.Points {
		if p.Peak.Demand >= max(peak, 1) && p.Index > indexOf(now.Add(-Span)) {
			peak, at = p.Peak.Demand, time.Unix(p.Index*int64(Step/time.Second), 0)
		}
	}
	return peak, at
}

// Chart is timelines added up, with a value for each Step of the Span. The last is the one under way.
type Chart struct {
	End         time.Time   `json:"end"`
	StepSeconds float64     `json:"stepSeconds"`
	Requests    []int       `json:"requests"`
	Queue       []float64   `json:"queue"`
	Instances   []int       `json:"instances"`
	Wakes       []time.Time `json:"wakes"`
	// Nothing is known of the time before Since.
	Since        time.Time `json:"since"`
	SleptSeconds float64   `json:"sleptSeconds"`
}

// NewChart adds up timelines.
func NewChart(timelines []Timeline, now time.Time) Chart {
	const n = int(Span / Step)
	c := Chart{
		End: now.Truncate(Step).Add(Step), StepSeconds: Step.Seconds(), Since: now,
		Requests: make([]int, n), Queue: make([]float64, n), Instances: make([]int, n), Wakes: []time.Time{},
	}
	for _, t := range timelines {
		if !t.Since.IsZero() && t.Since.Before(c.Since) {
			c.Since = t.Since
		}
		c.Wakes, c.SleptSeconds = append(c.Wakes, t.Wakes...), c.SleptSeconds+t.Slept.Seconds()
		var held Level
		for i := range n {
			index, peak := indexOf(now)-int64(n-1-i), held
			for ; len(t.Points) > 0 && t.Points[0].Index <= index; t.Points = t.Points[1:] {
				if held, peak = t.Points[0].Last, t.Points[0].Last; t.Points[0].Index == index {
					peak, c.Requests[i] = t.Points[0].Peak, c.Requests[i]+t.Points[0].Requests
				}
			}
			c.Queue[i], c.Instances[i] = c.Queue[i]+peak.Queue, c.Instances[i]+peak.Instances
		}
	}
	return c
}
