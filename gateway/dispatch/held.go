package dispatch

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/usher-gateway/usher/gateway/dispatch/history"
)

const (
	// holdFor is how long an answer stays good for another entry's review. A guess without a call counts as
	// right if it comes true as soon.
	holdFor = time.Second
	// maxHeld bounds the guesses without a call, at about 200 bytes each. Those with a call have earlyBytes.
	maxHeld = 1 << 15
)

// heldGuesses are the guesses that wait for the reviews of other entries. Nothing in a review tells which API request
// it belongs to, so a guess goes to the first review that has its key. It is safe for concurrent use.
type heldGuesses struct {
	history *history.History

	mu sync.Mutex
	// byKey has the oldest guesses first. There are several for a key if several mutators' turns made one, and
	// if identical requests are under way.
	byKey map[uint64][]*guess
	// uncalled are the guesses without a call, in the order in which they were held. Some have been collected already.
	uncalled []*guess
}

// add holds guesses. The caller must see to it that those with a call are withdrawn in time.
func (h *heldGuesses) add(guesses []*guess) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, g := range guesses {
		g.held = true
		if g.call == nil {
			if len(h.uncalled) >= maxHeld {
				continue
			}
			h.uncalled = append(h.uncalled, g)
		}
		h.byKey[g.key] = append(h.byKey[g.key], g)
	}
}

// collect removes and returns the guesses that one API request has left for a key: the oldest with a call, if that is
// wanted, and the oldest of each other situation. No guess is ever returned twice.
func (h *heldGuesses) collect(key uint64, wantCall bool) []*guess {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.expire()
	var found []*guess
	if i := slices.IndexFunc(h.byKey[key], (*guess).called); i >= 0 && wantCall {
		found = append(found, h.byKey[key][i])
	}
	for _, g := range h.byKey[key] {
		sameSteps := func(other *guess) bool { return other.situation.SameSteps(g.situation) }
		if !g.called() && !slices.ContainsFunc(found, sameSteps) {
			found = append(found, g)
		}
	}
	for _, g := range found {
		h.remove(g)
	}
	return found
}

// expire counts the guesses without a call that nobody has collected in time as wrong. The caller must hold the lock.
func (h *heldGuesses) expire() {
	limit := time.Now().Add(-holdFor)
	for len(h.uncalled) > 0 && h.uncalled[0].made.Before(limit) {
		g := h.uncalled[0]
		h.uncalled[0] = nil
		h.uncalled = h.uncalled[1:]
		if h.remove(g) {
			h.history.Wrong(g.situation, false)
		}
	}
}

// withdraw removes a guess, and reports false if it has been collected.
func (h *heldGuesses) withdraw(g *guess) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.remove(g)
}

// giveUp has the oldest guess with a call for a key withdrawn, if there is one.
func (h *heldGuesses) giveUp(key uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if i := slices.IndexFunc(h.byKey[key], (*guess).called); i >= 0 {
		g := h.byKey[key][i]
		g.givenUp = true
		h.remove(g)
	}
}

// remove reports false if the guess is not held. The caller must hold the lock.
func (h *heldGuesses) remove(g *guess) bool {
	list := h.byKey[g.key]
	i := slices.Index(list, g)
	switch {
	case i < 0:
		return false
	case len(list) == 1:
		delete(h.byKey, g.key)
	default:
		h.byKey[g.key] = slices.Delete(list, i, i+1)
	}
	if g.called() {
		close(g.removed)
	}
	return true
}

// hold leaves guesses for the reviews of other entries. The request's record is finished when each call has been
// collected or has expired, because it lists the calls that were wasted.
func (r *request) hold(guesses []*guess) {
	for _, g := range guesses {
		if g.called() {
			g.call.record.Held = true
			g.removed = make(chan struct{})
			r.held = append(r.held, g)
		}
	}
	r.dispatcher.held.add(guesses)
	for _, g := range r.held {
		r.outlivesAnswer = true
		r.background(func() { r.dispatcher.watch(g) })
	}
}

// watch waits until a held call is collected, and discards it if that does not happen in time.
func (d *Dispatcher) watch(g *guess) {
	g.awaitRemoval(d.lifetime)
	switch {
	case d.held.withdraw(g):
		d.discard(g, "no review asked for it within a second of its answer")
	case g.givenUp:
		d.discard(g, changedSince)
	default:
		return
	}
	g.uncollected = true
}

// awaitRemoval returns early if the answer gets too old, or ctx ends.
func (g *guess) awaitRemoval(ctx context.Context) {
	select {
	case <-g.removed:
		return
	case <-ctx.Done():
		return
	case <-g.call.done:
	}
	select {
	case <-g.removed:
	case <-ctx.Done():
	case <-time.After(holdFor - time.Since(g.call.ended())):
	}
}

// wastedCalls are the held calls that no review has collected. All must have left heldGuesses.
func (r *request) wastedCalls() (calls []*call) {
	for _, g := range r.held {
		if g.uncollected {
			calls = append(calls, g.call.call)
		}
	}
	return calls
}
