package routing

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-gateway/usher/plugins/api"
)

// Override is a PluginOverride made ready for matching. It is never modified.
type Override struct {
	Name   string
	Source api.Origin
	Object *api.PluginOverride
	// ValidationErrors are the bad fields. An invalid override is never in force.
	ValidationErrors field.ErrorList

	// Each but plugins is nil if the override does not ask for it.
	plugins, namespaces, users, groups *regexp.Regexp
}

// NewOverride compiles an override, which has been found to have these bad fields.
func NewOverride(object *api.PluginOverride, source api.Origin, invalid field.ErrorList) *Override {
	o := &Override{Name: object.Name, Source: source, Object: object, ValidationErrors: invalid}
	if len(invalid) == 0 {
		o.plugins = anyOf(object.Spec.Plugins...)
		o.namespaces = anyOf(object.Spec.Namespaces...)
		o.users = anyOf(object.Spec.Users...)
		o.groups = anyOf(object.Spec.Groups...)
	}
	return o
}

// anyOf matches a whole text against patterns in which * stands for any text. It is nil if there are none.
func anyOf(patterns ...string) *regexp.Regexp {
	if len(patterns) == 0 {
		return nil
	}
	quoted := make([]string, len(patterns))
	for i, pattern := range patterns {
		quoted[i] = strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(pattern, "\uFFFD")), `\*`, ".*")
	}
	return regexp.MustCompile(`(?s)^(?:` + strings.Join(quoted, "|") + `)$`)
}

// InForce reports whether the override is valid and has not expired.
func (o *Override) InForce(now time.Time) bool {
	return len(o.ValidationErrors) == 0 && !o.Object.Spec.Expired(now)
}

// Names reports whether the override is valid and is for a plugin. None is for a converter, which has no mode.
func (o *Override) Names(p *Plugin) bool {
	return o.plugins != nil && p.Spec.Type != api.Conversion && o.plugins.MatchString(p.Name)
}

func (o *Override) coversNamespace(namespace string) bool {
	return o.namespaces == nil || namespace != "" && o.namespaces.MatchString(namespace)
}

func (o *Override) covers(req *admissionv1.AdmissionRequest) bool {
	return o.coversNamespace(req.Namespace) &&
		(o.users == nil || o.users.MatchString(req.UserInfo.Username)) &&
		(o.groups == nil || slices.ContainsFunc(req.UserInfo.Groups, o.groups.MatchString))
}

func (o *Override) coversAll() bool { return o.namespaces == nil && o.users == nil && o.groups == nil }

// Unmatched gives the override's patterns that match none of the names.
func (o *Override) Unmatched(names []string) []string {
	return slices.DeleteFunc(slices.Clone(o.Object.Spec.Plugins), func(pattern string) bool {
		return slices.ContainsFunc(names, anyOf(pattern).MatchString)
	})
}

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
	var named []string
	for _, p := range table.Plugins {
		if o.Names(p) {
			named = append(named, p.Name)
		}
	}
	missing := "no mutator or validator behind usher is named " + strings.Join(o.Unmatched(named), " or ")
	if len(named) == 0 {
		return OverrideState{Reason: api.ReasonNoPlugin, Message: missing}
	}
	subject := named[0] + " has"
	if len(named) > 1 {
		subject = fmt.Sprintf("%d plugins (%s) have", len(named), strings.Join(spec.Plugins, ", "))
	}
	message := fmt.Sprintf("%s %s, for %s", subject, spec.Effect(), o.Scope())
	if len(o.Unmatched(named)) > 0 {
		message += "; " + missing
	}
	return OverrideState{Reason: api.ReasonInForce, Message: message, Plugins: named}
}
