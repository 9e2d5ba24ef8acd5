package routing

import (
	"slices"

	regv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/plugins/api"
)

// repair makes an invalid spec one that the apiserver can register, and that
// still catches every request which its author can have meant. It mends what
// gets past the CRD's schema; plugins from elsewhere are refused instead.
func repair(s *api.Spec) {
	s.NamespaceSelector, s.ObjectSelector = validTerms(s.NamespaceSelector), validTerms(s.ObjectSelector)
	s.Operations = collapse(s.Operations)
	for i, k := range s.Kinds {
		if k.Group == "core" {
			s.Kinds[i].Group = ""
		}
	}
	var rules []api.Rule
	for _, r := range s.Rules {
		r.Operations, r.APIGroups, r.APIVersions = collapse(r.Operations), collapse(r.APIGroups), collapse(r.APIVersions)
		// Resources may not overlap within a rule, but may between rules.
		for resource := range slices.Chunk(r.Resources, 1) {
			r.Resources = resource
			rules = append(rules, r)
		}
	}
	s.Rules = rules
	s.MatchConditions = slices.DeleteFunc(s.MatchConditions, func(c regv1.MatchCondition) bool {
		return len(api.ValidateConditions([]regv1.MatchCondition{c}, nil)) > 0
	})
}

func collapse[T ~string](list []T) []T {
	if slices.Contains(list, "*") {
		return []T{"*"}
	}
	return list
}

func validTerms(selector *metav1.LabelSelector) *metav1.LabelSelector {
	if selector == nil {
		return nil
	}
	for key, value := range selector.MatchLabels {
		if len(api.ValidateSelector(&metav1.LabelSelector{MatchLabels: map[string]string{key: value}}, nil)) > 0 {
			delete(selector.MatchLabels, key)
		}
	}
	selector.MatchExpressions = slices.DeleteFunc(selector.MatchExpressions, func(e metav1.LabelSelectorRequirement) bool {
		return len(api.ValidateSelector(&metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{e}}, nil)) > 0
	})
	return selector
}
