package crawl

import (
	"cmp"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/usher-gateway/usher/gateway/admin/scan"
)

// heldBytes of findings are sorted together. That is about 5,000 owners, or 60,000 objects of a few owners.
const heldBytes = 4 << 20

// These estimate the memory of each part, without its texts.
const (
	groupBytes   = 256
	findingBytes = 384
	nameBytes    = 40
)

// Group is what was found in the objects of one owner.
type Group struct {
	// Owner is the object itself, if that has none.
	Owner    Ref        `json:"owner"`
	Findings []*Finding `json:"findings"`
}

// Finding is one thing that one plugin says of some objects of one kind.
type Finding struct {
	Plugin     string                  `json:"plugin"`
	Verdict    scan.Verdict            `json:"verdict"`
	Operations []admissionv1.Operation `json:"operations"`
	Reason     string                  `json:"reason"`
	Kind       string                  `json:"kind"`
	// Namespace is that of the objects. It can differ from the owner's only if that has none.
	Namespace string   `json:"namespace,omitempty"`
	Names     []string `json:"names"`
}

// groups holds findings until they are taken. The zero value is empty.
type groups struct {
	byOwner  map[Ref]*Group
	findings map[findingKey]*Finding
	bytes    int
}

type findingKey struct {
	group *Group
	text  string
}

func (g *groups) add(owner, object Ref, found scan.Finding) {
	if g.byOwner == nil {
		g.byOwner, g.findings = map[Ref]*Group{}, map[findingKey]*Finding{}
	}
	group := g.byOwner[owner]
	if group == nil {
		group = &Group{Owner: owner}
		g.byOwner[owner] = group
		g.bytes += groupBytes + len(owner.Name)
	}
	parts := []string{found.Plugin, string(found.Verdict), found.Reason, object.Group, object.Kind, object.Namespace}
	key := findingKey{group, fmt.Sprintf("%q%q", parts, found.Operations)}
	finding := g.findings[key]
	if finding == nil {
		finding = &Finding{
			Plugin: found.Plugin, Verdict: found.Verdict, Operations: found.Operations, Reason: found.Reason,
			Kind: object.Kind, Namespace: object.Namespace,
		}
		g.findings[key] = finding
		group.Findings = append(group.Findings, finding)
		g.bytes += findingBytes + len(key.text) + len(found.Reason)
	}
	finding.Names = append(finding.Names, object.Name)
	g.bytes += nameBytes + len(object.Name)
}

func (g *groups) full() bool { return g.bytes >= heldBytes }

// take gives the groups by namespace, kind and name, and forgets them.
func (g *groups) take() []Group {
	all := make([]Group, 0, len(g.byOwner))
	for _, group := range g.byOwner {
		slices.SortStableFunc(group.Findings, func(a, b *Finding) int {
			return cmp.Or(cmp.Compare(weight(b.Verdict), weight(a.Verdict)), cmp.Compare(a.Plugin, b.Plugin))
		})
		all = append(all, *group)
	}
	slices.SortFunc(all, func(a, b Group) int {
		x, y := a.Owner, b.Owner
		return cmp.Or(cmp.Compare(x.Namespace, y.Namespace), cmp.Compare(x.Kind, y.Kind),
			cmp.Compare(x.Name, y.Name), cmp.Compare(x.Group, y.Group))
	})
	*g = groups{}
	return all
}

func weight(v scan.Verdict) int {
	return slices.Index([]scan.Verdict{scan.Warned, scan.Changed, scan.Refused}, v)
}
