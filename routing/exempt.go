package routing

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/usher-gateway/usher/plugins/api"
)

// Exemption is a resource that is never routed, so that usher can restart
// whatever its plugins do. usher's own namespace is exempt as well.
type Exemption struct {
	// Resource is * for the whole group.
	Group, Resource string
	// Namespaces limits the exemption; nil means all.
	Namespaces []string
}

const leaseGroup = "coordination.k8s.io"

var exemptions = []Exemption{
	{Group: api.Group, Resource: "*"},
	{Group: "authentication.k8s.io", Resource: "tokenreviews"},
	{Group: "authentication.k8s.io", Resource: "selfsubjectreviews"},
	{Group: "authorization.k8s.io", Resource: "subjectaccessreviews"},
	{Group: "authorization.k8s.io", Resource: "localsubjectaccessreviews"},
	{Group: "authorization.k8s.io", Resource: "selfsubjectaccessreviews"},
	{Group: "authorization.k8s.io", Resource: "selfsubjectrulesreviews"},
	// This one must be last. It does not apply to a plugin that names Leases.
	{Group: leaseGroup, Resource: "leases", Namespaces: []string{"kube-system", "kube-node-lease"}},
}

// Exemptions are the resources that are never routed to the plugin. The caller must not modify them.
func (p *Plugin) Exemptions() []Exemption { return exemptionsOf(p.NamesLeases) }

// ExemptionsFor is Exemptions for a webhook with these rules.
func ExemptionsFor(rules []api.Rule) []Exemption {
	return exemptionsOf(namesLeases(&api.Spec{Rules: rules}))
}

func exemptionsOf(namesLeases bool) []Exemption {
	if namesLeases {
		return exemptions[:len(exemptions)-1]
	}
	return exemptions
}

func (p *Plugin) exempts(req *admissionv1.AdmissionRequest) bool {
	return slices.ContainsFunc(p.Exemptions(), func(e Exemption) bool {
		return e.Group == req.Resource.Group && (e.Resource == "*" || e.Resource == req.Resource.Resource) &&
			(e.Namespaces == nil || slices.Contains(e.Namespaces, req.Namespace))
	})
}

func namesLeases(s *api.Spec) bool {
	isLease := func(k api.GroupVersionKind) bool { return k.Group == leaseGroup && k.Kind == "Lease" }
	return slices.ContainsFunc(s.Kinds, isLease) || slices.ContainsFunc(s.Rules, func(r api.Rule) bool {
		return slices.Contains(r.Resources, "leases") || slices.Contains(r.Resources, "leases/*")
	})
}

// NamedExemptions are those that the plugin's rules ask for by name. One that a wildcard takes in does not count.
func (p *Plugin) NamedExemptions() []Exemption {
	return slices.DeleteFunc(slices.Clone(p.Exemptions()), func(x Exemption) bool {
		return !slices.ContainsFunc(p.Spec.Rules, func(r api.Rule) bool {
			return x.Within(r) && (slices.Contains(r.APIGroups, x.Group) || slices.ContainsFunc(r.Resources, x.names))
		})
	})
}

// names reports whether an item of a rule's resources names the exempt resource, or a subresource of it.
func (e Exemption) names(resource string) bool {
	name, _, _ := strings.Cut(resource, "/")
	if e.Group == api.Group {
		return name == api.Resource || name == api.AdoptionResource || name == api.OverrideResource
	}
	return name == e.Resource
}

// NamesNamespace reports whether the plugin's namespaceSelector asks for a namespace by its name.
func (p *Plugin) NamesNamespace(name string) bool {
	return slices.ContainsFunc(p.namespaceTerms, func(term labels.Requirement) bool {
		return !needsLabels(term) && term.Values().Has(name) && term.Matches(labels.Set{term.Key(): name})
	})
}

// Within reports whether a rule matches the exempt resource.
func (e Exemption) Within(r api.Rule) bool {
	inGroup := slices.Contains(r.APIGroups, "*") || slices.Contains(r.APIGroups, e.Group)
	return inGroup && slices.ContainsFunc(r.Resources, func(resource string) bool {
		name, _, _ := strings.Cut(resource, "/")
		return name == "*" || name == e.Resource || e.Resource == "*"
	})
}

func (e Exemption) String() string {
	if e.Resource == "*" {
		return api.Resource + " and the rest of the group " + e.Group
	}
	if e.Namespaces == nil {
		return e.Resource
	}
	return e.Resource + " in " + strings.Join(e.Namespaces, " and ")
}
