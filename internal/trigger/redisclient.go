package trigger

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
)

// redisConnections is the most that one client has open. It keeps them all.
const redisConnections = idleConnections

// redisClient sends commands that only read. The libraries allocate whatever length a reply announces, so one line
// from a source could end Rouse. This takes memory only for bytes that have come, and those are bounded.
type redisClient struct {
	redisServer
	poller *Poller
	tls    *tls.Config
	turns  chan struct{}
	idle   chan *redisConn
}

func (s redisServer) open(p *Poller) (*redisClient, func(), error) {
	config, err := s.security.config()
	if config != nil {
		config.ServerName, _, _ = net.SplitHostPort(s.address)
	}
	c := &redisClient{s, p, config, make(chan struct{}, redisConnections), make(chan *redisConn, redisConnections)}
	return c, func() {
		for conn := c.takeIdle(); conn != nil; conn = c.takeIdle() {
			conn.Close()
		}
	}, err
}

func (c *redisClient) takeIdle() *redisConn {
	select {
	case conn := <-c.idle:
		return conn
	default:
		return nil
	}
}

func (c *redisClient) number(ctx context.Context, command ...string) (int64, error) {
	reply, err := c.ask(ctx, command...)
	if err != nil {
		return 0, err
	}
	return reply.number()
}

func (c *redisClient) ask(ctx context.Context, command ...string) (reply redisReply, err error) {
	select {
	case c.turns <- struct{}{}:
		defer func() { <-c.turns }()
	case <-ctx.Done():
		return reply, ctx.Err()
	}
	// The server may have closed an idle connection, so only a new one's failure counts.
	for conn := c.takeIdle(); ; conn = nil {
		fresh := conn == nil
		if fresh {
			if conn, err = c.connect(ctx); err != nil {
				return reply, err
			}
		}
		reply, err = conn.ask(ctx, command...)
		if _, refused := errors.AsType[redisRefusal](err); err == nil || refused {
			c.idle <- conn
			return reply, err
		}
		if conn.Close(); fresh {
			return reply, err
		}
	}
}

func (c *redisClient) connect(ctx context.Context) (*redisConn, error) {
	raw, err := dial(ctx, "tcp", c.address)
	if err != nil {
		return nil, err
	}
	if c.tls != nil {
		raw = tls.Client(raw, c.tls)
	}
	// Above TLS, since that writes when the server asks for new keys, and a write begins the count again.
	bounded := &boundedConn{Conn: raw, limit: c.poller.replyLimit()}
	conn := &redisConn{bounded, bufio.NewReader(bounded)}
	if c.user != "" {
		_, err = conn.ask(ctx, "AUTH", c.user, c.password)
	} else if c.password != "" {
		if _, err = conn.ask(ctx, "AUTH", c.password); isRefusal(err, "without any password configured") {
			err = nil
		}
	}
	if err == nil && c.database != 0 {
		_, err = conn.ask(ctx, "SELECT", strconv.Itoa(c.database))
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

type redisConn struct {
	net.Conn
	replies *bufio.Reader
}

func (c *redisConn) ask(ctx context.Context, command ...string) (redisReply, error) {
	defer context.AfterFunc(ctx, func() { c.Close() })()
	request := fmt.Appendf(nil, "*%d\r\n", len(command))
	for _, word := range command {
		request = fmt.Appendf(request, "$%d\r\n%s\r\n", len(word), word)
	}
	if _, err := c.Write(request); err != nil {
		return redisReply{}, err
	}
	return c.read(0)
}

// redisReply is a list, or else text. A number is text too, and null is empty.
type redisReply struct {
	text  string
	items []redisReply
}

// redisRefusal is an error that the server gave as its whole reply.
type redisRefusal string

func (r redisRefusal) Error() string { return string(r) }

func isRefusal(err error, containing string) bool {
	refusal, _ := errors.AsType[redisRefusal](err)
	return strings.Contains(string(refusal), containing)
}

var errNotRedis = errors.New("the source does not answer as Redis does; check its address, and whether it needs TLS")

func (c *redisConn) read(depth int) (reply redisReply, err error) {
	const deepest = 3 // the fields of a stream's entries
	line, err := c.replies.ReadString('\n')
	if err != nil {
		return reply, err
	}
	kind, text := line[0], strings.TrimSuffix(line[1:], "\r\n")
	length, err := strconv.ParseInt(text, 10, 64)
	switch {
	case kind == '+' || kind == ':':
		return redisReply{text: text}, nil
	case kind == '-' && depth == 0:
		return reply, redisRefusal(text)
	case kind != '$' && kind != '*' || err != nil || depth > deepest:
		return reply, errNotRedis
	case kind == '$' && length >= 0:
		var whole strings.Builder
		if _, err = io.CopyN(&whole, c.replies, length); err == nil {
			_, err = c.replies.Discard(len("\r\n"))
		}
		return redisReply{text: whole.String()}, err
	}
	for range length {
		item, err := c.read(depth + 1)
		if err != nil {
			return redisReply{}, err
		}
		reply.items = append(reply.items, item)
	}
	return reply, nil
}

func (r redisReply) number() (int64, error) {
	n, err := strconv.ParseInt(r.text, 10, 64)
	if err != nil {
		return 0, errNotRedis
	}
	return n, nil
}

// field looks in a list of names and values.
func (r redisReply) field(name string) redisReply {
	for i := 1; i < len(r.items); i += 2 {
		if r.items[i-1].text == name {
			return r.items[i]
		}
	}
	return redisReply{}
}
