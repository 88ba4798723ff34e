package record

import (
	"slices"
	"testing"
	"time"
)

var start = time.Unix(1_000_000_000, 0)

func at(seconds int) time.Time { return start.Add(time.Duration(seconds) * time.Second) }

func TestAChartHoldsLevelsBetweenPointsAndAddsUpTimelines(t *testing.T) {
	var old, next Timeline
	old.See(at(0), Level{}, true)
	old.See(at(10), Level{Queue: 7, Demand: 7, Instances: 1}, false)
	old.See(at(11), Level{Demand: 7, Instances: 1}, false)
	old.Request(at(11), 7)
	old.Request(at(12), 1)
	old.See(at(26), Level{}, true)
	next.See(at(20), Level{Instances: 2}, false)

	c := NewChart([]Timeline{old.Copy(at(34)), next.Copy(at(34))}, at(34))
	tail := len(c.Instances) - 7
	if got, want := c.Instances[tail:], []int{0, 0, 1, 1, 3, 3, 2}; !slices.Equal(got, want) {
		t.Errorf("instances: %v, want %v", got, want)
	}
	if got, want := c.Queue[tail:], []float64{0, 0, 7, 0, 0, 0, 0}; !slices.Equal(got, want) {
		t.Errorf("queue: %v, want %v", got, want)
	}
	if got, want := c.Requests[tail:], []int{0, 0, 2, 0, 0, 0, 0}; !slices.Equal(got, want) {
		t.Errorf("requests: %v, want %v", got, want)
	}
	if c.SleptSeconds != 18 || !c.Since.Equal(start) || !c.End.Equal(at(35)) {
		t.Errorf("slept %v s, from %v to %v", c.SleptSeconds, c.Since, c.End)
	}
}

func TestATimelineIsBoundedAndKeepsTheLevelAtItsStart(t *testing.T) {
	var busy, steady Timeline
	steady.See(start, Level{Instances: 3}, false)
	busy.Request(start, 99)
	for second := range 10_000 {
		busy.Request(at(second), 2)
		busy.Woke(at(second))
		steady.See(at(second), Level{Instances: 3}, false)
	}
	if len(busy.Points) > int(Span/Step)+1 || len(busy.Wakes) != mostWakes || len(steady.Points) != 1 {
		t.Errorf("%d points and %d wakes; %d points at rest", len(busy.Points), len(busy.Wakes), len(steady.Points))
	}
	if peak, _ := busy.PeakDemand(at(10_000)); peak != 2 {
		t.Errorf("the peak is %d", peak)
	}
	if first := NewChart([]Timeline{steady}, at(10_000)).Instances[0]; first != 3 {
		t.Errorf("the chart begins with %d instances", first)
	}
}
