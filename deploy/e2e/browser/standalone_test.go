//go:build e2e

package browser

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	regv1 "k8s.io/api/admissionregistration/v1"

	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
)

// consolePlugins between them make every kind of call.
func consolePlugins(t *testing.T) []*api.AdmissionPlugin {
	s, pure := plugintest.NewServer(t), plugintest.Pure
	after := func(ms int, h http.Handler) http.Handler {
		return plugintest.After(time.Duration(ms)*time.Millisecond, h)
	}
	at := func(order int32, reads ...string) func(*api.Spec) {
		return func(s *api.Spec) { s.Order, s.Reads = order, reads }
	}
	mode := func(mode api.Mode) func(*api.Spec) { return func(s *api.Spec) { s.Mode = mode } }
	kind := func(kind string) func(*api.Spec) {
		return plugintest.Kinds(api.GroupVersionKind{Version: "v1", Kind: kind})
	}
	pods := plugintest.Rules(plugintest.Rule("", "v1", "pods", regv1.Create, regv1.Update)) // unlike kinds, these can share without a cluster
	var seen atomic.Bool
	allowOnceThenLabel := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if seen.Swap(true) {
			plugintest.Label("owner", "shop").ServeHTTP(w, r)
		} else {
			plugintest.Allow().ServeHTTP(w, r)
		}
	})
	quoting := plugintest.Deny("message "+hostileMarkup)(t.Context(), nil)
	quoting.Warnings = []string{"warning " + hostileMarkup}
	wordy := plugintest.Deny(strings.Repeat("The rule that this object breaks has a long story. ", 30)+"This is the last word.")(t.Context(), nil)
	for i := range 20 {
		wordy.Warnings = append(wordy.Warnings, fmt.Sprintf("warning %02d: this field is deprecated", i+1))
	}
	careless := plugintest.Labelled("careless", "yes")
	return []*api.AdmissionPlugin{
		s.Mutator("default-labels", after(6, plugintest.Label("team", "unassigned")), pods, pure, at(10, "/metadata/labels")),
		s.Mutator("team-label", after(9, plugintest.Label("team", "payments")), pods, pure, at(20, "/metadata/labels")),
		s.Mutator("log-sidecar", after(14, plugintest.Patch(`[{"op":"add","path":"/spec/containers/-","value":{"name":"shipper","image":"registry.example/shipper:2"}}]`)), pods, pure, at(30, "/spec/containers")),
		s.Mutator("registry-mirror", after(4, plugintest.Allow("registry.example is not mirrored in this region")), pods, pure, at(40, "/spec/imagePullSecrets")),
		s.Mutator("priority-class", after(3, plugintest.Patch(`[{"op":"add","path":"/spec/priorityClassName","value":"standard"}]`)), pods, at(50), mode(api.Warn)),
		s.Mutator("gpu-tolerations", plugintest.Allow(), pods, at(60), plugintest.Labelled("accelerator", "gpu")),

		s.Mutator("config-checksum", plugintest.Allow(), kind("ConfigMap"), at(70), pure, func(s *api.Spec) { s.ReinvocationPolicy = regv1.IfNeededReinvocationPolicy }),
		s.Mutator("config-owner", allowOnceThenLabel, kind("ConfigMap"), at(80), pure),
		s.Mutator("config-schema", plugintest.Allow(), kind("ConfigMap"), at(90), pure),

		s.Validator("no-latest", after(3, plugintest.Deny(`container "app" uses the tag latest`)), careless),
		s.Validator("require-owner", after(5, plugintest.Deny("the Pod has no owner label")), careless, func(s *api.Spec) { s.Isolate = true }),
		s.Validator("cost-budget", after(8, plugintest.Deny("the namespace is over its budget")), mode(api.Shadow)),
		s.Validator("slow-audit", plugintest.Hang(), mode(api.Shadow), kind("LimitRange"), plugintest.Timeout(30)),
		s.Validator("exec-guard", plugintest.Allow(), plugintest.Rules(plugintest.Rule("", "v1", "pods/exec", regv1.Connect))),
		s.Validator("quoting", plugintest.Answer(quoting), kind("Service")),
		s.Validator("wordy", plugintest.Answer(wordy), plugintest.Rules(
			plugintest.Rule("", "v1", "endpoints", regv1.Create), plugintest.Rule("", "v1", "secrets", regv1.Create))),
		plugintest.Plugin("image-signatures", api.Validating, regv1.WebhookClientConfig{URL: new("https://" + rig.FreeAddress())}, plugintest.Ignore, careless),
	}
}

// consoleGateway is a standalone usher, and a client that plays the apiserver.
type consoleGateway struct {
	*rig.Usher
	config, token string
	client        *http.Client
}

// traceOf is the id of the trace in which an object is created.
func traceOf(object string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(object))) }

func startConsoleGateway(t *testing.T, plugins ...*api.AdmissionPlugin) *consoleGateway {
	t.Helper()
	config, data := filepath.Dir(write(t, "plugins.yaml", []byte(toYAML(t, plugins...)))), t.TempDir()
	u := startUsher(t, "--config", config, "--data-dir", data)
	token, err := os.ReadFile(filepath.Join(data, "admin.token"))
	ok(t, err)
	ca, err := os.ReadFile(filepath.Join(data, "ca.crt"))
	ok(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	return &consoleGateway{u, config, string(token), &http.Client{Transport: transport, Timeout: rig.RequestTimeout}}
}

// traffic makes the decisions that the steps look at. Those that come first teach usher whom to call early.
func (g *consoleGateway) traffic(t *testing.T) {
	t.Helper()
	for _, name := range []string{"billing/api", "billing/worker", "search/indexer", "shop/cart", "shop/checkout"} {
		g.review(t, "/mutate", "Pod", name, "app")
		g.review(t, "/validate", "Pod", name, "app")
	}
	g.review(t, "/mutate", "ConfigMap", "shop/flags", "app")
	g.review(t, "/mutate", "ConfigMap", "shop/settings", "app")
	g.review(t, "/validate", "Pod", "search/careless", "careless")

	rendered := usher(t, "render", "--config", g.config, "--advertise-url", g.WebhookURL)
	entry := regexp.MustCompile(`/validate/\S*no-latest\S*`).FindString(rendered)
	g.review(t, entry, "Pod", "search/through-entry", "careless")
}

// review sends the creation of an object, given as namespace/name, that has one label set to "yes".
func (g *consoleGateway) review(t *testing.T, path, kind, object, label string) {
	t.Helper()
	namespace, name, _ := strings.Cut(object, "/")
	spec := ""
	if kind == "Pod" { // with the container's defaults, as the apiserver sends it
		spec = `,"spec":{"containers":[{"name":"app","image":"registry.example/app:1","imagePullPolicy":"IfNotPresent",
			"resources":{},"terminationMessagePath":"/dev/termination-log","terminationMessagePolicy":"File"}]}`
	}
	body := fmt.Sprintf(`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{
		"uid":"705ab4f5-6393-41e8-b7cc-42010a800002","operation":"CREATE","namespace":%[1]q,"name":%[2]q,
		"kind":{"version":"v1","kind":%[3]q},"resource":{"version":"v1","resource":%[4]q},
		"userInfo":{"username":"system:serviceaccount:ci:deployer"},
		"object":{"apiVersion":"v1","kind":%[3]q,"metadata":{"namespace":%[1]q,"name":%[2]q,"labels":{%[5]q:"yes"}}%[6]s}}}`,
		namespace, name, kind, strings.TrimSuffix(strings.ToLower(kind), "s")+"s", label, spec)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, g.WebhookURL+path, strings.NewReader(body))
	ok(t, err)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Traceparent", "00-"+traceOf(object)+"-00f067aa0ba902b7-01")
	response, err := g.client.Do(request)
	ok(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Fatalf("POST %s: %s", path, response.Status)
	}
}
