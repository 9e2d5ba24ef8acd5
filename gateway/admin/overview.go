package admin

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	regv1 "k8s.io/api/admissionregistration/v1"

	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/entries"
)

// Overview is one replica's view of itself and its plugins.
type Overview struct {
	Replica Replica `json:"replica"`
	// Plugins are in their global order.
	Plugins []PluginView `json:"plugins"`
	// Entries are what usher registers in a cluster, or what usher render would give.
	// They are in the order in which the apiserver comes to them.
	Entries []EntryView `json:"entries"`
}

// ClusterView is what the overview needs to know beyond the table.
type ClusterView struct{}

// Replica says which process is answering.
type Replica struct {
	Name      string    `json:"name"`
	Version   string    `json:"version"`
	Started   time.Time `json:"started"`
	InCluster bool      `json:"inCluster"`
	Leader    bool      `json:"leader"`
	// Failing lists what it cannot do at present: "files", "cluster" or "entries".
	Failing []string `json:"failing,omitempty"`
}

// PluginView is a plugin, with figures over the replica's recent decisions.
type PluginView struct {
	Name   string     `json:"name"`
	Source api.Origin `json:"origin"`
	URL    string     `json:"url"`
	// Adopted is set if the origin is an adoption.
	Adopted *routing.Adopted `json:"adopted,omitempty"`
	// Spec is defaulted, and has no caBundle.
	Spec api.Spec `json:"spec"`
	// Healthy is null until it is known. Problem says why it is false.
	Healthy *bool  `json:"healthy"`
	Problem string `json:"problem,omitempty"`

	Outcomes map[decision.Outcome]int `json:"outcomes"`
	P50      time.Duration            `json:"p50Nanos"`
	P99      time.Duration            `json:"p99Nanos"`
}

// EntryView is one entry.
type EntryView struct {
	Name           string                  `json:"name"`
	Type           api.Type                `json:"type"`
	Configuration  string                  `json:"configuration"`
	Plugins        []string                `json:"plugins"`
	FailurePolicy  regv1.FailurePolicyType `json:"failurePolicy"`
	TimeoutSeconds int32                   `json:"timeoutSeconds"`
	// Apart says why it is not part of another entry.
	Apart string `json:"apart,omitempty"`
}

func (s *server) overviewRoutes() routes {
	return routes{"/v1/overview": {http.MethodGet: s.overview}}
}

func (s *server) overview(r *request) (int, any, error) {
	if err := r.may("list", "", ""); err != nil {
		return 0, nil, err
	}
	calls := map[string][]*decision.Call{}
	for _, record := range s.config.Decisions.Recent() {
		for _, c := range record.Calls {
			calls[c.Plugin] = append(calls[c.Plugin], c)
		}
	}
	o := Overview{Replica: s.config.Replica(), Plugins: []PluginView{}, Entries: []EntryView{}}
	for _, p := range s.config.Table().Plugins {
		o.Plugins = append(o.Plugins, s.view(p, calls[p.Name]))
	}
	for _, e := range withTwins(s.config.Plan().Entries, s.config.Table()) {
		o.Entries = append(o.Entries, EntryView{
			Name: e.Name, Type: e.Type, Configuration: e.Configuration, Plugins: routing.Names(e.Plugins),
			FailurePolicy: e.FailurePolicy(), TimeoutSeconds: e.TimeoutSeconds(), Apart: e.Apart,
		})
	}
	return http.StatusOK, o, nil
}

// withTwins puts the entries of the adopted webhooks among usher's own.
func withTwins(own []*entries.Entry, table *routing.Table) []*entries.Entry {
	all := slices.Clone(own)
	for _, p := range table.Plugins {
		if p.Adopted != nil {
			all = append(all, entries.TwinEntry(p, table.Environment.Namespace))
		}
	}
	slices.SortStableFunc(all, func(a, b *entries.Entry) int {
		return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Configuration, b.Configuration))
	})
	return all
}

func (s *server) view(p *routing.Plugin, calls []*decision.Call) PluginView {
	v := PluginView{
		Name: p.Name, Source: p.Source, URL: p.Location, Adopted: p.Adopted, Spec: p.Object.Spec,
		Outcomes: map[decision.Outcome]int{},
	}
	v.Spec.ClientConfig.CABundle = nil
	if problem, known := s.config.Health(p); problem != nil {
		v.Healthy = new(false)
		v.Problem = problem.Detail
	} else if known {
		v.Healthy = new(true)
	}
	var times []time.Duration
	for _, c := range calls {
		v.Outcomes[c.Outcome]++
		if c.Measured() {
			times = append(times, c.Duration)
		}
	}
	slices.Sort(times)
	if len(times) > 0 {
		v.P50 = times[len(times)/2]
		v.P99 = times[len(times)*99/100]
	}
	return v
}
