// Package trigger reads the sources of load that ScaledObjects and ScaledJobs name.
//
// A type is one function, in a file of its own, and one line of constructors. The function asks for its keys and returns
// a reader. It does no I/O, so that admission can call it to learn what is wrong with a trigger's metadata.
package trigger

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/scale"
	"github.com/rouse-dev/rouse/internal/suggest"
)

var constructors = map[string]func(*params) reader{
	"aws-sqs-queue":       sqsQueue,
	"cpu":                 usage,
	"cron":                cronWindow,
	"external":            external,
	"external-push":       externalPush,
	"kafka":               kafka,
	"kubernetes-workload": workload,
	"memory":              usage,
	"metrics-api":         metricsAPI,
	"mysql":               mysqlQuery,
	"nats-jetstream":      jetStream,
	"postgresql":          postgresQuery,
	"prometheus":          prometheus,
	"rabbitmq":            rabbitMQ,
	"redis":               redisList,
	"redis-streams":       redisStream,
}

// reader takes one sample. It is never called twice at once, and must return soon after ctx ends.
type reader func(ctx context.Context, w *world) (scale.Sample, error)

// thresholds are the value for one replica, and the value above which a trigger is active.
type thresholds struct{ target, activation float64 }

func (t thresholds) sample(value float64) scale.Sample {
	return scale.Sample{Measures: []scale.Measure{{Value: value, Target: t.target}}, Active: value > t.activation}
}

// Types lists the types of trigger.
func Types() []string { return slices.Sorted(maps.Keys(constructors)) }

// build returns a trigger's reader, which is of use only if the params have no mistakes. With no credentials, it only checks.
func build(t *v1alpha1.Trigger, c *credentials, path *field.Path) (reader, *params) {
	p := &params{trigger: t, credentials: c, path: path.Child("metadata"), name: t.Type}
	construct, known := constructors[t.Type]
	if !known {
		p.Refusef(path.Child("type"), "%q is not one of %s (for any other source, run a scaler of your own, and use external)%s",
			t.Type, strings.Join(Types(), ", "), suggest.Hint(t.Type, Types()))
		return nil, p
	}
	read := construct(p)
	p.checkKeys()
	return read, p
}

// Check returns all that can be known to be wrong with a trigger without its credentials. It stands at path.
func Check(t *v1alpha1.Trigger, path *field.Path) serving.Findings {
	_, p := build(t, nil, path)
	fs := slices.Concat(p.Findings, p.strays)
	for i := range fs {
		fs[i].Message = p.redact(fs[i].Message)
	}
	return fs
}

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// metricName is made from the metadata alone, so it holds no secret, and stays the same while credentials are missing.
func metricName(t *v1alpha1.Trigger, index int) string {
	if t.IsResource() {
		return strings.TrimSuffix(t.Type+"-"+t.Metadata["containerName"], "-")
	}
	_, p := build(t, nil, nil)
	return fmt.Sprintf("s%d-%.100s", index, unsafeInName.ReplaceAllString(strings.TrimSuffix(p.name, "-"), "-"))
}
