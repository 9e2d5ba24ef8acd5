//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	regv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
)

// This file makes the random plugins of the differential test.

// scenario is a set of plugins, and the few resources that they and the requests are about.
type scenario struct {
	seed    uint64
	targets []target
	plugins []*api.AdmissionPlugin // They are in their order, and have no address yet.
	tempers map[string]temper      // A plugin that is down has none.
	places  map[string]place
}

func (sc scenario) String() string {
	var lines []string
	for _, p := range sc.plugins {
		spec, _ := json.Marshal(p.Spec)
		t, up := sc.tempers[p.Name]
		lines = append(lines, fmt.Sprintf("%s (up: %t, redirect: %d, gzip: %t, place: %+v): %s",
			p.Name, up, t.redirect, t.gzip, sc.places[p.Name], spec))
	}
	return strings.Join(lines, "\n")
}

// theme is the general shape of a scenario.
type theme struct {
	first, second target
	types         []api.Type
	// variety is how seldom a plugin differs from the others in a way that keeps it out of their entry.
	variety int
	// deny and change are the percentages of requests that a plugin may deny, and that a mutator may change.
	deny, change []int
}

// newTheme goes by the seed, so that any twelve scenarios in a row have all themes.
func newTheme(d dice, seed uint64) theme {
	const m, v = api.Mutating, api.Validating
	first, second := pick(d, targets()...), pick(d, targets()...)
	change := []int{0, 5, 15, 50, 100, 100}
	switch {
	case seed%6 == 4: // Long chains of steady mutators in many entries, so that usher learns to call them early.
		return theme{first, first, []api.Type{m}, 3, []int{0, 0, 0, 3}, []int{0, 0, 0, 3, 100}}
	case seed%3 == 1: // Long chains of mutators that can share an entry.
		first = pick(d, targets()[:7]...)
		return theme{first, first, []api.Type{m, m, m, m, m, v}, 25, []int{0, 0, 0, 5}, change}
	case seed%3 == 2: // Mostly strict validators.
		return theme{first, first, []api.Type{m, v, v, v}, 8, []int{0, 15, 40}, change}
	case seed%12 == 3:
		first = targetOf("namespaces")
	case seed%12 == 6:
		first, second = targetOf("widgets"), targetOf("widgets")
	}
	return theme{first, second, []api.Type{m, v}, 3, []int{0, 0, 5, 25}, change}
}

// newScenario makes a scenario. Pass true if the server knows Pod-level resources and image volumes.
func newScenario(seed uint64, newPodFields bool) scenario {
	d := newDice(seed, 1)
	th := newTheme(d, seed)
	sc := scenario{seed: seed, tempers: map[string]temper{}, targets: []target{th.second}}
	for _, t := range targets() { // The first comes in all its versions.
		if t.resource == th.first.resource {
			sc.targets = append(sc.targets, t)
		}
	}
	for i := range 3 + d.IntN(7) {
		p := plugintest.Plugin(fmt.Sprint("p", i), pick(d, th.types...), regv1.WebhookClientConfig{})
		sc.routes(d, &p.Spec, th.variety)
		randomMatch(d, &p.Spec, th)
		randomPolicies(d, &p.Spec, th.variety)
		sc.plugins = append(sc.plugins, p)
		t := temper{
			seed: d.Uint64(), name: p.Name, spec: p.Spec, newPodFields: newPodFields,
			change: pick(d, th.change...), deny: pick(d, th.deny...), fail: pick(d, 0, 0, 0, 10),
			gzip: d.feature(gzipReplies, 8),
		}
		code := pick(d, http.StatusTemporaryRedirect, http.StatusPermanentRedirect)
		if d.feature(redirects, 8) {
			t.redirect = code
		}
		if !d.oneIn(40) {
			sc.tempers[p.Name] = t
		}
	}
	sc.places = sc.spread()
	return sc
}

// feature is true one time in n, if the feature is on. It rolls either way, so that other rolls stay as they are.
func (d dice) feature(name string, n int) bool { return d.oneIn(n) && features.has(name) }

func (sc scenario) routes(d dice, spec *api.Spec, variety int) {
	type operations = []regv1.OperationType
	or := func(usual string, others ...string) string {
		if d.oneIn(variety + 1) {
			return pick(d, others...)
		}
		return usual
	}
	spec.Kinds = nil
	for range pick(d, 1, 1, 1, 2) {
		t := pick(d, sc.targets...)
		if d.oneIn(2) {
			kind := api.GroupVersionKind{Group: t.group, Version: or(t.version, "*"), Kind: t.kind}
			spec.Kinds = append(spec.Kinds, kind)
			spec.Operations = pick(d, nil, nil, operations{"*"}, operations{"CREATE"})
			continue
		}
		rule := plugintest.Rule(or(t.group, "*"), or(t.version, "*"),
			or(t.resource, "*", "*/*", t.resource+"/*", t.resource+"/status", "*/scale"),
			pick(d, nil, nil, operations{"CREATE", "UPDATE"}, operations{"CREATE"},
				operations{"UPDATE", "DELETE", "CONNECT"})...)
		rule.Scope = regv1.ScopeType(or("*", "Namespaced", "Cluster"))
		spec.Rules = append(spec.Rules, rule)
	}
	if d.oneIn(4 * variety) {
		t := sc.targets[1]
		spec.Kinds = append(spec.Kinds, api.GroupVersionKind{Group: t.group, Version: t.version, Kind: "Absent"})
	}
}

func randomSelector(d dice) *metav1.LabelSelector {
	type terms = []metav1.LabelSelectorRequirement
	k0, k1 := map[string]string{"k0": "v0"}, terms{{Key: "k1", Operator: "Exists"}}
	return pick(d,
		&metav1.LabelSelector{MatchLabels: k0},
		&metav1.LabelSelector{MatchExpressions: terms{{Key: "k1", Operator: "NotIn", Values: []string{"v1"}}}},
		&metav1.LabelSelector{MatchExpressions: k1},
		&metav1.LabelSelector{MatchLabels: k0, MatchExpressions: k1},
	)
}

const notDryRun = "!request.dryRun"

func randomMatch(d dice, spec *api.Spec, th theme) {
	if d.oneIn(4) {
		spec.ObjectSelector = randomSelector(d)
	}
	if d.oneIn(5) {
		spec.NamespaceSelector = randomSelector(d)
	}
	var conditions []string
	for d.oneIn(5) {
		conditions = append(conditions, pick(d,
			"object.metadata.labels.k0 != 'v1'", // This is an error where there is no such label.
			"object == null || !has(object.metadata) || !has(object.metadata.labels) || "+
				"!('k1' in object.metadata.labels)",
			"request.operation != 'UPDATE'",
			"!request.userInfo.username.endsWith('3')",
			"!request.dryRun || true",
			"oldObject == null",
			"request.kind.version == request.resource.version",
			"authorizer.requestResource.check('get').allowed() && request.operation != 'DELETE'",
		))
	}
	// CEL does not mix integers and doubles, so each of these depends on how the number was spelt.
	onNumber := "object == null || !has(object.spec) || !has(object.spec.ratio) || " + pick(d,
		"object.spec.ratio * 2.0 > 1.5", "object.spec.ratio * 2.0 > 1.5", "object.spec.ratio + 1 > 1",
		"type(object.spec.ratio) == double", "object.spec.ratio != 9007199254740992")
	if d.feature(numbers, 2) && th.first.resource == "widgets" {
		conditions = append(conditions, onNumber)
	}
	if d.feature(realOnly, 8) {
		conditions = append(conditions, notDryRun)
	}
	when(conditions...)(spec)
	if d.oneIn(th.variety + 2) {
		spec.MatchPolicy = regv1.Exact
	}
}

func hasCondition(p *api.AdmissionPlugin, expression string) bool {
	return slices.ContainsFunc(p.Spec.MatchConditions, func(c regv1.MatchCondition) bool {
		return c.Expression == expression
	})
}

func conditionMentions(p *api.AdmissionPlugin, word string) bool {
	return slices.ContainsFunc(p.Spec.MatchConditions, func(c regv1.MatchCondition) bool {
		return strings.Contains(c.Expression, word)
	})
}

func randomPolicies(d dice, spec *api.Spec, variety int) {
	spec.FailurePolicy = pick(d, regv1.Fail, regv1.Fail, regv1.Ignore)
	spec.SideEffects = pick(d, regv1.SideEffectClassNone, regv1.SideEffectClassNone, regv1.SideEffectClassNoneOnDryRun)
	spec.AdmissionReviewVersions = pick(d, []string{"v1"}, []string{"v1"}, []string{"v1beta1"})
	spec.Isolate = d.oneIn(5 * variety)
	if spec.Type == api.Mutating {
		if d.oneIn(variety + 1) {
			spec.ReinvocationPolicy = regv1.IfNeededReinvocationPolicy
		}
		if d.oneIn(3) {
			spec.Reads = []string{"/metadata/labels"}
		}
	}
}
