package explain

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/rouse-dev/rouse/api/serving"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/internal/scale"
)

// Setting is an effective value, and where it came from.
type Setting struct {
	Name   string `json:"name"`
	Value  string `json:"value"`
	Source string `json:"source"`
}

const byDefault = "default"

// Operator is the settings, and the ConfigMaps that they came from.
type Operator struct {
	settings *serving.Settings
	data     map[string]map[string]string
}

// NewOperator takes the ConfigMaps of the system namespace.
func NewOperator(onCluster bool, configMaps []corev1.ConfigMap) Operator {
	o := Operator{serving.SettingsFrom(onCluster, configMaps), map[string]map[string]string{}}
	for _, c := range configMaps {
		o.data[c.Name] = c.Data
	}
	return o
}

// spelt returns the key that is name or its older spelling, which differs only in case and hyphens.
func spelt(among map[string]string, name string) (key string, found bool) {
	plain := func(text string) string { return strings.ToLower(strings.ReplaceAll(text, "-", "")) }
	for key := range among {
		if plain(key) == plain(name) {
			return key, true
		}
	}
	return "", false
}

func (o Operator) source(configMap, name string) string {
	if key, found := spelt(o.data[configMap], name); found {
		return key + " of " + configMap
	}
	return byDefault
}

func annotated(annotations map[string]string, name, otherwise string) string {
	if key, found := spelt(annotations, name); found {
		return "the annotation " + key
	}
	return otherwise
}

// field is for one that admission fills in, so that only its value tells whether its author wrote it.
func (o Operator) field(name string, value *int64, usual int, key string) Setting {
	s := Setting{name, fmt.Sprint(ptr.Deref(value, int64(usual))), o.source("config-defaults", key)}
	if s.Value != fmt.Sprint(usual) {
		s.Source = "the revision's spec"
	}
	return s
}

func (o Operator) concurrency(r *v1.Revision) Setting {
	return o.field("containerConcurrency", r.Spec.ContainerConcurrency, o.settings.Defaults.Concurrency, "container-concurrency")
}

func (o Operator) target(r *v1.Revision, p *scale.Policy) Setting {
	s := Setting{"target", fmt.Sprint(p.FullLoad()), o.source("config-autoscaler", "container-concurrency-target-default")}
	switch {
	case p.Target == p.FullLoad():
		s.Source = annotated(r.Annotations, serving.AutoscalingPrefix+"target", byDefault)
	case p.Metric == serving.MetricRPS:
		s.Source = o.source("config-autoscaler", "requests-per-second-target-default")
	case p.Concurrency > 0:
		s.Source = "containerConcurrency"
	}
	return s
}

func (o Operator) revisionSettings(r *v1.Revision) []Setting {
	options, _ := o.settings.RevisionOptions(nil, r.Annotations) // admission has told of any mistake
	p := &scale.Policy{Scaling: options.Scaling, Concurrency: int(ptr.Deref(r.Spec.ContainerConcurrency, 0))}
	scaling := func(name, key, value string) Setting {
		return Setting{name, value, annotated(r.Annotations, serving.AutoscalingPrefix+name, o.source("config-autoscaler", key))}
	}
	all := []Setting{
		o.concurrency(r), scaling("metric", "", p.Metric), o.target(r, p),
		scaling("target-utilization-percentage", "container-concurrency-target-percentage", fmt.Sprint(p.UtilizationPercent)),
		scaling("min-scale", "min-scale", fmt.Sprint(p.MinScale)), scaling("max-scale", "max-scale", fmt.Sprint(p.MaxScale)),
		scaling("initial-scale", "initial-scale", fmt.Sprint(p.InitialScale)), scaling("window", "stable-window", p.Window.String()),
		o.field("timeoutSeconds", r.Spec.TimeoutSeconds, o.settings.Defaults.TimeoutSeconds, "revision-timeout-seconds"),
		{"progress-deadline", options.ProgressDeadline.String(), annotated(r.Annotations, serving.ProgressDeadlineAnnotation, o.source("config-deployment", "progress-deadline"))},
	}
	return append(all, onlySet([]Setting{
		scaling("class", "pod-autoscaler-class", p.Class), scaling("activation-scale", "", fmt.Sprint(p.ActivationScale)),
		scaling("panic-window-percentage", "panic-window-percentage", fmt.Sprint(p.PanicWindowPercent)),
		scaling("panic-threshold-percentage", "panic-threshold-percentage", fmt.Sprint(p.PanicThresholdPercent)),
		scaling("scale-down-delay", "scale-down-delay", p.ScaleDownDelay.String()),
		scaling("scale-to-zero-pod-retention-period", "scale-to-zero-pod-retention-period", p.Retention.String()),
		scaling("max-scale-up-rate", "max-scale-up-rate", fmt.Sprint(p.MaxUpRate)), scaling("max-scale-down-rate", "max-scale-down-rate", fmt.Sprint(p.MaxDownRate)),
		scaling("enable-scale-to-zero", "enable-scale-to-zero", fmt.Sprint(p.ScaleToZero)),
		{"surge", fmt.Sprint(options.Surge), annotated(r.Annotations, serving.SurgeAnnotation, byDefault)},
		{"idle-paths", strings.Join(options.IdlePaths, ","), annotated(r.Annotations, serving.IdlePathsAnnotation, byDefault)},
	})...)
}

// onlySet is for the settings that say something only where somebody has set them.
func onlySet(settings []Setting) []Setting {
	return slices.DeleteFunc(settings, func(s Setting) bool { return s.Source == byDefault })
}
