package scan

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// maxNames is how many plugins a message lists.
const maxNames = 20

// choice is the plugins that an inquiry names, with * for any text. If it names none, it means all.
type choice []string

func (c choice) has(name string) bool {
	return len(c) == 0 || slices.ContainsFunc(c, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // A malformed pattern matches nothing, and is reported as unknown.
		return matched
	})
}

// plugins gives those of a table. Each name must be that of a plugin, or of a native webhook.
func (c choice) plugins(table *routing.Table, natives []Native) ([]*routing.Plugin, error) {
	all := slices.Concat(table.All(api.Mutating).Plugins, table.All(api.Validating).Plugins)
	if len(c)+len(all) == 0 && !slices.ContainsFunc(natives, func(n Native) bool { return n.Down }) {
		return nil, badRequest("usher has no mutator and no validator, so there is nothing to scan with")
	}
	known := routing.Names(all)
	for _, n := range natives {
		known = append(known, n.Plugin)
	}
	for _, name := range c {
		switch {
		case slices.ContainsFunc(known, choice{name}.has):
		case table.Plugin(name) != nil:
			return nil, badRequest("the plugin %q is a converter, and judges no object", name)
		default:
			return nil, badRequest("there is no plugin %.253q; %s", name, offer(all, name))
		}
	}
	return slices.DeleteFunc(all, func(p *routing.Plugin) bool { return !c.has(p.Name) }), nil
}

// missing says which of the chosen webhooks cannot be asked. That is a gap if one is named, or is native only
// because it is down: an injector that is down is the very reason for many a scan.
func (c choice) missing(natives []Native) (gaps, notes []string) {
	others := 0
	for _, n := range natives {
		switch {
		case !c.has(n.Plugin):
		case n.Down:
			gaps = append(gaps, n.Plugin+" was not asked, because usher cannot call it; its Adoption says why.")
		case len(c) > 0:
			gaps = append(gaps, n.Plugin+" was not asked, because it is not behind usher.")
		default:
			others++
		}
	}
	if others > 0 {
		notes = []string{fmt.Sprintf("Not asked were the webhooks that are not behind usher, %d in all.", others)}
	}
	return gaps, notes
}

// offer names the plugins that may have been meant. Adopted webhooks have long names, of which people type a part.
func offer(all []*routing.Plugin, given string) string {
	names := routing.Names(all)
	alike := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.Contains(name, given) })
	switch {
	case len(alike) > 0:
		return "did you mean " + strings.Join(alike[:min(len(alike), maxNames)], " or ") + "?"
	case len(names) == 0 || len(names) > maxNames:
		return "usher plugin list shows them"
	}
	return "usher has " + strings.Join(names, ", ")
}
