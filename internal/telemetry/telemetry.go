// Package telemetry exports each finished turn as OpenTelemetry spans that follow
// the GenAI semantic conventions. A span has names, counts and timings, and never
// conversation text, a session id or an owner.
package telemetry

import (
	"context"
	"time"

	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"hearth/internal/engine"
)

// flushTimeout is how long Close waits for the collector.
const flushTimeout = 2 * time.Second

// Exporter queues spans, and sends them in the background. A full queue drops
// spans. It is safe for concurrent use. A nil Exporter does nothing.
type Exporter struct {
	provider       *sdktrace.TracerProvider
	tracer         trace.Tracer
	cancelUploads  context.CancelFunc
	getModelStatus func() engine.Status
	log            zerolog.Logger
}

// Start returns an Exporter for the collector that the OTEL_ variables name, or nil if
// they name none. Other programs share those variables, so an unusable value is only logged.
func Start(version string, getModelStatus func() engine.Status, log zerolog.Logger) *Exporter {
	client, err := newClientFromEnvironment()
	if err != nil {
		log.Warn().Err(err).Msg("no traces are exported")
	}
	if client == nil {
		return nil
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn().Err(err).Msg("exporting traces failed") }))
	service := resource.NewSchemaless(attribute.String("service.name", "hearth"), attribute.String("service.version", version))
	service, _ = resource.Merge(service, resource.Environment()) // fails only for two different schemas
	exporter, _ := otlptrace.New(context.Background(), client)   // fails only if client.Start does
	provider := sdktrace.NewTracerProvider(sdktrace.WithResource(service), sdktrace.WithBatcher(exporter))
	return &Exporter{
		provider: provider, tracer: provider.Tracer("hearth", trace.WithInstrumentationVersion(version)),
		cancelUploads: client.cancel, getModelStatus: getModelStatus, log: log,
	}
}

// Close sends the queued spans, for at most flushTimeout.
func (e *Exporter) Close() {
	if e == nil {
		return
	}
	defer e.cancelUploads()
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	if err := e.provider.Shutdown(ctx); err != nil {
		e.log.Warn().Err(err).Msg("the last traces were not exported")
	}
}
