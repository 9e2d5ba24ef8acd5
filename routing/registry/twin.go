package registry

import (
	"context"
	"time"

	"github.com/usher-gateway/usher/routing"
)

// rereadWait fits in the second that an entry has beyond its plugin's timeout.
const rereadWait = 750 * time.Millisecond

// Originals is the source of adopted webhooks.
type Originals interface {
	// Reread reads an adopted webhook past every cache. A nil plugin with no error means that it is gone.
	Reread(context.Context, *routing.Plugin) (*routing.Plugin, error)
}

// agrees reports whether a twin's entry was written for this version of an adopted webhook.
// The revision stays through an edit, so it cannot tell.
func agrees(p *routing.Plugin, m routing.Member) bool {
	return p.Fingerprint == m.Fingerprint && (m.Address == "" || m.Address == p.AddressDigest())
}

// confirmTwin gives the route for a twin that disagrees with this replica's copy of its original. Either can be the
// older one, so it reads the original. Without that, an owner that changes its rules and its path together would get
// requests at a path that does not know them.
//
// If the read fails, the copy serves. But it cannot serve a twin that fails closed from another address or policy.
func (r *Registry) confirmTwin(ctx context.Context, route *routing.Route, m routing.Member) *routing.Route {
	originals, ok := r.remoteOf(m.Revision).(Originals)
	if !ok {
		return route
	}
	known := route.Plugins[0]
	serves := !m.FailsClosed || known.Spec.FailsClosed() && m.Address == known.AddressDigest()
	if serves {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, rereadWait)
		defer cancel()
	}
	live, err := r.fetchOnce(ctx, m.Name+"/live", func(ctx context.Context) (*routing.Plugin, error) {
		return originals.Reread(ctx, known)
	}).wait(ctx)
	switch {
	case err != nil && !serves:
		live = routing.Unreadable(known.Spec.Type, m)
	case err != nil || live == nil:
		return route
	}
	route = replace(route.Table, map[string]*routing.Plugin{m.Name: live}).Entry(known.Spec.Type, []routing.Member{m})
	route.Outdated = live.Fingerprint != m.Fingerprint
	return route
}
