package link_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/usher-gateway/usher/gateway/admin/link"
	"github.com/usher-gateway/usher/gateway/certs"
	"github.com/usher-gateway/usher/gateway/tunnel"
)

const proxyPath = "/api/v1/namespaces/usher-system/services/https:usher:443/proxy"

// world has an apiserver with a proxy for usher's Service, and one replica at a time behind it.
type world struct {
	t         *testing.T
	apiserver *httptest.Server
	replica   atomic.Pointer[replica]
	// token is the only one that the replica accepts.
	token atomic.Value
}

type replica struct {
	ca      *certs.Authority
	webhook *url.URL
	api     *http.Server
	tunnels atomic.Int32
}

func newWorld(t *testing.T) *world {
	w := &world{t: t}
	w.token.Store("first")
	w.apiserver = httptest.NewUnstartedServer(http.StripPrefix(proxyPath, &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(w.replica.Load().webhook) },
	}))
	w.apiserver.EnableHTTP2 = true
	w.apiserver.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	w.apiserver.StartTLS()
	t.Cleanup(w.apiserver.Close)
	w.startReplica("usher.usher-system.svc")
	return w
}

// startReplica starts one with a new CA. It answers with the size of the body, and the client certificate's name.
func (w *world) startReplica(host string) {
	ca := must(certs.NewAuthority(time.Hour))
	pair := must(ca.Issue(time.Hour, host))
	r := &replica{ca: ca}
	r.api = &http.Server{
		ConnContext: tunnel.ConnContext, ErrorLog: log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
			switch {
			case len(in.TLS.PeerCertificates) > 0:
				fmt.Fprint(out, in.TLS.PeerCertificates[0].Subject.CommonName)
			case in.Header.Get("Authorization") != "Bearer "+w.token.Load().(string):
				http.Error(out, `{"message": "who?"}`, http.StatusUnauthorized)
			default:
				tunnel.From(in.Context()).Claim("ann")
				fmt.Fprint(out, must(io.Copy(io.Discard, in.Body)))
			}
		}),
	}
	listener := tunnel.NewListener()
	config := &tls.Config{Certificates: []tls.Certificate{must(tls.X509KeyPair(pair.Cert, pair.Key))}, ClientAuth: tls.RequestClientCert}
	go func() { _ = r.api.Serve(tls.NewListener(listener, config)) }()
	webhook := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		r.tunnels.Add(1)
		listener.ServeHTTP(out, in)
	}))
	r.webhook = must(url.Parse(webhook.URL))
	w.t.Cleanup(func() {
		r.api.Close()
		webhook.Close()
	})
	w.replica.Store(r)
}

// client gives a function that calls the replica through the tunnel.
func (w *world) client(credentials rest.Config) func(method, body string) (string, error) {
	credentials.Host, credentials.Insecure = w.apiserver.URL, true
	way := link.Tunnel{Cluster: &credentials, Namespace: "usher-system"}
	client := &http.Client{Transport: link.Tunnelled{Transport: must(link.Link{
		Credentials: &credentials, ServerName: way.Host(), Dial: way.Dial,
		CA: func(context.Context) ([]byte, error) { return w.replica.Load().ca.Cert, nil },
	}.Transport())}}
	return func(method, body string) (string, error) {
		response, err := client.Do(must(http.NewRequestWithContext(w.t.Context(), method, "https://"+way.Host(), strings.NewReader(body))))
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		return string(answer), err
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestOneTunnelCarriesManyCalls(t *testing.T) {
	w := newWorld(t)
	call := w.client(rest.Config{BearerToken: "first"})
	for _, size := range []int{0, 3 << 20, 0, 10} {
		if got, err := call("POST", strings.Repeat("x", size)); got != fmt.Sprint(size) {
			t.Fatalf("%d bytes: %q, %v", size, got, err)
		}
	}
	if opened := w.replica.Load().tunnels.Load(); opened != 1 {
		t.Errorf("%d tunnels were opened", opened)
	}
}

func TestALinkOutlastsItsReplicaItsCAAndItsToken(t *testing.T) {
	w := newWorld(t)
	credential := filepath.Join(t.TempDir(), "credential.json")
	issue := func(token string) {
		const format = `{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": %q}}`
		if err := os.WriteFile(credential, fmt.Appendf(nil, format, token), 0o600); err != nil {
			t.Fatal(err)
		}
		w.token.Store(token)
	}
	issue("first")
	call := w.client(rest.Config{ExecProvider: &clientcmdapi.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1", Command: "cat", Args: []string{credential},
		InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
	}})
	for i, change := range []func(){
		func() {},
		func() { issue("second") },
		func() {
			w.replica.Load().api.Close()
			w.startReplica("usher.usher-system.svc")
		},
	} {
		change()
		if got, err := call("GET", ""); got != "0" {
			t.Fatalf("after change %d: %q, %v", i, got, err)
		}
	}
}

func TestAClientCertificateReachesTheGateway(t *testing.T) {
	w := newWorld(t)
	pair := must(w.replica.Load().ca.Issue(time.Hour))
	call := w.client(rest.Config{TLSClientConfig: rest.TLSClientConfig{CertData: pair.Cert, KeyData: pair.Key}})
	if got, err := call("GET", ""); got != "usher" {
		t.Errorf("%q, %v", got, err)
	}
}

// The kubeconfig of these tests verifies no certificate, and that must not hold for the gateway.
func TestTheGatewayIsVerified(t *testing.T) {
	w := newWorld(t)
	w.startReplica("other.usher-system.svc")
	if _, err := w.client(rest.Config{BearerToken: "first"})("GET", ""); !strings.Contains(fmt.Sprint(err), "not usher.usher-system.svc") {
		t.Errorf("another name: %v", err)
	}
	w.startReplica("usher.usher-system.svc")
	w.replica.Load().ca = must(certs.NewAuthority(time.Hour))
	if _, err := w.client(rest.Config{BearerToken: "first"})("GET", ""); !strings.Contains(fmt.Sprint(err), "unknown authority") {
		t.Errorf("another CA: %v", err)
	}
}

func TestCredentialsThatUsherCannotVerify(t *testing.T) {
	_, err := newWorld(t).client(rest.Config{BearerToken: "of-a-proxy"})("GET", "")
	if !apierrors.IsUnauthorized(err) || !strings.Contains(err.Error(), "If a proxy signs you in") {
		t.Errorf("a proxy's token: %v", err)
	}
	_, err = link.Link{Credentials: &rest.Config{Impersonate: rest.ImpersonationConfig{UserName: "ann"}}}.Transport()
	if !errors.Is(err, link.ErrImpersonation) {
		t.Errorf("impersonation: %v", err)
	}
}

func TestARefusedTunnelSaysWhatToDo(t *testing.T) {
	status := func(code int) string {
		return fmt.Sprintf(`{"kind": "Status", "code": %d, "message": "so it is"}`, code)
	}
	for _, c := range []struct {
		code       int
		body, want string
	}{
		{401, status(401), "sign in to the cluster again"},
		{403, status(403), "its value tunnel is off"},
		{404, `{"kind": "Status", "code": 404, "details": {"kind": "services"}}`, "if usher runs outside the cluster, give the URL of a replica's admin port with --server"},
		{404, status(404), "an older release"},
		{404, "usher runs without --tunnel", "switched off"},
		{503, status(503), "cannot reach usher for a tunnel: so it is"},
		{400, "<html>", "refuse WebSockets"},
	} {
		apiserver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, c.body, c.code) }))
		conn, err := link.Tunnel{Cluster: &rest.Config{Host: apiserver.URL}, Namespace: "usher-system"}.Dial(t.Context(), "", "")
		if conn != nil || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%d %s: %v", c.code, c.body, err)
		}
		apiserver.Close()
	}
}
