package routing

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/usher-gateway/usher/plugins/api"
)

// Scope says in words which requests the override is for.
func (o *Override) Scope() string {
	spec := &o.Object.Spec
	var parts []string
	add := func(words string, patterns []string) {
		if len(patterns) > 0 {
			parts = append(parts, words+" "+strings.Join(patterns, " or "))
		}
	}
	add("in the namespace", spec.Namespaces)
	add("by the user", spec.Users)
	add("by a member of", spec.Groups)
	if len(parts) == 0 {
		return "all requests"
	}
	return "requests " + strings.Join(parts, ", ")
}

// OverrideState says what an override does at present.
type OverrideState struct {
	// Reason is that of its Ready condition.
	Reason  string
	Message string
	// Plugins are those that it is in force for.
	Plugins []string
}

// State says what the override does to the plugins of a table. ejectedBy is empty unless usher is ejected.
func (o *Override) State(table *Table, ejectedBy string, now time.Time) OverrideState {
	spec := &o.Object.Spec
	switch {
	case len(o.ValidationErrors) > 0:
		return OverrideState{Reason: api.ReasonInvalid, Message: o.ValidationErrors.ToAggregate().Error()}
	case spec.Expired(now):
		return OverrideState{Reason: api.ReasonExpired, Message: "it ended at " + spec.End()}
	case ejectedBy != "":
		message := "usher was ejected by " + ejectedBy + ", so each plugin's own mode holds"
		return OverrideState{Reason: api.ReasonEjected, Message: message}
	}
	plugins := slices.DeleteFunc(slices.Clone(table.Plugins), func(p *Plugin) bool { return !o.Names(p) })
	named := Names(plugins)
	unmatched := Unmatched(spec.Plugins, named)
	missing := "no mutator or validator behind usher is named " + strings.Join(unmatched, " or ")
	if len(named) == 0 {
		return OverrideState{Reason: api.ReasonNoPlugin, Message: missing}
	}
	subject := named[0] + " has"
	if len(named) > 1 {
		subject = fmt.Sprintf("%d plugins (%s) have", len(named), strings.Join(spec.Plugins, ", "))
	}
	message := fmt.Sprintf("%s %s, for %s", subject, spec.Effect(), o.Scope())
	if len(unmatched) > 0 {
		message += "; " + missing
	}
	newer, older := o.rivals(table.Environment.Overrides.All(), plugins, now)
	if len(newer) > 0 {
		message += "; where both apply, it loses to " + strings.Join(newer, " and ")
	}
	if len(older) > 0 {
		message += "; where both apply, it wins over " + strings.Join(older, " and ")
	}
	if slices.ContainsFunc(plugins, func(p *Plugin) bool { return len(p.Spec.MatchConditions) > 0 }) {
		message += "; it does not hold for a request on which a plugin's matchCondition fails"
	}
	return OverrideState{Reason: api.ReasonInForce, Message: message, Plugins: named}
}

// rivals names the overrides that may give one of the plugins another mode for the same request.
// all has the newest first. If it lacks o, then o has only just been created.
func (o *Override) rivals(all []*Override, plugins []*Plugin, now time.Time) (newer, older []string) {
	own := slices.IndexFunc(all, func(other *Override) bool { return other.Name == o.Name && other.Source == o.Source })
	for i, other := range all {
		mine, theirs := &o.Object.Spec, &other.Object.Spec
		switch {
		case i == own || !other.InForce(now) || mine.Mode == theirs.Mode || !slices.ContainsFunc(plugins, other.Names):
		case disjoint(mine.Namespaces, theirs.Namespaces) || disjoint(mine.Users, theirs.Users):
		case i < own:
			newer = append(newer, other.Name)
		default:
			older = append(older, other.Name)
		}
	}
	return newer, older
}

// disjoint reports whether it is plain that no text matches both lists. An empty one matches all.
func disjoint(a, b []string) bool {
	wild := func(pattern string) bool { return strings.Contains(pattern, "*") }
	if len(a) == 0 || len(b) == 0 || slices.ContainsFunc(a, wild) && slices.ContainsFunc(b, wild) {
		return false
	}
	return !AnyFits(a, b...) && !AnyFits(b, a...)
}
