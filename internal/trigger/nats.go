package trigger

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"

	"github.com/rouse-dev/rouse/internal/scale"
)

// natsReport is what /jsz says. The keys name the monitoring port, not the one for clients.
type natsReport struct {
	Accounts []struct {
		Name, ID string
		Streams  []natsStream `json:"stream_detail"`
	} `json:"account_details"`
}

type natsStream struct {
	Name      string
	State     struct{ Messages float64 }
	Consumers []natsConsumer `json:"consumer_detail"`
}

type natsConsumer struct {
	Name           string
	Pending        float64 `json:"num_pending"`
	Unacknowledged float64 `json:"num_ack_pending"`
	Cluster        struct{ Leader string }
}

// natsServer is what /varz says.
type natsServer struct {
	Name    string   `json:"server_name"`
	Others  []string `json:"connect_urls"`
	Cluster struct{ URLs []string }
}

type natsQuestion struct {
	web
	scheme, account, stream, consumer string
}

func jetStream(p *params) reader {
	endpoint, levels := p.text("natsServerMonitoringEndpoint", meta|auth|required), p.thresholds("lagThreshold", 10, "activationLagThreshold")
	q := &natsQuestion{
		web: web{security: p.security(true)}, scheme: "http",
		account: p.text("accountID|account", meta|auth|required), stream: p.text("stream", meta|required), consumer: p.text("consumer", meta|required),
	}
	if p.flag("useHttps", false) {
		q.scheme = "https"
	}
	if _, _, err := net.SplitHostPort(endpoint); endpoint != "" && err != nil {
		p.refuse("natsServerMonitoringEndpoint", "is not a host and a port, as in nats:8222")
	}
	p.name = "nats-jetstream-" + q.stream

	leader := endpoint
	return func(ctx context.Context, w *world) (scale.Sample, error) {
		lag, _, err := q.ask(ctx, w, leader)
		if err != nil {
			if lag, leader, err = q.search(ctx, w, endpoint); err != nil {
				leader = endpoint
			}
		}
		return levels.sample(lag), err
	}
}

var errNotLeader = errors.New("the consumer's leader cannot be reached at its monitoring port")

// search goes over the servers of a cluster, since only the consumer's leader knows its lag.
func (q *natsQuestion) search(ctx context.Context, w *world, endpoint string) (lag float64, leader string, err error) {
	lag, first, err := q.ask(ctx, w, endpoint)
	if err == nil || first == nil {
		return lag, endpoint, err
	}
	_, port, _ := net.SplitHostPort(endpoint)
	for _, other := range slices.Concat(first.Others, first.Cluster.URLs) {
		host, _, _ := net.SplitHostPort(other)
		lag, _, failed := q.ask(ctx, w, net.JoinHostPort(host, port))
		if failed == nil {
			return lag, net.JoinHostPort(host, port), nil
		} else if errors.Is(failed, errNotLeader) {
			err = failed
		}
	}
	return 0, "", err
}

// ask returns the server too, if it has answered.
func (q *natsQuestion) ask(ctx context.Context, w *world, endpoint string) (float64, *natsServer, error) {
	at := url.URL{Scheme: q.scheme, Host: endpoint}
	server, err := getJSON[natsServer](ctx, w, &q.web, at.JoinPath("varz").String())
	if err != nil {
		return 0, nil, err
	}
	report, err := getJSON[natsReport](ctx, w, &q.web, withQuery(at.JoinPath("jsz"), map[string]string{"acc": q.account, "consumers": "true"}).String())
	if err != nil {
		return 0, &server, err
	}
	for _, account := range report.Accounts {
		i := slices.IndexFunc(account.Streams, func(s natsStream) bool { return s.Name == q.stream })
		if i < 0 || account.Name != q.account && account.ID != q.account {
			continue
		}
		for _, c := range account.Streams[i].Consumers {
			if c.Name == q.consumer && c.Cluster.Leader != "" && c.Cluster.Leader != server.Name {
				return 0, &server, errNotLeader
			} else if c.Name == q.consumer {
				return c.Pending + c.Unacknowledged, &server, nil
			}
		}
		return account.Streams[i].State.Messages, &server, nil // the first worker makes the consumer
	}
	return 0, &server, fmt.Errorf("the account %s has no stream %s", q.account, q.stream)
}
