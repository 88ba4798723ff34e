package apiserver

import (
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	extensions "k8s.io/apiextensions-apiserver/pkg/apiserver"
	extensionsopenapi "k8s.io/apiextensions-apiserver/pkg/generated/openapi"
	"k8s.io/apiserver/pkg/endpoints/openapi"
	generic "k8s.io/apiserver/pkg/server"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

func openAPIConfigs() (*common.Config, *common.OpenAPIV3Config) {
	namer := openapi.NewDefinitionNamer(extensions.Scheme, builtinScheme("v1"))
	v2, v3 := generic.DefaultOpenAPIConfig(definitions, namer), generic.DefaultOpenAPIV3Config(definitions, namer)
	v2.Info.Title, v3.Info.Title = "Rouse", "Rouse"
	return v2, v3
}

// definitions describes the built-in kinds from their Go types, which carry descriptions and merge keys.
// Generated definitions would say the same in twenty thousand lines.
func definitions(ref common.ReferenceCallback) map[string]common.OpenAPIDefinition {
	d := describer{ref: ref, all: extensionsopenapi.GetOpenAPIDefinitions(ref)}
	d.define(reflect.TypeFor[corev1.PodLogOptions]())
	for _, k := range builtinKinds() {
		d.define(reflect.TypeOf(k.emptyList).Elem())
	}
	return d.all
}

type describer struct {
	ref common.ReferenceCallback
	all map[string]common.OpenAPIDefinition
}

// define adds a struct and all that it uses, and returns its name.
func (d describer) define(t reflect.Type) string {
	value := reflect.New(t).Interface()
	name := value.(interface{ OpenAPIModelName() string }).OpenAPIModelName()
	if _, done := d.all[name]; done {
		return name
	}
	d.all[name] = common.OpenAPIDefinition{}
	var definition common.OpenAPIDefinition
	if scalar, ok := value.(interface {
		OpenAPISchemaType() []string
		OpenAPISchemaFormat() string
	}); ok {
		definition.Schema.Type, definition.Schema.Format = scalar.OpenAPISchemaType(), scalar.OpenAPISchemaFormat()
	} else {
		definition.Schema.Typed("object", "").WithDescription(descriptions(t)[""])
		d.addFields(&definition, t)
	}
	d.all[name] = definition
	return name
}

func descriptions(t reflect.Type) map[string]string {
	if documented, ok := reflect.New(t).Interface().(interface{ SwaggerDoc() map[string]string }); ok {
		return documented.SwaggerDoc()
	}
	return nil
}

func (d describer) addFields(definition *common.OpenAPIDefinition, t reflect.Type) {
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name == "" {
			d.addFields(definition, f.Type)
			continue
		}
		property := d.schema(definition, f.Type).WithDescription(descriptions(t)[name])
		for tag, extension := range map[string]string{"patchStrategy": "x-kubernetes-patch-strategy", "patchMergeKey": "x-kubernetes-patch-merge-key"} {
			if value := f.Tag.Get(tag); value != "" {
				property.AddExtension(extension, value)
			}
		}
		definition.Schema.SetProperty(name, *property)
	}
}

func (d describer) schema(user *common.OpenAPIDefinition, t reflect.Type) *spec.Schema {
	switch t.Kind() {
	case reflect.Pointer:
		return d.schema(user, t.Elem())
	case reflect.Struct:
		name := d.define(t)
		user.Dependencies = append(user.Dependencies, name)
		return &spec.Schema{SchemaProps: spec.SchemaProps{Ref: d.ref(name)}}
	case reflect.Map:
		return spec.MapProperty(d.schema(user, t.Elem()))
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return spec.StrFmtProperty("byte")
		}
		return spec.ArrayProperty(d.schema(user, t.Elem()))
	default:
		return new(spec.Schema).Typed(common.OpenAPITypeFormat(t.Kind().String()))
	}
}
