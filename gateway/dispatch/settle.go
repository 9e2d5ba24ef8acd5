package dispatch

import (
	"slices"

	"github.com/usher-gateway/usher/routing"
)

// Every guess is settled once: as right or wrong at its mutator's turn, or as wrong if that never comes.

// settleTurn settles the guesses at a mutator whose turn has come, whichever review has made them. It returns one that
// has come true and has a call, or nil. That one is left to the caller to settle.
func (ch *chain) settleTurn(p *routing.Plugin) *guess {
	r, gs := ch.request, &ch.guesses
	if !r.route.Entry && len(gs.open) == 0 {
		return nil
	}
	expected := target{plugin: p, key: ch.key(p)}
	var right []*guess
	gs.open = slices.DeleteFunc(gs.open, func(g *guess) bool {
		if g.plugin == p && g.key == expected.key {
			right = append(right, g)
		} else if g.plugin == p {
			ch.drop(g, changedSince)
		}
		return g.plugin == p
	})
	if r.route.Entry {
		held := r.dispatcher.held.collect(expected.key, !slices.ContainsFunc(right, (*guess).called))
		gs.inherit(held)
		right = append(right, held...)
	}
	gs.asked = slices.DeleteFunc(gs.asked, func(t target) bool { return t == expected })

	var answered *guess
	for _, g := range right {
		if g.called() {
			answered = g
			r.calls = append(r.calls, g.call.call)
		} else {
			r.dispatcher.history.right(g.situation)
		}
	}
	return answered
}

// inherit takes over what earlier reviews knew about the API request.
func (gs *guesses) inherit(held []*guess) {
	for _, g := range held {
		gs.second = gs.second || g.second
		for _, t := range g.asked {
			if !slices.Contains(gs.asked, t) {
				gs.asked = append(gs.asked, t)
			}
		}
	}
}

// settleRest ends a chain's guesses. If the request goes on, those at other entries' mutators are held for them.
func (ch *chain) settleRest(goesOn bool) {
	r, gs := ch.request, &ch.guesses
	outdated := func(t target) bool { return !goesOn || r.onRoute(t.plugin) || t.key != ch.key(t.plugin) }
	var held []*guess
	for _, g := range gs.open {
		t := target{plugin: g.plugin, key: g.key}
		if !outdated(t) {
			held = append(held, g)
			continue
		}
		if goesOn && !r.onRoute(g.plugin) {
			ch.drop(g, changedSince)
		} else {
			ch.drop(g, "its turn never came")
		}
	}
	// The calls that are left are those of earlier reviews.
	for _, t := range gs.asked {
		if outdated(t) {
			r.dispatcher.held.giveUp(t.key)
		}
	}
	asked := slices.DeleteFunc(gs.asked, outdated)
	for _, g := range held {
		g.asked = asked
	}
	if len(held) > 0 {
		r.hold(held)
	}
}

// drop settles one of the chain's own guesses as wrong.
func (ch *chain) drop(g *guess, reason string) {
	r := ch.request
	r.dispatcher.discard(g, reason)
	if g.called() {
		r.calls = append(r.calls, g.call.call)
		dropped := target{plugin: g.plugin, key: g.key}
		ch.guesses.asked = slices.DeleteFunc(ch.guesses.asked, func(t target) bool { return t == dropped })
	}
}

// discard counts a guess as wrong, and ends its call.
func (d *Dispatcher) discard(g *guess, reason string) {
	d.history.wrong(g.situation, g.called())
	if g.called() {
		g.call.record.Detail = reason
		g.call.cancel()
	}
}
