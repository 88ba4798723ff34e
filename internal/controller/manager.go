package controller

import (
	"context"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/api/serving/v1beta1"
)

// NewScheme knows the kinds that Rouse uses.
func NewScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	for _, add := range []func(*runtime.Scheme) error{
		corev1.AddToScheme, v1.AddToScheme, v1beta1.AddToScheme, appsv1.AddToScheme, policyv1.AddToScheme,
		coordinationv1.AddToScheme, admissionv1.AddToScheme, apiextensionsv1.AddToScheme,
		v1alpha1.AddToScheme, batchv1.AddToScheme, autoscalingv1.AddToScheme, discoveryv1.AddToScheme, metricsv1.AddToScheme,
	} {
		utilruntime.Must(add(scheme))
	}
	return scheme
}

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

// Trigger is a source for events that do not come from the API server. The zero Trigger is ready for use.
type Trigger struct {
	mu    sync.Mutex
	queue workqueue.TypedRateLimitingInterface[Key]
	// early has the keys that came before its controller started. One may be of an object that has yet to be made.
	early sets.Set[Key]
}

// Start implements source.TypedSource.
func (t *Trigger) Start(_ context.Context, queue workqueue.TypedRateLimitingInterface[Key]) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key := range t.early {
		queue.Add(key)
	}
	t.queue, t.early = queue, nil
	return nil
}

// Add has keys reconciled within delay.
func (t *Trigger) Add(delay time.Duration, keys ...Key) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.queue == nil {
		if t.early == nil {
			t.early = sets.New[Key]()
		}
		t.early.Insert(keys...)
		return
	}
	for _, key := range keys {
		t.queue.AddAfter(key, delay)
	}
}
