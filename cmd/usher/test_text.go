package main

import (
	"fmt"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-gateway/usher/gateway/admin/cases"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

func printTestResult(out io.Writer, result cases.Result) {
	fmt.Fprintf(out, "%-5s %s (%s)\n", result.Outcome, oneLine(result.Case.Name), oneLine(result.Case.Position()))
	for _, detail := range result.Details {
		fmt.Fprintf(out, "      %s\n", strings.ReplaceAll(detail, "\n", "\n        "))
	}
}

// printTestSummary ends with the totals. leftOut counts the cases that a filter has left out.
func printTestSummary(out io.Writer, results []cases.Result, plugins []*routing.Plugin, leftOut int) {
	called, notes := sets.New[string](), sets.New[string]()
	for _, result := range results {
		called.Insert(result.Called...)
		notes.Insert(result.Notes...)
	}
	var unenforced, uncalled []string
	for _, p := range plugins {
		if !called.Has(p.Name) {
			uncalled = append(uncalled, p.Name)
		} else if p.Spec.Mode != api.Enforce {
			unenforced = append(unenforced, fmt.Sprintf("%s (%s)", p.Name, p.Spec.Mode))
		}
	}
	fmt.Fprintln(out)
	for _, note := range sets.List(notes) {
		fmt.Fprintln(out, oneLine(note))
	}
	if len(unenforced) > 0 {
		fmt.Fprintln(out, "Tested as if enforced:", oneLine(strings.Join(unenforced, ", ")))
	}
	// A failed call ends its request early, so then it is not known who else would be called.
	if len(uncalled) > 0 && leftOut == 0 && countOutcomes(results, cases.InError) == 0 {
		fmt.Fprintln(out, "No case calls:", oneLine(strings.Join(uncalled, ", ")))
	}
	totals := []string{fmt.Sprintf("%d passed", countOutcomes(results, cases.Passed))}
	add := func(n int, what string) {
		if n > 0 {
			totals = append(totals, fmt.Sprintf("%d %s", n, what))
		}
	}
	add(countOutcomes(results, cases.Recorded), "recorded")
	add(countOutcomes(results, cases.Failed), "failed")
	add(countOutcomes(results, cases.InError), "in error")
	add(leftOut, "left out by --run")
	fmt.Fprintf(out, "%s: %s\n", count(len(results)+leftOut, "case"), strings.Join(totals, ", "))
}

func countOutcomes(results []cases.Result, outcome cases.Outcome) (n int) {
	for _, result := range results {
		if result.Outcome == outcome {
			n++
		}
	}
	return n
}
