package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/gateway/observe/story"
	"github.com/usher-gateway/usher/plugins/api"
)

// printText prints stories with the newest last: in full for one object, and else as rows. The first call is initial.
func (o *decisionsOptions) printText(out io.Writer, stories []*story.Story, initial bool) {
	if o.query.Name != "" {
		for _, s := range slices.Backward(stories) {
			if !initial {
				fmt.Fprintln(out)
			}
			printStory(out, s)
			initial = false
		}
		return
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if initial && len(stories) > 0 {
		fmt.Fprintln(table, "TIME\tRESULT\tOPERATION\tKIND\tOBJECT\tUSER\tTOOK\tPLUGINS")
	}
	for _, s := range slices.Backward(stories) {
		cells := []string{
			s.Time.Local().Format(time.DateTime), string(s.Result), operationOf(s), kindOf(s), objectOf(s), s.User,
			brief(s.Duration), summary(s),
		}
		for i, cell := range cells {
			cells[i] = cmp.Or(oneLine(cell), "-")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush()
}

func brief(d time.Duration) string {
	if d >= 100*time.Millisecond {
		return d.Round(time.Millisecond).String()
	}
	return fmt.Sprintf("%.1fms", d.Seconds()*1000)
}

func operationOf(s *story.Story) string {
	if s.DryRun {
		return s.Operation + " (dry run)"
	}
	if s.Reviews[0].Phase == api.Conversion {
		return "CONVERT"
	}
	return s.Operation
}

// kindOf is the kind without its version, or the resource for a subresource.
func kindOf(s *story.Story) string {
	if strings.Contains(s.Resource, "/") {
		return s.Resource
	}
	return s.Kind[strings.LastIndex(s.Kind, " ")+1:]
}

func objectOf(s *story.Story) string {
	if s.Namespace == "" || s.Resource == "namespaces" {
		return s.Name
	}
	return s.Namespace + "/" + s.Name
}

// summary names the plugins that did more than allow, as in "denied: a,b; changed: c".
func summary(s *story.Story) string {
	plugins := map[string][]string{}
	for _, c := range callsOf(s, func(*decision.Record) bool { return true }) {
		if verb := verbOf(c); !slices.Contains(plugins[verb], c.Plugin) {
			plugins[verb] = append(plugins[verb], c.Plugin)
		}
	}
	for _, review := range s.Reviews {
		for _, o := range review.Overrides {
			if !slices.Contains(plugins["overridden"], o.Plugin) {
				plugins["overridden"] = append(plugins["overridden"], o.Plugin)
			}
		}
	}
	var parts []string
	for _, verb := range []string{"denied", "failed", "failed-open", "would deny", "changed", "running", "overridden"} {
		if len(plugins[verb]) > 0 {
			parts = append(parts, verb+": "+strings.Join(plugins[verb], ","))
		}
	}
	if endsUnvalidated(s) {
		parts = append(parts, "not validated")
	}
	if s.Incomplete {
		parts = append(parts, "incomplete")
	}
	return strings.Join(parts, "; ")
}

// verbOf is a call's outcome, in other words if the plugin's mode keeps that from counting.
func verbOf(c *decision.Call) string {
	switch {
	case c.Mode != api.Enforce && c.Outcome == decision.Denied:
		return "would deny"
	case c.Mode != api.Enforce && c.Outcome == decision.Changed:
		return "would change"
	default:
		return string(c.Outcome)
	}
}

// callsOf returns the calls that count in some of a story's reviews. One that completed a refusal counts only if the
// plugin's own entry has no call, and the plugin denied.
func callsOf(s *story.Story, wanted func(*decision.Record) bool) (calls []*decision.Call) {
	var completing []*decision.Call
	for _, review := range s.Reviews {
		for _, c := range review.Calls {
			switch {
			case !wanted(review) || c.Outcome == decision.Discarded:
			case c.Invocation != decision.Completing:
				calls = append(calls, c)
			case c.Outcome == decision.Denied:
				completing = append(completing, c)
			}
		}
	}
	for _, c := range completing {
		if !slices.ContainsFunc(calls, func(other *decision.Call) bool { return other.Plugin == c.Plugin }) {
			calls = append(calls, c)
		}
	}
	return calls
}
