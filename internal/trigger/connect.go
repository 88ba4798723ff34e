package trigger

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// unusedFor is how long a connection is kept that no trigger reads through.
const unusedFor = 10 * time.Minute

// idleConnections is the most that a shared client keeps: enough for the readings of a beat, among a thousand triggers.
const idleConnections = 16

// connections are the clients that triggers with the same source and credentials share.
type connections struct {
	mu   sync.Mutex
	open map[[sha256.Size]byte]*connection
}

type connection struct {
	client any // of the type that its key stands for
	expiry *time.Timer
}

// shared returns the client for a key, which is a plain value. open must not wait for the network; it also returns what closes the client.
func shared[K, C any](w *world, key K, open func() (C, func(), error)) (C, error) {
	id, all := sha256.Sum256(fmt.Appendf(nil, "%#v %d", key, w.replyLimit())), &w.connections
	all.mu.Lock()
	defer all.mu.Unlock()
	if c := all.open[id]; c != nil && c.expiry.Reset(unusedFor) {
		return c.client.(C), nil
	}
	client, closeClient, err := open()
	if err != nil {
		return client, err
	}
	if all.open == nil {
		all.open = map[[sha256.Size]byte]*connection{}
	}
	c := &connection{client: client}
	all.open[id], c.expiry = c, time.AfterFunc(unusedFor, func() {
		all.mu.Lock()
		if all.open[id] == c {
			delete(all.open, id)
		}
		all.mu.Unlock()
		closeClient()
	})
	return client, nil
}

func (p *Poller) replyLimit() int64 { return p.Settings().Triggers.ReplyBytes }

func errTooLong(limit int64) error {
	return fmt.Errorf("the reply is longer than max-trigger-reply-bytes, %d", limit)
}

// offLimits reports whether an address is where a cloud hands out the machine's own credentials.
func offLimits(address netip.Addr) bool {
	address = address.Unmap().WithZone("")
	return address.IsLinkLocalUnicast() || netip.MustParsePrefix("fd00:ec2::/32").Contains(address) || address == netip.AddrFrom4([4]byte{100, 100, 100, 200})
}

var dialer = &net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
	if to, err := netip.ParseAddrPort(address); err != nil || offLimits(to.Addr()) {
		return errors.New("a trigger may not reach this address, where a cloud keeps the machine's credentials")
	}
	return nil
}}

// dial is the only way to a source. It takes no network, since a Unix socket would know the caller as Rouse.
func dial(ctx context.Context, _, address string) (net.Conn, error) {
	return dialer.DialContext(ctx, "tcp", address)
}

// dialBounded is dial for a protocol of questions and answers, whose client has no limit of its own.
func (p *Poller) dialBounded(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &boundedConn{Conn: conn, limit: p.replyLimit()}, nil
}

type boundedConn struct {
	net.Conn
	limit    int64
	answered atomic.Int64 // since the last question
}

func (c *boundedConn) Write(data []byte) (int, error) {
	c.answered.Store(0)
	return c.Conn.Write(data)
}

func (c *boundedConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	if c.answered.Add(int64(n)) > c.limit {
		return 0, errTooLong(c.limit)
	}
	return n, err
}

var ownPort = regexp.MustCompile(`\S+:\d+->`)

// steady leaves out of an error what differs at each try, since a new message costs a write.
func steady(message string) string { return ownPort.ReplaceAllString(message, "") }
