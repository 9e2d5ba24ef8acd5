//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
	regv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
	"github.com/usher-gateway/usher/plugins/webhook"
)

// This file makes the random plugins and requests of the differential test.

type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

const widgetCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.x.test}
spec:
  group: x.test
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema: &schema
      openAPIV3Schema:
        type: object
        properties:
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
          spec:
            type: object
            properties:
              containers:
                type: array
                items:
                  type: object
                  properties: {name: {type: string}, image: {type: string}, policy: {type: string, default: Always}}
  - {name: v2, served: true, storage: false, subresources: {status: {}}, schema: *schema}
`

// target is a resource in one version.
type target struct {
	group, version, kind, resource string
	fields                         string // of a new object
	subresources                   []string
	cluster                        bool
}

func targets() []target {
	const containers = `"containers":[{"name":"app","image":"app:1"}]`
	const event = `"eventTime":"2020-01-01T00:00:00.000000Z","action":"a","reason":"r","type":"Normal","reportingInstance":"i",`
	const scaled = `"spec":{"maxReplicas":2,"scaleTargetRef":{"apiVersion":"apps/v1","kind":"Deployment","name":"d"}}`
	pods := target{"", "v1", "Pod", "pods", `"spec":{` + containers + `}`, []string{"status", "exec"}, false}
	deployments := target{"apps", "v1", "Deployment", "deployments",
		`"spec":{"selector":{"matchLabels":{"a":"b"}},"template":{"metadata":{"labels":{"a":"b"}},"spec":{` + containers + `}}}`, []string{"status", "scale"}, false}
	return []target{
		pods, pods, pods, pods, pods, deployments, deployments,
		{"x.test", "v1", "Widget", "widgets", `"spec":{` + containers + `}`, []string{"status"}, false},
		{"x.test", "v2", "Widget", "widgets", `"spec":{` + containers + `}`, []string{"status"}, false},
		{"autoscaling", "v1", "HorizontalPodAutoscaler", "horizontalpodautoscalers", scaled, nil, false},
		{"autoscaling", "v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", scaled, nil, false},
		{"", "v1", "Event", "events", event + `"reportingComponent":"x.test/c","involvedObject":{"namespace":"$NS"}`, nil, false},
		{"events.k8s.io", "v1", "Event", "events", event + `"reportingController":"x.test/c","regarding":{"namespace":"$NS"}`, nil, false},
		{"", "v1", "Secret", "secrets", `"stringData":{"k":"v"}`, nil, false},
		{"", "v1", "Namespace", "namespaces", `"spec":{}`, nil, true},
		{"", "v1", "Node", "nodes", `"spec":{}`, []string{"status"}, true},
	}
}

// scenario is a set of plugins, and the few resources that they and the requests are about.
type scenario struct {
	seed     uint64
	targets  []target
	plugins  []*api.AdmissionPlugin // in their order, with no address yet
	handlers map[string]http.Handler
}

func (s scenario) String() string {
	var lines []string
	for _, p := range s.plugins {
		spec, _ := json.Marshal(p.Spec)
		lines = append(lines, fmt.Sprintf("%s (up: %t): %s", p.Name, s.handlers[p.Name] != nil, spec))
	}
	return strings.Join(lines, "\n")
}

func newScenario(seed uint64) scenario {
	d := dice{rand.New(rand.NewPCG(seed, 1))}
	// A third of the scenarios are long chains of mutators that can share, and a third are mostly strict validators.
	const m, v = api.Mutating, api.Validating
	first, second, types, variety, deny := pick(d, targets()...), pick(d, targets()...), []api.Type{m, v}, 3, []int{0, 0, 5, 25}
	switch seed % 3 {
	case 1:
		first, types, variety, deny = pick(d, targets()[:7]...), []api.Type{m, m, m, m, m, v}, 25, []int{0, 0, 0, 5}
		second = first
	case 2:
		second, types, variety, deny = first, []api.Type{m, v, v, v}, 8, []int{0, 15, 40}
	}
	s := scenario{seed: seed, handlers: map[string]http.Handler{}, targets: []target{second}}
	for _, t := range targets() { // the first in all its versions
		if t.resource == first.resource {
			s.targets = append(s.targets, t)
		}
	}
	for i := range 3 + d.IntN(7) {
		p := plugintest.Plugin(fmt.Sprint("p", i), pick(d, types...), regv1.WebhookClientConfig{})
		s.routes(d, &p.Spec, variety)
		randomMatch(d, &p.Spec, variety)
		randomPolicies(d, &p.Spec, variety)
		s.plugins = append(s.plugins, p)
		if !d.oneIn(40) { // else it is down
			s.handlers[p.Name] = temper{seed: d.Uint64(), name: p.Name, spec: p.Spec, change: pick(d, 0, 5, 15, 50, 100, 100), deny: pick(d, deny...), fail: pick(d, 0, 0, 0, 10)}
		}
	}
	return s
}

func (s scenario) routes(d dice, spec *api.Spec, variety int) {
	spec.Kinds = nil
	for range pick(d, 1, 1, 1, 2) {
		t := pick(d, s.targets...)
		or := func(usual string, others ...string) string {
			if d.oneIn(variety + 1) {
				return pick(d, others...)
			}
			return usual
		}
		if d.oneIn(2) {
			spec.Kinds = append(spec.Kinds, api.GroupVersionKind{Group: t.group, Version: or(t.version, "*"), Kind: t.kind})
			spec.Operations = pick(d, nil, nil, []regv1.OperationType{"*"}, []regv1.OperationType{"CREATE"})
			continue
		}
		rule := plugintest.Rule(or(t.group, "*"), or(t.version, "*"), or(t.resource, "*", "*/*", t.resource+"/*", t.resource+"/status", "*/scale"),
			pick(d, nil, nil, []regv1.OperationType{"CREATE", "UPDATE"}, []regv1.OperationType{"CREATE"}, []regv1.OperationType{"UPDATE", "DELETE", "CONNECT"})...)
		rule.Scope = regv1.ScopeType(or("*", "Namespaced", "Cluster"))
		spec.Rules = append(spec.Rules, rule)
	}
	if d.oneIn(4 * variety) {
		spec.Kinds = append(spec.Kinds, api.GroupVersionKind{Group: s.targets[1].group, Version: s.targets[1].version, Kind: "Absent"})
	}
}

func randomMatch(d dice, spec *api.Spec, variety int) {
	selector := func() *metav1.LabelSelector {
		return pick(d,
			&metav1.LabelSelector{MatchLabels: map[string]string{"k0": "v0"}},
			&metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "k1", Operator: "NotIn", Values: []string{"v1"}}}},
			&metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "k1", Operator: "Exists"}}},
			&metav1.LabelSelector{MatchLabels: map[string]string{"k0": "v0"}, MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "k1", Operator: "Exists"}}},
		)
	}
	if d.oneIn(4) {
		spec.ObjectSelector = selector()
	}
	if d.oneIn(5) {
		spec.NamespaceSelector = selector()
	}
	for i := 0; d.oneIn(5); i++ {
		spec.MatchConditions = append(spec.MatchConditions, regv1.MatchCondition{Name: fmt.Sprint("c", i), Expression: pick(d,
			"object.metadata.labels.k0 != 'v1'", // an error where there is no such label
			"object == null || !has(object.metadata) || !has(object.metadata.labels) || !('k1' in object.metadata.labels)",
			"request.operation != 'UPDATE'", "!request.userInfo.username.endsWith('3')", "!request.dryRun || true", "oldObject == null",
			"request.kind.version == request.resource.version", "authorizer.requestResource.check('get').allowed() && request.operation != 'DELETE'")})
	}
	if d.oneIn(variety + 2) {
		spec.MatchPolicy = regv1.Exact
	}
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

// temper is a plugin whose answer follows from the request's user, which is
// unique, and from the object's labels. The numbers are percentages.
type temper struct {
	seed               uint64
	name               string
	spec               api.Spec
	change, deny, fail int
}

// answer is what the plugin does with a review. A denial's text is "denied by NAME".
func (t temper) answer(review gjson.Result) (what string, handler http.Handler) {
	digest := fnv.New64a()
	fmt.Fprint(digest, review.Get("request.userInfo.username"), review.Get("request.object.metadata.labels.k0"), review.Get("request.object.metadata.labels.k1"))
	d := dice{rand.New(rand.NewPCG(t.seed, digest.Sum64()))}
	response := webhook.Allow()
	switch what = "allow"; {
	case d.IntN(100) < t.fail:
		return "fault", pick[http.Handler](d,
			plugintest.Raw(500, "broken"), plugintest.Raw(200, "<html>"), plugintest.Raw(200, ""),
			plugintest.Raw(200, `{"response":{"allowed":true}}`),
			plugintest.Raw(200, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"other","allowed":false}}`),
			plugintest.Raw(200, `{"apiVersion":"admission.k8s.io/v1beta1","kind":"AdmissionReview","response":{"uid":"$UID","allowed":true}}`),
			plugintest.Answer(webhook.Response{Allowed: true, Patch: []byte("[]")}), plugintest.Patch(`{"no":"array"}`),
			plugintest.Patch(`[{"op":"remove","path":"/absent"}]`), plugintest.Patch(`[{"op":"add","path":"/metadata/labels","value":7}]`))
	case d.IntN(100) < t.deny:
		what, response = "deny", webhook.Response{Result: pick(d, &metav1.Status{}, &metav1.Status{Code: 403, Reason: "Forbidden"}, &metav1.Status{Code: 422, Reason: "Invalid"})}
		response.Result.Message = "denied by " + t.name
	case t.spec.Type == api.Mutating && d.IntN(100) < t.change && review.Get("request.object.metadata").Exists():
		response = webhook.Patch(t.changes(d, review)...)
	}
	if d.oneIn(4) {
		response.Warnings = []string{fmt.Sprint(t.name, " warns ", d.IntN(100))}
	}
	return what, plugintest.Answer(response)
}

func (t temper) changes(d dice, review gjson.Result) []webhook.Op {
	object := review.Get("request.object")
	var ops []webhook.Op
	key, value := pick(d, "k0", "k1"), pick(d, "v0", "v1")
	switch labels := object.Get("metadata.labels"); {
	case d.oneIn(2):
	case !labels.Exists():
		ops = append(ops, webhook.Op{Op: "add", Path: "/metadata/labels", Value: map[string]string{key: value}})
	case labels.Get(key).Exists() && d.oneIn(3):
		ops = append(ops, webhook.Op{Op: "remove", Path: "/metadata/labels/" + key})
	default: // the apiserver's patch library lets a replace add a key
		ops = append(ops, webhook.Op{Op: pick(d, "add", "replace"), Path: "/metadata/labels/" + key, Value: value})
	}
	if review.Get("request.kind.kind").Str == "Scale" {
		return append(ops, webhook.Op{Op: "add", Path: "/spec/replicas", Value: 1 + d.IntN(5)})
	}
	// Its own mark, so that no two mutators' changes cancel out: that is a known difference.
	ops = append(ops, webhook.Op{Op: "add", Path: "/metadata/annotations/x.test~1" + t.name, Value: "<" + review.Get("request.userInfo.username").Str + ">"})
	for _, path := range []string{"spec.containers", "spec.template.spec.containers"} {
		containers, pointer := object.Get(path), "/"+strings.ReplaceAll(path, ".", "/")
		if t.spec.Reads != nil || !containers.Exists() || review.Get("request.operation").Str != "CREATE" {
			continue
		}
		if !containers.Get(`#(name=="` + t.name + `")`).Exists() {
			ops = append(ops, webhook.Op{Op: "add", Path: pointer + pick(d, "/-", "/0"), Value: map[string]string{"name": t.name, "image": pick(d, "side", "side:1")}})
		}
		if last := len(containers.Array()) - 1; containers.Get(fmt.Sprint(last, ".resources")).Exists() && d.oneIn(2) {
			// This applies only where a default has put resources there.
			ops = append([]webhook.Op{{Op: "add", Path: fmt.Sprint(pointer, "/", last, "/resources/limits"), Value: map[string]string{"cpu": "0.5"}}}, ops...)
		}
	}
	return ops
}

func (t temper) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, handler := t.answer(gjson.ParseBytes(body))
	r.Body = io.NopCloser(bytes.NewReader(body))
	handler.ServeHTTP(w, r)
}

// apiRequest is one request to the apiserver. Its user is its id.
type apiRequest struct {
	method, path, body, user string
	dryRun                   bool
	// created is the object that the request makes, if any.
	created *object
}

// object is one that exists.
type object struct {
	target
	namespace, name string
}

func (o object) collection() string {
	path := "/apis/" + o.group + "/" + o.version
	if o.group == "" {
		path = "/api/v1"
	}
	if !o.cluster {
		path += "/namespaces/" + o.namespace
	}
	return path + "/" + o.resource
}

func randomLabels(d dice) string {
	data, _ := json.Marshal(pick(d, nil, map[string]string{"k0": "v0"}, map[string]string{"k0": "v0", "k1": "v0"}, map[string]string{"k0": "v1", "k1": "v1"}))
	return string(data)
}

// request makes the n-th request of a scenario, in which these objects exist.
func (s scenario) request(n int, existing []object) apiRequest {
	d := dice{rand.New(rand.NewPCG(s.seed, 2+uint64(n)))}
	r := apiRequest{user: fmt.Sprintf("user-%d-%d", s.seed, n), dryRun: d.oneIn(8)}
	if len(existing) == 0 || d.oneIn(2) {
		o := object{pick(d, s.targets...), pick(d, "plain", "v0", "v0-v1"), r.user}
		r.method, r.path, r.created = http.MethodPost, o.collection(), &o
		r.body = fmt.Sprintf(`{"apiVersion":%q,"kind":%q,"metadata":{"name":%q,"labels":%s,"annotations":{"a":"b"}},%s}`,
			strings.TrimPrefix(o.group+"/"+o.version, "/"), o.kind, o.name, randomLabels(d), strings.ReplaceAll(o.fields, "$NS", o.namespace))
		return r
	}
	o := pick(d, existing...)
	if other := pick(d, s.targets...); other.resource == o.resource {
		o.target = other // through another version
	}
	r.method, r.path, r.body = http.MethodPatch, o.collection()+"/"+o.name, `{"metadata":{"labels":`+randomLabels(d)+`}}`
	switch sub := pick(d, append([]string{"", "", "delete"}, o.subresources...)...); {
	case o.kind == "Namespace":
		// An UPDATE goes by the object's own labels. Anything else would race with the apiserver's cache.
	case sub == "delete":
		r.method, r.body = http.MethodDelete, ""
	case sub == "exec":
		r.method, r.path, r.body, r.dryRun = http.MethodPost, r.path+"/exec", "", false
	case sub == "scale":
		r.path, r.body = r.path+"/scale", `{"spec":{"replicas":3}}`
	case sub == "status":
		r.path += "/status"
	}
	return r
}
