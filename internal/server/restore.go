package server

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/serving"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/api/serving/v1beta1"
	"github.com/rouse-dev/rouse/internal/controller"
)

// restore rebuilds settings, pools and routes from what is stored, before any request is served.
func (c *control) restore(ctx context.Context) error {
	shell := c.manager.Shell
	var errs []error
	follow := func(r controller.Reconciler[controller.Key], key controller.Key) {
		_, err := controller.Follow(ctx, shell, r, key)
		errs = append(errs, err)
	}
	for _, name := range serving.SettingsNames() {
		follow(c.settings.Reconcile, controller.Key{Namespace: serving.SystemNamespace, Name: name})
	}
	if !c.serves {
		return errors.Join(errs...)
	}
	for _, key := range c.manager.Keys(ctx, &v1.RevisionList{}) {
		follow(c.revisions.Reconcile, key)
	}

	var routes v1.RouteList
	var mappings v1beta1.DomainMappingList
	errs = append(errs, shell.Cache.List(ctx, &routes), shell.Cache.List(ctx, &mappings))
	var claimants []claimant
	for i := range routes.Items {
		r := &routes.Items[i]
		claimants = append(claimants, claimant{r, rank(&r.Status.Status, r.Generation), c.routes.Reconcile})
	}
	for i := range mappings.Items {
		m := &mappings.Items[i]
		claimants = append(claimants, claimant{m, rank(&m.Status.Status, m.Generation), c.mappings.Reconcile})
	}
	slices.SortStableFunc(claimants, func(a, b claimant) int {
		return cmp.Or(a.rank-b.rank, a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time))
	})
	for _, next := range claimants {
		follow(next.reconcile, client.ObjectKeyFromObject(next))
	}
	return errors.Join(errs...)
}

// claimant is an object that claims hosts.
type claimant struct {
	client.Object
	rank      int
	reconcile controller.Reconciler[controller.Key]
}

// rank puts last those with claims that have not been judged, so that a restart moves no host to another owner.
func rank(status *v1.Status, generation int64) int {
	if status.ObservedGeneration != generation {
		return 1
	}
	return 0
}
