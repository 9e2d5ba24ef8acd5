package scan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	regv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// Plan says which of a cluster's resources a scan must read, in a namespace or in all. Each plugin gets each
// resource in one version: the most preferred that it asks for. The error is a Status.
func (s *Scanner) Plan(ctx context.Context, namespace string, inquiry *Inquiry, natives []Native) (*Plan, error) {
	operations := []admissionv1.Operation{admissionv1.Create, admissionv1.Update}
	if inquiry.Operation != "" && !slices.Contains(operations, inquiry.Operation) {
		return nil, badRequest("the operation %.64q is neither CREATE nor UPDATE", inquiry.Operation)
	}
	if inquiry.Operation != "" {
		operations = []admissionv1.Operation{inquiry.Operation}
	}
	table := s.table()
	chosen := choice(inquiry.Plugins)
	plugins, err := chosen.plugins(table, natives)
	if err != nil {
		return nil, err
	}
	if known := table.Environment.Namespaces; known != nil && namespace != "" {
		if _, err := known.Labels(ctx, namespace, false); apierrors.IsNotFound(err) {
			return nil, badRequest("there is no namespace %q", namespace) // It would look like a clean one.
		}
	}
	p := &planner{
		table: tableOf(table, plugins...), namespace: namespace, operations: operations, secrets: inquiry.Secrets,
		plan: Plan{Targets: []Target{}}, met: sets.New[need](),
		read: sets.New[string](), asked: sets.New[string](), used: sets.New[string](),
	}
	p.plan.Gaps, p.plan.Notes = chosen.missing(natives)
	for _, resource := range inquiry.Resources {
		if err := p.add(ctx, resource); err != nil {
			return nil, badRequest("the resource %.64q: %v", resource, err)
		}
	}
	p.finish(inquiry)
	return &p.plan, nil
}

// need is that one plugin gets the objects of one resource, in any version, for one operation.
type need struct {
	plugin, resource string
	operation        admissionv1.Operation
}

type planner struct {
	table      *routing.Table
	namespace  string
	operations []admissionv1.Operation
	secrets    bool

	plan Plan
	met  sets.Set[need]
	// converted are the needs for which the apiserver would convert an object to another version.
	converted []need
	// read has the resources of the targets, and asked their plugins. used has the plugins that match any resource.
	read, asked, used sets.Set[string]
}

// add makes a resource a target, if it meets any need that no earlier one has met.
func (p *planner) add(ctx context.Context, resource Resource) error {
	// The apiserver calls no webhook for the admission configurations themselves.
	if resource.Group == regv1.GroupName || p.namespace != "" && !resource.Namespaced {
		return nil
	}
	stored := resource.String()
	if stored == "events.events.k8s.io" {
		stored = "events" // Two groups serve the same objects.
	}
	plugins := map[admissionv1.Operation][]string{}
	for _, operation := range p.operations {
		namespace := ""
		if resource.Namespaced {
			namespace = cmp.Or(p.namespace, metav1.NamespaceDefault)
		}
		request, err := dryRun(resource, operation, namespace, "", authenticationv1.UserInfo{})
		if err != nil {
			return err
		}
		for _, typ := range []api.Type{api.Mutating, api.Validating} {
			route := p.table.All(typ)
			attributes := route.Attributes(&request.AdmissionRequest)
			for _, plugin := range route.Candidates(&request.AdmissionRequest) {
				n := need{plugin.Name, stored, operation}
				if p.wants(ctx, attributes, plugin, resource, n) && !p.met.Has(n) {
					p.met.Insert(n)
					p.asked.Insert(plugin.Name)
					plugins[operation] = append(plugins[operation], plugin.Name)
				}
			}
		}
	}
	if len(plugins) > 0 {
		p.plan.Targets = append(p.plan.Targets, Target{
			Resource: resource, Create: plugins[admissionv1.Create], Update: plugins[admissionv1.Update],
			Again: p.read.Has(stored),
		})
		p.read.Insert(stored)
	}
	return nil
}

// wants reports whether a plugin is to get objects of the resource. If they are left out, it notes why.
func (p *planner) wants(
	ctx context.Context, attributes *routing.Attributes, plugin *routing.Plugin, resource Resource, n need,
) bool {
	skip, _ := attributes.MatchWithoutConditions(ctx, plugin) // The objects will meet the same error.
	// A CRD can define a version without serving it. A built-in version that is not served is never sent.
	custom := !scheme.Scheme.IsGroupRegistered(resource.Group)
	if skip == routing.SkipRules && custom && attributes.WantsOtherVersion(plugin) {
		p.converted = append(p.converted, n)
	}
	if skip == routing.SkipRules || skip == routing.SkipExempt || skip == routing.SkipNamespace && p.namespace != "" {
		return false
	}
	p.used.Insert(plugin.Name)
	switch {
	case n.resource == "secrets" && !p.secrets:
		p.note("Secrets were left out; --secrets includes them.")
	case n.resource == "events" && !namesEvents(plugin):
		p.note("Events were left out for plugins that match them only by a wildcard.")
	default:
		return true
	}
	return false
}

func namesEvents(p *routing.Plugin) bool {
	return slices.ContainsFunc(p.Spec.Kinds, func(k api.GroupVersionKind) bool { return k.Kind == "Event" }) ||
		slices.ContainsFunc(p.Spec.Rules, func(r api.Rule) bool {
			return slices.Contains(r.Resources, "events") || slices.Contains(r.Resources, "events/*")
		})
}

// finish lists the plugins, and says what they will not get.
func (p *planner) finish(inquiry *Inquiry) {
	for _, n := range p.converted {
		if !p.met.Has(n) {
			p.gap("%s were not read for %s, which asks for a version that is not served.", n.resource, n.plugin)
		}
	}
	var idle []string
	inVain := routing.Unmatched(inquiry.Plugins, p.asked.UnsortedList())
	for _, plugin := range p.table.Plugins {
		p.plan.Plugins = append(p.plan.Plugins,
			Plugin{Name: plugin.Name, Type: plugin.Spec.Type, Mode: plugin.Spec.Mode, Revision: revisionOf(plugin)})
		switch {
		case plugin.Err() != nil:
			p.gap("%s is invalid; usher plugin get %[1]s says why.", plugin.Name)
		case routing.AnyFits(inVain, plugin.Name):
			p.gap("%s was not asked, because it matches no resource of this scan.", plugin.Name)
		case !p.used.Has(plugin.Name):
			idle = append(idle, plugin.Name)
		}
	}
	for _, apiVersion := range inquiry.Undiscovered {
		if gv, _ := schema.ParseGroupVersion(apiVersion); slices.ContainsFunc(p.table.Plugins, naming(gv)) {
			p.gap("%s was not read, because it does not say which resources it has.", apiVersion)
		}
	}
	if p.namespace != "" && p.namespace == p.table.Environment.Namespace {
		p.note("No plugin sees usher's own namespace.")
	} else if len(idle) > 0 {
		p.note("No resource of this scan is matched by %s.", strings.Join(idle, ", "))
	}
}

// naming gives a test for the plugins whose kinds or rules take in an API version.
func naming(gv schema.GroupVersion) func(*routing.Plugin) bool {
	return func(p *routing.Plugin) bool {
		return slices.ContainsFunc(p.Versions(), func(named schema.GroupVersion) bool {
			return (named.Group == "*" || named.Group == gv.Group) &&
				(named.Version == "*" || named.Version == gv.Version)
		})
	}
}

func (p *planner) note(format string, args ...any) {
	p.plan.Notes = appendNew(p.plan.Notes, fmt.Sprintf(format, args...))
}

func (p *planner) gap(format string, args ...any) {
	p.plan.Gaps = appendNew(p.plan.Gaps, fmt.Sprintf(format, args...))
}

func appendNew(texts []string, text string) []string {
	if slices.Contains(texts, text) {
		return texts
	}
	return append(texts, text)
}
