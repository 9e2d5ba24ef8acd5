package admin

import (
	"context"
	"net/http"
	"time"

	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/gateway/observe/health"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/entries"
)

// HealthPath is where a replica gives the others its health.Report.
const HealthPath = "/v1/replica/health"

// Overview is the gateway's plugins, and how the apiserver reaches them. Only Replica depends on who answers.
type Overview struct {
	Replica Replica `json:"replica"`
	// Plugins are in their global order.
	Plugins []PluginView `json:"plugins"`
	// Live says that the entries are those that the cluster has. Otherwise they are what usher render would give.
	Live bool `json:"live"`
	// Entries are in the order in which the apiserver comes to them.
	Entries []EntryView `json:"entries"`
	// Ejected is set while the apiserver calls the plugins directly.
	Ejected *EjectView `json:"ejected,omitempty"`
	// Overrides are in their order of precedence.
	Overrides []OverrideView `json:"overrides,omitempty"`
}

// ClusterView is what the API needs to know beyond the table.
type ClusterView struct {
	// Configurations gives all webhook configurations, and Adoption one or nil. Both are nil without a cluster.
	Configurations func() []*entries.Configuration
	Adoption       func(name string) *api.Adoption
	// HealthReport is what this replica tells the others about its calls. LearnHealth asks them for theirs.
	HealthReport func() health.Report
	LearnHealth  func(context.Context)
}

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

// PluginView is a plugin with its health.
type PluginView struct {
	Name   string     `json:"name"`
	Source api.Origin `json:"origin"`
	URL    string     `json:"url"`
	// Adopted is set if the origin is an adoption.
	Adopted *routing.Adopted `json:"adopted,omitempty"`
	// Spec is defaulted, and has no caBundle.
	Spec api.Spec `json:"spec"`
	// Healthy is null until it is known. Cause and Problem say why it is false.
	Healthy *bool        `json:"healthy"`
	Cause   review.Cause `json:"cause,omitempty"`
	Problem string       `json:"problem,omitempty"`
}

func (s *server) overviewRoutes() routes {
	return routes{"/v1/overview": {http.MethodGet: s.overview}, HealthPath: {http.MethodGet: s.healthReport}}
}

func (s *server) healthReport(r *request) (int, any, error) {
	if err := r.mayAsPeer(); err != nil {
		return 0, nil, err
	}
	return http.StatusOK, s.config.Cluster.HealthReport(), nil
}

func (s *server) overview(r *request) (int, any, error) {
	if err := r.may("list", "", ""); err != nil {
		return 0, nil, err
	}
	s.config.Cluster.LearnHealth(r.http.Context())
	o := Overview{Replica: s.config.Replica(), Plugins: []PluginView{}, Live: s.config.Backend.InCluster}
	for _, p := range s.config.Table().Plugins {
		o.Plugins = append(o.Plugins, s.view(p))
	}
	plan := s.config.Plan()
	var configurations []*entries.Configuration
	if o.Live {
		configurations = s.config.Cluster.Configurations()
	} else {
		configurations = rendered(plan)
	}
	o.Entries = entryViews(configurations, plan)
	o.Ejected = ejectView(configurations)
	o.Overrides = overrideViews(s.config.Table(), o.Ejected)
	return http.StatusOK, o, nil
}

func (s *server) view(p *routing.Plugin) PluginView {
	v := PluginView{Name: p.Name, Source: p.Source, URL: p.Location, Adopted: p.Adopted, Spec: p.Object.Spec}
	v.Spec.ClientConfig.CABundle = nil
	if problem, known := s.config.Health(p); problem != nil {
		v.Healthy = new(false)
		v.Cause, v.Problem = problem.Cause, problem.Detail
	} else if known {
		v.Healthy = new(true)
	}
	return v
}
