package controller

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// Manager runs reconcilers, none before Restored is closed.
type Manager struct {
	manager.Manager
	Shell    *Shell
	Restored chan struct{}
	// Leads says whether this replica is the one to write.
	Leads func() bool

	mu      sync.Mutex // the KEDA half may start late
	reviews []func(context.Context)
}

// Again is the source of all keys of a kind, at each call of ReconcileAll.
func (m *Manager) Again(kind client.ObjectList) source.TypedSource[Key] {
	trigger := &Trigger{}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reviews = append(m.reviews, func(ctx context.Context) { trigger.Add(0, m.Keys(ctx, kind.DeepCopyObject().(client.ObjectList))...) })
	return trigger
}

// ReconcileAll is for a change that may bear on any object: of the settings, or of this replica's duties.
func (m *Manager) ReconcileAll(ctx context.Context) {
	m.mu.Lock()
	reviews := m.reviews
	m.mu.Unlock()
	for _, review := range reviews {
		review(ctx)
	}
}

// Register runs r for each key that the sources give, on so many keys at once. Only the leader's passes write.
func Register[K comparable](m *Manager, name string, workers int, r Reconciler[K], sources ...source.TypedSource[K]) error {
	return RegisterFor(m, name, workers, func(context.Context, K) bool { return m.Leads() }, r, sources...)
}

// RegisterFor is Register for a controller whose keys are shared out. duty says whether one is this replica's.
func RegisterFor[K comparable](m *Manager, name string, workers int, duty func(context.Context, K) bool, r Reconciler[K], sources ...source.TypedSource[K]) error {
	c, err := controller.NewTyped(name, m, controller.TypedOptions[K]{
		MaxConcurrentReconciles: workers,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[K](10*time.Millisecond, 5*time.Second),
		Reconciler: reconcile.TypedFunc[K](func(ctx context.Context, key K) (reconcile.Result, error) {
			select {
			case <-m.Restored:
			case <-ctx.Done():
				return reconcile.Result{}, nil
			}
			run := Follow[K]
			if duty(ctx, key) {
				run = Reconcile[K]
			}
			again, err := run(ctx, m.Shell, r, key)
			if err != nil && ctx.Err() == nil {
				m.Shell.Log.Error("cannot reconcile; trying again", name, key, "error", err)
				return reconcile.Result{}, err
			}
			return reconcile.Result{RequeueAfter: again}, nil
		}),
	})
	for _, s := range sources {
		if err == nil {
			err = c.Watch(s)
		}
	}
	return err
}

// On is the source of the keys that a change to an object bears on, as the object was and as it is.
func On[O client.Object, K comparable](m *Manager, kind O, keys func(context.Context, O) []K) source.TypedSource[K] {
	return source.TypedKind(m.GetCache(), kind, handler.TypedEnqueueRequestsFromMapFunc(keys))
}

// OwnKey is for On: a change bears on the key of the object's own name.
func OwnKey[O client.Object](_ context.Context, object O) []Key {
	return []Key{client.ObjectKeyFromObject(object)}
}

// Keys lists the keys of cached objects, for On.
func (m *Manager) Keys(ctx context.Context, list client.ObjectList, options ...client.ListOption) (keys []Key) {
	err := m.Shell.Cache.List(ctx, list, append(options, client.UnsafeDisableDeepCopy)...)
	if err == nil {
		err = meta.EachListItem(list, func(item runtime.Object) error {
			keys = append(keys, client.ObjectKeyFromObject(item.(client.Object)))
			return nil
		})
	}
	if err != nil && ctx.Err() == nil {
		m.Shell.Log.Error("cannot list objects", "error", err)
	}
	return keys
}
