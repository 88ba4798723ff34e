package telemetry

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rouse-dev/rouse/internal/gateway"
	"github.com/rouse-dev/rouse/internal/pool"
)

// No label's value comes from a request: each is the name of an object, or one of a few words.
var revisionLabels = []string{"namespace", "service", "revision"}

// classes has "none" for a client that left before there was a status.
var classes = [...]string{"none", "1xx", "2xx", "3xx", "4xx", "5xx"}

var (
	requestBuckets = []float64{.001, .005, .025, .1, .25, .5, 1, 2.5, 10, 60}
	startBuckets   = []float64{.01, .05, .25, .5, 1, 2.5, 5, 15, 60, 300}

	requestsTotal = describe("rouse_requests_total", "Requests that have ended, by the class of their status.", append(revisionLabels, "code")...)
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

// Metrics has what is counted as it happens. What can be read off at any time is in State.
type Metrics struct {
	faults, rollouts *prometheus.CounterVec
	revisions        sync.Map // types.NamespacedName to *tally
}

func newMetrics() *Metrics {
	m := &Metrics{
		faults: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "rouse_gateway_errors_total", Help: "Requests that the gateway itself failed, by their Rouse-Error.",
		}, []string{"error"}),
		rollouts: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "rouse_rollouts_total", Help: "Verdicts on new versions.",
		}, []string{"kind", "result"}),
	}
	for _, kind := range []string{"Revision", "ScaledObject"} {
		m.rollouts.WithLabelValues(kind, "ready")
		m.rollouts.WithLabelValues(kind, "failed")
	}
	for _, code := range gateway.FaultCodes() {
		m.faults.WithLabelValues(code)
	}
	return m
}

// tally is one revision's.
type tally struct {
	name                    pool.Name
	requests                [len(classes)]atomic.Uint64
	duration, waits, starts prometheus.Histogram
	changed                 atomic.Int64 // in seconds of Unix time
}

func (m *Metrics) tallyOf(name pool.Name, now time.Time) *tally {
	key := types.NamespacedName{Namespace: name.Namespace, Name: name.Revision}
	found, known := m.revisions.Load(key)
	if !known {
		labels := prometheus.Labels{"namespace": name.Namespace, "service": name.Service, "revision": name.Revision}
		histogram := func(name, help string, buckets []float64) prometheus.Histogram {
			return prometheus.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets, ConstLabels: labels})
		}
		found, _ = m.revisions.LoadOrStore(key, &tally{
			name:     name,
			duration: histogram("rouse_request_duration_seconds", "The time from a request's arrival to its end.", requestBuckets),
			waits:    histogram("rouse_queue_wait_seconds", "The wait of those requests that found no free slot.", requestBuckets),
			starts:   histogram("rouse_cold_start_seconds", "The time from the need for a first instance until it was ready.", startBuckets),
		})
	}
	t := found.(*tally)
	if t.changed.Load() != now.Unix() {
		t.changed.Store(now.Unix())
	}
	return t
}

func (m *Metrics) count(v *gateway.Visit, took time.Duration) {
	if v.Fault != "" {
		m.faults.WithLabelValues(v.Fault).Inc()
	}
	if v.Service == "" {
		return
	}
	t := m.tallyOf(v.Name, v.Arrived.Add(took))
	t.requests[min(v.Status/100, len(classes)-1)].Add(1)
	if t.duration.Observe(took.Seconds()); v.Waited > 0 {
		t.waits.Observe(v.Waited.Seconds())
	}
}

// Woke counts a cold start.
func (m *Metrics) Woke(name pool.Name, took time.Duration) {
	m.tallyOf(name, time.Now()).starts.Observe(took.Seconds())
}

// Rollouts returns what counts the verdicts on new versions of a kind.
func (m *Metrics) Rollouts(kind string) func(works bool) {
	return func(works bool) {
		m.rollouts.WithLabelValues(kind, map[bool]string{true: "ready", false: "failed"}[works]).Inc()
	}
}

// lingering is how long the series of a revision outlast its use, so that its last requests are scraped.
const lingering = 5 * time.Minute

// Forget drops the series of a revision that is gone.
func (m *Metrics) Forget(revision types.NamespacedName) { m.revisions.Delete(revision) }

// collect takes the revisions in use. It gives even one with no requests its counters, since a rate cannot see a series' first value.
func (m *Metrics) collect(to chan<- prometheus.Metric, unseen map[pool.Name]bool) {
	m.faults.Collect(to)
	m.rollouts.Collect(to)
	counters := func(name pool.Name, counts *[len(classes)]atomic.Uint64) {
		for i, class := range classes {
			if n := counts[i].Load(); n > 0 || class == "2xx" || class == "5xx" {
				to <- prometheus.MustNewConstMetric(requestsTotal, prometheus.CounterValue, float64(n), name.Namespace, name.Service, name.Revision, class)
			}
		}
	}
	for key, found := range m.revisions.Range {
		t := found.(*tally)
		if !unseen[t.name] && time.Since(time.Unix(t.changed.Load(), 0)) > lingering {
			m.revisions.Delete(key)
			continue
		}
		delete(unseen, t.name)
		counters(t.name, &t.requests)
		to <- t.duration
		to <- t.waits
		to <- t.starts
	}
	for name := range unseen {
		counters(name, new([len(classes)]atomic.Uint64))
	}
}
