package pool

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const (
	// rebalanceEvery is how often unmet claims are looked at, since no event says that an instance has gone idle.
	rebalanceEvery = 50 * time.Millisecond
	// fairTurn is how long an instance is left alone before a pool that is no worse off may have its room.
	fairTurn = time.Second
)

// rebalanceSoon needs the fleet's lock.
func (f *Fleet) rebalanceSoon() {
	if len(f.claimants) == 0 {
		return
	}
	if !f.balancing {
		f.balancing = true
		go f.rebalance()
		return
	}
	select {
	case f.nudge <- struct{}{}:
	default:
	}
}

// share is a pool at one moment.
type share struct {
	pool *Pool
	account
	inUse    int // instances that are not leaving
	floor    int
	starting int
	draining int
	stopping int
	// spare is the instance that the pool could best do without.
	spare           *instance
	spareIsIdle     bool
	each            Room // what one of its instances holds
	idleFor, ranFor time.Duration
}

// rebalance runs for as long as some pool lacks room.
func (f *Fleet) rebalance() {
	for {
		claimants, _ := f.snapshot(false)
		if len(claimants) == 0 {
			return
		}
		for _, c := range claimants {
			c.pool.change(func(time.Time) {})
		}
		claimants, holders := f.snapshot(true)
		for _, donor := range chooseDonors(claimants, holders) {
			donor.pool.change(func(time.Time) {
				if in := donor.spare; in.state != draining && in.state != stopping {
					donor.pool.drain(in, false)
				}
			})
		}
		select {
		case <-f.nudge:
		case <-time.After(rebalanceEvery):
		}
	}
}

// snapshot returns the claimants in order of precedence and, in detail, the pools that have instances.
// Without detail, finding no claimant ends the rebalancing.
func (f *Fleet) snapshot(detail bool) (claimants, holders []*share) {
	shares := map[*Pool]*share{}
	f.mu.Lock()
	for p := range f.claimants {
		shares[p] = &share{pool: p, account: p.account}
	}
	claimants = slices.SortedFunc(maps.Values(shares), func(a, b *share) int { return precedence(&a.account, &b.account) })
	if !detail {
		f.balancing = len(claimants) > 0
		f.mu.Unlock()
		return claimants, nil
	}
	for p := range f.occupied {
		holders = append(holders, cmp.Or(shares[p], &share{pool: p, account: p.account}))
	}
	f.mu.Unlock()
	for _, s := range holders {
		s.pool.describe(s)
	}
	return claimants, holders
}

func (p *Pool) describe(s *share) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	s.inUse, s.starting, s.draining, s.stopping = p.count(starting, ready, unready), p.count(starting), p.count(draining), p.count(stopping)
	if len(p.instances) > 0 {
		s.each = p.instances[0].needs
	}
	if s.spare = p.mostExpendable(); s.spare == nil {
		return
	}
	s.floor = p.floor(now)
	if s.spare.state != starting {
		s.spareIsIdle, s.idleFor, s.ranFor = s.spare.load == 0 && !s.spare.template.Worker, now.Sub(s.spare.lastUsed), now.Sub(s.spare.readySince)
	}
}

// chooseDonors returns the pools that must each give up their spare instance.
func chooseDonors(claimants, holders []*share) (donors []*share) {
	// Room that is already on its way will meet the first claims.
	var soon, later Room
	for _, h := range holders {
		soon, later = soon.plus(int64(h.stopping), h.each), later.plus(int64(h.draining), h.each)
	}
	candidates := slices.DeleteFunc(slices.Clone(holders), func(h *share) bool { return h.spare == nil })
	for _, c := range claimants {
		var donor *share
		switch {
		case c.swapping:
			donor = predecessor(c, candidates, holders)
		case !c.urgent() || c.hopeless:
		case soon[c.lacking] > 0:
			soon = soon.plus(-1, c.needs)
		default:
			if donor = best(c, candidates); donor != nil && !donor.spareIsIdle && later[c.lacking] > 0 {
				donor, later = nil, later.plus(-1, c.needs)
			}
		}
		if donor != nil {
			donors, candidates = append(donors, donor), slices.DeleteFunc(candidates, func(h *share) bool { return h == donor })
		}
	}
	return donors
}

// predecessor returns the sibling that makes way for an heir, once the last step of the swap is done.
func predecessor(heir *share, candidates, holders []*share) (donor *share) {
	busy := slices.ContainsFunc(holders, func(h *share) bool { return h.family == heir.family && h.draining+h.stopping > 0 })
	if !heir.heir || heir.starting > 0 || busy {
		return nil
	}
	for _, h := range candidates {
		if h.family == heir.family && !h.heir && (donor == nil || h.inUse > donor.inUse) {
			donor = h
		}
	}
	return donor
}

// best returns the holder whose loss would be the least, if any may be made to give way to c.
func best(c *share, candidates []*share) (donor *share) {
	least := 0
	for _, h := range candidates {
		var loss int
		switch aboveFloor := h.inUse > h.floor; {
		case h.pool == c.pool || h.each[c.lacking] == 0:
			continue
		case aboveFloor && h.spareIsIdle && (h.inUse > c.live || h.idleFor >= fairTurn):
			loss = 1
		case aboveFloor && h.inUse > c.live+1:
			loss = 2
		case c.starving() && h.spareIsIdle:
			loss = 3 // even min-scale gives way before a request goes unanswered
		case c.starving() && (h.inUse > 1 || h.ranFor >= fairTurn):
			loss = 4 // more Services are busy than there is room for, so they take turns
		default:
			continue
		}
		if donor == nil || cmp.Or(loss-least, donor.inUse-h.inUse, cmp.Compare(donor.idleFor, h.idleFor)) < 0 {
			donor, least = h, loss
		}
	}
	return donor
}
