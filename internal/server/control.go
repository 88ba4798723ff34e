package server

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	managerconfig "sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/controller"
	"github.com/rouse-dev/rouse/internal/controller/configuration"
	"github.com/rouse-dev/rouse/internal/controller/deployment"
	"github.com/rouse-dev/rouse/internal/controller/domainmapping"
	"github.com/rouse-dev/rouse/internal/controller/edge"
	"github.com/rouse-dev/rouse/internal/controller/pod"
	"github.com/rouse-dev/rouse/internal/controller/revision"
	"github.com/rouse-dev/rouse/internal/controller/route"
	"github.com/rouse-dev/rouse/internal/controller/scaledobject"
	"github.com/rouse-dev/rouse/internal/controller/service"
	"github.com/rouse-dev/rouse/internal/controller/settings"
	"github.com/rouse-dev/rouse/internal/gateway"
	"github.com/rouse-dev/rouse/internal/pool"
	"github.com/rouse-dev/rouse/internal/runtime"
	"github.com/rouse-dev/rouse/internal/telemetry"
	"github.com/rouse-dev/rouse/internal/verdict"
)

// afterWake holds back the writes that only show a wake, so that they take no processor time from it.
const afterWake = 25 * time.Millisecond

// tidyAfter is how long after the last change of an instance the memory that the work took is given
// back. Left alone, the runtime would keep it for minutes.
const tidyAfter = 5 * time.Second

// control is the controllers, and the pools and routes that they run.
type control struct {
	manager *controller.Manager
	fleet   *pool.Fleet
	edge    *edge.Edge
	metrics *telemetry.Metrics

	settings       *settings.Controller
	configurations configuration.Controller
	revisions      revision.Controller
	routes         route.Controller
	mappings       domainmapping.Controller
	// serves holds unless the Serving half is off. scaling is nil while the KEDA half is.
	serves  bool
	scaling atomic.Pointer[scaledobject.Controller]
	// For one machine; else nil.
	pods          *pod.Controller
	deployments   *deployment.Controller
	limitsChanged func(serving.Limits)

	tidy *time.Timer
}

// newControl is followed by setFleet, and then by the registering of controllers.
func (s *Server) newControl(config *rest.Config, caching cache.Options, onCluster bool) (*control, error) {
	caching.DefaultTransform = cache.TransformStripManagedFields()
	m, err := manager.New(config, manager.Options{
		Scheme: controller.NewScheme(), Metrics: metricsserver.Options{BindAddress: "0"}, Cache: caching,
		Controller: managerconfig.Controller{SkipNameValidation: new(true)}, // a restore starts them again
	})
	if err != nil {
		return nil, err
	}
	live, err := client.New(config, client.Options{Scheme: m.GetScheme(), Mapper: m.GetRESTMapper(), HTTPClient: m.GetHTTPClient()})
	shell := &controller.Shell{Cache: m.GetCache(), Live: live, Log: s.options.Log, Now: time.Now}
	return &control{
		manager:  &controller.Manager{Manager: m, Shell: shell, Restored: make(chan struct{})},
		settings: settings.New(onCluster), metrics: s.telemetry.Metrics, tidy: time.AfterFunc(tidyAfter, debug.FreeOSMemory),
	}, err
}

func index(ctx context.Context, m *controller.Manager, kinds ...client.Object) (err error) {
	for _, kind := range kinds {
		err = errors.Join(err, m.GetFieldIndexer().IndexField(ctx, kind, controller.ReferenceIndex, controller.References))
	}
	return err
}

func (c *control) setFleet(o pool.Options) {
	current := c.settings.Current
	o.Observer, o.Log, o.Limits = c, c.manager.Shell.Log, current().Limits
	c.fleet = pool.NewFleet(o)
	c.edge = &edge.Edge{Table: gateway.NewTable(c.fleet, c.promoted), Certificates: &gateway.Certificates{}, Settings: current}
	c.configurations.Settings = current
	c.revisions.Fleet, c.revisions.Settings, c.revisions.Judged = c.fleet, current, c.metrics.Rollouts("Revision")
	c.routes.Edge, c.mappings.Edge = c.edge, c.edge
	c.settings.Changed = func(ctx context.Context, next *serving.Settings) {
		if c.fleet.SetLimits(next.Limits); c.limitsChanged != nil {
			c.limitsChanged(next.Limits)
		}
		c.manager.ReconcileAll(ctx)
	}
}

func (c *control) registerServing() error {
	m := c.manager
	c.serves = true
	return errors.Join(service.Register(m), c.configurations.Register(m), c.revisions.Register(m), c.routes.Register(m), c.mappings.Register(m))
}

// runControl starts the controllers, and returns once the pools and routes are as stored.
func (s *Server) runControl(starting context.Context) error {
	c := s.control
	running, cancel := context.WithCancel(context.WithoutCancel(starting))
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		s.fail("the controller manager", c.manager.Start(running))
	}()
	s.onStop(func() {
		// The controllers stop first: that instances end now says nothing about their revisions.
		cancel()
		<-stopped
		_ = c.fleet.Close(s.draining) // Stop tells of a timeout
	})
	if !c.manager.GetCache().WaitForCacheSync(starting) {
		return starting.Err()
	}
	if err := c.restore(starting); err != nil {
		return fmt.Errorf("taking up the stored Services: %w", err)
	}
	close(c.manager.Restored)
	return nil
}

// RevisionChanged implements pool.Observer.
func (c *control) RevisionChanged(revision types.NamespacedName, urgent bool) {
	delay := afterWake
	if urgent {
		delay = 0
	}
	if name, isWorker := runtime.DeploymentOf(revision.Name); isWorker {
		c.deployments.Trigger.Add(delay, controller.Key{Namespace: revision.Namespace, Name: name})
	} else {
		c.revisions.Trigger.Add(delay, revision)
	}
}

// Trouble implements pool.Observer. A Deployment tells of its own in its conditions.
func (c *control) Trouble(revision types.NamespacedName, e verdict.Event) {
	if _, isWorker := runtime.DeploymentOf(revision.Name); !isWorker {
		c.revisions.Trouble(revision, e)
	}
}

// Woke implements pool.Observer. A worker belongs to no Service.
func (c *control) Woke(revision pool.Name, took time.Duration) {
	if revision.Service != "" {
		c.metrics.Woke(revision, took)
	}
}

// InstanceChanged implements pool.Observer.
func (c *control) InstanceChanged(namespace, name string) {
	if c.tidy.Reset(tidyAfter); c.pods == nil {
		return
	}
	c.pods.Trigger.Add(afterWake, controller.Key{Namespace: namespace, Name: name})
	set, _, _ := runtime.ParseInstanceName(name)
	if name, isWorker := runtime.DeploymentOf(set); isWorker {
		c.deployments.Trigger.Add(afterWake, controller.Key{Namespace: namespace, Name: name})
	}
}

func (c *control) promoted(owner gateway.Owner) {
	if owner.Kind == gateway.RouteKind {
		c.routes.Trigger.Add(0, owner.NamespacedName)
	} else {
		c.mappings.Trigger.Add(0, owner.NamespacedName)
	}
}
