package trigger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/rouse-dev/rouse/internal/scale"
)

// rabbitQueue has the figures of the management API.
type rabbitQueue struct {
	Messages float64
	Ready    float64 `json:"messages_ready"`
	Stats    struct {
		Published struct{ Rate float64 } `json:"publish_details"`
		Delivered struct{ Rate float64 } `json:"deliver_get_details"`
	} `json:"message_stats"`
}

// rabbitLoad is messages, and rates a second.
type rabbitLoad struct{ messages, published, delivered float64 }

func rabbitMQ(p *params) reader {
	const anywhere = meta | auth | env
	host, queue := p.url("host", anywhere|required, "amqp", "amqps", "http", "https"), p.text("queueName", meta|required)
	mode := p.choice("mode", meta, "QueueLength", "MessageRate", "DeliverGetRate", "PublishedToDeliveredRatio", "ExpectedQueueConsumptionTime")
	target, otherwise := "queueLength", 20.0
	if p.has("value", meta) || p.has("mode", meta) {
		if target, otherwise = "value", 0; p.has("queueLength", meta) {
			p.refuse("queueLength", "is the older form of mode and value; keep one")
		}
	}
	levels, security := p.thresholds(target, otherwise, "activationValue"), p.security(strings.HasSuffix(host.Scheme, "s"))
	security.on = p.enabled("tls", auth) || security.on
	if user, password := p.text("username", auth|env), p.text("password", auth|env|secret); user != "" {
		host.User = url.UserPassword(user, password)
	}
	vhost := p.text("vhostName|vHostName", meta|auth)
	p.name = "rabbitmq-" + queue
	p.ownTimeout()

	protocol, scheme := p.choice("protocol", meta|auth, "auto", "amqp", "http"), strings.TrimSuffix(host.Scheme, "s")
	if protocol != "auto" && scheme != "" && protocol != scheme {
		p.refuse("protocol", "is %s, but the host's URL is for %s", protocol, scheme)
	}
	api := &rabbitAPI{
		web: web{security: security}, queue: queue, pattern: p.flag("useRegex", false), readyOnly: p.flag("excludeUnacknowledged", false),
		operation: p.choice("operation", meta, "sum", "avg", "max"), pageSize: p.whole("pageSize", 100, 1),
	}
	load := api.at(host, vhost)
	if protocol == "amqp" || scheme == "amqp" {
		if load = amqpQueue(host, vhost, queue, security); api.pattern || api.readyOnly || mode != "QueueLength" {
			p.refuse("protocol", "must be http for useRegex, excludeUnacknowledged, and any mode but QueueLength")
		}
	}
	return func(ctx context.Context, w *world) (scale.Sample, error) {
		l, err := load(ctx, w)
		return l.sample(mode, levels), err
	}
}

// sample keeps a queue that nobody consumes active, though it has no ratio or time to give.
func (l rabbitLoad) sample(mode string, levels thresholds) scale.Sample {
	value, stuck := l.messages, false
	switch mode {
	case "MessageRate":
		value, stuck = l.published, l.messages > levels.activation
	case "DeliverGetRate":
		value = l.delivered
	case "PublishedToDeliveredRatio":
		if value, stuck = 0, l.published > 0 && l.delivered == 0; l.delivered > 0 {
			value = l.published / l.delivered
		}
	case "ExpectedQueueConsumptionTime":
		if value, stuck = 0, l.messages > 0 && l.delivered == 0; l.messages > 0 && l.delivered > 0 {
			value = max(0, (l.messages+l.published-l.delivered)/l.delivered)
		}
	}
	sample := levels.sample(value)
	sample.Active = sample.Active || stuck
	return sample
}

// rabbitAPI asks the management plug-in.
type rabbitAPI struct {
	web
	queue, operation   string
	pattern, readyOnly bool
	pageSize           int
}

// at takes the last part of the host's path for the vhost, unless one is given.
func (a *rabbitAPI) at(host *url.URL, vhost string) func(context.Context, *world) (rabbitLoad, error) {
	prefix, last := host.EscapedPath(), ""
	if i := strings.LastIndexByte(prefix, '/'); i >= 0 {
		prefix, last = prefix[:i], prefix[i+1:]
	}
	address := (&url.URL{Scheme: host.Scheme, User: host.User, Host: host.Host}).String() +
		strings.TrimSuffix(prefix, "/") + "/api/queues/" + cmp.Or(url.PathEscape(vhost), last, "%2F")
	return func(ctx context.Context, w *world) (rabbitLoad, error) {
		queues, err := a.queues(ctx, w, address)
		var total rabbitLoad
		for _, q := range queues {
			if a.readyOnly {
				q.Messages = q.Ready
			}
			total.messages = a.combine(total.messages, q.Messages, len(queues))
			total.published = a.combine(total.published, q.Stats.Published.Rate, len(queues))
			total.delivered = a.combine(total.delivered, q.Stats.Delivered.Rate, len(queues))
		}
		return total, err
	}
}

func (a *rabbitAPI) combine(total, value float64, of int) float64 {
	switch a.operation {
	case "max":
		return max(total, value)
	case "avg":
		return total + value/float64(of)
	}
	return total + value
}

func (a *rabbitAPI) queues(ctx context.Context, w *world, address string) (all []rabbitQueue, err error) {
	if !a.pattern {
		// A queue that is too new to have figures has none, and then "messages" is absent.
		one, err := getJSON[struct {
			rabbitQueue
			Messages *float64
		}](ctx, w, &a.web, address+"/"+url.PathEscape(a.queue))
		if err != nil || one.Messages == nil {
			return nil, cmp.Or(err, errors.New("the broker has no figures for the queue yet"))
		}
		one.rabbitQueue.Messages = *one.Messages
		return []rabbitQueue{one.rabbitQueue}, nil
	}
	for page, pages := 1, 1; page <= pages; page++ {
		query := url.Values{"use_regex": {"true"}, "name": {a.queue}, "page": {strconv.Itoa(page)}, "page_size": {strconv.Itoa(a.pageSize)}}
		part, err := getJSON[struct {
			Items []rabbitQueue
			Pages int `json:"page_count"`
		}](ctx, w, &a.web, address+"?"+query.Encode())
		if err != nil {
			return nil, fmt.Errorf("page %d of the queues: %w", page, err)
		}
		all, pages = append(all, part.Items...), part.Pages
	}
	return all, nil
}
