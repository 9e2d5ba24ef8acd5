package story

import (
	"context"
	"maps"
	"math/bits"
	"net/url"
	"slices"
	"time"

	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
)

// Figures sum up the calls that all replicas have kept.
type Figures struct {
	// Plugins are sorted by name.
	Plugins  []PluginFigures `json:"plugins"`
	Now      time.Time       `json:"now"`
	Reach    Reach           `json:"reach"`
	Replicas []Replica       `json:"replicas"`
}

// PluginFigures count one plugin's calls. A call that only completed another entry's refusal is left out, so each
// denial counts once. So is one that was discarded, or is still running.
type PluginFigures struct {
	Name    string `json:"name"`
	Calls   int    `json:"calls"`
	Changed int    `json:"changed"`
	Denied  int    `json:"denied"`
	// WouldDeny counts the denials in Warn and Shadow mode.
	WouldDeny int `json:"wouldDeny"`
	Failed    int `json:"failed"`
	// P50 and P99 are up to 3% too low.
	P50 time.Duration `json:"p50Nanos"`
	P99 time.Duration `json:"p99Nanos"`
}

// tally is one plugin's figures in a form that can be added up.
type tally struct {
	Figures PluginFigures `json:"figures"`
	// Times counts the calls by their rounded durations.
	Times map[time.Duration]int `json:"times"`
}

// Figures counts over one namespace, or over all requests if that is empty.
func (f *Finder) Figures(ctx context.Context, namespace string) (Figures, error) {
	s, err := f.begin(ctx)
	if err != nil {
		return Figures{}, err
	}
	defer f.end()
	reports, err := s.ask(ctx, askFigures, url.Values{"namespace": {namespace}})
	sums := map[string]*tally{}
	for _, r := range reports {
		for name, t := range r.Tallies {
			tallyOf(sums, name).merge(t)
		}
	}
	figures := Figures{Plugins: []PluginFigures{}, Now: time.Now(), Reach: s.reach, Replicas: s.replicas()}
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		sum := sums[name]
		sum.Figures.P50 = sum.percentile(50)
		sum.Figures.P99 = sum.percentile(99)
		figures.Plugins = append(figures.Plugins, sum.Figures)
	}
	return figures, err
}

func (f *Finder) tally(namespace string) map[string]*tally {
	tallies := map[string]*tally{}
	record := new(decision.Record)
	for stored := range f.store.All() {
		stored.ReadInto(record)
		if namespace != "" && record.Namespace != namespace {
			continue
		}
		for _, c := range record.Calls {
			if c.Invocation != decision.Completing && c.Outcome != decision.Discarded && c.Outcome != decision.Running {
				tallyOf(tallies, c.Plugin).count(c)
			}
		}
	}
	return tallies
}

func tallyOf(tallies map[string]*tally, plugin string) *tally {
	t := tallies[plugin]
	if t == nil {
		t = &tally{Figures: PluginFigures{Name: plugin}, Times: map[time.Duration]int{}}
		tallies[plugin] = t
	}
	return t
}

func (t *tally) count(c *decision.Call) {
	t.Figures.Calls++
	switch {
	case c.Outcome == decision.Changed:
		t.Figures.Changed++
	case c.Outcome == decision.Denied && c.Mode == api.Enforce:
		t.Figures.Denied++
	case c.Outcome == decision.Denied:
		t.Figures.WouldDeny++
	case c.Outcome == decision.Failed || c.Outcome == decision.FailedOpen:
		t.Figures.Failed++
	}
	if c.Measured() {
		const significantBits = 6
		shift := max(bits.Len64(uint64(c.Duration))-significantBits, 0) //nolint:gosec // It is positive.
		t.Times[c.Duration>>shift<<shift]++
	}
}

func (t *tally) merge(other *tally) {
	t.Figures.Calls += other.Figures.Calls
	t.Figures.Changed += other.Figures.Changed
	t.Figures.Denied += other.Figures.Denied
	t.Figures.WouldDeny += other.Figures.WouldDeny
	t.Figures.Failed += other.Figures.Failed
	for duration, count := range other.Times {
		t.Times[duration] += count
	}
}

func (t *tally) percentile(percent int) time.Duration {
	total := 0
	for _, count := range t.Times {
		total += count
	}
	seen := 0
	for _, duration := range slices.Sorted(maps.Keys(t.Times)) {
		seen += t.Times[duration]
		if seen > total*percent/100 {
			return duration
		}
	}
	return 0
}
