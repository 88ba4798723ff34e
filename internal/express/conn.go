package express

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/rouse-dev/rouse/internal/socket"
)

const (
	// bufferSize bounds a plain request, with its body.
	bufferSize = 4 << 10
	// watchAfter is the longest that a request runs before anybody looks whether its client is still there.
	watchAfter = 10 * time.Millisecond
)

type conn struct {
	server   *Server
	tcp      *net.TCPConn
	remote   string
	reader   *bufio.Reader
	ctx      context.Context // ends when the client leaves
	cancel   context.CancelFunc
	response response

	mu       sync.Mutex
	accepted time.Time // zero once a request has begun
	busy     bool
	timer    *time.Timer
	armed    bool
	watching chan struct{} // not nil while the watcher has the reader; closed when it lets go
}

func newConn(s *Server, tcp *net.TCPConn) *conn {
	stream := socket.Quiet(tcp)
	c := &conn{server: s, tcp: tcp, accepted: time.Now(), remote: tcp.RemoteAddr().String(), reader: bufio.NewReaderSize(stream, bufferSize)}
	c.ctx, c.cancel = context.WithCancel(s.fallback.ConnContext(context.Background(), tcp))
	c.response = response{conn: c, header: http.Header{}, out: bufio.NewWriterSize(stream, bufferSize)}
	return c
}

func (c *conn) serve() {
	defer c.server.forget(c)
	defer c.cancel()
	limits := c.server.fallback
	_ = c.tcp.SetReadDeadline(time.Now().Add(limits.ReadHeaderTimeout)) // if this fails, so does the read
	for renewAt := (time.Time{}); ; {
		if _, err := c.reader.Peek(1); err != nil {
			break
		}
		// Moving a deadline is not free, so the idle timeout may come up to a tenth early.
		if now := time.Now(); now.After(renewAt) {
			renewAt = now.Add(limits.IdleTimeout / 10)
			_ = c.tcp.SetReadDeadline(now.Add(limits.IdleTimeout))
		}
		unread, _ := c.reader.Peek(c.reader.Buffered())
		request, size := parsePlain(unread)
		if request == nil {
			_ = c.tcp.SetReadDeadline(time.Time{})
			c.server.handoff.give(c.tcp, unread)
			return
		}
		_, _ = c.reader.Discard(size)
		c.begin()
		reusable := c.handle(request)
		if watched := c.end(); watched {
			renewAt = time.Time{}
			_ = c.tcp.SetReadDeadline(time.Now().Add(limits.IdleTimeout))
		}
		if !reusable || c.ctx.Err() != nil {
			break
		}
	}
	c.tcp.Close()
}

type parser struct {
	source bytes.Reader
	lines  *bufio.Reader
}

var parsers = sync.Pool{New: func() any { return &parser{lines: bufio.NewReaderSize(nil, bufferSize)} }}

// parsePlain returns the request at the start of data and its size, if it is all there and is plain:
// well formed, kept alive, of a known length, and asking nothing of the connection.
func parsePlain(data []byte) (*http.Request, int) {
	p := parsers.Get().(*parser)
	defer parsers.Put(p)
	p.source.Reset(data)
	p.lines.Reset(&p.source)
	r, err := http.ReadRequest(p.lines)
	if err != nil || r.Proto != "HTTP/1.1" || r.Close || r.TransferEncoding != nil || !strings.HasPrefix(r.RequestURI, "/") ||
		r.Host == "" || !httpguts.ValidHostHeader(r.Host) {
		return nil, 0
	}
	for name := range r.Header {
		if name == "Expect" || name == "Upgrade" || name == "Trailer" || !httpguts.ValidHeaderFieldName(name) {
			return nil, 0
		}
	}
	rest := data[len(data)-p.source.Len()-p.lines.Buffered():]
	if r.ContentLength > int64(len(rest)) {
		return nil, 0
	}
	if r.ContentLength > 0 {
		r.Body = io.NopCloser(bytes.NewReader(bytes.Clone(rest[:r.ContentLength])))
	}
	return r, len(data) - len(rest) + int(r.ContentLength)
}

// handle reports whether the connection can take another request.
func (c *conn) handle(request *http.Request) (reusable bool) {
	defer func() {
		if cause := recover(); cause != nil && cause != http.ErrAbortHandler { //nolint:errorlint // a panic's value, compared as net/http does
			c.server.fallback.ErrorLog.Printf("http: panic serving %s: %v\n%s", c.remote, cause, debug.Stack())
		}
	}()
	*request = *request.WithContext(c.ctx) // in place, which spares an allocation
	request.RemoteAddr = c.remote
	c.response.reset(request.Method)
	c.server.fallback.Handler.ServeHTTP(&c.response, request)
	return c.response.finish()
}

// begin leaves a timer that is already set to run: a busy connection then sets a hundred a second, not one a request.
func (c *conn) begin() {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch c.busy, c.accepted = true, (time.Time{}); {
	case c.timer == nil:
		c.timer = time.AfterFunc(watchAfter, c.watch)
	case !c.armed:
		c.timer.Reset(watchAfter)
	}
	c.armed = true
}

// watch waits for the client to leave, or for the request to end.
func (c *conn) watch() {
	c.mu.Lock()
	if c.armed = false; !c.busy || c.watching != nil {
		c.mu.Unlock()
		return
	}
	done := make(chan struct{})
	defer close(done)
	c.watching = done
	_ = c.tcp.SetReadDeadline(time.Time{})
	c.mu.Unlock()
	if _, err := c.reader.Peek(1); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		c.cancel()
	}
}

// end takes the reader back. It reports whether a watcher had it, and so has changed the deadline.
func (c *conn) end() (watched bool) {
	c.mu.Lock()
	watching := c.watching
	c.busy, c.watching = false, nil
	c.mu.Unlock()
	if watching != nil {
		_ = c.tcp.SetReadDeadline(time.Unix(1, 0))
		<-watching
	}
	return watching != nil
}

// closeIfIdle only ends the wait for a request, so that one which has just been read is still answered.
func (c *conn) closeIfIdle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.busy && time.Since(c.accepted) > firstRequestGrace {
		_ = c.tcp.SetReadDeadline(time.Unix(1, 0))
	}
}
