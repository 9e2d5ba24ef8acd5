package dispatch

import (
	"bytes"
	"context"
	"time"

	"github.com/usher-gateway/usher/gateway/dispatch/patch"
	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/routing"
)

// Most mutators change nothing on most requests. So a mutator without side effects can be called before the ones in
// front of it have answered, whether it is in the same entry or in another. forecast.go guesses what each will be
// sent, guess.go sees which guesses come true, and held.go keeps a call until the review of its entry comes.
//
// This file checks each answer at its mutator's turn. So a wrong guess only costs a call, and never changes a result.

const (
	// grace is how long a review spends, in total, on anything but calls that are sure to count. An early call may
	// have to be repeated. So the wait for it must fit in the second that an entry has beyond its plugins' timeouts.
	grace = 500 * time.Millisecond
	// wholeObject is the JSON pointer to the whole object.
	wholeObject = ""

	changedSince = "what it reads has changed since"
)

// earlyCall is a call that is made before its mutator's turn. It belongs to the review that takes or discards it.
type earlyCall struct {
	*call
	// admission is the request that it was made for.
	admission *review.Request
	cancel    context.CancelFunc
}

// callAhead returns the answer of a mutator whose turn has come, with its patch applied. That is an early answer if
// there is one that counts. Unless the last forecast still holds, it makes a new one while it waits.
func (ch *chain) callAhead(ctx context.Context, p *routing.Plugin, invocation decision.Invocation) *call {
	r, gs := ch.request, &ch.guesses
	g := ch.settleTurn(p)
	if g != nil && gs.surprised {
		g.call.assumed = ch.forecastAt(ctx, p)
	}
	c := ch.takeEarlyCall(ctx, p, g)
	if c == nil {
		c = r.prepareCall(ctx, p, ch.attributes.Object, invocation)
		r.start(ctx, c)
		assumed := ch.forecastAt(ctx, p)
		<-c.done
		c.assumed = assumed
		r.apply(ctx, c, c.object, ch.defaulted || ch.endsWith(p))
	}

	var given []byte
	if len(c.changes) > 0 {
		given = c.reply.Patch
	}
	gs.present.notePatch(p, given)
	gs.surprised = !c.assumed.foresaw(given)
	gs.last = p
	c.assumed = nil
	return c
}

// startEarlyCall returns nil if there is no room for the call.
func (r *request) startEarlyCall(ctx context.Context, p *routing.Plugin, object []byte) *earlyCall {
	c := newCall(p, object, decision.Early)
	c.room, c.err = r.reserveOptional(ctx, c)
	if c.err != nil {
		return nil
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx)) // It may outlive this review.
	c.done = make(chan struct{})
	r.background(func() {
		defer close(c.done)
		defer cancel()
		r.run(ctx, c)
		c.room.Shrink(callBytes)
	})
	return &earlyCall{call: c, admission: r.admission, cancel: cancel}
}

// assume keeps a rehearsal with the call, if there is room for it.
func (c *earlyCall) assume(assumed *rehearsal) {
	if assumed != nil && c.room.TryGrow(int64(len(assumed.patched)+len(assumed.next))) {
		c.assumed = assumed
	}
}

// takeEarlyCall returns the call of a guess, with its patch applied, if a call made now would get the same answer.
// Otherwise it returns nil.
func (ch *chain) takeEarlyCall(ctx context.Context, p *routing.Plugin, g *guess) *call {
	if g == nil {
		return nil
	}
	if reason := ch.applyEarlyCall(ctx, p, g.call); reason != "" {
		ch.request.dispatcher.discard(g, reason)
		return nil
	}
	ch.request.dispatcher.history.Right(g.situation)
	return g.call.call
}

// applyEarlyCall waits for an early call and applies its patch. If the answer does not count, it returns the reason.
// The guess has found the call by a hash, so everything is compared here.
func (ch *chain) applyEarlyCall(ctx context.Context, p *routing.Plugin, c *earlyCall) (reason string) {
	r, current := ch.request, ch.attributes.Object
	changed := !bytes.Equal(c.object, current)
	switch {
	case c.plugin != p:
		return "the plugin has been edited since"
	case !c.admission.SameButForObject(r.admission):
		return "it was made for another request"
	case changed && !patch.Same(c.object, current, reads(p)...):
		return changedSince
	case changed && !ch.waitWithinGrace(c):
		return "it had not answered by its turn, and the object has changed since"
	}
	select {
	case <-c.done:
	case <-ctx.Done():
		return "the request's deadline passed before it answered"
	}
	switch {
	case c.dropped():
		return "there was no room or time for it"
	case c.record.Held && time.Since(c.ended()) > holdFor:
		return "its answer was more than a second old"
	case c.err != nil && c.ended().Before(r.record.Time):
		return "it had failed before this review arrived" // The plugin may have recovered.
	}
	r.apply(ctx, c.call, current, ch.defaulted || ch.endsWith(p))
	switch {
	case changed && !patch.Same(c.object, current, c.depends...):
		return "what its patch touches has changed since"
	case changed && c.err != nil:
		return "it failed, and the object has changed since"
	}
	return ""
}

// waitWithinGrace waits for a call for what is left of the grace, and reports whether the call is over.
func (ch *chain) waitWithinGrace(c *earlyCall) bool {
	began := time.Now()
	defer func() { ch.graceUsed += time.Since(began) }()
	select {
	case <-c.done:
		return true
	case <-time.After(max(grace-ch.graceUsed, time.Millisecond)):
		return false
	}
}

// reads returns the JSON pointers that a plugin's answer depends on.
func reads(p *routing.Plugin) []string {
	if p.Spec.Reads == nil {
		return []string{wholeObject}
	}
	return p.Spec.Reads
}
