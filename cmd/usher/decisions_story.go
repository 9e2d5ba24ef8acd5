package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/gateway/observe/story"
	"github.com/usher-gateway/usher/plugins/api"
)

// printStory tells one request.
func printStory(out io.Writer, s *story.Story) {
	result := strings.ToUpper(string(s.Result))
	if s.Code != 0 {
		result += fmt.Sprintf(" (%d)", s.Code)
	}
	fmt.Fprintln(out, oneLine(fmt.Sprintf("%s %s %s: %s", operationOf(s), kindOf(s), objectOf(s), result)))
	by := s.User
	if s.Owner != "" {
		by += " for " + s.Owner
	}
	fmt.Fprintf(out, "  %s, by %s (id %d)\n", s.Time.Local().Format(time.DateTime), oneLine(by), s.ID)

	for _, stage := range []struct {
		heading string
		phase   api.Type
		round   int
	}{
		{"Mutating", api.Mutating, 0},
		{"Mutating, second round", api.Mutating, 2},
		{"Validating", api.Validating, 0},
	} {
		calls := callsOf(s, func(r *decision.Record) bool { return r.Phase == stage.phase && r.Round == stage.round })
		if len(calls) > 0 {
			fmt.Fprintf(out, "  %s\n", stage.heading)
		}
		for _, c := range calls {
			printCall(out, c)
		}
	}
	for _, review := range s.Reviews {
		if review.Round < 2 {
			printOverrides(out, review)
		}
		if review.Error != "" {
			fmt.Fprintf(out, "  usher itself: %s\n", oneLine(review.Error))
		}
	}
	fmt.Fprintf(out, "  Time: %s\n", whereTimeWent(s))
	if endsUnvalidated(s) {
		fmt.Fprintln(out, "  No validator of usher's saw it. So the apiserver may have refused it afterwards, "+
			"which the client or the owner's events would say.")
	}
	if s.Incomplete {
		fmt.Fprintln(out, "  Incomplete: its other reviews are missing, or cannot be told from another request's.")
	}
}

func printOverrides(out io.Writer, review *decision.Record) {
	for _, o := range review.Overrides {
		until := ""
		if o.Expires != "" {
			until = " until " + o.Expires
		}
		fmt.Fprintf(out, "  The override %s gave %s the mode %s%s.\n", o.Override, o.Plugin, o.Mode, until)
	}
}

// endsUnvalidated reports whether the last that usher knows of a request is that a mutator let it pass.
func endsUnvalidated(s *story.Story) bool {
	return s.Code == 0 && s.Reviews[len(s.Reviews)-1].Phase == api.Mutating
}

func printCall(out io.Writer, c *decision.Call) {
	notes := []string{brief(c.Duration)}
	if c.Outcome == decision.Running {
		notes = nil
	}
	if c.Mode != api.Enforce {
		notes = append(notes, "mode "+string(c.Mode))
	}
	if c.Invocation == decision.Early {
		notes = append(notes, "called early")
	}
	if c.Invocation == decision.Second {
		notes = append(notes, "second round")
	}
	fmt.Fprintf(out, "    %s: %s (%s)\n", c.Plugin, verbOf(c), strings.Join(notes, ", "))

	lines := []string{c.Detail, c.Message}
	for _, change := range c.Changes {
		line := change.Text
		for _, o := range c.Overwrote {
			if o.Path == change.Path && o.Text == change.Text {
				line += ", overwriting " + o.Plugin
			}
		}
		lines = append(lines, line)
	}
	for _, warning := range c.Warnings {
		lines = append(lines, "Warning: "+warning)
	}
	for _, line := range append(lines, c.Withheld) {
		if line != "" {
			fmt.Fprintf(out, "      %s\n", strings.ReplaceAll(line, "\n", "\n        "))
		}
	}
}

// whereTimeWent divides a request's time among the plugins, usher, and whatever ran between the reviews.
func whereTimeWent(s *story.Story) string {
	var reviews, waits []interval
	var slowest *decision.Call
	for _, r := range s.Reviews {
		start := r.Time.Sub(s.Time)
		reviews = append(reviews, interval{start, start + r.Duration})
		for _, c := range r.Calls {
			if c.Mode == api.Shadow || c.Outcome == decision.Discarded {
				continue
			}
			waits = append(waits, interval{start + max(c.Start, 0), start + min(c.Start+c.Duration, r.Duration)})
			if slowest == nil || c.Duration > slowest.Duration {
				slowest = c
			}
		}
	}
	inReviews, waiting := covered(reviews), covered(waits)
	text := fmt.Sprintf("%s: %s waiting for plugins, %s in usher, %s in the apiserver and other webhooks",
		brief(s.Duration), brief(waiting), brief(inReviews-waiting), brief(s.Duration-inReviews))
	if slowest != nil {
		text += "; the slowest was " + slowest.Plugin
	}
	return text
}

// interval is counted from the start of a request.
type interval struct{ start, end time.Duration }

// covered is the time that is within any of the intervals.
func covered(intervals []interval) (total time.Duration) {
	slices.SortFunc(intervals, func(a, b interval) int { return cmp.Compare(a.start, b.start) })
	var countedUntil time.Duration
	for _, i := range intervals {
		total += max(i.end-max(i.start, countedUntil), 0)
		countedUntil = max(countedUntil, i.end)
	}
	return total
}
