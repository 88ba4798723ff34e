package telemetry

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rouse-dev/rouse/internal/explain"
	"github.com/rouse-dev/rouse/internal/pool"
	"github.com/rouse-dev/rouse/internal/record"
	"github.com/rouse-dev/rouse/internal/scale"
	"github.com/rouse-dev/rouse/internal/trigger"
)

var (
	objectLabels  = []string{"kind", "namespace", "name"}
	triggerLabels = []string{"kind", "namespace", "name", "trigger"}

	instances = describe("rouse_instances", "A revision's instances that are ready.", revisionLabels...)
	desired   = describe("rouse_instances_desired", "The instances that a revision should have.", revisionLabels...)
	inFlight  = describe("rouse_requests_in_flight", "Requests that instances have now.", revisionLabels...)
	waiting   = describe("rouse_requests_waiting", "Requests in a revision's queue.", revisionLabels...)

	triggerValue   = describe("rouse_trigger_value", "A trigger's latest value. It is absent while there is none.", triggerLabels...)
	triggerTarget  = describe("rouse_trigger_target", "The value that one replica should have.", triggerLabels...)
	triggerActive  = describe("rouse_trigger_active", "1 while a trigger is above its activation threshold.", triggerLabels...)
	triggerFailing = describe("rouse_trigger_failing", "1 if a trigger's latest reading failed.", triggerLabels...)
	triggerErrors  = describe("rouse_trigger_errors_total", "Readings that failed.", triggerLabels...)

	failed   = describe("rouse_failed", "1 while a Service or a ScaledObject has Ready=False.", objectLabels...)
	replicas = describe("rouse_scaledobject_replicas", "The count that a ScaledObject has set.", "namespace", "name")
)

// State is a collector of all metrics. Each replica tells only of what it runs, so sums over replicas are right.
type State struct {
	*Metrics
	Fleet  *pool.Fleet
	Poller *trigger.Poller
	// Objects returns none unless this replica leads.
	Objects func() ([]explain.Summary, error)
}

// Describe describes nothing, which leaves the collector free in its labels.
func (State) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (s State) Collect(to chan<- prometheus.Metric) {
	names := map[pool.Name]bool{}
	for name, r := range s.Fleet.InUse() {
		names[name] = true
		collectRevision(to, name, &r)
	}
	s.collect(to, names)
	for owner, readings := range s.Poller.Readings() {
		for i := range readings {
			collectReading(to, owner, &readings[i])
		}
	}
	objects, err := s.Objects()
	if err != nil {
		to <- prometheus.NewInvalidMetric(failed, err)
	}
	for _, o := range objects {
		if to <- gauge(failed, oneIf(o.State == explain.Failed), o.Kind, o.Namespace, o.Name); o.Kind == explain.ScaledObjectKind {
			to <- gauge(replicas, float64(o.Instances), o.Namespace, o.Name)
		}
	}
}

func gauge(d *prometheus.Desc, value float64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func collectRevision(to chan<- prometheus.Metric, name pool.Name, r *record.Revision) {
	for d, n := range map[*prometheus.Desc]int{instances: r.Ready, desired: r.Desired, inFlight: r.Serving, waiting: r.Waiting} {
		to <- gauge(d, float64(n), name.Namespace, name.Service, name.Revision)
	}
}

func collectReading(to chan<- prometheus.Metric, owner trigger.Subject, r *scale.Reading) {
	labels := []string{owner.Kind, owner.Namespace, owner.Name, r.Metric}
	to <- prometheus.MustNewConstMetric(triggerErrors, prometheus.CounterValue, float64(r.Errors), labels...)
	to <- gauge(triggerFailing, oneIf(r.Failure != ""), labels...)
	if len(r.Measures) > 0 && r.Missing == "" {
		to <- gauge(triggerValue, r.Measures[0].Value, labels...)
		to <- gauge(triggerTarget, r.Measures[0].Target, labels...)
		to <- gauge(triggerActive, oneIf(r.Active), labels...)
	}
}
