package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/usher-gateway/usher/gateway"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/manifest"
	"github.com/usher-gateway/usher/plugins/plugintest"
	"github.com/usher-gateway/usher/routing"
)

const someday = "2999-01-01T00:00:00Z"

// override makes these the gateway's overrides, which are named o1, o2 and so on. The last is the newest.
func (r *rig) override(specs ...string) {
	r.t.Helper()
	var all []*routing.Override
	for i, spec := range specs {
		if !strings.Contains(spec, "expires") {
			spec += ", expires: " + someday
		}
		docs, err := manifest.Parse("override", fmt.Appendf(nil,
			"apiVersion: usher.internal/v1alpha1\nkind: PluginOverride\nmetadata: {name: o%d}\nspec: {%s}", i+1, spec))
		if err != nil {
			r.t.Fatal(err)
		}
		object, invalid := docs[0].Override()
		if len(invalid) > 0 {
			r.t.Fatal(invalid)
		}
		all = append(all, routing.NewOverride(object, api.FromFile, nil))
	}
	r.registry.Table().Environment.Overrides.SetFromFiles(all)
}

func overridable() routing.Environment { return routing.Environment{Overrides: new(routing.Overrides)} }

func TestAnOverrideLetsOnlyItsRequestsThrough(t *testing.T) {
	r := newRigIn(t, overridable())
	r.set(r.Validator("guard", plugintest.Deny("no")), r.Validator("other", plugintest.Allow()))
	for mode, calls := range map[string]string{
		"Warn": "guard:denied other:allowed", "Shadow": "guard:denied other:allowed", "Off": "other:allowed",
	} {
		r.override(`plugins: [gu*], namespaces: [sh*], users: [dev], reason: private, mode: "` + mode + `"`)
		a := r.send(r.entry("guard", "other"), reviewOf(barePod))
		a.allowed()
		equal(t, a.calls(), calls)
		warnings := strings.Join(a.Warnings, "\n")
		contains(t, warnings, `plugin "guard" was not enforced: the override "o1" sets mode `+mode+" until "+someday)
		equal(t, strings.Contains(warnings, "private"), false)
		equal(t, a.AuditAnnotations["overrides"], "guard="+mode+":o1")
		equal(t, fmt.Sprint(a.record.Overrides), "[guard="+mode+":o1]")

		r.validate(barePod, "request.namespace", `"bank"`).refused(403, "no")
		refused := r.validate(barePod, "request.userInfo.username", `"eve"`).refused(403, "no")
		equal(t, len(refused.Warnings)+len(refused.record.Overrides), 0)
	}
}

func TestAnOverrideThatMakesNoDifferenceWarnsNobody(t *testing.T) {
	r := newRigIn(t, overridable())
	r.set(r.Validator("happy", plugintest.Allow()), r.Validator("elsewhere", plugintest.Deny("no"), plugintest.Labelled("a", "b")))
	r.override(`plugins: ["*"], mode: Warn`)
	a := r.validate(barePod)
	equal(t, len(a.Warnings), 0)
	equal(t, fmt.Sprint(a.record.Overrides), "[happy=Warn:o1]")
}

func TestABreakGlassPassesABrokenPlugin(t *testing.T) {
	r := newRigIn(t, overridable())
	invalid := r.Mutator("invalid", plugintest.Allow(), plugintest.Timeout(99))
	r.set(r.Mutator("down", plugintest.Raw(http.StatusBadGateway, "")), invalid, r.Mutator("stamp", plugintest.Label("a", "b")))
	r.mutate(barePod).refused(500)
	for _, mode := range []string{"Warn", "Shadow", "Off"} {
		r.override(`plugins: [down, invalid], mode: "` + mode + `"`)
		a := r.mutate(barePod)
		equal(t, a.allowed().Get("metadata.labels.a").Str, "b")
		contains(t, strings.Join(a.Warnings, "\n"), `plugin "down" was not enforced`, `plugin "invalid" was not enforced`)
	}
}

func TestACanaryEnforcesByThePluginsOwnFailurePolicy(t *testing.T) {
	r := newRigIn(t, overridable())
	down := plugintest.Raw(http.StatusBadGateway, "")
	r.set(r.Mutator("stamp", plugintest.Label("a", "b"), mode(api.Shadow)),
		r.Validator("new", plugintest.Deny("not here"), mode(api.Warn)),
		r.Validator("closed", down, mode(api.Warn)), r.Validator("open", down, mode(api.Warn), plugintest.Ignore))
	r.override(`plugins: ["*"], mode: Enforce, namespaces: [shop]`)

	equal(t, r.mutate(barePod).allowed().Get("metadata.labels.a").Str, "b")
	equal(t, r.Calls("stamp")[0].Get("request.dryRun").Bool(), false)
	a := r.send(r.entry("new"), reviewOf(barePod)).refused(403, "not here")
	contains(t, strings.Join(a.Warnings, "\n"), `plugin "new" is enforced here: the override "o1"`)
	r.override(`plugins: [closed, open], mode: Enforce, namespaces: [shop]`)
	r.send(r.entry("closed"), reviewOf(barePod)).refused(500)
	r.override(`plugins: [open], mode: Enforce, namespaces: [shop]`)
	r.send(r.entry("open"), reviewOf(barePod)).allowed()

	r.override(`plugins: ["*"], mode: Enforce, namespaces: [shop]`)
	r.validate(barePod, "request.namespace", `"bank"`).allowed()
	equal(t, r.mutate(barePod, "request.namespace", `"bank"`).allowed().Get("metadata.labels").Exists(), false)
}

// The entry of a Warn plugin ignores an HTTP error, so usher's own refusal must be a denial where a canary holds.
func TestACanaryIsNotSkippedByALargeReview(t *testing.T) {
	r := newRigIn(t, overridable())
	r.set(r.Validator("new", plugintest.Deny("no"), mode(api.Warn)))
	r.override(`plugins: [new], mode: Enforce, namespaces: [shop]`)
	large := `{"padding":"` + strings.Repeat("x", gateway.MaxAdmissionBytes) + `"}`
	r.send(r.entry("new"), reviewOf(large)).refused(http.StatusRequestEntityTooLarge)
	code, _ := r.post(r.entry("new"), strings.NewReader(reviewOf(large, "request.namespace", `"bank"`)))
	equal(t, code, http.StatusRequestEntityTooLarge)
}

func TestCompletionFollowsTheOverrides(t *testing.T) {
	r := newRigIn(t, overridable())
	r.set(r.Validator("a", plugintest.Deny("by a")), r.Validator("excused", plugintest.Deny("by excused")),
		r.Validator("canary", plugintest.Deny("by canary"), mode(api.Warn)))
	r.override(`plugins: [excused], mode: "Off"`, `plugins: [canary], mode: Enforce`)
	a := r.send(r.entry("a"), reviewOf(barePod)).refused(403, "by a", "by canary")
	equal(t, a.calls(), "a:denied canary:denied(completing)")
}

func TestAMutatorThatIsOffGetsNoEarlyCall(t *testing.T) {
	withReplicas(t, overridable(), 1, func(t *testing.T, replicas []*rig) {
		r := replicas[0]
		slow := plugintest.After(5*time.Millisecond, plugintest.Allow())
		r.set(r.Mutator("a", slow, plugintest.Pure), r.Mutator("b", slow, plugintest.Pure), r.Mutator("c", slow, plugintest.Pure))
		var a answer
		for range 20 {
			a = r.send(r.entry("a", "b", "c"), reviewOf(barePod))
		}
		equal(t, a.calls(), "a:allowed b:allowed(early) c:allowed(early)")
		r.override(`plugins: [b], mode: "Off"`)
		r.Drain()
		for range 20 {
			a = r.send(r.entry("a", "b", "c"), reviewOf(barePod))
		}
		equal(t, a.calls(), "a:allowed c:allowed(early)")
		equal(t, len(r.Calls("b")), 0)
	})
}

func TestTheNewestOverrideWinsUntilItEnds(t *testing.T) {
	withReplicas(t, overridable(), 1, func(_ *testing.T, replicas []*rig) {
		r := replicas[0]
		r.set(r.Validator("guard", plugintest.Deny("no"), mode(api.Warn)))
		end := time.Now().Add(time.Minute)
		r.override(`plugins: [guard], mode: Enforce`, `plugins: [guard], mode: "Off", expires: `+end.UTC().Format(time.RFC3339))
		time.Sleep(time.Until(end) - time.Millisecond)
		r.validate(barePod).allowed()
		time.Sleep(time.Until(end))
		r.validate(barePod).refused(403)
	})
}
