//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/usher-gateway/usher/plugins/api"
)

// This file compares what a request did natively (want) and behind usher (got), in the differential test.

func (sc scenario) compare(r apiRequest, want, got outcome, seen tally) error {
	seen[fmt.Sprintf("%s, %dxx", r.method, want.code/100)]++
	if want.code == 0 || got.code == 0 || (want.code < 400) != (got.code < 400) {
		return errors.New("the verdict differs")
	}
	// The margin is wide, so that only a cost which grows faster than the patch can pass it.
	if r.large() && got.took > 3*time.Second+10*want.took {
		return fmt.Errorf("a large patch took %s natively, and %s behind usher", want.took, got.took)
	}
	if want.code < 400 {
		if diff := difference(general(want.body.Raw), general(got.body.Raw)); diff != "" {
			return fmt.Errorf("the stored object differs (-native +usher):\n%s", diff)
		}
		if strings.Count(want.body.Get("metadata.annotations").Raw, r.user) > 1 {
			seen["changed by several mutators"]++
		}
	} else if err := sc.compareRefusals(want, got, seen); err != nil {
		return err
	}
	if !slices.Equal(want.warnings, got.warnings) {
		return fmt.Errorf("the warnings differ: %q and %q", want.warnings, got.warnings)
	}
	for _, p := range sc.plugins {
		if hasCondition(p, notDryRun) && slices.ContainsFunc(got.saw[p.Name], isDryRun) {
			return fmt.Errorf("%s has the condition %s, and got a dry run", p.Name, notDryRun)
		}
		if err := sc.compareCalls(p, want.saw[p.Name], got.saw[p.Name], want.code >= 400, seen); err != nil {
			return fmt.Errorf("%s: %w", p.Name, err)
		}
	}
	return nil
}

func isDryRun(review gjson.Result) bool { return review.Get("request.dryRun").Bool() }

var nativeName = regexp.MustCompile(`webhook "(p\d+)\.native\.test"`)

// completable reports whether another entry can ask a validator for its denial. usher cannot evaluate authorizer,
// must not send a dry run to a plugin that wants none, and cannot tell 1.0 from 1 in a review.
func completable(p *api.AdmissionPlugin) bool {
	return !hasCondition(p, notDryRun) && !conditionMentions(p, "authorizer") && !conditionMentions(p, "spec.ratio")
}

// compareRefusals allows for the apiserver showing whichever refusal came first.
func (sc scenario) compareRefusals(want, got outcome, seen tally) error {
	var denials []string
	refusers, versions := 0, map[string]bool{}
	for _, p := range sc.plugins {
		if p.Spec.Type != api.Validating {
			continue
		}
		if t, up := sc.tempers[p.Name]; !up {
			refusers++
		} else if calls := want.saw[p.Name]; len(calls) > 0 {
			what, _ := t.answer(calls[0])
			if what != "allow" {
				refusers++
			}
			if what == "deny" && completable(p) && !sc.places[p.Name].staysNative() {
				denials = append(denials, "denied by "+p.Name)
			}
			versions[calls[0].Get("request.kind").Raw] = true
		}
	}
	wantText, gotText := want.body.Get("message").Str, got.body.Get("message").Str
	if refusers > 1 {
		if len(denials) > 1 {
			seen["several denials"]++
		}
		// A plugin that wants another version than the denying entry is a known gap in the Status.
		missing := slices.IndexFunc(denials, func(text string) bool { return !strings.Contains(gotText, text) })
		shown := nativeName.FindStringSubmatch(gotText)
		fromUsher := shown == nil || !sc.places[shown[1]].staysNative()
		if missing >= 0 && len(versions) == 1 && fromUsher {
			return fmt.Errorf("the Status lacks %q", denials[missing])
		}
		return sc.compareCodes(want, got, seen)
	}
	if want.statusCode() != got.statusCode() {
		return errors.New("the code or reason differs")
	}
	name := nativeName.FindStringSubmatch(wantText)
	if name != nil && sc.places[name[1]].isWebhook() {
		return sc.compareLoneWebhook(name[1], want, got, seen)
	}
	if name != nil && !strings.Contains(gotText, `plugin "`+name[1]+`"`) {
		return fmt.Errorf("the Status does not name %s", name[1])
	}
	if _, text, denied := strings.Cut(wantText, "denied the request: "); denied {
		seen["one denial"]++
		if !strings.Contains(gotText, text) {
			return errors.New("the denial's text is missing")
		}
	} else if want.code == http.StatusInternalServerError {
		seen["refused for a failure"]++
	}
	return nil
}

// compareLoneWebhook checks a refusal by one webhook that is adopted or has stayed native.
func (sc scenario) compareLoneWebhook(name string, want, got outcome, seen tally) error {
	if !strings.Contains(want.body.Get("message").Str, "denied the request") {
		if !strings.Contains(got.body.Get("message").Str, `webhook "`+name+`.native.test"`) {
			return fmt.Errorf("the Status does not name %s", name)
		}
		return nil
	}
	if diff := difference(want.body.Raw, got.body.Raw); diff != "" {
		return fmt.Errorf("the Status of a lone denial differs (-native +usher):\n%s", diff)
	}
	if sc.places[name].adopted {
		seen[sameLoneDenial]++
	}
	return nil
}

// compareCalls wants every native review behind usher too, and no others than the known extras.
func (sc scenario) compareCalls(p *api.AdmissionPlugin, want, got []gjson.Result, refused bool, seen tally) error {
	at := sc.places[p.Name]
	early := p.Spec.Type == api.Mutating && p.Spec.SideEffectFree() && !at.staysNative() && (at.adopted || !p.Spec.Isolate)
	view := func(review gjson.Result) string {
		raw := review.Raw
		if early && !at.adopted && p.Spec.Reads != nil { // It is promised only what it reads.
			raw, _ = sjson.Set(raw, "request.object", review.Get("request.object.metadata.labels").Value())
		}
		return general(raw)
	}
	extra := slices.Clone(got)
	for i, review := range want {
		wanted := view(review)
		j := slices.IndexFunc(extra, func(other gjson.Result) bool { return sameJSON(wanted, view(other)) })
		if j < 0 && len(extra) > 0 {
			return fmt.Errorf("call %d differs (-native +usher):\n%s", i, difference(wanted, view(extra[len(extra)-1])))
		} else if j < 0 {
			return fmt.Errorf("%d calls natively, and %d behind usher", len(want), len(got))
		}
		extra = slices.Delete(extra, j, j+1)
		if review.Get("request.kind").Raw != review.Get("request.requestKind").Raw {
			seen["converted for a plugin"]++
		}
	}
	if len(want) > 1 && p.Spec.Type == api.Mutating {
		seen["second round"]++
	}
	onlyDryRuns := !slices.ContainsFunc(extra, func(review gjson.Result) bool { return !isDryRun(review) })
	switch {
	case len(extra) == 0:
	case early && len(extra) <= len(sc.plugins): // Each mutator's change can waste one.
		seen["an early call was wasted"]++
	case refused && p.Spec.Type == api.Validating && onlyDryRuns && !at.staysNative():
		seen["a denial was completed"]++
	default:
		return fmt.Errorf("%d calls natively, and %d behind usher", len(want), len(got))
	}
	return nil
}

// general blanks what differs between any two clusters.
func general(raw string) string {
	for _, at := range []string{"", "request.object.", "request.oldObject."} {
		raw, _ = sjson.Delete(raw, at+"metadata.managedFields") // Their order goes by the clock.
	}
	for _, key := range []string{
		"uid", "resourceVersion", "time", "creationTimestamp", "deletionTimestamp", "lastTransitionTime",
	} {
		raw = blankAfter(raw, `"`+key+`":"`)
	}
	return blankAfter(raw, generatedSuffix)
}

// blankAfter removes the rest of each JSON string after a marker. A regular expression would be much slower.
func blankAfter(raw, marker string) string {
	parts := strings.Split(raw, marker)
	for i := 1; i < len(parts); i++ {
		parts[i] = parts[i][max(strings.IndexByte(parts[i], '"'), 0):]
	}
	return strings.Join(parts, marker)
}

// sameJSON ignores the order of keys. It compares numbers by their spelling.
func sameJSON(a, b string) bool { return a == b || reflect.DeepEqual(decoded(a), decoded(b)) }

func difference(a, b string) string {
	if sameJSON(a, b) {
		return ""
	}
	return fmt.Sprintf("%.4000s", cmp.Diff(decoded(a), decoded(b)))
}

func decoded(raw string) (value any) {
	decoder := json.NewDecoder(strings.NewReader(raw))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return raw
	}
	return value
}
