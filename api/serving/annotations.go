package serving

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/rouse-dev/rouse/internal/option"
	"github.com/rouse-dev/rouse/internal/suggest"
)

// RevisionOptions is what a revision's annotations ask for, over the operator's settings.
type RevisionOptions struct {
	Scaling          Scaling
	ProgressDeadline time.Duration
	Surge            bool
	IdlePaths        []string
	NoGC             bool
}

// RouteOptions is what the annotations of a Route or DomainMapping ask for, over the operator's settings.
type RouteOptions struct {
	RolloutDuration time.Duration
	Redirect        bool // plain HTTP is answered with a redirect to HTTPS
}

// RevisionOptions reads the annotations of a revision or template, which stand at path.
// The options are usable whatever the findings: a bad value leaves its default.
func (s *Settings) RevisionOptions(path *field.Path, annotations map[string]string) (RevisionOptions, Findings) {
	o := RevisionOptions{Scaling: s.Scaling, ProgressDeadline: s.Deployment.ProgressDeadline, Surge: true}
	table := o.table()
	var fs Findings
	fs.Apply(path, table, annotations)
	at := func(key string) *field.Path {
		spelling, _ := table.Find(AutoscalingPrefix + key)
		if _, used := annotations[spelling.Alias]; used {
			return path.Key(spelling.Alias)
		}
		return path.Key(spelling.Key)
	}
	o.Scaling.reconcile(&fs, at)
	o.Scaling.settleClass(&fs, at, s.OnCluster, annotations[AutoscalingPrefix+"window"] != "")
	fs.checkKeys(path, annotations, table)
	return o, fs
}

// RouteOptions reads the annotations of any object other than a revision, which stand at path.
func (s *Settings) RouteOptions(path *field.Path, annotations map[string]string) (RouteOptions, Findings) {
	o := RouteOptions{RolloutDuration: s.Network.RolloutDuration, Redirect: s.Network.Redirect}
	table := o.table()
	var fs Findings
	fs.Apply(path, table, annotations)
	fs.checkKeys(path, annotations, table)
	return o, fs
}

func (o *RevisionOptions) table() option.Table {
	return append(o.Scaling.annotations(), option.Table{
		{Key: ProgressDeadlineAnnotation, Set: option.Seconds(&o.ProgressDeadline, time.Second, option.Forever)},
		{Key: NoGCAnnotation, Set: option.Bool(&o.NoGC)},
		{Key: SurgeAnnotation, Set: option.Bool(&o.Surge)},
		{Key: IdlePathsAnnotation, Set: o.setIdlePaths},
		{Key: DeployedAtAnnotation},
	}...)
}

func (o *RevisionOptions) setIdlePaths(value string) error {
	paths := strings.Split(value, ",")
	for i, path := range paths {
		paths[i] = strings.TrimSpace(path)
		if !strings.HasPrefix(paths[i], "/") || strings.ContainsAny(paths[i], "?* ") {
			return fmt.Errorf(`%q is not an exact path; list them as in "/healthz,/ready"`, paths[i])
		}
	}
	o.IdlePaths = paths
	return nil
}

func setRedirect(to *bool) option.Setter {
	return option.Choice(to, map[string]bool{"enabled": false, "redirected": true})
}

const (
	noIngress     = "the gateway is the only ingress"
	noCertManager = "Rouse serves the certificates in Secrets, and issues none"
	noSidecar     = "instances have no sidecar"
)

func (o *RouteOptions) table() option.Table {
	const networking = "networking.knative.dev/"
	return option.Table{
		{Key: RolloutDurationAnnotation, Alias: GroupName + "/rolloutDuration", Set: option.Seconds(&o.RolloutDuration, 0, option.Forever)},
		{Key: HTTPProtocolAnnotation, Alias: networking + "httpOption", Set: setRedirect(&o.Redirect)},
		{Key: RetryAnnotation},
		{Key: networking + "ingress-class", Alias: networking + "ingress.class", Inert: noIngress},
		{Key: networking + "certificate-class", Alias: networking + "certificate.class", Inert: noCertManager},
		{Key: networking + "disable-auto-tls", Alias: networking + "disableAutoTLS", Inert: noCertManager},
		{Key: networking + "disable-external-domain-tls", Inert: noCertManager},
	}
}

// bookkeeping are the annotations that Rouse or Knative write, and that come back in exported objects.
var bookkeeping = []string{
	CreatorAnnotation, LastModifierAnnotation, RoutesAnnotation, RoutingStateModifiedAnnotation, GroupName + "/lastPinned",
}

var (
	revisionKeys = new(RevisionOptions).table()
	routeKeys    = new(RouteOptions).table()
	everyKey     = append(revisionKeys.Keys(), routeKeys.Keys()...)
)

func hasAnyPrefix(key string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

// home says where an annotation belongs, or returns "" for a key that is not ours.
func home(key string) string {
	if _, ok := revisionKeys.Find(key); ok {
		return "spec.template.metadata.annotations"
	}
	if _, ok := routeKeys.Find(key); ok {
		return "metadata.annotations"
	}
	return ""
}

// checkKeys reports the annotations that look like ours and that table does not have.
func (fs *Findings) checkKeys(path *field.Path, annotations map[string]string, table option.Table) {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if _, known := table.Find(key); known || slices.Contains(bookkeeping, key) {
			continue
		}
		strict := hasAnyPrefix(key, AutoscalingPrefix, "rouse.dev/")
		switch place, guess := home(key), guessKey(key); {
		case key == VisibilityLabel:
			fs.Refusef(path.Key(key), "is a label; move it to metadata.labels")
		case place != "" && strict:
			fs.Refusef(path.Key(key), "is misplaced; move it to %s", place)
		case place != "":
			// Not a refusal: kn --annotation writes to both places.
			fs.Warnf(path.Key(key), "has no effect here; it belongs in %s", place)
		case guess != "":
			fs.Refusef(path.Key(key), "unknown annotation; did you mean %q?", guess)
		case strict:
			fs.Refusef(path.Key(key), "unknown annotation; docs/reference.md lists those that exist")
		case hasAnyPrefix(key, "queue.sidecar."+GroupName+"/", "features.knative.dev/", "qpoption.knative.dev/"):
			fs.Warnf(path.Key(key), "has no effect: %s", noSidecar)
		case hasAnyPrefix(key, GroupName+"/", "networking.knative.dev/"):
			fs.Warnf(path.Key(key), "has no effect: Rouse does not know it")
		}
	}
}

// guessKey finds the annotation that key misspells, in its prefix or in its name.
func guessKey(key string) string {
	prefix, name, _ := strings.Cut(key, "/")
	if !strings.Contains(prefix, "knative") && !strings.HasPrefix(prefix, "rouse.") {
		return suggest.Within(2, key, everyKey)
	}
	byName := map[string]string{}
	for _, known := range everyKey {
		_, knownName, _ := strings.Cut(known, "/")
		byName[knownName] = known
	}
	return byName[suggest.Closest(name, slices.Collect(maps.Keys(byName)))]
}

// CheckLabels reports settings that were written as labels, and a bad visibility.
func CheckLabels(path *field.Path, labels map[string]string) Findings {
	var fs Findings
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		switch {
		case home(key) != "":
			fs.Refusef(path.Key(key), "is an annotation; move it to %s", home(key))
		case key == VisibilityLabel:
			if value := labels[key]; value != ClusterLocal && value != "" {
				fs.Refusef(path.Key(key), "%q is not %q, the only value; without the label a Service is public", value, ClusterLocal)
			}
		case key == GroupName+"/visibility" || suggest.Within(3, key, []string{VisibilityLabel}) != "":
			fs.Refusef(path.Key(key), "unknown label; did you mean %q?", VisibilityLabel)
		}
	}
	return fs
}
