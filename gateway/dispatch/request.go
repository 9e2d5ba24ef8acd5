package dispatch

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/usher-gateway/usher/gateway/dispatch/budget"
	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/gateway/dispatch/verdict"
	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/routing"
)

// request is the state of one review in the dispatcher. Only the goroutine that dispatches it changes its fields.
// Any other goroutine changes only the call that it makes.
type request struct {
	dispatcher *Dispatcher
	route      *routing.Route
	purpose    Purpose
	tracer     trace.Tracer
	// callerTrace is the trace id that came with the review, if any.
	callerTrace string
	// room pays for the calls that are not optional.
	room           *budget.Lease
	shadowLifetime context.Context //nolint:containedctx // Shadow calls outlive the request's own context.

	// admission is nil for a conversion.
	admission *review.Request
	// candidates are the plugins on the route that can match the admission request.
	candidates []*routing.Plugin
	// modes are the plugins' modes for this request.
	modes       routing.Modes
	knownDigest uint64

	verdict verdict.Verdict
	record  *decision.Record
	// changed is true if the mutators changed the object.
	changed bool
	// untold is the latest mutation, until the record has it in words.
	untold mutation

	calls     []*call
	warnCalls []warnCall
	// held are the early calls that were left for the reviews of other entries.
	held []*guess
	// running counts the calls that are under way in other goroutines.
	running sync.WaitGroup
	// outlivesAnswer says that there are shadow calls or held ones, which the answer does not wait for.
	outlivesAnswer bool
}

func (d *Dispatcher) newRequest(ctx context.Context, route *routing.Route, options Options) *request {
	if options.Tracer == nil {
		options.Tracer = noop.Tracer{}
	}
	if options.Arrived.IsZero() {
		options.Arrived = time.Now()
	}
	r := &request{
		dispatcher:     d,
		route:          route,
		purpose:        options.Purpose,
		tracer:         options.Tracer,
		callerTrace:    options.CallerTrace,
		room:           options.Room,
		shadowLifetime: d.lifetime,
		record:         decision.NewRecord(options.Phase, options.Arrived, trace.SpanFromContext(ctx)),
	}
	if route.Twin {
		r.verdict.Adopted = route.Plugins[0].Name
	}
	if r.explaining() {
		r.shadowLifetime = ctx
	}
	return r
}

func (r *request) explaining() bool { return r.purpose == Explaining }

// setAdmission notes the admission request, and finds the plugins that can match it.
func (r *request) setAdmission(admission *review.Request) {
	r.admission = admission
	r.candidates = r.route.Candidates(&admission.AdmissionRequest)
	r.modes = r.route.Table.Environment.Overrides.For(&admission.AdmissionRequest, r.record.Time)
	r.recordAdmission()
	r.recordOtherPlugins()
}

// background runs a call in another goroutine. Both finish and Dispatcher.Close wait for it.
func (r *request) background(run func()) {
	r.running.Add(1)
	r.dispatcher.goroutines.Add(1)
	go func() {
		defer r.dispatcher.goroutines.Done()
		defer r.running.Done()
		run()
	}()
}

// finish waits for all calls, gives back the room of the optional ones, and completes the record.
func (r *request) finish() *decision.Record {
	r.running.Wait()
	r.calls = append(r.calls, r.wastedCalls()...)
	for _, c := range r.calls {
		if c.done != nil {
			<-c.done // An earlier review may have started it.
		}
		if r.optional(c) {
			c.room.Release()
		}
	}
	r.recordCalls()
	allowed := r.record.Code == 0 // Every refusal has a code.
	r.record.Finish(allowed, r.changed)
	return r.record
}
