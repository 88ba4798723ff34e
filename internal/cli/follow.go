package cli

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// longestOutage is how long a wait bears with a server that does not answer, as during its restart.
const longestOutage = 30 * time.Second

// follow calls see with each version of an object, or with nil once it is gone, until see is done.
func (s *session) follow(ctx context.Context, object client.Object, see func(*unstructured.Unstructured) (bool, error)) error {
	gvk, err := s.GroupVersionKindFor(object)
	if err != nil {
		return err
	}
	var verdictErr error
	visit := func(current *unstructured.Unstructured) (done bool) {
		if current != nil && current.GetUID() != object.GetUID() {
			current = nil
		}
		done, verdictErr = see(current)
		return done || verdictErr != nil
	}
	for answered := time.Now(); ; {
		list := kind{GroupVersionKind: gvk}.emptyList()
		options := []client.ListOption{client.InNamespace(object.GetNamespace()), client.MatchingFields{"metadata.name": object.GetName()}}
		if err = s.List(ctx, list, options...); err == nil {
			var current *unstructured.Unstructured
			if len(list.Items) > 0 {
				current = &list.Items[0]
			}
			if visit(current) || s.watchFrom(ctx, list, options, visit) {
				return verdictErr
			}
			answered = time.Now()
		} else if ctx.Err() == nil && !passing(err, answered) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// passing reports whether an error is worth waiting out.
func passing(err error, answered time.Time) bool {
	return time.Since(answered) <= longestOutage && !apierrors.IsUnauthorized(err) && !apierrors.IsForbidden(err)
}

// watchFrom reports whether visit is done. If not, the watch has ended, and listing again makes up for it.
func (s *session) watchFrom(ctx context.Context, list *unstructured.UnstructuredList, options []client.ListOption, visit func(*unstructured.Unstructured) bool) bool {
	from := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.GetResourceVersion()}}
	changes, err := s.Watch(ctx, list, append(options, from)...)
	if err != nil {
		return false
	}
	defer changes.Stop()
	for event := range changes.ResultChan() {
		current, ok := event.Object.(*unstructured.Unstructured)
		if !ok || event.Type == watch.Error {
			return false
		}
		if event.Type == watch.Deleted {
			current = nil
		}
		if visit(current) {
			return true
		}
	}
	return false
}
