package main

import (
	"context"
	"encoding/xml"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	regv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/examples"
	"github.com/usher-gateway/usher/plugins/plugintest"
	"github.com/usher-gateway/usher/plugins/webhook"
)

const (
	caseHead  = "---\napiVersion: usher.internal/v1alpha1\nkind: TestCase\n"
	casePod   = "{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: 'web:1'}]}}"
	caseOfPod = caseHead + "object: " + casePod + "\n"
)

// suite is a folder of plugins and cases, which is the working directory.
type suite struct{ t *testing.T }

func newSuite(t *testing.T, plugins ...*api.AdmissionPlugin) suite {
	t.Helper()
	t.Chdir(t.TempDir())
	s := suite{t}
	for _, p := range plugins {
		text, err := yaml.Marshal(p)
		if err != nil {
			t.Fatal(err)
		}
		s.put("plugins/"+p.Name+".yaml", string(text))
	}
	return s
}

func (s suite) put(file, text string) {
	s.t.Helper()
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		s.t.Fatal(err)
	}
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

// get is empty for a file that is not there.
func (suite) get(file string) string {
	text, _ := os.ReadFile(file)
	return string(text)
}

// try makes a text the one file of cases, and runs it.
func (s suite) try(cases, flags string, code int, texts ...string) string {
	s.t.Helper()
	s.put("a.yaml", cases)
	return usher(s.t, "", "test . "+flags, code, texts...)
}

func TestExampleCases(t *testing.T) {
	s := httptest.NewServer(examples.Handler())
	defer s.Close()
	line := "test ../../plugins/examples/cases --config "
	if out := usher(t, "", line+serveExamples(t), 0, "7 cases: 7 passed"); strings.Contains(out, "No case calls") {
		t.Error(out)
	}
	line += "../../plugins/examples/plugins.yaml --address *=" + s.URL
	usher(t, "", line+" --run sidecar|deleted", 0, "7 cases: 2 passed, 5 left out by --run")
	usher(t, "", line+" --run mutators.yaml", 0, "2 passed")
	usher(t, "", line+" --run nothing", exitInput, "matches none of the 7 cases")
}

func TestCasesJudgeVerdicts(t *testing.T) {
	server := plugintest.NewServer(t)
	long := strings.Repeat("x", 10_000) + " the end"
	s := newSuite(t,
		server.Validator("aye", plugintest.Allow("take care")),
		server.Validator("nay", plugintest.Deny(long)),
		server.Validator("picky", plugintest.Deny("no"), plugintest.Labelled("a", "b")),
	)
	s.try(caseOfPod+"expect: {deniedBy: {nay: x the end}, warnings: [care], called: [aye], notCalled: [p*]}", "", 0, "No case calls: picky")
	s.try(caseOfPod+"expect: {allowed: false, deniedBy: nay}", "", 0)
	for expect, text := range map[string]string{
		"{allowed: true}":                      `nay should not deny it, but says: "xxx`,
		"{unchanged: true}":                    "nay should not deny it",
		"{deniedBy: {nay: other}}":             `expected: "other"`,
		"{deniedBy: [nay, aye]}":               "aye should deny it, but allows it",
		"{deniedBy: [nay, picky]}":             "picky should deny it, but was not called, as its objectSelector does not match",
		"{deniedBy: [nay], called: [picky]}":   "picky should be called, but was not",
		"{deniedBy: [nay], notCalled: [a*]}":   "aye should not be called",
		"{deniedBy: [nay], warnings: []}":      `this warning is not expected: "take care"`,
		"{deniedBy: [nay], warnings: [a, zz]}": `no warning has the text "zz"`,
	} {
		s.try(caseOfPod+"expect: "+expect, "", exitNo, "FAIL  a (a.yaml:2)", text, "1 case: 0 passed, 1 failed")
	}
}

func TestACaseThatReachesNoPluginMustSaySo(t *testing.T) {
	s := newSuite(t, plugintest.NewServer(t).Validator("a", plugintest.Deny("no"), plugintest.Labelled("tier", "prdo")))
	s.try(caseOfPod+"expect: {allowed: true}", "", exitNo, "no plugin was called", "a: its objectSelector does not match")
	s.try(caseOfPod+"expect: {notCalled: ['*']}", "", 0)
	s.try(caseHead+"object: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}\nexpect: {unchanged: true}", "", exitNo, "cover the CREATE of a v1 ConfigMap")
	own := caseHead + "object: {apiVersion: v1, kind: Pod, metadata: {name: a, namespace: usher-system, labels: {tier: prdo}}}\nexpect: {deniedBy: [a]}"
	s.try(own, "", exitNo, "never routed")
	s.try(own, "--usher-namespace other", 0)
}

func TestCasesStayTheSameThroughARollout(t *testing.T) {
	server := plugintest.NewServer(t)
	for _, mode := range []api.Mode{api.Shadow, api.Warn, api.Enforce} {
		inMode := func(s *api.Spec) { s.Mode = mode }
		s := newSuite(t,
			server.Mutator("label", plugintest.Label("a", "b"), inMode),
			server.Validator("policy", plugintest.Deny("no"), inMode, plugintest.Labelled("a", "b")),
		)
		s.put("plugins/override.yaml", "{apiVersion: usher.internal/v1alpha1, kind: PluginOverride, metadata: {name: a}, spec: {plugins: ['*'], mode: 'Off', expires: '2999-01-01T00:00:00Z'}}")
		out := s.try(caseOfPod+"expect: {deniedBy: [policy], warnings: []}", "", 0)
		if strings.Contains(out, fmt.Sprintf("Tested as if enforced: label (%s), policy (%[1]s)", mode)) == (mode == api.Enforce) {
			t.Errorf("%s:\n%s", mode, out)
		}
	}
}

func TestABrokenPluginNeverPasses(t *testing.T) {
	mutator := func(handler http.Handler, edits ...func(*api.Spec)) *api.AdmissionPlugin {
		return plugintest.NewServer(t).Mutator("p", handler, edits...)
	}
	const misplaced = `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"$UID","result":{"message":"no"}}}`
	stopped := plugintest.NewServer(t)
	plugins := map[string]*api.AdmissionPlugin{
		"connection refused":   stopped.Validator("p", plugintest.Allow()),
		"HTTP 404":             mutator(nil),
		"HTTP 500":             mutator(plugintest.Raw(500, "oops")),
		`must be "status"`:     mutator(plugintest.Raw(200, misplaced)),
		"a failure of its own": mutator(plugintest.Answer(webhook.Response{Result: &metav1.Status{Code: 500, Message: "no database"}})),
		"does not apply":       mutator(plugintest.Patch(`[{"op":"remove","path":"/x"}]`)),
		"--ca-file":            mutator(plugintest.Allow(), func(s *api.Spec) { s.ClientConfig.CABundle = nil }),
		"could not be evaluated": mutator(plugintest.Allow(), func(s *api.Spec) {
			s.MatchConditions = []regv1.MatchCondition{{Name: "a", Expression: "object.absent == 1"}}
		}),
	}
	stopped.Close()
	for text, broken := range plugins {
		for _, edit := range []func(*api.Spec){func(*api.Spec) {}, plugintest.Ignore, func(s *api.Spec) { s.Mode = api.Shadow }} {
			edit(&broken.Spec)
			cases := caseOfPod + "expect: {allowed: true}\n" + caseOfPod + "expect: {deniedBy: [p]}\n" + caseOfPod + "expect: {object: final.yaml}"
			s := newSuite(t, broken)
			s.try(cases, "--record", exitAccess, "ERROR a #3 (", text, "3 cases: 0 passed, 3 in error")
			if s.get("final.yaml") != "" {
				t.Errorf("%s: an object is recorded", text)
			}
		}
	}
}

func TestAHungPluginCostsThreeTimeouts(t *testing.T) {
	s := newSuite(t, plugintest.NewServer(t).Validator("p", plugintest.Hang(), plugintest.Timeout(1), plugintest.Ignore))
	out := s.try(strings.Repeat(caseOfPod+"expect: {allowed: true}\n", 50), "", exitAccess, "0 passed, 50 in error")
	if strings.Count(out, "within its timeout") != 3 || strings.Count(out, "not called again") != 47 {
		t.Error(out)
	}
}

const deployedPlugins = `apiVersion: apps/v1
kind: Deployment
metadata: {name: policy}
---
apiVersion: usher.internal/v1alpha1
kind: Adoption
metadata: {name: addon}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: addon}
webhooks:
- name: label.addon.test
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {url: "https://addon.invalid/label", caBundle: Cg==}
  rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]
---
apiVersion: usher.internal/v1alpha1
kind: AdmissionPlugin
metadata: {name: policy}
spec:
  type: Validating
  admissionReviewVersions: [v1]
  clientConfig: {service: {namespace: policy, name: webhook, path: /deny}, caBundle: Cg==}
  kinds: [{group: "", version: v1, kind: Pod}]
  namespaceSelector: {matchLabels: {tier: prod}}
  matchConditions: [{name: labelled, expression: "object.metadata.labels.a == 'b'"}]
`

func TestProductionPluginsAreCalledOnlyAtTheirAddresses(t *testing.T) {
	server := plugintest.NewServer(t)
	server.Handle("label", plugintest.Label("a", "b"))
	server.Handle("allow", plugintest.Allow())
	ca := server.Handle("deny", plugintest.Deny("no")).CABundle
	plain := httptest.NewServer(server)
	defer plain.Close()
	s := newSuite(t)
	s.put("deploy.yaml", deployedPlugins)
	s.put("ca.crt", string(ca))
	const adopted = "addon.mutating.label.addon.test"
	denied := caseOfPod + "namespaceLabels: {tier: prod}\nexpect: {deniedBy: [policy], called: [" + adopted + "]}"

	s.try(denied, "", exitAccess, "not dialled", "https://addon.invalid/label", "--address "+adopted+"=")
	s.try(denied, "--address addon.*="+plain.URL, exitAccess, "not dialled", "webhook.policy.svc", "--address policy=")
	s.try(caseOfPod+"expect: {notCalled: [policy]}", "--address addon.*="+plain.URL, 0)
	s.try(denied, "--address *="+plain.URL, 0)
	s.try(denied, "--address *="+server.URL, exitAccess, "not trusted", "--ca-file")
	s.try(denied, "--address *="+server.URL+" --ca-file ca.crt", 0)
	s.try(denied, "--address policy="+plain.URL+"/allow --address *="+plain.URL, exitNo, "policy should deny it, but allows it")
	s.try(denied, "--address p*="+plain.URL+"/ --address *="+plain.URL, exitAccess, plain.URL+"/ answered HTTP 404")
	usher(t, deployedPlugins, "test a.yaml --config - --address *="+plain.URL, 0)

	for _, bad := range [][2]string{
		{"--address label.addon.test=" + plain.URL, `--address: no mutator or validator is named "label.addon.test"; did you mean ` + adopted},
		{"--address x*=" + plain.URL, "no mutator or validator"},
		{"--address policy", "must be NAME=URL"},
		{"--address policy=localhost:8080", "must be NAME=URL"},
		{"--address policy=http://addon.invalid", "plain http is for loopback only"},
		{"--address policy=" + plain.URL + " --address policy=" + server.URL, "is given twice"},
		{"--ca-file a.yaml", "holds no certificate"},
		{"--config a.yaml", "holds no mutator or validator"},
	} {
		s.try(denied, bad[0], exitInput, bad[1])
	}
	for _, typo := range [][3]string{
		{"kind: AdmissionPlugin", "kind: AdmisionPlugin", `deploy.yaml:20: kind: Unsupported value: "AdmisionPlugin"`},
		{"WebhookConfiguration", "WebhookConfig", "deploy.yaml:10: kind: Unsupported value"},
		{"sideEffects: None", "sideEffect: None", "deploy.yaml:15: webhooks[0].sideEffect: Forbidden: unknown field"},
		{"operations: [CREATE]", "operations: [CRATE]", "deploy.yaml:17: webhooks[0].rules[0].operations[0]: Unsupported value"},
		{"{name: policy}\nspec", "{name: " + adopted + "}\nspec", "is already defined at deploy.yaml:13"},
	} {
		s.put("deploy.yaml", strings.Replace(deployedPlugins, typo[0], typo[1], 1))
		s.try(denied, "", exitInput, typo[2])
		usher(t, "", "test a.yaml --config deploy.yaml", exitInput, typo[2])
	}
}

func TestWaitForASocket(t *testing.T) {
	s := newSuite(t)
	s.put("deploy.yaml", deployedPlugins)
	socket, _ := filepath.Abs("s")
	server := &http.Server{Handler: plugintest.Allow()}
	started := make(chan error, 1)
	time.AfterFunc(300*time.Millisecond, func() {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", socket)
		if started <- err; err == nil {
			_ = server.Serve(listener)
		}
	})
	defer server.Close()
	s.try(caseOfPod+"expect: {allowed: true}", "--wait 30s --address *=unix://"+socket, 0)
	if err := <-started; err != nil {
		t.Error(err)
	}
}

func TestWhatOnlyAClusterKnowsIsAnError(t *testing.T) {
	server := plugintest.NewServer(t)
	s := newSuite(t,
		server.Validator("guarded", plugintest.Deny("no"), func(s *api.Spec) {
			s.MatchConditions = []regv1.MatchCondition{{Name: "a", Expression: "!authorizer.path('/a').check('get').allowed()"}}
		}),
		server.Validator("v2", plugintest.Allow(), plugintest.Kinds(api.GroupVersionKind{Group: "example.com", Version: "v2", Kind: "Backup"})),
	)
	s.try(caseOfPod+"expect: {deniedBy: [guarded]}", "", exitAccess, "authorizer", "assumeConditions: {guarded: true}")
	s.try(caseOfPod+"assumeConditions: {guarded: true}\nexpect: {deniedBy: [guarded]}", "", 0)
	s.try(caseOfPod+"assumeConditions: {guarded: false}\nexpect: {notCalled: [guarded]}", "", 0)
	s.try(caseOfPod+"assumeConditions: {v2: false}\nexpect: {allowed: true}", "", exitInput, "a.yaml:5: assumeConditions[v2]: Forbidden")
	backup := caseHead + "object: {apiVersion: example.com/v1, kind: Backup, metadata: {name: a}}\nexpect: {allowed: true}"
	s.try(backup, "", exitAccess, "v2: it wants another version")
	s.try(strings.Replace(backup, "com/v1", "com/v2", 1), "", 0, "Not applied: any defaults of this Backup")
}

func TestThePluginGetsTheRequestOfTheCase(t *testing.T) {
	server := plugintest.NewServer(t)
	s := newSuite(t, server.Validator("p", plugintest.Allow(), plugintest.Rules(plugintest.Rule("*", "*", "*"))))
	s.put("sub/old.json", `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"web","labels":{"was":"old"}}}`)
	for _, c := range []struct{ fields, want string }{
		{caseOfPod, `["CREATE","default","pods",{"username":"usher-test","groups":["system:authenticated"]},true,"Always"]`},
		{caseOfPod + "oldObject: sub/old.json\nuser: {username: dev, groups: [shop]}\n",
			`["UPDATE","default","pods",{"username":"dev","groups":["shop","system:authenticated"]},true,"Always",{"was":"old"}]`},
		{caseOfPod + "operation: delete\nuser: {username: 'system:serviceaccount:ci:bot'}\n",
			`["DELETE","default","pods",{"username":"system:serviceaccount:ci:bot","groups":["system:serviceaccounts","system:serviceaccounts:ci","system:authenticated"]},true]`},
		{caseHead + "object: {apiVersion: example.com/v1, kind: Cactus, metadata: {name: a}}\nresource: cacti\nclusterScoped: true\n",
			`["CREATE","cacti",{"username":"usher-test","groups":["system:authenticated"]},true]`},
	} {
		s.try(c.fields+"expect: {allowed: true}", "", 0)
		const parts = "request.[operation,namespace,resource.resource,userInfo,dryRun,object.spec.restartPolicy,oldObject.metadata.labels]"
		if got := server.Drain()["p"][0].Get(parts).Raw; got != c.want {
			t.Errorf("%sgot  %s\nwant %s", c.fields, got, c.want)
		}
	}
}

func TestBadCasesAreNamedAndNoneRuns(t *testing.T) {
	server := plugintest.NewServer(t)
	s := newSuite(t, server.Validator("p", plugintest.Allow()))
	usher(t, "", "test", exitInput, "name a folder")
	usher(t, "", "test absent", exitInput, "absent: no such file")
	usher(t, "", "test "+t.TempDir(), exitInput, "holds no TestCase")
	usher(t, "", "test plugins", exitInput, "plugins: holds no TestCase")

	const allowed = "expect: {allowed: true}\n"
	s.put("good.yaml", caseOfPod+allowed)
	s.put("two.yaml", casePod+"\n---\n"+casePod)
	s.put("typo.yaml", "apiVersion: v1\nkind: Pod\nmetadata:\n  name: web\nspec:\n  hostNetwork: 'true'\n")
	for _, bad := range []struct{ text, message string }{
		{caseOfPod, "a.yaml:2: expect: Required value"},
		{caseOfPod + "expect: {}", "a.yaml:5: expect: Required value"},
		{caseOfPod + "expected: {}", "a.yaml:5: expected: Forbidden: unknown field"},
		{caseOfPod + "expect:\n  allow: true", "a.yaml:6: expect.allow: Forbidden: unknown field"},
		{caseOfPod + allowed + allowed, `a.yaml:6: duplicate field "expect"`},
		{caseOfPod + allowed + "user: dev", "a.yaml:6: user: Invalid value: must be a mapping"},
		{caseOfPod + allowed + "operation: PUT", `a.yaml:6: operation: Unsupported value: "PUT"`},
		{caseOfPod + allowed + "namespaceLabels: {a: b c}", "a.yaml:6: namespaceLabels: Invalid value"},
		{caseOfPod + allowed + "oldObject: good.yaml", "a.yaml:6: oldObject.apiVersion: Invalid value"},
		{caseOfPod + allowed + "oldObject: x\noperation: CREATE", "a.yaml:6: oldObject: Forbidden: only an UPDATE"},
		{caseOfPod + "expect: {allowed: false}", "expect.allowed: Invalid value: for a denial, name the plugins"},
		{caseOfPod + "expect: {allowed: true, deniedBy: p}", "cannot be true together with deniedBy"},
		{caseOfPod + "expect: {deniedBy: []}", "expect.deniedBy: Invalid value: names no plugin"},
		{caseOfPod + "expect: {deniedBy: [{p: x}]}", "must be a list of plugins, or a mapping"},
		{caseOfPod + "expect:\n  deniedBy:\n    p: 403", "a.yaml:7: expect.deniedBy.p: Invalid value: must be a string"},
		{caseOfPod + "expect:\n  deniedBy:\n    q: x", `a.yaml:7: expect.deniedBy[q]: Invalid value: no mutator or validator is named "q"; the names are p`},
		{caseOfPod + "expect:\n  notCalled:\n  - p\n  - q*", `a.yaml:8: expect.notCalled[1]: Invalid value: no mutator or validator is named "q*"`},
		{caseOfPod + "expect: {called: [q]}", `expect.called[0]: Invalid value: no mutator or validator is named "q"`},
		{caseOfPod + "expect: {called: []}", `write notCalled: ["*"]`},
		{caseOfPod + "expect:\n  allowed: true\n  warnings:", "a.yaml:7: expect.warnings: Required value"},
		{caseOfPod + "expect: {unchanged: false}", "write either unchanged: true"},
		{caseOfPod + "expect: {deniedBy: p, object: x.yaml}", "a denied request has no final object"},
		{caseOfPod + "operation: DELETE\nexpect: {unchanged: true}", "a DELETE has no final object"},
		{caseOfPod + "expect: {unchanged: true, ignore: [metadata]}", "must be a JSON pointer"},
		{caseHead + allowed, "a.yaml:2: object: Required value"},
		{caseHead + allowed + "object: absent.yaml", "a.yaml:5: object: Invalid value: open absent.yaml: no such file"},
		{caseHead + allowed + "object: two.yaml", "two.yaml: holds 2 objects"},
		{caseHead + allowed + "object: typo.yaml", `typo.yaml:6: Pod in version "v1" cannot be handled as a Pod: spec.hostNetwork: must be true or false`},
		{caseHead + allowed + "object:\n  apiVersion: v1\n  kind: Pod\n  metadata: {name: a}\n  spec:\n    container: []",
			`a.yaml:10: Pod in version "v1" cannot be handled as a Pod: strict decoding error: unknown field "spec.container"`},
		{caseHead + allowed + "object: {apiVersion: v1, kind: Pdo, metadata: {name: a}}", `a.yaml:5: no matches for kind "Pdo"`},
		{caseHead + allowed + "object: {apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration}", "calls no webhook for the group"},
		{strings.Replace(caseOfPod, "TestCase", "TestCsae", 1), `a.yaml:3: kind: Unsupported value: "TestCsae"`},
		{strings.Replace(caseOfPod, "usher.internal", "usher.io", 1) + allowed, "a.yaml:2: apiVersion: Unsupported value"},
		{"object: pod.yaml\nexpcet: {}", `a.yaml:1: kind: Unsupported value: ""`},
		{"a: [", "a.yaml: line 1"},
	} {
		s.try(bad.text, "", exitInput, bad.message)
	}
	if calls := server.Drain(); len(calls) > 0 {
		t.Errorf("a case has run: %v", calls)
	}
}

func TestFinalObjectsAreComparedAndRecorded(t *testing.T) {
	server := plugintest.NewServer(t)
	s := newSuite(t, server.Mutator("p", plugintest.Label("team", "yes")))
	labelled := strings.Replace(casePod, "name: web", "name: web, labels: {team: 'yes'}", 1)
	s.try(caseOfPod+"expect: {object: "+labelled+"}", "", 0)
	s.try(caseOfPod+"expect: {unchanged: true}", "--record", exitNo, "should be unchanged", "+  labels:\n        +    team: \"yes\"\n")
	s.try(caseOfPod+"expect: {object: "+casePod+"}", "--record", exitNo, "never rewrites a case")

	inFile := caseOfPod + "expect: {object: final/pod.yaml}"
	s.try(inFile, "", exitNo, "final/pod.yaml has no expected object yet")
	s.try(caseOfPod+"expect: {object: final/pod.yaml, warnings: [a]}", "--record", exitNo, "no expected object yet")
	s.try(inFile, "--record", 0, "wrote a (", "1 recorded")
	recorded := s.get("final/pod.yaml")
	s.try(inFile, "", 0, "1 passed")
	s.try(caseOfPod+"expect: {object: pod.json}", "--record", 0, "1 recorded")
	s.try(caseOfPod+"expect: {object: pod.json}", "--record", 0, "1 passed")

	stale := strings.Replace(recorded, `"yes"`, `"# no"`, 1)
	crlf := strings.NewReplacer("\n", "\r\n").Replace
	for _, file := range []struct{ before, after string }{
		{"", recorded},
		{"# Why.", "# Why.\n" + recorded},
		{"# Why.\n\n---\n" + stale, "# Why.\n\n---\n" + recorded},
		{crlf("\ufeff# Why.\n" + stale), crlf("\ufeff# Why.\n" + recorded)},
		{labelled + " # It is right.", labelled + " # It is right."},
	} {
		s.put("final/pod.yaml", file.before)
		s.try(inFile, "--record", 0)
		if got := s.get("final/pod.yaml"); got != file.after {
			t.Errorf("%q became %q", file.before, got)
		}
	}
	for _, kept := range []struct{ content, cases, why string }{
		{strings.Replace(stale, "spec:", "spec: # Why.", 1), inFile, "its comments would be lost"},
		{"{apiVersion: v1, kind: Service}", inFile, "final/pod.yaml"},
		{"{note: mine}", inFile, "something other than a Pod"},
		{stale, inFile + "\n" + inFile, "named in another place too"},
		{casePod, caseHead + "object: final/../final/pod.yaml\nexpect: {object: final/pod.yaml}", "named in another place too"},
	} {
		s.put("final/pod.yaml", kept.content)
		s.try(kept.cases, "--record", exitNo, kept.why)
		if got := s.get("final/pod.yaml"); got != kept.content {
			t.Errorf("%q became %q", kept.content, got)
		}
	}
	s.put("sub/b.yaml", caseOfPod+"expect: {object: ../outside.yaml}")
	usher(t, "", "test sub --config plugins --record", exitNo, "is not in the folder of the case")
}

func TestIgnoredFieldsMayDiffer(t *testing.T) {
	var calls atomic.Int64
	stamp := webhook.Admission(func(context.Context, *webhook.Request) webhook.Response {
		now := fmt.Sprint(calls.Add(1))
		return webhook.Patch(
			webhook.Op{Op: "add", Path: "/metadata/annotations", Value: map[string]string{"example.com/stamp": now}},
			webhook.Op{Op: "add", Path: "/spec/containers/0/args", Value: []string{now, "kept"}},
		)
	})
	s := newSuite(t, plugintest.NewServer(t).Mutator("p", stamp))
	const annotation = "/metadata/annotations/example.com~1stamp"
	stamped := caseOfPod + "expect: {object: final.yaml, ignore: [" + annotation + ", '/spec/containers/*/args/0']}"
	s.try(stamped, "--record", 0, "1 recorded")
	s.try(stamped, "--record", 0, "1 passed")
	s.try(caseOfPod+"expect: {unchanged: true, ignore: ["+annotation+", '/spec/*/*/args']}", "", 0)
	s.try(caseOfPod+"expect: {unchanged: true, ignore: ["+annotation+"]}", "", exitNo, "- kept")
}

func TestCasesMeetThePluginsAsInACluster(t *testing.T) {
	server := plugintest.NewServer(t)
	echo := webhook.Admission(func(_ context.Context, r *webhook.Request) webhook.Response {
		return webhook.Deny(r.Name + " " + string(r.Object.Raw))
	})
	s := newSuite(t,
		server.Validator("echo", echo, plugintest.Kinds(api.GroupVersionKind{Version: "v1", Kind: "Secret"})),
		server.Mutator("typo", plugintest.Patch(`[{"op":"add","path":"/spec/securityContext","value":{"runAsNonRot":true}}]`), plugintest.Labelled("a", "typo")),
		server.Mutator("sidecar", plugintest.Patch(`[{"op":"add","path":"/spec/containers/-","value":{"name":"b","image":"b:1"}}]`)))
	const secret = caseHead + "object: {apiVersion: v1, kind: Secret, metadata: {generateName: db-}, stringData: {password: x}}\n"
	for _, text := range []string{`"data":{"password":"eA=="}`, `"type":"Opaque"`, `db-x7k2p {`, `"name":"db-x7k2p"`, `"uid":"0`} {
		s.try(secret+"expect: {deniedBy: {echo: '"+text+"'}}", "", 0)
	}
	s.try(caseOfPod+"expect: {unchanged: true, ignore: [/spec/containers/1]}", "", 0)
	s.try(strings.Replace(caseOfPod, "name: web", "name: web, labels: {a: typo}", 1)+"expect: {object: out.yaml}", "--record", exitNo,
		"an apiserver would drop", `unknown field "spec.securityContext.runAsNonRot"`)
	s.put("plugins/o.yaml", "{apiVersion: usher.internal/v1alpha1, kind: PluginOverride, metadata: {name: o}, spec: {plugin: [a], mode: Enforce}}")
	s.try(caseOfPod+"expect: {allowed: true}", "", exitInput, "spec.plugin", "unknown field")
}

func TestACaseDoesNotPassByWhatDecodingWouldLose(t *testing.T) {
	server, kind := plugintest.NewServer(t), func(kind string) func(*api.Spec) {
		return plugintest.Kinds(api.GroupVersionKind{Version: "v1", Kind: kind})
	}
	s := newSuite(t, server.Mutator("secrets", plugintest.Allow(), kind("Secret")),
		server.Mutator("services", plugintest.Patch(`[{"op":"add","path":"/spec/ports","value":[{"port":"eighty"}]}]`), kind("Service")))
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: a}"
	s.try(caseHead+"object: "+secret+"}\nexpect: {object: "+secret+", stringdata: {k: v}}}", "", exitNo, `unknown field "stringdata"`)
	s.try(caseHead+"object: {apiVersion: v1, kind: Service, metadata: {name: a}, spec: {}}\nexpect: {allowed: true}", "", exitAccess,
		"an apiserver would refuse", "spec.ports[0].port")
}

func TestADiffShowsNoValueOfASecret(t *testing.T) {
	patch := plugintest.Patch(`[{"op":"add","path":"/data/a","value":"bmV3"}]`)
	s := newSuite(t, plugintest.NewServer(t).Mutator("p", patch, plugintest.Kinds(api.GroupVersionKind{Version: "v1", Kind: "Secret"})))
	secret := caseHead + "object: {apiVersion: v1, kind: Secret, metadata: {name: a}, data: {a: b2xk, b: c2FtZQ==}}\n"
	out := s.try(secret+"expect: {unchanged: true}", "--junit report.xml", exitNo, "+  a: (hidden, and different)") + s.get("report.xml")
	for _, value := range []string{"bmV3", "b2xk", "c2FtZQ"} {
		if strings.Contains(out, value) {
			t.Errorf("%s is in:\n%s", value, out)
		}
	}
	s.try(secret+"expect: {object: final.yaml}", "--record", 0)
	s.try(secret+"expect: {object: final.yaml}", "", 0)
}

func TestJUnitIsValidWhateverPluginsSay(t *testing.T) {
	const hostile = "]]></failure>&\x00\x1b[2J\uffff\nok    forged"
	server := plugintest.NewServer(t)
	s := newSuite(t,
		server.Validator("p", plugintest.Deny(hostile)),
		server.Validator("q", plugintest.Raw(500, hostile), plugintest.Labelled("a", "b")),
	)
	s.put("sub/deep/b.yml", caseOfPod+"name: \"same\\0<\\nok    forged\"\nexpect: {deniedBy: p}")
	cases := caseOfPod + "name: same\nexpect: {deniedBy: p}\n" + caseOfPod + "name: same\nexpect: {allowed: true}\n" +
		strings.Replace(caseOfPod, "name: web", "name: web, labels: {a: b}", 1) + "expect: {deniedBy: p}"
	out := s.try(cases, "sub --junit out/report.xml", exitAccess, "ok    same (a.yaml:2)", "FAIL  same #2 (a.yaml:8)", "4 cases: 2 passed, 1 failed, 1 in error")
	if strings.Contains(out, "\nok    forged") || strings.ContainsAny(out, "\x00\x1b") {
		t.Errorf("%q", out)
	}
	expectReport := func(want string) {
		t.Helper()
		var report struct {
			Tests    int `xml:"tests,attr"`
			Failures int `xml:"failures,attr"`
			Errors   int `xml:"errors,attr"`
			Cases    []struct {
				Name    string     `xml:"name,attr"`
				Failure []struct{} `xml:"failure"`
				Error   []struct{} `xml:"error"`
			} `xml:"testsuite>testcase"`
		}
		if err := xml.Unmarshal([]byte(s.get("out/report.xml")), &report); err != nil || fmt.Sprint(report) != want {
			t.Errorf("got %q, want %q: %v", fmt.Sprint(report), want, err)
		}
	}
	expectReport("{4 1 1 [{same [] []} {same #2 [{}] []} {a [] [{}]} {same\ufffd<\nok    forged [] []}]}")
	s.try("a: [", "--junit out/report.xml", exitInput)
	expectReport("{1 0 1 [{the cases and plugins load [] [{}]}]}")
}
