package explain

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/usher-gateway/usher/gateway/observe/story"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/entries"
)

// Witness is the Gateway of one user, inside a replica.
type Witness struct {
	User string
	// Find searches the records of all replicas.
	Find func(context.Context, story.Query) (story.List, error)
	// May is nil if the user may learn which plugins a dry run matches.
	May func(context.Context, DryRun) error

	Table          *routing.Table
	Compiler       *routing.Compiler
	Configurations []*entries.Configuration
}

// matchers works out what each of the dry runs should have met.
func (w *Witness) matchers(ctx context.Context, runs []DryRun) []*matcher {
	natives := w.natives()
	eject := entries.Ejected(w.Configurations)
	all := make([]*matcher, len(runs))
	for i, run := range runs {
		m := &matcher{eject: eject, forbidden: w.May(ctx, run)}
		all[i] = m
		if m.forbidden != nil {
			continue
		}
		request := run.request()
		for _, p := range admitting(w.Table) {
			if reason := skipReason(ctx, w.Table, request, p); reason == routing.SkipRules {
				m.others++
			} else {
				m.candidates = append(m.candidates, candidate{p, reason})
			}
		}
		for _, p := range admitting(natives) {
			if run.Kind.Group != "admissionregistration.k8s.io" && skipReason(ctx, natives, request, p) == "" {
				m.natives = append(m.natives, fmt.Sprintf("%s (in %s)", p.Adopted.Webhook, p.Adopted.Configuration))
			}
		}
	}
	return all
}

// natives are the webhooks that the apiserver calls directly, without their conditions.
func (w *Witness) natives() *routing.Table {
	var plugins []*routing.Plugin
	for _, c := range w.Configurations {
		if entries.IsTwin(c) || c.Name == entries.ProbeName {
			continue
		}
		parks, owners := entries.Parks(c), entries.Owners(c)
		for _, webhook := range c.Webhooks {
			owner, owned := owners[webhook.Name]
			isEntry := entries.IsOwn(c) && owned && !owner.Native
			if _, parked := parks[webhook.Name]; parked || isEntry {
				continue
			}
			object := &api.AdmissionPlugin{Spec: entries.SpecOf(entries.TypeOf(c), webhook)}
			object.Name = webhook.Name
			object.Spec.MatchConditions = nil
			origin := routing.Adopted{Configuration: c.Name, Webhook: webhook.Name}
			plugins = append(plugins, w.Compiler.CompileAdopted(object, origin))
		}
	}
	return routing.NewTable(routing.Environment{Namespaces: w.Table.Environment.Namespaces}, plugins)
}

// request is enough of the dry run's review for rules and selectors.
func (r DryRun) request() *admissionv1.AdmissionRequest {
	labelled := func(labels map[string]string) runtime.RawExtension {
		object, _ := json.Marshal(map[string]any{ //nolint:errchkjson // Strings always encode.
			"metadata": map[string]any{"labels": labels},
		})
		return runtime.RawExtension{Raw: object}
	}
	kind := metav1.GroupVersionKind(r.Kind)
	resource := metav1.GroupVersionResource{Group: kind.Group, Version: kind.Version, Resource: r.Resource}
	request := &admissionv1.AdmissionRequest{
		Kind: kind, RequestKind: &kind, Resource: resource, RequestResource: &resource,
		Namespace: r.Namespace, Name: r.Name, Operation: r.Operation,
	}
	if r.Resource == "namespaces" {
		request.Namespace = r.Name
	}
	if r.Operation != admissionv1.Delete {
		request.Object = labelled(r.Labels)
	}
	if r.Operation != admissionv1.Create {
		request.OldObject = labelled(r.OldLabels)
	}
	return request
}

// admitting are the mutators and then the validators.
func admitting(table *routing.Table) []*routing.Plugin {
	return slices.Concat(table.All(api.Mutating).Plugins, table.All(api.Validating).Plugins)
}

// skipReason says which of a plugin's rules and selectors keeps the apiserver from calling it. It is empty if none
// does. It leaves the conditions aside.
func skipReason(
	ctx context.Context, table *routing.Table, request *admissionv1.AdmissionRequest, p *routing.Plugin,
) routing.SkipReason {
	requests := []*admissionv1.AdmissionRequest{request}
	for _, gv := range p.Versions() {
		if gv.Group == request.Kind.Group && gv.Version != request.Kind.Version {
			converted := *request
			converted.Kind.Version, converted.Resource.Version = gv.Version, gv.Version
			requests = append(requests, &converted)
		}
	}
	for _, r := range requests {
		switch reason, _ := table.All(p.Spec.Type).Attributes(r).Match(ctx, p); reason {
		case routing.SkipRules:
		case routing.SkipExact, routing.SkipExempt, routing.SkipObject, routing.SkipNamespace:
			return reason
		default:
			return ""
		}
	}
	return routing.SkipRules
}
