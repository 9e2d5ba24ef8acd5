package main

import (
	"fmt"
	"io"
	"runtime"
	"strings"

	"github.com/prometheus/procfs"
)

// report is the results, which print as Markdown.
type report struct {
	addons  []addonComparison
	through []comparison
	scans   []string
	alone   []string
	memory  []string
	idle    float64 // MiB
}

// comparison is one work through the apiserver.
type comparison struct {
	name          string
	native, usher *side
	peak          float64 // usher's memory, in MiB
}

// addonComparison is one row on the cluster with the add-ons.
type addonComparison struct {
	comparison
	// earlyShare is the percentage of usher's calls to plugins that were early.
	earlyShare float64
	burst      bool
}

// column is a figure with its name and the way to print it.
type column struct {
	name, format string
	of           figure
}

var (
	timeColumn       = column{"p50", "%.2f ms", p50}
	throughputColumn = column{"throughput", "%.0f/s", throughput}
	allocatedColumn  = column{"memory allocated", "%.1f MiB", allocated}
)

func (r *report) add(name string, base, other *side, c column) {
	cpu := fmt.Sprintf("%.2f → %.2f", base.median(gatewayCPU), other.median(gatewayCPU))
	row := fmt.Sprintf("| %s | %s | %s | %s |", name, c.name, cells(base, other, c.format, c.of), cpu)
	r.alone = append(r.alone, row)
}

// cells are two cells of a table: a figure of both sides, and their ratio.
func cells(base, other *side, format string, of figure) string {
	return fmt.Sprintf(format+" → "+format+" | %s", base.median(of), other.median(of), other.over(base, of))
}

func (r *report) print(out io.Writer) {
	model := runtime.GOARCH
	if fs, err := procfs.NewDefaultFS(); err == nil {
		if cpus, err := fs.CPUInfo(); err == nil && len(cpus) > 0 {
			model = cpus[0].ModelName
		}
	}
	fmt.Fprintf(out, "%d cores of %s, %s. ", runtime.NumCPU(), model, runtime.Version())
	fmt.Fprintln(out, "Medians over the rounds; a ratio has its lowest and highest round in brackets.")
	r.printAddons(out)
	var speed, cost []string
	for _, c := range r.through {
		pair := func(format string, of figure) string { return cells(c.native, c.usher, format, of) }
		speed = append(speed, fmt.Sprintf("| %s | %s | %s | %s |",
			c.name, pair("%.1f", p50), pair("%.1f", p99), pair("%.0f", throughput)))
		cost = append(cost, fmt.Sprintf("| %s | %s | %.1f | %.1f%% | %.0f |",
			c.name, pair("%.1f", apiserverCPU), c.usher.median(gatewayCPU), c.usher.median(wastedShare), c.peak))
	}
	table(out, "Native → usher | p50, ms | ratio | p99, ms | ratio | requests/s | ratio", speed)
	table(out, "Native → usher | apiserver CPU, ms | ratio | usher's CPU, ms | wasted calls | usher's peak, MiB",
		cost)
	table(out, "Scans of 10 kB Pods | figure | base → it | ratio | scanned/s", r.scans)
	table(out, "With no apiserver | figure | base → it | ratio | CPU, ms", r.alone)
	if r.idle > 0 {
		r.memory = append([]string{fmt.Sprintf("| Idle, as the leader in a cluster | %.0f |", r.idle)}, r.memory...)
	}
	table(out, "Resident memory | MiB", r.memory)
}

// printAddons leads with the mean time, because the load has unlike Pods. Calls are counted over all rounds.
func (r *report) printAddons(out io.Writer) {
	var speed, cost []string
	for _, c := range r.addons {
		pair := func(of figure) string { return cells(c.native, c.usher, "%.1f", of) }
		speed = append(speed, fmt.Sprintf("| %s | %s | %s | %s | %s |",
			c.name, pair(meanTime), pair(p50), pair(p99), pair(throughput)))
		native, behind := c.native.mean(receivedCalls), c.usher.mean(receivedCalls)
		cost = append(cost, fmt.Sprintf("| %s | %.1f → %.1f | %.1f%% | %.0f%% | %s | %.1f | %.0f |",
			c.name, native, behind, 100*(behind/native-1), c.earlyShare,
			pair(apiserverCPU), c.usher.median(gatewayCPU), c.peak))
	}
	table(out, "Native → usher | mean, ms | ratio | p50, ms | ratio | p99, ms | ratio | requests/s | ratio", speed)
	table(out, "Native → usher | calls for a Pod | extra calls | early calls | apiserver CPU, ms | ratio | "+
		"usher's CPU, ms | usher's peak, MiB", cost)
}

func table(out io.Writer, head string, rows []string) {
	if len(rows) > 0 {
		rule := strings.Repeat("---|", strings.Count(head, "|")+1)
		fmt.Fprintf(out, "\n| %s |\n|%s\n%s\n", head, rule, strings.Join(rows, "\n"))
	}
}
