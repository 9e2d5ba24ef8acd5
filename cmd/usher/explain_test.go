package main

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	regv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
	"github.com/usher-gateway/usher/plugins/webhook"
)

const webPod = "{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: a, image: 'a:1'}]}}"

// explainWith gives the start of a command that explains standard input with these plugins.
func explainWith(t *testing.T, plugins ...*api.AdmissionPlugin) string {
	t.Helper()
	data, err := yaml.Marshal(map[string]any{"apiVersion": "v1", "kind": "List", "items": plugins})
	return "explain -f - --config " + write(t, data, err)
}

func TestExplainRefusesWhatNoAPIServerWouldDecode(t *testing.T) {
	explain := explainWith(t, plugintest.NewServer(t).Validator("a", plugintest.Allow()))
	goWords := regexp.MustCompile(`Go (struct|value)|unmarshal|v1\.[A-Z]|interface ?\{|%!|\[\]|int32`)
	edit := func(old, with string) string { return strings.Replace(webPod, old, with, 1) }
	for manifest, want := range map[string]string{
		edit(", image: 'a:1'}]", "}], image: 'a:1'"):                          `strict decoding error: unknown field "spec.image"`,
		edit("[{name: a, image: 'a:1'}]", "{name: a}"):                        "spec.containers: must be a list, not a mapping",
		edit("image: 'a:1'", "ports: [{}, {containerPort: http}]"):            "spec.containers[0].ports[1].containerPort: must be a whole number",
		edit("image: 'a:1'", "livenessProbe: {httpGet: {port: [1]}}"):         "spec.containers[0].livenessProbe.httpGet.port: must be",
		edit("image: 'a:1'", "resources: {limits: {cpu: much}}"):              "spec.containers[0].resources.limits.cpu: quantities must match",
		edit("name: web", "name: web, labels: {on: call, safe: yes}"):         "metadata.labels.safe: must be a string, not true",
		edit("{name: web}", "web"):                                            "metadata: must be a mapping, not a string",
		edit("{name: web}", "{}"):                                             "resource name may not be empty",
		"{apiVersion: app/v1, kind: Deployment, metadata: {name: a}}":         `no matches for kind "Deployment" in version "app/v1"`,
		"{apiVersion: batch/v1beta1, kind: CronJob, metadata: {name: a}}":     "no matches for kind",
		"{apiVersion: v1, kind: ConfigMap, data: {a: b, port: 80}}":           "data.port: must be a string, not the number 80",
		"{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {a: '?'}}": "data.a: must be base64",
	} {
		out := usher(t, manifest+"\n---\n"+webPod, explain, exitNo, "REFUSED", want, "a: allowed", "ALLOWED")
		if refusal, _, _ := strings.Cut(out, "a: allowed"); goWords.MatchString(refusal) {
			t.Errorf("Go's words in:\n%s", out)
		}
	}
}

func TestExplainSaysWhatItCouldNotCheck(t *testing.T) {
	s := plugintest.NewServer(t)
	explain := explainWith(t,
		s.Validator("services", plugintest.Allow(), plugintest.Rules(plugintest.Rule("", "v1", "services"))),
		s.Validator("scalers", plugintest.Deny("no"), plugintest.Rules(plugintest.Rule("autoscaling", "v2", "horizontalpodautoscalers"))),
		s.Validator("admins", plugintest.Allow(), func(s *api.Spec) {
			s.MatchConditions = []regv1.MatchCondition{{Name: "c", Expression: "authorizer.path('/').check('get').allowed()"}}
		}),
		s.Validator("prod", plugintest.Deny("not in prod"), func(s *api.Spec) {
			s.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"tier": "prod"}}
		}),
	)
	notes := func(manifest, flags string, code int, want ...string) {
		t.Helper()
		got := gjson.Get(usher(t, manifest, explain+" -o json"+flags, code), "items.0.notes").Array()
		if len(got) != len(want) {
			t.Fatalf("%s: the notes are %q", manifest, got)
		}
		for i, part := range want {
			if !strings.Contains(got[i].Str, part) {
				t.Errorf("no %q in %q", part, got[i].Str)
			}
		}
	}
	notes("{apiVersion: v1, kind: Service, metadata: {name: a}}", "", 0, "it has spec.type, spec.sessionAffinity, spec.internalTrafficPolicy when it comes to services", "validation of this Service")
	notes("{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: a}}", "", 0, "Not called: scalers", "validation")
	notes("{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}}", "", 0, "taken to be widgets")
	notes(webPod, "", 0, "of admins that ask the authorizer", "namespace default, which decide about prod", "Pod Security")
	notes(webPod, " --namespace-labels tier=prod", exitNo, "authorizer", "Pod Security")
	notes(webPod+"\n---\n{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {tier: prod}}}", "", exitNo, "authorizer", "Pod Security")
	notes(webPod, " --namespace-labels tier=dev --operation update", 0, "authorizer", "No old object", "Pod Security")
	usher(t, webPod, explain, 0, "ALLOWED\n  * Not checked: ")
}

func TestExplainTakesAnOldObject(t *testing.T) {
	frozen := webhook.Admission(func(ctx context.Context, r *webhook.Request) webhook.Response {
		const image = "spec.containers.0.[image,imagePullPolicy]"
		if was := gjson.GetBytes(r.OldObject.Raw, image).Raw; r.OldObject.Raw != nil && was != gjson.GetBytes(r.Object.Raw, image).Raw {
			return plugintest.Deny("it was "+was)(ctx, r)
		}
		return webhook.Allow()
	})
	explain := explainWith(t, plugintest.NewServer(t).Validator("frozen", frozen)) + " --old " + write(t, []byte(webPod), nil)
	usher(t, webPod, explain, 0, "UPDATE v1 Pod default/web")
	usher(t, strings.Replace(webPod, "a:1", "a:2", 1), explain, exitNo, `it was ["a:1","IfNotPresent"]`)
	usher(t, strings.Replace(webPod, "web", "api", 1), explain, exitInput, "the manifest has no v1 Pod default/web")
}

func TestExplainCountsPluginsForOtherKinds(t *testing.T) {
	s := plugintest.NewServer(t)
	plugins := []*api.AdmissionPlugin{s.Validator("pods", plugintest.Allow())}
	for i := range 92 {
		rule := plugintest.Rule(fmt.Sprintf("group%d.example.com", i), "v1", "*")
		plugins = append(plugins, s.Validator(fmt.Sprint("other-", i), plugintest.Allow(), plugintest.Rules(rule)))
	}
	if out := usher(t, webPod, explainWith(t, plugins...), 0, "pods: allowed", "other kinds or operations: 92"); strings.Contains(out, "other-") {
		t.Error(out)
	}
}
