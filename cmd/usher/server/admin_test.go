package server_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers/gorillamux"
	regv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/usher-gateway/usher/cmd/usher/server"
	"github.com/usher-gateway/usher/gateway/admin"
	"github.com/usher-gateway/usher/gateway/admin/explain"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/client"
	"github.com/usher-gateway/usher/plugins/plugintest"
)

func (g *gateway) admin(method, path, body string, header ...string) reply {
	return g.do(method, g.AdminURL+path, body, append([]string{"Authorization", "Bearer " + g.token}, header...)...)
}

func TestARegistrationsLife(t *testing.T) {
	s, g := plugintest.NewServer(t), start(t, server.Config{})
	first := toYAML(s.Validator("a", plugintest.Deny("one")))
	second := toYAML(plugintest.Plugin("a", api.Validating, s.Handle("b", plugintest.Deny("two"))))
	expect := func(want string) {
		t.Helper()
		if got := g.verdict(); got != want {
			t.Fatalf("%s, want %s", got, want)
		}
	}
	g.admin("PUT", "/v1/plugins/a?dryRun=true", first).expect(201)
	g.admin("PUT", "/v1/plugins/a", first, "If-Match", "*").expect(412)
	expect("allowed")

	created := g.admin("PUT", "/v1/plugins/a", first, "If-None-Match", "*").expect(201, `"type":"Ready","status":"True"`)
	etag := created.header.Get("ETag")
	if !strings.Contains(created.header.Get("Warning"), "deadlock") {
		t.Errorf("no warning of the deadlock: %v", created.header)
	}
	expect(`plugin "a": one`)
	if again := g.admin("PUT", "/v1/plugins/a", first).expect(200); again.header.Get("ETag") != etag || etag == "" {
		t.Errorf("the same plugin has the ETags %s and %s", etag, again.header.Get("ETag"))
	}
	g.admin("PUT", "/v1/plugins/a", second, "If-None-Match", "*").expect(412)
	read := g.admin("GET", "/v1/plugins/a", "").expect(200)
	g.admin("PUT", "/v1/plugins/a", read.body).expect(200)
	g.admin("PUT", "/v1/plugins/a", second, "If-Match", etag).expect(200)
	g.admin("PUT", "/v1/plugins/a", first, "If-Match", etag).expect(412)
	g.admin("PUT", "/v1/plugins/a", read.body).expect(409)
	g.admin("DELETE", "/v1/plugins/a", "", "If-Match", etag).expect(412)
	g.admin("DELETE", "/v1/plugins/a?dryRun=All", "").expect(200)

	g.stop(0)
	g = start(t, g.config)
	expect(`plugin "a": two`)
	g.admin("DELETE", "/v1/plugins/a", "").expect(200)
	g.admin("DELETE", "/v1/plugins/a", "").expect(404)
	g.admin("GET", "/v1/plugins", "").expect(200, `"items":[]`)
	expect("allowed")
	for name, calls := range s.Drain() {
		for _, call := range calls {
			if call.Header.Get("Authorization") != "" || strings.Contains(string(call.Body), g.token) {
				t.Errorf("%s was sent the token", name)
			}
		}
	}
}

func TestAllOfV1NeedsTheToken(t *testing.T) {
	s, g := plugintest.NewServer(t), start(t, server.Config{})
	body := toYAML(s.Validator("a", plugintest.Allow()))
	for _, authorization := range []string{"", "Bearer ", "Bearer wrong", "Basic " + g.token, g.token, "Bearer " + g.token + "x"} {
		for _, call := range []string{"PUT /v1/plugins/a", "DELETE /v1/plugins/a", "GET /v1/plugins", "GET /v1/decisions", "POST /v1/explain", "GET /v1/overview", "GET /v1/other", "POST /v1/plugins"} {
			method, path, _ := strings.Cut(call, " ")
			g.admin(method, path, body, "Authorization", authorization).expect(401)
		}
	}
	if g.admin("GET", "/v1/plugins/a", "").expect(404); len(s.Drain()) > 0 {
		t.Error("a plugin was dialled")
	}
	g.admin("POST", "/v1/plugins", "").expect(405, "GET")
}

func TestARefusedRegistrationLeavesTheLastOne(t *testing.T) {
	s := plugintest.NewServer(t)
	g := start(t, server.Config{Path: write(t, "p.yaml", toYAML(s.Mutator("filed", plugintest.Allow())))})
	good := toYAML(s.Validator("a", plugintest.Deny("one")))
	g.admin("PUT", "/v1/plugins/a", good).expect(201)
	elsewhere := func(url string) string {
		return toYAML(plugintest.Plugin("a", api.Validating, regv1.WebhookClientConfig{URL: &url}))
	}
	g.admin("PUT", "/v1/plugins/a", good+"  mode: Loud\n  order: first\n  timeoutSeconds: 99\n  extra: 1\n  namespaceSelector: {matchLabels: {a: b}}\n").
		expect(422, "spec.mode", "spec.order", "spec.timeoutSeconds", "spec.extra", "spec.namespaceSelector")
	g.admin("PUT", "/v1/plugins/a", "a: [").expect(400, "line 1")
	g.admin("PUT", "/v1/plugins/a", "").expect(400, "0 objects")
	g.admin("PUT", "/v1/plugins/a", good+good).expect(400, "2 objects")
	g.admin("PUT", "/v1/plugins/a", "kind: Pod").expect(422, "kind")
	g.admin("PUT", "/v1/plugins/b", good).expect(400, "metadata.name")
	g.admin("PUT", "/v1/plugins/..", strings.Replace(good, "name: a", "name: ''", 1)).expect(422, "metadata.name")
	g.admin("DELETE", "/v1/plugins/..", "").expect(400)
	g.admin("PUT", "/v1/plugins/a?dryrun=true", good).expect(400, "dryRun")
	g.admin("PUT", "/v1/plugins/a", good+"#"+strings.Repeat("x", admin.MaxPluginBytes)).expect(413, "1 MiB")
	g.admin("PUT", "/v1/plugins/a", elsewhere("unix:///run/docker.sock")).expect(422, "only plugins from files")
	g.admin("PUT", "/v1/plugins/a", elsewhere("http://plugin.test")).expect(422, "loopback only")
	g.admin("PUT", "/v1/plugins/a", toYAML(plugintest.Plugin("a", api.Validating, s.Handle("lost", nil)))).expect(422, "HTTP 404", "correct the path")
	g.admin("PUT", "/v1/plugins/a", elsewhere("http://127.0.0.1:1")).expect(422, "cannot reach", "skipCheck")
	if got := g.verdict(); got != `plugin "a": one` {
		t.Fatal(got)
	}
	g.admin("PUT", "/v1/plugins/a?skipCheck=true", elsewhere("http://127.0.0.1:1")).expect(200)
	eventually(t, "it is unhealthy", func() bool {
		return g.admin("GET", "/v1/plugins/a", "").Get(`status.conditions.#(type=="Healthy").status`).Str == "False"
	})

	g.admin("PUT", "/v1/plugins/filed", toYAML(s.Validator("filed", plugintest.Allow()))).expect(409, "the file wins")
	g.admin("DELETE", "/v1/plugins/filed", "").expect(409, "the file wins")
	g.admin("GET", "/v1/plugins", "").expect(200, `"name":"a"`, "FromFile")
}

func TestTheAPIsLimits(t *testing.T) {
	s := plugintest.NewServer(t)
	var plugins []any
	for i := range admin.MaxPlugins {
		plugins = append(plugins, plugintest.Plugin(fmt.Sprint("p", i), api.Validating, regv1.WebhookClientConfig{URL: &s.URL}))
	}
	g := start(t, server.Config{Path: write(t, "p.yaml", toYAML(plugins...))})
	g.admin("PUT", "/v1/plugins/a", toYAML(s.Validator("a", plugintest.Allow()))).expect(403, "2000 plugins")
	g.admin("POST", "/v1/explain", strings.Repeat("---\n{apiVersion: v1, kind: Node}\n", explain.MaxObjects+1)).expect(413, "100")
	for range 100 * admin.RequestsPerSecond {
		if r := g.admin("GET", "/v1/other", ""); r.code == 429 && r.header.Get("Retry-After") == "1" {
			return
		}
	}
	t.Error("the rate is not limited")
}

func TestConcurrentChangesUnderLoad(t *testing.T) {
	s, g := plugintest.NewServer(t), start(t, server.Config{})
	c, err := client.FromDataDir(g.AdminURL, g.config.DataDir)
	must(t, err)
	register := func(name, text string) error {
		_, _, err := c.Register(t.Context(), plugintest.Plugin(name, api.Validating, s.Handle(text, plugintest.Deny(text))), client.Options{SkipCheck: true})
		return err
	}
	must(t, register("steady", "always"))
	stop := load(func() {
		if verdict := g.verdict(); !strings.Contains(verdict, `"steady": always`) || strings.Contains(verdict, "failed") {
			t.Errorf("under change: %s", verdict)
		}
	})
	var writers sync.WaitGroup
	for w := range uint64(6) {
		writers.Go(func() {
			random := rand.New(rand.NewPCG(w, 4))
			for i := range 25 {
				name := fmt.Sprint("p", random.IntN(4))
				if random.IntN(3) > 0 {
					if err := register(name, fmt.Sprintf("w%d-%d", w, i)); err != nil {
						t.Error(err)
					}
				} else if err := c.Delete(t.Context(), name); err != nil && !apierrors.IsNotFound(err) {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	stop()

	listed, err := c.List(t.Context())
	must(t, err)
	live := g.verdict()
	for _, p := range listed {
		if !strings.Contains(live, fmt.Sprintf("%q: %s", p.Name, strings.TrimPrefix(*p.Spec.ClientConfig.URL, s.URL+"/"))) || strings.Count(live, `plugin "`) != len(listed) {
			t.Errorf("%s is listed at %s, and the table says: %s", p.Name, *p.Spec.ClientConfig.URL, live)
		}
	}
	g.stop(0)
	if stored := start(t, g.config).verdict(); stored != live {
		t.Errorf("the table had:\n%s\nthe data folder has:\n%s", live, stored)
	}
}

// The description is valid OpenAPI, and real answers conform to it.
func TestOpenAPIAndExplain(t *testing.T) {
	s, g := plugintest.NewServer(t), start(t, server.Config{})
	description, err := openapi3.NewLoader().LoadFromData([]byte(g.do("GET", g.AdminURL+"/openapi.yaml", "").expect(200).body))
	must(t, err)
	must(t, description.Validate(t.Context()))
	description.Servers[0].URL = g.AdminURL
	router, err := gorillamux.NewRouter(description)
	must(t, err)
	operations := map[string]bool{}
	call := func(method, path, body string, code int, texts ...string) reply {
		t.Helper()
		r := g.admin(method, path, body).expect(code, texts...)
		input := &openapi3filter.RequestValidationInput{}
		input.Request, _ = http.NewRequestWithContext(t.Context(), method, g.AdminURL+path, nil)
		input.Route, input.PathParams, err = router.FindRoute(input.Request)
		must(t, err)
		operations[input.Route.Operation.OperationID] = true
		must(t, openapi3filter.ValidateResponse(t.Context(), (&openapi3filter.ResponseValidationInput{RequestValidationInput: input, Status: r.code, Header: r.header}).SetBodyBytes([]byte(r.body))))
		return r
	}
	call("PUT", "/v1/plugins/a", toYAML(s.Mutator("a", plugintest.Label("k", "1"))), 201)
	call("PUT", "/v1/plugins/b", toYAML(s.Mutator("b", plugintest.Label("k", "2"), func(s *api.Spec) { s.Writes = []string{"/metadata"} })), 201)
	call("PUT", "/v1/plugins/c", toYAML(s.Validator("c", plugintest.Deny("no"), plugintest.Labelled("k", "2"))), 201)
	call("PUT", "/v1/plugins/d", toYAML(s.Validator("d", plugintest.Deny("no"), plugintest.Labelled("k", "1"))), 201)
	call("PUT", "/v1/plugins/e", "kind: Pod", 422)
	call("GET", "/v1/plugins/a", "", 200)
	call("GET", "/v1/plugins", "", 200)

	s.Drain()
	e := call("POST", "/v1/explain?namespace=shop&as=dev", "{apiVersion: v1, kind: Pod, metadata: {name: web}}\n---\n{apiVersion: v1, kind: Node, metadata: {name: a}}", 200)
	if got := e.Get(`[allowed,items.#.allowed,items.0.diffs.#.changes.0.value,items.0.object.spec.dnsPolicy,items.0.status.message,items.0.phases.1.notCalled.0.plugin]`).Raw; got !=
		`[false,[false,true],[{"k":"1"},"2"],"ClusterFirst","plugin \"c\": no","d"]` {
		t.Errorf("%s from %s", got, e.body)
	}
	if sent := s.Calls("c")[0].Get("request.[dryRun,namespace,userInfo.username]").Raw; sent != `[true,"shop","dev"]` {
		t.Errorf("the plugin was sent %s", sent)
	}
	call("POST", "/v1/explain", "{apiVersion: v1, kind: Pod, spec: {hostname: 7}}", 200, `"allowed":false`, "spec.hostname: must be a string")
	call("GET", "/v1/decisions", "", 200, `"items":[]`) // an explanation holds values, and is not recorded

	g.review("/mutate", "Pod", `{"metadata":{}}`)
	g.review("/validate", "Pod", `{"metadata":{"labels":{"k":"1"}}}`)
	eventually(t, "both are recorded", func() bool { return call("GET", "/v1/decisions", "", 200).Get("items.#").Int() == 2 })
	// Ids start at a random number, so they are counted from the first one here.
	base := call("GET", "/v1/decisions", "", 200).Get("items.1.id").Int() - 1
	counted := func(list reply) string {
		var ids []string
		for _, id := range list.Get("items.#.id").Array() {
			ids = append(ids, fmt.Sprint(id.Int()-base))
		}
		return "[" + strings.Join(ids, ",") + "]"
	}
	for query, want := range map[string]string{"": "[2,1]", "limit=1": "[2]", "result=changed": "[1]", "plugin=d": "[2]", "plugin=a&outcome=denied": "[]", "phase=Mutating&q=POD": "[1]", "namespace=x": "[]"} {
		if got := counted(call("GET", "/v1/decisions?"+query, "", 200)); got != want {
			t.Errorf("%s: %s, want %s", query, got, want)
		}
	}
	call("GET", fmt.Sprint("/v1/decisions/", base+1), "", 200, `"overwrote":[{"plugin":"a","path":"/metadata/labels/k","text":"changed label k"}]`)
	call("GET", fmt.Sprint("/v1/decisions/", base+9), "", 404)
	call("GET", "/v1/overview", "", 200, `"role":"entry","plugins":["a"]`)
	call("DELETE", "/v1/plugins/a", "", 200)
	if len(operations) != 8 {
		t.Errorf("only these operations were tried: %v", operations)
	}
}
