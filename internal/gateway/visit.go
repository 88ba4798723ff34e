package gateway

import (
	"context"
	"net/http"
	"time"

	"github.com/rouse-dev/rouse/internal/pool"
	"github.com/rouse-dev/rouse/internal/record"
)

// Observer hears of every request, on that request's goroutine.
type Observer interface {
	// Arrived may change the headers that carry a trace. It returns the Visit's Trace.
	Arrived(r *http.Request, at time.Time) context.Context
	Served(r *http.Request, v Visit)
}

// Visit is how a request went.
type Visit struct {
	Trace context.Context
	// Name is zero if it was routed nowhere.
	pool.Name
	Client string
	// Status is 0 if the client left before there was one. Fault is the code of the gateway's own error.
	Status int
	Fault  string

	Arrived time.Time
	// It was in a queue for Waited, from Queued. Start is that of the instance which it waited for, if it was for one.
	Queued time.Time
	Waited time.Duration
	Start  *record.ColdStart

	// PassedOn holds if another replica dealt with it, and Received if another took it from the client.
	PassedOn, Received bool
}

func (g *Gateway) tell(x *exchange) {
	if !x.declined {
		x.visit.Client, x.visit.Arrived, x.visit.Received = x.peer.address, x.arrived, x.received != nil
		g.Observer.Served(x.r, x.visit)
	}
}

func (x *exchange) writeStatus(status int) {
	x.visit.Status = status
	x.w.WriteHeader(status)
}

// wait queues the request.
func (x *exchange) wait(p *pool.Pool) (pool.Lease, error) {
	began := time.Now()
	lease, err := p.Wait(x.r.Context(), pool.Request{Deadline: x.arrived.Add(x.terms.Timeout), Bytes: x.size(), Again: x.tries > 0})
	if x.visit.Waited += time.Since(began); x.visit.Queued.IsZero() {
		x.visit.Queued = began
	}
	if err == nil {
		x.visit.Start = lease.StartSince(began)
	}
	return lease, err
}
