package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/api/serving/v1beta1"
	"github.com/rouse-dev/rouse/internal/controller"
	"github.com/rouse-dev/rouse/internal/controller/certificate"
	"github.com/rouse-dev/rouse/internal/controller/revision"
	"github.com/rouse-dev/rouse/internal/controller/scaledobject"
	"github.com/rouse-dev/rouse/internal/controller/takeover"
	"github.com/rouse-dev/rouse/internal/controller/token"
	"github.com/rouse-dev/rouse/internal/controller/usage"
	"github.com/rouse-dev/rouse/internal/gateway"
	"github.com/rouse-dev/rouse/internal/outage"
	"github.com/rouse-dev/rouse/internal/peer"
	"github.com/rouse-dev/rouse/internal/pool"
	"github.com/rouse-dev/rouse/internal/runtime/pod"
	"github.com/rouse-dev/rouse/internal/trigger"
	"github.com/rouse-dev/rouse/internal/webhook"
)

// ReplicaOptions configure rouse serve.
type ReplicaOptions struct {
	Options
	Config *rest.Config
	// PodName and PodUID are this replica's. PeerListen must be an address that the others can reach.
	PodName                   string
	PodUID                    types.UID
	PeerListen, WebhookListen string
	// ShutdownDelay is how long a stop goes on taking connections, while the cluster's Services let go of it.
	ShutdownDelay time.Duration
	// The halves that are switched on.
	Serving, KEDA bool
}

// replica is one of the Pods that are Rouse on a cluster.
type replica struct {
	*Server
	o           *ReplicaOptions
	ring        *peer.Ring
	pods        *pod.Runtime
	certificate *certificate.Controller
	// rivalled holds while Knative is installed.
	rivalled atomic.Bool

	poller *trigger.Poller
	// Only followKEDA uses these. scaledObjects is nil until that half has started.
	scaledObjects *scaledobject.Controller
	kedaAdvice    string
}

// Serve starts a replica, and returns once it serves its share of all that is stored. ctx bounds only the start.
func Serve(ctx context.Context, o ReplicaOptions) (*Server, error) {
	outage.DoubtRefusals(o.Config)
	r := &replica{Server: newServer(o.Options), o: &o}
	return r.Server, r.started(r.start(ctx))
}

func (r *replica) start(ctx context.Context) error {
	l, err := r.listenForRequests()
	if err == nil {
		err = r.serveAdmin()
	}
	if err == nil && r.o.Serving {
		err = r.prepareServing(ctx)
	}
	if err == nil {
		err = r.assemble(l)
	}
	if err == nil {
		err = r.certificate.Keep(ctx)
	}
	if err != nil {
		return err
	}
	g := r.newGateway()
	g.Peers = r.ring
	// The others need this replica's answers for as long as it carries any of their requests, so these end after the fleet.
	peers, lease := g.PeerServer(r.ring.Handler()), &peer.Lease{Ring: r.ring, Client: r.control.manager.Shell.Live, PodUID: r.o.PodUID}
	present, depart := context.WithCancel(context.WithoutCancel(ctx))
	r.onStop(func() {
		depart()
		lease.Drop()
		r.drain(peers)
	})
	if err := r.runControl(ctx); err != nil {
		return err
	}
	if err := r.join(ctx, present, peers, lease); err != nil {
		return err
	}
	if err := r.watchForRivals(ctx, present); err != nil {
		return err
	}
	if err := r.serveWebhooks(); err != nil {
		return err
	}
	r.onStop(func() { r.await(r.draining, func() bool { return g.Tunnels() == 0 }) })
	r.serveGateway(g, l)
	r.onStop(func() { r.leave(g) })
	return r.show(r.poller, r.ring.Records)
}

func (r *replica) assemble(l listeners) error {
	c, err := r.newControl(r.o.Config, clusterCache(r.o.Log), true)
	if err != nil {
		return fmt.Errorf("setting up the controllers: %w", err)
	}
	m := c.manager
	r.control, r.certificate = c, &certificate.Controller{Client: m.Shell.Live}
	r.pods = pod.New(pod.Options{Client: m.Shell.Live, Settings: c.settings.Current, Log: r.o.Log, Orphaned: func(key controller.Key) { c.fleet.Adopt(key) }})
	c.setFleet(pool.Options{Runtime: r.pods, Room: pool.Unbounded, Shared: true})
	r.ring = peer.New(peer.Options{
		Name: r.o.PodName, Address: r.o.PeerListen, TLS: r.certificate.Mutual(), Fleet: c.fleet, Table: c.edge.Table, Log: r.o.Log,
		Gained: func() { m.ReconcileAll(context.Background()) }, OwnRecords: c.records,
	})
	// URLs have the ports of the core Service in front.
	if c.edge.Domain, c.edge.HTTPPort, c.edge.Replicas = r.o.Domain, 80, r.ring; l.tls != nil {
		c.edge.HTTPSPort = 443
	}
	m.Leads = func() bool { return r.ring.Leads() && !r.rivalled.Load() }
	c.revisions.Runs, c.revisions.Deleted, c.routes.Pools = r.runs, c.metrics.Forget, r.ring
	r.poller = r.newPoller(sources{m.Shell.Live})
	if err := errors.Join(c.settings.Register(m), r.certificate.Register(m), token.Register(m)); err != nil || !r.o.Serving {
		return err
	}
	byUsage := &usage.Controller{Poller: r.poller, Fleet: c.fleet, Settings: c.settings.Current, Runs: r.runs, Changed: func(key controller.Key) { c.revisions.Trigger.Add(0, key) }}
	c.revisions.Usage = byUsage.Floor
	return errors.Join(
		index(context.Background(), m, &v1.Service{}, &v1.Configuration{}, &v1.Revision{}, &v1.Route{}, &v1beta1.DomainMapping{}, &corev1.Service{}),
		c.registerServing(), byUsage.Register(m), (&takeover.Controller{Fleet: c.fleet, Runs: r.runs}).Register(m))
}

func (r *replica) runs(ctx context.Context, key controller.Key) bool {
	cached, _ := controller.Read[v1.Revision](ctx, r.control.manager.Shell.Cache, key) // one that cannot be read is nobody's
	return cached != nil && r.ring.Owns(revision.Family(cached)) && !r.rivalled.Load()
}

// join takes this replica's share. Its table and its Pods must be known first, or it would stop those that it adopts.
func (r *replica) join(starting, present context.Context, peers *http.Server, lease *peer.Lease) error {
	cache := r.control.manager.GetCache()
	if r.o.Serving {
		pods, err := cache.GetInformer(starting, &corev1.Pod{})
		if err == nil {
			err = r.pods.Watch(starting, pods)
		}
		if err != nil {
			return fmt.Errorf("cannot watch Pods: %w", err)
		}
	}
	leases, err := cache.GetInformer(starting, &coordinationv1.Lease{})
	if err != nil {
		return fmt.Errorf("cannot watch Leases: %w", err)
	}
	l, err := open("--peer-port", r.o.PeerListen)
	if err != nil {
		return err
	}
	r.serve("the listener for replicas", func() error { return peers.Serve(peer.Listener(l, r.certificate.Mutual())) })
	if err := lease.Join(starting, present, leases); err != nil {
		return err
	}
	sharing, stop := context.WithCancel(present)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		r.ring.Run(sharing)
	}()
	r.onStop(func() {
		stop()
		<-stopped
	})
	r.await(starting, r.ring.Settled)
	return starting.Err()
}

func (r *replica) await(ctx context.Context, holds func() bool) {
	_ = wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) { return holds(), nil }) // the caller has ctx
}

func (r *replica) serveWebhooks() error {
	l, err := r.listen("--webhook-listen", r.o.WebhookListen)
	if err != nil {
		return err
	}
	shell := r.control.manager.Shell
	hooks := (&webhook.Hooks{Live: shell.Live, Cache: shell.Cache, Cordon: r.ring.Cordon, Gate: r.control.gate, Scales: func() bool { return r.control.scaling.Load() != nil }}).Handler()
	server := &http.Server{
		Handler: hooks, TLSConfig: r.certificate.Server(), Protocols: &http.Protocols{},
		ReadHeaderTimeout: r.o.HeaderTimeout, ErrorLog: slog.NewLogLogger(r.o.Log.Handler(), slog.LevelDebug),
	}
	// With a connection for each call, the API server never clings to a replica that has left or hangs.
	server.Protocols.SetHTTP1(true)
	server.SetKeepAlivesEnabled(false)
	r.serve("the webhook listener", func() error { return server.ServeTLS(l, "", "") })
	r.onStop(func() { r.drain(server) })
	return nil
}

func (r *replica) leave(g *gateway.Gateway) {
	g.Leave()
	r.ring.Leave()
	time.Sleep(r.o.ShutdownDelay)
}
