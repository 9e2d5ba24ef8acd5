package gateway_test

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
	"github.com/usher-gateway/usher/plugins/webhook"
)

const labelledPod = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"web","labels":{"app":"web"}},"spec":{"containers":[{"name":"app","image":"app:1","args":["x"]}]}}`

func reads(pointers ...string) func(*api.Spec) {
	return func(s *api.Spec) { s.Reads = append([]string{}, pointers...) }
}

// teach has the gateway learn that the others get the object that a gets, and then makes a do something.
func (r *rig) teach(then http.Handler, others ...*api.AdmissionPlugin) *rig {
	r.t.Helper()
	r.set(append(others, r.pure("a", plugintest.Allow()))...).mutate(labelledPod)
	r.Handle("a", then)
	r.Drain()
	return r
}

func TestAnEarlyCallDoesNotWaitForItsPredecessors(t *testing.T) {
	r := newRig(t)
	waitsForB := onObject(func(gjson.Result) webhook.Response {
		eventually(t, "b is called", func() bool { return len(r.Calls("b")) > 0 })
		return webhook.Allow("from a")
	})
	a := r.teach(waitsForB, r.Mutator("b", plugintest.Label("b", "1"), plugintest.Pure)).mutate(labelledPod)
	equal(t, a.allowed().Get("metadata.labels.b").Str, "1")
	equal(t, a.calls(), "a:allowed b:changed(early)")
}

func TestWhenAnEarlyAnswerCounts(t *testing.T) {
	label, arg := plugintest.Label("a", "1"), plugintest.Patch(`[{"op":"add","path":"/spec/containers/0/args/0","value":"first"}]`)
	for name, tc := range map[string]struct {
		a, b  http.Handler
		edit  func(*api.Spec)
		calls string
	}{
		"it reads everything":        {label, plugintest.Allow("w"), func(*api.Spec) {}, "a:changed b:discarded(early) b:allowed"},
		"it reads what changed":      {label, plugintest.Allow("w"), reads("/metadata/labels"), "a:changed b:discarded(early) b:allowed"},
		"it reads something else":    {label, plugintest.Label("b", "1"), reads("/metadata/labels/b"), "a:changed b:changed(early)"},
		"its path has changed":       {label, plugintest.Label("a", "2"), reads(), "a:changed b:discarded(early) b:changed"},
		"its array has changed":      {arg, plugintest.Patch(`[{"op":"add","path":"/spec/containers/0/args/-","value":"last"}]`), reads(), "a:changed b:discarded(early) b:changed"},
		"its from has changed":       {label, plugintest.Patch(`[{"op":"copy","from":"/metadata/labels","path":"/metadata/annotations"}]`), reads(), "a:changed b:discarded(early) b:changed"},
		"its path's parent has gone": {plugintest.Patch(`[{"op":"remove","path":"/metadata/labels/app"}]`), plugintest.Label("b", "1"), reads("/metadata/labels/b"), "a:changed b:discarded(early) b:changed"},
		"it no longer matches":       {plugintest.Label("app", "db"), plugintest.Deny("no"), plugintest.Labelled("app", "web"), "a:changed b:discarded(early)"},
		"a denial waits its turn":    {plugintest.After(20*time.Millisecond, plugintest.Deny("a")), plugintest.Deny("b"), reads(), "a:denied b:discarded(early)"},
		"a failure, nothing changed": {plugintest.Allow(), plugintest.Raw(500, ""), plugintest.Ignore, "a:allowed b:discarded(early) b:failed-open"},
		"a failure, any change":      {label, plugintest.Raw(500, ""), reads(), "a:changed b:discarded(early) b:failed"},
		"it has side effects":        {label, plugintest.Allow(), func(s *api.Spec) { s.SideEffects = "NoneOnDryRun" }, "a:changed b:allowed"},
		"it is isolated":             {plugintest.Allow(), plugintest.Allow(), func(s *api.Spec) { s.Isolate = true }, "a:allowed b:allowed"},
	} {
		t.Run(name, func(t *testing.T) {
			withFakeTime(t, func(t *testing.T, r *rig) {
				a := r.teach(tc.a, r.Mutator("b", tc.b, plugintest.Pure, tc.edit)).mutate(labelledPod)
				equal(t, a.calls(), tc.calls)
				if len(a.Warnings) > 1 {
					t.Errorf("a discarded answer left warnings: %q", a.Warnings)
				}
			})
		})
	}
}

func TestAnEarlyAnswerDoesNotSurviveUnforeseenSideEffects(t *testing.T) {
	r := newRig(t)
	r.teach(plugintest.Label("a", "1"), r.Mutator("b", plugintest.Allow(), plugintest.Labelled("a", "1")), r.pure("c", plugintest.Allow(), reads()))
	equal(t, r.mutate(labelledPod).calls(), "a:changed b:allowed c:discarded(early) c:allowed")
}

func TestSecretsAreNeverSentEarly(t *testing.T) {
	r, secrets := newRig(t), plugintest.Kinds(api.GroupVersionKind{Version: "v1", Kind: "Secret"})
	r.set(r.Mutator("a", plugintest.Allow(), secrets, plugintest.Pure), r.Mutator("b", plugintest.Allow(), secrets, plugintest.Pure))
	for range 3 {
		equal(t, r.mutate(`{"metadata":{}}`, of("", "v1", "Secret", "secrets")...).calls(), "a:allowed b:allowed")
	}
}

func TestASteadyLoadWastesNoCalls(t *testing.T) {
	r := newRig(t)
	var plugins []*api.AdmissionPlugin
	for i := range 6 {
		handler := plugintest.Allow()
		if i == 2 {
			handler = plugintest.Label("c", "1")
		}
		plugins = append(plugins, r.Mutator(string(rune('a'+i)), handler, plugintest.Pure))
	}
	equal(t, r.set(plugins...).mutate(labelledPod).calls(), "a:allowed b:allowed c:changed d:allowed e:allowed f:allowed")
	for i := range 5 {
		calls := r.mutate(labelledPod, "request.name", fmt.Sprintf(`"web-%d"`, i)).calls()
		equal(t, calls, "a:allowed b:allowed(early) c:changed(early) d:allowed e:allowed(early) f:allowed(early)")
	}
}

func TestUshersOwnSecondRoundHasEarlyCallsToo(t *testing.T) {
	r := newRig(t)
	r.set(r.pure("a", plugintest.Allow(), ifNeeded), r.pure("b", plugintest.Allow(), ifNeeded), r.pure("c", labelOnce("c")))
	for range 4 {
		r.mutate(completePod)
	}
	var order []string
	for _, c := range r.mutate(completePod).record.Calls {
		order = append(order, c.Plugin+string(c.Invocation))
	}
	equal(t, order, []string{"a", "bearly", "cearly", "aearly", "bearly"})
}

// A hung Ignore plugin is skipped natively. Waiting out its early call and then
// its call in turn would take more time than its entry has.
func TestAHungEarlyCallLeavesTimeForTheCallInTurn(t *testing.T) {
	withFakeTime(t, func(t *testing.T, r *rig) {
		r.teach(plugintest.Label("a", "1"), r.Mutator("b", plugintest.Allow(), plugintest.Pure, plugintest.Ignore, reads(), plugintest.Timeout(2)))
		r.Handle("b", plugintest.Hang())
		a := r.send("/mutate?timeout=4s", reviewOf(labelledPod))
		equal(t, a.calls(), "a:changed b:discarded(early) b:failed-open")
	})
}

// moody is a mutator whose answer is a function of what it reads and of the
// request's user. It is quiet for the user "calm", which teaches the gateway wrongly.
func moody(seed uint64, pointers []string, delay func() time.Duration) webhook.Admission {
	return func(_ context.Context, r *webhook.Request) webhook.Response {
		time.Sleep(delay())
		if r.UserInfo.Username == "calm" {
			return webhook.Allow()
		}
		digest := fnv.New64a()
		fmt.Fprint(digest, r.UserInfo.Username)
		for _, pointer := range pointers {
			fmt.Fprint(digest, gjson.GetBytes(r.Object.Raw, "@this"+strings.ReplaceAll(pointer, "/", ".")).Value())
		}
		random := rand.New(rand.NewPCG(seed, digest.Sum64()))
		key, value := fmt.Sprint("k", random.IntN(3)), fmt.Sprint("v", random.IntN(3))
		response := []webhook.Response{
			webhook.Allow(), webhook.Allow(), webhook.Allow(), webhook.Allow(),
			webhook.Patch(webhook.Op{Op: "add", Path: "/metadata/labels/" + key, Value: value}),
			webhook.Patch(webhook.Op{Op: "add", Path: "/metadata/labels/" + key, Value: value}),
			webhook.Patch(webhook.Op{Op: "add", Path: "/metadata/annotations", Value: map[string]string{key: value}}),
			webhook.Patch(webhook.Op{Op: "add", Path: "/spec/containers/0/args/0", Value: value}),
			webhook.Patch(webhook.Op{Op: "replace", Path: "/spec/containers/0/args/0", Value: value}),
			webhook.Patch(webhook.Op{Op: "add", Path: "/spec/containers/-", Value: map[string]string{"name": key, "image": value}}),
			webhook.Patch(webhook.Op{Op: "add", Path: "/spec/hostname", Value: value}),
			{Allowed: true, Patch: []byte("no patchType")},
		}[random.IntN(12)]
		if random.IntN(30) == 0 {
			response = webhook.Deny(value)
		}
		response.Warnings = []string{fmt.Sprint(seed, value)}
		return response
	}
}

// Whatever the timing, and however wrong the guesses, the answer is that of the serial chain.
func TestEarlyCallsNeverChangeTheResult(t *testing.T) {
	early, serial := newRig(t), newRig(t)
	outcomes := map[decision.Outcome]int{}
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 6))
		var mu sync.Mutex
		timing := rand.New(rand.NewPCG(seed, 7))
		jitter := func() time.Duration {
			mu.Lock()
			defer mu.Unlock()
			return time.Duration(timing.IntN(1500)) * time.Microsecond
		}
		var eager, patient []*api.AdmissionPlugin
		for i := range 2 + random.Uint64N(6) {
			pointers := [][]string{nil, {}, {"/metadata/labels"}, {"/metadata/labels/k0"}, {"/spec/containers"}, {"/spec/hostname", "/metadata/annotations"}}[random.IntN(6)]
			edits := []func(*api.Spec){plugintest.Ignore, func(s *api.Spec) { s.Reads = pointers }}
			edits = append(edits, []func(*api.Spec){plugintest.Labelled("k1", "v1"), ifNeeded, plugintest.Ignore, plugintest.Ignore, plugintest.Ignore}[random.IntN(5)])
			looksAt := pointers
			if pointers == nil {
				looksAt = []string{""}
			}
			name := fmt.Sprintf("s%d-%d", seed, i)
			eager = append(eager, early.Mutator(name, moody(seed<<8+i, looksAt, jitter), append(edits, plugintest.Pure)...))
			patient = append(patient, serial.Mutator(name, moody(seed<<8+i, looksAt, func() time.Duration { return 0 }), edits...))
		}
		early.set(eager...)
		serial.set(patient...)
		for i := range 4 {
			for range 3 * i {
				early.mutate(labelledPod, "request.userInfo.username", `"calm"`)
			}
			if i == 0 {
				early.mutate(labelledPod, "request.userInfo.username", `"calm"`)
			}
			user := fmt.Sprintf(`"user-%d"`, i)
			got, want := early.mutate(labelledPod, "request.userInfo.username", user), serial.mutate(labelledPod, "request.userInfo.username", user)
			if string(got.raw) != string(want.raw) {
				t.Fatalf("seed %d, %s:\nearly  %s\n       %s\nserial %s\n       %s", seed, user, got.calls(), got.raw, want.calls(), want.raw)
			}
			for _, c := range got.record.Calls {
				if c.Invocation == decision.Early {
					outcomes[c.Outcome]++
				}
			}
		}
	}
	t.Log("early calls:", outcomes)
	for _, outcome := range []decision.Outcome{decision.Allowed, decision.Changed, decision.Discarded, decision.Denied} {
		if outcomes[outcome] == 0 {
			t.Errorf("no early call was %s, so that is untested", outcome)
		}
	}
}

func TestDefaultsThatAPatchBringsInAreLearntToo(t *testing.T) {
	r := newRig(t)
	r.set(r.pure("a", plugintest.Label("a", "1")), r.Mutator("b", plugintest.Allow(), plugintest.Pure, reads("/spec/containers")))
	for range 3 {
		equal(t, r.mutate(labelledPod).calls(), "a:changed b:allowed")
	}
}
