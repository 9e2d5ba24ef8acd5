package server

import (
	"net/http"
	"time"

	"github.com/usher-gateway/usher/gateway/tunnel"
)

// withTunnel is the handler of the webhook port. Every user of the cluster can send it a GET through the apiserver,
// so only a POST goes on to the reviews. With --tunnel, a GET can open a tunnel to the admin API.
func (s *Server) withTunnel(reviews, api http.Handler) http.Handler {
	var tunnels *tunnel.Listener
	if s.config.Tunnel {
		tunnels = tunnel.NewListener()
		s.serveOn(tunnels, api, s.tls.admin())
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodPost:
			reviews.ServeHTTP(w, r)
		case r.URL.Path != tunnel.Path || r.ContentLength != 0:
			w.Header().Set("Allow", http.MethodPost)
			turnAway(w, http.StatusMethodNotAllowed, "this is usher's webhook port, which takes reviews by POST")
		case tunnels == nil:
			turnAway(w, http.StatusNotFound, "usher runs without --tunnel")
		default:
			tunnels.ServeHTTP(w, r)
		}
	})
}

// turnAway answers and closes the connection at once, so that a body which never ends cannot hold it.
func turnAway(w http.ResponseWriter, code int, text string) {
	w.Header().Set("Connection", "close")
	_ = http.NewResponseController(w).SetReadDeadline(time.Now())
	http.Error(w, text, code)
}
