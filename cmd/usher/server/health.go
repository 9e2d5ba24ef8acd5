package server

import (
	"context"

	"github.com/usher-gateway/usher/gateway"
	"github.com/usher-gateway/usher/gateway/admin"
	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/routing"
)

type healths struct{}

func (s *Server) startHealth(context.Context) {}

func (s *Server) observer() gateway.Observer { return s.telemetry }

func (s *Server) clusterView() admin.ClusterView {
	if s.replica == nil {
		return admin.ClusterView{}
	}
	return admin.ClusterView{Configurations: s.replica.caches.AllConfigurations}
}

// health says why a plugin cannot be reached, if that is known.
func (s *Server) health(p *routing.Plugin) (problem *review.CallError, known bool) {
	return s.pool.Health(p)
}
