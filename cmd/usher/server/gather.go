package server

import (
	"net/http"
	"slices"
	"strings"

	"golang.org/x/time/rate"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// An early call for another entry helps only if that entry's review comes to the same replica. But the apiserver has
// separate connections for each entry, and a Service sends each to any replica. So a follower closes the connections
// for mutators once it has answered on them, until the apiserver has happened to make them all to the leader.
//
// A Service's own affinity would not do. Many apiservers bypass kube-proxy, and it would pin the probes too, so that
// they could miss a replica that is broken.
const (
	// closesPerSecond bounds the extra handshakes where the apiserver cannot reach the leader, or does not stay there.
	closesPerSecond = 2
	closesAtOnce    = 30
	// A follower that gets more than calmReviews a second keeps its connections, so that replicas share a heavy load.
	calmReviews = 200
)

// gather draws the reviews for mutators away from this replica while elsewhere is true.
func gather(gateway http.Handler, elsewhere func() bool) http.Handler {
	closes := rate.NewLimiter(closesPerSecond, closesAtOnce)
	reviews := rate.NewLimiter(calmReviews, calmReviews)
	entries := routing.Prefix(api.Mutating) + "/"
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, entries) && !strings.HasPrefix(r.URL.Path, routing.ProbePath) && elsewhere() {
			reviews.Allow()
			calm := reviews.Tokens() > calmReviews/2
			if calm && closes.Allow() {
				w.Header().Set("Connection", "close")
			}
		}
		gateway.ServeHTTP(w, r)
	})
}

// betterAtLeader reports whether this is a follower, in a cluster where a mutator may be called early.
func (s *Server) betterAtLeader() bool {
	mutators := s.registry.Table().All(api.Mutating).Plugins
	early := func(p *routing.Plugin) bool { return p.Spec.SideEffectFree() && !p.Spec.Isolate }
	return s.replica != nil && !s.leading() && len(mutators) > 1 && slices.ContainsFunc(mutators, early)
}
