package telemetry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/rouse-dev/rouse/internal/gateway"
)

var w3c propagation.TraceContext

// spans sends one for each request, with its wait and the start that it waited for inside.
type spans struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
}

func newSpans(endpoint string, ratio float64, log *slog.Logger) (*spans, error) {
	if u, err := url.Parse(endpoint); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Port() == "" || u.User != nil || len(u.Path) > 1 {
		return nil, errors.New("--otlp-endpoint is not the URL of a collector's gRPC port, such as http://localhost:4317")
	}
	ctx := context.Background()
	exporter, err := otlptracegrpc.New(ctx, otlptracegrpc.WithEndpointURL(endpoint))
	if err != nil {
		return nil, fmt.Errorf("cannot use --otlp-endpoint: %w", err)
	}
	self, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "rouse")), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("cannot read $OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("spans are being lost", "error", err) }))
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(self), sdk.WithSampler(sdk.ParentBased(sdk.TraceIDRatioBased(ratio))))
	return &spans{provider, provider.Tracer("rouse")}, nil
}

func (s *spans) close() {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	if err := s.provider.Shutdown(ctx); err != nil {
		otel.Handle(err)
	}
}

func (s *spans) begin(r *http.Request, at time.Time) context.Context {
	headers := propagation.HeaderCarrier(r.Header)
	ctx, _ := s.tracer.Start(w3c.Extract(context.Background(), headers), "request", trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(at))
	w3c.Inject(ctx, headers)
	return ctx
}

func (s *spans) end(r *http.Request, v *gateway.Visit) {
	span := trace.SpanFromContext(v.Trace)
	defer span.End()
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(
		attribute.String("http.request.method", r.Method), attribute.String("server.address", r.Host), attribute.String("url.path", r.URL.Path),
		attribute.Int("http.response.status_code", v.Status))
	if v.Revision != "" {
		span.SetName(v.Namespace + "/" + v.Service)
		span.SetAttributes(attribute.String("rouse.revision", v.Revision))
	}
	if v.Fault != "" || v.Status >= http.StatusInternalServerError {
		span.SetStatus(codes.Error, v.Fault)
	}
	switch {
	case v.Start != nil:
		wait, from := s.past(v.Trace, "waiting for a cold start", v.Queued, v.Waited), v.Start.Began
		for _, phase := range v.Start.Phases {
			s.past(wait, phase.What, from, phase.Took)
			from = from.Add(phase.Took)
		}
	case v.Waited > 0:
		s.past(v.Trace, "waiting for a slot", v.Queued, v.Waited)
	}
}

func (s *spans) past(parent context.Context, name string, from time.Time, took time.Duration) context.Context {
	ctx, span := s.tracer.Start(parent, name, trace.WithTimestamp(from))
	span.End(trace.WithTimestamp(from.Add(took)))
	return ctx
}
