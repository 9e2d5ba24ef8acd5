package entries

import (
	"fmt"
	"slices"
	"strings"

	"github.com/usher-gateway/usher/plugins/api"
)

// whyApart says why m is in none of the earlier entries. It names a plugin for the same resources, because only then
// does a request pay for two entries. Of those it prefers one that comes close to sharing.
func whyApart(m member, earlier []*Entry) string {
	if m.alone != "" || len(earlier) == 0 {
		return m.alone
	}
	var entry *Entry
	var partner member
	for _, e := range slices.Backward(earlier) {
		i := slices.IndexFunc(e.members, m.meets)
		if i >= 0 && (entry == nil || m.closeness(e.members[i]) > m.closeness(partner)) {
			entry, partner = e, e.members[i]
		}
	}
	if entry == nil {
		return "no earlier entry is for the same resources as " + m.plugin.Name + ", so sharing would save no call"
	}
	start := m.plugin.Name + " cannot share with " + partner.plugin.Name
	if reason := obstacle(entry.members, m); reason != "" {
		return start + ": " + reason
	}
	neighbour := earlier[len(earlier)-1].members
	return fmt.Sprintf("%s, as %s runs between them and cannot share with %s: %s",
		start, neighbour[0].plugin.Name, m.plugin.Name, obstacle(neighbour, m))
}

func (m member) closeness(other member) int {
	switch {
	case other.alone != "":
		return 0
	case !other.settled.Equal(m.settled):
		return 1
	}
	return 2
}

// meets reports whether two members have rules for the same resource. A name that both give outright counts in any
// group, since some resources are served in two.
func (m member) meets(other member) bool {
	return slices.ContainsFunc(m.rules, func(a api.Rule) bool {
		return slices.ContainsFunc(other.rules, func(b api.Rule) bool {
			sameName := slices.ContainsFunc(a.Resources, func(resource string) bool {
				return !strings.HasPrefix(resource, "*") && slices.Contains(b.Resources, resource)
			})
			return sameName || namesOverlap(a.APIGroups, b.APIGroups) && namesOverlap(a.Resources, b.Resources)
		})
	})
}
