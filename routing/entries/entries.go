// Package entries turns a routing table into what usher registers with the
// apiserver. It does no I/O.
//
// An entry is one item of a webhook configuration. A request reaches a plugin
// through one entry, and an entry matches no more than its members do. So with
// usher down, the apiserver refuses only what it would refuse with all plugins down.
package entries

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	regv1 "k8s.io/api/admissionregistration/v1"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// Suffix ends the name of every entry that usher makes.
const Suffix = "." + api.Group

// Entry is plugins that the apiserver reaches with one call.
type Entry struct {
	Name string
	Type api.Type
	// Configuration is the name of the configuration that has the entry.
	Configuration string
	// Plugins are in their global order.
	Plugins []*routing.Plugin
	// Apart says why the entry is not part of another. It is empty for the first that could share.
	Apart string

	members   []member
	namespace string
	kubeMinor int
}

// Unresolved are the kinds in the entry for which the cluster has no resource. Such an entry has one plugin.
func (e *Entry) Unresolved() []api.GroupVersionKind { return e.members[0].unresolved }

// group puts the members of one configuration into entries, in the order in which they must run.
func group(members []member, typ api.Type, configuration string) []*Entry {
	var entries []*Entry
	if typ == api.Mutating {
		entries = groupMutators(members)
	} else {
		entries = groupValidators(members)
	}
	for _, e := range entries {
		slices.SortFunc(e.members, byOrder)
	}
	slices.SortStableFunc(entries, func(a, b *Entry) int { return byOrder(a.members[0], b.members[0]) })
	finish(entries, typ, configuration)
	return entries
}

func byOrder(a, b member) int { return routing.Compare(a.plugin, b.plugin) }

// byWidth puts first the member with fewer terms, and then the one that fails closed.
func byWidth(a, b member) int {
	failsOpen := func(m member) int {
		if m.plugin.Spec.FailsClosed() {
			return 0
		}
		return 1
	}
	return cmp.Or(cmp.Compare(len(a.terms), len(b.terms)), cmp.Compare(failsOpen(a), failsOpen(b)))
}

// groupMutators lets only neighbours in the order share.
func groupMutators(members []member) []*Entry {
	var entries []*Entry
	for _, m := range members {
		entries = place(m, entries, entries[max(len(entries)-1, 0):])
	}
	return entries
}

// groupValidators places the widest plugins first, so that narrower ones find them.
func groupValidators(members []member) []*Entry {
	slices.SortStableFunc(members, byWidth)
	var entries []*Entry
	for _, m := range members {
		entries = place(m, entries, entries)
	}
	return entries
}

// place adds m to the first of the candidates that takes it, or else to a new entry.
func place(m member, entries, candidates []*Entry) []*Entry {
	for _, e := range candidates {
		if m.alone == "" && obstacle(e.members, m) == "" {
			e.members = append(e.members, m)
			return entries
		}
	}
	return append(entries, &Entry{Apart: whyApart(m, entries), members: []member{m}})
}

// finish names the entries. The apiserver tracks reinvocation by name, so the
// name of a lone plugin's entry must not depend on the other plugins.
func finish(entries []*Entry, typ api.Type, configuration string) {
	shared := 0
	for _, e := range entries {
		e.Type = typ
		e.Configuration = configuration
		for _, m := range e.members {
			e.Plugins = append(e.Plugins, m.plugin)
		}
		if len(e.members) == 1 {
			e.Name = e.members[0].entryName("plugin")
		} else {
			shared++
			e.Name = fmt.Sprintf("shared%s-%d%s", strings.TrimPrefix(configuration, Name), shared, Suffix)
		}
	}
}

// entryName is a name that no other plugin or part has.
func (m member) entryName(label string) string {
	if m.part > 0 {
		label += "-" + strconv.Itoa(m.part+1)
	}
	return api.Shorten(m.plugin.Name, 200) + "." + label + Suffix
}

// FailurePolicy is what the apiserver does when it cannot reach usher.
func (e *Entry) FailurePolicy() regv1.FailurePolicyType {
	if e.Widest().Spec.FailsClosed() {
		return regv1.Fail
	}
	return regv1.Ignore
}

// TimeoutSeconds gives every member its full time, and usher a second.
func (e *Entry) TimeoutSeconds() int32 {
	var total time.Duration
	for _, p := range e.Plugins {
		if e.Type == api.Mutating {
			total += p.Spec.Timeout()
		} else {
			total = max(total, p.Spec.Timeout())
		}
	}
	return int32(min(total, api.MaxTimeout).Seconds()) + 1
}

func (e *Entry) path() string {
	path := routing.Path(e.Plugins)
	if e.Type == api.Mutating && e.kubeMinor != 0 {
		return routing.ForKube(path, e.kubeMinor)
	}
	return path
}

// Widest is the plugin whose failure policy, selectors and conditions the entry has.
func (e *Entry) Widest() *routing.Plugin { return widest(e.members).plugin }
