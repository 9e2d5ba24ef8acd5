package dispatch

import (
	"context"
	"slices"
	"time"

	regv1 "k8s.io/api/admissionregistration/v1"

	"github.com/usher-gateway/usher/gateway/dispatch/history"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// A forecast plays the rest of the chain as the apiserver would: the later mutators of this entry and of the others,
// and then the second round. It assumes that each changes nothing, or gives the patch that it gave last time. For each
// mutator it makes a guess at the review that this will get. Nothing here can change a result: early.go checks
// every answer before it counts. A forecast ends at the first mutator with side effects.

const (
	// maxGuesses is the most that one forecast makes.
	maxGuesses = 32
	// maxForecast is how long a forecast may wait for a namespace that is not in the cache, or for a costly condition.
	maxForecast = 25 * time.Millisecond
)

// mutator is a plugin in Enforce mode that the request may come to, or a native webhook with side effects.
type mutator struct {
	plugin *routing.Plugin
	// own says that it is on this review's route.
	own    bool
	native bool
}

// lineUp returns all mutators that the request may come to, in their order. It returns none if no call can be early.
func (r *request) lineUp() []mutator {
	if r.admission.Secret() || r.explaining() {
		return nil
	}
	var all []mutator
	for _, p := range r.candidates {
		all = append(all, mutator{plugin: p, own: true})
	}
	if r.route.Entry {
		for _, p := range r.route.Table.All(api.Mutating).Candidates(&r.admission.AdmissionRequest) {
			if !r.onRoute(p) {
				all = append(all, mutator{plugin: p})
			}
		}
	}
	all = slices.DeleteFunc(all, func(m mutator) bool { return r.modes.Of(m.plugin) != api.Enforce })
	if len(all) < 2 || !slices.ContainsFunc(all, func(m mutator) bool { return mayCallEarly(m.plugin) }) {
		return nil
	}
	if natives := r.route.Table.Environment.Natives; natives != nil && r.route.Entry {
		for _, p := range natives.WithSideEffects().Candidates(&r.admission.AdmissionRequest) {
			all = append(all, mutator{plugin: p, native: true})
		}
	}
	slices.SortFunc(all, func(a, b mutator) int { return routing.Compare(a.plugin, b.plugin) })
	return all
}

// mayCallEarly is false for a mutator whose conditions use the authorizer, because usher cannot tell if it matches.
func mayCallEarly(p *routing.Plugin) bool {
	return p.Spec.SideEffectFree() && !p.Spec.Isolate && !p.UsesAuthorizer && len(p.ValidationErrors) == 0
}

func ifNeeded(p *routing.Plugin) bool {
	return p.Spec.ReinvocationPolicy == regv1.IfNeededReinvocationPolicy
}

// forecast is the state of the chain as it is played ahead.
type forecast struct {
	chain     *chain
	outlook   *outlook
	situation history.Situation
	second    bool
	// upToDate and due are as the chain's upToDate and reinvoke.
	upToDate, due []mutator
	// expected are the reviews that it has foreseen.
	expected []target
	// blocked says that it has come to a mutator with side effects, which later ones may look at. Its last guess is
	// then at the next review that usher gets. That has no call, and only passes on what is known about the request.
	blocked bool
	over    bool
}

// forecastAt plays the chain from a mutator whose call is under way. It returns what it has assumed of that mutator.
func (ch *chain) forecastAt(ctx context.Context, p *routing.Plugin) *rehearsal {
	ctx, cancel := context.WithTimeout(ctx, maxForecast)
	defer cancel()
	f, present, later := ch.newForecast(p, "at")
	assumed := f.pass(ctx, present)
	f.play(ctx, later)
	return assumed
}

// forecastAfter plays the chain from an entry's last mutator, while the apiserver is still to apply the patch.
func (ch *chain) forecastAfter(ctx context.Context, p *routing.Plugin) {
	ctx, cancel := context.WithTimeout(ctx, maxForecast)
	defer cancel()
	f, _, later := ch.newForecast(p, "after")
	f.play(ctx, later)
}

func (ch *chain) newForecast(p *routing.Plugin, when string) (f *forecast, present mutator, later []mutator) {
	gs := &ch.guesses
	f = &forecast{chain: ch, outlook: gs.present, second: gs.second}
	f.situation = gs.present.situation().Then(when).Then(p.Name)
	at := slices.IndexFunc(gs.lineUp, func(m mutator) bool { return m.plugin == p })
	later = gs.lineUp[at+1:]
	if f.second {
		f.situation = f.situation.Then("second round")
		later = slices.DeleteFunc(slices.Clone(later), func(m mutator) bool { return !ifNeeded(m.plugin) })
		return f, gs.lineUp[at], later
	}
	for _, m := range gs.lineUp[:at] {
		switch {
		case !ifNeeded(m.plugin):
		case slices.Contains(ch.reinvoke, m.plugin) || slices.Contains(gs.due, m) || !m.own && len(ch.changedBy) > 0:
			f.due = append(f.due, m)
		default:
			f.upToDate = append(f.upToDate, m)
		}
	}
	return f, gs.lineUp[at], later
}

// play takes the object through the later mutators, and then through the second round.
func (f *forecast) play(ctx context.Context, later []mutator) {
	for _, m := range later {
		f.visit(ctx, m)
	}
	if !f.second {
		f.second = true
		for _, m := range slices.Clone(f.due) {
			f.visit(ctx, m)
		}
	}
	f.chain.replaceOutdated(f.expected)
}

// visit makes a guess at a mutator, if that matches.
func (f *forecast) visit(ctx context.Context, m mutator) {
	if f.over {
		return
	}
	p, attributes := m.plugin, f.outlook.attributes(m)
	// Conditions take far longer than the rest, so they wait until a call depends on them.
	reason, err := attributes.MatchWithoutConditions(ctx, p)
	// usher cannot tell what it would be sent in another version.
	otherVersion := !m.own && (reason == "" || reason == routing.SkipRules) && attributes.WantsOtherVersion(p)
	switch {
	case err != nil:
		f.over = true
	case reason != "" && !otherVersion:
	case m.native || otherVersion:
		f.blocked = f.blocked || !p.Spec.SideEffectFree()
	default:
		f.guess(ctx, m, attributes)
		f.over = f.blocked || len(f.expected) == maxGuesses
	}
}

// guess notes the review that a mutator is expected to get, and makes an early call if the history trusts that.
func (f *forecast) guess(ctx context.Context, m mutator, attributes *routing.Attributes) {
	ch, p := f.chain, m.plugin
	f.situation = f.situation.Then(p.Name)
	expected := target{plugin: p, key: f.outlook.key(p)}
	f.expected = append(f.expected, expected)
	if slices.Contains(ch.guesses.asked, expected) {
		f.pass(ctx, m)
		return
	}

	g := &guess{target: expected, situation: f.situation, second: f.second, due: f.due, made: time.Now()}
	ch.guesses.open = append(ch.guesses.open, g)
	if f.blocked || !p.Spec.SideEffectFree() {
		f.blocked = true
		return
	}
	if mayCallEarly(p) && ch.request.dispatcher.history.Trusts(g.situation) && matchPlugin(ctx, attributes, p).ok() {
		g.call = ch.request.startEarlyCall(ctx, p, attributes.Object)
	}
	assumed := f.pass(ctx, m)
	if g.called() {
		ch.guesses.asked = append(ch.guesses.asked, expected)
		g.call.assume(assumed)
	}
}

// pass moves past a mutator. It returns the patch that it has assumed, or nil.
func (f *forecast) pass(ctx context.Context, m mutator) *rehearsal {
	// Another entry's mutator usually stands alone, and then ends its chain.
	defaulted := f.outlook.defaulted || !m.own || f.chain.endsWith(m.plugin)
	assumed := f.outlook.rehearse(ctx, m.plugin, defaulted)
	if assumed != nil {
		f.outlook = f.outlook.after(assumed.next)
		f.situation = f.situation.Then("its patch")
		f.due = append(f.due, f.upToDate...)
		f.upToDate = nil
	}
	if ifNeeded(m.plugin) {
		f.upToDate = append(f.upToDate, m)
	}
	return assumed
}
