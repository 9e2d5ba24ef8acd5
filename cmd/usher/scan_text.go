package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/usher-gateway/usher/gateway/admin/scan/crawl"
)

// scanExamples is how many objects a line names. JSON has the others.
const scanExamples = 3

func printScanGroup(out io.Writer, group crawl.Group) {
	fmt.Fprintln(out, oneLine(group.Owner.String()))
	for _, f := range group.Findings {
		var operations []string
		for _, operation := range f.Operations {
			operations = append(operations, string(operation))
		}
		fmt.Fprintf(out, "  %s by %s on %s: %s\n",
			f.Verdict, oneLine(f.Plugin), strings.Join(operations, " and "), oneLine(f.Reason))
		if f.Kind == group.Owner.Kind && len(f.Names) == 1 && f.Names[0] == group.Owner.Name {
			continue
		}
		where := ""
		if f.Namespace != group.Owner.Namespace {
			where = " in " + f.Namespace
		}
		fmt.Fprintf(out, "    %s\n", oneLine(f.Kind+" "+examplesOf(f.Names, len(f.Names))+where))
	}
	fmt.Fprintln(out)
}

func examplesOf(names []string, total int) string {
	shown := names[:min(len(names), scanExamples)]
	if total > len(shown) {
		return fmt.Sprintf("%s and %d more", strings.Join(shown, ", "), total-len(shown))
	}
	return strings.Join(shown, ", ")
}

func printScanSummary(out io.Writer, s *crawl.Summary) {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "PLUGIN\tMODE\tJUDGED\tREFUSED\tCHANGED\tWARNED\tNOT JUDGED")
	for _, t := range s.Plugins {
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%d\t%d\t%d\n",
			oneLine(t.Name), t.Mode, t.Judged, t.Refused, t.Changed, t.Warned, t.NotJudged)
	}
	table.Flush()

	where := "the whole cluster"
	if s.Namespace != "" {
		where = "the namespace " + s.Namespace
	}
	fmt.Fprintf(out, "\nScanned %s of %s in %s.", count(s.Objects, "object"), where, s.Duration.Round(time.Second))
	if !s.Judged() {
		fmt.Fprint(out, " No plugin has judged any.")
	} else if s.Complete && !s.Found() {
		fmt.Fprint(out, " None would be refused or changed.")
	}
	fmt.Fprintln(out)
	for _, note := range s.Notes {
		fmt.Fprintln(out, "Note:", oneLine(note))
	}
	if s.Complete {
		return
	}
	fmt.Fprintln(out, "\nThe scan is incomplete:")
	for _, f := range s.NotJudged {
		var names []string
		for _, object := range f.Examples {
			names = append(names, object.String())
		}
		fmt.Fprintf(out, "  %s has not judged %s: %s\n    %s\n",
			oneLine(f.Plugin), count(f.Count, "object"), oneLine(f.Reason), oneLine(examplesOf(names, f.Count)))
	}
	for _, gap := range s.Gaps {
		fmt.Fprintf(out, "  %s\n", oneLine(gap))
	}
}
