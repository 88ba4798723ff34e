package express

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"
)

// firstRequestGrace is how long after its accept a connection may hold up a stop by sending nothing.
const firstRequestGrace = 5 * time.Second

// Graceful is an http.Server that answers the first request of each connection which it has accepted.
// By itself, that drops a request which it reads during Shutdown; and on a new connection no client tries again.
type Graceful struct {
	*http.Server
	fresh sync.Map // net.Conn to the time of its accept, until its first request has ended

	mu       sync.Mutex
	listener net.Listener
	stopped  bool
	serving  sync.WaitGroup
}

// NewGraceful takes over the ConnState of server.
func NewGraceful(server *http.Server) *Graceful {
	g := &Graceful{Server: server}
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateNew {
			g.fresh.Store(conn, time.Now())
		} else if state != http.StateActive {
			g.fresh.Delete(conn)
		}
	}
	return g
}

// Serve is like that of http.Server, with TLS if that has a TLSConfig.
func (g *Graceful) Serve(listener net.Listener) (err error) {
	g.mu.Lock()
	if g.listener = listener; g.stopped {
		listener.Close()
	} else {
		g.serving.Add(1)
		defer g.serving.Done()
	}
	g.mu.Unlock()
	if g.TLSConfig != nil {
		err = g.ServeTLS(listener, "", "")
	} else {
		err = g.Server.Serve(listener)
	}
	if errors.Is(err, net.ErrClosed) {
		return http.ErrServerClosed
	}
	return err
}

// Shutdown is like that of http.Server.
func (g *Graceful) Shutdown(ctx context.Context) error {
	g.mu.Lock()
	if g.stopped = true; g.listener != nil {
		g.listener.Close()
	}
	g.mu.Unlock()
	g.serving.Wait()
	g.SetKeepAlivesEnabled(false)
	err := until(ctx, func() (none bool) {
		none = true
		g.fresh.Range(func(_, accepted any) bool {
			none = time.Since(accepted.(time.Time)) > firstRequestGrace
			return none
		})
		return none
	})
	return cmp.Or(err, g.Server.Shutdown(ctx))
}

func until(ctx context.Context, done func() bool) error {
	for !done() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}
