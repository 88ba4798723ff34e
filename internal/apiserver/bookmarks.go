package apiserver

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/registry/generic"
	apistorage "k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/client-go/tools/cache"
)

// withBookmarks has watches send bookmarks, which is otherwise the work of the watch cache. With none, the watch of
// a quiet kind is renewed from long ago, and kine then reads every write since, of every kind, into memory.
type withBookmarks struct{ generic.RESTOptionsGetter }

func (g withBookmarks) GetRESTOptions(resource schema.GroupResource, example runtime.Object) (generic.RESTOptions, error) {
	options, err := g.RESTOptionsGetter.GetRESTOptions(resource, example)
	open := options.Decorator
	options.Decorator = func(config *storagebackend.ConfigForResource, prefix string, key func(runtime.Object) (string, error), empty, emptyList func() runtime.Object,
		attributes apistorage.AttrFunc, triggers apistorage.IndexerFuncs, indexers *cache.Indexers) (apistorage.Interface, factory.DestroyFunc, error) {
		store, destroy, err := open(config, prefix, key, empty, emptyList, attributes, triggers, indexers)
		return bookmarking{store}, destroy, err
	}
	return options, err
}

type bookmarking struct{ apistorage.Interface }

func (b bookmarking) Watch(ctx context.Context, key string, o apistorage.ListOptions) (watch.Interface, error) {
	o.ProgressNotify = o.Predicate.AllowWatchBookmarks
	return b.Interface.Watch(ctx, key, o)
}
