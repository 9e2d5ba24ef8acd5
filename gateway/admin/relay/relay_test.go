package relay_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/usher-gateway/usher/gateway/admin/relay"
)

func TestNobodyBorrowsTheSignIn(t *testing.T) {
	var passed atomic.Int32
	gateway := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		passed.Add(1)
		fmt.Fprintf(w, "%s %s [%s%s]", r.Method, r.URL, r.Header.Get("Authorization"), r.Header.Get("Cookie"))
	}))
	defer gateway.Close()
	address, _ := url.Parse(gateway.URL)
	local := httptest.NewServer(relay.New(relay.Config{Secret: "s3cret", Gateway: address, Transport: gateway.Client().Transport}))
	defer local.Close()

	check := func(call, header string, code int, want string) {
		t.Helper()
		method, path, _ := strings.Cut(call, " ")
		request, _ := http.NewRequestWithContext(t.Context(), method, local.URL+path, nil)
		request.Header.Set("Authorization", "Bearer s3cret")
		if name, value, ok := strings.Cut(header, ": "); ok {
			request.Header.Set(name, value)
		}
		request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
		passed.Store(0)
		response, err := local.Client().Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		if response.StatusCode != code || !strings.Contains(string(body), want) || code != http.StatusOK && passed.Load() > 0 {
			t.Errorf("%s with %q: HTTP %d after %d calls: %s", call, header, response.StatusCode, passed.Load(), body)
		}
		if response.Header.Get("Set-Cookie")+response.Header.Get("Access-Control-Allow-Origin") != "" {
			t.Errorf("%s: the headers are %v", call, response.Header)
		}
	}
	check("GET /v1/requests?q=web", "Cookie: other=1", 200, "GET /v1/requests?q=web []")
	check("GET /v1/requests/7", "Sec-Fetch-Site: same-origin", 200, "/v1/requests/7")
	check("GET /v1/overview", "Host: localhost:8000", 200, "/v1/overview")
	check("POST /v1/explain", "Origin: "+local.URL, 200, "POST /v1/explain")
	check("GET /", "Authorization: ", 200, "<title>")

	for _, secret := range []string{"", "Bearer ", "Bearer s3cre", "Bearer s3cret2", "s3cret"} {
		check("GET /v1/requests", "Authorization: "+secret, 401, "has printed")
		check("POST /v1/explain?token=s3cret", "Authorization: "+secret, 401, "has printed")
	}
	for _, host := range []string{"rebound.test", "127.0.0.1.rebound.test:80", "localhost.rebound.test"} {
		check("GET /", "Host: "+host, 403, "only as 127.0.0.1")
		check("GET /v1/requests", "Host: "+host, 403, "only as 127.0.0.1")
	}
	for _, header := range []string{
		"Origin: https://other.test", "Origin: http://127.0.0.1:1", "Origin: null", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site",
	} {
		for _, call := range []string{"GET /v1/requests", "POST /v1/explain", "OPTIONS /v1/explain"} {
			check(call, header, 403, "its own page")
		}
	}
	for _, call := range []string{
		"PUT /v1/plugins/a", "DELETE /v1/plugins/a", "POST /v1/plugins", "POST /v1/explain/accounts",
		"GET /v1/replica/requests", "GET /v1/requests/../replica/requests", "GET /v1/requests/%2e%2e/replica/requests",
	} {
		check(call, "", 403, "only the page's reads")
	}
	gateway.Close()
	check("GET /v1/requests", "", 502, "connection refused")
}
