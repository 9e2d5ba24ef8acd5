package cases

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/usher-gateway/usher/gateway/admin/explain"
	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// trial is a case with what the plugins have made of its request.
type trial struct {
	c           *Case
	table       *routing.Table
	explanation *explain.Explanation
	// calls has the last call to each plugin. One that fails or denies is always the last.
	calls map[string]*decision.Call
	// denials and skips are by plugin: its message, and why it was not called.
	denials, skips map[string]string
}

func newTrial(c *Case, table *routing.Table, e *explain.Explanation, denial func(plugin string) string) *trial {
	t := &trial{
		c: c, table: table, explanation: e,
		calls: map[string]*decision.Call{}, denials: map[string]string{}, skips: map[string]string{},
	}
	for _, phase := range e.Phases {
		for _, call := range phase.Calls {
			t.calls[call.Plugin] = call
			if call.Outcome == decision.Denied {
				t.denials[call.Plugin] = denial(call.Plugin)
			}
		}
		for _, skip := range phase.NotCalled {
			t.skips[skip.Plugin] = skip.Reason
		}
	}
	return t
}

// judge compares nothing unless the verdict is known. It records only for a case that is otherwise right.
func (t *trial) judge(record bool) (Outcome, []string) {
	if doubts := t.doubts(); len(doubts) > 0 {
		return InError, doubts
	}
	problems := slices.Concat(t.checkVerdict(), t.checkCalls(), t.checkWarnings())
	expect := t.c.expect
	if t.explanation.Allowed && (expect.object != nil || expect.unchanged) {
		outcome, details := t.judgeObject(record && len(problems) == 0)
		if outcome == Recorded {
			return outcome, details
		}
		problems = append(problems, details...)
	}
	if len(problems) > 0 {
		return Failed, problems
	}
	return Passed, nil
}

// doubts are the reasons why a cluster's verdict is not known.
func (t *trial) doubts() (doubts []string) {
	for _, name := range slices.Sorted(maps.Keys(t.calls)) {
		if doubt := t.doubt(t.calls[name]); doubt != "" {
			doubts = append(doubts, name+": "+doubt)
		}
	}
	for _, name := range t.explanation.Unconverted {
		doubts = append(doubts, name+": it wants another version of this kind, and only a cluster can convert "+
			"the object; write the object in that version")
	}
	if err := explain.WellTyped(t.explanation.Object); err != nil {
		doubts = append(doubts, "a mutator has left an object that an apiserver would refuse: "+err.Error())
	}
	if len(doubts) == 0 && !t.explanation.Allowed && len(t.denials) == 0 {
		doubts = append(doubts, "the request was refused, but by no plugin: "+t.explanation.Status.Message)
	}
	return doubts
}

func (t *trial) doubt(call *decision.Call) string {
	answered := slices.Contains([]decision.Outcome{decision.Allowed, decision.Changed, decision.Denied}, call.Outcome)
	_, assumed := t.c.assumed[call.Plugin]
	switch {
	case call.Cause == review.Certificate:
		return call.Detail + " (for a test, --ca-file names the CA, and http:// will do on loopback)"
	case call.Cause != "" && call.Message != "":
		return fmt.Sprintf("%s: %q", call.Detail, call.Message)
	case call.Cause != "" || !answered:
		return cmp.Or(call.Detail, "it gave no answer")
	case call.Code >= http.StatusInternalServerError && t.c.expect.denials[call.Plugin] == "":
		return fmt.Sprintf("it reports a failure of its own, with code %d: %q; "+
			"if that is how it denies, give the text in deniedBy", call.Code, call.Message)
	case t.table.Plugin(call.Plugin).UsesAuthorizer && !assumed:
		return fmt.Sprintf("only a cluster can check its matchConditions, as for those that ask the authorizer; "+
			"say whether they hold for this case, with assumeConditions: {%s: true} or false", call.Plugin)
	}
	return ""
}

func (t *trial) checkVerdict() (problems []string) {
	expected := t.c.expect.denials
	for _, name := range slices.Sorted(maps.Keys(expected)) {
		text, denies := t.denials[name]
		switch {
		case t.calls[name] == nil:
			problems = append(problems, name+" should deny it, but was not called, as "+t.whyNotCalled(name))
		case !denies:
			problems = append(problems, name+" should deny it, but allows it")
		case !strings.Contains(text, expected[name]):
			problems = append(problems, fmt.Sprintf("%s denies it, but in other words\nexpected: %q\ngot:      %q",
				name, expected[name], clip(text)))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.denials)) {
		if _, should := expected[name]; !should {
			problems = append(problems, fmt.Sprintf("%s should not deny it, but says: %q", name, clip(t.denials[name])))
		}
	}
	return problems
}

func (t *trial) checkCalls() (problems []string) {
	expect := t.c.expect
	for _, name := range expect.called {
		if t.calls[name] == nil {
			problems = append(problems, name+" should be called, but was not, as "+t.whyNotCalled(name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.calls)) {
		if routing.AnyFits(expect.notCalled, name) {
			problems = append(problems, name+" should not be called, but was")
		}
	}
	if len(t.calls)+len(expect.called)+len(expect.notCalled)+len(expect.denials) > 0 {
		return problems
	}
	lines := []string{`no plugin was called; if that is meant, expect notCalled: ["*"]`}
	for _, name := range slices.Sorted(maps.Keys(t.skips)) {
		lines = append(lines, name+": "+t.skips[name])
	}
	if len(t.skips) == 0 {
		e := t.explanation
		lines = append(lines, fmt.Sprintf("no plugin's kinds or rules cover the %s of a %s", e.Operation, e.Kind))
	}
	return []string{strings.Join(lines, "\n")}
}

func (t *trial) whyNotCalled(name string) string {
	p := t.table.Plugin(name)
	switch {
	case p == nil:
		return "the case assumes that its conditions do not hold"
	case p.Spec.Type == api.Validating && len(t.explanation.Phases) == 1:
		return "a mutator refused the request before its turn"
	}
	return cmp.Or(t.skips[name], string(routing.SkipRules))
}

// checkWarnings wants a warning for each expected text, and an expected text in each warning.
func (t *trial) checkWarnings() (problems []string) {
	expected, got := t.c.expect.warnings, t.explanation.Warnings
	if expected == nil {
		return nil
	}
	fits := func(warning, text string) bool { return strings.Contains(warning, strings.TrimSpace(text)) }
	for _, text := range expected {
		if !slices.ContainsFunc(got, func(warning string) bool { return fits(warning, text) }) {
			problems = append(problems, fmt.Sprintf("no warning has the text %q", text))
		}
	}
	for _, warning := range got {
		if !slices.ContainsFunc(expected, func(text string) bool { return fits(warning, text) }) {
			problems = append(problems, fmt.Sprintf("this warning is not expected: %q", clip(warning)))
		}
	}
	return problems
}

// maxShown is how many bytes of a plugin's message, or of a diff, a result shows.
const maxShown = 16 << 10

func clip(text string) string { return review.Clip(text, maxShown) }
