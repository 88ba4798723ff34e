package pool

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// account is what the fleet knows of a pool.
type account struct {
	holds int
	live  int // instances, in any state
	role
	claim
	claimedAt time.Time
	swapping  bool     // the claim is held up by the pool's family, not by the machine
	lacking   Resource // what the machine is short of, otherwise
	hopeless  bool     // it has too little even when empty
}

// role is a pool's place in its family.
type role struct {
	family  types.UID
	active  bool
	noSurge bool
	heir    bool // it is taking over, with no surge
}

// claim is a pool's wish for one more instance.
type claim struct {
	wants      bool
	waiting    bool // requests are
	belowFloor bool
	needs      Room
}

// urgent claims may take another pool's instance. Others only take room that is free.
func (c claim) urgent() bool { return c.waiting || c.belowFloor }

// starving holds for a pool with requests and no instance.
func (a *account) starving() bool { return a.waiting && a.live == 0 }

// precedence orders claims: the most in need first, then the oldest.
func precedence(a, b *account) int {
	first := func(x, y bool) int {
		if x == y {
			return 0
		} else if x {
			return -1
		}
		return 1
	}
	return cmp.Or(first(a.starving(), b.starving()), first(a.urgent(), b.urgent()), a.live-b.live, a.claimedAt.Compare(b.claimedAt))
}

// swap is a rollout with no surge. Until the revisions that are leaving are gone,
// the family has no more instances than it began with.
type swap struct {
	budget int
	heirs  map[*Pool]bool
}

func (p *Pool) publishRole() {
	r := p.published
	if r.active, r.heir = p.active(), false; p.spec != nil {
		r.family, r.noSurge = p.spec.Family, p.spec.NoSurge
		r.heir = r.active && r.noSurge && p.routes == 0 && !p.spec.Failed
	}
	if r != p.published {
		p.published = r
		p.fleet.setRole(p, r)
	}
}

func (f *Fleet) setRole(p *Pool, r role) {
	f.mu.Lock()
	defer f.mu.Unlock()
	was := p.account.role
	if s := f.swaps[was.family]; s != nil {
		delete(s.heirs, p)
	}
	// A revision that needs no instance to be given its traffic is never an heir, but must wait for the others all the same.
	if p.account.role = r; r.heir || r.noSurge && r.active && !was.active {
		if f.swaps[r.family] == nil {
			f.swaps[r.family] = &swap{budget: max(1, f.familyInstances(r.family)), heirs: map[*Pool]bool{}}
		}
		if r.heir {
			f.swaps[r.family].heirs[p] = true
		}
	}
	f.endSwap(was.family)
	f.endSwap(r.family)
	f.rebalanceSoon()
}

// Reroute keeps every swap going until its result is called. In between, routes lead both to the revisions that
// come and to those that go, so it cannot yet be told which instances are leaving.
func (f *Fleet) Reroute() (done func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.rerouting++
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.rerouting--
		for family := range f.swaps {
			f.endSwap(family)
		}
		f.rebalanceSoon()
	}
}

// endSwap forgets a swap that has no heir, and no instance that is leaving.
func (f *Fleet) endSwap(family types.UID) {
	if s := f.swaps[family]; s == nil || len(s.heirs) > 0 || f.rerouting > 0 {
		return
	}
	for q := range f.occupied {
		if q.account.family == family && !q.account.active {
			return
		}
	}
	delete(f.swaps, family)
}

func (f *Fleet) familyInstances(family types.UID) (n int) {
	for q := range f.occupied {
		if q.account.family == family {
			n += q.account.live
		}
	}
	return n
}

func (f *Fleet) siblingInstances(p *Pool) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.familyInstances(p.account.family) - p.account.live
}

// swapForbids reports whether one more instance of p would be a surge, or take the heir's place.
func (f *Fleet) swapForbids(p *Pool) bool {
	s := f.swaps[p.account.family]
	if s == nil {
		return false
	}
	total := f.familyInstances(p.account.family)
	if len(s.heirs) > 0 && !s.heirs[p] {
		return true
	}
	return total >= s.budget && total > p.account.live
}

// admit gives p room for an instance and returns "", or notes its claim and says why not.
func (f *Fleet) admit(p *Pool, c claim) (refusal string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	a := &p.account
	if !f.claimants[p] {
		a.claimedAt = time.Now()
	}
	isNew := !f.claimants[p] || a.claim != c
	a.claim, a.swapping = c, f.swapForbids(p)
	free := f.room.plus(-1, f.used)
	for q := range f.claimants {
		if q != p && !q.account.swapping && !q.account.hopeless && precedence(&q.account, a) < 0 {
			free = free.plus(-1, q.account.needs)
		}
	}
	var short bool
	if a.lacking, a.hopeless = f.room.lacks(c.needs); !a.hopeless {
		a.lacking, short = free.lacks(c.needs)
	}
	if !a.hopeless && !short && !a.swapping {
		delete(f.claimants, p)
		f.occupy(p, c.needs)
		return ""
	}
	if f.claimants[p] = true; isNew {
		f.rebalanceSoon()
	}
	if a.swapping {
		return `waiting for an instance of another revision to stop, since rouse.dev/surge is "false"`
	}
	return a.lacking.explain(f.room[a.lacking], c.needs[a.lacking])
}

// occupy counts one more instance of p. It needs the fleet's lock.
func (f *Fleet) occupy(p *Pool, needs Room) {
	f.occupied[p] = true
	f.used = f.used.plus(1, needs)
	p.account.live++
	p.account.holds++
	f.running.Add(1)
}

// withdraw drops a pool's claim.
func (f *Fleet) withdraw(p *Pool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.claimants, p)
	f.rebalanceSoon()
}

// vacate returns the room of an instance that is gone.
func (f *Fleet) vacate(p *Pool, needs Room) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.used = f.used.plus(-1, needs)
	if p.account.live--; p.account.live == 0 {
		delete(f.occupied, p)
	}
	f.endSwap(p.account.family)
	f.rebalanceSoon()
}
