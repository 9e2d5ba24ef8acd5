package server_test

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	usher "github.com/usher-gateway/usher/gateway"

	"github.com/usher-gateway/usher/cmd/usher/server"
)

// In a burst the apiserver opens more connections than it needs, and keeps them for later.
func TestAConnectionMayWaitLongForItsFirstRequest(t *testing.T) {
	t.Parallel()
	g := start(t, server.Config{})
	transport := g.client.Transport.(*http.Transport)
	spare, err := (&tls.Dialer{Config: transport.TLSClientConfig}).DialContext(t.Context(), "tcp", strings.TrimPrefix(g.WebhookURL, "https://"))
	must(t, err)
	time.Sleep(usher.ReadTimeout + time.Second)
	transport.DialTLSContext = func(context.Context, string, string) (net.Conn, error) { return spare, nil }
	large := `{"metadata":{},"padding":"` + strings.Repeat("x", 20_000) + `"}` // It takes several reads.
	g.review("/validate", "Pod", large).expect(http.StatusOK, `"allowed":true`)
}
