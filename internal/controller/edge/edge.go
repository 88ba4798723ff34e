// Package edge is what the Route and DomainMapping controllers share: putting hosts on the gateway.
package edge

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/controller"
	"github.com/rouse-dev/rouse/internal/gateway"
	"github.com/rouse-dev/rouse/internal/verdict"
)

// Edge is the gateway, as the controllers see it.
type Edge struct {
	Table        *gateway.Table
	Certificates *gateway.Certificates
	Settings     func() *serving.Settings
	// Domain serves the Routes that config-domain has none for.
	Domain string
	// The public ports. HTTPSPort is 0 if there is no such listener.
	HTTPPort, HTTPSPort int
	// Replicas is nil on one machine.
	Replicas Replicas
	// Changed is called after each change of the table's hosts. It may be nil.
	Changed func()
}

// Replicas are the other gateways.
type Replicas interface {
	Alone() bool
	// Everywhere reports whether all of them serve an entry.
	Everywhere(ctx context.Context, owner gateway.Owner, entry gateway.Entry) bool
}

// Spreading is the message of a status that waits for the other gateways.
const Spreading = "Waiting for every replica of Rouse to serve it."

// Spread reports whether every gateway serves an entry that this one does. Others learn of traffic
// from the status, so stored says whether that has it.
func (e *Edge) Spread(ctx context.Context, owner gateway.Owner, entry gateway.Entry, stored bool) bool {
	return e.Replicas == nil || e.Replicas.Alone() || stored && e.Replicas.Everywhere(ctx, owner, entry)
}

// Watched reports whether the cache has a Secret. On a cluster Rouse may not list those of users, and so reads them again and again.
func (e *Edge) Watched(secret controller.Key) bool {
	return secret.Name == "" || secret.Namespace == serving.SystemNamespace || !e.Settings().OnCluster
}

// Exposure is how one host is served.
type Exposure struct {
	Host gateway.Host
	URL  string
	TLS  verdict.TLS
}

// Expose works out how to serve a host. own names its certificate, if it has one of its own.
func (e *Edge) Expose(ctx context.Context, p *controller.Pass, host string, own controller.Key, redirect bool) (Exposure, error) {
	x := Exposure{Host: gateway.Host{Name: host, Private: serving.IsClusterLocal(host)}, URL: "http://" + host}
	if x.Host.Private {
		return x, nil
	}
	x.TLS = verdict.TLS{Listening: e.HTTPSPort != 0, InFront: e.Settings().Network.HTTPSInFront, Redirect: redirect, Secret: own.Name}
	if x.TLS.Listening {
		name := own
		if own.Name == "" {
			name = gateway.DefaultCertificate
		}
		// Always from the same reader, which never goes back to an older version, as a mix of them could.
		reader := p.Cache
		if !e.Watched(name) {
			reader = p.Live
		}
		secret, err := controller.Read[corev1.Secret](ctx, reader, name)
		if err != nil {
			return x, err
		}
		certificate, problem := e.Certificates.Load(name, secret)
		x.TLS.Loaded, x.TLS.Problem = certificate != nil && certificate.Leaf.VerifyHostname(host) == nil, problem
		if x.TLS.Loaded {
			x.Host.Certificate = name
		} else if certificate != nil && own.Name != "" {
			x.TLS.Problem = fmt.Errorf("the certificate in the Secret %s is not for %s", own.Name, host)
		}
	}
	switch {
	case x.TLS.InFront:
		x.URL = "https://" + host
	case x.TLS.Loaded:
		x.URL = origin("https", host, e.HTTPSPort, 443)
	default:
		x.URL = origin("http", host, e.HTTPPort, 80)
	}
	if redirect && x.TLS.Secure() {
		x.Host.RedirectTo = x.URL
	}
	return x, nil
}

func origin(scheme, host string, port, usual int) string {
	if port != usual {
		host = net.JoinHostPort(host, strconv.Itoa(port))
	}
	return scheme + "://" + host
}

// Serve puts an entry on the gateway, or takes it off if it is zero. It says which of its hosts
// is not served and why, or returns "".
func (e *Edge) Serve(p *controller.Pass, owner gateway.Owner, entry gateway.Entry) (string, error) {
	if !e.Table.Has(owner, entry) {
		hosts := e.Table.Entry(owner).Hosts
		if err := p.Apply(func() { e.Table.Set(owner, entry) }); err != nil {
			return "", err
		}
		if e.Changed != nil && !slices.Equal(hosts, entry.Hosts) {
			e.Changed()
		}
	}
	switch hosts, holder := e.Table.Denied(owner); {
	case len(hosts) == 0:
		return "", nil
	case holder.Namespace == owner.Namespace:
		return fmt.Sprintf("The host %s is held by the %s %s, which claimed it first.", hosts[0], holder.Kind, holder.Name), nil
	default:
		return fmt.Sprintf("The host %s is held by another namespace, which claimed it first.", hosts[0]), nil
	}
}
