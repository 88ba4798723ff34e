package v1alpha1

import (
	"cmp"
	"math"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/rouse-dev/rouse/api/keda"
	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/option"
)

var (
	namePath = field.NewPath("metadata", "name")
	specPath = field.NewPath("spec")
)

type validator struct{ serving.Findings }

// Validate returns all that is wrong with a ScaledObject, apart from its triggers' metadata and its formula.
func (o *ScaledObject) Validate(settings *serving.Settings) serving.Findings {
	options, findings := keda.ReadOptions(o.Annotations)
	v, s := validator{findings}, &o.Spec
	v.name(&o.ObjectMeta)
	v.target(&s.ScaleTargetRef, settings.OnCluster)
	v.atLeast(specPath.Child("pollingInterval"), s.PollingInterval, 1)
	v.atLeast(specPath.Child("cooldownPeriod"), s.CooldownPeriod, 0)
	v.atLeast(specPath.Child("initialCooldownPeriod"), s.InitialCooldownPeriod, 0)
	v.atLeast(specPath.Child("idleReplicaCount"), s.IdleReplicaCount, 0)
	fewest, most := s.Bounds()
	v.bounds(s.MinReplicaCount, s.MaxReplicaCount, most, 1)
	if idle := s.IdleReplicaCount; idle != nil && int(*idle) >= fewest {
		v.Refusef(specPath.Child("idleReplicaCount"), "%d is not less than minReplicaCount, %d; remove it, or raise that", *idle, fewest)
	}
	if options.RolloutReplicas > most {
		v.Refusef(field.NewPath("metadata", "annotations").Key(keda.RolloutReplicasAnnotation), "%d is more than maxReplicaCount, %d", options.RolloutReplicas, most)
	}
	v.triggers(s.Triggers)
	v.resources(s, settings.OnCluster)
	v.modifiers(s)
	v.fallback(s)
	if config := s.Advanced.HorizontalPodAutoscalerConfig; config != nil {
		path := specPath.Child("advanced", "horizontalPodAutoscalerConfig")
		if config.Name != "" && !options.TransferHPA {
			v.Warnf(path.Child("name"), "has no effect: Rouse writes the count itself, and makes no HPA")
		}
		if b := config.Behavior; b != nil {
			v.rules(path.Child("behavior", "scaleUp"), b.ScaleUp)
			v.rules(path.Child("behavior", "scaleDown"), b.ScaleDown)
		}
	}
	return v.Findings
}

// name keeps to what a label can hold, since the target, or each Job, gets it as one.
func (v *validator) name(meta *metav1.ObjectMeta) {
	if meta.Name == "" {
		v.Refusef(namePath, "is required; generateName will not do")
		return
	}
	v.Check(namePath, meta.Name, validation.IsDNS1123Subdomain)
	if len(meta.Name) > validation.LabelValueMaxLength {
		v.Refusef(namePath, "has %d characters, and the limit is %d", len(meta.Name), validation.LabelValueMaxLength)
	}
}

func (v *validator) atLeast(path *field.Path, value *int32, least int32) {
	if value != nil && *value < least {
		v.Refusef(path, "%d is less than %d", *value, least)
	}
}

func (v *validator) within(path *field.Path, value, low, high int32) {
	if value < low || value > high {
		v.Refusef(path, "%d is not from %d to %d", value, low, high)
	}
}

func (v *validator) number(path *field.Path, text string, low float64) {
	if err := option.Float(new(float64), low, math.MaxFloat64)(text); text != "" && err != nil {
		v.Refusef(path, "%v", err)
	}
}

func (v *validator) bounds(fewest, most *int32, limit int, least int32) {
	v.atLeast(specPath.Child("minReplicaCount"), fewest, 0)
	v.atLeast(specPath.Child("maxReplicaCount"), most, least)
	if fewest != nil && int(*fewest) > limit {
		v.Refusef(specPath.Child("minReplicaCount"), "%d is more than maxReplicaCount, %d", *fewest, limit)
	}
}

func (v *validator) target(t *ScaleTarget, onCluster bool) {
	path := specPath.Child("scaleTargetRef")
	if t.Name == "" {
		v.Refusef(path.Child("name"), "is required")
	} else {
		v.Check(path.Child("name"), t.Name, validation.IsDNS1123Subdomain)
	}
	_, err := schema.ParseGroupVersion(t.APIVersion)
	switch kind := t.GroupVersionKind().GroupKind(); {
	case err != nil:
		v.Refusef(path.Child("apiVersion"), "%q is not a group and version, as in apps/v1", t.APIVersion)
	case kind.Kind == KnativeService.Kind && kind != KnativeService:
		v.Refusef(path.Child("apiVersion"), "must be %s/v1 for a Service", serving.GroupName)
	case kind.Group == Deployment.Group:
		v.OneOf(path.Child("kind"), kind.Kind, Deployment.Kind, StatefulSet.Kind, "ReplicaSet")
		fallthrough
	default:
		if !onCluster && kind != Deployment && kind != KnativeService {
			v.Refusef(path.Child("kind"), "one machine can scale a Deployment or a Knative Service; a %s needs a cluster", kind)
		}
	}
}

func (v *validator) triggers(triggers []Trigger) {
	if len(triggers) == 0 {
		v.Refusef(specPath.Child("triggers"), "needs a trigger")
	}
	for i, t := range triggers {
		path := specPath.Child("triggers").Index(i)
		if t.Name != "" && slices.ContainsFunc(triggers[:i], func(other Trigger) bool { return other.Name == t.Name }) {
			v.Refusef(path.Child("name"), "%q names two triggers", t.Name)
		}
		if t.UseCachedMetrics && (t.IsResource() || t.Type == "cron") {
			v.Refusef(path.Child("useCachedMetrics"), "does not go with a trigger of type %s; remove it", t.Type)
		}
		if !t.IsResource() {
			v.OneOf(path.Child("metricType"), string(t.MetricType), "AverageValue", "Value")
		} else if v.OneOf(path.Child("metricType"), string(t.MetricType), "Utilization", "AverageValue"); t.MetricType == "" {
			v.Refusef(path.Child("metricType"), "is required for %s: Utilization or AverageValue", t.Type)
		}
		if ref := t.AuthenticationRef; ref != nil {
			v.Check(path.Child("authenticationRef", "name"), ref.Name, validation.IsDNS1123Subdomain)
			v.OneOf(path.Child("authenticationRef", "kind"), ref.Kind, "TriggerAuthentication", "ClusterTriggerAuthentication")
		}
	}
}

func (v *validator) resources(s *ScaledObjectSpec, onCluster bool) {
	others := false
	for i, t := range s.Triggers {
		switch path := specPath.Child("triggers").Index(i).Child("type"); {
		case !t.IsResource():
			others = true
		case !onCluster:
			v.Refusef(path, "%s needs a cluster, with its metrics API; on one machine, scale by a queue or a query", t.Type)
		case s.ScaleTargetRef.GroupVersionKind().GroupKind() == KnativeService:
			v.Refusef(path, "a Service scales on %s by its own annotations; give it the class hpa.autoscaling.knative.dev", t.Type)
		}
	}
	if others || len(s.Triggers) == 0 {
		return
	}
	if fewest, _ := s.Bounds(); fewest == 0 {
		v.Refusef(specPath.Child("minReplicaCount"), "must be at least 1, since cpu and memory cannot wake a target; raise it, or add another trigger")
	}
	if s.Fallback != nil {
		v.Refusef(specPath.Child("fallback"), "does not apply to cpu and memory; remove it")
	}
}

func (v *validator) modifiers(s *ScaledObjectSpec) {
	m, path := &s.Advanced.ScalingModifiers, specPath.Child("advanced", "scalingModifiers")
	if *m == (ScalingModifiers{}) {
		return
	}
	if m.Formula == "" || m.Target == "" {
		v.Refusef(path, "needs both a formula and a target")
	}
	v.number(path.Child("target"), m.Target, 1e-9)
	v.number(path.Child("activationTarget"), m.ActivationTarget, 0)
	v.OneOf(path.Child("metricType"), string(m.MetricType), "AverageValue", "Value")
	for i, t := range s.Triggers {
		if t.Name == "" && !t.IsResource() {
			v.Warnf(specPath.Child("triggers").Index(i), "has no effect: the formula takes the place of the triggers, and this one has no name for it to use")
		}
	}
}

func (v *validator) fallback(s *ScaledObjectSpec) {
	f, path := s.Fallback, specPath.Child("fallback")
	if f == nil {
		return
	}
	v.atLeast(path.Child("failureThreshold"), &f.FailureThreshold, 0)
	v.atLeast(path.Child("replicas"), &f.Replicas, 0)
	v.OneOf(path.Child("behavior"), f.Behavior, FallBackStatic, FallBackCurrent, FallBackIfHigher, FallBackIfLower, FallBackInFormula)
	if f.Behavior == FallBackInFormula && s.Advanced.ScalingModifiers.Formula == "" {
		v.Refusef(path.Child("behavior"), "%s needs advanced.scalingModifiers.formula", f.Behavior)
	}
}

// rules has the bounds that Kubernetes sets for an HPA.
func (v *validator) rules(path *field.Path, r *autoscalingv2.HPAScalingRules) {
	if r == nil {
		return
	}
	if window := r.StabilizationWindowSeconds; window != nil {
		v.within(path.Child("stabilizationWindowSeconds"), *window, 0, 3600)
	}
	if r.SelectPolicy != nil {
		v.OneOf(path.Child("selectPolicy"), string(*r.SelectPolicy), "Max", "Min", "Disabled")
	}
	if r.Tolerance != nil && r.Tolerance.Sign() < 0 {
		v.Refusef(path.Child("tolerance"), "is less than 0")
	}
	for i, policy := range r.Policies {
		at := path.Child("policies").Index(i)
		v.OneOf(at.Child("type"), cmp.Or(string(policy.Type), "nothing"), "Pods", "Percent")
		v.atLeast(at.Child("value"), &policy.Value, 1)
		v.within(at.Child("periodSeconds"), policy.PeriodSeconds, 1, 1800)
	}
}
