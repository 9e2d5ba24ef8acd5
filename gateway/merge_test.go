package gateway_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
)

const (
	// oddPatch is spelt as no encoder would spell it.
	oddPatch = `[ {"path":"/spec/hostname", "op":"add", "value":"h"},` +
		"\n" + `{"op":"copy","from":"/spec/hostname","path":"/spec/subdomain"} ]`
	idlePatch = `[{"op":"replace","path":"/metadata/name","value":"web"}]`
)

// chainOf makes a mutator for each patch, and one that sends no patch for each empty string.
func (r *rig) chainOf(patches ...string) []*api.AdmissionPlugin {
	var plugins []*api.AdmissionPlugin
	for i, patch := range patches {
		handler := plugintest.Allow()
		if patch != "" {
			handler = plugintest.Patch(patch)
		}
		plugins = append(plugins, r.Mutator(fmt.Sprint("m", i), handler))
	}
	return plugins
}

// defaultedPod is barePod with its defaults.
func defaultedPod(t *testing.T) string {
	t.Helper()
	r := newRig(t)
	r.set(r.chainOf(idlePatch, "")...).mutate(barePod)
	return r.Calls("m1")[0].Get("request.object").Raw
}

func TestALonePatchPassesThrough(t *testing.T) {
	for name, tc := range map[string]struct {
		object  string
		patches []string
		want    string
		result  decision.Result
	}{
		"alone":                  {barePod, []string{oddPatch}, oddPatch, decision.ResultChanged},
		"among silent mutators":  {barePod, []string{"", "[]", oddPatch, ""}, oddPatch, decision.ResultChanged},
		"before an idle patch":   {barePod, []string{oddPatch, idlePatch}, oddPatch, decision.ResultChanged},
		"after an idle patch":    {defaultedPod(t), []string{idlePatch, oddPatch}, oddPatch, decision.ResultChanged},
		"an idle patch":          {barePod, []string{"", idlePatch, idlePatch}, idlePatch, decision.ResultAllowed},
		"only the empty patches": {barePod, []string{"[]", "null"}, "", decision.ResultAllowed},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			a := r.set(r.chainOf(tc.patches...)...).mutate(tc.object)
			a.allowed()
			equal(t, string(a.Patch), tc.want)
			equal(t, a.record.Result, tc.result)
		})
	}
}

func TestAPatchThatReliesOnEarlierDefaultsBringsThemAlong(t *testing.T) {
	r := newRig(t)
	needsDefaults := `[{"op":"add","path":"/spec/securityContext/runAsUser","value":1}]`
	a := r.set(r.chainOf(idlePatch, needsDefaults)...).mutate(barePod)
	equal(t, a.allowed().Get("spec.securityContext.runAsUser").Int(), 1)
}

func TestAPatchOutsideItsWritesDoesNotPassThrough(t *testing.T) {
	r := newRig(t)
	r.set(
		r.Mutator("a", plugintest.Label("a", "1"), writes("/spec"), plugintest.Ignore),
		r.Mutator("b", plugintest.Patch(oddPatch), writes("/spec")),
	)
	equal(t, string(r.mutate(barePod).Patch), oddPatch)
}

func TestAnEarlyAnswerPassesThrough(t *testing.T) {
	r := newRig(t)
	r.set(r.pure("a", plugintest.Allow()), r.Mutator("b", plugintest.Patch(oddPatch), plugintest.Pure))
	r.mutate(barePod)
	a := r.mutate(barePod)
	equal(t, a.calls(), "a:allowed b:changed(early)")
	equal(t, string(a.Patch), oddPatch)
}

// Natively the apiserver would apply its defaults, which it does only after a patch.
func TestChangesThatCancelOutLeaveAnIdlePatch(t *testing.T) {
	r := newRig(t)
	r.set(r.chainOf(`[{"op":"add","path":"/spec/hostname","value":"h"}]`, `[{"op":"remove","path":"/spec/hostname"}]`)...)
	a := r.mutate(defaultedPod(t))
	a.allowed()
	equal(t, string(a.Patch), `[{"op":"test","path":"/kind","value":"Pod"}]`)
	equal(t, a.record.Result, decision.ResultAllowed)
}

func TestOneReplaceOfALongListStaysOneOperation(t *testing.T) {
	list := func(item string) string { return "[" + strings.Repeat(item+",", 19_999) + item + "]" }
	pod := strings.Replace(defaultedPod(t), `"image"`, `"args":`+list(`"old"`)+`,"image"`, 1)
	replace := `[{"op":"replace","path":"/spec/containers/0/args","value":` + list(`"new"`) + `}]`
	r := newRig(t)
	equal(t, string(r.set(r.chainOf(replace)...).mutate(pod).Patch) == replace, true)

	a := r.set(r.chainOf(replace, oddPatch)...).mutate(pod)
	if operations := gjson.GetBytes(a.Patch, "#").Int(); operations > 3 {
		t.Fatalf("the merged patch has %d operations, and the mutators' own have 3", operations)
	}
	equal(t, a.allowed().Get("[spec.subdomain,spec.containers.0.args.19999]").Raw, `["h","new"]`)
}
