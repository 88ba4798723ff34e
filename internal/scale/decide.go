package scale

import (
	"slices"
	"time"
)

const (
	// Tick is how often the windows are looked at while there is load.
	Tick = time.Second
	// downStep is the period to which max-scale-down-rate applies.
	downStep = 2 * time.Second
)

// State is what a pool knows at one moment.
type State struct {
	Stable, Panic Load // means over the two windows, of the requests being served
	Serving       int
	Ready         int
	Unready       int // were ready, and may be again
	Backlog
	// LastActive is when a request last came or went, or the revision last woke.
	LastActive time.Time
	// Proving holds while the revision has yet to show that it runs.
	Proving bool
	// Expected is the count for traffic that is about to come; it holds until ExpectedUntil.
	Expected      int
	ExpectedUntil time.Time
	// Inherited is how many instances were taken over from another replica; they stay until InheritedUntil.
	Inherited      int
	InheritedUntil time.Time
}

// Memory is what one decision hands to the next. The zero Memory remembers nothing.
type Memory struct {
	panic, burst hold
	delayed      []hold // counts that scale-down-delay keeps, the first to expire first
	lastWindow   int
	nextDownStep time.Time
}

// hold is a count that stands until a time.
type hold struct {
	count int
	until time.Time
}

func (h hold) at(now time.Time) int {
	if now.Before(h.until) {
		return h.count
	}
	return 0
}

// Decision is a count, with its reason.
type Decision struct {
	Desired int
	Reason  Reason
	// Floor is the part of Desired that does not depend on load.
	Floor int
	// Next is when the decision may change with no event. It is zero if it never will.
	Next time.Time
	// SleepsAt is the soonest that the count is 0 if no request comes. It is zero unless time alone leads there.
	SleepsAt time.Time
	Memory   Memory
}

func (d *Decision) atLeast(count int, reason Reason) {
	if count > d.Desired {
		d.Desired, d.Reason = count, reason
	}
}

func (d *Decision) reviewAt(when, now time.Time) { d.Next = sooner(d.Next, when, now) }

// Decide returns the number of instances, starting or ready, that the revision should have now.
func Decide(p Policy, s State, m Memory, now time.Time) Decision {
	d := Decision{Memory: m, Reason: Reason{Rule: Idle}}
	d.atLeast(p.Triggered, Reason{Rule: Triggers})
	d.atLeast(p.Minimum(), Reason{Rule: MinScale})
	if s.Proving {
		d.atLeast(p.Initial(), Reason{Rule: InitialScale})
	}
	d.Floor = p.capped(d.Desired)
	d.atLeast(hold{s.Expected, s.ExpectedUntil}.at(now), Reason{Rule: Rollout, Until: s.ExpectedUntil})
	d.window(p, s, now)
	d.queue(p, s, now)
	d.keep(p, s, now)
	if capped := p.capped(d.Desired); capped < d.Desired {
		d.Desired, d.Reason = capped, Reason{Rule: MaxScale, Load: float64(d.Desired)}
	}

	if d.Desired < s.Ready {
		d.Memory.nextDownStep = now.Add(downStep)
	}
	if s.Serving > 0 || s.Stable != (Load{}) {
		d.reviewAt(now.Add(Tick), now)
	}
	if d.Desired > d.Floor {
		for _, expiry := range []time.Time{d.Memory.panic.until, d.Memory.burst.until, d.Memory.nextDownStep, s.ExpectedUntil, s.InheritedUntil} {
			d.reviewAt(expiry, now)
		}
	}
	return d
}

// window applies Knative's stable and panic arithmetic.
func (d *Decision) window(p Policy, s State, now time.Time) {
	m, each, ready := &d.Memory, p.PerInstance(), float64(max(1, s.Ready))
	stable, surge := ceil(p.measure(s.Stable)/each), ceil(p.measure(s.Panic)/each)
	if stable > 0 || s.Waiting > 0 {
		d.atLeast(p.ActivationScale, Reason{Rule: ActivationScale})
	}
	most := ceil(ready * p.MaxUpRate)
	count, reason := min(stable, most), Reason{Rule: Window, Load: p.measure(s.Stable), PerInstance: each}
	if float64(surge)/ready*100 >= p.PanicThresholdPercent {
		m.panic = hold{m.panic.at(now), now.Add(p.Window)}
	}
	if now.Before(m.panic.until) {
		if m.panic.count = max(m.panic.count, count, min(surge, most)); m.panic.count > count {
			count, reason = m.panic.count, Reason{Rule: Panic, Load: p.measure(s.Panic), PerInstance: each, Until: m.panic.until}
		}
	}
	d.atLeast(count, reason)

	if count < m.lastWindow && p.ScaleDownDelay > 0 {
		m.delayed = append(slices.Clip(m.delayed), hold{m.lastWindow, now.Add(p.ScaleDownDelay)})
	}
	m.lastWindow = count
	for len(m.delayed) > 0 && m.delayed[0].at(now) == 0 {
		m.delayed = m.delayed[1:]
	}
	for _, h := range m.delayed {
		d.atLeast(h.count, Reason{Rule: DownDelay, Until: h.until})
		d.reviewAt(h.until, now)
	}
}

// keep applies the rules that spare instances, and never start one.
func (d *Decision) keep(p Policy, s State, now time.Time) {
	coming := s.Ready + len(s.Starting)
	d.atLeast(min(coming, divideUp(s.Serving, p.slots())), Reason{Rule: InFlight})
	d.atLeast(min(s.Ready, d.Memory.burst.at(now)), Reason{Rule: RecentBurst, Until: d.Memory.burst.until})
	d.atLeast(min(coming+s.Unready, hold{s.Inherited, s.InheritedUntil}.at(now)), Reason{Rule: Inherited, Until: s.InheritedUntil})

	// A lone start runs to its end even if its client has left, or a slow program might never start.
	idleFrom := s.LastActive.Add(p.Window + p.Retention)
	if s.Serving > 0 || now.Before(idleFrom) || s.Ready == 0 && len(s.Starting) > 0 {
		d.atLeast(min(coming+s.Unready, 1), Reason{Rule: LastInstance})
	}
	if d.Desired > d.Floor {
		d.reviewAt(idleFrom, now)
	}
	if d.Desired > 0 && d.Floor == 0 && s.Serving+s.Waiting == 0 && s.Ready > 0 {
		d.SleepsAt = slices.MaxFunc([]time.Time{idleFrom, d.Reason.Until}, time.Time.Compare)
	}

	fewest := int(float64(s.Ready) / p.MaxDownRate)
	if now.Before(d.Memory.nextDownStep) {
		fewest = s.Ready
	}
	d.atLeast(fewest, Reason{Rule: DownRate, Until: d.Memory.nextDownStep})
}
