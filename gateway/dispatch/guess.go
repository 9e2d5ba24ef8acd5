package dispatch

import (
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"time"

	regv1 "k8s.io/api/admissionregistration/v1"

	"github.com/usher-gateway/usher/gateway/dispatch/patch"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// At each mutator's turn, usher guesses that the later ones will be sent the object as it is now. It notes every such
// guess, and sees whether it comes true. Only where guesses keep coming true does it make an early call for one.
// Nothing in this file can change a result: early.go checks each answer before it counts.

const (
	// maxAhead is the most mutators that one turn guesses at.
	maxAhead = 32
	// maxMatching is how long it may take to match the mutators of other entries. A namespace that is not in the
	// cache, or a costly condition, must not hold up the review.
	maxMatching = 25 * time.Millisecond
)

// guess says that a mutator will be sent a certain review.
type guess struct {
	plugin *routing.Plugin
	// key is a hash of the plugin's name and of the review, as far as the plugin reads it.
	key       uint64
	situation situation
	// second says that the review will come in the apiserver's second round.
	second bool
	// call is nil unless usher has acted on the guess.
	call *earlyCall

	// The fields below are for a guess that is held for another entry's review.
	heldSince time.Time
	// asked are all calls that were held for the same API request when the guess was.
	asked []target
	// removed is closed when a guess with a call is no longer held.
	removed              chan struct{}
	givenUp, uncollected bool
}

func (g *guess) called() bool { return g.call != nil }

// sameTurn reports whether both guesses were made at the same point of a chain.
func (g *guess) sameTurn(other *guess) bool { return g.situation[0] == other.situation[0] }

// target is a mutator, with the key of the review that it is expected to get.
type target struct {
	plugin *routing.Plugin
	key    uint64
}

// guesses are what one chain expects of the mutators to come.
type guesses struct {
	// open are the chain's own guesses, at mutators whose turn has not come.
	open []*guess
	// asked are the early calls that are under way for the API request, from this review and from earlier ones.
	asked []target
	// second says that this review is known to belong to the apiserver's second round.
	second bool
	// request is the digest of the review without its object, or zero if that is not known yet.
	request uint64
	present outlook
}

// outlook is what has been worked out so far for a chain's present object.
type outlook struct {
	keys      map[*routing.Plugin]uint64
	situation *situation
	// earlier and later are the results of otherMutators, if matched is true.
	earlier, later []*routing.Plugin
	matched        bool
}

// guessing reports whether the request may be sent to any mutator early.
func (r *request) guessing() bool { return !r.admission.Secret() && !r.explaining() }

// guessAtTurn guesses at the mutators after the candidate with index i, before that is called.
func (ch *chain) guessAtTurn(ctx context.Context, i int) {
	r := ch.request
	var later []*routing.Plugin
	for j := i + 1; j < len(r.candidates) && len(later) < maxAhead; j++ {
		p := r.candidates[j]
		due := !ch.inSecondRound || slices.Contains(ch.reinvoke, p)
		if due && p.Spec.Mode == api.Enforce && ch.match(ctx, j).ok() {
			later = append(later, p)
		}
	}
	_, elsewhere := ch.otherMutators(ctx)
	ch.guess(ctx, r.candidates[i].Name, append(later, elsewhere...), nil)
}

// guessAfterChange guesses at the other entries' mutators once this entry has changed the object, while the apiserver
// is still to apply the patch. The change also makes the IfNeeded mutators in front due for a second round.
func (ch *chain) guessAfterChange(ctx context.Context) {
	earlier, later := ch.otherMutators(ctx)
	if ch.guesses.second {
		earlier = nil
	}
	ch.guess(ctx, "after "+ch.changedBy[len(ch.changedBy)-1].plugin.Name, later, earlier)
}

// guess expects the present object to be sent to the later mutators, and then to some again in the second round.
func (ch *chain) guess(ctx context.Context, turn string, later, again []*routing.Plugin) {
	d, gs := ch.request.dispatcher, &ch.guesses
	plugins := first(slices.Concat(later, again), maxAhead)
	// A guess at a mutator that is never called early only serves to pass on what has been asked.
	for len(plugins) > 0 && !mayCallEarly(plugins[len(plugins)-1]) {
		plugins = plugins[:len(plugins)-1]
	}
	if len(plugins) == 0 {
		return
	}
	if gs.present.situation == nil {
		gs.present.situation = new(newSituation(d.seed, ch.request.admission, ch.attributes.Object))
	}
	s := gs.present.situation.then(d.seed, turn)
	if gs.second || ch.inSecondRound {
		s = s.then(d.seed, "second round")
	}
	for i, p := range plugins {
		s = s.then(d.seed, p.Name)
		expected := target{plugin: p, key: ch.key(p)}
		if slices.Contains(gs.asked, expected) {
			continue
		}
		g := &guess{plugin: p, key: expected.key, situation: s, second: gs.second || i >= len(later)}
		if mayCallEarly(p) && d.history.trusts(s) {
			g.call = ch.startEarlyCall(ctx, p)
		}
		if g.called() {
			gs.asked = append(gs.asked, expected)
		}
		gs.open = append(gs.open, g)
	}
}

// mayCallEarly is false for a mutator whose conditions use the authorizer, because usher cannot tell if it matches.
func mayCallEarly(p *routing.Plugin) bool {
	return p.Spec.SideEffectFree() && !p.Spec.Isolate && !p.UsesAuthorizer && len(p.ValidationErrors) == 0
}

// key identifies the review that a mutator would be sent now.
func (ch *chain) key(p *routing.Plugin) uint64 {
	seed, gs := ch.request.dispatcher.seed, &ch.guesses
	if key, known := gs.present.keys[p]; known {
		return key
	}
	if gs.request == 0 {
		gs.request = ch.request.admission.Digest(seed)
	}
	if gs.present.keys == nil {
		gs.present.keys = map[*routing.Plugin]uint64{}
	}
	object := patch.Digest(seed, ch.attributes.Object, reads(p)...)
	key := maphash.Comparable(seed, [3]uint64{maphash.String(seed, p.Name), gs.request, object})
	gs.present.keys[p] = key
	return key
}

// otherMutators returns the Enforce mutators of other entries that the apiserver may yet send the present object to.
// The earlier ones come in front of this entry, and get it only in the second round.
func (ch *chain) otherMutators(ctx context.Context) (earlier, later []*routing.Plugin) {
	r, present := ch.request, &ch.guesses.present
	if !r.route.Entry || present.matched {
		return present.earlier, present.later
	}
	present.matched = true
	ctx, cancel := context.WithTimeout(ctx, maxMatching)
	defer cancel()
	all := r.route.Table.All(api.Mutating)
	attributes := all.Attributes(&r.admission.AdmissionRequest).With(ch.attributes.Object)
	candidates := all.Candidates(&r.admission.AdmissionRequest)
	if !slices.ContainsFunc(candidates, mayCallEarly) {
		return nil, nil
	}
	for _, p := range candidates {
		inFront := routing.Compare(p, r.candidates[0]) < 0
		onlyAgain := inFront || ch.guesses.second
		switch {
		case len(present.later) == maxAhead || ctx.Err() != nil:
			return present.earlier, present.later
		case p.Spec.Mode != api.Enforce, onlyAgain && !ifNeeded(p), inFront && len(ch.changedBy) == 0:
			continue
		case r.onRoute(p) || attributes.WantsOriginal(p):
			continue
		}
		m := matchPlugin(ctx, attributes, p)
		_, isCondition := errors.AsType[routing.ConditionError](m.err)
		switch {
		case m.err != nil && !isCondition:
			return present.earlier, present.later // The namespace cannot be read.
		case m.ok() && inFront:
			present.earlier = append(present.earlier, p)
		case m.ok():
			present.later = append(present.later, p)
		}
	}
	return present.earlier, present.later
}

func ifNeeded(p *routing.Plugin) bool {
	return p.Spec.ReinvocationPolicy == regv1.IfNeededReinvocationPolicy
}
