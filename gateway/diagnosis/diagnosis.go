// Package diagnosis says how usher is doing in a cluster, and what to do
// about each problem. It needs only the apiserver, so it works while usher is dead.
// A gateway that answers adds what only it knows.
package diagnosis

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
)

// State is how one thing is doing.
type State string

// The states of a finding.
const (
	OK State = "ok"
	// Note is worth knowing, and may be as intended.
	Note    State = "note"
	Problem State = "problem"
	// Unknown means that it could not be checked.
	Unknown State = "unknown"
)

// The topics, in the order of a report.
const (
	topicProbe        = "probe"
	topicEject        = "eject"
	topicReplicas     = "replicas"
	topicGateway      = "gateway"
	topicWatchdog     = "watchdog"
	topicCertificates = "certificates"
	topicPlugins      = "plugins"
	topicOverrides    = "overrides"
)

// Finding is one line of a report.
type Finding struct {
	Topic string `json:"topic"`
	State State  `json:"state"`
	Text  string `json:"text"`
	// Advice says what to do.
	Advice string `json:"advice,omitempty"`
}

// Report is all findings about one cluster.
type Report struct {
	// State is Problem if any finding is, or else Unknown if any is, or else OK.
	State     State     `json:"state"`
	Namespace string    `json:"namespace"`
	Findings  []Finding `json:"findings"`
}

// Judge makes the report for what was seen.
func Judge(seen *Observation) *Report {
	if seen.InstallationErr != nil {
		return newReport(seen.Namespace, seen.restricted())
	}
	return newReport(seen.Namespace, seen.probe(), seen.eject(), seen.replicas(), seen.gateway(), seen.watchdog(),
		seen.certificates(), seen.plugins(), seen.overrides(), seen.adoptions())
}

func newReport(namespace string, findings ...[]Finding) *Report {
	report := &Report{State: OK, Namespace: namespace, Findings: slices.Concat(findings...)}
	for _, state := range []State{Unknown, Problem} {
		if slices.ContainsFunc(report.Findings, func(f Finding) bool { return f.State == state }) {
			report.State = state
		}
	}
	return report
}

func unknown(topic string, err error) []Finding {
	return []Finding{{Topic: topic, State: Unknown, Text: "cannot be read: " + err.Error()}}
}

func (o *Observation) kubectl(command string) string {
	return fmt.Sprintf("kubectl -n %s %s", o.Namespace, command)
}

// when gives a time with its distance from now.
func (o *Observation) when(t time.Time) string {
	if t.After(o.Time) {
		return t.UTC().Format(time.DateOnly) + ", in " + duration.ShortHumanDuration(t.Sub(o.Time))
	}
	return t.UTC().Format(time.RFC3339) + ", " + duration.HumanDuration(o.Time.Sub(t)) + " ago"
}
