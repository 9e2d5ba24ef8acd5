package gateway

import (
	"context"
	"log/slog"
	"net/http"
	"strings"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-gateway/usher/gateway/dispatch"
	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// Routes finds the plugins that a path leads to.
type Routes interface {
	Route(ctx context.Context, typ api.Type, path string) (*routing.Route, error)
}

// Dispatcher finds room for a review, and calls the plugins of its route.
type Dispatcher interface {
	Reserve(context.Context, *routing.Route, *review.Request, dispatch.Size) (dispatch.Reservation, error)
	ReserveConversion(
		context.Context, *routing.Route, schema.GroupVersionKind, schema.GroupVersion, dispatch.Size,
	) (dispatch.Reservation, error)
	Run(context.Context, *routing.Route, *review.Request, dispatch.Options) *dispatch.Result
	Convert(context.Context, *routing.Route, *review.Conversion, dispatch.Options) *dispatch.Result
}

// Observer watches reviews. Its tracer begins their spans, and Observe gets each finished record once.
type Observer interface {
	Tracer() trace.Tracer
	Propagator() propagation.TextMapPropagator
	Observe(*decision.Record)
}

// Decisions keeps records.
type Decisions interface {
	// AddInterim gets a copy of a record whose review is answered, if shadow or held calls are still under way.
	AddInterim(*decision.Record)
	// Add gets each finished record after the Observer.
	Add(*decision.Record)
}

// Config is what a Gateway works with. Every field is required.
type Config struct {
	Routes     Routes
	Dispatcher Dispatcher
	Observer   Observer
	Decisions  Decisions
	// Identify gives the part of the answer to a probe that describes this replica.
	Identify func() routing.ProbeAnswer
	Log      *slog.Logger
}

// Gateway is the handler of the webhook port. It starts no goroutines, so there is nothing to close.
type Gateway struct {
	routes     Routes
	dispatcher Dispatcher
	observer   Observer
	decisions  Decisions
	identify   func() routing.ProbeAnswer
	log        *slog.Logger
	// publish hands a finished record to the Observer, and then to the Decisions.
	publish func(*decision.Record)
}

// New returns a gateway that is ready to serve.
func New(config Config) *Gateway {
	return &Gateway{
		routes:     config.Routes,
		dispatcher: config.Dispatcher,
		observer:   config.Observer,
		decisions:  config.Decisions,
		identify:   config.Identify,
		log:        config.Log,
		publish: func(record *decision.Record) {
			config.Observer.Observe(record)
			config.Decisions.Add(record)
		},
	}
}

// ServeHTTP answers a review. It takes the path as it is: cleaning it would answer with a redirect, which turns the
// POST into a GET.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	phase := phaseOf(r.URL.Path)
	probe := strings.HasPrefix(r.URL.Path, routing.ProbePath)
	switch {
	case r.Method != http.MethodPost && (probe || phase != ""):
		w.WriteHeader(http.StatusMethodNotAllowed)
	case probe:
		g.serveProbe(w, r)
	default:
		g.serve(w, r, phase)
	}
}

// phaseOf gives the phase that a path names, or "" if it names none.
func phaseOf(path string) api.Type {
	for _, phase := range []api.Type{api.Mutating, api.Validating, api.Conversion} {
		if strings.HasPrefix(path, routing.Prefix(phase)) {
			return phase
		}
	}
	return ""
}
