package apiserver

import (
	"fmt"
	"net/http"

	appsv1 "k8s.io/api/apps/v1"
	extensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	extensions "k8s.io/apiextensions-apiserver/pkg/apiserver"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/discovery/aggregated"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"

	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/api/serving/v1beta1"
)

// serveGroupList answers /apis, which the library leaves to an aggregator that this server does not have.
func serveGroupList(server *extensions.CustomResourceDefinitions) {
	api := server.GenericAPIServer
	list := &metav1.APIGroupList{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIGroupList"},
		Groups: []metav1.APIGroup{
			apiGroup(appsv1.SchemeGroupVersion), apiGroup(extensionsv1.SchemeGroupVersion),
			apiGroup(v1.GroupVersion, v1beta1.GroupVersion), apiGroup(v1alpha1.GroupVersion),
		},
	}
	plain := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { responsewriters.WriteRawJSON(http.StatusOK, list, w) })
	api.Handler.NonGoRestfulMux.Unregister("/apis")
	api.Handler.NonGoRestfulMux.Handle("/apis", aggregated.WrapAggregatedDiscoveryToHandler(plain, api.AggregatedDiscoveryGroupManager, nil))
}

// apiGroup prefers the first version.
func apiGroup(versions ...schema.GroupVersion) metav1.APIGroup {
	group := metav1.APIGroup{Name: versions[0].Group}
	for _, version := range versions {
		group.Versions = append(group.Versions, metav1.GroupVersionForDiscovery{GroupVersion: version.String(), Version: version.Version})
	}
	group.PreferredVersion = group.Versions[0]
	return group
}

func notServed(w http.ResponseWriter, r *http.Request) {
	status := apierrors.NewNotFound(schema.GroupResource{}, "").Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	status.Message = fmt.Sprintf("rouse up does not serve %s; kubectl api-resources lists what it does", r.URL.Path)
	responsewriters.WriteRawJSON(http.StatusNotFound, status, w)
}
