// Package express serves the plainest HTTP/1.1 requests with less work than http.Server does, and
// hands a connection to an http.Server, unread, at its first request of any other kind.
//
// http.Server starts a goroutine for each request, to see the client leave. That wakes a second
// thread twice, which costs more than all the rest of proxying. Here only a request that lasts is
// watched. Parsing is still net/http's, and so is every refusal of a malformed request.
package express

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rouse-dev/rouse/internal/socket"
)

// Server serves one listener. It takes its handler, timeouts, ConnContext and ErrorLog from its fallback.
type Server struct {
	fallback *Graceful
	handoff  *handoff
	closing  atomic.Bool

	mu        sync.Mutex
	listener  net.Listener
	accepting bool // until Serve has noted its last connection
	conns     map[*conn]bool
}

// New returns a server in front of fallback, all of whose fields named above must be set.
func New(fallback *http.Server) *Server {
	return &Server{fallback: NewGraceful(fallback), conns: map[*conn]bool{}, handoff: &handoff{conns: make(chan net.Conn), closed: make(chan struct{})}}
}

// Serve is like that of http.Server.
func (s *Server) Serve(listener net.Listener) error {
	s.mu.Lock()
	s.listener, s.handoff.addr, s.accepting = listener, listener.Addr(), true
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.accepting = false
	}()
	go s.fallback.Serve(s.handoff) //nolint:errcheck // its listener fails only by being closed
	for !s.closing.Load() {
		raw, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			break
		}
		if err != nil {
			// Out of descriptors, most likely; some will be freed.
			s.fallback.ErrorLog.Printf("http: Accept error: %v", err)
			time.Sleep(20 * time.Millisecond)
			continue
		}
		c := newConn(s, raw.(*net.TCPConn))
		s.mu.Lock()
		s.conns[c] = true
		s.mu.Unlock()
		go c.serve()
	}
	return http.ErrServerClosed
}

func (s *Server) forget(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
}

// stopAccepting returns the connections that are left, and whether one more may yet come.
func (s *Server) stopAccepting() ([]*conn, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closing.Swap(true) && s.listener != nil {
		s.listener.Close()
	}
	return slices.Collect(maps.Keys(s.conns)), s.accepting
}

// Shutdown is like that of http.Server.
func (s *Server) Shutdown(ctx context.Context) error {
	s.fallback.SetKeepAlivesEnabled(false)
	err := until(ctx, func() bool {
		left, more := s.stopAccepting()
		for _, c := range left {
			c.closeIfIdle()
		}
		return len(left) == 0 && !more
	})
	if err != nil {
		return err
	}
	return s.fallback.Shutdown(ctx)
}

// Close is like that of http.Server.
func (s *Server) Close() error {
	left, _ := s.stopAccepting()
	for _, c := range left {
		c.tcp.Close()
	}
	return s.fallback.Close()
}

// handoff is the fallback's listener.
type handoff struct {
	addr   net.Addr
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (h *handoff) Addr() net.Addr { return h.addr }

func (h *handoff) Close() error {
	h.once.Do(func() { close(h.closed) })
	return nil
}

func (h *handoff) Accept() (net.Conn, error) {
	select {
	case c := <-h.conns:
		return c, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *handoff) give(tcp *net.TCPConn, unread []byte) {
	select {
	case h.conns <- &rewound{tcp, unread}:
	case <-h.closed:
		tcp.Close()
	}
}

// rewound is a connection from which nothing seems to have been read.
// It embeds no *net.TCPConn, whose WriteTo would pass over the unread bytes.
type rewound struct {
	socket.HalfCloser
	unread []byte
}

func (r *rewound) Read(buffer []byte) (int, error) {
	if len(r.unread) == 0 {
		return r.HalfCloser.Read(buffer)
	}
	n := copy(buffer, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}
