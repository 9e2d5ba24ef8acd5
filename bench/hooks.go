package main

import (
	"strings"

	regv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/routing/entries"
)

// option sets a field of an add-on's webhook.
type option func(*entries.Webhook)

var (
	writes    = []regv1.OperationType{regv1.Create, regv1.Update}
	newPods   = on("", "pods", regv1.Create)
	ingresses = on("networking.k8s.io", "ingresses", writes...)
)

// hook is a webhook with a short name and no address yet. Without options it has no side effects,
// and the apiserver's defaults: Fail, Equivalent, and no reinvocation.
func hook(name string, options ...option) entries.Webhook {
	w := entries.Webhook{
		Name: name, SideEffects: new(regv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
	}
	for _, set := range options {
		set(&w)
	}
	return w
}

// hookEach returns one webhook for each of the resources, which are separated by spaces.
func hookEach(group, resources string, operations []regv1.OperationType, options ...option) (all []entries.Webhook) {
	for resource := range strings.FieldsSeq(resources) {
		all = append(all, hook(resource, append(options, on(group, resource, operations...))...))
	}
	return all
}

// on adds a rule. The groups and the resources are separated by spaces.
func on(groups, resources string, operations ...regv1.OperationType) option {
	rule := regv1.Rule{
		APIGroups: strings.Split(groups, " "), APIVersions: []string{"v1"}, Resources: strings.Fields(resources),
	}
	if strings.HasPrefix(resources, "*") {
		rule.APIVersions = []string{"*"}
	}
	return func(w *entries.Webhook) {
		w.Rules = append(w.Rules, regv1.RuleWithOperations{Operations: operations, Rule: rule})
	}
}

func namespaces(text string) option {
	return func(w *entries.Webhook) { w.NamespaceSelector = mustParseSelector(text) }
}

func objects(text string) option {
	return func(w *entries.Webhook) { w.ObjectSelector = mustParseSelector(text) }
}

// outside is the text of a selector for all namespaces but these, which are separated by commas.
func outside(names string) string { return corev1.LabelMetadataName + " notin (" + names + ")" }

func mustParseSelector(text string) *metav1.LabelSelector {
	selector, err := metav1.ParseToLabelSelector(text)
	if err != nil {
		panic(err)
	}
	return selector
}

func timeout(seconds int32) option { return func(w *entries.Webhook) { w.TimeoutSeconds = &seconds } }

func ignore(w *entries.Webhook)      { w.FailurePolicy = new(regv1.Ignore) }
func exact(w *entries.Webhook)       { w.MatchPolicy = new(regv1.Exact) }
func ifNeeded(w *entries.Webhook)    { w.ReinvocationPolicy = new(regv1.IfNeededReinvocationPolicy) }
func sideEffects(w *entries.Webhook) { w.SideEffects = new(regv1.SideEffectClassNoneOnDryRun) }
