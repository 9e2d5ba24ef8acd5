package server

import (
	"time"

	"github.com/usher-gateway/usher/gateway/cluster"
	"github.com/usher-gateway/usher/gateway/observe/telemetry"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/adopt"
)

type values = map[string]float64

// gauges are the metrics of the gateway's state. Those of its traffic derive from decision records.
func (s *Server) gauges() []telemetry.Gauge {
	perPlugin := func(is func(*routing.Plugin) bool) func() values {
		return func() values {
			all := values{}
			for _, p := range s.registry.Table().Plugins {
				all[p.Name] = number(is(p))
			}
			return all
		}
	}
	return []telemetry.Gauge{{
		Name: "usher.plugin.healthy", Label: "plugin,cause",
		Description: "1 while the plugin's calls succeed on all replicas together, or 0 with the cause. " +
			"Only the leader has it.",
		Read: s.healthValues,
	}, {
		Name: "usher.plugin.breaker.open", Label: "plugin",
		Description: "1 while the plugin's circuit breaker is open.",
		Read:        perPlugin(func(p *routing.Plugin) bool { return s.pool.Open(p) != nil }),
	}, {
		Name: "usher.plugin.invalid", Label: "plugin",
		Description: "1 while the plugin's definition is invalid, so that its calls fail.",
		Read:        perPlugin(func(p *routing.Plugin) bool { return len(p.ValidationErrors) > 0 }),
	}, {
		Name: "usher.plugins", Label: "type",
		Description: "Plugins in the routing table.",
		Read: func() values {
			counts := values{}
			for _, typ := range []api.Type{api.Mutating, api.Validating, api.Conversion} {
				counts[string(typ)] = float64(len(s.registry.Table().All(typ).Plugins))
			}
			return counts
		},
	}, {
		Name: "usher.adoptions", Label: "reason",
		Description: "Adoptions, by the reason of their Ready condition.",
		Read:        s.adoptions,
	}, {
		Name: "usher.table.age", Unit: "s",
		Description: "Time since the routing table last changed.",
		Read:        func() values { return values{"": time.Since(s.registry.Table().Built).Seconds()} },
	}, {
		Name: "usher.sync.failing", Label: "source",
		Description: "1 while the config files are bad, the cluster cannot be followed, " +
			"or the entries cannot be written.",
		Read: func() values {
			all := values{}
			for job, failing := range s.failing() {
				all[job] = number(failing)
			}
			return all
		},
	}, {
		Name:        "usher.leader",
		Description: "1 on the replica that writes. Absent without a cluster.",
		Read: func() values {
			if s.replica == nil {
				return nil
			}
			return values{"": number(s.leading())}
		},
	}, {
		Name: "usher.certificate.expiry.timestamp", Unit: "s", Label: "certificate",
		Description: "When a certificate ends, in Unix time.",
		Read: func() values {
			all := values{}
			for role, end := range s.tls.expiries() {
				all[role] = float64(end.Unix())
			}
			return all
		},
	}, {
		Name:        "usher.reachable",
		Description: "1 if the last probe through the apiserver arrived, and 0 if its call to usher failed.",
		Read: func() values {
			if reach := s.reach(); reach == cluster.Reachable || reach == cluster.Unreachable {
				return values{"": number(reach == cluster.Reachable)}
			}
			return nil
		},
	}}
}

func (s *Server) healthValues() values {
	if !s.judgesHealth() {
		return nil
	}
	all := values{}
	for _, p := range s.registry.Table().Plugins {
		if problem, known := s.health(p); problem != nil {
			all[p.Name+","+string(problem.Cause)] = 0
		} else if known {
			all[p.Name] = 1
		}
	}
	return all
}

func (s *Server) adoptions() values {
	if s.replica == nil {
		return nil
	}
	counts := values{}
	for _, adoption := range s.replica.caches.Adoptions.List() {
		if ready := adopt.Readiness(adoption); ready != nil {
			counts[ready.Reason]++
		}
	}
	return counts
}

func number(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
