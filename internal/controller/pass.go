// Package controller is the shell that the controllers, one a subpackage, have in common.
//
// A cache only says whether there is work to do. Each reconciler first runs against the cache, and
// is stopped at the first change that it would make. It then runs again with every Get answered as
// the API server would. So no verdict rests on a stale read, and an object at rest costs no request.
package controller

import (
	"context"
	"errors"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// Key names an object.
type Key = types.NamespacedName

// Reconciler brings about what one key calls for. It returns how soon it must run again
// if nothing happens, or 0.
type Reconciler[K comparable] func(ctx context.Context, p *Pass, key K) (time.Duration, error)

// Sooner returns the shorter of two such waits.
func Sooner(a, b time.Duration) time.Duration {
	if a <= 0 || b > 0 && b < a {
		return b
	}
	return a
}

// Shell is the way from reconcilers to the API server.
type Shell struct {
	Cache client.Reader
	// Live must not read from a cache.
	Live client.Client
	// Current, if not nil, holds for a resource version only while the store has none later of that object.
	Current func(version string) bool
	Log     *slog.Logger
	Now     func() time.Time
}

type mode int

const (
	looking   mode = iota // reads the cache, and changes nothing
	acting                // reads the API server
	following             // reads the cache, and changes only what is in memory
)

// errWork ends a pass that may not make the change that it has come to.
var errWork = errors.New("there is work to do")

// Pass is one run of a reconciler.
type Pass struct {
	*Shell
	mode mode
}

// soon is the wait after losing a race to another writer.
const soon = 5 * time.Millisecond

// Reconcile runs a reconciler as the package describes.
func Reconcile[K comparable](ctx context.Context, s *Shell, r Reconciler[K], key K) (time.Duration, error) {
	again, err := r(ctx, &Pass{s, looking}, key)
	if errors.Is(err, errWork) {
		again, err = r(ctx, &Pass{s, acting}, key)
	}
	switch {
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		return soon, nil
	case apierrors.IsNotFound(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return 0, nil // it is being deleted, and that will be heard of
	}
	return again, err
}

// Follow keeps what a reconciler has in memory in line with the cache, and writes nothing.
// It is for start-up, and for the objects that are another replica's duty.
func Follow[K comparable](ctx context.Context, s *Shell, r Reconciler[K], key K) (time.Duration, error) {
	again, err := r(ctx, &Pass{s, following}, key)
	if errors.Is(err, errWork) || apierrors.IsNotFound(err) {
		return 0, nil
	}
	return again, err
}

// Follows reports whether this pass is to take what is stored as it is, and decide nothing.
func (p *Pass) Follows() bool { return p.mode == following }

// Act lets a pass write from here on. It is for a reconciler whose memory must not see a pass twice.
// Each write of such a one must fail if what it was decided on has changed.
func (p *Pass) Act() { p.mode = acting }

// Object is a pointer to an API type.
type Object[T any] interface {
	*T
	client.Object
}

// Get returns an object, or nil if there is none.
func Get[T any, P Object[T]](ctx context.Context, p *Pass, namespace, name string) (P, error) {
	return Read[T, P](ctx, p.Reader(), Key{Namespace: namespace, Name: name})
}

// Read is Get from a reader of the caller's choice.
func Read[T any, P Object[T]](ctx context.Context, reader client.Reader, key Key) (P, error) {
	if key.Name == "" {
		return nil, nil
	}
	object := P(new(T))
	if err := reader.Get(ctx, key, object); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}

// Reader is what this pass gets objects from.
func (p *Pass) Reader() client.Reader {
	switch {
	case p.mode != acting:
		return p.Cache
	case p.Current != nil:
		return confirmed{p.Live, p.Shell}
	}
	return p.Live
}

// confirmed answers as the API server would, but spares it a request where the cache's copy is known to be current.
type confirmed struct {
	client.Reader
	shell *Shell
}

func (c confirmed) Get(ctx context.Context, key Key, object client.Object, options ...client.GetOption) error {
	if c.shell.Cache.Get(ctx, key, object, options...) == nil && c.shell.Current(object.GetResourceVersion()) {
		return nil
	}
	return c.Reader.Get(ctx, key, object, options...)
}

// Apply makes a change in memory.
func (p *Pass) Apply(change func()) error {
	if p.mode == looking {
		return errWork
	}
	change()
	return nil
}

// Write makes a change through the API server.
func (p *Pass) Write(change func(client.Client) error) error {
	if p.mode != acting {
		return errWork
	}
	return change(p.Live)
}

// Create stores a new object, and leaves in it what was stored.
func (p *Pass) Create(ctx context.Context, object client.Object) error {
	return p.Write(func(c client.Client) error { return c.Create(ctx, object) })
}

// Update replaces an object unless it has changed since it was read, and leaves in it what was stored.
func (p *Pass) Update(ctx context.Context, object client.Object) error {
	return p.Write(func(c client.Client) error { return c.Update(ctx, object) })
}

// Delete deletes an object, and never a later one of the same name.
func (p *Pass) Delete(ctx context.Context, object client.Object, options ...client.DeleteOption) error {
	return p.Write(func(c client.Client) error {
		return client.IgnoreNotFound(c.Delete(ctx, object, append(options, client.Preconditions{UID: new(object.GetUID())})...))
	})
}

// SetFinalizer adds or removes one with a patch, which leaves alone the fields that Rouse's types lack.
func (p *Pass) SetFinalizer(ctx context.Context, object client.Object, finalizer string, wanted bool) error {
	before, change := object.DeepCopyObject().(client.Object), controllerutil.RemoveFinalizer
	if wanted {
		change = controllerutil.AddFinalizer
	}
	if !change(object, finalizer) {
		return nil
	}
	return p.Write(func(c client.Client) error {
		return c.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	})
}

// Refused reports whether the API server has judged a write and will not have it, so that trying again is no use.
func Refused(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}
