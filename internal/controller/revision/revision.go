// Package revision tells each revision's pool what it is for, and reports what the pool has seen.
package revision

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rouse-dev/rouse/api/serving"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/internal/controller"
	"github.com/rouse-dev/rouse/internal/pool"
	"github.com/rouse-dev/rouse/internal/verdict"
)

// Controller reconciles revisions.
type Controller struct {
	Fleet    *pool.Fleet
	Settings func() *serving.Settings
	// Deleted is told when a revision is gone.
	Deleted func(controller.Key)
	// Runs says whether a revision is this replica's.
	Runs func(context.Context, controller.Key) bool
	// Usage, if not nil, returns the floor that cpu or memory sets.
	Usage func(controller.Key) int
	// Judged, if not nil, is told of each verdict on a revision that had never been ready.
	Judged  func(works bool)
	Trigger controller.Trigger

	scaled   atomic.Bool // ScaledObjects are served
	troubles sync.Map    // controller.Key to the latest verdict.Event that has yet to be recorded
}

// Trouble has an Event recorded for a revision. Of several in quick succession, only the last is.
func (c *Controller) Trouble(key controller.Key, e verdict.Event) {
	c.troubles.Store(key, e)
	c.Trigger.Add(troubleDelay, key)
}

const (
	troubleDelay = 250 * time.Millisecond
	// settling is the pause while a pool that is changing hands has no facts to give.
	settling = 100 * time.Millisecond
)

// Register starts the controller with m.
func (c *Controller) Register(m *controller.Manager) error {
	// family is the revisions whose purpose depends on a Configuration, or on one another.
	family := func(ctx context.Context, namespace, configuration string) []controller.Key {
		config, err := controller.Read[v1.Configuration](ctx, m.Shell.Cache, controller.Key{Namespace: namespace, Name: configuration})
		if err != nil || config == nil {
			return nil // its own event is still to come
		}
		return []controller.Key{{Namespace: namespace, Name: verdict.NewestName(config)}, {Namespace: namespace, Name: config.Status.LatestReadyRevisionName}}
	}
	return controller.RegisterFor(m, "revision", 4, c.Runs, c.Reconcile, &c.Trigger, m.Again(&v1.RevisionList{}),
		controller.On(m, &v1.Revision{}, func(ctx context.Context, r *v1.Revision) []controller.Key {
			return append(controller.OwnKey(ctx, r), family(ctx, r.Namespace, r.Labels[serving.ConfigurationLabel])...)
		}),
		controller.On(m, &v1.Configuration{}, func(ctx context.Context, config *v1.Configuration) []controller.Key {
			return m.Keys(ctx, &v1.RevisionList{}, controller.ToOwner(config.UID).In(config.Namespace))
		}),
		controller.On(m, &v1.Route{}, func(ctx context.Context, r *v1.Route) (keys []controller.Key) {
			for _, target := range slices.Concat(r.Spec.Traffic, r.Status.Traffic) {
				keys = append(keys, controller.Key{Namespace: r.Namespace, Name: target.RevisionName})
				keys = append(keys, family(ctx, r.Namespace, target.ConfigurationName)...)
			}
			return keys
		}))
}

// Reconcile is the controller.
func (c *Controller) Reconcile(ctx context.Context, p *controller.Pass, key controller.Key) (time.Duration, error) {
	r, err := controller.Get[v1.Revision](ctx, p, key.Namespace, key.Name)
	if err != nil {
		return 0, err
	}
	if r == nil || r.DeletionTimestamp != nil {
		if c.Fleet.Configured(key, nil) {
			return 0, nil
		}
		return 0, p.Apply(func() {
			c.Fleet.Configure(key, nil, 0)
			c.troubles.Delete(key)
			c.Deleted(key)
		})
	}
	surroundings, err := survey(ctx, p, r)
	if err != nil {
		return 0, err
	}
	settings := c.Settings()
	// Admission has told of any mistake; what is left of the options is sound.
	options, _ := settings.RevisionOptions(nil, r.Annotations)
	intent := verdict.Intend(r, surroundings)
	spec := poolSpec(r, intent, options, settings)
	if spec.Policy.Triggered, err = c.floor(ctx, p.Cache, r, surroundings.Routes, intent); err != nil {
		return 0, err
	}
	if p.Follows() || !c.Fleet.Configured(key, spec) {
		if err := p.Apply(func() { c.Fleet.Configure(key, spec, verdict.Waited(r)) }); err != nil {
			return 0, err
		}
	}
	facts := c.Fleet.Facts(key)
	if p.Follows() {
		return 0, nil
	} else if facts.Settling {
		return settling, nil
	}
	patience := verdict.Patience{ProgressDeadline: options.ProgressDeadline, CrashWindow: settings.Limits.CrashWindow}
	status, again := verdict.Revision(r, intent, facts, patience, p.Now())
	verdict.Pin(&status, r, c.Fleet.Images(key))
	was, is, unproven := r.Status.Condition(v1.Ready), status.Condition(v1.Ready), !verdict.WasEverReady(r)
	if err := controller.SetStatus(ctx, p, r, &r.Status, &r.Status.Status, status); err != nil {
		return 0, err
	}
	if unproven && is.Status != was.Status && (is.IsTrue() || is.IsFalse()) && c.Judged != nil {
		c.Judged(is.IsTrue())
	}
	if e, pending := c.troubles.Load(key); pending {
		if err := p.Tell(ctx, r, e.(verdict.Event)); err != nil {
			return 0, err
		}
		c.troubles.CompareAndDelete(key, e)
	}
	return again, label(ctx, p, r, intent)
}

func survey(ctx context.Context, p *controller.Pass, r *v1.Revision) (s verdict.Surroundings, err error) {
	if s.Routes, err = controller.RoutesTo(ctx, p.Cache, r); err != nil {
		return s, err
	}
	config, err := controller.Get[v1.Configuration](ctx, p, r.Namespace, r.Labels[serving.ConfigurationLabel])
	if config == nil || !metav1.IsControlledBy(r, config) {
		return s, err
	}
	s.Configuration = config
	// Only a failed revision's purpose depends on another's health.
	if r.Status.Condition(v1.Ready).IsFalse() {
		s.LatestReady, err = controller.Get[v1.Revision](ctx, p, r.Namespace, config.Status.LatestReadyRevisionName)
	}
	return s, err
}

// label keeps the metadata that says whether a revision is routed to.
func label(ctx context.Context, p *controller.Pass, r *v1.Revision, intent verdict.Intent) error {
	state, routes := intent.RoutingState()
	was := r.Labels[serving.RoutingStateLabel]
	if state == was && routes == r.Annotations[serving.RoutesAnnotation] || was == serving.RoutingPending && routes == "" && intent.Proving {
		return nil
	}
	r.Labels = controller.With(r.Labels, map[string]string{serving.RoutingStateLabel: state})
	r.Annotations = controller.With(r.Annotations, map[string]string{serving.RoutesAnnotation: routes})
	if state != was {
		r.Annotations[serving.RoutingStateModifiedAnnotation] = p.Now().UTC().Format(time.RFC3339)
	}
	return p.Update(ctx, r)
}
