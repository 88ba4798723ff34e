package pool

import (
	"cmp"
	"slices"
	"time"

	"github.com/rouse-dev/rouse/internal/scale"
)

// adjust brings the pool in line with all that has happened. Every change ends here.
func (p *Pool) adjust(now time.Time) {
	if err := p.refusal(); err != nil {
		p.refuseAll(err)
	}
	if !now.Before(p.awaitedUntil) || p.routes > 0 || p.closed {
		p.awaitedUntil = time.Time{}
	}
	p.wakeAt(p.awaitedUntil, now)
	p.publishRole()
	p.liftCordons(now)
	var wish claim
	if p.active() {
		p.dispatch(now)
		wish = p.resize(now)
	} else {
		p.decision, p.expectedUntil, p.stable, p.panic = scale.Decision{}, time.Time{}, scale.Load{}, scale.Load{}
		p.drainAll()
	}
	if wish == (claim{}) && p.noRoom != "" {
		p.noRoom = ""
		p.fleet.withdraw(p)
	}
	for _, in := range p.instances {
		if (in.state == draining || in.state == released) && in.load == 0 {
			p.stop(in)
		}
	}
	p.note(now)
	p.report(now)
}

// resize acts on a fresh decision. It returns the claim for room that was not met, if any.
func (p *Pool) resize(now time.Time) claim {
	state := p.state(now)
	if n := p.spec.Replicas; p.spec.Template.Worker {
		p.decision = scale.Decision{Desired: n, Floor: n, Reason: scale.Reason{Rule: scale.Fixed}}
	} else {
		p.decision = scale.Decide(p.spec.Policy, state, p.decision.Memory, now)
	}
	p.wakeAt(p.decision.Next, now)
	p.attempt.reached = p.attempt.reached || p.spec.Proving && state.Ready > 0 && state.Ready >= p.spec.needed()

	have := state.Ready + len(state.Starting)
	for _, in := range p.instances {
		// An instance that is not ready is given time to recover: with requests waiting, only as much as it is owed.
		if in.state == unready && (state.Waiting == 0 || now.Before(in.recoverBy)) {
			if have++; state.Waiting > 0 {
				p.wakeAt(in.recoverBy, now)
			}
		}
	}
	for ; have > p.decision.Desired; have-- {
		p.drain(p.mostExpendable(), true)
	}
	unseen := 0
	if have < p.decision.Desired {
		if unseen = p.unseen(now); unseen > 0 {
			p.wakeAt(now.Add(recountAfter), now)
		}
	}
	for have += unseen; have < p.decision.Desired; have++ {
		if i := slices.IndexFunc(p.instances, func(in *instance) bool { return in.state == draining && in.recallable }); i >= 0 {
			p.enter(p.instances[i], ready)
			p.dispatch(now)
			continue
		}
		if !p.mayStart(unseen, now) {
			break
		}
		wish := claim{waiting: state.Waiting > 0, belowFloor: have < p.floor(now), wants: true, needs: p.spec.needs()}
		if p.noRoom = p.fleet.admit(p, wish); p.noRoom != "" {
			return wish
		}
		p.start(now)
	}
	return claim{}
}

func (p *Pool) state(now time.Time) scale.State {
	s := scale.State{
		Stable: p.stable, Panic: p.panic, Serving: p.meter.Serving(), LastActive: p.lastActive,
		Proving: p.spec.Proving, Expected: p.expected, ExpectedUntil: p.expectedUntil,
		Inherited: p.inherited, InheritedUntil: p.inheritedUntil,
		Backlog: scale.Backlog{Waiting: p.queue.Len(), ServiceTime: p.serviceTime, StartTime: p.startTime},
	}
	for _, in := range p.instances {
		switch in.state {
		case starting:
			s.Starting = append(s.Starting, now.Sub(in.created))
		case ready:
			s.Ready++
		case unready:
			s.Unready++
		case cordoned, draining, released, stopping:
		}
	}
	if s.Ready > 0 && s.Waiting > 0 {
		s.Stalled, s.Lasted = now.Sub(p.lastBound), now.Sub(p.backlogSince)
	}
	return s
}

// floor is how many instances the pool should have whatever its load.
func (p *Pool) floor(now time.Time) int {
	if p.spec.Incoming && now.Before(p.expectedUntil) {
		return max(p.decision.Floor, p.expected)
	}
	return p.decision.Floor
}

// mayStart applies the pool's own limits.
func (p *Pool) mayStart(unseen int, now time.Time) bool {
	if until := p.backoff.until(p.longestBackoff()); now.Before(until) {
		p.wakeAt(until, now)
		return false
	}
	most := p.fleet.limits.Load().Starting
	if p.backoff.startsFail {
		most = 1
	}
	limit, counted := p.spec.Policy.MaxScale, len(p.instances)+unseen
	if p.spec.Template.Worker {
		// One that has been told to stop may take hours, and is not waited for. An abandoned start has yet to be told.
		limit = p.spec.Replicas
		for _, in := range p.instances {
			if in.state == stopping && in.running != nil {
				counted--
			}
		}
	}
	return p.count(starting) < most && (limit == 0 || counted < limit)
}

// mostExpendable returns the instance to do without, or nil: one that is no use yet, else the least busy.
func (p *Pool) mostExpendable() *instance {
	rank := map[state]int{unready: 1, starting: 2, ready: 3}
	var choice *instance
	for _, in := range slices.Backward(p.instances) {
		if rank[in.state] > 0 && (choice == nil || cmp.Or(rank[in.state]-rank[choice.state], in.load-choice.load) < 0) {
			choice = in
		}
	}
	return choice
}

// drain takes an instance out of the pool; adjust stops it once its requests have ended.
// Until then a recallable one may be put back.
func (p *Pool) drain(in *instance, recallable bool) {
	in.recallable = recallable && in.state == ready
	p.enter(in, draining)
}

func (p *Pool) drainAll() {
	for _, in := range p.instances {
		if in.state != stopping && in.state != released {
			p.drain(in, false)
		}
	}
}

// tickSoon makes sure that load is looked at.
func (p *Pool) tickSoon(now time.Time) { p.wakeAt(now.Add(scale.Tick), now) }

// wakeAt sets the timer, unless it is due sooner. An idle pool has none.
func (p *Pool) wakeAt(when, now time.Time) {
	if when.IsZero() || !p.timerAt.IsZero() && !when.Before(p.timerAt) {
		return
	}
	p.timerAt = when
	if p.timer == nil {
		p.timer = time.AfterFunc(when.Sub(now), p.tick)
	} else {
		p.timer.Reset(when.Sub(now))
	}
}

func (p *Pool) tick() {
	p.change(func(now time.Time) {
		p.timerAt = time.Time{}
		p.measure(now)
	})
}

func (p *Pool) measure(now time.Time) {
	if p.spec != nil {
		policy := &p.spec.Policy
		p.stable = p.meter.Mean(now, policy.Window, policy.Weighted)
		p.panic = p.meter.Mean(now, policy.PanicWindow(), policy.Weighted)
		// With no hard limit, all that waited through a start is served at once. That is no surge.
		if now.Sub(p.awakeSince) < policy.PanicWindow()+2*scale.Tick {
			p.panic = p.stable
		}
	}
}
