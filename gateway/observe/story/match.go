package story

import (
	"slices"
	"strings"

	"github.com/usher-gateway/usher/gateway/observe/decision"
)

// MatchesReview reports whether one review passes all filters, apart from those for time.
func (q *Query) MatchesReview(r *decision.Record) bool {
	return q.about(r, false) && q.hasResult(r.Result) && q.hasCall(r) && (!q.Slow || r.Duration >= decision.Slow)
}

// matches reports whether a story passes all filters, apart from those for time.
func (q *Query) matches(s *Story) bool {
	about := slices.ContainsFunc(s.Reviews, func(r *decision.Record) bool { return q.about(r, false) })
	return about && q.hasResult(s.Result) && slices.ContainsFunc(s.Reviews, q.hasCall) && (!q.Slow || s.Slow)
}

// leads reports whether a review is a lead: one that can be in a story that matches. Every such story has a lead.
// The filters may be met by different reviews, so of those for what happened only the strictest counts here.
func (q *Query) leads(r *decision.Record) bool {
	switch {
	case q.onlyRefusals():
		return q.hasResult(r.Result) && q.about(r, true)
	case q.Slow:
		return r.Duration >= decision.Slow && q.about(r, true)
	case q.Plugin != "" || q.Outcome != "":
		return q.hasCall(r) && q.about(r, true)
	case len(q.Results) > 0:
		return q.hasResult(r.Result) && q.about(r, true)
	default:
		return q.about(r, false)
	}
}

func (q *Query) onlyRefusals() bool {
	return len(q.Results) > 0 && !q.hasResult(decision.ResultAllowed) && !q.hasResult(decision.ResultChanged)
}

func (q *Query) hasResult(result decision.Result) bool {
	return len(q.Results) == 0 || slices.Contains(q.Results, result)
}

// hasCall also holds for a plugin that an override has switched off.
func (q *Query) hasCall(r *decision.Record) bool {
	overridden := func(o decision.Override) bool { return is(q.Plugin, o.Plugin) }
	if q.Outcome == "" && slices.ContainsFunc(r.Overrides, overridden) {
		return true
	}
	return q.Plugin == "" && q.Outcome == "" || slices.ContainsFunc(r.Calls, func(c *decision.Call) bool {
		return is(q.Plugin, c.Plugin) && is(string(q.Outcome), string(c.Outcome))
	})
}

func is(filter, value string) bool { return filter == "" || strings.EqualFold(filter, value) }

// about applies the filters for who did what to which object. If lenient is true, a review that knows only the
// object's generateName passes for any name that can be made of that.
func (q *Query) about(r *decision.Record, lenient bool) bool {
	switch {
	case q.Namespace != "" && q.Namespace != r.Namespace, q.User != "" && q.User != r.User:
		return false
	case q.DryRun != nil && *q.DryRun != r.DryRun:
		return false
	}
	prefix, unnamed := strings.CutSuffix(r.Name, "*")
	mayBe := func(name string) bool { return lenient && unnamed && strings.Contains(name, generated(prefix)) }
	named := q.hasName(r.Name) || mayBe(q.Name)
	if isObject := named && isKind(q.Kind, r); !isObject && (!q.Owned || !controls(q.Kind, q.Name, r.Owner)) {
		return false
	}
	if q.Text == "" {
		return true
	}
	fields := []string{r.Kind, r.Resource, r.Namespace + "/" + r.Name, r.User, r.Operation, r.UID, r.TraceID}
	searched := strings.ToLower(strings.Join(fields, "\n"))
	for word := range strings.FieldsSeq(strings.ToLower(q.Text)) {
		if !strings.Contains(searched, word) && !mayBe(word) {
			return false
		}
	}
	return true
}

func (q *Query) hasName(name string) bool {
	prefix, open := strings.CutSuffix(q.Name, "*")
	return q.Name == "" || q.Name == name || open && strings.HasPrefix(name, prefix)
}

// generated returns the start of the names that the apiserver makes of a generateName.
func generated(generateName string) string {
	const longest = 58
	return generateName[:min(len(generateName), longest)]
}
