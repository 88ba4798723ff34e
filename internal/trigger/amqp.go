package trigger

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

type amqpBroker struct {
	url, vhost string
	security   security
}

// amqpLine is one connection, which is made again when it has broken. Whoever has taken it from the channel may change it.
type amqpLine chan *amqp.Connection

func amqpQueue(host *url.URL, vhost, queue string, s security) func(context.Context, *world) (rabbitLoad, error) {
	return func(ctx context.Context, w *world) (rabbitLoad, error) {
		if query := host.Query(); query.Has("certfile") || query.Has("keyfile") || query.Has("cacertfile") {
			return rabbitLoad{}, errors.New("the host's URL names a file; give ca, cert and key in a TriggerAuthentication")
		}
		conn, err := amqpBroker{host.String(), vhost, s}.connection(ctx, w)
		if err != nil {
			return rabbitLoad{}, err
		}
		// The client takes no context. A broker that does not answer this answers no other trigger either.
		defer context.AfterFunc(ctx, func() {
			if errors.Is(ctx.Err(), context.DeadlineExceeded) {
				_ = conn.CloseDeadline(time.Now())
			}
		})()
		// A queue that does not exist closes the channel, so each question has its own.
		channel, err := conn.Channel()
		if err != nil {
			return rabbitLoad{}, err
		}
		defer channel.Close() //nolint:errcheck // the answer is in
		found, err := channel.QueueDeclarePassive(queue, false, false, false, false, nil)
		return rabbitLoad{messages: float64(found.Messages)}, err
	}
}

func (b amqpBroker) connection(ctx context.Context, w *world) (conn *amqp.Connection, err error) {
	line, _ := shared(w, b, func() (amqpLine, func(), error) {
		line := make(amqpLine, 1)
		line <- nil
		return line, func() {
			if conn := <-line; conn != nil {
				_ = conn.CloseDeadline(time.Now().Add(time.Second))
			}
		}, nil
	})
	select {
	case conn = <-line:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if conn == nil || conn.IsClosed() {
		if conn, err = b.dial(ctx, w.Poller); err != nil {
			conn = nil
		}
	}
	line <- conn
	return conn, err
}

func (b amqpBroker) dial(ctx context.Context, p *Poller) (*amqp.Connection, error) {
	uri, err := amqp.ParseURI(b.url)
	if err != nil {
		return nil, errors.New("the host is not a URL such as amqp://user:password@host:5672/vhost")
	}
	secure, err := b.security.config()
	if err != nil {
		return nil, err
	}
	if secure != nil {
		secure.ServerName = cmp.Or(uri.ServerName, uri.Host)
	}
	return amqp.DialConfig(b.url, amqp.Config{
		Vhost: b.vhost, TLSClientConfig: secure, Properties: amqp.Table{"connection_name": "rouse"},
		Dial: func(network, address string) (net.Conn, error) {
			conn, err := p.dialBounded(ctx, network, address)
			if err != nil {
				return nil, err
			}
			if secure != nil && uri.Scheme == "amqp" { // the client goes by the scheme alone
				conn = tls.Client(conn, secure)
			}
			deadline, _ := ctx.Deadline() // the client clears it once it has logged in
			return conn, conn.SetDeadline(deadline)
		},
	})
}
