package server

import (
	"context"
	"encoding/json"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/usher-gateway/usher/gateway"
	"github.com/usher-gateway/usher/gateway/admin"
	"github.com/usher-gateway/usher/gateway/controller/status"
	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/gateway/observe/health"
	"github.com/usher-gateway/usher/gateway/observe/telemetry"
	"github.com/usher-gateway/usher/routing"
)

// The leader writes the conditions, so it asks the other replicas about their calls more often than they ask.
const (
	leaderAsksEvery   = 2 * time.Second
	followerAsksEvery = 14 * time.Second
	peersAnswerWithin = time.Second
)

// healths has the health of all plugins, and the replicas whose calls count too.
type healths struct {
	monitor *health.Monitor
	peers   admin.Peers
}

// startHealth follows the plugins' health until ctx ends. The pool must be there.
func (s *Server) startHealth(ctx context.Context, peers admin.Peers) {
	s.healths = healths{monitor: health.NewMonitor(s.registry.Table, s.pool, s.judgesHealth), peers: peers}
	if s.replica != nil {
		for _, object := range s.replica.caches.Plugins.List() {
			p := s.registry.Table().Plugin(object.Name)
			if problem, since := status.FailingCalls(object); problem != nil && p != nil && p.Object.UID == object.UID {
				s.healths.monitor.Recall(p, *problem, since)
			}
		}
	}
	s.background.Go(func() {
		var asked time.Time
		for {
			if s.judgesHealth() || time.Since(asked) >= followerAsksEvery {
				asked = time.Now()
				s.learnHealth(ctx)
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(leaderAsksEvery):
			}
		}
	})
}

// judgesHealth reports whether this is the one replica that tests connections and publishes the plugins' health.
func (s *Server) judgesHealth() bool { return s.replica == nil || s.leading() }

// learnHealth asks the other replicas. One that does not answer adds nothing to what it has said before.
func (s *Server) learnHealth(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, peersAnswerWithin)
	defer cancel()
	var reports []health.Report
	for _, answer := range s.healths.peers.Get(ctx, admin.HealthPath) {
		var report health.Report
		if answer.Err == nil && json.Unmarshal(answer.Body, &report) == nil {
			reports = append(reports, report)
		}
	}
	s.healths.monitor.Learn(reports)
}

// health says why a plugin is unhealthy, if its health is known.
func (s *Server) health(p *routing.Plugin) (problem *review.CallError, known bool) {
	return s.healths.monitor.Health(p)
}

func (s *Server) clusterView() admin.ClusterView {
	view := admin.ClusterView{HealthReport: s.healths.monitor.Report, LearnHealth: s.learnHealth}
	if s.replica != nil {
		view.Configurations = s.replica.caches.AllConfigurations
		view.Adoption = s.replica.caches.Adoptions.Get
	}
	return view
}

func (s *Server) observer() gateway.Observer { return observer{s.telemetry, s.healths.monitor} }

// observer gives each record to the telemetry and to the health monitor.
type observer struct {
	telemetry *telemetry.Telemetry
	monitor   *health.Monitor
}

func (o observer) Tracer() trace.Tracer { return o.telemetry.Tracer() }

func (o observer) Propagator() propagation.TextMapPropagator { return o.telemetry.Propagator() }

func (o observer) Observe(r *decision.Record) {
	o.monitor.Observe(r)
	o.telemetry.Observe(r)
}
