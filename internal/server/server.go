// Package server puts the parts of Rouse together.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rouse-dev/rouse/internal/gateway"
	"github.com/rouse-dev/rouse/internal/telemetry"
)

// Options are those that rouse up and rouse serve share.
type Options struct {
	Domain string
	// Addresses to listen on. ListenTLS may be empty.
	Listen, ListenTLS, PrivateListen, AdminListen string

	TrustedProxies []netip.Prefix
	MaxHeaderBytes int
	HeaderTimeout  time.Duration
	// DrainTimeout is how long a stop waits for requests to end.
	DrainTimeout time.Duration
	Pprof        bool
	Telemetry    telemetry.Options
	Log          *slog.Logger
}

// Server is a running Rouse.
type Server struct {
	// URLs of the listeners. GatewayTLS may be empty.
	Gateway, GatewayTLS, Private, Admin string

	options Options
	control *control
	// Listeners by their flag: its own, and those of the server before it.
	listening, inherited map[string]net.Listener
	telemetry            *telemetry.Telemetry
	metrics              *prometheus.Registry
	views                atomic.Pointer[views]
	ready                atomic.Bool
	obstacle             atomic.Pointer[string] // what keeps it from being ready, if that is more than time
	failed               chan error
	draining             context.Context // set by Stop; ends when requests have had their time
	cleanups             []func() error  // in the order of the steps that they undo
}

var routeOnce sync.Once

func newServer(o Options) *Server {
	routeOnce.Do(func() { routeLibraryLogs(o.Log) })
	return &Server{options: o, listening: map[string]net.Listener{}, metrics: prometheus.NewRegistry(), failed: make(chan error, 1)}
}

// started ends a start, one way or the other.
func (s *Server) started(err error) error {
	if err != nil {
		return errors.Join(err, s.Stop())
	}
	s.ready.Store(true)
	return nil
}

// Failed tells of a part that has ended by itself.
func (s *Server) Failed() <-chan error { return s.failed }

// Stop finishes the requests under way. One machine then stops its instances; a replica leaves them to the others.
func (s *Server) Stop() (err error) {
	s.ready.Store(false)
	var cancel context.CancelFunc
	s.draining, cancel = context.WithTimeout(context.Background(), s.options.DrainTimeout)
	defer cancel()
	context.AfterFunc(s.draining, func() {
		if errors.Is(s.draining.Err(), context.DeadlineExceeded) {
			s.options.Log.Warn("--drain-timeout has passed; cutting off any requests that are left")
		}
	})
	for _, cleanup := range slices.Backward(s.cleanups) {
		err = errors.Join(err, cleanup())
	}
	return err
}

func (s *Server) onStop(cleanup func()) {
	s.cleanups = append(s.cleanups, func() error {
		cleanup()
		return nil
	})
}

func (s *Server) fail(part string, err error) {
	select {
	case s.failed <- errors.Join(fmt.Errorf("%s has stopped", part), err):
	default:
	}
}

func (s *Server) serve(name string, serve func() error) {
	go func() {
		if err := serve(); !errors.Is(err, http.ErrServerClosed) {
			s.fail(name, err)
		}
	}()
}

func (s *Server) newGateway() *gateway.Gateway {
	o := &s.options
	return &gateway.Gateway{
		Table: s.control.edge.Table, Certificates: s.control.edge.Certificates, Log: o.Log, Observer: s.telemetry,
		TrustedProxies: o.TrustedProxies, MaxHeaderBytes: o.MaxHeaderBytes, HeaderTimeout: o.HeaderTimeout,
	}
}

func (s *Server) serveGateway(g *gateway.Gateway, l listeners) {
	private, plain, secure := g.Server(true), g.Server(false), g.TLSServer()
	s.serve("the private listener", func() error { return private.Serve(l.private) })
	s.serve("the gateway", func() error { return plain.Serve(l.public) })
	if l.tls != nil {
		s.serve("the HTTPS listener", func() error { return secure.Serve(l.tls) })
	}
	s.onStop(func() {
		// The private listener goes last: a public request may be waiting on a call through it.
		s.drain(plain, secure)
		s.drain(private)
	})
}

type drainable interface {
	Shutdown(context.Context) error
	Close() error
}

func (s *Server) drain(servers ...drainable) {
	var all sync.WaitGroup
	for _, server := range servers {
		all.Go(func() {
			if server.Shutdown(s.draining) != nil {
				_ = server.Close() // Shutdown has closed the listener, which is all that can fail
			}
		})
	}
	all.Wait()
}
