package routing

import (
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
	return p.Spec.Type != api.Conversion && o.Matches(p.Name)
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

// Matches reports whether the override is valid, and a name fits one of its patterns for plugins.
func (o *Override) Matches(name string) bool { return o.plugins != nil && o.plugins.MatchString(name) }

// Unmatched gives the override's patterns that match none of the names.
func (o *Override) Unmatched(names []string) []string {
	return slices.DeleteFunc(slices.Clone(o.Object.Spec.Plugins), func(pattern string) bool {
		return slices.ContainsFunc(names, anyOf(pattern).MatchString)
	})
}
