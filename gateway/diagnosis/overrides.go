package diagnosis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// overrides asks the gateway, which also has those of its files. Without it, it goes by the resources.
func (o *Observation) overrides() []Finding {
	if o.Gateway != nil && o.Gateway.OverviewErr == nil {
		return o.Gateway.overrides()
	}
	if apierrors.IsForbidden(o.OverridesErr) {
		return []Finding{{Topic: topicOverrides, State: Note, Text: "not read: " + o.OverridesErr.Error()}}
	} else if o.OverridesErr != nil {
		return unknown(topicOverrides, o.OverridesErr)
	}
	var findings []Finding
	for _, override := range o.Overrides {
		if !override.Object.Spec.Expired(o.Time) {
			findings = append(findings, overrideFinding(override.Name, override.Object.Spec, reportedState(override)))
		}
	}
	return problemsFirst(findings)
}

// reportedState is what the leader has last said, or else what the override asks for.
func reportedState(o *routing.Override) routing.OverrideState {
	spec := &o.Object.Spec
	ready := meta.FindStatusCondition(o.Object.Status.Conditions, api.Ready)
	switch {
	case len(o.ValidationErrors) > 0:
		return routing.OverrideState{Reason: api.ReasonInvalid, Message: o.ValidationErrors.ToAggregate().Error()}
	case ready != nil && ready.ObservedGeneration == o.Object.Generation:
		return routing.OverrideState{Reason: ready.Reason, Message: ready.Message}
	}
	asked := fmt.Sprintf("it gives %s %s, for %s", strings.Join(spec.Plugins, ", "), spec.Effect(), o.Scope())
	return routing.OverrideState{Reason: "not seen by usher yet", Message: asked}
}

func (g *Gateway) overrides() []Finding {
	var findings []Finding
	for _, view := range g.Overview.Overrides {
		state := routing.OverrideState{Reason: view.State, Message: view.Message}
		if state.Reason != api.ReasonExpired {
			findings = append(findings, overrideFinding(view.Name, view.Spec, state))
		}
	}
	return problemsFirst(findings)
}

func overrideFinding(name string, spec api.OverrideSpec, state routing.OverrideState) Finding {
	f := Finding{Topic: topicOverrides, State: Note}
	switch state.Reason {
	case api.ReasonInForce:
		f.Text = fmt.Sprintf("%s: %s (%s)", name, state.Message, cmp.Or(spec.Reason, "no reason given"))
	case api.ReasonInvalid, api.ReasonNoPlugin:
		f.State = Problem
		f.Text = name + " has no effect: " + state.Message
		f.Advice = "mend it or delete it"
	default:
		f.Text = fmt.Sprintf("%s is not in force (%s): %s", name, state.Reason, state.Message)
	}
	return f
}

// problemsFirst keeps the problems in a report that is cut short.
func problemsFirst(findings []Finding) []Finding {
	isProblem := func(f Finding) bool { return f.State == Problem }
	others := slices.DeleteFunc(slices.Clone(findings), isProblem)
	problems := slices.DeleteFunc(findings, func(f Finding) bool { return !isProblem(f) })
	return append(problems, others...)
}
