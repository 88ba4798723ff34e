// Package pod runs instances as Pods, each owned by its Revision.
package pod

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/serving"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/internal/informer"
	"github.com/rouse-dev/rouse/internal/runtime"
)

const requestTimeout = 10 * time.Second

// Options configure a Runtime.
type Options struct {
	// Client must not read from a cache.
	Client   client.Client
	Settings func() *serving.Settings
	Log      *slog.Logger
	// Orphaned is called, under no lock, when a revision has a Pod that Adopt would return.
	Orphaned func(revision types.NamespacedName)
}

// Runtime implements runtime.Keeper.
type Runtime struct {
	Options
	lookups runtime.Lookups

	mu        sync.Mutex
	pods      map[types.UID]map[string]*corev1.Pod // by revision and name
	instances map[types.NamespacedName]*instance
}

// New returns a runtime that knows of no Pod until it is told to Watch.
func New(o Options) *Runtime {
	return &Runtime{Options: o, pods: map[types.UID]map[string]*corev1.Pod{}, instances: map[types.NamespacedName]*instance{}}
}

// Watch follows the Pods, with no queue between, and returns once it has seen all that exist.
func (r *Runtime) Watch(ctx context.Context, pods cache.Informer) error {
	registration, err := informer.Follow(pods, func(old, next *corev1.Pod) { r.saw(cmp.Or(next, old), next == nil) })
	if err == nil && !toolscache.WaitForCacheSync(ctx.Done(), registration.HasSynced) {
		err = ctx.Err()
	}
	return err
}

// RevisionOf returns the reference to the Revision that controls an object, or nil.
func RevisionOf(object metav1.Object) *metav1.OwnerReference {
	if owner := metav1.GetControllerOf(object); owner != nil && owner.Kind == "Revision" && owner.APIVersion == v1.GroupVersion.String() {
		return owner
	}
	return nil
}

func (r *Runtime) saw(pod *corev1.Pod, gone bool) {
	owner := RevisionOf(pod)
	if owner == nil {
		return
	}
	r.mu.Lock()
	if r.pods[owner.UID] == nil {
		r.pods[owner.UID] = map[string]*corev1.Pod{}
	}
	if r.pods[owner.UID][pod.Name] = pod; gone || pod.DeletionTimestamp != nil {
		if delete(r.pods[owner.UID], pod.Name); len(r.pods[owner.UID]) == 0 {
			delete(r.pods, owner.UID)
		}
	}
	in := r.instances[client.ObjectKeyFromObject(pod)]
	r.mu.Unlock()
	if in != nil {
		in.observe(pod, gone)
	} else if !gone && pod.DeletionTimestamp == nil {
		r.Orphaned(types.NamespacedName{Namespace: pod.Namespace, Name: owner.Name})
	}
}

// Adopt implements runtime.Keeper.
func (r *Runtime) Adopt(t *runtime.Template) (adopted []runtime.Supervised) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, pod := range r.pods[t.UID] {
		if r.instances[client.ObjectKeyFromObject(pod)] == nil && pod.Namespace == t.Revision.Namespace {
			in := r.track(t, name)
			in.observe(pod, false)
			adopted = append(adopted, in)
		}
	}
	return adopted
}

// track needs the lock.
func (r *Runtime) track(t *runtime.Template, name string) *instance {
	in := newInstance(r, t, name)
	r.instances[in.key] = in
	return in
}

// untrack offers the Pod for adoption, if it is still there.
func (r *Runtime) untrack(in *instance) {
	r.mu.Lock()
	delete(r.instances, in.key)
	exists := r.pods[in.template.UID][in.key.Name] != nil
	r.mu.Unlock()
	if exists {
		r.Orphaned(in.template.Revision)
	}
}

// Start implements runtime.Runtime.
func (r *Runtime) Start(ctx context.Context, t *runtime.Template, name string, _ func(string)) (runtime.Instance, error) {
	// Admission refuses both, but an object may have been stored while that was not installed.
	if t.Spec.IsProcess() {
		return nil, &runtime.Impossible{Reason: runtime.RuntimeUnavailable, Message: "a cluster runs no host processes; give an image, and remove runtimeClassName"}
	} else if t.Spec.ServingContainer() == nil {
		return nil, &runtime.Impossible{Reason: runtime.InvalidSpec, Message: "no container takes requests; declare a port on one"}
	}
	settings := &r.Settings().Deployment
	pod := manifest(t, name, r.images(t, settings), settings)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	r.mu.Lock()
	in := r.track(t, name)
	r.mu.Unlock()
	// Once begun, the request is seen through: the caller can stop an instance only if it knows of it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	if err := r.Client.Create(ctx, pod); err != nil {
		go r.untrack(in)
		return nil, refusal(err, name, t)
	}
	return in, nil
}

// refusal leaves out the Pod's own name, or the message would be new at every try.
func refusal(err error, name string, t *runtime.Template) error {
	message := "its Pod cannot be made: " + strings.TrimSuffix(strings.ReplaceAll(err.Error(), name, runtime.AllInstances(t.Revision.Name)), ".")
	// A policy that can be changed may answer Invalid too, but names no field.
	if cause, named := apierrors.StatusCause(err, metav1.CauseTypeFieldValueInvalid); named && cause.Field != "" {
		return &runtime.Impossible{Reason: runtime.InvalidSpec, Message: message}
	}
	return errors.New(message)
}
