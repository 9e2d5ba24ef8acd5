package health

import (
	"cmp"
	"maps"
	"slices"

	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/routing"
)

// Report is what one replica tells the others.
type Report struct {
	// Leads says that the replica makes the test connections for all.
	Leads   bool                `json:"leads"`
	Plugins map[string]evidence `json:"plugins"`
}

// evidence is what a replica knows about one plugin.
type evidence struct {
	Key     string  `json:"key"`
	History history `json:"history,omitzero"`
	// Open is why the breaker is open.
	Open *Problem `json:"open,omitempty"`
	// Tested says that a test connection has ended. Unreachable is why the last one failed.
	Tested      bool     `json:"tested,omitempty"`
	Unreachable *Problem `json:"unreachable,omitempty"`
}

func problemOf(err *review.CallError) *Problem {
	if err == nil {
		return nil
	}
	return &Problem{Cause: err.Cause, Detail: err.Detail}
}

// evidence gives this replica's own. The revision in the table counts, since the caller's may be an older one.
func (m *Monitor) evidence(p *routing.Plugin) evidence {
	current := m.table().Plugin(p.Name)
	if current == nil {
		return evidence{}
	}
	e := evidence{Open: problemOf(m.pool.Open(current))}
	recovered := m.pool.Recovered(current)
	tests := m.leads() || !slices.ContainsFunc(m.peerReports(), func(r Report) bool { return r.Leads })
	m.with(current, func(h *history, key string) {
		h.Answered = later(h.Answered, recovered)
		if tests && current.Err() == nil {
			test := m.pool.Test(current, h.lastFailureToConnect())
			e.Tested, e.Unreachable = !test.Began.IsZero(), problemOf(test.Err)
			if test.Err == nil {
				h.Connected = later(h.Connected, test.Began)
			}
		}
		e.Key, e.History = key, h.clone()
	})
	return e
}

// include adds the state of another replica's breaker and test. Its calls are in the history already.
func (e *evidence) include(other evidence) {
	if other.Key != e.Key {
		return
	}
	e.Open = cmp.Or(e.Open, other.Open)
	if !e.Tested {
		e.Tested, e.Unreachable = other.Tested, other.Unreachable
	}
}

// Report gives this replica's evidence.
func (m *Monitor) Report() Report {
	report := Report{Leads: m.leads(), Plugins: map[string]evidence{}}
	for _, p := range m.table().Plugins {
		report.Plugins[p.Name] = m.evidence(p)
	}
	return report
}

// Learn takes the reports of the other replicas. Their calls are kept, so that they outlive the replica that made
// them. It also forgets the plugins that have left the table.
func (m *Monitor) Learn(reports []Report) {
	table := m.table()
	for _, p := range table.Plugins {
		m.with(p, func(h *history, key string) {
			for _, report := range reports {
				if e := report.Plugins[p.Name]; e.Key == key {
					h.merge(e.History)
				}
			}
		})
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.peers = reports
	maps.DeleteFunc(m.plugins, func(name string, _ *tracked) bool { return table.Plugin(name) == nil })
}

func (m *Monitor) peerReports() []Report {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.peers
}
