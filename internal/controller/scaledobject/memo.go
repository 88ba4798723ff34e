package scaledobject

import (
	"sync"
	"time"

	"github.com/rouse-dev/rouse/internal/controller"
	"github.com/rouse-dev/rouse/internal/record"
	"github.com/rouse-dev/rouse/internal/scale"
)

// memo is the part of a loop that others may read.
type memo struct {
	mu   sync.Mutex
	last *record.Scaler // nil until there has been a count
}

// note takes a count that has been set. A floor of 0 is no sleep, since requests may keep the Service awake.
func (m *memo) note(s *scale.Scaled, count *scale.Count, isFloor bool, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.last == nil {
		m.last = &record.Scaler{}
	}
	r, level := m.last, record.Level{Instances: count.Desired}
	r.Desired, r.Why, r.Until, r.Readings = count.Desired, count.Why, count.Until, s.Readings
	if len(s.Readings) > 0 && len(s.Readings[0].Measures) > 0 {
		level.Queue = s.Readings[0].Measures[0].Value
	}
	if r.Timeline.See(now, level, count.Desired == 0 && !isFloor); s.Replicas == 0 && count.Desired > 0 {
		r.Timeline.Woke(now)
	}
}

// Record returns a ScaledObject's latest count, or nil if this replica has made none.
func (c *Controller) Record(key controller.Key) *record.Scaler {
	found, running := c.loops.Load(key)
	if !running {
		return nil
	}
	m := &found.(*loop).memo
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.last == nil {
		return nil
	}
	r := *m.last
	r.Timeline = r.Timeline.Copy(time.Now())
	return &r
}
