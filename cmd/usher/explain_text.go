package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/usher-gateway/usher/gateway/admin/explain"
	"github.com/usher-gateway/usher/gateway/dispatch"
	"github.com/usher-gateway/usher/gateway/dispatch/patch"
	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
)

func printExplanations(out io.Writer, explanations []*explain.Explanation) {
	for i, e := range explanations {
		if i > 0 {
			fmt.Fprintln(out)
		}
		name := strings.TrimPrefix(e.Namespace+"/"+e.Name, "/")
		fmt.Fprintf(out, "%s %s %s (%s)\n", e.Operation, indent(e.Kind), indent(name), indent(e.Position))
		printPhases(out, e)
		if object, err := yaml.JSONToYAML(withoutSecrets(e.Object)); err == nil && e.Object != nil {
			fmt.Fprintf(out, "\nFinal object\n    %s\n", indent(strings.TrimSpace(string(object))))
		}
		fmt.Fprintln(out)
		for _, warning := range e.Warnings {
			fmt.Fprintln(out, "Warning:", indent(warning))
		}
		fmt.Fprintln(out, verdictLine(e))
		for _, note := range e.Notes {
			fmt.Fprintln(out, "  *", indent(note))
		}
	}
}

// withoutSecrets hides a Secret's values. Those that are stored would otherwise end up in the log of a CI job.
func withoutSecrets(object []byte) []byte {
	if gjson.GetBytes(object, "apiVersion").Str != "v1" || gjson.GetBytes(object, "kind").Str != "Secret" {
		return object
	}
	var secret map[string]any
	if err := json.Unmarshal(object, &secret); err != nil {
		return nil
	}
	const hidden = "(hidden)"
	for _, field := range []string{"data", "stringData"} {
		values, _ := secret[field].(map[string]any)
		for key := range values {
			values[key] = hidden
		}
	}
	unstructured.RemoveNestedField(secret, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	masked, _ := json.Marshal(secret) //nolint:errchkjson // It has just been decoded.
	return masked
}

func verdictLine(e *explain.Explanation) string {
	switch {
	case !e.Allowed:
		return fmt.Sprintf("REFUSED (%d): %s", e.Status.Code, indent(e.Status.Message))
	case e.Unchanged:
		return "UNCHANGED"
	}
	return "ALLOWED"
}

// printPhases prints the reviews of one phase under one heading, whichever entries they were for.
func printPhases(out io.Writer, e *explain.Explanation) {
	diffs := e.Diffs
	var heading api.Type
	for _, review := range e.Phases {
		if review.Phase != heading && len(review.Calls)+len(review.NotCalled) > 0 {
			heading = review.Phase
			fmt.Fprintf(out, "\n%s\n", heading)
		}
		diffs = printReview(out, review, diffs)
	}
	if len(e.NotCalled) > 0 {
		fmt.Fprintln(out, "\nNot called")
	}
	for _, skip := range e.NotCalled {
		fmt.Fprintf(out, "  %s: %s\n", skip.Plugin, indent(skip.Reason))
	}
	if e.OtherPlugins > 0 {
		fmt.Fprintf(out, "\nPlugins for other kinds or operations: %d\n", e.OtherPlugins)
	}
}

// printReview prints one review, and returns the diffs that it has not printed.
func printReview(out io.Writer, review *decision.Record, diffs []dispatch.Diff) []dispatch.Diff {
	for _, c := range review.Calls {
		if c.Invocation == decision.Completing && c.Outcome == decision.Allowed || c.Outcome == decision.Discarded {
			continue // It is an extra call that had no effect. The plugin's own entry has the one that counts.
		}
		notes := []string{c.Duration.Round(10 * time.Microsecond).String()}
		if c.Mode != api.Enforce {
			notes = append(notes, "mode "+string(c.Mode))
		}
		if c.Invocation == decision.Second || review.Round > 1 {
			notes = append(notes, "second round")
		}
		if c.Invocation == decision.Completing {
			notes = append(notes, "asked to complete another entry's denial")
		}
		fmt.Fprintf(out, "  %s: %s (%s)\n", c.Plugin, c.Outcome, strings.Join(notes, ", "))
		if text := strings.Trim(c.Detail+": "+c.Message, ": "); text != "" {
			fmt.Fprintf(out, "    %s\n", indent(text))
		}
		i := slices.IndexFunc(diffs, func(d dispatch.Diff) bool { return d.Plugin == c.Plugin })
		if i >= 0 && c.Outcome == decision.Changed {
			printChanges(out, diffs[i].Changes)
			diffs = slices.Delete(slices.Clone(diffs), i, i+1)
		} else {
			for _, change := range c.Changes {
				fmt.Fprintf(out, "    %s (%s)\n", indent(change.Text), indent(change.Path))
			}
		}
		for _, o := range c.Overwrote {
			fmt.Fprintf(out, "    overwrote %s at %s\n", o.Plugin, indent(o.Path))
		}
	}
	for _, skip := range review.NotCalled {
		fmt.Fprintf(out, "  %s: not called, as %s\n", skip.Plugin, skip.Reason)
	}
	printOverrides(out, review)
	return diffs
}

func printChanges(out io.Writer, changes patch.Changes) {
	for _, c := range changes {
		sign := map[string]string{"add": "+", "remove": "-"}[c.Op]
		fmt.Fprintf(out, "    %s %s\n", cmp.Or(sign, "~"), indent(strings.TrimSpace(c.Path+" "+string(c.Value))))
	}
}
