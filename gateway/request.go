package gateway

import (
	"context"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/gateway/dispatch"
	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/gateway/dispatch/verdict"
	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

const (
	// defaultTimeout applies when the caller sends no ?timeout=. It is the longest that the apiserver allows.
	defaultTimeout = 30 * time.Second
	// answerMargin is kept back from the caller's timeout, so that the answer arrives in time.
	answerMargin = 250 * time.Millisecond
)

// request is one HTTP request, from its arrival to its record. Only the handler's goroutine uses it.
type request struct {
	writer http.ResponseWriter
	header http.Header
	body   bodyReader
	// envelope is what an answer must repeat. Until it is known, a refusal can only be an HTTP error.
	envelope review.Envelope
	answered bool
	// letPass says that the review was allowed without being dispatched.
	letPass bool

	span    trace.Span
	route   *routing.Route
	options dispatch.Options

	// result is nil unless the review reached the dispatcher. Any other review has ownRecord.
	result    *dispatch.Result
	ownRecord *decision.Record
}

// newRequest reads the start of the body, which is enough to tell what kind of review it is.
func newRequest(w http.ResponseWriter, r *http.Request) *request {
	req := &request{writer: w, header: r.Header}
	req.options.Arrived = time.Now()
	req.body = newBodyReader(w, r)
	req.envelope = review.Peek(req.body.head)
	return req
}

// readBody returns the whole body, or the Status to refuse the review with.
func (req *request) readBody(maxBytes int64) ([]byte, *metav1.Status) {
	reserved := req.body.size(maxBytes).Total
	body, refusal := req.body.read(maxBytes)
	req.options.Room.Shrink(reserved - int64(len(body))) // A body of unknown length had reserved the maximum.
	return body, refusal
}

// namespace is that of the review, as far as its first bytes tell.
func (req *request) namespace() string {
	if head := review.PeekRequest(req.body.head); head != nil {
		return head.Namespace
	}
	return ""
}

// callerTimeout is how long the caller will wait for the answer.
func callerTimeout(r *http.Request) time.Duration {
	given, err := time.ParseDuration(r.URL.Query().Get("timeout"))
	if err != nil || given <= 0 {
		return defaultTimeout
	}
	return min(given, defaultTimeout)
}

// begin starts the review's span, as a child of the caller's span.
func (g *Gateway) begin(ctx context.Context, req *request, phase api.Type) context.Context {
	req.options.Phase = phase
	req.options.Tracer = g.observer.Tracer()
	ctx = g.observer.Propagator().Extract(ctx, propagation.HeaderCarrier(req.header))
	if caller := trace.SpanContextFromContext(ctx); caller.HasTraceID() {
		req.options.CallerTrace = caller.TraceID().String()
	}
	ctx, req.span = req.options.Tracer.Start(ctx, http.MethodPost,
		trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(req.options.Arrived))
	return ctx
}

// end must be deferred. It turns a panic into a refusal, cancels the calls that are no longer needed, and has the
// record published when the last call is over.
func (g *Gateway) end(req *request, cancel context.CancelFunc) {
	if cause := recover(); cause != nil {
		err := dispatch.LogPanic(g.log, cause)
		if !req.answered {
			req.refuse(verdict.InternalError(err))
		}
	}
	record := req.record()
	record.Duration = time.Since(record.Time) // This includes the time that it took to write the answer.
	cancel()
	req.options.Room.Release()

	if req.result != nil {
		req.result.WhenFinished(g.decisions.AddInterim, g.publish)
		return
	}
	record.Finish(req.letPass, false)
	g.publish(record)
}

// record returns the review's record. It makes one if the review has not reached the dispatcher.
func (req *request) record() *decision.Record {
	if req.result != nil {
		return req.result.Record
	}
	if req.ownRecord == nil {
		req.ownRecord = decision.NewRecord(req.options.Phase, req.options.Arrived, req.span)
	}
	return req.ownRecord
}
