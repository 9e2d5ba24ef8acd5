package api

import (
	regv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// AdmissionPlugin puts one ordinary webhook behind usher.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=plugin;plugins
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Type,type=string,JSONPath=`.spec.type`
// +kubebuilder:printcolumn:name=Mode,type=string,JSONPath=`.spec.mode`
// +kubebuilder:printcolumn:name=Policy,type=string,JSONPath=`.spec.failurePolicy`
// +kubebuilder:printcolumn:name=Order,type=integer,JSONPath=`.spec.order`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Healthy,type=string,JSONPath=`.status.conditions[?(@.type=="Healthy")].status`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.conditions[0].message`
type AdmissionPlugin struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec Spec `json:"spec"`
	// +optional
	Status Status `json:"status,omitzero"`
}

// AdmissionPluginList is a list of plugins.
//
// +kubebuilder:object:root=true
type AdmissionPluginList struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []AdmissionPlugin `json:"items"`
}

// Spec says where a plugin is and which requests it sees. Fields that native
// webhooks have keep their native names, meaning and defaults.
//
// +kubebuilder:validation:XValidation:rule="has(self.kinds) && size(self.kinds) > 0 || has(self.rules) && size(self.rules) > 0",message="give kinds, rules or both"
// +kubebuilder:validation:XValidation:rule="!has(self.operations) || has(self.kinds)",message="operations applies to kinds; a rule has operations of its own"
// +kubebuilder:validation:XValidation:rule="self.type == 'Conversion' ? has(self.conversionReviewVersions) && !has(self.admissionReviewVersions) : has(self.admissionReviewVersions) && !has(self.conversionReviewVersions)",message="a Conversion plugin needs conversionReviewVersions, any other admissionReviewVersions"
// +kubebuilder:validation:XValidation:rule="self.type == 'Conversion' || !has(self.toVersions)",message="toVersions is for Conversion plugins"
// +kubebuilder:validation:XValidation:rule="self.type == 'Mutating' || !has(self.reads) && !has(self.writes) && (!has(self.reinvocationPolicy) || self.reinvocationPolicy == 'Never')",message="reads, writes and reinvocationPolicy are for Mutating plugins"
// +kubebuilder:validation:XValidation:rule="self.type != 'Conversion' || (!has(self.rules) || size(self.rules) == 0) && !has(self.operations) && !has(self.namespaceSelector) && !has(self.objectSelector) && !has(self.matchConditions) && !has(self.matchPolicy) && self.mode == 'Enforce' && self.failurePolicy == 'Fail'",message="a Conversion plugin is routed by kinds and toVersions alone, and can neither be ignored nor tried out"
type Spec struct {
	// Type is the kind of review that the plugin answers. It cannot be changed.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="is immutable; add a plugin with another name, and then remove this one"
	Type Type `json:"type"`

	// ClientConfig is the plugin's address and the CA that vouches for it.
	// +kubebuilder:validation:XValidation:rule="has(self.url) != has(self.service)",message="give exactly one of url and service"
	// +kubebuilder:validation:XValidation:rule="!has(self.url) || self.url.startsWith('https://')",message="url must start with https://"
	// +kubebuilder:validation:XValidation:rule="!has(self.service) || !has(self.service.port) || self.service.port >= 1 && self.service.port <= 65535",message="service.port must be from 1 to 65535"
	ClientConfig regv1.WebhookClientConfig `json:"clientConfig"`

	// AdmissionReviewVersions are the review versions that the plugin speaks, best first.
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="self.exists(v, v in ['v1', 'v1beta1'])",message="must include v1 or v1beta1"
	AdmissionReviewVersions []string `json:"admissionReviewVersions,omitempty"`

	// ConversionReviewVersions is AdmissionReviewVersions for a Conversion plugin.
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="self.exists(v, v in ['v1', 'v1beta1'])",message="must include v1 or v1beta1"
	ConversionReviewVersions []string `json:"conversionReviewVersions,omitempty"`

	// Kinds routes the resources of these kinds, without their subresources.
	// For a Conversion plugin they are the versions that it converts from.
	Kinds []GroupVersionKind `json:"kinds,omitempty"`

	// Operations are those routed for Kinds. The default is CREATE and UPDATE.
	// +kubebuilder:validation:items:Enum=CREATE;UPDATE;DELETE;CONNECT;"*"
	Operations []regv1.OperationType `json:"operations,omitempty"`

	// ToVersions are the versions that a Conversion plugin converts to. The default is all.
	ToVersions []string `json:"toVersions,omitempty"`

	// Rules are native rules, for subresources and wildcards.
	Rules []Rule `json:"rules,omitempty"`

	// NamespaceSelector narrows the plugin to namespaces with these labels.
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// ObjectSelector narrows the plugin to objects that have, or had, these labels.
	ObjectSelector *metav1.LabelSelector `json:"objectSelector,omitempty"`

	// MatchConditions narrow the plugin to requests for which every CEL expression is true.
	// +kubebuilder:validation:MaxItems=64
	// +listType=map
	// +listMapKey=name
	MatchConditions []regv1.MatchCondition `json:"matchConditions,omitempty"`

	// MatchPolicy says whether a request for another version of a routed
	// resource is converted for the plugin. The default is Equivalent.
	// +kubebuilder:validation:Enum=Equivalent;Exact
	MatchPolicy regv1.MatchPolicyType `json:"matchPolicy,omitempty"`

	// FailurePolicy says whether a failed call refuses the request.
	// +kubebuilder:validation:Enum=Fail;Ignore
	// +kubebuilder:default=Fail
	FailurePolicy regv1.FailurePolicyType `json:"failurePolicy,omitempty"`

	// TimeoutSeconds limits one call. The default is 10, or 30 for a Conversion
	// plugin; 30 counts as 29, which leaves usher a second to answer.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=30
	TimeoutSeconds *int32 `json:"timeoutSeconds,omitempty"`

	// ReinvocationPolicy says whether a mutator is called again after later
	// ones changed the object. The default is Never.
	// +kubebuilder:validation:Enum=Never;IfNeeded
	ReinvocationPolicy regv1.ReinvocationPolicyType `json:"reinvocationPolicy,omitempty"`

	// SideEffects is None if a call changes nothing outside the object, which
	// lets usher call a mutator early. The default is NoneOnDryRun.
	// +kubebuilder:validation:Enum=None;NoneOnDryRun
	SideEffects regv1.SideEffectClass `json:"sideEffects,omitempty"`

	// Order places the plugin among the others: lower first, then by name.
	// +kubebuilder:default=0
	// +kubebuilder:validation:Minimum=-2147483648
	// +kubebuilder:validation:Maximum=2147483647
	Order int32 `json:"order,omitempty"`

	// Mode says whether the plugin's answers count.
	// +kubebuilder:default=Enforce
	// +kubebuilder:validation:Enum=Enforce;Warn;Shadow
	Mode Mode `json:"mode,omitempty"`

	// Reads are the JSON pointers, with * for one segment, to all that a
	// mutator looks at in the object. Absent means the whole object.
	// +kubebuilder:validation:items:Pattern=`^(/([^/~]|~[01])*)*$`
	// +optional
	Reads []string `json:"reads,omitzero"`

	// Writes are the JSON pointers, with * for one segment, to all that a
	// mutator may change. A change elsewhere is a failed call. Absent means anywhere.
	// +kubebuilder:validation:items:Pattern=`^(/([^/~]|~[01])*)*$`
	// +optional
	Writes []string `json:"writes,omitzero"`

	// Isolate gives the plugin an entry of its own, and it is never called early.
	Isolate bool `json:"isolate,omitempty"`
}

// Type is the kind of review that a plugin answers.
// +kubebuilder:validation:Enum=Mutating;Validating;Conversion
type Type string

// The types of plugin.
const (
	Mutating   Type = "Mutating"
	Validating Type = "Validating"
	Conversion Type = "Conversion"
)

// Mode says whether a plugin's answers count.
type Mode string

// The modes of a plugin.
const (
	// Enforce applies patches and denials.
	Enforce Mode = "Enforce"
	// Warn turns denials and failures into warnings and applies no patch.
	Warn Mode = "Warn"
	// Shadow calls the plugin off the request's path, as a dry run, and only records its answer.
	Shadow Mode = "Shadow"
	// Off does not call the plugin. Only an override can have it.
	Off Mode = "Off"
)

// GroupVersionKind names a kind in one version, or in all.
type GroupVersionKind struct {
	// Group is the API group; the core group is the empty string.
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$`
	// +optional
	Group string `json:"group"`
	// Version is the API version, or * for every version.
	// +kubebuilder:validation:Pattern=`^(\*|[a-z]([-a-z0-9]*[a-z0-9])?)$`
	Version string `json:"version"`
	// Kind is spelt as in a manifest, such as Deployment.
	// +kubebuilder:validation:Pattern=`^[A-Z][-A-Za-z0-9]*$`
	Kind string `json:"kind"`
}

// Covers reports whether k names the given kind.
func (k GroupVersionKind) Covers(gvk metav1.GroupVersionKind) bool {
	return k.Kind == gvk.Kind && k.Group == gvk.Group && (k.Version == gvk.Version || k.Version == "*")
}

// String gives group, version and kind in full, as in "apps/v1 Deployment".
func (k GroupVersionKind) String() string {
	return schema.GroupVersion{Group: k.Group, Version: k.Version}.String() + " " + k.Kind
}

// Rule is a native rule. It is spelt out here so that the CRD can check it.
type Rule struct {
	// Operations are those routed, or * for all.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:items:Enum=CREATE;UPDATE;DELETE;CONNECT;"*"
	Operations []regv1.OperationType `json:"operations"`
	// APIGroups are the groups routed, or * for all.
	// +kubebuilder:validation:MinItems=1
	APIGroups []string `json:"apiGroups"`
	// APIVersions are the versions routed, or * for all.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:items:MinLength=1
	APIVersions []string `json:"apiVersions"`
	// Resources are those routed: pods, pods/log, * (no subresource), */* (everything).
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:items:MinLength=1
	Resources []string `json:"resources"`
	// Scope narrows the rule to cluster-scoped or namespaced resources. The default is *.
	// +kubebuilder:validation:Enum=Cluster;Namespaced;"*"
	Scope regv1.ScopeType `json:"scope,omitempty"`
}

// Native gives the rule in the apiserver's own type.
func (r Rule) Native() regv1.RuleWithOperations {
	return regv1.RuleWithOperations{
		Operations: r.Operations,
		Rule: regv1.Rule{
			APIGroups:   r.APIGroups,
			APIVersions: r.APIVersions,
			Resources:   r.Resources,
			Scope:       &r.Scope,
		},
	}
}

// Status is what usher has observed of a plugin.
type Status struct {
	// Conditions are Ready (the apiserver's entries route to the plugin) and
	// Healthy (its calls succeed). One that is not true comes first.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
