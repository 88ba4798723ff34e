package gateway

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/rouse-dev/rouse/internal/pool"
)

// smallBody is the largest body that is read before the request gets a slot. Such a request can be
// sent again, holds no slot while it uploads, and is seen to be cancelled while it waits.
const smallBody = 32 << 10

// exchange is one request and its answer.
type exchange struct {
	w       http.ResponseWriter
	r       *http.Request
	peer    *peer
	private bool
	arrived time.Time
	delayed bool // arrived is no longer near enough to now
	terms   *pool.Terms

	// received is from the replica that passed the request on, and sending for the one that it is being passed to.
	received, sending *note
	relaying          atomic.Bool   // sending is set, for the watchdog to read
	pause             time.Duration // the last wait for an owner

	prefetched []byte
	streamed   bool // there is a body, and it is not prefetched
	body       clientBody

	tries, deliveries int
	responded         bool // the response's head has been written
	complete          bool // the app has sent all of it
	unflushed         bool
	declined          bool // the replica that passed it on is to route it again
	visit             Visit

	// Times since arrived, which the watchdog reads.
	sent, moved atomic.Int64 // when the request was given to an instance, and when data last moved
	answering   atomic.Bool

	mu        sync.Mutex
	watchdog  *time.Timer
	unwatch   func() bool
	interrupt interrupter // what the exchange is blocked on
	fault     *fault      // why it was stopped, if it was
	finished  bool
}

type interrupter interface{ Interrupt() }

type interruptFunc func()

func (f interruptFunc) Interrupt() { f() }

// clientBody reads a streamed body, and knows how far it got.
type clientBody struct {
	x                *exchange
	touched, drained atomic.Bool
	broken           atomic.Bool
}

func (b *clientBody) Read(buffer []byte) (int, error) {
	b.touched.Store(true)
	n, err := b.x.r.Body.Read(buffer)
	b.x.noteMovement()
	if err == io.EOF {
		b.drained.Store(true)
	} else if err != nil {
		b.broken.Store(true)
	}
	return n, err
}

// Close leaves the body to the server.
func (*clientBody) Close() error { return nil }

func (x *exchange) now() time.Time {
	if x.delayed {
		return time.Now()
	}
	return x.arrived
}

// begin takes up a revision's terms. It reports false if the request has ended.
func (x *exchange) begin(terms *pool.Terms) bool {
	x.mu.Lock()
	first, moved := x.terms == nil, x.terms != terms
	if x.terms = terms; first {
		left := terms.Timeout
		if x.received != nil {
			left -= x.received.age
		}
		x.watchdog = time.AfterFunc(left, x.checkTimeouts)
		x.unwatch = context.AfterFunc(x.r.Context(), x.clientLeft)
	} else if moved {
		x.watchdog.Reset(0)
	}
	x.mu.Unlock()
	r := x.r
	if !first || r.ContentLength == 0 && r.Trailer == nil {
		return true
	}
	x.body.x = x
	x.streamed = r.ContentLength < 0 || r.ContentLength > smallBody || r.Trailer != nil || x.expectsContinue() || x.received != nil && x.received.held
	if x.streamed {
		// HTTP/2 is always full duplex, and says so with an error.
		_ = http.NewResponseController(x.w).EnableFullDuplex()
		return true
	}
	x.prefetched, x.delayed = make([]byte, r.ContentLength), true
	x.blockOn(interruptFunc(x.interruptUpload))
	_, err := io.ReadFull(r.Body, x.prefetched)
	x.blockOn(nil)
	if fault, stopped := x.stopped(); stopped || err != nil {
		x.w.Header().Set("Connection", "close")
		if !stopped {
			fault = faultBadBody
		}
		x.fail(fault)
		return false
	}
	return true
}

// uploading reports whether the client may still be sending.
func (x *exchange) uploading() bool { return x.streamed && !x.body.drained.Load() }

// interruptUpload ends a read of the body. On HTTP/1.1 the connection cannot be used again.
func (x *exchange) interruptUpload() {
	_ = http.NewResponseController(x.w).SetReadDeadline(time.Unix(1, 0))
}

func (x *exchange) finish() {
	if x.body.touched.Load() && x.uploading() {
		x.interruptUpload()
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.finished = true; x.watchdog != nil {
		x.watchdog.Stop()
		x.unwatch()
	}
}

// blockOn says what to interrupt if the exchange is stopped. After blockOn(nil), nothing will be.
func (x *exchange) blockOn(i interrupter) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.interrupt = i; x.fault != nil && i != nil {
		i.Interrupt()
	}
}

func (x *exchange) stopped() (*fault, bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.fault, x.fault != nil
}

func (x *exchange) clientLeft() { x.stop(faultClientLeft) }

func (x *exchange) stop(f *fault) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.finished || x.fault != nil {
		return
	}
	if x.fault = f; x.interrupt != nil {
		x.interrupt.Interrupt()
	}
	// A client that has stopped reading gets a moment to take the end of its answer.
	_ = http.NewResponseController(x.w).SetWriteDeadline(time.Now().Add(time.Second))
}

// noteSent starts the clocks that run only while an instance has the request.
func (x *exchange) noteSent() {
	if x.sending == nil && (x.terms.ResponseStartTimeout > 0 || x.terms.IdleTimeout > 0) {
		since := int64(time.Since(x.arrived))
		x.moved.Store(since)
		x.sent.Store(max(since, 1))
		x.checkTimeouts()
	}
}

func (x *exchange) noteMovement() {
	if x.sent.Load() != 0 {
		x.moved.Store(int64(time.Since(x.arrived)))
	}
}

// checkTimeouts stops the exchange if a timeout has passed, or else sets the watchdog for the next.
func (x *exchange) checkTimeouts() {
	x.mu.Lock()
	due, cause := x.terms.Timeout, faultTimeout
	if x.relaying.Load() {
		due += relaySlack
	}
	sooner := func(from int64, timeout time.Duration, f *fault) {
		if at := time.Duration(from) + timeout; timeout > 0 && at < due {
			due, cause = at, f
		}
	}
	if sent := x.sent.Load(); sent != 0 {
		if !x.answering.Load() {
			sooner(sent, x.terms.ResponseStartTimeout, faultResponseStart)
		}
		sooner(x.moved.Load(), x.terms.IdleTimeout, faultIdle)
	}
	left := due - time.Since(x.arrived)
	if left > 0 && !x.finished {
		x.watchdog.Reset(left)
	}
	x.mu.Unlock()
	if left <= 0 {
		x.stop(cause)
	}
}

// size is roughly the memory that the request holds while it waits.
func (x *exchange) size() int64 {
	size := len(x.r.RequestURI) + len(x.prefetched)
	for name, values := range x.r.Header {
		for _, value := range values {
			size += len(name) + len(value)
		}
	}
	return int64(size)
}

func (x *exchange) idempotent() bool {
	switch x.r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	return false
}

func (x *exchange) expectsContinue() bool {
	return httpguts.HeaderValuesContainsToken(x.r.Header["Expect"], "100-continue")
}

func (x *exchange) isGRPC() bool {
	contentType := x.r.Header.Get("Content-Type")
	return x.r.ProtoMajor == 2 && (contentType == "application/grpc" || strings.HasPrefix(contentType, "application/grpc+"))
}

// upgrade returns the protocol that the client asks to switch to. h2c is not passed on:
// it would open a tunnel in which requests escape routing, limits and header rules.
func (x *exchange) upgrade() string {
	protocol := x.r.Header["Upgrade"]
	if len(protocol) != 1 || x.streamed || !httpguts.HeaderValuesContainsToken(x.r.Header["Connection"], "upgrade") ||
		httpguts.HeaderValuesContainsToken(protocol, "h2c") {
		return ""
	}
	return protocol[0]
}
