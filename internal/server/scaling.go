package server

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/rouse-dev/rouse/api/keda"
	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/controller/authentication"
	"github.com/rouse-dev/rouse/internal/controller/scaledobject"
	"github.com/rouse-dev/rouse/internal/runtime"
	"github.com/rouse-dev/rouse/internal/trigger"
)

// newPoller's polls last until the server stops.
func (s *Server) newPoller(from runtime.Sources) *trigger.Poller {
	lifetime, end := context.WithCancel(context.Background())
	s.onStop(end)
	shell := s.control.manager.Shell
	return &trigger.Poller{Cache: shell.Cache, Live: shell.Live, Sources: from, Settings: s.control.settings.Current, Lifetime: lifetime}
}

// registerScaling starts what the KEDA half has on one machine and on a cluster alike. It completes objects.
func (c *control) registerScaling(objects *scaledobject.Controller, leads func() bool) error {
	m := c.manager
	// The main cache selects other Deployments, and keeps nothing of who owns a field.
	targets, err := cache.New(m.GetConfig(), cache.Options{
		HTTPClient: m.GetHTTPClient(), Scheme: m.GetScheme(), Mapper: m.GetRESTMapper(),
		DefaultLabelSelector: labelled(keda.ScaledByLabel), DefaultTransform: scaledobject.Trim, DefaultWatchErrorHandler: logWatchErrors(m.Shell.Log),
	})
	if err != nil {
		return err
	}
	objects.Targets, objects.Settings, objects.Judged = targets, c.settings.Current, c.metrics.Rollouts("ScaledObject")
	if objects.Serving {
		err = c.revisions.FollowScaledObjects(m)
	}
	return errors.Join(err, m.Add(targets), objects.Register(m), authentication.Register(m, leads, objects.OnCluster))
}

// gate implements admission.Gate. It has nothing to say while the KEDA half is not running.
func (c *control) gate(ctx context.Context, object, old *unstructured.Unstructured, dryRun bool) serving.Findings {
	if objects := c.scaling.Load(); objects != nil {
		return objects.Gate(ctx, object, old, dryRun)
	}
	return nil
}
