package status

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/gateway/controller/configuration"
	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/gateway/observe/health"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// ready is the condition that says whether the apiserver's requests reach a plugin.
func ready(outcome *configuration.Outcome, p *routing.Plugin, overridden bool) metav1.Condition {
	no := func(reason, message string) metav1.Condition {
		return metav1.Condition{Type: api.Ready, Status: metav1.ConditionFalse, Reason: reason, Message: message}
	}
	routed := func(message string) metav1.Condition {
		return metav1.Condition{
			Type: api.Ready, Status: metav1.ConditionTrue, Reason: api.ReasonRouted, Message: message,
		}
	}
	switch err := outcome.ErrorFor(p.Name); {
	case overridden:
		return no(api.ReasonOverridden,
			"a plugin in usher's config files, or an adopted webhook, has this name and wins")
	case outcome.Eject != nil && outcome.Eject.Watchdog:
		return no(api.ReasonEjected, "the watchdog has ejected usher, and undoes that once usher has been reachable "+
			"for a while; usher status says how the plugins are called meanwhile: "+outcome.Eject.Reason)
	case outcome.Eject != nil:
		return no(api.ReasonEjected, "usher was ejected by "+outcome.Eject.By()+
			", and changes to plugins have no effect until usher eject --undo")
	case outcome.Unreachable != "":
		return no(api.ReasonUnreachable, "no probe through the apiserver arrives at usher, so it registers nothing: "+
			outcome.Unreachable)
	case p.Err() != nil:
		return no(api.ReasonInvalid, fmt.Sprintf("calls to it fail, by its failurePolicy %s, until this is mended: %v",
			p.Spec.FailurePolicy, p.Err()))
	case err != nil:
		return no(api.ReasonPending, err.Error())
	case p.Spec.Type == api.Conversion:
		return routed("it converts for the CRDs whose conversion webhook is usher")
	case outcome.Plan.EntryOf(p.Name) == nil:
		return no(api.ReasonPending, "all of usher's webhook configurations are full")
	}
	entry := outcome.Plan.EntryOf(p.Name)
	message := "the apiserver reaches it through the entry " + entry.Name
	if kinds := entry.Unresolved(); len(kinds) > 0 {
		message += fmt.Sprintf("; no resource has the kind %s yet, and a subresource needs rules", kinds[0])
	}
	return routed(message)
}

// Healthy is the condition of a plugin whose calls succeed, or fail because of the given problem.
func Healthy(problem *review.CallError) metav1.Condition {
	c := metav1.Condition{Type: api.Healthy}
	if problem == nil {
		c.Status = metav1.ConditionTrue
		c.Reason = "Reachable"
		c.Message = "usher can connect to it, and its calls are not failing"
		return c
	}
	c.Status = metav1.ConditionFalse
	for word := range strings.SplitSeq(string(problem.Cause), "_") {
		c.Reason += strings.ToUpper(word[:1]) + word[1:]
	}
	c.Message = problem.Detail
	return c
}

var wordStart = regexp.MustCompile(`\B[A-Z]`)

// FailingCalls reads from a plugin's status why its calls failed, and since when. The problem is nil if they did not.
func FailingCalls(object *api.AdmissionPlugin) (problem *health.Problem, since time.Time) {
	c := meta.FindStatusCondition(object.Status.Conditions, api.Healthy)
	if c == nil || c.ObservedGeneration != object.Generation || !strings.HasPrefix(c.Message, health.CallsFail) {
		return nil, time.Time{}
	}
	cause := review.Cause(strings.ToLower(wordStart.ReplaceAllString(c.Reason, "_$0")))
	detail := strings.TrimPrefix(c.Message, health.CallsFail)
	return &health.Problem{Cause: cause, Detail: detail}, c.LastTransitionTime.Time
}

// wrongFirst puts first the condition whose message kubectl get -o wide shows: one that is not true, or else Ready.
func wrongFirst(a, b metav1.Condition) int {
	rank := func(c metav1.Condition) int {
		switch {
		case c.Status != metav1.ConditionTrue && c.Type == api.Ready:
			return 0
		case c.Status != metav1.ConditionTrue:
			return 1
		case c.Type == api.Ready:
			return 2
		}
		return 3
	}
	return rank(a) - rank(b)
}
