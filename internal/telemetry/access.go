package telemetry

import (
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/rouse-dev/rouse/internal/gateway"
)

// accessLog has a line of JSON for each request. It leaves out queries and headers, which may hold secrets.
type accessLog struct {
	file    *os.File
	lines   slog.Handler
	log     *slog.Logger
	failing atomic.Bool
}

func openAccessLog(path string, log *slog.Logger) (_ *accessLog, err error) {
	file := os.Stdout
	if path != "-" {
		if file, err = os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600); err != nil {
			return nil, fmt.Errorf("cannot use --access-log: %w", err)
		}
	}
	return &accessLog{file: file, lines: slog.NewJSONHandler(file, nil), log: log}, nil
}

func (a *accessLog) close() error {
	if a.file == os.Stdout {
		return nil
	}
	return a.file.Close()
}

func (a *accessLog) write(r *http.Request, v *gateway.Visit, took time.Duration) {
	line := slog.NewRecord(v.Arrived, slog.LevelInfo, "request", 0)
	line.AddAttrs(
		slog.String("client", v.Client), slog.String("method", r.Method), slog.String("host", r.Host), slog.String("path", r.URL.Path),
		slog.Int("status", v.Status), slog.Float64("seconds", took.Seconds()))
	optional := func(key, value string) {
		if value != "" {
			line.AddAttrs(slog.String(key, value))
		}
	}
	optional("namespace", v.Namespace)
	optional("service", v.Service)
	optional("revision", v.Revision)
	optional("error", v.Fault)
	if v.Waited > 0 {
		line.AddAttrs(slog.Float64("waited", v.Waited.Seconds()))
	}
	if span := trace.SpanContextFromContext(w3c.Extract(r.Context(), propagation.HeaderCarrier(r.Header))); span.IsValid() {
		optional("trace", span.TraceID().String())
	}
	err := a.lines.Handle(r.Context(), line)
	if was := a.failing.Swap(err != nil); err != nil && !was {
		a.log.Error("lines of the access log are being lost", "error", err)
	}
}
