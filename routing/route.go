package routing

import (
	"slices"
	"strconv"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/usher-gateway/usher/plugins/api"
)

// Route is the plugins that one path of the gateway leads to: all of a type,
// or the members of one entry.
type Route struct {
	Table *Table
	// Plugins are in their global order.
	Plugins []*Plugin
	// Entry says that the apiserver chose this route by an entry's own rules.
	Entry bool
	// Label names an entry in short, as in "add-team +2". Position is its first plugin's index in the table.
	Label    string
	Position int
	// Twin says that the entry is a twin's. It has the whole match of its one plugin, so usher matches nothing.
	Twin bool
	// Outdated says that a twin's original is known to have changed its match since. Its rules then count too.
	Outdated bool
	// FailsClosed says that a twin's entry has the failure policy Fail.
	FailsClosed bool

	// KubeMinor is the minor version of the apiserver that the entry was written for, or 0.
	KubeMinor int

	// settled are the members whose namespace label terms and conditions the entry
	// has. The apiserver has found those true, so usher does not ask again.
	settled map[*Plugin]bool
	// edited are the members whose entry was written for a revision that matches other requests.
	edited map[*Plugin]bool

	// Indexes into Plugins, so that a request costs nothing for the plugins of other resources.
	byKind, byResource map[string][]int
}

func newRoute(t *Table, plugins []*Plugin) *Route {
	r := &Route{Table: t, Plugins: plugins, byKind: map[string][]int{}, byResource: map[string][]int{}}
	for i, p := range plugins {
		for _, k := range p.Spec.Kinds {
			r.byKind[k.Kind] = append(r.byKind[k.Kind], i)
		}
		for _, rule := range p.Spec.Rules {
			for _, resource := range rule.Resources {
				name, _, _ := strings.Cut(resource, "/")
				r.byResource[name] = append(r.byResource[name], i)
			}
		}
	}
	return r
}

// Entry is the route of an entry's path. Members that the table lacks, or that
// have become another type of plugin, are left out. The caller must
// make sure that the table is not behind the path.
func (t *Table) Entry(typ api.Type, members []Member) *Route {
	var plugins []*Plugin
	settled, edited := map[*Plugin]bool{}, map[*Plugin]bool{}
	kubeMinor := 0
	for _, m := range members {
		kubeMinor = max(kubeMinor, m.KubeMinor)
		p := t.Plugin(m.Name)
		if p == nil || p.Spec.Type != typ {
			continue
		}
		if m.Revision.rejected() && m.Revision.Original() == p.Revision {
			p = p.Rejected(nil, "the apiserver cannot register all of it; see its Ready condition")
		}
		settled[p] = m.Fingerprint != "" && m.Fingerprint == p.Fingerprint
		edited[p] = m.Fingerprint != "" && m.Fingerprint != p.Fingerprint
		plugins = append(plugins, p)
	}
	slices.SortFunc(plugins, Compare)
	r := newRoute(t, slices.CompactFunc(plugins, func(a, b *Plugin) bool { return a.Name == b.Name }))
	r.Entry = true
	r.Label = label(members)
	if len(plugins) > 0 {
		r.Position, _ = slices.BinarySearchFunc(t.Plugins, plugins[0], Compare)
	}
	r.Twin = len(members) == 1 && len(plugins) == 1 && plugins[0].Adopted != nil
	r.FailsClosed = r.Twin && members[0].FailsClosed
	r.KubeMinor = kubeMinor
	r.settled = settled
	r.edited = edited
	return r
}

func label(members []Member) string {
	switch len(members) {
	case 0:
		return ""
	case 1:
		return members[0].Name
	default:
		return members[0].Name + " +" + strconv.Itoa(len(members)-1)
	}
}

// Candidates are the plugins, in order, that name the request's kind or
// resource or have a wildcard. No other plugin can match it.
func (r *Route) Candidates(req *admissionv1.AdmissionRequest) []*Plugin {
	if r.Twin {
		return slices.Clone(r.Plugins)
	}
	indexes := slices.Concat(r.byKind[req.Kind.Kind], r.byResource[req.Resource.Resource], r.byResource["*"])
	slices.Sort(indexes)
	indexes = slices.Compact(indexes)
	plugins := make([]*Plugin, len(indexes))
	for i, index := range indexes {
		plugins[i] = r.Plugins[index]
	}
	return plugins
}

// Enforces reports whether any plugin on the route can refuse a request in a namespace, which may be empty.
func (r *Route) Enforces(namespace string) bool {
	modes := r.Table.Environment.Overrides.AtMost(namespace, time.Now())
	return slices.ContainsFunc(r.Plugins, func(p *Plugin) bool { return modes.Of(p) == api.Enforce })
}
