package dispatch

import (
	"context"
	"slices"
	"time"

	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// chain is the state of one run through the mutators. The result is always that of calling them one by one: each
// mutator is matched against the output of the one before it, and is sent that output.
type chain struct {
	request *request
	// attributes hold the object that the next mutator is sent.
	attributes *routing.Attributes
	// defaulted is true once a patch has been applied, because the defaults are applied with it.
	defaulted bool

	merger merger
	// kept is the room that the request holds for the chain's present object.
	kept int64
	// changedBy are the calls that changed the object.
	changedBy []*call

	// upToDate are the IfNeeded mutators that have been called since the last change. The next change moves them
	// to reinvoke, the list for the second round.
	upToDate, reinvoke []*routing.Plugin

	guesses   guesses
	graceUsed time.Duration
}

// mutate invokes the mutators in order, until one refuses the request. It returns the object as they left it, and
// the patch to answer with.
func (r *request) mutate(ctx context.Context) (object, merged []byte, err error) {
	ch := &chain{
		request:    r,
		attributes: r.route.Attributes(&r.admission.AdmissionRequest),
		merger:     merger{received: r.admission.Object.Raw},
		graceUsed:  time.Since(r.record.Time),
	}
	ch.run(ctx)
	if !r.verdict.Refused() {
		merged, r.changed, err = ch.merger.patch()
		for _, c := range r.finishWarnCalls() {
			r.judge(c)
		}
	}
	ch.end()
	return ch.attributes.Object, merged, err
}

func (ch *chain) run(ctx context.Context) {
	r := ch.request
	ch.guesses = guesses{lineUp: r.lineUp(), present: &outlook{request: r, own: ch.attributes}}
	othersFollow := false
	defer func() { ch.settleRest(othersFollow) }() // Even a panic must leave no early call behind.
	for _, p := range r.candidates {
		if r.verdict.Refused() {
			r.recordSkip(p, skipNotReached)
			continue
		}
		ch.invoke(ctx, p, decision.Ordinary)
	}
	// For an entry, the apiserver runs the second round.
	if !r.route.Entry {
		ch.secondRound(ctx)
		return
	}
	if r.verdict.Refused() {
		return
	}
	if ch.guesses.surprised {
		ch.forecastAfter(ctx, ch.guesses.last)
	}
	othersFollow = true
}

// end keeps the mutators' changes for an explanation. Otherwise it lets go of them, because shadow calls can keep
// the request in memory after its room is gone.
func (ch *chain) end() {
	r := ch.request
	if r.explaining() {
		// An explanation shows each mutator's change, even if a later mutator has undone it.
		r.changed = len(ch.changedBy) > 0
		return
	}
	for _, c := range ch.changedBy {
		c.changes = nil
	}
}

func (ch *chain) secondRound(ctx context.Context) {
	ch.guesses.second = true
	for _, p := range ch.request.candidates {
		if ch.request.verdict.Refused() {
			return
		}
		if slices.Contains(ch.reinvoke, p) {
			ch.invoke(ctx, p, decision.Second)
		}
	}
}

// invoke matches a candidate against the present object, and calls it as its mode says.
func (ch *chain) invoke(ctx context.Context, p *routing.Plugin, invocation decision.Invocation) {
	r := ch.request
	if m := r.matchAtTurn(ctx, ch.attributes, p); !m.ok() {
		r.passOver(ctx, p, m)
		return
	}
	switch r.modes.Of(p) {
	case api.Shadow:
		r.shadow(p, ch.attributes.Object)
	case api.Warn:
		r.warn(ctx, p, ch.attributes.Object, invocation)
	default:
		ch.enforce(ctx, p, invocation)
	}
}

// enforce gets the answer of a mutator in Enforce mode, and applies it to the chain's object.
func (ch *chain) enforce(ctx context.Context, p *routing.Plugin, invocation decision.Invocation) {
	r := ch.request
	var c *call
	if len(ch.guesses.lineUp) > 0 {
		c = ch.callAhead(ctx, p, invocation)
	} else {
		c = r.prepareCall(ctx, p, ch.attributes.Object, invocation)
		r.run(ctx, c)
		r.apply(ctx, c, c.object, ch.defaulted || ch.endsWith(p))
	}
	r.judge(c)
	if c.next != nil {
		ch.advance(c)
	}
	if ifNeeded(p) {
		ch.upToDate = append(ch.upToDate, p)
	}
	// A long chain must not keep every version of the object in memory.
	c.object = nil
	c.reply = nil
	c.depends = nil
	c.patched = nil
	c.next = nil
}

// endsWith reports whether this mutator's output goes to the apiserver only, and not to a plugin or a person.
func (ch *chain) endsWith(p *routing.Plugin) bool {
	candidates := ch.request.candidates
	last := p == candidates[len(candidates)-1]
	return last && len(ch.upToDate) == 0 && len(ch.reinvoke) == 0 && !ch.request.explaining()
}

// advance makes a call's output the chain's object.
func (ch *chain) advance(c *call) {
	if len(c.changes) > 0 {
		if len(ch.upToDate) > 0 && len(ch.request.changedOutside(ch.attributes.Object, c.patched, nil)) > 0 {
			ch.reinvoke = append(ch.reinvoke, ch.upToDate...)
			ch.upToDate = nil
		}
		ch.request.noteMutation(mutation{c.record, ch.attributes.Object, c.patched, c.changes})
		ch.changedBy = append(ch.changedBy, c)
	}
	ch.merger.add(c, ch.attributes.Object)
	ch.request.room.Shrink(ch.kept)
	ch.kept = c.kept
	ch.attributes = ch.attributes.With(c.next)
	ch.defaulted = true
	ch.guesses.present = &outlook{request: ch.request, own: ch.attributes, defaulted: true}
}
