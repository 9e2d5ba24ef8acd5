package entries

import (
	"fmt"
	"slices"
	"time"

	regv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// member is a plugin with what decides whom it can share an entry with.
type member struct {
	plugin     *routing.Plugin
	rules      []api.Rule // its own, and those of its resolved kinds
	unresolved []api.GroupVersionKind
	terms      sets.Set[string] // all selector terms and conditions, as written
	settled    sets.Set[string] // those of the terms that only the apiserver may decide
	foreign    string           // identifies the terms that other writers have added for it
	alone      string           // why it shares with nobody, if so

	// For a plugin in several parts: which this is, and the rules that another part has.
	part      int
	elsewhere []api.Rule
}

func newMember(p *routing.Plugin, input Input) member {
	ushers, apiservers := p.Terms()
	m := member{plugin: p, terms: ushers.Union(apiservers), settled: apiservers, foreign: input.Foreign[p.Name]}
	for _, kind := range p.Spec.Kinds {
		if resource, known := input.Resources[kind]; known {
			m.rules = append(m.rules, kindRule(p, kind, resource))
		} else {
			m.unresolved = append(m.unresolved, kind)
		}
	}
	m.rules = append(m.rules, p.Spec.Rules...)
	if reason := m.whyAlone(input); reason != "" {
		m.alone = p.Name + " " + reason
	}
	return m
}

// maxSharedRules keeps the time to compare two plugins short.
const maxSharedRules = 200

func (m member) whyAlone(input Input) string {
	switch {
	case len(m.plugin.ValidationErrors) > 0:
		return "is invalid, and fails by its policy"
	case m.plugin.Spec.Isolate || input.Apart:
		return "has isolate set"
	case len(m.rules) > maxSharedRules:
		return fmt.Sprintf("has more than %d rules", maxSharedRules)
	case m.plugin.Spec.ReinvocationPolicy == regv1.IfNeededReinvocationPolicy:
		return "is IfNeeded, and the apiserver runs the second round"
	case len(m.unresolved) > 0:
		return fmt.Sprintf("names %s, whose resource is not known here; rules name it outright", m.unresolved[0])
	case m.plugin.Spec.Type != api.Mutating:
		return ""
	case len(m.plugin.Spec.MatchConditions) > 0:
		return "has matchConditions, which the apiserver must evaluate on the output of the mutator before it"
	case input.KubeMinor == 0:
		return "is a mutator, and the apiserver's version, which decides the defaults between mutators, is not known"
	}
	for _, resource := range resourcesOf(m.rules) {
		if !input.Reproduces(input.KubeMinor, resource) {
			return fmt.Sprintf("mutates %s %s, whose defaults in Kubernetes 1.%d only the apiserver can apply "+
				"between mutators", resource.GroupVersion(), resource.Resource, input.KubeMinor)
		}
	}
	return ""
}

// obstacle says why m cannot join the members of an entry. It is empty if it can.
func obstacle(members []member, m member) string {
	switch first := members[0]; {
	case first.alone != "":
		return "that one needs an entry of its own"
	case len(members) == routing.MaxMembers:
		return "that entry is full"
	case !first.settled.Equal(m.settled):
		return "their namespace label terms or conditions differ, and only the apiserver can be sure of those"
	case first.foreign != m.foreign:
		return "another writer has added a selector term or a condition for only one of them"
	case first.plugin.Spec.MatchPolicy != m.plugin.Spec.MatchPolicy:
		return "their matchPolicy differs"
	case first.plugin.NamesLeases != m.plugin.NamesLeases:
		return "only one of them names Leases"
	case slices.ContainsFunc(members, func(o member) bool { return !sameVersions(o, m) }):
		return "they list different groups or versions for one resource"
	}
	all := append(slices.Clip(members), m)
	if m.plugin.Spec.Type == api.Mutating && ignorableTime(all) > api.MaxTimeout {
		return "if all of them with the policy Ignore hung, their timeouts would not fit in that of one entry"
	}
	lead := widest(all)
	union := leadingRules(all)
	for _, o := range all {
		switch {
		case o.leadsWith(lead):
		case !o.terms.IsSuperset(lead.terms):
			return "each has a selector term that the other lacks"
		case o.plugin.Spec.FailsClosed() && !lead.plugin.Spec.FailsClosed():
			return "the narrower one fails closed and the wider one does not"
		case o.plugin.SelectsNamespaces() && !lead.plugin.SelectsNamespaces() && outlivesNamespace(o.rules):
			return "only one of them makes the apiserver refuse a request in a namespace that is gone"
		case slices.ContainsFunc(o.rules, func(r api.Rule) bool { return !among(r, union) }):
			return "their failure policies or selectors differ, " +
				"and the narrower one has rules that the wider one lacks"
		}
	}
	return ""
}

// ignorableTime is how long a chain of mutators can wait for answers that never come, and still allow the request.
func ignorableTime(members []member) time.Duration {
	var total time.Duration
	for _, m := range members {
		if s := &m.plugin.Spec; s.FailurePolicy == regv1.Ignore { // An override can enforce any of them.
			total += s.Timeout()
		}
	}
	return total
}

// widest is the member whose policy, selectors and conditions an entry takes.
func widest(members []member) member { return slices.MinFunc(members, byWidth) }

func (m member) leadsWith(lead member) bool {
	return m.plugin.Spec.FailsClosed() == lead.plugin.Spec.FailsClosed() && m.terms.Equal(lead.terms)
}

// leadingRules are the rules of an entry: the union of those of its widest members.
func leadingRules(members []member) []api.Rule {
	if len(members) == 1 {
		return slices.Clone(members[0].rules)
	}
	lead := widest(members)
	var union []api.Rule
	for _, m := range members {
		if !m.leadsWith(lead) {
			continue
		}
		for _, r := range m.rules {
			if !among(r, union) {
				union = append(union, r)
			}
		}
	}
	return union
}

// sameVersions reports whether a union of the rules sends each plugin the version
// that it would get alone. If any rule matches the request's exact version, the
// apiserver skips conversion. Merging rules could then send a plugin the wrong version.
func sameVersions(a, b member) bool {
	for _, x := range a.rules {
		for _, y := range b.rules {
			if namesOverlap(x.Resources, y.Resources) && !sameLists(x, y) {
				return false
			}
		}
	}
	return true
}
