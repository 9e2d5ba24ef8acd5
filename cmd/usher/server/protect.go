package server

import (
	"net/http"
	"strings"

	"github.com/usher-gateway/usher/gateway/cluster"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/entries"
)

// protect lets only the apiserver have plugins called for admission. The apiserver's
// conversion calls carry no certificate, and go to the path that a CRD's author wrote.
func (s *Server) protect(gateway http.Handler) http.Handler {
	var validator http.Handler
	if s.replica != nil {
		validator = cluster.Validator(s.replica.client, s.compiler, s.registry.Table)
	}
	mutate := routing.Prefix(api.Mutating)
	validate := routing.Prefix(api.Validating)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path := r.URL.Path
		trimmed := strings.TrimSuffix(path, "/")
		bare := trimmed == mutate || trimmed == validate
		switch {
		case !strings.HasPrefix(path, mutate) && !strings.HasPrefix(path, validate):
			gateway.ServeHTTP(w, r)
		case s.tls.clientCA != nil && len(r.TLS.VerifiedChains) == 0:
			http.Error(w, "usher requires a client certificate for admission", http.StatusUnauthorized)
		case s.replica == nil || bare && s.config.BarePaths || strings.HasPrefix(path, routing.ProbePath):
			gateway.ServeHTTP(w, r)
		case bare:
			http.Error(w, "in a cluster, usher serves "+trimmed+" only with --bare-paths", http.StatusForbidden)
		case !s.replica.caches.Paths.Accepts(r.Context(), path):
			http.Error(w, "usher has not given this path to the apiserver", http.StatusForbidden)
		case strings.HasPrefix(path, entries.OwnPath+".") && strings.Count(path, "/") == 2:
			validator.ServeHTTP(w, r)
		default:
			gateway.ServeHTTP(w, r)
		}
	})
}
