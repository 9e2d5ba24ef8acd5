package routing

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"
	admissionv1 "k8s.io/api/admission/v1"
	regv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/rules"

	"github.com/usher-gateway/usher/plugins/api"
)

// SkipReason says why a plugin does not match a request. It is empty for a match,
// and holds nothing from the request.
type SkipReason string

// The skip reasons, other than a false matchCondition.
const (
	SkipRules     SkipReason = "its kinds and rules do not cover this request"
	SkipExact     SkipReason = "its matchPolicy is Exact, and the request was made in another version"
	SkipExempt    SkipReason = "this request is never routed, so that usher can always restart"
	SkipObject    SkipReason = "its objectSelector does not match"
	SkipNamespace SkipReason = "its namespaceSelector does not match"
)

// ErrVersion marks a request that a plugin wants, but in another version than
// its entry sent. The plugin's failure policy decides what follows.
var ErrVersion = errors.New("it wants another version of this kind than the apiserver sent")

// ErrUnreadable marks a member of an entry that this replica does not have. The
// member's failure policy decides what follows.
var ErrUnreadable = errors.New("this replica does not have its present definition")

// Attributes is a request with its object at one point of the chain. It works out
// what matching needs only when asked, once. It is not safe for concurrent use.
type Attributes struct {
	// Object is the current object as JSON, or nil.
	Object []byte

	route     *Route
	request   *admissionv1.AdmissionRequest
	labels    []labels.Set // of the object and the old one, those that have metadata
	namespace labels.Set
	cel       *celInput
}

// Attributes prepares a request for matching against the route's plugins.
func (r *Route) Attributes(req *admissionv1.AdmissionRequest) *Attributes {
	return &Attributes{Object: req.Object.Raw, route: r, request: req}
}

// With is the same request with a mutated object.
func (a *Attributes) With(object []byte) *Attributes {
	return &Attributes{Object: object, route: a.route, request: a.request, namespace: a.namespace}
}

// Match says why the plugin is not to be called, if it is not.
//
// For a member of an entry it decides only what the review itself shows: rules,
// object labels and the namespace's name. The apiserver has decided the rest.
// For any other plugin it also reads the namespace's labels and evaluates the
// conditions, except those that use the authorizer.
//
// An error is a ConditionError, ErrVersion or ErrUnreadable. Any other error is
// a failure to read the namespace, which is fatal under any failure policy.
func (a *Attributes) Match(ctx context.Context, p *Plugin) (SkipReason, error) {
	return a.match(ctx, p, true)
}

// MatchWithoutConditions is Match for a guess. It takes every condition to be true.
func (a *Attributes) MatchWithoutConditions(ctx context.Context, p *Plugin) (SkipReason, error) {
	return a.match(ctx, p, false)
}

func (a *Attributes) match(ctx context.Context, p *Plugin, withConditions bool) (SkipReason, error) {
	if p.unreadable {
		return "", ErrUnreadable
	}
	req := a.request
	if a.route.Outdated && !p.covers(req, req.Kind, req.Resource) && !p.coversOtherVersion(req) {
		return SkipRules, nil
	}
	if a.route.Twin {
		return "", nil
	}
	kind, resource := requested(req)
	covered := p.covers(req, req.Kind, req.Resource)
	own := a.route.Table.Environment.Namespace
	switch {
	case !covered && (!a.route.Entry || !p.coversOtherVersion(req)):
		return SkipRules, nil
	case p.Spec.MatchPolicy == regv1.Exact && !p.covers(req, kind, resource):
		return SkipExact, nil
	case own != "" && (req.Namespace == own || p.exempts(req)):
		return SkipExempt, nil
	case !a.matchObject(p):
		return SkipObject, nil
	}
	settled := a.route.settled[p]
	if matches, err := a.matchNamespace(ctx, p, settled); err != nil {
		return "", err
	} else if !matches {
		return SkipNamespace, nil
	}
	if !settled && withConditions {
		// usher's CEL can fail where the apiserver's does not. For an edited member, the entry's conditions then hold.
		if reason, err := a.matchConditions(ctx, p); reason != "" || err != nil && !a.route.edited[p] {
			return reason, err
		}
	}
	if p.moved {
		return "", ErrUnreadable
	}
	if !covered {
		return "", ErrVersion
	}
	return "", nil
}

// WantsOriginal reports whether the request was converted, while the plugin
// would natively get it in the version that the client used.
func (a *Attributes) WantsOriginal(p *Plugin) bool {
	kind, resource := requested(a.request)
	return resource != a.request.Resource && p.covers(a.request, kind, resource)
}

// WantsOtherVersion reports whether the apiserver would send the plugin this request in another version.
func (a *Attributes) WantsOtherVersion(p *Plugin) bool {
	req := a.request
	return a.WantsOriginal(p) || !p.covers(req, req.Kind, req.Resource) && p.coversOtherVersion(req)
}

// covers reports whether the plugin's kinds or rules name the request in the given version.
func (p *Plugin) covers(
	req *admissionv1.AdmissionRequest, kind metav1.GroupVersionKind, resource metav1.GroupVersionResource,
) bool {
	namesKind := slices.ContainsFunc(p.Spec.Kinds, func(k api.GroupVersionKind) bool { return k.Covers(kind) })
	namesOperation := slices.Contains(p.Spec.Operations, regv1.OperationType(req.Operation)) ||
		slices.Contains(p.Spec.Operations, regv1.OperationAll)
	if req.SubResource == "" && namesKind && namesOperation {
		return true
	}
	return slices.ContainsFunc(p.Spec.Rules, func(rule api.Rule) bool {
		attributes := admission.NewAttributesRecord(nil, nil, schema.GroupVersionKind(kind), req.Namespace, req.Name,
			schema.GroupVersionResource(resource), req.SubResource, admission.Operation(req.Operation),
			nil, false, nil)
		return (&rules.Matcher{Rule: rule.Native(), Attr: attributes}).Matches()
	})
}

// coversOtherVersion reports whether the apiserver would convert the request
// for the plugin. An entry fails to do so while it is older than the plugin,
// or when unresolved kinds name two versions of one group.
func (p *Plugin) coversOtherVersion(req *admissionv1.AdmissionRequest) bool {
	if p.Spec.MatchPolicy == regv1.Exact {
		return false
	}
	kind, resource := req.Kind, req.Resource
	return slices.ContainsFunc(p.Versions(), func(named schema.GroupVersion) bool {
		kind.Version, resource.Version = named.Version, named.Version
		return p.covers(req, kind, resource)
	})
}

// Versions are the API versions that the plugin's kinds and rules name, in the order given.
func (p *Plugin) Versions() []schema.GroupVersion {
	var all []schema.GroupVersion
	for _, k := range p.Spec.Kinds {
		all = append(all, schema.GroupVersion{Group: k.Group, Version: k.Version})
	}
	for _, rule := range p.Spec.Rules {
		for _, group := range rule.APIGroups {
			for _, version := range rule.APIVersions {
				all = append(all, schema.GroupVersion{Group: group, Version: version})
			}
		}
	}
	return all
}

// matchObject is true if the object or the old one matches. One that is absent
// or has no metadata matches nothing, not even NotIn.
func (a *Attributes) matchObject(p *Plugin) bool {
	if len(p.objectTerms) == 0 {
		return true
	}
	if a.labels == nil {
		a.labels = appendLabels(appendLabels(make([]labels.Set, 0, 2), a.Object), a.request.OldObject.Raw)
	}
	return slices.ContainsFunc(a.labels, func(set labels.Set) bool { return allMatch(p.objectTerms, set) })
}

func (a *Attributes) matchNamespace(ctx context.Context, p *Plugin, settled bool) (bool, error) {
	req := a.request
	namespaces := a.route.Table.Environment.Namespaces
	isNamespace := req.Resource.Resource == "namespaces"
	open := p.namespaceTerms
	if settled {
		open = slices.DeleteFunc(slices.Clone(open), needsLabels)
	}
	writesNamespace := isNamespace && req.SubResource == "" &&
		(req.Operation == admissionv1.Create || req.Operation == admissionv1.Update)
	switch {
	case len(open) == 0 || req.Namespace == "" && !isNamespace:
		return true, nil
	case writesNamespace:
		return slices.ContainsFunc(appendLabels(nil, a.Object), func(set labels.Set) bool {
			if !set.Has(corev1.LabelMetadataName) && req.Name != "" {
				set[corev1.LabelMetadataName] = req.Name // the apiserver's default
			}
			return allMatch(open, set)
		}), nil
	case settled || namespaces == nil:
		return allMatch(open, labels.Set{corev1.LabelMetadataName: req.Namespace}), nil
	case a.namespace == nil:
		// For an entry, the answer decides whether a plugin is called. A cache could be behind.
		set, err := namespaces.Labels(ctx, req.Namespace, a.route.Entry)
		if err != nil {
			return false, fmt.Errorf("read namespace %q: %w", req.Namespace, err)
		}
		a.namespace = set
	}
	return allMatch(open, a.namespace), nil
}

func allMatch(terms labels.Requirements, set labels.Set) bool {
	for i := range terms {
		if !terms[i].Matches(set) {
			return false
		}
	}
	return true
}

// appendLabels appends the object's labels, unless it has no metadata.
func appendLabels(sets []labels.Set, object []byte) []labels.Set {
	metadata := gjson.GetBytes(object, "metadata")
	if !metadata.IsObject() {
		return sets
	}
	set := labels.Set{}
	for key, value := range metadata.Get("labels").ForEach {
		set[key.Str] = value.Str
	}
	return append(sets, set)
}
