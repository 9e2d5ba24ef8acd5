package server_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/usher-gateway/usher/cmd/usher/server"
	"github.com/usher-gateway/usher/gateway/tunnel"
)

// Whoever may open a tunnel can send any GET to the webhook port, with a body too.
func TestOnlyAPOSTIsAReview(t *testing.T) {
	g := start(t, server.Config{})
	const conversion = `{"kind":"ConversionReview","apiVersion":"apiextensions.k8s.io/v1","request":{"uid":"u",` +
		`"desiredAPIVersion":"example.com/v2","objects":[{"apiVersion":"example.com/v1","kind":"Backup"}]}}`
	g.do(http.MethodPost, g.WebhookURL+"/any", conversion).expect(200, "ConversionReview")
	for _, path := range []string{"/any", "/convert", "/mutate", "/metrics", "/v1/plugins", tunnel.Path} {
		g.do(http.MethodGet, g.WebhookURL+path, conversion).expect(405, "by POST")
	}
	g.do(http.MethodGet, g.WebhookURL+tunnel.Path, "").expect(404, "--tunnel")
	if _, err := tryStart(t, server.Config{Tunnel: true}); err == nil || !strings.Contains(err.Error(), "cluster mode") {
		t.Errorf("a tunnel without a cluster: %v", err)
	}
}
