package dispatch

import (
	regv1 "k8s.io/api/admissionregistration/v1"

	"github.com/usher-gateway/usher/gateway/dispatch/verdict"
	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
)

// judge records a finished call, and adds it to the verdict according to its plugin's mode and failure policy.
func (r *request) judge(c *call) {
	r.recordOutcome(c)
	name := c.plugin.Name
	if c.mode == api.Shadow {
		return
	}
	r.tellOverride(c)
	if c.record.Outcome == decision.Abandoned {
		return
	}
	if c.reply != nil {
		r.verdict.Heard(name, c.reply)
	}
	refusal, refuses := c.refusal()
	switch {
	case refuses && c.mode == api.Warn:
		r.verdict.Advise(refusal)
	case c.ignored():
		r.verdict.Skip(name, c.err)
	case refuses:
		r.verdict.Refuse(refusal)
	case len(c.changes) > 0 && c.mode == api.Enforce:
		r.verdict.Changed(name)
	}
}

// outcome classifies a finished call for the record.
func (c *call) outcome() decision.Outcome {
	enforced := c.mode == api.Enforce && c.record.Invocation != decision.Completing
	switch {
	case c.dropped() && !enforced:
		return decision.Abandoned
	case c.ignored() && enforced:
		return decision.FailedOpen
	case c.err != nil:
		return decision.Failed
	case c.denied():
		return decision.Denied
	case len(c.changes) > 0:
		return decision.Changed
	default:
		return decision.Allowed
	}
}

// refusal returns a denial or a failure as a reason to refuse. It does not look at the mode or the failure policy.
func (c *call) refusal() (verdict.Refusal, bool) {
	switch {
	case c.err != nil:
		return verdict.Failed(c.plugin.Name, c.err), true
	case c.denied():
		return verdict.Denied(c.plugin.Name, c.reply.Result), true
	default:
		return verdict.Refusal{}, false
	}
}

func (c *call) denied() bool { return c.err == nil && !c.reply.Allowed }

// dropped reports whether usher ended the call, for lack of time or room.
func (c *call) dropped() bool { return c.err != nil && c.err.Dropped() }

// ignored reports whether the call failed and the failure policy Ignore lets the request go on. A dropped call is
// never ignored, because any client could then skip a plugin by causing load or by setting a short deadline.
func (c *call) ignored() bool {
	failsClosed := c.mode == api.Enforce && c.plugin.Spec.FailurePolicy != regv1.Ignore
	return c.err != nil && !c.fatal && !c.dropped() && !failsClosed
}
