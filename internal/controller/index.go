package controller

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	"github.com/rouse-dev/rouse/api/serving"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/api/serving/v1beta1"
	"github.com/rouse-dev/rouse/internal/verdict"
)

// Kind is one of the kinds that are cached.
type Kind struct {
	Object client.Object
	List   client.ObjectList
}

// Kinds returns the namespaced kinds that can own or be owned, owners first.
func Kinds() []Kind {
	return []Kind{
		{&v1.Service{}, &v1.ServiceList{}},
		{&v1beta1.DomainMapping{}, &v1beta1.DomainMappingList{}},
		{&v1.Route{}, &v1.RouteList{}},
		{&v1.Configuration{}, &v1.ConfigurationList{}},
		{&v1.Revision{}, &v1.RevisionList{}},
		{&v1alpha1.ScaledObject{}, &v1alpha1.ScaledObjectList{}},
		{&v1alpha1.TriggerAuthentication{}, &v1alpha1.TriggerAuthenticationList{}},
		{&appsv1.Deployment{}, &appsv1.DeploymentList{}},
		{&appsv1.ReplicaSet{}, &appsv1.ReplicaSetList{}},
		{&corev1.Pod{}, &corev1.PodList{}},
		{&corev1.ConfigMap{}, &corev1.ConfigMapList{}},
		{&corev1.Secret{}, &corev1.SecretList{}},
		{&corev1.PersistentVolumeClaim{}, &corev1.PersistentVolumeClaimList{}},
	}
}

// ReferenceIndex is the one index of the cache. It finds the objects that refer to something.
const ReferenceIndex = "references"

// Reference is a value of that index.
type Reference string

// ToOwner is a reference to an owner.
func ToOwner(uid types.UID) Reference { return Reference("owner/" + uid) }

// ToRevision is a reference to a revision.
func ToRevision(name string) Reference { return Reference("revision/" + name) }

// ToConfiguration is a reference to a Configuration.
func ToConfiguration(name string) Reference { return Reference("configuration/" + name) }

// ToRoute is a reference to a Route.
func ToRoute(name string) Reference { return Reference("route/" + name) }

// ToSecret is a reference to a Secret.
func ToSecret(name string) Reference { return Reference("secret/" + name) }

// ToTarget is a reference to what is scaled.
func ToTarget(kind schema.GroupKind, name string) Reference {
	return Reference("target/" + kind.String() + "/" + name)
}

// ToAuthentication is a reference to a TriggerAuthentication, or to the cluster's.
func ToAuthentication(cluster bool, name string) Reference {
	return Reference(fmt.Sprint("authentication/", cluster, "/", name))
}

// In selects, in a List of the cache, the objects of a namespace that have the reference.
func (r Reference) In(namespace string) client.ListOption {
	options := &client.ListOptions{Namespace: namespace}
	client.MatchingFields{ReferenceIndex: string(r)}.ApplyToList(options)
	return options
}

// References computes the index.
func References(object client.Object) []string {
	var all []string
	add := func(r Reference) { all = append(all, string(r)) }
	for _, owner := range object.GetOwnerReferences() {
		add(ToOwner(owner.UID))
	}
	authentications := func(triggers []v1alpha1.Trigger) {
		for _, t := range triggers {
			if ref := t.AuthenticationRef; ref != nil {
				add(ToAuthentication(ref.IsCluster(), ref.Name))
			}
		}
	}
	switch o := object.(type) {
	case *v1alpha1.ScaledObject:
		add(ToTarget(o.Spec.ScaleTargetRef.GroupVersionKind().GroupKind(), o.Spec.ScaleTargetRef.Name))
		authentications(o.Spec.Triggers)
	case *unstructured.Unstructured:
		if job, _ := ScaledJob(o); job != nil {
			authentications(job.Spec.Triggers)
		}
	case *autoscalingv1.HorizontalPodAutoscaler:
		target := o.Spec.ScaleTargetRef
		add(ToTarget(schema.FromAPIVersionAndKind(target.APIVersion, target.Kind).GroupKind(), target.Name))
	case *v1.Route:
		for _, target := range slices.Concat(o.Spec.Traffic, o.Status.Traffic) {
			if target.RevisionName != "" {
				add(ToRevision(target.RevisionName))
			} else {
				add(ToConfiguration(target.ConfigurationName))
			}
		}
	case *v1.Configuration:
		add(ToRevision(verdict.NewestName(o)))
	case *v1beta1.DomainMapping:
		add(ToRoute(o.Spec.Ref.Name))
		if o.Spec.TLS != nil {
			add(ToSecret(o.Spec.TLS.SecretName))
		}
	}
	return all
}

// RawScaledJobs returns an empty ScaledJob and an empty list, in the form in which they are cached.
// No schema describes a jobTargetRef, so a stored one may not fit its Go type, and that would stop an informer.
func RawScaledJobs() (*unstructured.Unstructured, *unstructured.UnstructuredList) {
	object, list := &unstructured.Unstructured{}, &unstructured.UnstructuredList{}
	object.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("ScaledJob"))
	list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("ScaledJobList"))
	return object, list
}

// ScaledJob decodes one.
func ScaledJob(raw *unstructured.Unstructured) (*v1alpha1.ScaledJob, error) {
	job := &v1alpha1.ScaledJob{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, job); err != nil {
		return nil, err
	}
	return job, nil
}

// RoutesTo returns the cached Routes that refer to a revision or to its Configuration.
func RoutesTo(ctx context.Context, cache client.Reader, r *v1.Revision) ([]v1.Route, error) {
	var direct, indirect v1.RouteList
	if err := cache.List(ctx, &direct, ToRevision(r.Name).In(r.Namespace)); err != nil {
		return nil, err
	}
	err := cache.List(ctx, &indirect, ToConfiguration(r.Labels[serving.ConfigurationLabel]).In(r.Namespace))
	return append(direct.Items, slices.DeleteFunc(indirect.Items, func(route v1.Route) bool {
		return slices.ContainsFunc(direct.Items, func(other v1.Route) bool { return other.Name == route.Name })
	})...), err
}
