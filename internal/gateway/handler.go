package gateway

import (
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/rouse-dev/rouse/internal/pool"
	"github.com/rouse-dev/rouse/internal/upstream"
)

const (
	// tagHeader picks a tag, where tag-header-based-routing is on.
	tagHeader = "Knative-Serving-Tag"
	// mostDeliveries bounds how often a repeatable request reaches an app, which it may be crashing.
	mostDeliveries = 3
	// mostTries bounds all tries, those that reach no app included.
	mostTries = 20
)

func (g *Gateway) handler(private bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if g.leaving.Load() {
			w.Header().Set("Connection", "close")
		}
		g.serve(&exchange{w: w, r: r, peer: r.Context().Value(peerKey{}).(*peer), private: private, arrived: time.Now()})
	}
}

func (g *Gateway) serve(x *exchange) {
	if x.r.Header["Upgrade"] != nil {
		g.tunnels.Add(1)
		defer g.tunnels.Add(-1)
	}
	if g.Observer != nil {
		x.visit.Trace = g.Observer.Arrived(x.r, x.arrived)
		defer g.tell(x)
	}
	defer x.finish()
	if x.r.Method == http.MethodConnect {
		x.fail(faultConnect)
		return
	}
	if !x.wellFormed() {
		x.fail(faultMalformed)
		return
	}
	for again := !g.deputize(x); again; {
		p := g.route(x)
		if p == nil {
			return
		}
		if x.visit.Name = p.Name(); !x.begin(p.Terms()) {
			return
		}
		lease, err := x.take(p)
		if err == nil {
			again = x.forward(slot{lease.Upstream(), lease})
			continue
		}
		switch elsewhere, away := errors.AsType[pool.Elsewhere](err); {
		case !away && !errors.Is(err, pool.ErrMoved):
			x.refuse(err)
			return
		case x.pinned():
			x.decline()
			return
		case away:
			again = g.pass(x, p, elsewhere)
		}
	}
}

// route returns the pool for a request, or answers it and returns nil.
func (g *Gateway) route(x *exchange) *pool.Pool {
	if x.pinned() {
		p := g.Table.fleet.Find(x.received.revision)
		if p == nil {
			x.decline()
		}
		return p
	}
	s := g.Table.find(x.r.Host, x.private)
	if s == nil {
		x.fail(unknownHost(x.r.Host))
		return nil
	}
	if s.RedirectTo != "" && !x.private && x.clientScheme() == "http" {
		status := http.StatusMovedPermanently
		if x.r.Method != http.MethodGet && x.r.Method != http.MethodHead {
			status = http.StatusPermanentRedirect // keeps the method
		}
		x.w.Header().Set("Location", s.RedirectTo+x.r.URL.RequestURI())
		x.writeStatus(status)
		return nil
	}
	var p *pool.Pool
	if split := g.Table.splitOf(s); split != nil {
		if split.tagHeader && s.Tag == "" && len(x.r.Header[tagHeader]) > 0 {
			p = split.pick(x.r.Header[tagHeader][0])
		}
		if p == nil {
			p = split.pick(s.Tag)
		}
	}
	if p == nil {
		x.fail(faultNoRevision)
	}
	return p
}

// errAsleep stands for an idle path's answer when there is no instance to give one.
var errAsleep = errors.New("asleep")

func (x *exchange) take(p *pool.Pool) (pool.Lease, error) {
	now := x.now()
	if len(x.terms.IdlePaths) > 0 && slices.Contains(x.terms.IdlePaths, x.r.URL.Path) {
		lease, err := p.Borrow(now)
		if errors.Is(err, pool.ErrBusy) {
			err = errAsleep
		}
		return lease, err
	}
	lease, err := p.Take(now)
	if !errors.Is(err, pool.ErrBusy) {
		return lease, err
	}
	x.delayed = true
	return x.wait(p)
}

// slot is where a request may go: to an instance, or with no lease to another replica.
type slot struct {
	up    *upstream.Upstream
	lease pool.Lease
}

func (s slot) release(outcome pool.Outcome) {
	if s.lease != (pool.Lease{}) {
		s.lease.Release(outcome)
	}
}

// forward uses a slot and frees it. It reports whether the request must be sent again.
func (x *exchange) forward(s slot) (again bool) {
	x.tries++
	x.delayed = x.delayed || x.tries > 1
	var result delivery
	if x.terms.H2C && x.upgrade() == "" {
		result = x.forwardH2(s)
	} else {
		result = x.forwardH1(s)
	}
	if result == answered {
		return false
	}
	if result == unanswered {
		x.deliveries++
	}
	x.delayed = true
	if fault, stopped := x.stopped(); stopped {
		x.fail(fault)
		return false
	}
	safe := result == unsent || result == unanswered && x.idempotent() && x.deliveries < mostDeliveries
	if safe && x.tries < mostTries && !x.body.touched.Load() {
		x.sent.Store(0) // it may have to wait, which counts only toward timeoutSeconds
		return true
	}
	if result == unsent {
		x.fail(faultUnreachable)
	} else {
		x.fail(faultNoAnswer)
	}
	return false
}

// delivery is how far one try got.
type delivery int

const (
	unsent     delivery = iota // the app cannot have acted on the request
	unanswered                 // it may have, and it said nothing
	garbled                    // it said something, but no whole response head
	answered                   // the client has been answered
)
