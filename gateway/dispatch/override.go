package dispatch

import (
	"context"
	"fmt"
	"slices"

	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// An override gives a plugin another mode for one request. So nothing in this package reads a plugin's own mode to
// decide what to do: it asks request.modes, or the call.

// matchAtTurn matches a plugin whose turn has come. If the plugin matches, its override counts as used.
func (r *request) matchAtTurn(ctx context.Context, attributes *routing.Attributes, p *routing.Plugin) match {
	m := matchPlugin(ctx, attributes, p)
	o := r.modes.Override(p)
	if o == nil || m.skipReason != "" {
		return m
	}
	r.recordOverride(p, o)
	mode := o.Object.Spec.Mode
	// The request does not wait for the answer, so nobody can tell whether the plugin would have let it pass.
	if p.Spec.Mode == api.Enforce && (mode == api.Off || mode == api.Shadow) {
		r.warnOfOverride(p, "was not enforced")
	}
	if mode == api.Off {
		return match{skipReason: routing.SkipReason(fmt.Sprintf("the override %s has switched it off", o.Name))}
	}
	return m
}

// tellOverride warns the user if an override has made a difference to what a finished call does.
func (r *request) tellOverride(c *call) {
	_, refuses := c.refusal()
	own := c.plugin.Spec.Mode
	switch {
	case own == api.Enforce && c.mode == api.Warn && (refuses || len(c.changes) > 0):
		r.warnOfOverride(c.plugin, "was not enforced")
	case own != api.Enforce && c.mode == api.Enforce && refuses:
		r.warnOfOverride(c.plugin, "is enforced here")
	}
}

func (r *request) warnOfOverride(p *routing.Plugin, what string) {
	o := r.modes.Override(p)
	r.verdict.Warn(p.Name, fmt.Sprintf("%s: the override %q sets %s", what, o.Name, o.Object.Spec.Effect()))
}

func (r *request) recordOverride(p *routing.Plugin, o *routing.Override) {
	use := decision.Override{Plugin: p.Name, Override: o.Name, Mode: o.Object.Spec.Mode, Expires: o.Object.Spec.End()}
	if !slices.Contains(r.record.Overrides, use) { // A second round uses it again.
		r.record.Overrides = append(r.record.Overrides, use)
		r.verdict.Overridden(use.String())
	}
}
