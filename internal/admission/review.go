// Package admission is the one set of rules for what may be stored. The API server, rouse apply
// and rouse lint all call Review, so they cannot disagree.
package admission

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/rouse-dev/rouse/api/keda"
	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	"github.com/rouse-dev/rouse/api/serving"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/api/serving/v1beta1"
	"github.com/rouse-dev/rouse/internal/suggest"
)

// Request asks whether an object may be stored.
type Request struct {
	Object   *unstructured.Unstructured
	Old      *unstructured.Unstructured // nil for a new object
	User     string
	Settings *serving.Settings
}

// Gate has the rules that depend on other objects. It comes after Review, and may change the object.
// old is nil for a new one.
type Gate func(ctx context.Context, object, old *unstructured.Unstructured, dryRun bool) serving.Findings

// rules are those of one kind. Each function is given objects made by empty.
type rules struct {
	empty    func() metav1.Object
	validate func(object metav1.Object, settings *serving.Settings) serving.Findings
	change   func(object, old metav1.Object) serving.Findings
}

// rulesFor hides a kind's Go type. change may be nil.
func rulesFor[T any, P interface {
	*T
	metav1.Object
}](validate func(P, *serving.Settings) serving.Findings, change func(object, old P) serving.Findings) rules {
	return rules{
		empty:    func() metav1.Object { return P(new(T)) },
		validate: func(o metav1.Object, s *serving.Settings) serving.Findings { return validate(o.(P), s) },
		change: func(o, old metav1.Object) serving.Findings {
			if change == nil {
				return nil
			}
			return change(o.(P), old.(P))
		},
	}
}

var kinds = map[schema.GroupVersionKind]rules{
	v1.GroupVersion.WithKind("Service"):                            rulesFor((*v1.Service).Validate, (*v1.Service).ValidateChange),
	v1.GroupVersion.WithKind("Configuration"):                      rulesFor((*v1.Configuration).Validate, (*v1.Configuration).ValidateChange),
	v1.GroupVersion.WithKind("Revision"):                           rulesFor((*v1.Revision).Validate, (*v1.Revision).ValidateChange),
	v1.GroupVersion.WithKind("Route"):                              rulesFor((*v1.Route).Validate, nil),
	v1beta1.GroupVersion.WithKind("DomainMapping"):                 rulesFor((*v1beta1.DomainMapping).Validate, nil),
	corev1.SchemeGroupVersion.WithKind("ConfigMap"):                rulesFor(validateConfigMap, validateConfigMapChange),
	corev1.SchemeGroupVersion.WithKind("Secret"):                   rulesFor(validateSecret, validateSecretChange),
	corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim"):    rulesFor(validateClaim, nil),
	corev1.SchemeGroupVersion.WithKind("Namespace"):                rulesFor(validateNamespace, nil),
	appsv1.SchemeGroupVersion.WithKind("Deployment"):               rulesFor(validateDeployment, validateDeploymentChange),
	v1alpha1.GroupVersion.WithKind("ScaledObject"):                 rulesFor(validateScaledObject, nil),
	v1alpha1.GroupVersion.WithKind("ScaledJob"):                    rulesFor(validateScaledJob, nil),
	v1alpha1.GroupVersion.WithKind("TriggerAuthentication"):        rulesFor((*v1alpha1.TriggerAuthentication).Validate, nil),
	v1alpha1.GroupVersion.WithKind("ClusterTriggerAuthentication"): rulesFor((*v1alpha1.ClusterTriggerAuthentication).Validate, nil),
}

// groups are those whose every kind is Rouse's.
var groups = []string{serving.GroupName, keda.GroupName}

// Ours reports whether Review has anything to say about a kind: one that it has rules for,
// or a mistake for one. Other kinds belong to other programs.
func Ours(kind schema.GroupVersionKind, settings *serving.Settings) bool {
	if kind.Group == appsv1.GroupName && settings.OnCluster {
		return false
	}
	_, known := kinds[kind]
	return known || suggest.Within(2, kind.Group, groups) != ""
}

// Review returns the object as it should be stored, with its defaults, and all that is wrong with it.
// A mistake that the old object had too is only a warning, so that stricter rules strand nothing.
func Review(r Request) (*unstructured.Unstructured, serving.Findings) {
	rules, known := kinds[r.Object.GroupVersionKind()]
	if !known {
		return r.Object, unknownKind(r.Object.GroupVersionKind())
	}
	object, findings := rules.examine(r.Object, r.Settings)
	stored := r.Object.DeepCopy()
	// A change to metadata alone must not make a revision, as it would if the defaults had changed since.
	if r.Old == nil && len(findings.Mistakes()) == 0 || r.Old != nil && !equality.Semantic.DeepEqual(stored.Object["spec"], r.Old.Object["spec"]) {
		writeDefaults(stored, object, &findings)
	}
	if r.Old == nil {
		stampAuthors(stored, nil, r.User, true)
		return stored, findings
	}
	old, oldFindings := rules.examine(r.Old, r.Settings)
	for i := range findings {
		findings[i].Warning = findings[i].Warning || slices.Contains(oldFindings, findings[i])
	}
	findings = append(findings, rules.change(object, old)...)
	stampAuthors(stored, r.Old, r.User, !equality.Semantic.DeepEqual(stored.Object["spec"], r.Old.Object["spec"]))
	return stored, findings
}

// examine decodes as much of an object as it can, gives that its defaults, and validates it.
func (k rules) examine(raw *unstructured.Unstructured, settings *serving.Settings) (metav1.Object, serving.Findings) {
	object, content := k.empty(), raw.DeepCopy().Object
	delete(content, "status")
	findings := fitShape(content, reflect.TypeOf(object).Elem())
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(content, object); err != nil {
		findings.Refusef(field.NewPath("spec"), "cannot be read: %v", err)
		return object, findings
	}
	if defaulter, ok := object.(interface{ Default(*serving.Settings) }); ok {
		defaulter.Default(settings)
	}
	findings = append(findings, validateMetadata(object)...)
	return object, append(findings, k.validate(object, settings)...)
}

func writeDefaults(stored *unstructured.Unstructured, defaulted metav1.Object, findings *serving.Findings) {
	if stored.GroupVersionKind().Group != serving.GroupName {
		return
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(defaulted)
	if err != nil {
		findings.Refusef(field.NewPath("spec"), "cannot be written: %v", err)
		return
	}
	stored.Object["spec"] = content["spec"]
}

// stampAuthors overwrites whatever the request says of its authors.
func stampAuthors(object, old *unstructured.Unstructured, user string, specChanged bool) {
	if object.GroupVersionKind().Group != serving.GroupName || object.GetKind() == "Revision" {
		return
	}
	authors := map[string]string{serving.CreatorAnnotation: user, serving.LastModifierAnnotation: user}
	if old != nil {
		for key := range authors {
			if was := old.GetAnnotations()[key]; was != "" && (key == serving.CreatorAnnotation || !specChanged) {
				authors[key] = was
			}
		}
	}
	annotations := map[string]string{}
	maps.Copy(annotations, object.GetAnnotations())
	maps.Copy(annotations, authors)
	object.SetAnnotations(annotations)
}

func unknownKind(kind schema.GroupVersionKind) serving.Findings {
	versions := map[string]string{}
	for known := range kinds {
		if known.Group == suggest.Within(2, kind.Group, groups) {
			versions[known.Kind] = known.GroupVersion().String()
		}
	}
	var fs serving.Findings
	if version, ok := versions[kind.Kind]; ok {
		fs.Refusef(field.NewPath("apiVersion"), "%q is not served; a %s has %q", kind.GroupVersion(), kind.Kind, version)
	} else {
		names := slices.Sorted(maps.Keys(versions))
		fs.Refusef(field.NewPath("kind"), "%q is not one of %s%s", kind.Kind, strings.Join(names, ", "), suggest.Hint(kind.Kind, names))
	}
	return fs
}
