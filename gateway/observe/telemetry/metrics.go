package telemetry

import (
	"context"
	"errors"
	"net/http"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	otelprom "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
)

// maxSeries bounds each metric. Label values come from fixed lists and from the names of plugins and overrides, never
// from a request. So only names that come and go can reach the limit. The SDK sums all further series into one.
const maxSeries = 20_000

type metrics struct {
	provider *sdkmetric.MeterProvider
	meter    metric.Meter
	handler  http.Handler

	reviews, calls, retries, overrides metric.Int64Counter
	duration, overhead, callDuration   metric.Float64Histogram

	// Building a label set costs more than recording, so the sets are cached.
	mu     sync.RWMutex
	labels map[labels]metric.MeasurementOption
}

// labels are all the labels that a series can have. Empty ones are left out.
type labels struct {
	phase      api.Type
	result     decision.Result
	plugin     string
	override   string
	mode       api.Mode
	invocation decision.Invocation
	held       bool
	outcome    decision.Outcome
	cause      review.Cause
}

func newMetrics() (*metrics, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector())
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	exporter, err := otelprom.New(
		otelprom.WithRegisterer(registry), otelprom.WithoutScopeInfo(), otelprom.WithoutTargetInfo())
	if err != nil {
		return nil, err
	}
	m := &metrics{
		provider: sdkmetric.NewMeterProvider(
			sdkmetric.WithReader(exporter), sdkmetric.WithCardinalityLimit(maxSeries)),
		handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{EnableOpenMetrics: true, MaxRequestsInFlight: 4}),
		labels:  map[labels]metric.MeasurementOption{},
	}
	m.meter = m.provider.Meter(scope)
	var errs []error
	counter := func(name, description string) metric.Int64Counter {
		c, err := m.meter.Int64Counter(name, metric.WithDescription(description))
		errs = append(errs, err)
		return c
	}
	seconds := func(name, description string, buckets ...float64) metric.Float64Histogram {
		h, err := m.meter.Float64Histogram(name, metric.WithDescription(description), metric.WithUnit("s"),
			metric.WithExplicitBucketBoundaries(buckets...))
		errs = append(errs, err)
		return h
	}
	latency := []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30}
	m.reviews = counter("usher.reviews", "Reviews answered, by phase and result.")
	m.duration = seconds("usher.review.duration", "Time from a review's arrival to its answer.", latency...)
	m.overhead = seconds("usher.review.overhead", "Time of a review in which usher waited for no plugin.",
		.0001, .00025, .0005, .001, .0025, .005, .01, .025, .1, .5, 2.5)
	m.calls = counter("usher.plugin.calls", "Calls to plugins, by mode, turn, outcome and the cause of a failure.")
	m.retries = counter("usher.plugin.retries", "Repeated attempts within calls to plugins.")
	m.overrides = counter("usher.override.uses", "Reviews in which an override decided a plugin's mode.")
	m.callDuration = seconds("usher.plugin.call.duration", "Time of a call to a plugin, retries included.", latency...)
	return m, errors.Join(errs...)
}

func (m *metrics) observe(r *decision.Record) {
	ctx := trace.ContextWithSpan(context.Background(), r.Span) // Exemplars take their trace id from it.
	phase := m.option(labels{phase: r.Phase})
	m.reviews.Add(ctx, 1, m.option(labels{phase: r.Phase, result: r.Result}))
	m.duration.Record(ctx, r.Duration.Seconds(), phase)
	m.overhead.Record(ctx, r.Overhead.Seconds(), phase)
	for _, o := range r.Overrides {
		m.overrides.Add(ctx, 1, m.option(labels{plugin: o.Plugin, override: o.Override, mode: o.Mode}))
	}
	for _, c := range r.Calls {
		plugin := m.option(labels{plugin: c.Plugin})
		call := labels{plugin: c.Plugin, mode: c.Mode, invocation: c.Invocation, outcome: c.Outcome, cause: c.Cause}
		call.held = c.Held
		m.calls.Add(ctx, 1, m.option(call))
		if c.Retries > 0 {
			m.retries.Add(ctx, int64(c.Retries), plugin)
		}
		if c.Measured() {
			m.callDuration.Record(ctx, c.Duration.Seconds(), plugin)
		}
	}
}

func (m *metrics) option(l labels) metric.MeasurementOption {
	m.mu.RLock()
	option, ok := m.labels[l]
	m.mu.RUnlock()
	if ok {
		return option
	}
	option = metric.WithAttributeSet(attribute.NewSet(present(
		attribute.String("phase", string(l.phase)),
		attribute.String("result", string(l.result)),
		attribute.String("plugin", l.plugin),
		attribute.String("override", l.override),
		attribute.String("mode", string(l.mode)),
		attribute.String("turn", string(l.invocation)),
		attribute.Bool("held", l.held),
		attribute.String("outcome", string(l.outcome)),
		attribute.String("cause", string(l.cause)),
	)...))
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.labels) >= maxSeries {
		clear(m.labels)
	}
	m.labels[l] = option
	return option
}
