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
	// grace is how long a review may wait in vain, in total. Any early call may have to be repeated, with the plugin's
	// whole timeout. So the wait for it must fit in the second that an entry has beyond its plugins' timeouts.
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
// there is one that counts. Unless the last forecast still holds, it makes a new one while it waits. But the
// mutators after one with side effects are not asked before that has answered, because they may look at those effects.
func (ch *chain) callAhead(ctx context.Context, p *routing.Plugin, invocation decision.Invocation) *call {
	r, gs := ch.request, &ch.guesses
	g := ch.settleTurn(p)
	if g != nil && gs.surprised {
		g.call.assumed = ch.forecastAt(ctx, p)
	}
	c := ch.takeEarlyCall(ctx, p, g)
	if c == nil {
		c = r.prepareCall(ctx, p, ch.attributes.Object, invocation)
		if p.Spec.SideEffectFree() {
			r.start(ctx, c)
			c.assumed = ch.forecastAt(ctx, p)
			<-c.done
		} else {
			// A forecast may have passed this mutator, if it matches only after a change that was not foreseen.
			ch.keepOnly(nil, "a mutator with side effects has come first")
			r.run(ctx, c)
		}
		r.apply(ctx, c, c.object, ch.defaulted || ch.endsWith(p))
	}

	var given []byte
	if len(c.changes) > 0 {
		given = c.reply.Patch
	}
	gs.present.notePatch(p, given)
	gs.surprised = !c.assumed.foresaw(given) || !p.Spec.SideEffectFree()
	gs.last = p
	c.assumed = nil
	return c
}

// startEarlyCall returns nil if there is no room for the call.
func (r *request) startEarlyCall(ctx context.Context, p *routing.Plugin, object []byte) *earlyCall {
	c := r.newCall(p, object, decision.Early)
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
	began := time.Now()
	if reason := ch.applyEarlyCall(ctx, p, g.call); reason != "" {
		ch.graceUsed += time.Since(began)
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
	case !c.endsWithin(ctx, grace-ch.graceUsed):
		return "it had not answered soon after its turn"
	case c.err != nil:
		return "it failed, and only a call at the plugin's turn may do that"
	case c.record.Held && time.Since(c.ended()) > holdFor:
		return "its answer was more than a second old"
	}
	r.apply(ctx, c.call, current, ch.defaulted || ch.endsWith(p))
	switch {
	case changed && !patch.Same(c.object, current, c.depends...):
		return "what its patch touches has changed since"
	case c.err != nil:
		return "its patch could not be used"
	}
	return ""
}

// endsWithin waits for a call, and reports whether it is over.
func (c *earlyCall) endsWithin(ctx context.Context, wait time.Duration) bool {
	select {
	case <-c.done:
		return true
	case <-ctx.Done():
		return false
	case <-time.After(max(wait, time.Millisecond)):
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
