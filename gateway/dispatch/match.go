package dispatch

import (
	"context"
	"errors"

	regv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// These are the reasons to skip a plugin that matching alone does not give.
const (
	skipNotReached      routing.SkipReason = "the request was refused before its turn"
	skipConditionFailed routing.SkipReason = "a matchCondition failed, and its failurePolicy is Ignore"
)

// match is the result of matching one plugin against a request.
type match struct {
	skipReason routing.SkipReason
	err        error
}

func matchPlugin(ctx context.Context, attributes *routing.Attributes, p *routing.Plugin) match {
	skipReason, err := attributes.Match(ctx, p)
	return match{skipReason: skipReason, err: err}
}

// ok reports whether the plugin is to be called.
func (m match) ok() bool { return m.skipReason == "" && m.err == nil }

// passOver records why a plugin is not called. If matching failed, that counts as a failed call, which may refuse
// the request.
func (r *request) passOver(ctx context.Context, p *routing.Plugin, m match) {
	if m.err == nil {
		r.recordSkip(p, m.skipReason)
		return
	}
	condition, isCondition := errors.AsType[routing.ConditionError](m.err)
	if isCondition && ctx.Err() == nil && r.modes.Of(p) == api.Enforce && p.Spec.FailurePolicy == regv1.Ignore {
		r.recordSkip(p, skipConditionFailed)
		return
	}
	c := r.addCall(p, nil, decision.Ordinary)
	switch {
	case ctx.Err() != nil:
		c.err = review.Errorf(review.Deadline, "the request's deadline passed while it was matched")
	case isCondition:
		c.err = review.Errorf(review.Condition, "a matchCondition could not be evaluated").Quoting(condition.Error())
	case errors.Is(m.err, routing.ErrUnreadable):
		c.err = review.Errorf(review.Unreadable, "%v", m.err)
	case errors.Is(m.err, routing.ErrVersion):
		c.err = review.Errorf(review.BadVersion, "%v", m.err)
	case apierrors.IsNotFound(m.err):
		c.failFatally(review.Errorf(review.NoNamespace, "%v", m.err))
	default:
		c.failFatally(review.Errorf(review.Internal, "%v", m.err))
	}
	r.judge(c)
}
