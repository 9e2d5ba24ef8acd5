package admin

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/usher-gateway/usher/gateway/tunnel"
)

// namedByToken is the user whose name is its token. It counts how often it is asked for that.
type namedByToken struct {
	local
	name  string
	asked *atomic.Int32
}

func (c namedByToken) User(context.Context) (authenticationv1.UserInfo, error) {
	c.asked.Add(1)
	if c.name == "wrong" {
		return authenticationv1.UserInfo{}, apierrors.NewUnauthorized("wrong")
	}
	return authenticationv1.UserInfo{Username: c.name}, nil
}

// tunnelled serves the API behind a tunnel, and gives a function for its calls.
func tunnelled(t *testing.T, asked, tunnels *atomic.Int32) func(token, path string) int {
	listener := tunnel.NewListener()
	api := &http.Server{ConnContext: tunnel.ConnContext, Handler: New(Config{
		Replica: func() Replica { return Replica{Name: "self"} },
		Backend: Backend{Caller: func(token string) (Caller, error) { return namedByToken{name: token, asked: asked}, nil }},
	})}
	go func() { _ = api.Serve(listener) }()
	webhook := httptest.NewServer(listener)
	t.Cleanup(func() {
		api.Close()
		webhook.Close()
	})
	client := &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		tunnels.Add(1)
		return tunnel.Dial(ctx, webhook.Client(), webhook.URL)
	}}}
	return func(token, path string) int {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodHead, "http://usher"+path, nil)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := client.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		return response.StatusCode
	}
}

func TestTunnelsAreLimitedByUser(t *testing.T) {
	var asked, tunnels atomic.Int32
	get := tunnelled(t, &asked, &tunnels)
	for range 3 {
		if code := get("wrong", "/v1/none"); code != http.StatusUnauthorized {
			t.Fatalf("a wrong token: HTTP %d", code)
		}
	}
	if tunnels.Load() != 3 {
		t.Errorf("%d tunnels have carried 3 wrong tokens", tunnels.Load())
	}
	for sent := 0; get("greedy", "/v1/none") != http.StatusTooManyRequests; sent++ {
		if sent > 100*RequestsPerSecond {
			t.Fatal("there is no limit")
		}
	}
	for range RequestsPerSecond {
		if code := get("ann", "/v1/none"); code != http.StatusNotFound {
			t.Fatalf("another user: HTTP %d", code)
		}
	}
}

func TestAPeerIsRememberedOnlyForItsPaths(t *testing.T) {
	var asked, tunnels atomic.Int32
	get := tunnelled(t, &asked, &tunnels)
	for i, c := range []struct {
		token, path string
		asked       int32
	}{
		{"peer", peerPaths + "none", 1}, {"peer", peerPaths + "none", 1}, {"peer", "/v1/none", 2},
		{"wrong", peerPaths + "none", 3}, {"wrong", peerPaths + "none", 4},
	} {
		get(c.token, c.path)
		if asked.Load() != c.asked {
			t.Errorf("after call %d, the apiserver was asked %d times", i, asked.Load())
		}
	}
}
