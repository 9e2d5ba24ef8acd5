package crawl

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-gateway/usher/gateway/admin/scan"
	"github.com/usher-gateway/usher/plugins/api"
)

const (
	// maxTimeouts is how many objects in a row a plugin may time out on. Each would cost the scan that time again.
	maxTimeouts = 24
	// A plugin's failures have maxReasons at most, and each of those names maxExamples of its objects.
	maxReasons  = 10
	maxExamples = 100
	otherReason = "other reasons"
)

// Summary is the end of a report.
type Summary struct {
	// Complete says that there are no Gaps, and that every object was judged.
	Complete bool `json:"complete"`
	// Namespace is empty for the whole cluster.
	Namespace string `json:"namespace,omitempty"`
	// Objects counts those that were read and sent.
	Objects   int           `json:"objects"`
	Duration  time.Duration `json:"durationNanos"`
	Plugins   []*Tally      `json:"plugins"`
	NotJudged []*Failure    `json:"notJudged,omitempty"`
	// Gaps say what else is missing. Notes say what was left out on purpose.
	Gaps  []string `json:"gaps,omitempty"`
	Notes []string `json:"notes,omitempty"`

	byName map[string]*Tally
}

// Tally counts the objects that one plugin matches.
type Tally struct {
	Name      string   `json:"name"`
	Type      api.Type `json:"type"`
	Mode      api.Mode `json:"mode"`
	Judged    int      `json:"judged"`
	Refused   int      `json:"refused"`
	Changed   int      `json:"changed"`
	Warned    int      `json:"warned"`
	NotJudged int      `json:"notJudged"`

	revision string
	skipped  int
	timeouts int // in a row
	dropped  bool
	failures []*Failure
}

// Failure is one reason for which a plugin has not judged some objects.
type Failure struct {
	Plugin string `json:"plugin"`
	Reason string `json:"reason"`
	Count  int    `json:"count"`
	// Examples are the first of the objects.
	Examples []Ref `json:"examples"`

	last Ref
}

func newSummary(namespace string, plan *scan.Plan) *Summary {
	s := &Summary{Namespace: namespace, Gaps: plan.Gaps, Notes: plan.Notes, byName: map[string]*Tally{}}
	for _, p := range plan.Plugins {
		tally := &Tally{Name: p.Name, Type: p.Type, Mode: p.Mode, revision: p.Revision}
		s.Plugins = append(s.Plugins, tally)
		s.byName[p.Name] = tally
	}
	return s
}

// Found reports whether any object would be refused or changed.
func (s *Summary) Found() bool {
	return slices.ContainsFunc(s.Plugins, func(t *Tally) bool { return t.Refused+t.Changed > 0 })
}

// Judged reports whether any plugin has judged any object.
func (s *Summary) Judged() bool {
	return slices.ContainsFunc(s.Plugins, func(t *Tally) bool { return t.Judged > 0 })
}

// noteSkipped is for a condition that selects only certain users, and so makes every object look clean.
func (s *Summary) noteSkipped() {
	for _, t := range s.Plugins {
		if t.skipped > 0 {
			s.Notes = append(s.Notes, fmt.Sprintf("The matchConditions of %s have kept %d of the objects from it. "+
				"They see a dry run by you.", t.Name, t.skipped))
		}
	}
}

func (s *Summary) gap(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(s.Gaps, text) {
		s.Gaps = append(s.Gaps, text)
	}
}

// count adds a batch to the tallies, and drops the plugins that are gone or hang.
func (s *Summary) count(target scan.Target, results *scan.Results) {
	counted := sets.New[[3]any]()
	for _, f := range results.Findings {
		tally := s.byName[f.Plugin]
		if f.TimedOut() {
			tally.timeouts++
		}
		if key := [3]any{f.Object, f.Plugin, f.Verdict}; !counted.Has(key) {
			counted.Insert(key)
			tally.add(f.Verdict)
		}
	}
	for _, name := range sets.List(pluginsOf(target)) {
		tally := s.byName[name]
		tally.Judged += results.Judged[name]
		tally.skipped += results.Skipped[name]
		if results.Judged[name] > 0 {
			tally.timeouts = 0
		}
		switch revision, exists := results.Revisions[name]; {
		case !exists:
			tally.dropped = true
			s.gap("%s was deleted during the scan.", name)
		case tally.timeouts >= maxTimeouts:
			tally.dropped = true
			s.gap("%s was not asked about the rest, after timeouts on %d objects in a row.", name, tally.timeouts)
		case revision != tally.revision:
			s.gap("%s was edited during the scan, so its findings are of two versions.", name)
		}
	}
}

func (t *Tally) add(verdict scan.Verdict) {
	switch verdict {
	case scan.Refused:
		t.Refused++
	case scan.Changed:
		t.Changed++
	case scan.Warned:
		t.Warned++
	case scan.NotJudged:
		t.NotJudged++
	}
}

// fail notes why a plugin has not judged an object.
func (s *Summary) fail(plugin, reason string, object Ref) {
	tally := s.byName[plugin]
	has := func(f *Failure) bool { return f.Reason == reason }
	if len(tally.failures) >= maxReasons && !slices.ContainsFunc(tally.failures, has) {
		reason = otherReason
	}
	i := slices.IndexFunc(tally.failures, has)
	if i < 0 {
		i = len(tally.failures)
		tally.failures = append(tally.failures, &Failure{Plugin: plugin, Reason: reason})
		s.NotJudged = append(s.NotJudged, tally.failures[i])
	}
	failure := tally.failures[i]
	if failure.last == object {
		return // Its two operations have failed for two of the other reasons.
	}
	failure.last = object
	failure.Count++
	if len(failure.Examples) < maxExamples {
		failure.Examples = append(failure.Examples, object)
	}
}

func pluginsOf(target scan.Target) sets.Set[string] {
	return sets.New(slices.Concat(target.Create, target.Update)...)
}
