package api

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// The names under which the Kubernetes API knows a PluginOverride.
const (
	OverrideKind     = "PluginOverride"
	OverrideResource = "pluginoverrides"
)

// The limits of an override. The CRD's markers repeat them.
const (
	maxPatterns = 100
	maxReason   = 1000
)

// PluginOverride gives plugins another mode for some requests. It is an exception, a break-glass or a canary.
// Where several apply, the newest wins. Creating one is as powerful as creating a plugin.
//
// It keeps unknown fields, so that usher can refuse them. If the apiserver dropped a "namespaces" that is misspelt
// or stands beside the spec, the override would apply everywhere.
//
// +kubebuilder:object:root=true
// +kubebuilder:pruning:PreserveUnknownFields
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Mode,type=string,JSONPath=`.spec.mode`
// +kubebuilder:printcolumn:name=Plugins,type=string,JSONPath=`.spec.plugins`
// +kubebuilder:printcolumn:name=Expires,type=string,JSONPath=`.spec.expires`
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Reason,type=string,priority=1,JSONPath=`.spec.reason`
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type PluginOverride struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +kubebuilder:pruning:PreserveUnknownFields
	Spec OverrideSpec `json:"spec"`
	// +optional
	Status OverrideStatus `json:"status,omitzero"`
}

// PluginOverrideList is a list of overrides.
//
// +kubebuilder:object:root=true
type PluginOverrideList struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []PluginOverride `json:"items"`
}

// OverrideSpec names plugins and requests. A request must match each of namespaces, users and groups that is given.
// In all four lists, * stands for any text.
//
// +kubebuilder:validation:XValidation:rule="self.mode == 'Enforce' || has(self.expires)",message="is required, unless the mode is Enforce",fieldPath=".expires",reason=FieldValueRequired
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.namespaces) || has(self.namespaces)",message="may not be removed, which would widen the override; create another one",fieldPath=".namespaces"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.users) || has(self.users)",message="may not be removed, which would widen the override; create another one",fieldPath=".users"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.groups) || has(self.groups)",message="may not be removed, which would widen the override; create another one",fieldPath=".groups"
type OverrideSpec struct {
	// Plugins are names of mutators and validators, adopted ones included.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=100
	Plugins []string `json:"plugins"`

	// Namespaces are those of the requests. A request for a cluster-scoped object matches none.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=100
	// +nullable
	// +optional
	Namespaces []string `json:"namespaces,omitzero"`

	// Users are those who make the requests. A controller, and not a person, creates a workload's Pods.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=100
	// +nullable
	// +optional
	Users []string `json:"users,omitzero"`

	// Groups match if the user is in any of them.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=100
	// +nullable
	// +optional
	Groups []string `json:"groups,omitzero"`

	// Mode replaces the plugins' own. In YAML, "Off" needs its quotes.
	// +kubebuilder:validation:Enum=Enforce;Warn;Shadow;Off
	Mode Mode `json:"mode"`

	// Expires is when the override ends. It is required, unless the mode is Enforce.
	Expires *metav1.Time `json:"expires,omitempty"`

	// Reason is for other operators. The users who are let through do not see it.
	// +kubebuilder:validation:MaxLength=1000
	Reason string `json:"reason,omitempty"`
}

// OverrideStatus is what usher has observed of an override.
type OverrideStatus struct {
	// Conditions has Ready: the override is in force, for one plugin at least.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// The reasons of an override's Ready condition, besides ReasonEjected.
const (
	ReasonInForce  = "InForce"
	ReasonExpired  = "Expired"
	ReasonNoPlugin = "NoPlugin"
	ReasonInvalid  = "Invalid"
)

var (
	namePattern = regexp.MustCompile(`^[-a-z0-9.*]{1,253}$`)
	userPattern = regexp.MustCompile(`^.{1,1000}$`)
)

// Validate names every bad field. An override that has expired is still valid.
func (o *PluginOverride) Validate() field.ErrorList {
	const nameRule = "must be one name, of lower-case letters, digits, - and ., with * as the only wildcard"
	const userRule = "must be one line of 1 to 1,000 characters"
	s, at := &o.Spec, field.NewPath("spec")
	errs := slices.Concat(
		invalid(field.NewPath("metadata", "name"), o.Name, validation.IsDNS1123Subdomain(o.Name)),
		validatePatterns(s.Plugins, at.Child("plugins"), namePattern, nameRule),
		validatePatterns(s.Namespaces, at.Child("namespaces"), namePattern, nameRule),
		validatePatterns(s.Users, at.Child("users"), userPattern, userRule),
		validatePatterns(s.Groups, at.Child("groups"), userPattern, userRule),
		oneOf(at.Child("mode"), s.Mode, Enforce, Warn, Shadow, Off),
	)
	if s.Plugins == nil {
		errs = append(errs, field.Required(at.Child("plugins"), "name the plugins, or * for all"))
	}
	if s.Expires == nil && s.Mode != Enforce {
		errs = append(errs, field.Required(at.Child("expires"), "only an override with the mode Enforce may last"))
	}
	if len([]rune(s.Reason)) > maxReason {
		errs = append(errs, field.TooLong(at.Child("reason"), "", maxReason))
	}
	return errs
}

func validatePatterns(patterns []string, at *field.Path, syntax *regexp.Regexp, rule string) field.ErrorList {
	switch {
	case patterns != nil && len(patterns) == 0:
		return field.ErrorList{field.Required(at, "the list may not be empty")}
	case len(patterns) > maxPatterns:
		return field.ErrorList{field.TooMany(at, len(patterns), maxPatterns)}
	}
	var errs field.ErrorList
	for i, pattern := range patterns {
		if !syntax.MatchString(pattern) {
			errs = append(errs, field.Invalid(at.Index(i), pattern, rule))
		}
	}
	return errs
}

// Expired reports whether the override has ended at a time.
func (s *OverrideSpec) Expired(now time.Time) bool {
	return s.Expires != nil && !now.Before(s.Expires.Time)
}

// ValidateExpiry is for an override that is being written: it must not have ended.
func (s *OverrideSpec) ValidateExpiry(now time.Time) field.ErrorList {
	if !s.Expired(now) {
		return nil
	}
	problem := "is in the past; it is now " + now.UTC().Format(time.RFC3339)
	return field.ErrorList{field.Invalid(field.NewPath("spec", "expires"), s.End(), problem)}
}

// End is the time of expiry as messages show it. It is empty if there is none.
func (s *OverrideSpec) End() string {
	if s.Expires == nil {
		return ""
	}
	return s.Expires.UTC().Format(time.RFC3339)
}

// Effect is as in "mode Warn until 2027-02-01T00:00:00Z".
func (s *OverrideSpec) Effect() string {
	if s.Expires == nil {
		return fmt.Sprintf("mode %s with no end", s.Mode)
	}
	return fmt.Sprintf("mode %s until %s", s.Mode, s.End())
}
