package dispatch

import (
	"slices"
	"time"

	"github.com/usher-gateway/usher/gateway/dispatch/history"
	"github.com/usher-gateway/usher/routing"
)

// usher notes every guess, and sees whether it comes true. Only where guesses keep coming true does it make an early
// call for one, so learning costs no calls. Each guess is settled once: at its mutator's turn, or when it is clear
// that this will not come.
//
// A guess is open while the review that made it runs. If it is for a later review, it is then held, until that
// collects it. A call is recorded by the review that collects it, and otherwise by the one that made it.

// target is a mutator, with the key of the review that it is expected to get.
type target struct {
	plugin *routing.Plugin
	key    uint64
}

// guess says that a mutator will be sent a certain review.
type guess struct {
	target
	situation history.Situation
	// second says that the review will come in the second round.
	second bool
	// due are the mutators that are due for the second round by then.
	due  []mutator
	made time.Time
	// call is nil unless usher has acted on the guess.
	call *earlyCall

	// The fields below are for a guess that is held for another review.

	// asked are the calls that were held for the same API request when the guess was. The review that collects the
	// guess does not make those again. Some may have been taken since, and giving one of those up costs an identical
	// request its call.
	asked []target
	// removed is closed when a guess with a call is no longer held.
	removed                    chan struct{}
	held, givenUp, uncollected bool
}

func (g *guess) called() bool { return g.call != nil }

// guesses are what one chain expects of the mutators to come.
type guesses struct {
	// lineUp is empty if the chain makes and takes no early calls.
	lineUp  []mutator
	present *outlook
	// second says that the chain is in the second round. For an entry, only a held guess can tell.
	second bool

	// open are the chain's own guesses, at mutators whose turn has not come.
	open []*guess
	// asked are the early calls that are under way for the API request, from this review and from earlier ones.
	asked []target
	// due are the mutators that earlier reviews have found due for the second round.
	due []mutator
	// surprised says that the last forecast has not foreseen what a mutator did, or has ended at that mutator.
	surprised bool
	// last is the last mutator whose turn has come.
	last *routing.Plugin
}

// settleTurn settles the guesses at a mutator whose turn has come, whichever review has made them. It returns one that
// has come true and has a call, or nil. That one is left to the caller to settle.
func (ch *chain) settleTurn(p *routing.Plugin) *guess {
	r, gs := ch.request, &ch.guesses
	arrived := target{plugin: p, key: gs.present.key(p)}
	var right []*guess
	for _, g := range gs.take(func(g *guess) bool { return g.plugin == p && g.second == gs.second }) {
		if g.target == arrived {
			right = append(right, g)
		} else {
			ch.drop(g, changedSince)
		}
	}
	if r.route.Entry {
		held := r.dispatcher.held.collect(arrived.key, !slices.ContainsFunc(right, (*guess).called))
		gs.inherit(held)
		right = append(right, held...)
	}
	gs.forget(arrived)

	var answered *guess
	for _, g := range right {
		switch {
		case g.called():
			answered = g
			g.call.second = gs.second && !r.route.Entry
			r.calls = append(r.calls, g.call.call)
		case g.held && time.Since(g.made) > holdFor:
			r.dispatcher.history.Wrong(g.situation, false) // An answer would have been too old.
		default:
			r.dispatcher.history.Right(g.situation)
		}
	}
	return answered
}

// take removes and returns some of the open guesses.
func (gs *guesses) take(wanted func(*guess) bool) (taken []*guess) {
	for _, g := range gs.open {
		if wanted(g) {
			taken = append(taken, g)
		}
	}
	gs.open = slices.DeleteFunc(gs.open, wanted)
	return taken
}

func (gs *guesses) forget(asked target) {
	gs.asked = slices.DeleteFunc(gs.asked, func(t target) bool { return t == asked })
}

// inherit takes over what earlier reviews knew about the API request.
func (gs *guesses) inherit(held []*guess) {
	for _, g := range held {
		gs.second = gs.second || g.second
		gs.due = append(gs.due, g.due...)
		for _, t := range g.asked {
			if !slices.Contains(gs.asked, t) {
				gs.asked = append(gs.asked, t)
			}
		}
	}
}

// replaceOutdated gives up, after a surprise, all that the new forecast does not expect.
func (ch *chain) replaceOutdated(expected []target) {
	if ch.guesses.surprised {
		ch.guesses.surprised = false
		ch.keepOnly(expected, changedSince)
	}
}

func (ch *chain) keepOnly(expected []target, reason string) {
	gs := &ch.guesses
	for _, g := range gs.take(func(g *guess) bool { return !slices.Contains(expected, g.target) }) {
		ch.drop(g, reason)
	}
	// The calls that are left are those of earlier reviews.
	for _, t := range slices.Clone(gs.asked) {
		if !slices.Contains(expected, t) {
			ch.request.dispatcher.held.giveUp(t.key)
			gs.forget(t)
		}
	}
}

// settleRest ends a chain's guesses. If other reviews are to follow, the guesses at those are held for them.
func (ch *chain) settleRest(othersFollow bool) {
	const neverCame = "its turn never came"
	r, gs := ch.request, &ch.guesses
	if !othersFollow {
		ch.keepOnly(nil, neverCame)
		return
	}
	for _, g := range gs.take(func(g *guess) bool { return g.second == gs.second && r.onRoute(g.plugin) }) {
		ch.drop(g, neverCame)
	}
	for _, g := range gs.open {
		g.asked = gs.asked
	}
	if len(gs.open) > 0 {
		r.hold(gs.open)
	}
}

// drop settles one of the chain's own guesses as wrong.
func (ch *chain) drop(g *guess, reason string) {
	r := ch.request
	r.dispatcher.discard(g, reason)
	if g.called() {
		r.calls = append(r.calls, g.call.call)
		ch.guesses.forget(g.target)
	}
}

// discard counts a guess as wrong, and ends its call.
func (d *Dispatcher) discard(g *guess, reason string) {
	d.history.Wrong(g.situation, g.called())
	if g.called() {
		g.call.record.Detail = reason
		g.call.cancel()
	}
}
