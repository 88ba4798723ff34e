package revision

import (
	"context"
	"time"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	"github.com/rouse-dev/rouse/api/serving"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/internal/controller"
	"github.com/rouse-dev/rouse/internal/verdict"
)

// FollowScaledObjects has revisions take a floor from the ScaledObject of their Service. Its status carries
// the count, so that it reaches whichever replica runs each revision, and outlasts a restart.
func (c *Controller) FollowScaledObjects(m *controller.Manager) error {
	c.scaled.Store(true)
	nothing := func(context.Context, *controller.Pass, controller.Key) (time.Duration, error) { return 0, nil }
	return controller.Register(m, "floor", 1, nothing, controller.On(m, &v1alpha1.ScaledObject{}, func(ctx context.Context, so *v1alpha1.ScaledObject) []controller.Key {
		if ref := &so.Spec.ScaleTargetRef; ref.Is(v1alpha1.KnativeService, ref.Name) {
			c.Trigger.Add(0, m.Keys(ctx, &v1.RevisionList{}, client.InNamespace(so.Namespace), client.MatchingLabels{serving.ServiceLabel: ref.Name})...)
		}
		return nil
	}))
}

// floor is the fewest instances that anything but its requests asks of a revision.
func (c *Controller) floor(ctx context.Context, cache client.Reader, r *v1.Revision, routes []v1.Route, intent verdict.Intent) (floor int, _ error) {
	if c.Usage != nil {
		floor = c.Usage(client.ObjectKeyFromObject(r))
	}
	service := r.Labels[serving.ServiceLabel]
	if !c.scaled.Load() || service == "" {
		return floor, nil
	}
	var scalers v1alpha1.ScaledObjectList
	err := cache.List(ctx, &scalers, controller.ToTarget(v1alpha1.KnativeService, service).In(r.Namespace))
	for _, so := range scalers.Items {
		for i := range routes {
			if routes[i].Name == service && so.DeletionTimestamp == nil {
				floor = max(floor, (int(ptr.Deref(so.Status.DesiredReplicas, 0))*share(&routes[i], r.Name, intent.Incoming)+99)/100)
			}
		}
	}
	return floor, err
}

// share is the percentage of a Route's traffic that a revision has or, if it is incoming, is about to.
func share(route *v1.Route, revision string, incoming bool) int {
	asked := 0
	for _, t := range route.Spec.Traffic {
		if incoming && (t.RevisionName == revision || t.RevisionName == "") {
			asked += t.Share()
		}
	}
	return max(asked, verdict.Shares(route.Status.Traffic)[revision])
}
