// Package health says whether a plugin's calls succeed. The console, the Healthy condition and the alerts all take
// their answer from it.
//
// A plugin is unhealthy if its definition is invalid, if its breaker is open on any replica, or if its calls fail:
// the last three on all replicas together, or all that it ever got, or eight in ten seconds. A denial is a success.
// Failures for one namespace or one object do not count while calls for others succeed. With no recent success, a
// test connection that fails makes it unhealthy too. One that works does not outweigh a failure of another kind.
package health

import (
	"fmt"
	"sync"
	"time"

	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/gateway/dispatch/upstream"
	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/routing"
)

// recent is how long a success outweighs a test connection that fails.
const recent = 10 * time.Second

// Pool knows what usher has found out about a plugin by itself. *upstream.Pool implements it.
type Pool interface {
	Open(*routing.Plugin) *review.CallError
	Recovered(*routing.Plugin) time.Time
	Test(plugin *routing.Plugin, after time.Time) upstream.Test
}

// Monitor keeps the health of a table's plugins. It is safe for concurrent use.
type Monitor struct {
	table func() *routing.Table
	pool  Pool
	// leads reports whether this replica is the leader, or has no cluster.
	leads func() bool

	mu      sync.RWMutex
	plugins map[string]*tracked
	// peers are the last reports of the replicas that answered.
	peers []Report
}

// tracked is the history of one plugin.
type tracked struct {
	mu      sync.Mutex
	plugin  *routing.Plugin
	key     string
	history history
}

// NewMonitor returns a monitor that knows of no call yet.
func NewMonitor(table func() *routing.Table, pool Pool, leads func() bool) *Monitor {
	return &Monitor{table: table, pool: pool, leads: leads, plugins: map[string]*tracked{}}
}

// keyOf is equal for revisions whose calls would end alike. Any other edit begins a new history.
func keyOf(p *routing.Plugin) string {
	s := &p.Spec
	return fmt.Sprint(p.Object.UID, p.Endpoint, s.Timeout(), s.ReviewVersion(), s.Writes == nil, s.Writes)
}

// with calls a function with a plugin's history and its key, under their lock.
func (m *Monitor) with(p *routing.Plugin, use func(h *history, key string)) {
	t := m.track(p.Name)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.plugin != p {
		if key := keyOf(p); key != t.key {
			t.key, t.history = key, history{}
		}
		t.plugin = p
	}
	use(&t.history, t.key)
}

func (m *Monitor) track(name string) *tracked {
	m.mu.RLock()
	t := m.plugins[name]
	m.mu.RUnlock()
	if t != nil {
		return t
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.plugins[name] == nil {
		m.plugins[name] = new(tracked)
	}
	return m.plugins[name]
}

// Observe takes the calls of a finished record.
func (m *Monitor) Observe(r *decision.Record) {
	table := m.table()
	for _, c := range r.Calls {
		p := table.Plugin(c.Plugin)
		if p == nil || p.Location != c.URL || !telling(c) {
			continue
		}
		ended := r.Time.Add(c.Start + c.Duration).Round(0)
		observed := call{Time: ended, Namespace: r.Namespace, Resource: r.Resource, Name: r.Name}
		if c.Outcome == decision.Failed || c.Outcome == decision.FailedOpen {
			observed.Problem = Problem{Cause: c.Cause, Detail: c.Detail}
		}
		m.with(p, func(h *history, _ string) { h.add(observed) })
	}
}

// telling reports whether a call was sent and used, and did not end by usher's own doing.
func telling(c *decision.Call) bool {
	return c.Measured() && c.Cause != review.Deadline && c.Cause != review.Overloaded && c.Cause != review.Internal
}

// Recall takes up a failure that an earlier process has seen, so that a restart alone makes no plugin healthy.
func (m *Monitor) Recall(p *routing.Plugin, problem Problem, at time.Time) {
	m.with(p, func(h *history, _ string) { h.add(call{Time: at, Problem: problem}) })
}

// Health says why a plugin is unhealthy, and whether its health is known. It never waits.
func (m *Monitor) Health(p *routing.Plugin) (problem *review.CallError, known bool) {
	if err := p.Err(); err != nil {
		return review.Errorf(review.Invalid, "its definition is invalid: %v", err), true
	}
	e := m.evidence(p)
	for _, peer := range m.peerReports() {
		e.include(peer.Plugins[p.Name])
	}
	found, known := e.judge(time.Now())
	if found == nil {
		return nil, known
	}
	return &review.CallError{Cause: found.Cause, Detail: found.Detail}, true
}

func (e *evidence) judge(now time.Time) (problem *Problem, known bool) {
	if e.Open != nil {
		return e.Open, true
	}
	if failing := e.History.problem(now); failing != nil {
		return failing, true
	}
	if now.Sub(last(e.History.Successes)) < recent {
		return nil, true
	}
	return e.Unreachable, e.Tested
}
