package dispatch

import (
	"context"

	"go.opentelemetry.io/otel/trace"

	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/routing"
)

// warnCall is a call to a plugin in Warn mode. The request waits for it last.
type warnCall struct {
	call   *call
	cancel context.CancelFunc
}

// shadow calls a plugin in the background. The answer goes into the record only.
func (r *request) shadow(p *routing.Plugin, object []byte) {
	ctx := trace.ContextWithSpan(r.shadowLifetime, r.record.Span)
	c := r.prepareCall(ctx, p, object, decision.Ordinary)
	if c.err != nil {
		r.recordOutcome(c)
		return
	}
	r.outlivesAnswer = true
	c.done = make(chan struct{})
	r.background(func() {
		defer close(c.done)
		defer r.recordOutcome(c)
		r.try(ctx, c)
	})
}

// warn calls a plugin in the background. finishWarnCalls returns the call.
func (r *request) warn(ctx context.Context, p *routing.Plugin, object []byte, invocation decision.Invocation) {
	ctx, cancel := context.WithCancel(ctx)
	c := r.prepareCall(ctx, p, object, invocation)
	c.done = make(chan struct{})
	r.warnCalls = append(r.warnCalls, warnCall{call: c, cancel: cancel})
	r.background(func() {
		defer close(c.done)
		defer cancel()
		r.try(ctx, c)
	})
}

// try makes a call and applies its patch, only to see what comes of it.
func (r *request) try(ctx context.Context, c *call) {
	defer r.endCall(c) // This recovers from a panic in apply.
	r.run(ctx, c)
	r.apply(ctx, c, c.object, true)
	r.recordChanges(mutation{c.record, c.object, c.patched, c.changes})
	c.patched = nil
	c.next = nil
}

// finishWarnCalls waits for the calls to plugins in Warn mode, and returns them. All Enforce plugins must be done,
// because it gives up the request's room. The calls take over what that has grown by, or else they are cancelled.
func (r *request) finishWarnCalls() []*call {
	if len(r.warnCalls) == 0 {
		return nil
	}
	grown := r.room.Grown()
	for _, w := range r.warnCalls {
		if !w.call.room.TryGrow(grown) {
			w.cancel()
		}
	}
	r.room.Release()
	calls := make([]*call, len(r.warnCalls))
	for i, w := range r.warnCalls {
		<-w.call.done
		calls[i] = w.call
	}
	return calls
}
