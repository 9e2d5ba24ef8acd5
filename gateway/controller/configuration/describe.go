package configuration

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/routing/entries"
)

// DescribeForeign gives the terms that other writers have added to a configuration as text, by the entry's name.
func DescribeForeign(live *entries.Configuration) map[string][]string {
	added := foreignTerms(live)
	owners := entries.Owners(live)
	all := map[string][]string{}
	for _, w := range live.Webhooks {
		for _, t := range common(added, names(w, owners[w.Name])) {
			all[w.Name] = append(all[w.Name], t.String())
		}
		slices.Sort(all[w.Name])
	}
	return all
}

func (t term) String() string {
	switch {
	case t.Namespace != nil:
		return "namespaceSelector " + metav1.FormatLabelSelector(t.Namespace)
	case t.Object != nil:
		return "objectSelector " + metav1.FormatLabelSelector(t.Object)
	}
	return fmt.Sprintf("matchCondition %s: %s", t.Condition.Name, t.Condition.Expression)
}
