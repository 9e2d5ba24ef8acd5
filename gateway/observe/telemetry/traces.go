package telemetry

import (
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/routing"
)

type traces struct {
	tracer   trace.Tracer
	shutdown func(context.Context) error
}

// newTraces never fails. It warns of the settings that it cannot follow.
func newTraces(ctx context.Context, version string, log *slog.Logger) *traces {
	// This tracer still hands the caller's context on to the plugins.
	off := &traces{tracer: noop.Tracer{}, shutdown: func(context.Context) error { return nil }}
	env := settings{log}
	if !env.wantTraces() {
		return off
	}
	exporter, err := env.exporter(ctx)
	if err != nil {
		log.Warn("no traces are sent, because the OTEL_EXPORTER_OTLP_* settings do not work", "error", err)
		return off
	}
	host, _ := os.Hostname()
	identity, err := resource.New(ctx,
		resource.WithAttributes(
			semconv.ServiceName("usher"), semconv.ServiceVersion(version), semconv.ServiceInstanceID(host),
		),
		resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		log.Warn("malformed items of OTEL_RESOURCE_ATTRIBUTES are ignored", "error", err)
	}
	// The batcher's queue drops spans when it is full, so a dead collector slows nothing.
	batcher := sdktrace.WithBatcher(exporter, env.batching()...)
	provider := sdktrace.NewTracerProvider(batcher, sdktrace.WithResource(identity))
	return &traces{tracer: provider.Tracer(scope), shutdown: provider.Shutdown}
}

// endSpans describes and ends a record's spans. It takes them out of the
// record, which is kept for longer.
func endSpans(r *decision.Record) {
	for _, c := range r.Calls {
		if c.Span != nil && c.Span.IsRecording() {
			describeCall(c)
			c.Span.End(trace.WithTimestamp(r.Time.Add(c.Start + c.Duration)))
		}
		c.Span = nil
	}
	if r.Span.IsRecording() {
		describeReview(r)
		r.Span.End(trace.WithTimestamp(r.Time.Add(r.Duration)))
	}
	r.Span = nil
}

func describeReview(r *decision.Record) {
	route := routing.Prefix(r.Phase)
	r.Span.SetName(http.MethodPost + " " + route)
	r.Span.SetAttributes(present(
		semconv.HTTPRequestMethodPost, semconv.HTTPRoute(route), semconv.URLScheme("https"),
		semconv.K8SNamespaceName(r.Namespace), semconv.UserName(r.User),
		attribute.String("usher.uid", r.UID), attribute.String("usher.operation", r.Operation),
		attribute.String("usher.kind", r.Kind), attribute.String("usher.resource", r.Resource),
		attribute.String("usher.name", r.Name), attribute.Bool("usher.dry_run", r.DryRun),
		attribute.String("usher.result", string(r.Result)), attribute.Int("usher.code", int(r.Code)),
		attribute.String("usher.overrides", overridesOf(r)),
	)...)
	for _, skip := range r.NotCalled {
		r.Span.AddEvent("not called", trace.WithTimestamp(r.Time),
			trace.WithAttributes(
				attribute.String("usher.plugin", skip.Plugin), attribute.String("usher.reason", skip.Reason),
			))
	}
	if r.Result == decision.ResultFailed {
		r.Span.SetAttributes(semconv.ErrorTypeKey.String(strconv.Itoa(int(r.Code))))
		r.Span.SetStatus(codes.Error, r.Error)
	}
}

func describeCall(c *decision.Call) {
	var overwrote []string
	for _, o := range c.Overwrote {
		overwrote = append(overwrote, o.Plugin+" at "+o.Path)
	}
	c.Span.SetName(http.MethodPost + " " + c.Plugin)
	c.Span.SetAttributes(present(
		semconv.HTTPRequestMethodPost, semconv.URLFull(c.URL), semconv.HTTPRequestResendCount(c.Retries),
		attribute.String("usher.plugin", c.Plugin), attribute.String("usher.mode", string(c.Mode)),
		attribute.String("usher.turn", string(c.Invocation)), attribute.String("usher.outcome", string(c.Outcome)),
		attribute.Bool("usher.held", c.Held),
		attribute.Int("usher.code", int(c.Code)), attribute.String("usher.detail", c.Detail),
		attribute.StringSlice("usher.changed", c.Changed), attribute.StringSlice("usher.overwrote", overwrote),
	)...)
	if target, err := url.Parse(c.URL); err == nil {
		port, _ := strconv.Atoi(target.Port())
		c.Span.SetAttributes(present(semconv.ServerAddress(target.Hostname()), semconv.ServerPort(port))...)
	}
	if c.Outcome == decision.Failed || c.Outcome == decision.FailedOpen {
		c.Span.SetAttributes(semconv.ErrorTypeKey.String(string(c.Cause)))
		c.Span.SetStatus(codes.Error, c.Detail)
	}
}

// present leaves out the attributes that are empty or zero.
func present(attributes ...attribute.KeyValue) []attribute.KeyValue {
	return slices.DeleteFunc(attributes, func(a attribute.KeyValue) bool {
		switch v := a.Value.AsInterface().(type) {
		case []string:
			return len(v) == 0
		default:
			return v == "" || v == int64(0) || v == false
		}
	})
}
