package serving

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/rouse-dev/rouse/internal/option"
	"github.com/rouse-dev/rouse/internal/suggest"
)

// Settings is what the operator's config-* ConfigMaps say.
type Settings struct {
	// OnCluster holds for rouse serve. It changes some defaults and rules, and no ConfigMap changes it.
	OnCluster bool

	Scaling    Scaling     // config-autoscaler
	Defaults   Defaults    // config-defaults
	Deployment Deployment  // config-deployment
	Domains    []Selection // config-domain
	Features   Features    // config-features
	Collection Collection  // config-gc
	Network    Network     // config-network
	Limits     Limits      // config-rouse
	Triggers   Triggers    // config-rouse
}

// DefaultSettings returns the settings that hold on one machine when there is no ConfigMap.
func DefaultSettings() *Settings { return SettingsFrom(false, nil) }

// SettingsFrom returns the settings that the ConfigMaps of the system namespace make.
// One with a mistake in it counts as absent; admission keeps those from being stored.
func SettingsFrom(onCluster bool, configMaps []corev1.ConfigMap) *Settings {
	s := &Settings{OnCluster: onCluster}
	for _, name := range SettingsNames() {
		s.section(name)
	}
	for i := range configMaps {
		s.Load(configMaps[i].Name, configMaps[i].Data)
	}
	return s
}

// SettingsNames lists the ConfigMaps that Load reads.
func SettingsNames() []string {
	return []string{
		"config-autoscaler", "config-defaults", "config-deployment", "config-domain",
		"config-features", "config-gc", "config-network", "config-rouse",
	}
}

// inertConfigMaps configure parts of Knative that Rouse does not have.
var inertConfigMaps = []string{
	"config-certmanager", "config-contour", "config-gateway", "config-istio", "config-kourier",
	"config-leader-election", "config-logging", "config-observability", "config-tracing",
}

// exampleKey holds commentary in the ConfigMaps that Knative ships.
const exampleKey = "_example"

// Load replaces what one ConfigMap of the system namespace says; nil data restores its defaults.
// If there is a mistake in it, s stays as it was.
func (s *Settings) Load(name string, data map[string]string) Findings {
	var fs Findings
	next, path := *s, field.NewPath("data")
	table, ours := next.section(name)
	if !ours {
		if slices.Contains(inertConfigMaps, name) {
			fs.Warnf(path, "has no effect: Rouse reads %s", strings.Join(SettingsNames(), ", "))
		} else if guess := suggest.Within(2, name, SettingsNames()); guess != "" {
			fs.Refusef(field.NewPath("metadata", "name"), "Rouse reads no settings from %q; did you mean %q?", name, guess)
		}
		return fs
	}
	values := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(data)) {
		if key == exampleKey {
			continue
		}
		values[key] = strings.TrimSpace(data[key])
		if name == "config-domain" {
			next.addDomain(&fs, path.Key(key), key, data[key])
		} else if _, known := table.Find(key); !known {
			fs.refuseUnknown(path, key, table.Keys())
		}
	}
	fs.Apply(path, table, values)
	next.crossCheck(&fs, name, path)
	if len(fs.Mistakes()) == 0 {
		*s = next
	}
	return fs
}

// section resets what a ConfigMap governs to its defaults, and returns its keys.
func (s *Settings) section(name string) (option.Table, bool) {
	switch name {
	case "config-autoscaler":
		s.Scaling = defaultScaling()
		return s.Scaling.options(), true
	case "config-defaults":
		s.Defaults = Defaults{
			TimeoutSeconds: 300, MaxTimeoutSeconds: 600, MaxConcurrency: 1000, AllowZeroConcurrency: true,
			EnableServiceLinks: new(false), ContainerName: "user-container", InitContainerName: "init-container",
		}
		return s.Defaults.options(), true
	case "config-deployment":
		s.Deployment = defaultDeployment()
		return s.Deployment.options(s.OnCluster), true
	case "config-domain":
		s.Domains = nil
		return nil, true
	case "config-features":
		s.Features = Features{}
		return s.Features.options(), true
	case "config-gc":
		s.Collection = Collection{SinceCreation: 48 * time.Hour, SinceLastActive: 15 * time.Hour, MinKept: 20, MaxKept: 1000}
		return s.Collection.options(), true
	case "config-network":
		s.Network = defaultNetwork()
		return s.Network.options(), true
	case "config-rouse":
		s.Limits = Limits{
			CrashWindow: 10 * time.Second, WaitingPerRevision: 10_000, Waiting: 50_000, WaitingBytes: 256 << 20,
			Starting: 100, LogBytesRevision: 10 << 20, LogBytes: 1 << 30,
		}
		if s.OnCluster {
			s.Limits.CrashWindow = 30 * time.Second
		}
		s.Triggers = defaultTriggers()
		return append(s.Limits.options(), s.Triggers.options()...), true
	}
	return nil, false
}

func (s *Settings) crossCheck(fs *Findings, name string, path *field.Path) {
	atMost := func(key string, value int, boundKey string, bound int) {
		if value > bound {
			fs.Refusef(path.Key(key), "%d is more than %s, %d", value, boundKey, bound)
		}
	}
	switch d := s.Defaults; name {
	case "config-autoscaler":
		s.Scaling.reconcile(fs, path.Key)
		// On a copy, since a revision may choose another class.
		new(s.Scaling).settleClass(fs, func(key string) *field.Path { return path.Key("pod-autoscaler-" + key) }, s.OnCluster, false)
	case "config-defaults":
		atMost("revision-timeout-seconds", d.TimeoutSeconds, "max-revision-timeout-seconds", d.MaxTimeoutSeconds)
		atMost("container-concurrency", d.Concurrency, "container-concurrency-max-limit", d.MaxConcurrency)
	case "config-gc":
		if c := s.Collection; c.MaxKept != Disabled {
			atMost("min-non-active-revisions", c.MinKept, "max-non-active-revisions", c.MaxKept)
		}
	}
}
