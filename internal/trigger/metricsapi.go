package trigger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/internal/scale"
)

func metricsAPI(p *params) reader {
	h, address := p.web(), p.url("url", meta|required, "http", "https")
	levels, location := p.thresholds("targetValue", 0, "activationTargetValue"), p.text("valueLocation", meta|required)
	find, err := finder(p.choice("format", meta, "json", "yaml", "xml", "prometheus"), location)
	if err != nil && location != "" {
		p.refuse("valueLocation", "%v", err)
	}
	everyPod, combine := p.flag("aggregateFromKubeServiceEndpoints", false), p.choice("aggregationType", meta, "average", "sum", "max", "min")
	p.name = "metric-api-" + location

	return func(ctx context.Context, w *world) (_ scale.Sample, err error) {
		addresses := []*url.URL{address}
		if everyPod {
			if addresses, err = w.endpoints(ctx, address); err != nil {
				return scale.Sample{}, err
			}
		}
		values := make([]float64, len(addresses))
		all, ctx := errgroup.WithContext(ctx)
		all.SetLimit(8)
		for i, address := range addresses {
			all.Go(func() error {
				body, err := h.get(ctx, w, address.String())
				if err == nil {
					values[i], err = find(body)
				}
				return err
			})
		}
		if err := all.Wait(); err != nil {
			return scale.Sample{}, err
		}
		return levels.sample(aggregate(combine, values)), nil
	}
}

func aggregate(how string, values []float64) (total float64) {
	for _, value := range values {
		total += value
	}
	switch how {
	case "average":
		return total / float64(len(values))
	case "max":
		return slices.Max(values)
	case "min":
		return slices.Min(values)
	}
	return total
}

// endpoints returns a URL for each ready Pod behind the core Service that a URL names.
func (w *world) endpoints(ctx context.Context, service *url.URL) (all []*url.URL, _ error) {
	if !w.Settings().OnCluster {
		return nil, errors.New("aggregateFromKubeServiceEndpoints needs a cluster")
	}
	name, rest, _ := strings.Cut(service.Hostname(), ".")
	namespace, _, _ := strings.Cut(rest, ".")
	var found discoveryv1.EndpointSliceList
	if err := w.Live.List(ctx, &found, client.InNamespace(cmp.Or(namespace, w.owner.Namespace)), client.MatchingLabels{discoveryv1.LabelServiceName: name}); err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for _, slice := range found.Items {
		port := service.Port()
		if len(slice.Ports) == 1 && slice.Ports[0].Port != nil {
			port = strconv.Itoa(int(*slice.Ports[0].Port))
		}
		for _, e := range slice.Endpoints {
			// A Pod with two kinds of address is in two slices.
			id := e.Addresses[0]
			if e.TargetRef != nil {
				id = e.TargetRef.Name
			}
			if own := *service; ptr.Deref(e.Conditions.Ready, true) && !seen[id] {
				own.Host, seen[id] = net.JoinHostPort(e.Addresses[0], port), true
				all = append(all, &own)
			}
		}
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("the Service %s has no ready endpoint", name)
	}
	return all, nil
}
