//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/plugins/api"
)

// This file counts the features of the differential test. A feature counts only where
// the native side shows that it had an effect, not where it was merely generated.

const (
	sawGeneratedNamespace  = "a mutator saw a Namespace with no name yet, and the label of usher's namespace"
	sawHostileLabel        = "a plugin saw another object with the label of usher's namespace"
	deletedOrphan          = "an object whose namespace is gone was deleted, and a plugin saw it"
	sawNumberCondition     = "a condition on a number was true"
	sawWholeFloat          = "a condition on a number was true for a whole number that was spelt as a float"
	sawServiceAccountAlias = "a mutator saw serviceAccountName, filled in from its alias"
	sawGracePeriod         = "a mutator saw a negative grace period, corrected"
	sawPodResources        = "a mutator saw Pod-level resources"
	sawImageVolume         = "a mutator saw an image volume"
	followedRedirect       = "a redirect was followed: "
	readGzip               = "a reply came with gzip"
	appliedLargePatch      = "a large patch was applied: "
	sparedRealOnly         = "a validator that wants no dry runs was called, while another refused"
)

// The early calls are counted by usher, because the plugins cannot tell them from others.
const (
	earlyWithin  = "early calls within an entry counted"
	earlyAcross  = "early calls across entries counted"
	wastedWithin = "early calls within an entry were discarded"
	wastedAcross = "early calls across entries were discarded"
)

// addEarlyCalls adds all that a replica has made since it started.
func (seen tally) addEarlyCalls(t *testing.T, u *rig.Usher) {
	t.Helper()
	for line := range strings.Lines(direct{plainClient, t}.call("GET", u.MetricsURL+"/metrics", "").stdout) {
		labels, count, isEarly := strings.Cut(line, `turn="early"} `)
		if !isEarly {
			continue
		}
		counted, wasted := earlyWithin, wastedWithin
		if strings.Contains(labels, `held="true"`) {
			counted, wasted = earlyAcross, wastedAcross
		}
		if strings.Contains(labels, `outcome="discarded"`) {
			seen[wasted] += int(gjson.Parse(count).Int())
		} else {
			seen[counted] += int(gjson.Parse(count).Int())
		}
	}
}

func (sc scenario) countFeatures(r apiRequest, native outcome, seen tally) {
	found := map[string]bool{}
	for _, p := range sc.plugins {
		for _, review := range native.saw[p.Name] {
			for what, happened := range sc.featuresOfCall(p, review, r, native) {
				found[what] = found[what] || happened
			}
		}
	}
	for what, happened := range found {
		if happened {
			seen[what]++
		}
	}
}

func (sc scenario) featuresOfCall(
	p *api.AdmissionPlugin, review gjson.Result, r apiRequest, native outcome,
) map[string]bool {
	t, object := sc.tempers[p.Name], review.Get("request.object")
	mutator, kind := p.Spec.Type == api.Mutating, review.Get("request.kind.kind").Str
	hostile := object.Get(`metadata.labels.kubernetes\.io/metadata\.name`).Str == rig.Namespace
	number := conditionMentions(p, "spec.ratio") && object.Get("spec.ratio").Exists()
	spec := object.Get("spec")
	wholeFloat := strings.ContainsAny(r.ratio, ".eE") && !strings.ContainsAny(spec.Get("ratio").Raw, ".e")
	refuser := nativeName.FindStringSubmatch(native.body.Get("message").Str)
	anotherRefused := refuser != nil && refuser[1] != p.Name
	return map[string]bool{
		sawGeneratedNamespace:  mutator && hostile && kind == "Namespace",
		sawHostileLabel:        hostile && kind != "Namespace",
		deletedOrphan:          native.code == http.StatusOK && review.Get("request.namespace").Str == goneNamespace,
		sawNumberCondition:     number,
		sawWholeFloat:          number && wholeFloat,
		sawServiceAccountAlias: mutator && spec.Get("serviceAccountName").Exists(),
		sawGracePeriod:         mutator && spec.Get("terminationGracePeriodSeconds").Int() == 1,
		sawPodResources:        mutator && spec.Get("resources.limits").Exists(),
		sawImageVolume:         mutator && spec.Get("volumes.0.image").Exists(),
		reachedAdopted:         sc.places[p.Name].adopted,
		readGzip:               t.gzip,
		sparedRealOnly:         !mutator && hasCondition(p, notDryRun) && anotherRefused,

		fmt.Sprint(followedRedirect, t.redirect): t.redirect != 0,
		appliedLargePatch + r.largeShape():       r.large() && len(native.body.Raw) > 20_000,
	}
}
