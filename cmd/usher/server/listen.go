package server

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"golang.org/x/net/netutil"

	"github.com/usher-gateway/usher/gateway"
	"github.com/usher-gateway/usher/gateway/tunnel"
)

// maxConnections bounds the memory of a port's connections, at about 40 kB each. The dispatcher's budgets turn
// reviews away before they hold this many. That matters, because a connection past the limit gets no answer at all,
// which an entry with the failure policy Ignore takes for an allow.
const maxConnections = 10_000

// idleTimeout is longer than the apiserver's 90 seconds, so that the apiserver is the one to close a connection. A call
// fails if it crosses with usher's closing. In a burst the apiserver opens connections that it first uses much later,
// so this is also the time for a request's head.
const idleTimeout = 2 * time.Minute

// ListenAddress puts a bare port on loopback.
func ListenAddress(address string) string {
	if !strings.Contains(address, ":") {
		return "127.0.0.1:" + address
	}
	return address
}

func listen(address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", ListenAddress(address))
	if err != nil {
		return nil, err
	}
	return netutil.LimitListener(listener, maxConnections), nil
}

// serveOn serves a handler, over TLS unless tlsConfig is nil, and gives its URL.
func (s *Server) serveOn(listener net.Listener, handler http.Handler, tlsConfig *tls.Config) string {
	url := "http://" + listener.Addr().String()
	if tlsConfig != nil {
		// HTTP/1.1 only, which is what the apiserver speaks to a Service.
		listener = tls.NewListener(listener, tlsConfig)
		url = "https://" + listener.Addr().String()
	}
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if s.draining.Load() {
				// Unlike closing an idle connection, this cannot cross with its reuse.
				w.Header().Set("Connection", "close")
			}
			if r.Body != http.NoBody {
				// For a connection's first request, the server has counted this from the handshake.
				_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(gateway.ReadTimeout))
			}
			handler.ServeHTTP(w, r)
		}),
		ReadTimeout:       gateway.ReadTimeout,
		ReadHeaderTimeout: idleTimeout,
		WriteTimeout:      2 * time.Minute,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    64 << 10,
		ConnContext:       tunnel.ConnContext,
		ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelInfo),
	}
	s.listeners = append(s.listeners, server)
	s.background.Go(func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.failed <- err
		}
	})
	return url
}
