package apiserver

import (
	"net/http"
	"sync"

	extensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	extensions "k8s.io/apiextensions-apiserver/pkg/apiserver"
	"k8s.io/apiextensions-apiserver/pkg/controller/openapi/builder"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	generic "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/mux"
	"k8s.io/apiserver/pkg/server/routes"
	"k8s.io/kube-openapi/pkg/handler"
	"k8s.io/kube-openapi/pkg/spec3"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// serveOpenAPI builds each version's documents when a client first asks for one. The library would
// build them at every start, for a third of its time, and only clients such as kubectl read them.
func serveOpenAPI(server *extensions.CustomResourceDefinitions, config *generic.Config) {
	api := server.GenericAPIServer.Handler
	d := documents{api: api, builtin: routes.OpenAPI{Config: config.OpenAPIConfig, V3Config: config.OpenAPIV3Config}}
	onDemand := func(build func(*mux.PathRecorderMux, []*extensionsv1.CustomResourceDefinition) error) http.HandlerFunc {
		paths := mux.NewPathRecorderMux("openapi")
		built := sync.OnceValue(func() error {
			definitions, err := servedDefinitions(server).List(labels.Everything())
			if err != nil {
				return err
			}
			return build(paths, definitions)
		})
		return func(w http.ResponseWriter, r *http.Request) {
			if err := built(); err != nil {
				responsewriters.InternalError(w, r, err)
				return
			}
			paths.ServeHTTP(w, r)
		}
	}
	v3 := onDemand(d.buildV3)
	api.NonGoRestfulMux.Handle("/openapi/v2", onDemand(d.buildV2))
	api.NonGoRestfulMux.Handle("/openapi/v3", v3)
	api.NonGoRestfulMux.HandlePrefix("/openapi/v3/", v3)
}

type documents struct {
	api     *generic.APIServerHandler
	builtin routes.OpenAPI
}

func (d documents) buildV2(paths *mux.PathRecorderMux, definitions []*extensionsv1.CustomResourceDefinition) error {
	var parts []*spec.Swagger
	for _, definition := range definitions {
		for _, version := range definition.Spec.Versions {
			part, err := builder.BuildOpenAPIV2(definition, version.Name, builder.Options{V2: true})
			if err != nil {
				return err
			}
			part.Definitions = handler.PruneDefaults(part.Definitions) // as the built-in kinds' are, or the two would conflict
			parts = append(parts, part)
		}
	}
	service, builtin := d.builtin.InstallV2(d.api.GoRestfulContainer, paths)
	whole, err := builder.MergeSpecs(builtin, parts...)
	if err != nil {
		return err
	}
	return service.UpdateSpec(whole)
}

func (d documents) buildV3(paths *mux.PathRecorderMux, definitions []*extensionsv1.CustomResourceDefinition) error {
	groups := map[string][]*spec3.OpenAPI{}
	for _, definition := range definitions {
		for _, version := range definition.Spec.Versions {
			part, err := builder.BuildOpenAPIV3(definition, version.Name, builder.Options{})
			if err != nil {
				return err
			}
			path := "apis/" + definition.Spec.Group + "/" + version.Name
			groups[path] = append(groups[path], part)
		}
	}
	service := d.builtin.InstallV3(d.api.GoRestfulContainer, paths)
	for path, parts := range groups {
		whole, err := builder.MergeSpecsV3(parts...)
		if err != nil {
			return err
		}
		service.UpdateGroupVersion(path, whole)
	}
	return nil
}
