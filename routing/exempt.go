package routing

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-gateway/usher/plugins/api"
)

// Exemption is a resource that is never routed, so that usher can restart
// whatever its plugins do. usher's own namespace is exempt as well.
type Exemption struct {
	schema.GroupResource
	// Namespaces limits the exemption; nil means all.
	Namespaces []string
}

const leaseGroup = "coordination.k8s.io"

var exemptions = []Exemption{
	{GroupResource: schema.GroupResource{Group: api.Group, Resource: api.Resource}},
	{GroupResource: schema.GroupResource{Group: "authentication.k8s.io", Resource: "tokenreviews"}},
	{GroupResource: schema.GroupResource{Group: "authentication.k8s.io", Resource: "selfsubjectreviews"}},
	{GroupResource: schema.GroupResource{Group: "authorization.k8s.io", Resource: "subjectaccessreviews"}},
	{GroupResource: schema.GroupResource{Group: "authorization.k8s.io", Resource: "localsubjectaccessreviews"}},
	{GroupResource: schema.GroupResource{Group: "authorization.k8s.io", Resource: "selfsubjectaccessreviews"}},
	{GroupResource: schema.GroupResource{Group: "authorization.k8s.io", Resource: "selfsubjectrulesreviews"}},
	// Last, because a plugin that names Leases does without it.
	{GroupResource: schema.GroupResource{Group: leaseGroup, Resource: "leases"}, Namespaces: []string{"kube-system", "kube-node-lease"}},
}

// Exemptions are the resources that are never routed to the plugin. The caller must not modify them.
func (p *Plugin) Exemptions() []Exemption {
	if p.NamesLeases {
		return exemptions[:len(exemptions)-1]
	}
	return exemptions
}

func (p *Plugin) exempts(req *admissionv1.AdmissionRequest) bool {
	return slices.ContainsFunc(p.Exemptions(), func(e Exemption) bool {
		return e.Resource == req.Resource.Resource && e.Group == req.Resource.Group &&
			(e.Namespaces == nil || slices.Contains(e.Namespaces, req.Namespace))
	})
}

func namesLeases(s *api.Spec) bool {
	return slices.ContainsFunc(s.Kinds, func(k api.GroupVersionKind) bool { return k.Group == leaseGroup && k.Kind == "Lease" }) ||
		slices.ContainsFunc(s.Rules, func(r api.Rule) bool {
			return slices.Contains(r.Resources, "leases") || slices.Contains(r.Resources, "leases/*")
		})
}

// Within reports whether a rule takes in the exempt resource.
func (e Exemption) Within(r api.Rule) bool {
	return (slices.Contains(r.APIGroups, "*") || slices.Contains(r.APIGroups, e.Group)) && slices.ContainsFunc(r.Resources, func(resource string) bool {
		name, _, _ := strings.Cut(resource, "/")
		return name == "*" || name == e.Resource
	})
}

func (e Exemption) String() string {
	if e.Namespaces == nil {
		return e.Resource
	}
	return e.Resource + " in " + strings.Join(e.Namespaces, " and ")
}
