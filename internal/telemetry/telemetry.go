// Package telemetry tells other systems what Rouse does: as metrics, as spans, and in an access log.
package telemetry

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/rouse-dev/rouse/internal/gateway"
)

// Options say what there is beside the metrics.
type Options struct {
	// AccessLog is a file, "-" for standard output, or empty for none.
	AccessLog string
	// OTLPEndpoint is the URL of a collector, or empty for none. TraceRatio is the share of new traces that it gets.
	OTLPEndpoint string
	TraceRatio   float64
}

// Telemetry implements gateway.Observer.
type Telemetry struct {
	*Metrics
	access *accessLog // nil if there is none
	spans  *spans     // the same
}

// Open must be followed by Close.
func Open(o Options, log *slog.Logger) (t *Telemetry, err error) {
	t = &Telemetry{Metrics: newMetrics()}
	if o.AccessLog != "" {
		t.access, err = openAccessLog(o.AccessLog, log)
	}
	if o.OTLPEndpoint != "" && err == nil {
		t.spans, err = newSpans(o.OTLPEndpoint, o.TraceRatio, log)
	}
	return t, err
}

// Close sends what is left.
func (t *Telemetry) Close() error {
	if t.spans != nil {
		t.spans.close()
	}
	if t.access != nil {
		return t.access.close()
	}
	return nil
}

// Arrived leaves the trace headers as they came, unless there are spans.
func (t *Telemetry) Arrived(r *http.Request, at time.Time) context.Context {
	if t.spans == nil {
		return nil
	}
	return t.spans.begin(r, at)
}

// Served counts a request where it was dealt with, and logs it where it came in.
func (t *Telemetry) Served(r *http.Request, v gateway.Visit) {
	took := time.Since(v.Arrived)
	if !v.PassedOn {
		t.count(&v, took)
	}
	if t.access != nil && !v.Received {
		t.access.write(r, &v, took)
	}
	if t.spans != nil {
		t.spans.end(r, &v)
	}
}
