package server

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/gorilla/mux"

	"github.com/usher-gateway/usher/gateway/admin"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/entries"
)

// entriesTimeout is the longest that a new replica waits for its entries. It is enough for a new leader to take over.
const entriesTimeout = 20 * time.Second

// probes is the handler of the metrics port.
func (s *Server) probes() http.Handler {
	router := mux.NewRouter()
	router.Handle("/metrics", s.telemetry.Metrics())
	router.HandleFunc("/healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	router.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !s.ready.Load() || s.awaitsEntries() {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return router
}

// awaitsEntries reports whether a new replica should stay out of its Service, because an entry names a revision
// that it never had. It could enforce neither that revision, nor a plugin that replaces it and has no entry yet.
func (s *Server) awaitsEntries() bool {
	if s.replica == nil || s.replica.current.Load() || time.Since(s.replica.serving) > entriesTimeout {
		return false
	}
	table := s.registry.Table()
	lacks := func(m routing.Member) bool {
		p := table.Plugin(m.Name)
		return m.Revision.Ordered() && (p == nil || p.Revision != m.Revision.Original())
	}
	for _, configuration := range s.replica.caches.OwnConfigurations() {
		for _, owner := range entries.Owners(configuration) {
			if !owner.Native && slices.ContainsFunc(owner.Members, lacks) {
				return true
			}
		}
	}
	s.replica.current.Store(true)
	return false
}

// failing says, for each job of the gateway, whether it is failing.
func (s *Server) failing() map[string]bool {
	jobs := map[string]bool{}
	if s.replica != nil {
		jobs["cluster"] = s.replica.caches.Plugins.Failing()
		jobs["entries"] = s.replica.term.Load().failing()
	}
	if s.files != nil {
		jobs["files"] = s.files.Failing()
	}
	return jobs
}

func (s *Server) describe() admin.Replica {
	jobs := s.failing()
	maps.DeleteFunc(jobs, func(_ string, failing bool) bool { return !failing })
	return admin.Replica{
		Name: s.name, Version: s.config.Version, Started: s.started, Failing: slices.Sorted(maps.Keys(jobs)),
		InCluster: s.replica != nil, Leader: s.leading(),
	}
}

func (s *Server) identify() routing.ProbeAnswer {
	return routing.ProbeAnswer{Replica: s.name, Expiries: s.tls.expiries()}
}

func (s *Server) leading() bool { return s.replica != nil && s.replica.term.Load() != nil }
