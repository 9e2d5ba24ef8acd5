package explain

import (
	"fmt"
	"slices"

	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/gateway/observe/story"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/entries"
)

// matcher holds what one dry run should have met, and compares its story with that.
type matcher struct {
	// forbidden says why the user may not know.
	forbidden error
	eject     *entries.Eject
	// candidates are the plugins whose rules cover the request. others counts the rest.
	candidates []candidate
	others     int
	// natives name the webhooks that match the request, and are not behind usher.
	natives []string
}

type candidate struct {
	plugin *routing.Plugin
	// reason is empty unless a selector does not match.
	reason routing.SkipReason
}

// absent are the candidates that a story, which may be nil, does not mention.
func (m *matcher) absent(s *story.Story) []candidate {
	mentioned := map[string]bool{}
	if s != nil {
		for _, review := range s.Reviews {
			for _, call := range review.Calls {
				mentioned[call.Plugin] = true
			}
			for _, skip := range review.NotCalled {
				mentioned[skip.Plugin] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(m.candidates), func(c candidate) bool { return mentioned[c.plugin.Name] })
}

// misses reports whether a plugin that matches is not in the story.
func (m *matcher) misses(s *story.Story) bool {
	return slices.ContainsFunc(m.absent(s), func(c candidate) bool { return c.reason == "" })
}

// account tells a dry run. The story may be nil. silent are the replicas whose records are missing.
func (m *matcher) account(run DryRun, s *story.Story, silent []string) Account {
	var a Account
	note := func(format string, args ...any) { a.Notes = append(a.Notes, fmt.Sprintf(format, args...)) }
	if m.forbidden != nil {
		if run.Allowed {
			note("The verdict is the apiserver's, but usher does not say which plugin did what: %v", m.forbidden)
		}
		return a
	}
	if s != nil {
		a.Story = new(*s)
		a.Story.Reviews = withoutOthers(s.Reviews)
	}
	certain := false
	switch {
	case m.eject != nil:
		note("usher was ejected by %s, so the apiserver calls the plugins directly.", m.eject.By())
	case len(silent) > 0:
		note("Calls may be missing here, because these replicas did not answer: %s.", listNames(silent))
	case s != nil && s.Incomplete:
		note("Calls may be missing here, because usher cannot tell them from those of a similar request.")
	case s == nil && !run.Allowed:
		note("usher has no review of this request, so it knows of no plugin that had a part in the refusal.")
	default:
		certain = true
	}
	if len(m.natives) > 0 {
		note("usher has no record of what these webhooks did, if they were called, because they are not behind it: %s.",
			listNames(m.natives))
	}
	if certain {
		a.OtherPlugins = m.others
		for _, c := range m.absent(s) {
			a.NotCalled = append(a.NotCalled, decision.Skip{Plugin: c.plugin.Name, Reason: c.whyAbsent(run.Allowed)})
		}
	}
	return a
}

func (c candidate) whyAbsent(allowed bool) string {
	var conditions []string
	for _, condition := range c.plugin.Spec.MatchConditions {
		conditions = append(conditions, condition.Name)
	}
	switch {
	case c.reason != "":
		return string(c.reason)
	case len(conditions) > 0 && allowed:
		return fmt.Sprintf("its matchConditions (%s) do not all hold", listNames(conditions))
	case len(conditions) > 0:
		return "its matchConditions do not all hold, or the request was refused before its turn"
	case !allowed:
		return "the request was refused before its turn"
	}
	return "the apiserver sent no review for it"
}

// withoutOthers returns copies of the reviews that do not list the plugins for other kinds or operations.
func withoutOthers(reviews []*decision.Record) []*decision.Record {
	copies := make([]*decision.Record, len(reviews))
	for i, review := range reviews {
		copies[i] = new(*review)
		copies[i].Unlisted = 0
		copies[i].NotCalled = slices.DeleteFunc(slices.Clone(review.NotCalled), func(skip decision.Skip) bool {
			return skip.Reason == string(routing.SkipRules)
		})
	}
	return copies
}
