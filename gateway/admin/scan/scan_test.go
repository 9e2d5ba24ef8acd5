package scan

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"
	admissionv1 "k8s.io/api/admission/v1"
	regv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
	"github.com/usher-gateway/usher/plugins/webhook"
	"github.com/usher-gateway/usher/routing"
)

var (
	pods = Resource{Version: "v1", Kind: "Pod", Name: "pods", Namespaced: true}
	ann  = authenticationv1.UserInfo{Username: "ann"}
)

// injected has what the apiserver adds to an injected container: defaults, and the token's mount.
const injected = `{"metadata":{"name":"a","namespace":"shop","creationTimestamp":"2026-01-01T00:00:00Z","labels":{"k":"v"}},"spec":{"containers":[
	{"name":"app","image":"app:1","args":["-v"],"env":[{"name":"A","value":"old"}]},
	{"name":"proxy","image":"proxy:1","imagePullPolicy":"IfNotPresent","volumeMounts":[{"name":"kube-api-access-x1","mountPath":"/t"}]}]}}`

func newScanner(t *testing.T, plugins ...*api.AdmissionPlugin) *Scanner {
	var compiled []*routing.Plugin
	for _, p := range plugins {
		compiled = append(compiled, routing.NewCompiler(true).Compile(p, api.FromCluster))
	}
	table := routing.NewTable(routing.Environment{Namespace: "usher-system"}, compiled)
	s := New(Config{
		Table: func() *routing.Table { return table }, KubeMinor: func() int { return 34 },
		Busy: func() bool { return false }, Log: slog.New(slog.DiscardHandler),
	})
	t.Cleanup(func() {
		s.Stop()
		s.Close()
	})
	return s
}

func batchOf(s *Scanner, resource Resource, objects ...string) *Batch {
	names := routing.Names(s.table().Plugins)
	batch := &Batch{Resource: resource, Create: names, Update: names}
	for _, object := range objects {
		batch.Objects = append(batch.Objects, json.RawMessage(object))
	}
	return batch
}

func findingsOf(t *testing.T, s *Scanner, resource Resource, object string) (lines []string) {
	t.Helper()
	results, err := s.Judge(t.Context(), ann, "shop", batchOf(s, resource, object))
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range results.Findings {
		lines = append(lines, fmt.Sprint(f.Plugin, " ", f.Verdict, " ", f.Operations, " ", cmp.Or(string(f.Cause), f.Reason)))
	}
	return lines
}

func TestEveryPluginCountsWhateverItsModeAndPolicy(t *testing.T) {
	server := plugintest.NewServer(t)
	onUpdate := webhook.Admission(func(_ context.Context, r *webhook.Request) webhook.Response {
		if r.Operation == admissionv1.Update && string(r.OldObject.Raw) == string(r.Object.Raw) {
			return webhook.Deny("frozen")
		}
		return webhook.Allow("careful")
	})
	onlyNew := webhook.Admission(func(ctx context.Context, r *webhook.Request) webhook.Response {
		if gjson.GetBytes(r.Object.Raw, "metadata.creationTimestamp").Str != "" {
			return webhook.Allow()
		}
		return plugintest.Label("new", "y")(ctx, r)
	})
	for _, mode := range []api.Mode{api.Enforce, api.Warn, api.Shadow} {
		lax := func(s *api.Spec) { s.Mode, s.FailurePolicy = mode, regv1.Ignore }
		s := newScanner(t,
			server.Mutator("a", plugintest.Deny("first"), lax),
			server.Mutator("b", onlyNew, lax),
			server.Mutator("c", plugintest.Patch(`[{"op":"remove","path":"/none"}]`), lax),
			server.Validator("d", onUpdate, lax),
			server.Validator("e", plugintest.Raw(500, "oh"), lax),
			server.Validator("f", plugintest.Allow(), lax, plugintest.Timeout(99)),
			server.Validator("g", plugintest.Deny("not selected"), lax, plugintest.Labelled("new", "y")),
			server.Validator("i", plugintest.Raw(200, `{"response":{"allowed":false,"status":{"code":500,"message":"no database"}}}`), lax,
				func(s *api.Spec) { s.AdmissionReviewVersions = []string{"v1beta1"} }),
			server.Validator("h", plugintest.Deny("not matched"), lax, func(s *api.Spec) {
				s.MatchConditions = []regv1.MatchCondition{{Name: "c", Expression: "object.metadata.name != 'a'"}}
			}))
		want := []string{
			"a refused [CREATE UPDATE] first", "b changed [CREATE] added label new", "c notJudged [CREATE UPDATE] inapplicable_patch",
			"d warned [CREATE] careful", "d refused [UPDATE] frozen", "e notJudged [CREATE UPDATE] http_status",
			"f notJudged [CREATE UPDATE] invalid_plugin", "i notJudged [CREATE UPDATE] it reports a failure of its own: no database",
		}
		if diff := gocmp.Diff(want, findingsOf(t, s, pods, injected)); diff != "" {
			t.Errorf("%s:\n%s", mode, diff)
		}
	}
}

func TestACallThatFailsByChanceIsMadeAgain(t *testing.T) {
	var calls atomic.Int32
	flaky := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1)%maxTries != 0 {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		plugintest.Deny("no").ServeHTTP(w, r)
	})
	s := newScanner(t, plugintest.NewServer(t).Validator("flaky", flaky))
	if diff := gocmp.Diff([]string{"flaky refused [CREATE UPDATE] no"}, findingsOf(t, s, pods, injected)); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyAPatchWithSomethingNewIsAChange(t *testing.T) {
	server := plugintest.NewServer(t)
	for patch, changes := range map[string]bool{
		`{"op":"add","path":"/spec/containers/-","value":{"name":"proxy","image":"proxy:1"}}`:     false,
		`{"op":"add","path":"/spec/containers/0","value":{"name":"proxy","image":"proxy:1"}}`:     false,
		`{"op":"replace","path":"/spec/containers/1","value":{"name":"proxy","image":"proxy:1"}}`: false,
		`{"op":"add","path":"/spec/containers/0/args/-","value":"-v"}`:                            false,
		`{"op":"add","path":"/metadata/annotations","value":{}}`:                                  false,
		`{"op":"add","path":"/spec/volumes","value":[]}`:                                          false,
		`{"op":"add","path":"/spec/nodeSelecter","value":{"pool":"spot"}}`:                        false,
		`{"op":"add","path":"/spec/nodeSelector","value":{"pool":"spot"}}`:                        true,
		`{"op":"add","path":"/spec/dnsPolicy","value":"ClusterFirst"}`:                            false,
		`{"op":"replace","path":"/spec/containers/1","value":{"name":"proxy","image":"proxy:2"}}`: true,
		`{"op":"add","path":"/spec/containers/-","value":{"name":"other","image":"proxy:1"}}`:     true,
		`{"op":"add","path":"/spec/containers/0/args/-","value":"-x"}`:                            true,
		`{"op":"move","from":"/spec/containers/1","path":"/spec/containers/0"}`:                   true,
		`{"op":"add","path":"/spec/containers/0/env/-","value":{"name":"A","value":"old"}}`:       false,
		`{"op":"add","path":"/spec/containers/0/env/-","value":{"name":"A","value":"new"}}`:       true,
		`{"op":"remove","path":"/spec/containers/1"}`:                                             true,
		`{"op":"remove","path":"/metadata/labels"}`:                                               true,
		`{"op":"add","path":"/spec/affinity","value":{}}`:                                         true,
	} {
		found := findingsOf(t, newScanner(t, server.Mutator("m", plugintest.Patch("["+patch+"]"))), pods, injected)
		if changes != (len(found) > 0) || changes && !strings.HasPrefix(found[0], "m changed") {
			t.Errorf("%s: %q", patch, found)
		}
	}
}

func TestAnItemWithAKnownNameIsNewOutsideOfAPodsLists(t *testing.T) {
	bindings := Resource{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: "RoleBinding", Name: "rolebindings", Namespaced: true}
	const stored = `{"metadata":{"name":"a","namespace":"shop"},"subjects":[{"kind":"ServiceAccount","name":"default","namespace":"shop"}]}`
	for namespace, findings := range map[string]int{"shop": 0, "audit": 1} {
		patch := plugintest.Patch(`[{"op":"add","path":"/subjects/-","value":{"kind":"ServiceAccount","name":"default","namespace":"` + namespace + `"}}]`)
		s := newScanner(t, plugintest.NewServer(t).Mutator("m", patch, plugintest.Kinds(api.GroupVersionKind(bindings.GVK()))))
		if found := findingsOf(t, s, bindings, stored); len(found) != findings {
			t.Errorf("%s: %q", namespace, found)
		}
	}
}

func TestNoFindingQuotesASecret(t *testing.T) {
	server := plugintest.NewServer(t)
	secrets := plugintest.Kinds(api.GroupVersionKind{Version: "v1", Kind: "Secret"})
	s := newScanner(t,
		server.Validator("a", plugintest.Deny("hunter2"), secrets),
		server.Validator("b", plugintest.Allow("hunter2"), secrets),
		server.Validator("c", plugintest.Raw(500, "hunter2"), secrets),
		server.Validator("d", plugintest.Allow(), secrets, func(s *api.Spec) {
			s.MatchConditions = []regv1.MatchCondition{{Name: "c", Expression: "object.data[object.data.p] == ''"}}
		}),
		server.Mutator("e", plugintest.Patch(`[{"op":"add","path":"/data/q","value":"hunter2"}]`), secrets),
		server.Mutator("f", plugintest.Patch(`[{"op":"test","path":"/data/p","value":"hunter2!"}]`), secrets))
	resource := Resource{Version: "v1", Kind: "Secret", Name: "secrets", Namespaced: true}
	results, err := s.Judge(t.Context(), ann, "", batchOf(s, resource, `{"metadata":{"name":"a","namespace":"b"},"data":{"p":"hunter2"}}`))
	if text := fmt.Sprint(results); err != nil || len(results.Findings) != 6 || strings.Contains(text, "hunter2") {
		t.Errorf("%s, %v", text, err)
	}
}

func TestAnObjectMustBeWhatItsBatchSays(t *testing.T) {
	server := plugintest.NewServer(t)
	s := newScanner(t, server.Validator("v", plugintest.Allow()))
	for _, object := range []string{
		`null`, `[]`, `{}`, `{"metadata":{"name":"a"}}`, `{"metadata":{"name":"a","namespace":"other"}}`,
		`{"metadata":{"name":"a","namespace":"other"},"metadata":{"namespace":"shop"}}`,
		`{"kind":"Secret","apiVersion":"v1","metadata":{"name":"a","namespace":"shop"}}`,
		`{"kind":"Pod","metadata":{"name":"a","namespace":"shop"}}`,
	} {
		if _, err := s.Judge(t.Context(), ann, "shop", batchOf(s, pods, object)); !apierrors.IsBadRequest(err) {
			t.Errorf("%s: %v", object, err)
		}
	}
	_, tooMany := s.Judge(t.Context(), ann, "shop", batchOf(s, pods, slices.Repeat([]string{injected}, MaxObjects+1)...))
	_, tooLong := Decode[Batch]([]byte(`{"Objects":[` + strings.Repeat("0,", maxItems) + `0]}`))
	if !apierrors.IsRequestEntityTooLargeError(tooMany) || !apierrors.IsRequestEntityTooLargeError(tooLong) || len(server.Drain()) > 0 {
		t.Errorf("%v, %v", tooMany, tooLong)
	}
}

func TestABatchForManyPluginsIsDoneInPart(t *testing.T) {
	server := plugintest.NewServer(t)
	var plugins []*api.AdmissionPlugin
	for i := range 10 {
		plugins = append(plugins, server.Validator(fmt.Sprint("v", i), plugintest.Allow(), plugintest.Timeout(99)))
	}
	s := newScanner(t, plugins...)
	results, err := s.Judge(t.Context(), ann, "shop", batchOf(s, pods, slices.Repeat([]string{injected}, 200)...))
	if err != nil || results.Done != maxTrials/10 || len(results.Findings) != maxTrials {
		t.Fatalf("%v, with %d objects done", err, results.Done)
	}
}

func TestScansShareTheirCallsAndEndWithTheReplica(t *testing.T) {
	server := plugintest.NewServer(t)
	s := newScanner(t, server.Validator("v", plugintest.Hang(), plugintest.Timeout(30)))
	var scans sync.WaitGroup
	for range 3 {
		scans.Go(func() {
			_, err := s.Judge(t.Context(), ann, "shop", batchOf(s, pods, slices.Repeat([]string{injected}, 20)...))
			if !apierrors.IsServiceUnavailable(err) {
				t.Errorf("after Stop: %v", err)
			}
		})
	}
	for deadline := time.Now().Add(20 * time.Second); len(server.Calls("v")) < maxCalls && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	time.Sleep(50 * time.Millisecond) // Time for a call too many.
	if calls := len(server.Calls("v")); calls != maxCalls {
		t.Errorf("%d calls are under way", calls)
	}
	s.Stop()
	scans.Wait()
}

func TestTrialsGiveWayButDoNotStarve(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var busy atomic.Bool
		g := newGate(busy.Load)
		pass := func(trials int) time.Duration {
			began := time.Now()
			var all sync.WaitGroup
			for range trials {
				all.Go(func() {
					if g.enter(t.Context()) == nil {
						g.leave()
					}
				})
			}
			all.Wait()
			return time.Since(began)
		}
		idle := pass(100)
		busy.Store(true)
		always := pass(100)
		time.AfterFunc(2500*time.Microsecond, func() { busy.Store(false) })
		if briefly := pass(100); idle != 0 || always != time.Second || briefly != 3*time.Millisecond {
			t.Errorf("100 trials take %s when idle, %s when always busy, and %s after a short review", idle, always, briefly)
		}
	})
}

func TestAPlanNamesWhatItCannotUse(t *testing.T) {
	server := plugintest.NewServer(t)
	s := newScanner(t,
		server.Validator("deletes", plugintest.Allow(), plugintest.Rules(plugintest.Rule("", "v1", "pods", regv1.Delete))),
		server.Validator("edits", plugintest.Allow(), plugintest.Rules(plugintest.Rule("", "v1", "pods", regv1.Update))),
		server.Validator("invalid", plugintest.Allow(), plugintest.Kinds(api.GroupVersionKind{Version: "a/b", Kind: "X"})),
		server.Converter("converts", plugintest.Allow(), api.GroupVersionKind{Group: "x.test", Version: "v1", Kind: "X"}))
	plan, err := s.Plan(t.Context(), "", &Inquiry{Resources: []Resource{pods}, Undiscovered: []string{"metrics.k8s.io/v1"}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	want := []any{
		[]Target{{Resource: pods, Update: []string{"edits"}}},
		[]string{"No resource of this scan is matched by deletes."},
		[]string{"invalid is invalid; usher plugin get invalid says why."},
	}
	if diff := gocmp.Diff(want, []any{plan.Targets, plan.Notes, plan.Gaps}); diff != "" {
		t.Error(diff)
	}
	for name, text := range map[string]string{"converts": "is a converter", "none": "the names are deletes, edits, invalid", "edit": "did you mean edits?"} {
		_, err := s.Plan(t.Context(), "", &Inquiry{Plugins: []string{"edits", name}}, nil)
		if !apierrors.IsBadRequest(err) || !strings.Contains(err.Error(), text) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if _, err := newScanner(t).Plan(t.Context(), "", new(Inquiry), nil); !apierrors.IsBadRequest(err) {
		t.Errorf("with no plugin: %v", err)
	}
}

func TestAPlanHasAGapForWhatWasWantedAndIsNotAsked(t *testing.T) {
	server := plugintest.NewServer(t)
	s := newScanner(t, server.Validator("guard", plugintest.Allow()),
		server.Validator("typo", plugintest.Allow(), plugintest.Kinds(api.GroupVersionKind{Version: "v1", Kind: "Pdo"})))
	natives := []Native{{Plugin: "mesh.mutating.inject", Down: true}, {Plugin: "engine.validating.all"}}
	for names, want := range map[string]string{
		"":         "mesh.mutating.inject was not asked, because usher cannot call it; its Adoption says why.",
		"mesh.*":   "mesh.mutating.inject was not asked, because usher cannot call it; its Adoption says why.",
		"engine.*": "engine.validating.all was not asked, because it is not behind usher.",
		"typo":     "typo was not asked, because it matches no resource of this scan.",
		"typ*":     "typo was not asked, because it matches no resource of this scan.",
		"gu*":      "",
	} {
		plan, err := s.Plan(t.Context(), "", &Inquiry{Plugins: strings.Fields(names), Resources: []Resource{pods}}, natives)
		if err != nil || strings.Join(plan.Gaps, " ") != want {
			t.Errorf("%q: %+v, %v", names, plan, err)
		}
	}
}

func TestAConditionThatSkipsOnlyTheScanLeavesAnObjectNotJudged(t *testing.T) {
	for expression, want := range map[string]string{
		"object.metadata.name != 'a'":                      "0 judged, 1 skipped",
		"request.userInfo.username == 'bob'":               "0 judged, 1 skipped",
		"request.operation == 'CREATE'":                    "1 judged, 0 skipped",
		"request.operation == 'UPDATE' || !request.dryRun": "0 judged, 0 skipped; [CREATE] its matchConditions leave out dry runs",
		"request.userInfo.username != 'ann'":               "0 judged, 0 skipped; [CREATE UPDATE] its matchConditions leave out your requests; scan as another user",
	} {
		s := newScanner(t, plugintest.NewServer(t).Validator("guard", plugintest.Allow(), func(s *api.Spec) {
			s.MatchConditions = []regv1.MatchCondition{{Name: "c", Expression: expression}}
		}))
		results, err := s.Judge(t.Context(), ann, "shop", batchOf(s, pods, injected))
		if err != nil {
			t.Fatal(err)
		}
		got := fmt.Sprintf("%d judged, %d skipped", results.Judged["guard"], results.Skipped["guard"])
		for _, f := range results.Findings {
			got += fmt.Sprint("; ", f.Operations, " ", f.Reason)
		}
		if got != want {
			t.Errorf("%s: %s", expression, got)
		}
	}
}
