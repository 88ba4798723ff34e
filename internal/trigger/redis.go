package trigger

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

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

// quietRedis keeps the client's own log, which passes no redaction, from being printed.
var quietRedis = sync.OnceFunc(func() { redis.SetLogger(&logging.VoidLogger{}) })

// reader makes one of a function that counts.
func (s redisServer) reader(levels thresholds, count func(context.Context, *redis.Client) (int64, error)) reader {
	return func(ctx context.Context, w *world) (scale.Sample, error) {
		client, err := shared(w, s, func() (*redis.Client, func(), error) { return s.open(w.Poller) })
		if err != nil {
			return scale.Sample{}, err
		}
		n, err := count(ctx, client)
		return levels.sample(float64(n)), err
	}
}

func (s redisServer) open(p *Poller) (*redis.Client, func(), error) {
	quietRedis()
	config, err := s.security.config()
	if err != nil {
		return nil, nil, err
	}
	if config != nil {
		config.ServerName, _, _ = net.SplitHostPort(s.address)
	}
	client := redis.NewClient(&redis.Options{
		Addr: s.address, Username: s.user, Password: s.password, DB: s.database,
		ContextTimeoutEnabled: true, ReadTimeout: unusedFor, MaxRetries: 1, DialerRetries: 1, PoolSize: 16, DisableIdentity: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
		Dialer: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := p.dialBounded(ctx, network, address)
			if err == nil && config != nil {
				conn = tls.Client(conn, config)
			}
			return conn, err
		},
	})
	return client, func() { _ = client.Close() }, nil
}

func redisList(p *params) reader {
	key := p.text("listName", meta|required)
	p.name = "redis-" + key
	return p.redisServer().reader(p.thresholds("listLength", 5, "activationListLength"), func(ctx context.Context, c *redis.Client) (int64, error) {
		// A key that does not exist is an empty list. Scripts are often forbidden, so the type is asked for apart.
		n, err := c.LLen(ctx, key).Result()
		if !redis.HasErrorPrefix(err, "WRONGTYPE") {
			return n, err
		}
		switch kind, err := c.Type(ctx, key).Result(); kind {
		case "set":
			return c.SCard(ctx, key).Result()
		case "zset":
			return c.ZCard(ctx, key).Result()
		case "hash":
			return c.HLen(ctx, key).Result()
		case "none", "":
			return 0, err
		default:
			return 0, fmt.Errorf("the key holds a %s; it must be a list, a set, a sorted set or a hash", kind)
		}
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

	return p.redisServer().reader(p.thresholds(target, 5, "activationLagCount"), func(ctx context.Context, c *redis.Client) (int64, error) {
		length, err := c.XLen(ctx, stream).Result()
		if err != nil || group == "" || length == 0 {
			return length, err
		}
		groups, err := c.XInfoGroups(ctx, stream).Result()
		i := slices.IndexFunc(groups, func(g redis.XInfoGroup) bool { return g.Name == group })
		switch {
		case err != nil:
			return 0, err
		case i < 0 && byLag:
			return length, nil // the first worker makes the group
		case i < 0:
			return 0, errors.New("the stream has no such consumerGroup")
		case !byLag:
			return groups[i].Pending, nil
		case groups[i].Lag > 0:
			return groups[i].Lag, nil
		}
		// Redis before 7 gives no lag, nor does 7 once entries were deleted. So the unread ones are counted, up to a point.
		unread, err := c.XRangeN(ctx, stream, "("+groups[i].LastDeliveredID, "+", 1000).Result()
		return int64(len(unread)), err
	})
}
