package dispatch

import (
	"context"
	"slices"
	"time"

	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// maxCompletion is the longest that a refusal waits for the validators of other entries.
const maxCompletion = time.Second

// validate calls all matching validators at once, and judges their answers in the order of the plugins.
func (r *request) validate(ctx context.Context) {
	attributes := r.route.Attributes(&r.admission.AdmissionRequest)
	var matching []*routing.Plugin
	for _, p := range r.candidates {
		if m := r.matchAtTurn(ctx, attributes, p); !m.ok() {
			r.passOver(ctx, p, m)
			continue
		}
		matching = append(matching, p)
	}
	if r.verdict.Refused() {
		// As in the apiserver, an error in matching ends the request before any validator is called.
		for _, p := range matching {
			r.recordSkip(p, skipNotReached)
		}
		return
	}
	calls := r.callAll(ctx, matching, decision.Ordinary)
	if r.route.Entry && slices.ContainsFunc(calls, (*call).wantsCompletion) {
		calls = append(calls, r.complete(ctx)...)
	}
	calls = append(calls, r.finishWarnCalls()...)
	slices.SortFunc(calls, func(a, b *call) int { return routing.Compare(a.plugin, b.plugin) })
	for _, c := range calls {
		r.judge(c)
	}
}

// callAll calls plugins in parallel. It waits for those in Enforce mode, and returns only their calls.
func (r *request) callAll(ctx context.Context, plugins []*routing.Plugin, invocation decision.Invocation) []*call {
	var calls []*call
	for _, p := range plugins {
		switch r.modes.Of(p) {
		case api.Shadow:
			r.shadow(p, r.admission.Object.Raw)
		case api.Warn:
			r.warn(ctx, p, r.admission.Object.Raw, invocation)
		default:
			calls = append(calls, r.prepareCall(ctx, p, r.admission.Object.Raw, invocation))
		}
	}
	if len(calls) == 0 {
		return nil
	}
	// The first call runs in this goroutine, so a single validator needs no other.
	for _, c := range calls[1:] {
		r.start(ctx, c)
	}
	r.run(ctx, calls[0])
	for _, c := range calls[1:] {
		<-c.done
	}
	return calls
}

// wantsCompletion reports whether the call refuses the request, for a reason other than lack of time or room.
func (c *call) wantsCompletion() bool {
	failed := c.err != nil && !c.ignored() && !c.dropped()
	return c.mode == api.Enforce && (c.denied() || failed)
}

// complete returns the denials of the validators in other entries. The apiserver shows the refusal of one entry
// only, so each entry has to report them all. The calls are dry runs, because the other entries get the request too.
func (r *request) complete(ctx context.Context) []*call {
	timeout := maxCompletion
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	calls := r.callAll(ctx, r.otherValidators(ctx), decision.Completing)
	denials := calls[:0]
	for _, c := range calls {
		if !c.denied() {
			r.recordOutcome(c)
			continue
		}
		// The plugin's own entry delivers its warnings and audit annotations.
		c.reply.Warnings = nil
		c.reply.AuditAnnotations = nil
		denials = append(denials, c)
	}
	return denials
}

// otherValidators returns the validators outside this route that are sure to match the request, and its dry run.
func (r *request) otherValidators(ctx context.Context) []*routing.Plugin {
	all := r.route.Table.All(api.Validating)
	attributes := all.Attributes(&r.admission.AdmissionRequest)
	dryRun := all.Attributes(r.admission.AsDryRun())
	return slices.DeleteFunc(all.Candidates(&r.admission.AdmissionRequest), func(p *routing.Plugin) bool {
		if r.modes.Of(p) != api.Enforce || p.UsesAuthorizer || attributes.WantsOriginal(p) || r.onRoute(p) {
			return true
		}
		return !matchPlugin(ctx, attributes, p).ok() || !matchPlugin(ctx, dryRun, p).ok()
	})
}

func (r *request) onRoute(p *routing.Plugin) bool {
	return slices.ContainsFunc(r.route.Plugins, func(member *routing.Plugin) bool { return member.Name == p.Name })
}
