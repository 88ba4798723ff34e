package v1

import (
	"math"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/rouse-dev/rouse/api/serving"
)

var (
	metadataPath = field.NewPath("metadata")
	specPath     = field.NewPath("spec")
	templatePath = specPath.Child("template")
)

// Validate returns all that is wrong with a Service that has its defaults.
func (s *Service) Validate(settings *serving.Settings) serving.Findings {
	v := validator{settings: settings}
	v.metadata(&s.ObjectMeta)
	v.template(&s.Spec.Template, &s.ObjectMeta)
	v.traffic(s.Spec.Traffic, true)
	revision, _ := settings.RevisionOptions(nil, s.Spec.Template.Annotations)
	if route, _ := settings.RouteOptions(nil, s.Annotations); !revision.Surge && route.RolloutDuration > 0 {
		v.Warnf(metadataPath.Child("annotations").Key(serving.RolloutDurationAnnotation),
			`has no effect with %s: "false", since a gradual rollout runs two revisions`, serving.SurgeAnnotation)
	}
	if s.Spec.Template.Labels[serving.VisibilityLabel] != "" && s.Labels[serving.VisibilityLabel] == "" {
		v.Refusef(templatePath.Child("metadata", "labels").Key(serving.VisibilityLabel),
			"would leave the Service public; move it to the Service's own metadata.labels")
	}
	return v.Findings
}

// Validate returns all that is wrong with a Configuration that has its defaults.
func (c *Configuration) Validate(settings *serving.Settings) serving.Findings {
	v := validator{settings: settings}
	v.metadata(&c.ObjectMeta)
	v.template(&c.Spec.Template, &c.ObjectMeta)
	return v.Findings
}

// Validate returns all that is wrong with a Route that has its defaults.
func (r *Route) Validate(settings *serving.Settings) serving.Findings {
	v := validator{settings: settings}
	v.metadata(&r.ObjectMeta)
	v.traffic(r.Spec.Traffic, false)
	return v.Findings
}

// Validate returns all that is wrong with a Revision that has its defaults.
func (r *Revision) Validate(settings *serving.Settings) serving.Findings {
	v := validator{settings: settings}
	v.name(&r.ObjectMeta)
	v.revisionMetadata(metadataPath, &r.ObjectMeta)
	v.revisionSpec(specPath, &r.Spec)
	return v.Findings
}

// ValidateWorker returns what one machine cannot honour in a Deployment's pod spec, which stands at path.
func ValidateWorker(path *field.Path, pod *corev1.PodSpec, settings *serving.Settings) serving.Findings {
	v, s := validator{settings: settings, worker: true}, &RevisionSpec{PodSpec: *pod}
	v.OneOf(path.Child("restartPolicy"), string(s.RestartPolicy), "Always")
	if grace := s.TerminationGracePeriodSeconds; grace != nil && (*grace < 0 || *grace > math.MaxInt32) {
		v.Refusef(path.Child("terminationGracePeriodSeconds"), "%d is not from 0 to %d", *grace, math.MaxInt32)
	}
	s.RestartPolicy, s.TerminationGracePeriodSeconds, s.DeprecatedServiceAccount = "", nil, ""
	v.pod(path, s)
	return v.Findings
}

// ValidateChange returns what is wrong with replacing old by s.
func (s *Service) ValidateChange(old *Service) serving.Findings {
	return s.Spec.Template.validateChange(&old.Spec.Template)
}

// ValidateChange returns what is wrong with replacing old by c.
func (c *Configuration) ValidateChange(old *Configuration) serving.Findings {
	return c.Spec.Template.validateChange(&old.Spec.Template)
}

// ValidateChange returns what is wrong with replacing old by r.
func (r *Revision) ValidateChange(old *Revision) serving.Findings {
	var fs serving.Findings
	if !equality.Semantic.DeepEqual(r.Spec, old.Spec) {
		fs.Refusef(specPath, "a revision cannot be changed; change its Service or Configuration, which makes a new one")
	}
	return fs
}

func (t *RevisionTemplateSpec) validateChange(old *RevisionTemplateSpec) serving.Findings {
	var fs serving.Findings
	if t.Name != "" && t.Name == old.Name && !equality.Semantic.DeepEqual(t, old) {
		fs.Refusef(templatePath.Child("metadata", "name"),
			"the template changed, but %q names the revision made from the old one; give a new name, or none", t.Name)
	}
	return fs
}

type validator struct {
	serving.Findings
	settings *serving.Settings
	// worker holds for the Pods of a Deployment on one machine.
	worker bool
}

func (v *validator) add(findings serving.Findings) { v.Findings = append(v.Findings, findings...) }

func (v *validator) name(meta *metav1.ObjectMeta) {
	switch {
	case meta.Name != "":
		v.Check(metadataPath.Child("name"), meta.Name, validation.IsDNS1035Label)
	case meta.GenerateName != "":
		v.Check(metadataPath.Child("generateName"), meta.GenerateName, func(prefix string) []string {
			return apivalidation.NameIsDNS1035Label(prefix, true)
		})
	default:
		v.Refusef(metadataPath.Child("name"), "is required")
	}
}

func (v *validator) metadata(meta *metav1.ObjectMeta) {
	v.name(meta)
	_, findings := v.settings.RouteOptions(metadataPath.Child("annotations"), meta.Annotations)
	v.add(findings)
	v.add(serving.CheckLabels(metadataPath.Child("labels"), meta.Labels))
}

func (v *validator) revisionMetadata(path *field.Path, meta *metav1.ObjectMeta) {
	_, findings := v.settings.RevisionOptions(path.Child("annotations"), meta.Annotations)
	v.add(findings)
	v.add(serving.CheckLabels(path.Child("labels"), meta.Labels))
}

func (v *validator) template(t *RevisionTemplateSpec, parent *metav1.ObjectMeta) {
	path := templatePath.Child("metadata")
	v.revisionMetadata(path, &t.ObjectMeta)
	// The API server checks only an object's own metadata; a bad label here would surface when the revision is made.
	for _, err := range append(metavalidation.ValidateLabels(t.Labels, path.Child("labels")),
		apivalidation.ValidateAnnotations(t.Annotations, path.Child("annotations"))...) {
		v.Findings = append(v.Findings, serving.Finding{Path: err.Field, Message: err.ErrorBody()})
	}
	for _, name := range serving.SetFields(&t.ObjectMeta, "name", "labels", "annotations") {
		v.Warnf(path.Child(name), "has no effect: a revision takes only its name, labels and annotations from here")
	}
	switch name := path.Child("name"); {
	case t.Name == "":
	case parent.Name == "" || parent.GenerateName != "":
		v.Refusef(name, "cannot be chosen together with generateName; remove one")
	case !strings.HasPrefix(t.Name, parent.Name+"-"):
		v.Refusef(name, "%q must begin with %q", t.Name, parent.Name+"-")
	default:
		v.Check(name, t.Name, validation.IsDNS1035Label)
	}
	v.revisionSpec(templatePath.Child("spec"), &t.Spec)
}

func (v *validator) revisionSpec(path *field.Path, s *RevisionSpec) {
	within := func(name string, value *int64, low, high int64, bound string) {
		if value != nil && (*value < low || *value > high) {
			v.Refusef(path.Child(name), "%d is not from %d to %d (%s)", *value, low, high, bound)
		}
	}
	d := &v.settings.Defaults
	leastConcurrency := int64(1)
	if d.AllowZeroConcurrency {
		leastConcurrency = 0
	}
	within("containerConcurrency", s.ContainerConcurrency, leastConcurrency, int64(d.MaxConcurrency), "the bounds in config-defaults")
	within("timeoutSeconds", s.TimeoutSeconds, 0, int64(d.MaxTimeoutSeconds), "max-revision-timeout-seconds in config-defaults")
	if total := s.TimeoutSeconds; total != nil && *total > 0 {
		within("responseStartTimeoutSeconds", s.ResponseStartTimeoutSeconds, 0, *total, "timeoutSeconds")
		within("idleTimeoutSeconds", s.IdleTimeoutSeconds, 0, *total, "timeoutSeconds")
	}
	v.pod(path, s)
}

func (v *validator) traffic(targets []TrafficTarget, inService bool) {
	list := specPath.Child("traffic")
	sum, tags := 0, map[string]bool{}
	for i, t := range targets {
		path := list.Index(i)
		sum += t.Share()
		if t.Share() < 0 || t.Share() > 100 {
			v.Refusef(path.Child("percent"), "%d is not from 0 to 100", t.Share())
		}
		if t.Tag != "" {
			v.Check(path.Child("tag"), t.Tag, validation.IsDNS1035Label)
			if tags[t.Tag] {
				v.Refusef(path.Child("tag"), "%q is on two targets; a tag leads to one", t.Tag)
			}
			tags[t.Tag] = true
		}
		if t.URL != "" {
			v.Refusef(path.Child("url"), "belongs to the status; remove it")
		}
		v.destination(path, t, inService)
	}
	if sum != 100 {
		v.Refusef(list, "the percents add up to %d; they must add up to 100", sum)
	}
}

func (v *validator) destination(path *field.Path, t TrafficTarget, inService bool) {
	pinned, follows := t.RevisionName != "", t.ConfigurationName != ""
	if pinned {
		v.Check(path.Child("revisionName"), t.RevisionName, validation.IsDNS1035Label)
	}
	switch {
	case inService && follows:
		v.Refusef(path.Child("configurationName"), "a Service follows its own Configuration; use latestRevision: true")
	case !inService && pinned == follows:
		v.Refusef(path, "needs exactly one of revisionName and configurationName")
	case t.LatestRevision != nil && *t.LatestRevision && pinned:
		v.Refusef(path.Child("latestRevision"), "true contradicts revisionName; remove one")
	case t.LatestRevision != nil && !*t.LatestRevision && !pinned:
		v.Refusef(path.Child("latestRevision"), "false needs a revisionName")
	case follows:
		v.Check(path.Child("configurationName"), t.ConfigurationName, validation.IsDNS1035Label)
	}
}
