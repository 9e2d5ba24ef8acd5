package telemetry

import (
	"context"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// Gauge is a metric that is read at each scrape.
type Gauge struct {
	Name, Unit, Description string
	// Label is the name of its label, if it has one. Several names are joined by commas.
	Label string
	// Read returns the values by label value, which are joined likewise. A gauge without a label uses the key "".
	Read func() map[string]float64
}

// Watch adds gauges to the metrics.
func (t *Telemetry) Watch(gauges ...Gauge) error {
	for _, g := range gauges {
		_, err := t.metrics.meter.Float64ObservableGauge(g.Name,
			metric.WithUnit(g.Unit), metric.WithDescription(g.Description), metric.WithFloat64Callback(g.observe))
		if err != nil {
			return err
		}
	}
	return nil
}

func (g Gauge) observe(_ context.Context, observer metric.Float64Observer) error {
	names := strings.Split(g.Label, ",")
	for key, value := range g.Read() {
		var labels []attribute.KeyValue
		for i, label := range strings.SplitN(key, ",", len(names)) {
			labels = append(labels, attribute.String(names[i], label))
		}
		observer.Observe(value, metric.WithAttributes(present(labels...)...))
	}
	return nil
}
