package trigger

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/rouse-dev/rouse/internal/scale"
)

type redisServer struct {
	address, user, password string
	database                int
	security                security
}

func (p *params) redisServer() redisServer {
	const anywhere = meta | auth | env
	s := redisServer{
		address: p.text("address", anywhere), user: p.text("username", anywhere), password: p.text("password", anywhere|secret),
		database: p.whole("databaseIndex", 0, 0), security: p.security(p.flag("enableTLS", false)),
	}
	s.security.on = p.enabled("tls", auth) || s.security.on
	host, port := p.text("host", anywhere), p.text("port", anywhere)
	if !p.has("host", anywhere) || !p.has("port", anywhere) {
		p.need("address", anywhere, ", unless there are a host and a port")
	}
	if s.address == "" {
		s.address = net.JoinHostPort(host, port)
	} else if _, _, err := net.SplitHostPort(s.address); err != nil {
		p.refuse("address", "is not a host and a port, as in redis:6379")
	}
	return s
}

// reader makes one of a function that counts.
func (s redisServer) reader(levels thresholds, count func(context.Context, *redisClient) (int64, error)) reader {
	return func(ctx context.Context, w *world) (scale.Sample, error) {
		client, err := shared(w, s, func() (*redisClient, func(), error) { return s.open(w.Poller) })
		if err != nil {
			return scale.Sample{}, err
		}
		n, err := count(ctx, client)
		return levels.sample(float64(n)), err
	}
}

func redisList(p *params) reader {
	key := p.text("listName", meta|required)
	p.name = "redis-" + key
	return p.redisServer().reader(p.thresholds("listLength", 5, "activationListLength"), func(ctx context.Context, c *redisClient) (int64, error) {
		// A key that does not exist is an empty list. Scripts are often forbidden, so the type is asked for apart.
		n, err := c.number(ctx, "LLEN", key)
		if !isRefusal(err, "WRONGTYPE") {
			return n, err
		}
		kind, err := c.ask(ctx, "TYPE", key)
		if err != nil || kind.text == "none" {
			return 0, err
		}
		command, countable := map[string]string{"list": "LLEN", "set": "SCARD", "zset": "ZCARD", "hash": "HLEN"}[kind.text]
		if !countable {
			return 0, fmt.Errorf("the key holds a %s; it must be a list, a set, a sorted set or a hash", kind.text)
		}
		return c.number(ctx, command, key)
	})
}

func redisStream(p *params) reader {
	stream, group, byLag := p.text("stream", meta|required), p.text("consumerGroup", meta), p.has("lagCount", meta)
	p.name = "redis-streams-" + stream
	target := "streamLength"
	switch {
	case byLag:
		p.need("consumerGroup", meta, " with lagCount")
		target = "lagCount"
	case group != "":
		target = "pendingEntriesCount"
	}
	p.inert("the target here is "+target, slices.DeleteFunc([]string{"streamLength", "pendingEntriesCount"}, func(key string) bool { return key == target })...)

	return p.redisServer().reader(p.thresholds(target, 5, "activationLagCount"), func(ctx context.Context, c *redisClient) (int64, error) {
		length, err := c.number(ctx, "XLEN", stream)
		if err != nil || group == "" || length == 0 {
			return length, err
		}
		groups, err := c.ask(ctx, "XINFO", "GROUPS", stream)
		i := slices.IndexFunc(groups.items, func(g redisReply) bool { return g.field("name").text == group })
		switch {
		case err != nil:
			return 0, err
		case i < 0 && byLag:
			return length, nil // the first worker makes the group
		case i < 0:
			return 0, errors.New("the stream has no such consumerGroup")
		case !byLag:
			return groups.items[i].field("pending").number()
		}
		if lag, err := groups.items[i].field("lag").number(); err == nil && lag > 0 {
			return lag, nil
		}
		// Redis before 7 gives no lag, nor does 7 once entries were deleted. So the unread ones are counted, up to a point.
		unread, err := c.ask(ctx, "XRANGE", stream, "("+groups.items[i].field("last-delivered-id").text, "+", "COUNT", "1000")
		return int64(len(unread.items)), err
	})
}
