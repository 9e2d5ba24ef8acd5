package gateway

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/trace"
	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/usher-gateway/usher/gateway/decision"
	"github.com/usher-gateway/usher/gateway/patch"
	"github.com/usher-gateway/usher/gateway/review"
	"github.com/usher-gateway/usher/gateway/upstream"
	"github.com/usher-gateway/usher/gateway/verdict"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// shadowBytes bounds the objects that shadow calls keep alive after their requests.
const shadowBytes = 16 << 20

// call is one consultation of a plugin.
type call struct {
	plugin *routing.Plugin
	object []byte // as the plugin is shown it
	record *decision.Call
	done   chan struct{} // closed when a call in the background is over

	// A reply and a fault go together where only the reply's patch is bad.
	reply *review.Reply
	fault *review.Fault
	// fatal says that the fault refuses the request whatever the failure policy.
	fatal bool
	patch patch.Patch

	// Once the patch is applied: what it did, its result, and that with the apiserver's defaults.
	changes       patch.Changes
	patched, next []byte
}

func (x *exchange) newCall(p *routing.Plugin, object []byte, turn decision.Turn) *call {
	c := &call{plugin: p, object: object, record: &decision.Call{
		Plugin: p.Name, Mode: p.Spec.Mode, URL: p.Location, Turn: turn, Start: time.Since(x.record.Time),
	}}
	x.calls = append(x.calls, c)
	return c
}

// matched reports whether a plugin is to be called, given the result of its
// match. If not, it records why; a match that failed may refuse the request.
func (x *exchange) matched(ctx context.Context, p *routing.Plugin, miss routing.Miss, err error) bool {
	if err == nil {
		if miss != "" {
			x.skip(p, string(miss))
		}
		return miss == ""
	}
	condition, isCondition := errors.AsType[routing.ConditionError](err)
	if isCondition && ctx.Err() == nil && p.Spec.Mode == api.Enforce && !p.Spec.FailsClosed() {
		x.skip(p, "a matchCondition failed, and its failurePolicy is Ignore")
		return false
	}
	c := x.newCall(p, nil, "")
	switch {
	case ctx.Err() != nil:
		c.fault = review.Faultf(review.Deadline, "the request's deadline passed while it was matched")
	case isCondition:
		c.fault = review.Faultf(review.Condition, "a matchCondition could not be evaluated").Quoting(condition.Error())
	case errors.Is(err, routing.ErrVersion):
		c.fault = review.Faultf(review.BadVersion, "%v", err)
	case apierrors.IsNotFound(err):
		c.fault, c.fatal = review.Faultf(review.NoNamespace, "%v", err), true
	default:
		c.fault, c.fatal = review.Faultf(review.Internal, "%v", err), true
	}
	x.judge(c)
	return false
}

// run makes the call, in this goroutine.
func (x *exchange) run(ctx context.Context, c *call) {
	defer x.stop(c)
	ctx, c.record.Span = x.tracer.Start(ctx, http.MethodPost, trace.WithSpanKind(trace.SpanKindClient))
	admission := upstream.Admission{Request: x.request, Object: c.object, DryRun: c.record.Turn == decision.Completing}
	switch mode := c.plugin.Spec.Mode; {
	case mode == api.Shadow:
		admission.DryRun, admission.Priority = true, upstream.Optional
	case x.explaining() || c.record.Turn == decision.Early || c.record.Turn == decision.Completing:
		admission.Priority = upstream.Optional
	case mode == api.Warn:
		admission.Priority = upstream.Advisory
	}
	c.reply, c.record.Retries, c.fault = x.plugins.Admit(ctx, c.plugin, admission)
	if c.fault == nil && c.reply.Allowed && len(c.reply.Patch) > 0 {
		c.decodePatch()
	}
}

// stop is deferred in the goroutine of a call. It notes the call's time, and makes a panic its fault.
func (x *exchange) stop(c *call) {
	c.record.Duration = cmp.Or(c.record.Duration, time.Since(x.record.Time)-c.record.Start)
	if cause := recover(); cause != nil {
		c.fault, c.fatal = review.Faultf(review.Internal, "%v", x.contain(cause)), true
	}
}

// decodePatch sorts a bad patch into the apiserver's two kinds: those that the
// failure policy governs, and those that are always fatal.
func (c *call) decodePatch() {
	var err error
	switch c.patch, err = patch.Decode(c.reply.Patch); {
	case err != nil:
		c.fault = review.Faultf(review.BadPatch, "its patch is not a JSON array of operations").Quoting(err.Error())
	case len(c.patch) == 0:
	case c.object == nil:
		c.fault, c.fatal = review.Faultf(review.BadPatch, "it sent a patch, but a DELETE has no object to change"), true
	case *c.reply.PatchType != admissionv1.PatchTypeJSONPatch:
		c.fault = review.Faultf(review.BadPatch, `its patchType is not "JSONPatch"`).Quoting(string(*c.reply.PatchType))
	}
}

// start makes the call in the background.
func (x *exchange) start(ctx context.Context, c *call) *call {
	c.done = make(chan struct{})
	x.running.Go(func() {
		defer close(c.done)
		x.run(ctx, c)
	})
	return c
}

// shadow calls a plugin off the request's path, if there is room, and only records its answer.
func (x *exchange) shadow(p *routing.Plugin, object []byte) {
	c := x.newCall(p, object, "")
	weight := max(int64(len(object)+len(x.request.OldObject.Raw)), minWeight)
	if !x.shadowBytes.TryAcquire(weight) {
		c.record.Detail = "too many shadow calls are under way"
		return
	}
	x.shadowed = true
	x.running.Go(func() {
		defer x.shadowBytes.Release(weight)
		defer x.note(c)
		defer x.stop(c)
		x.run(trace.ContextWithSpan(x.shadowLife, x.record.Span), c)
		x.apply(c, object, true)
	})
}

// dropped reports whether usher, not the plugin, ended the call.
func (c *call) dropped() bool {
	return c.fault != nil && (c.fault.Cause == review.Overloaded || c.fault.Cause == review.Deadline)
}

func (c *call) denied() bool { return c.fault == nil && !c.reply.Allowed }

// ignored reports whether the call failed in a way that the Ignore policy lets pass.
// Lack of time or room never does: any client could cause it to skip a plugin.
func (c *call) ignored() bool {
	return c.fault != nil && !c.fatal && !c.dropped() && !c.plugin.Spec.FailsClosed()
}

// refusal is the call as a reason to refuse, if it is one in its plugin's mode or would be under Enforce.
func (c *call) refusal() (verdict.Refusal, bool) {
	switch {
	case c.fault != nil:
		return verdict.Failed(c.plugin.Name, c.fault), true
	case c.denied():
		return verdict.Denied(c.plugin.Name, c.reply.Result), true
	}
	return verdict.Refusal{}, false
}

// judge lets a finished call count, as its plugin's mode and failure policy say.
func (x *exchange) judge(c *call) {
	x.note(c)
	name, mode := c.plugin.Name, c.plugin.Spec.Mode
	if mode == api.Shadow || c.record.Outcome == decision.Abandoned {
		return
	}
	if c.reply != nil {
		x.verdict.Heard(name, c.reply)
	}
	switch refusal, refuses := c.refusal(); {
	case refuses && mode == api.Warn:
		x.verdict.Advise(refusal)
	case c.ignored():
		x.verdict.Skip(name, c.fault)
	case refuses:
		x.verdict.Refuse(refusal)
	case len(c.changes) > 0 && mode == api.Enforce:
		x.verdict.Changed(name)
	}
}

// note writes a finished call into its record.
func (x *exchange) note(c *call) {
	r, enforced := c.record, c.plugin.Spec.Mode == api.Enforce && c.record.Turn != decision.Completing
	switch {
	case c.dropped() && !enforced:
		r.Outcome = decision.Abandoned
	case c.ignored() && enforced:
		r.Outcome = decision.FailedOpen
	case c.fault != nil:
		r.Outcome = decision.Failed
	case c.denied():
		denial := verdict.Denied(c.plugin.Name, c.reply.Result)
		r.Outcome, r.Code, r.Message = decision.Denied, denial.Status.Code, review.Clip(denial.Text(), maxText)
	case len(c.changes) > 0:
		r.Outcome = decision.Changed
	default:
		r.Outcome = decision.Allowed
	}
	if c.fault != nil {
		if r.Cause, r.Detail = c.fault.Cause, review.Clip(c.fault.Detail, maxText); x.explaining() {
			r.Message = c.fault.Quote
		}
	}
	paths := c.changes.Paths()
	r.Changed, r.MoreChanged = clipAll(paths, maxPaths), max(len(paths)-maxPaths, 0)
	if c.reply != nil {
		r.Warnings = clipAll(c.reply.Warnings, maxWarned)
		if c.reply.Misplaced {
			r.Cause, r.Detail = review.Misplaced, `it sent its Status under "result"; the key must be "status"`
		}
	}
	if x.request.Secret() && !x.explaining() {
		r.Message, r.Warnings = "", nil
	}
}

func clipAll(texts []string, most int) []string {
	var clipped []string
	for _, text := range texts[:min(len(texts), most)] {
		clipped = append(clipped, review.Clip(text, maxName))
	}
	return clipped
}
