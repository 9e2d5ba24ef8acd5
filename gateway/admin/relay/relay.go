// Package relay serves the console on loopback, and passes the page's calls on to a gateway with the user's own
// credentials. The page never holds those. It holds a secret that is good only here, until the process ends.
//
// Other local users can reach a loopback port, and so can any page in the user's browser. Neither has the secret:
// there is no cookie that a browser would add by itself, and no page of another origin gets an answer.
package relay

import (
	"crypto/subtle"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/gateway/admin/console"
)

// readable are the parts of the API that the page reads, by the first segment after /v1/.
var readable = []string{"overview", "figures", "requests", "decisions", "plugins"}

// Config is what a relay stands between.
type Config struct {
	// Secret is what the page must send as its bearer token.
	Secret string
	// Gateway is the URL of the admin API. Transport verifies it, and adds the credentials.
	Gateway   *url.URL
	Transport http.RoundTripper
	// Explain answers POST /v1/explain. With nil, the gateway does.
	Explain http.Handler
}

type relay struct {
	secret           string
	gateway, explain http.Handler
}

// New returns the handler of a loopback port.
func New(config Config) http.Handler {
	gateway := &httputil.ReverseProxy{
		Transport: config.Transport,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(config.Gateway)
			r.Out.Header = http.Header{} // Neither the secret nor another local server's cookies go on.
		},
		ErrorHandler: unreachable,
		ErrorLog:     log.New(io.Discard, "", 0), // It would report each call that the page gives up.
	}
	if config.Explain == nil {
		config.Explain = gateway
	}
	return &relay{secret: config.Secret, gateway: gateway, explain: config.Explain}
}

func (h *relay) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	call, isAPI := strings.CutPrefix(r.URL.Path, "/v1/")
	part, _, _ := strings.Cut(call, "/")
	switch {
	case !isLoopback(r.Host):
		refuse(w, http.StatusForbidden, "usher console answers only as 127.0.0.1 or localhost")
	case !isAPI:
		console.Handler().ServeHTTP(w, r)
	case !isSameOrigin(r):
		refuse(w, http.StatusForbidden, "usher console answers only its own page")
	case subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+h.secret)) != 1:
		refuse(w, http.StatusUnauthorized, "open the address that usher console has printed; each run has a new one")
	case r.Method == http.MethodPost && call == "explain":
		h.explain.ServeHTTP(w, r)
	case r.Method == http.MethodGet && slices.Contains(readable, part) && path.Clean(call) == call:
		h.gateway.ServeHTTP(w, r)
	default:
		refuse(w, http.StatusForbidden, "usher console passes on only the page's reads, and explain")
	}
}

// isLoopback stops DNS rebinding, in which a page has its own name resolve to this host.
// Any port will do, so that ssh can forward another one.
func isLoopback(host string) bool {
	return slices.Contains([]string{"127.0.0.1", "localhost", "::1"}, (&url.URL{Host: host}).Hostname())
}

// isSameOrigin is false if a browser says that another page has sent the request.
func isSameOrigin(r *http.Request) bool {
	return slices.Contains([]string{"", "http://" + r.Host}, r.Header.Get("Origin")) &&
		slices.Contains([]string{"", "same-origin"}, r.Header.Get("Sec-Fetch-Site"))
}

// unreachable answers a call that did not get to the gateway's API.
func unreachable(w http.ResponseWriter, _ *http.Request, err error) {
	switch {
	case apierrors.IsUnauthorized(err):
		refuse(w, http.StatusUnauthorized, err.Error())
	case apierrors.IsForbidden(err):
		refuse(w, http.StatusForbidden, err.Error())
	default:
		refuse(w, http.StatusBadGateway, err.Error())
	}
}

func refuse(w http.ResponseWriter, code int32, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(int(code))
	_ = json.NewEncoder(w).Encode(metav1.Status{ //nolint:errchkjson // The page is gone.
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: code, Message: message,
	})
}
