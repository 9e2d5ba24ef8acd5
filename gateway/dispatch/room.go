package dispatch

import (
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-gateway/usher/gateway/dispatch/budget"
	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// All memory that grows with load comes from three budgets. The required one pays for what decides a request: its
// review, and the calls, replies and patches of Enforce plugins and converters. That work waits for room. The spare
// one pays for other calls, which are dropped when it is full. So they can neither refuse nor delay a request. Early
// calls and their held answers have a budget of their own, so that speed never costs a Warn plugin its call.
//
// A review's account is named after all the Enforce plugins that will get it, because the slowest of them decides how
// long it stays. If it were charged to each of them, a slow plugin would fill the accounts of its fast neighbours.

// Together with the garbage collector's headroom, the budgets fit in the chart's 1 GiB.
const (
	requiredBytes = 512 << 20
	queueBytes    = 128 << 20
	spareBytes    = 96 << 20
	earlyBytes    = 48 << 20
)

// These include the buffers of TLS and the stacks of goroutines.
const (
	// connectionBytes is the memory of a request from the apiserver, apart from its body.
	connectionBytes = 48 << 10
	// callBytes is the memory of a call to a plugin, apart from its body.
	callBytes = 64 << 10
)

// smallReview is the size up to which each call has a copy of its review. Larger reviews have accounts of their own,
// so that they cannot crowd out the small ones for the same plugins.
const smallReview = 128 << 10

// Size is the size of a review that has been read in part, or in full.
type Size struct {
	// Read is how many bytes are in memory. Total is the most that the review can have.
	Read, Total int64
}

// Reservation is the room for one review.
type Reservation struct {
	// Room goes into the Options. Release it when the review is answered. It may be nil.
	Room *budget.Lease
	// Unenforced says that no plugin can refuse the request. Then usher must not refuse it either.
	Unenforced bool
}

// Reserve waits until there is room for an AdmissionReview. It fails if ctx ends first, or if too many reviews are
// waiting for the same plugins. The admission may come from review.PeekRequest, and may be nil.
func (d *Dispatcher) Reserve(
	ctx context.Context, route *routing.Route, admission *review.Request, size Size,
) (Reservation, error) {
	whole := size.Read == size.Total
	likely, possible := enforcers(ctx, route, admission, whole)
	var reservation Reservation
	var err error
	switch {
	case len(likely) > 0:
		reservation.Room, err = d.reserve(ctx, likely, size, "")
	case len(possible) > 0:
		// Most such reviews turn out to be for none of these plugins, and must not wait behind those that are.
		reservation.Room, err = d.reserve(ctx, possible, size, " unlikely")
	case whole:
		reservation.Unenforced = true
	default:
		reservation.Unenforced = true
		reservation.Room, err = d.spare.Reserve(ctx, " reading", size.Total, 0)
	}
	return reservation, err
}

// ReserveConversion is like Reserve, for a ConversionReview whose first object has the given kind.
func (d *Dispatcher) ReserveConversion(
	ctx context.Context, route *routing.Route, from schema.GroupVersionKind, to schema.GroupVersion, size Size,
) (Reservation, error) {
	var converters []*routing.Plugin
	if converter, err := findConverter(route, from, to); err == nil {
		converters = append(converters, converter)
	}
	room, err := d.reserve(ctx, converters, size, "")
	return Reservation{Room: room}, err
}

func (d *Dispatcher) reserve(
	ctx context.Context, plugins []*routing.Plugin, size Size, suffix string,
) (*budget.Lease, error) {
	names := strings.Join(routing.Names(plugins), `", "`)
	account := names + suffix
	if size.Total > smallReview {
		account += " large"
	}
	calls := 1
	if len(plugins) > 0 && plugins[0].Spec.Type == api.Validating {
		calls = len(plugins)
	}
	room, err := d.required.Reserve(ctx, account, reviewBytes(size.Total, calls), connectionBytes+size.Read)
	if err != nil {
		return nil, fmt.Errorf(`usher has too many reviews under way for "%s": %w`, names, err)
	}
	return room, nil
}

// reviewBytes is the memory of a review of the given size, while so many calls are under way for it.
func reviewBytes(size int64, calls int) int64 {
	perCall := int64(callBytes)
	if size <= smallReview {
		perCall += size
	}
	return connectionBytes + size + int64(calls)*perCall
}

// enforcers returns the Enforce plugins that match a request as it arrives. If only its head is known, possible are
// those that the rest could still select. If both lists are empty, it is certain that no Enforce plugin is called.
func enforcers(
	ctx context.Context, route *routing.Route, admission *review.Request, whole bool,
) (likely, possible []*routing.Plugin) {
	candidates := route.Plugins
	var attributes *routing.Attributes
	// The apiserver has already matched an entry's only member.
	if admission != nil && (!route.Entry || len(candidates) > 1) {
		candidates = route.Candidates(&admission.AdmissionRequest)
		attributes = route.Attributes(&admission.AdmissionRequest)
	}
	modes := likelyModes(route, admission, whole)
	for _, p := range candidates {
		if modes.Of(p) != api.Enforce {
			continue
		}
		var m match
		if attributes != nil {
			m = matchPlugin(ctx, attributes, p)
		}
		switch {
		case m.skipReason == "": // An error in matching can refuse the request too.
			likely = append(likely, p)
		case !whole && !settledByHead(m.skipReason, admission):
			possible = append(possible, p)
		}
	}
	return likely, possible
}

// likelyModes errs towards Enforce if only the head of a review is known, because that may end before the user does.
func likelyModes(route *routing.Route, admission *review.Request, whole bool) routing.Modes {
	overrides := route.Table.Environment.Overrides
	switch {
	case admission == nil:
		return overrides.AtMost("", time.Now())
	case !whole:
		return overrides.AtMost(admission.Namespace, time.Now())
	}
	return overrides.For(&admission.AdmissionRequest, time.Now())
}

// settledByHead reports whether a reason to skip a plugin holds whatever the request's objects are.
func settledByHead(reason routing.SkipReason, admission *review.Request) bool {
	if reason == routing.SkipNamespace {
		return admission.Resource.Resource != "namespaces"
	}
	return reason == routing.SkipRules || reason == routing.SkipExact || reason == routing.SkipExempt
}

// reserveOptional returns the room for an optional call. It never waits.
func (r *request) reserveOptional(ctx context.Context, c *call) (*budget.Lease, *review.CallError) {
	from := r.dispatcher.spare
	if c.record.Invocation == decision.Early {
		from = r.dispatcher.early
	}
	account := c.plugin.Name
	if r.explaining() {
		account += " explaining"
	}
	// The call pays for the whole review, because it can keep that in memory longer than the Enforce plugins do.
	size := int64(len(c.object) + len(r.admission.OldObject.Raw))
	room, err := from.Reserve(ctx, account, reviewBytes(size, 1), 0)
	if err != nil {
		return nil, review.Errorf(review.Overloaded, "it has too many calls under way")
	}
	return room, nil
}
