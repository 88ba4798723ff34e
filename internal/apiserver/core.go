package apiserver

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/conversion"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/validation/field"
	genericregistry "k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	generic "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/options"
	apistorage "k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/names"

	"github.com/rouse-dev/rouse/internal/admission"
)

func builtinKinds() []*builtinKind { return slices.Concat(coreKinds, appsKinds) }

// builtinScheme knows the kinds under each of the versions. Giving it the internal version too,
// with the same Go types, leaves the server nothing to convert.
func builtinScheme(versions ...string) *runtime.Scheme {
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, corev1.SchemeGroupVersion)
	metav1.AddToGroupVersion(scheme, appsv1.SchemeGroupVersion)
	for _, version := range versions {
		scheme.AddKnownTypes(schema.GroupVersion{Version: version}, &corev1.PodLogOptions{})
		scheme.AddKnownTypes(schema.GroupVersion{Group: autoscalingv1.GroupName, Version: version}, &autoscalingv1.Scale{})
		for _, k := range builtinKinds() {
			scheme.AddKnownTypes(schema.GroupVersion{Group: k.group, Version: version}, k.empty, k.emptyList)
		}
	}
	return scheme
}

// installBuiltins has any where the scheme's signatures do.
func installBuiltins(api *generic.GenericAPIServer, storageEndpoint string, logs *podLogs) error {
	scheme := builtinScheme("v1", runtime.APIVersionInternal)
	scheme.AddTypeDefaultingFunc(&appsv1.Deployment{}, func(d any) { admission.DefaultDeployment(d.(*appsv1.Deployment)) })
	err := scheme.AddConversionFunc((*url.Values)(nil), (*corev1.PodLogOptions)(nil), func(from, to any, _ conversion.Scope) error {
		return parseLogOptions(*from.(*url.Values), to.(*corev1.PodLogOptions))
	})
	if err != nil {
		return err
	}
	core, coreErr := describeGroup(scheme, corev1.SchemeGroupVersion, coreKinds, storageEndpoint)
	apps, appsErr := describeGroup(scheme, appsv1.SchemeGroupVersion, appsKinds, storageEndpoint)
	if err := errors.Join(coreErr, appsErr); err != nil {
		return err
	}
	core.VersionedResourcesStorageMap["v1"]["pods/log"] = logs
	addDeploymentParts(apps.VersionedResourcesStorageMap["v1"])
	return errors.Join(api.InstallLegacyAPIGroup(generic.DefaultLegacyAPIPrefix, core), api.InstallAPIGroup(apps))
}

func describeGroup(scheme *runtime.Scheme, version schema.GroupVersion, kinds []*builtinKind, storageEndpoint string) (*generic.APIGroupInfo, error) {
	if err := scheme.SetVersionPriority(version); err != nil {
		return nil, err
	}
	etcd := etcdOptions(storageEndpoint, storageCodec(scheme, version))
	getter := etcd.CreateRESTOptionsGetter(&options.SimpleStorageFactory{StorageConfig: etcd.StorageConfig}, nil)
	resources := map[string]rest.Storage{}
	for _, k := range kinds {
		store := k.store(scheme)
		if err := store.CompleteWithOptions(&genericregistry.StoreOptions{RESTOptions: withBookmarks{getter}, AttrFunc: k.attributes}); err != nil {
			return nil, err
		}
		if err := scheme.AddFieldLabelConversionFunc(version.WithKind(k.name), k.checkSelector); err != nil {
			return nil, err
		}
		resources[k.plural()] = &resource{Store: store, kind: k}
	}
	group := generic.NewDefaultAPIGroupInfo(version.Group, scheme, runtime.NewParameterCodec(scheme), serializer.NewCodecFactory(scheme))
	group.VersionedResourcesStorageMap[version.Version] = resources
	return &group, nil
}

// resource adds a kind's other names to its store.
type resource struct {
	*registry.Store
	kind *builtinKind
}

func (r *resource) ShortNames() []string { return r.kind.shortNames }
func (r *resource) Categories() []string { return r.kind.categories }

func (k *builtinKind) plural() string { return strings.ToLower(k.name) + "s" }

func (k *builtinKind) store(scheme *runtime.Scheme) *registry.Store {
	s := strategy{ObjectTyper: scheme, NameGenerator: names.SimpleNameGenerator, kind: k}
	store := &registry.Store{
		NewFunc:                   k.empty.DeepCopyObject,
		NewListFunc:               k.emptyList.DeepCopyObject,
		DefaultQualifiedResource:  schema.GroupResource{Group: k.group, Resource: k.plural()},
		SingularQualifiedResource: schema.GroupResource{Group: k.group, Resource: strings.ToLower(k.name)},
		CreateStrategy:            s, UpdateStrategy: s, DeleteStrategy: s,
		TableConvertor: k,
		PredicateFunc: func(label labels.Selector, field fields.Selector) apistorage.SelectionPredicate {
			return apistorage.SelectionPredicate{Label: label, Field: field, GetAttrs: k.attributes}
		},
	}
	if k.lifetime > 0 {
		store.TTLFunc = func(runtime.Object, uint64, bool) (uint64, error) { return uint64(k.lifetime.Seconds()), nil }
	}
	return store
}

// attributes are what selectors can match.
func (k *builtinKind) attributes(object runtime.Object) (labels.Set, fields.Set, error) {
	m, err := meta.Accessor(object)
	if err != nil {
		return nil, nil, err
	}
	set := fields.Set{"metadata.name": m.GetName(), "metadata.namespace": m.GetNamespace()}
	if k.fields != nil {
		set = genericregistry.MergeFieldsSets(set, k.fields(object))
	}
	return m.GetLabels(), set, nil
}

func (k *builtinKind) checkSelector(label, value string) (string, string, error) {
	_, known, err := k.attributes(k.empty)
	if err == nil && !known.Has(label) {
		err = fmt.Errorf("%s cannot be selected by %s", k.plural(), label)
	}
	return label, value, err
}

// strategy leaves validation to admission, where rouse lint shares it.
type strategy struct {
	runtime.ObjectTyper
	names.NameGenerator
	kind *builtinKind
}

func (s strategy) NamespaceScoped() bool { return !s.kind.clusterScoped }

func (s strategy) PrepareForCreate(ctx context.Context, object runtime.Object) {
	s.PrepareForUpdate(ctx, object, nil)
}

func (s strategy) PrepareForUpdate(_ context.Context, object, old runtime.Object) {
	if s.kind.prepare != nil {
		s.kind.prepare(object)
	} else if s.kind.change != nil {
		s.kind.change(object, old)
	}
}

func (strategy) Validate(context.Context, runtime.Object) field.ErrorList              { return nil }
func (strategy) ValidateUpdate(_ context.Context, _, _ runtime.Object) field.ErrorList { return nil }
func (strategy) WarningsOnCreate(context.Context, runtime.Object) []string             { return nil }
func (strategy) WarningsOnUpdate(_ context.Context, _, _ runtime.Object) []string      { return nil }
func (strategy) Canonicalize(runtime.Object)                                           {}
func (strategy) AllowCreateOnUpdate(context.Context) bool                              { return false }
func (strategy) AllowUnconditionalUpdate(context.Context) bool                         { return true }
