// Package dispatch takes a review through the plugins of a route, and returns one result with its decision record.
// It knows nothing of how the review arrived. The webhook handler, explain and check all use it.
//
// The three phases are in validate.go, mutate.go and convert.go. The steps of a call to one plugin are in match.go,
// call.go, apply.go and judge.go, in that order. room.go says how they share memory, and early.go how a mutator is
// called before its turn.
package dispatch

import (
	"context"
	"fmt"
	"hash/maphash"
	"log/slog"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/usher-gateway/usher/gateway/dispatch/budget"
	"github.com/usher-gateway/usher/gateway/dispatch/history"
	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/gateway/dispatch/upstream"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// Pool makes one call to one plugin, and also returns the number of retries. *upstream.Pool implements it.
type Pool interface {
	Admit(context.Context, *routing.Plugin, upstream.Admission) (*review.Reply, int, *review.CallError)
	Convert(
		context.Context, *routing.Plugin, review.Conversion, *budget.Lease,
	) ([]review.Object, int, *review.CallError)
}

// Purpose says why a review is dispatched.
type Purpose int

const (
	// Serving is for a review whose answer the apiserver acts on.
	Serving Purpose = iota
	// Explaining is for a dry run that is shown to the person who sent the object.
	//
	// Its record lists every skipped plugin and may quote the object, so it must not be stored or logged. Its calls
	// are the first to be dropped under load. It makes and takes no early calls, and teaches the history nothing.
	// Its shadow calls end with its context.
	Explaining
)

// Options are the circumstances of one review.
type Options struct {
	// Phase is the type of the route's plugins. Run requires api.Mutating or api.Validating. Convert ignores it.
	Phase   api.Type
	Purpose Purpose
	// Tracer begins a span for each call, as a child of the span in the context. Nil begins none.
	Tracer trace.Tracer
	// CallerTrace is the trace id that the caller sent, if any. Reviews with different ones are never joined.
	CallerTrace string
	// Arrived is when the review arrived. The record's times are counted from it. The zero value means now.
	Arrived time.Time
	// Room is what Reserve or ReserveConversion gave. It grows with replies and patches. Nil sets them no limit.
	Room *budget.Lease
}

// Dispatcher holds what all reviews share. It is safe for concurrent use.
type Dispatcher struct {
	pool Pool
	log  *slog.Logger

	seed    maphash.Seed
	history *history.History
	held    *heldGuesses

	required, spare, early *budget.Budget

	lifetime context.Context //nolint:containedctx // Shadow and held calls outlive their requests.
	cancel   context.CancelFunc
	// goroutines are all those that can outlive a call of Run.
	goroutines sync.WaitGroup
}

// New returns a dispatcher that calls plugins through the pool. Close it before closing the pool.
func New(pool Pool, log *slog.Logger) *Dispatcher {
	lifetime, cancel := context.WithCancel(context.Background())
	learnt := history.New()
	return &Dispatcher{
		pool:     pool,
		log:      log,
		seed:     maphash.MakeSeed(),
		history:  learnt,
		held:     &heldGuesses{history: learnt, byKey: map[uint64][]*guess{}},
		required: budget.NewQueued(requiredBytes, queueBytes),
		spare:    budget.New(spareBytes),
		early:    budget.New(earlyBytes),
		lifetime: lifetime,
		cancel:   cancel,
	}
}

// Close cancels the shadow and held calls. It waits until all calls are over and every function given to
// Result.WhenFinished has returned. No review may be dispatched or finished during or after it.
func (d *Dispatcher) Close() {
	d.cancel()
	d.goroutines.Wait()
}

// Run takes an admission request through the mutators or validators of a route. It returns as soon as the response
// is known. Calls that turned out not to be needed may still be under way: cancel ctx to end them.
func (d *Dispatcher) Run(
	ctx context.Context, route *routing.Route, admission *review.Request, options Options,
) (result *Result) {
	r := d.newRequest(ctx, route, options)
	result = &Result{Record: r.record, request: r}
	defer result.seal()

	r.setAdmission(admission)
	switch options.Phase {
	case api.Validating:
		r.validate(ctx)
		result.Object = admission.Object.Raw
		result.respond(nil)
	case api.Mutating:
		object, patch, err := r.mutate(ctx)
		if err != nil {
			result.fail(err)
			return result
		}
		result.Object = object
		result.respond(patch)
	default:
		result.fail(fmt.Errorf("the phase %q is neither %s nor %s", options.Phase, api.Mutating, api.Validating))
	}
	return result
}
