package dispatch

import (
	"cmp"
	"context"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/usher-gateway/usher/gateway/dispatch/budget"
	"github.com/usher-gateway/usher/gateway/dispatch/patch"
	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/gateway/dispatch/upstream"
	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// spanName is the name that a call's span begins with. The observer adds the plugin's name when it ends the span.
const spanName = "POST"

// call is one call to one plugin.
type call struct {
	plugin *routing.Plugin
	// mode is the plugin's own, or an override's.
	mode api.Mode
	// object is what the plugin is sent.
	object []byte
	record *decision.Call
	began  time.Time
	// second is true for a call in usher's own second round.
	second bool
	// room pays for the reply and the patch work. An optional call has its own, and any other has the request's.
	room *budget.Lease
	// done is closed when a call that was made by start is over.
	done chan struct{}

	// Both reply and err are set if only the reply's patch is bad.
	reply *review.Reply
	err   *review.CallError
	// fatal is true if err refuses the request under any failure policy.
	fatal bool

	// assumed is what a forecast has expected of the call, or nil if that was no change.
	assumed *rehearsal

	// The fields below are set when the patch has been applied.
	changes patch.Changes
	// depends are the pointers that the patch relies on. They are known only for an early call.
	depends []string
	// patched is the patch's result.
	patched []byte
	// next is patched with the apiserver's defaults. The next mutator is sent it.
	next []byte
	// kept is the room that was taken for these results.
	kept int64
}

func (r *request) newCall(p *routing.Plugin, object []byte, invocation decision.Invocation) *call {
	mode := r.modes.Of(p)
	return &call{
		plugin: p,
		mode:   mode,
		object: object,
		record: &decision.Call{Plugin: p.Name, Mode: mode, URL: p.Location, Invocation: invocation},
		began:  time.Now(),
		second: invocation == decision.Second,
	}
}

// ended is when the call was over. It must be.
func (c *call) ended() time.Time { return c.began.Add(c.record.Duration) }

// addCall adds a call to the request, without making it.
func (r *request) addCall(p *routing.Plugin, object []byte, invocation decision.Invocation) *call {
	c := r.newCall(p, object, invocation)
	r.calls = append(r.calls, c)
	return c
}

// prepareCall adds a call to the request, and finds the room for it. If there is none, the call has already failed.
func (r *request) prepareCall(
	ctx context.Context, p *routing.Plugin, object []byte, invocation decision.Invocation,
) *call {
	c := r.addCall(p, object, invocation)
	if !r.optional(c) {
		c.room = r.room
		return c
	}
	c.room, c.err = r.reserveOptional(ctx, c)
	return c
}

// failFatally sets an error that refuses the request under any failure policy.
func (c *call) failFatally(err *review.CallError) {
	c.err = err
	c.fatal = true
}

// start makes a call in the background.
func (r *request) start(ctx context.Context, c *call) {
	c.done = make(chan struct{})
	r.background(func() {
		defer close(c.done)
		r.run(ctx, c)
	})
}

// run makes a call, and returns when it is over.
func (r *request) run(ctx context.Context, c *call) {
	defer r.endCall(c)
	if c.err != nil {
		return // There was no room for it.
	}
	ctx = r.beginSpan(ctx, c)
	c.reply, c.record.Retries, c.err = r.dispatcher.pool.Admit(ctx, c.plugin, upstream.Admission{
		Request: r.admission,
		Object:  c.object,
		DryRun:  c.mode == api.Shadow || c.record.Invocation == decision.Completing,
		Room:    c.room,
	})
}

// optional reports whether the request can be decided without the call.
func (r *request) optional(c *call) bool {
	extra := c.record.Invocation == decision.Early || c.record.Invocation == decision.Completing
	return extra || c.mode != api.Enforce || r.explaining()
}

func (r *request) beginSpan(ctx context.Context, c *call) context.Context {
	ctx, c.record.Span = r.tracer.Start(ctx, spanName, trace.WithSpanKind(trace.SpanKindClient))
	return ctx
}

// endCall must be deferred in the goroutine of a call. It notes how long the call took, and turns a panic into the
// call's error.
func (r *request) endCall(c *call) {
	c.record.Duration = cmp.Or(c.record.Duration, time.Since(c.began))
	if cause := recover(); cause != nil {
		err := LogPanic(r.dispatcher.log, cause)
		c.failFatally(review.Errorf(review.Internal, "%v", err))
	}
}
