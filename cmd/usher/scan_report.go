package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/usher-gateway/usher/gateway/admin/scan/crawl"
)

// scanReport prints a scan while it runs. In JSON and YAML that is one document, which is never in memory as a whole.
type scanReport struct {
	out    io.Writer
	format format
	bar    *scanBar
	// begun says that a group has been printed.
	begun bool
	err   error
}

func startScanReport(cmd *cobra.Command, output format) *scanReport {
	return &scanReport{out: cmd.OutOrStdout(), format: output, bar: startScanBar(cmd.ErrOrStderr())}
}

// Advanced implements crawl.Observer.
func (r *scanReport) Advanced(progress crawl.Progress) { r.bar.set(progress) }

// Found implements crawl.Observer.
func (r *scanReport) Found(groups []crawl.Group) {
	r.bar.aside(func() {
		for _, group := range groups {
			r.print(func(out io.Writer) error { return r.printGroup(out, group) })
			r.begun = true
		}
	})
}

// end prints the summary, and gives the first error of the output.
func (r *scanReport) end(summary *crawl.Summary) error {
	r.bar.stop()
	r.print(func(out io.Writer) error { return r.printSummary(out, summary) })
	return r.err
}

// print writes one part in one piece, because a terminal writer must get whole characters.
func (r *scanReport) print(part func(io.Writer) error) {
	var text bytes.Buffer
	if r.err == nil {
		r.err = part(&text)
	}
	if r.err == nil {
		_, r.err = text.WriteTo(r.out)
	}
}

func (r *scanReport) printGroup(out io.Writer, group crawl.Group) error {
	switch r.format {
	case "json":
		lead := ",\n"
		if !r.begun {
			lead = "{\n  \"groups\": [\n"
		}
		data, err := json.MarshalIndent(group, "    ", "  ")
		fmt.Fprintf(out, "%s    %s", lead, data)
		return err
	case "yaml":
		if !r.begun {
			fmt.Fprintln(out, "groups:")
		}
		data, err := toYAML([]crawl.Group{group})
		fmt.Fprintf(out, "%s", data)
		return err
	}
	printScanGroup(out, group)
	return nil
}

func (r *scanReport) printSummary(out io.Writer, summary *crawl.Summary) error {
	switch r.format {
	case "json":
		lead := "\n  ],\n"
		if !r.begun {
			lead = "{\n  \"groups\": [],\n"
		}
		data, err := json.MarshalIndent(summary, "  ", "  ")
		fmt.Fprintf(out, "%s  \"summary\": %s\n}\n", lead, data)
		return err
	case "yaml":
		if !r.begun {
			fmt.Fprintln(out, "groups: []")
		}
		data, err := toYAML(map[string]any{"summary": summary})
		fmt.Fprintf(out, "%s", data)
		return err
	}
	printScanSummary(out, summary)
	return nil
}
