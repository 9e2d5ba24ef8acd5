package scan

import (
	"fmt"
	"slices"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// choice is the plugins that an inquiry names, with * for any text. If it names none, it means all.
type choice []string

func (c choice) has(name string) bool { return len(c) == 0 || routing.AnyFits(c, name) }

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
	unknown := routing.Unmatched(c, known)
	switch {
	case len(unknown) == 0:
		return slices.DeleteFunc(all, func(p *routing.Plugin) bool { return !c.has(p.Name) }), nil
	case table.Plugin(unknown[0]) != nil:
		return nil, badRequest("the plugin %q is a converter, and judges no object", unknown[0])
	}
	return nil, badRequest("%s", routing.NoSuchPlugin(unknown[0], routing.Names(all)))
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
