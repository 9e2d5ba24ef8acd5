package gateway_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	regv1 "k8s.io/api/admissionregistration/v1"

	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
	"github.com/usher-gateway/usher/plugins/webhook"
	"github.com/usher-gateway/usher/routing"
)

// completePod has its defaults, as the apiserver sends it.
var completePod = admit(nil, labelledPod).Object

// apart adopts the mutators, and gives their twins' entries. Their names must be in order.
func (r *rig) apart(plugins ...*api.AdmissionPlugin) (steps []step) {
	r.adopt(plugins...)
	for _, p := range plugins {
		steps = append(steps, r.step(p.Name))
	}
	return steps
}

// learn sends a request until the gateway knows it well, and forgets the calls and records.
func (r *rig) learn(steps []step, object string, edits ...string) {
	for range 20 {
		admit(steps, object, edits...)
	}
	r.settled()
	r.Drain()
}

func (r *rig) pure(name string, handler http.Handler, edits ...func(*api.Spec)) *api.AdmissionPlugin {
	return r.Mutator(name, handler, append([]func(*api.Spec){plugintest.Pure}, edits...)...)
}

func slow(handler http.Handler) http.Handler { return plugintest.After(100*time.Millisecond, handler) }

// labelOnce sets a label, unless the object has it.
func labelOnce(key string) webhook.Admission {
	return onObject(func(object gjson.Result) webhook.Response {
		if object.Get("metadata.labels." + key).Exists() {
			return webhook.Allow()
		}
		return webhook.Patch(webhook.Op{Op: "add", Path: "/metadata/labels/" + key, Value: "1"})
	})
}

func TestEarlyCallsCrossEntriesAndRounds(t *testing.T) {
	withFakeTime(t, func(t *testing.T, r *rig) {
		steps := r.apart(
			r.pure("a", slow(plugintest.Allow()), ifNeeded), r.pure("b", slow(plugintest.Allow()), ifNeeded),
			r.pure("c", slow(labelOnce("c"))), r.pure("d", slow(plugintest.Allow())), r.pure("e", slow(plugintest.Allow())),
		)
		want := admit(steps, completePod)
		equal(t, r.story(), "a:allowed | b:allowed | c:changed | d:allowed | e:allowed | a:allowed | b:allowed")

		began := time.Now()
		equal(t, admit(steps, completePod), want)
		equal(t, time.Since(began).Truncate(100*time.Millisecond), 200*time.Millisecond)
		records := r.settled()
		equal(t, len(records), 7)
		for _, record := range records[1:] {
			equal(t, len(record.Calls), 1)
			c := record.Calls[0]
			equal(t, c.Invocation == decision.Early && c.Held && c.Start < 0 && c.Duration == 100*time.Millisecond, true)
			equal(t, record.Overhead, 0)
		}
		for name, calls := range map[string]int{"a": 4, "b": 4, "c": 2, "d": 2, "e": 2} {
			equal(t, len(r.Calls(name)), calls)
		}
	})
}

// sidecar adds a container with the image of the first one.
func sidecar(name string) webhook.Admission {
	return onObject(func(object gjson.Result) webhook.Response {
		if object.Get(`spec.containers.#(name=="` + name + `")`).Exists() {
			return webhook.Allow()
		}
		container := map[string]string{"name": name, "image": object.Get("spec.containers.0.image").Str}
		return webhook.Patch(webhook.Op{Op: "add", Path: "/spec/containers/-", Value: container})
	})
}

func TestAPatchThatKeepsComingIsAssumed(t *testing.T) {
	withFakeTime(t, func(t *testing.T, r *rig) {
		steps := r.apart(r.pure("a", slow(sidecar("a")), ifNeeded), r.pure("b", slow(sidecar("b"))), r.pure("c", slow(plugintest.Allow())))
		want := admit(steps, completePod)
		r.learn(steps, completePod)
		began := time.Now()
		equal(t, admit(steps, completePod), want)
		equal(t, time.Since(began).Truncate(100*time.Millisecond), 100*time.Millisecond)
		equal(t, r.story(), "a:changed | b:changed(early) | c:allowed(early) | a:allowed(early)")

		// It is assumed for nobody else.
		r.Drain()
		r.Handle("a", plugintest.Deny("no"))
		admit(steps, completePod, "request.userInfo.username", `"eve"`)
		admit(steps, completePod, "request.namespace", `"bank"`)
		r.settled()
		equal(t, len(r.Calls("b"))+len(r.Calls("c")), 0)

		// Another patch makes the calls useless, and changes nothing else.
		r.Handle("a", slow(sidecar("a")))
		other := strings.Replace(completePod, "app:1", "app:2", 1)
		equal(t, admit(steps, other).Object, strings.ReplaceAll(want.Object, "app:1", "app:2"))
		contains(t, r.story(), "a:changed a:discarded(early) b:discarded(early) c:discarded(early) | ")
	})
}

func TestAnyKindIsSentEarlyButASecret(t *testing.T) {
	for kind, want := range map[string]string{"Widget": "a:allowed | b:allowed(early)", "Secret": "a:allowed | b:allowed"} {
		withFakeTime(t, func(t *testing.T, r *rig) {
			kinds := plugintest.Kinds(api.GroupVersionKind{Version: "v1", Kind: kind})
			steps := r.apart(r.pure("a", plugintest.Allow(), kinds), r.pure("b", plugintest.Allow(), kinds))
			as := of("", "v1", kind, strings.ToLower(kind)+"s")
			r.learn(steps, `{"metadata":{}}`, as...)
			admit(steps, `{"metadata":{}}`, as...)
			equal(t, r.story(), want)
		})
	}
}

func TestWhoIsNeverCalledEarlyFromAnotherEntry(t *testing.T) {
	for name, edit := range map[string]func(*api.Spec){
		"it has side effects": func(s *api.Spec) { s.SideEffects = regv1.SideEffectClassNoneOnDryRun },
		"it is isolated":      func(s *api.Spec) { s.Isolate = true },
		"it is in Warn mode":  mode(api.Warn),
		"it does not match":   plugintest.Labelled("app", "db"),
		"it asks the authorizer": func(s *api.Spec) {
			s.MatchConditions = []regv1.MatchCondition{{Name: "may", Expression: "authorizer.path('/').check('get').allowed()"}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			withFakeTime(t, func(t *testing.T, r *rig) {
				steps := r.apart(r.pure("a", plugintest.Allow()), r.pure("b", plugintest.Allow(), edit))
				r.learn(steps, completePod)
				admit(steps, completePod)
				equal(t, r.story(), "a:allowed | b:allowed")
			})
		})
	}
}

// natives are the webhooks with side effects that the apiserver calls itself.
type natives struct{ route *routing.Route }

func (n *natives) WithSideEffects() *routing.Route { return n.route }

// A mutator without side effects may still look at those of another.
func TestNoEarlyCallOvertakesSideEffects(t *testing.T) {
	for place, want := range map[string]string{
		"in its own entry":  "a:changed | b:allowed | c:allowed(early) | d:changed(early) | a:allowed(early)",
		"in a shared entry": "a:changed | b:allowed c:allowed | d:changed(early) | a:allowed(early)",
		"native":            "a:changed | c:allowed | d:changed(early) | a:allowed(early)",
	} {
		outside := new(natives)
		withReplicas(t, routing.Environment{Natives: outside}, 1, func(t *testing.T, replicas []*rig) {
			r := replicas[0]
			var made atomic.Int64
			creates := func(gjson.Result) webhook.Response {
				made.Add(1)
				return webhook.Allow()
			}
			looksUp := onObject(func(gjson.Result) webhook.Response {
				if made.Load() == 0 {
					return webhook.Deny("its Secret does not exist")
				}
				return webhook.Allow()
			})
			a, b := r.pure("a", labelOnce("a"), ifNeeded), r.Mutator("b", slow(onObject(creates)))
			c, d := r.pure("c", looksUp), r.pure("d", labelOnce("d"))
			r.set(a, b, c, d)
			steps := []step{r.step("a"), r.step("b"), r.step("c"), r.step("d")}
			var stayNative []*routing.Plugin
			switch place {
			case "in a shared entry":
				steps = []step{r.step("a"), r.step("b", "c"), r.step("d")}
			case "native":
				stayNative = append(stayNative, r.registry.Table().Plugin("b"))
				r.set(a, c, d)
				steps[1].call = func(review string) answer {
					time.Sleep(100 * time.Millisecond)
					return answer{AdmissionResponse: creates(gjson.Result{}), t: t, sent: review}
				}
			}
			outside.route = routing.NewTable(routing.Environment{}, stayNative).All(api.Mutating)
			for range 20 {
				made.Store(0)
				r.settled()
				equal(t, admit(steps, completePod).Refusal, "")
			}
			equal(t, r.story(), want)
		})
	}
}

func TestAHeldAnswerIsForTheSameReviewOnly(t *testing.T) {
	const missed = "a:allowed b:discarded(early) | b:allowed"
	for name, tc := range map[string]struct {
		edits []string
		wait  time.Duration
		want  string
	}{
		"the same":            {want: "a:allowed | b:allowed(early)"},
		"just in time":        {wait: 999 * time.Millisecond, want: "a:allowed | b:allowed(early)"},
		"too late":            {wait: 1001 * time.Millisecond, want: missed},
		"another user":        {edits: []string{"request.userInfo.username", `"eve"`}, want: missed},
		"another group":       {edits: []string{"request.userInfo.groups", `["admins"]`}, want: missed},
		"another namespace":   {edits: []string{"request.namespace", `"bank"`}, want: missed},
		"another name":        {edits: []string{"request.name", `"db"`}, want: missed},
		"another object":      {edits: []string{"request.object.spec.hostname", `"h"`}, want: missed},
		"an old object":       {edits: []string{"request.oldObject", `{}`}, want: missed},
		"other options":       {edits: []string{"request.options.fieldManager", `"me"`}, want: missed},
		"a dry run":           {edits: []string{"request.dryRun", `true`}, want: missed},
		"an unknown addition": {edits: []string{"request.novel", `1`}, want: missed},
	} {
		t.Run(name, func(t *testing.T) {
			withFakeTime(t, func(t *testing.T, r *rig) {
				steps := r.apart(r.pure("a", plugintest.Allow()), r.pure("b", plugintest.Allow()))
				r.learn(steps, completePod)
				steps[0].call(reviewOf(completePod))
				time.Sleep(tc.wait + time.Microsecond)
				steps[1].call(reviewOf(completePod, tc.edits...))
				equal(t, r.story(), tc.want)
			})
		})
	}
}

func TestAHeldAnswerCountsOnce(t *testing.T) {
	withFakeTime(t, func(t *testing.T, r *rig) {
		steps := r.apart(r.pure("a", plugintest.Allow()), r.pure("b", plugintest.Allow()))
		r.learn(steps, completePod)
		admit(append(steps, steps[1]), completePod)
		equal(t, r.story(), "a:allowed | b:allowed(early) | b:allowed")
	})
}

// An adopted webhook keeps its revision through an edit.
func TestAHeldAnswerDoesNotOutliveAnEdit(t *testing.T) {
	withFakeTime(t, func(_ *testing.T, r *rig) {
		a, b := r.pure("a", plugintest.Allow()), r.pure("b", plugintest.Allow())
		steps := r.apart(a, b)
		r.learn(steps, completePod)
		steps[0].call(reviewOf(completePod))
		b.Spec.ClientConfig = r.Handle("stricter", plugintest.Deny("no"))
		r.apart(a, b)[1].call(reviewOf(completePod)).refused(403, "no")
	})
}

// Only a call at its turn can make a plugin's failure policy apply.
func TestAnEarlyFailureNeverSkipsAPlugin(t *testing.T) {
	for _, tc := range []struct {
		first http.Handler
		wait  time.Duration
	}{{plugintest.Raw(500, ""), time.Millisecond}, {plugintest.Hang(), time.Millisecond}, {plugintest.Hang(), 1900 * time.Millisecond}} {
		withFakeTime(t, func(t *testing.T, r *rig) {
			steps := r.apart(r.pure("a", plugintest.Allow()), r.pure("b", plugintest.Allow(), plugintest.Ignore, plugintest.Timeout(2)))
			r.learn(steps, completePod)
			r.Handle("b", tc.first)
			steps[0].call(reviewOf(completePod))
			time.Sleep(tc.wait)
			// It has recovered, and its entry leaves it its whole timeout.
			r.Handle("b", plugintest.After(1999*time.Millisecond, plugintest.Deny("no")))
			r.try(r.entry("b")+"?timeout=3s", reviewOf(completePod)).refused(403, "no")
			equal(t, r.story(), "a:allowed | b:discarded(early) b:denied")
		})
	}
}

func TestNoCallsAreWastedBehindASlowMutator(t *testing.T) {
	withFakeTime(t, func(t *testing.T, r *rig) {
		steps := r.apart(r.pure("a", plugintest.After(1200*time.Millisecond, plugintest.Allow())), r.pure("b", plugintest.Allow()))
		for range 3 {
			var burst sync.WaitGroup
			for range 20 {
				burst.Go(func() { admit(steps, completePod) })
			}
			burst.Wait()
			r.settled()
		}
		equal(t, len(r.Calls("b")), 60)
	})
}

func TestARefusalOrAChangeEndsHeldCallsAtOnce(t *testing.T) {
	for _, then := range []http.Handler{plugintest.Deny("no"), labelOnce("b")} {
		withFakeTime(t, func(t *testing.T, r *rig) {
			steps := r.apart(r.pure("a", plugintest.Allow()), r.pure("b", plugintest.Allow()), r.pure("c", plugintest.Allow()))
			r.learn(steps, completePod)
			r.Handle("b", then)
			r.Handle("c", plugintest.Hang())
			admit(steps[:2], completePod)
			first := r.settled()[0]
			equal(t, answer{record: first}.calls(), "a:allowed c:discarded(early)")
			equal(t, first.Calls[1].Duration < 10*time.Millisecond, true)
		})
	}
}

func TestAReplicaStopsAskingForWhatAnotherOneIsSent(t *testing.T) {
	withReplicas(t, routing.Environment{}, 2, func(t *testing.T, replicas []*rig) {
		r := replicas[0]
		var plugins []*api.AdmissionPlugin
		for _, name := range []string{"a", "b", "c", "d"} {
			plugins = append(plugins, r.pure(name, plugintest.Allow()))
		}
		one, other := r.apart(plugins...), replicas[1].apart(plugins...)
		r.learn(one, completePod)
		split := []step{one[0], other[1], one[2], other[3]}
		admit(split, completePod)
		equal(t, r.story(), "a:allowed b:discarded(early) d:discarded(early) | c:allowed(early)")
		r.learn(split, completePod)
		replicas[1].settled()
		admit(split, completePod)
		equal(t, r.story(), "a:allowed | c:allowed(early)")
		equal(t, replicas[1].story(), "b:allowed | d:allowed(early)")

		r.learn(one, completePod)
		admit(one, completePod)
		equal(t, r.story(), "a:allowed | b:allowed(early) | c:allowed(early) | d:allowed(early)")
	})
}

func TestWorkloadsAreToldApart(t *testing.T) {
	withFakeTime(t, func(t *testing.T, r *rig) {
		onlyForDB := onObject(func(object gjson.Result) webhook.Response {
			if object.Get("metadata.labels.app").Str != "db" {
				return webhook.Allow()
			}
			return webhook.Patch(webhook.Op{Op: "add", Path: "/spec/hostname", Value: "db"})
		})
		steps := r.apart(r.pure("a", onlyForDB), r.pure("b", plugintest.Allow()), r.pure("c", plugintest.Allow()))
		db := strings.Replace(completePod, `"app":"web"`, `"app":"db"`, 1)
		for range 20 {
			admit(steps, completePod)
			admit(steps, db)
			r.settled()
		}
		admit(steps, db)
		equal(t, r.story(), "a:changed | b:allowed(early) | c:allowed(early)")
		admit(steps, completePod)
		equal(t, r.story(), "a:allowed | b:allowed(early) | c:allowed(early)")
	})
}

func TestABurstOfIdenticalRequestsGetsNoExtraCalls(t *testing.T) {
	withFakeTime(t, func(t *testing.T, r *rig) {
		steps := r.apart(
			r.pure("a", slow(plugintest.Allow()), ifNeeded), r.pure("b", slow(plugintest.Allow())),
			r.pure("c", slow(labelOnce("c"))), r.pure("d", slow(plugintest.Allow())),
		)
		r.learn(steps, completePod)
		var burst sync.WaitGroup
		for i := range 30 {
			burst.Go(func() {
				time.Sleep(time.Duration(i) * 7 * time.Millisecond)
				admit(steps, completePod)
			})
		}
		burst.Wait()
		equal(t, strings.Count(r.story(), "(early)"), 4*30)
		for name, calls := range map[string]int{"a": 60, "b": 30, "c": 30, "d": 30} {
			equal(t, len(r.Calls(name)), calls)
		}
	})
}

// silentNamespaces is an apiserver that does not answer, for a replica that has not seen the namespace.
type silentNamespaces struct{}

func (silentNamespaces) Labels(ctx context.Context, name string, _ bool) (map[string]string, error) {
	<-ctx.Done()
	return nil, fmt.Errorf("%s: %w", name, ctx.Err())
}

func TestAGuessDoesNotWaitForTheApiserver(t *testing.T) {
	r := newRigIn(t, routing.Environment{Namespace: "usher-system", Namespaces: silentNamespaces{}})
	inTeams := func(s *api.Spec) { s.NamespaceSelector = s.ObjectSelector }
	steps := r.apart(r.pure("a", plugintest.Allow()), r.pure("b", plugintest.Allow(), plugintest.Labelled("app", "web"), inTeams))
	equal(t, admit(steps, completePod).Refusal, "")
}
