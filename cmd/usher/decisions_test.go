package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/usher-gateway/usher/cmd/usher/server"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
)

// busyGateway is one without a cluster. It gives its flags, and a function that sends it a review of a new object.
func busyGateway(t *testing.T) (flags string, send func(path, namespace, metadata string)) {
	t.Helper()
	plugins := plugintest.NewServer(t)
	var config strings.Builder
	for _, p := range []*api.AdmissionPlugin{
		plugins.Mutator("a-mesh", plugintest.Patch(`[{"op":"add","path":"/spec/containers/-","value":{"name":"mesh-proxy","image":"p:1"}}]`)),
		plugins.Mutator("b-mirror", plugintest.Patch(`[{"op":"replace","path":"/spec/containers/1/image","value":"hunter2"}]`)),
		plugins.Validator("guard", plugintest.Deny("no root\nTime: \x1b[2J"), plugintest.Labelled("bad", "y")),
		plugins.Validator("late", plugintest.After(4*time.Second, plugintest.Deny("no")), plugintest.Labelled("late", "y"),
			func(s *api.Spec) { s.Mode = api.Shadow }),
		plugins.Validator("trial", plugintest.Deny("not yet"), func(s *api.Spec) { s.Mode = api.Warn }),
	} {
		if err := printYAML(&config, p); err != nil {
			t.Fatal(err)
		}
	}
	const free = "127.0.0.1:0"
	dir := t.TempDir()
	s, err := server.Start(t.Context(), server.Config{
		Path: write(t, []byte(config.String()), nil), DataDir: dir, Listen: free, AdminListen: free, MetricsListen: free,
	}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Shutdown(context.WithoutCancel(t.Context()), 0) })
	// With one connection, each review is recorded before the next is read.
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, MaxConnsPerHost: 1}
	t.Cleanup(transport.CloseIdleConnections)
	post := func(path, body string) {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, s.WebhookURL+path, strings.NewReader(body))
		response, err := transport.RoundTrip(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		_, _ = io.Copy(io.Discard, response.Body)
	}
	return " --data-dir " + dir + " --server " + s.AdminURL, func(path, namespace, metadata string) {
		post(path, fmt.Sprintf(`{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{"uid":"1",
			"kind":{"version":"v1","kind":"Pod"},"resource":{"version":"v1","resource":"pods"},"operation":"CREATE",
			"name":%q,"namespace":%q,"userInfo":{"username":"ann"},"object":{"apiVersion":"v1","kind":"Pod",
			"metadata":%s,"spec":{"containers":[{"name":"app","image":"app:1"}]}}}}`, gjson.Get(metadata, "name").Str, namespace, metadata))
		post("/nowhere", "")
	}
}

func TestDecisions(t *testing.T) {
	gateway, send := busyGateway(t)
	const owned = `"generateName":"web-5d9c7b6f4-","labels":{"bad":"y"},
		"ownerReferences":[{"kind":"ReplicaSet","name":"web-5d9c7b6f4","controller":true}]`
	send("/mutate", "shop", `{`+owned+`}`)
	send("/validate", "shop", `{"name":"web-5d9c7b6f4-x7k2p",`+owned+`}`)
	send("/mutate", "shop", `{"generateName":"job-"}`)
	send("/validate", "default", `{"name":"solo"}`)
	send("/validate", "", `{"name":"global"}`)

	varying := regexp.MustCompile(`\d{4}-\d\d-\d\d \d\d:\d\d:\d\d|id \d+|[\d.]+m?s\b|slowest was \S+`)
	const want = `CREATE Pod shop/web-5d9c7b6f4-x7k2p: DENIED (403)
  _, by ann for ReplicaSet/web-5d9c7b6f4 (_)
  Mutating
    a-mesh: changed (_)
      added container mesh-proxy
    b-mirror: changed (_)
      changed image of container mesh-proxy, overwriting a-mesh
  Validating
    guard: denied (_)
      no root
        Time: \u001b[2J
    trial: would deny (_, mode Warn)
      not yet
  Time: _: _ waiting for plugins, _ in usher, _ in the apiserver and other webhooks; the _
`
	for _, object := range []string{"deploy/web", "Deploy/web", "Deployment web", "deployments.apps/web", "rs/web-5d9c7b6f4", "po/web-5d9c7b6f4-x7k2p"} {
		if got := varying.ReplaceAllString(usher(t, "", "decisions -n shop "+object+gateway, 0), "_"); got != want {
			t.Fatalf("%s:\n%s", object, got)
		}
	}
	usher(t, "", "decisions -n shop deploy/we"+gateway, exitNo, `No request matches in the namespace "shop". usher has all of the last`)
	usher(t, "", "decisions -n shop --plugin mesh"+gateway, 0, "No request matches", "did you mean a-mesh?")
	usher(t, "", "decisions -n shop pod/job-abcde"+gateway, 0, "no validator saw the name job-abcde", "shop/job-*: CHANGED",
		"the apiserver may have refused it afterwards")
	usher(t, "", "decisions pod/global"+gateway, 0, "Pod global: ALLOWED")
	for flags, want := range map[string]string{
		"":                                   `["solo"]`,
		"-A --limit 2":                       `["global","solo"]`,
		"-A --result denied,changed":         `["job-*","web-5d9c7b6f4-x7k2p"]`,
		"-A --plugin guard --since 10m":      `["web-5d9c7b6f4-x7k2p"]`,
		"-A --plugin trial --outcome denied": `["global","solo","web-5d9c7b6f4-x7k2p"]`,
		"-A --plugin trial --outcome failed": `[]`,
		"-A --user bob":                      `[]`,
		"-A --until 1h":                      `[]`,
		"-A svc":                             `[]`,
	} {
		if got := gjson.Get(usher(t, "", "decisions -o json "+flags+gateway, 0), "items.#.name").Raw; got != want {
			t.Errorf("%q lists %s", flags, got)
		}
	}
	usher(t, "", "decisions -n shop"+gateway, 0, "RESULT", "denied: guard; would deny: trial; changed: a-mesh,b-mirror")
	for _, bad := range []string{"pod/", "--result no", "--outcome no", "--since soon", "--limit 0", "-A -n shop"} {
		usher(t, "", "decisions "+bad+gateway, exitInput)
	}
}

func TestDecisionsAreWatched(t *testing.T) {
	gateway, send := busyGateway(t)
	t.Setenv("KUBECONFIG", os.DevNull)
	send("/validate", "shop", `{"name":"first"}`)
	ctx, interrupt := context.WithTimeout(t.Context(), time.Minute)
	defer interrupt()
	printed, stdout := io.Pipe()
	exited := make(chan int, 1)
	go func() {
		exited <- run(ctx, strings.Fields("decisions -w -n shop"+gateway), nil, stdout, t.Output())
		stdout.Close()
	}()
	lines := bufio.NewScanner(printed)
	for _, want := range []string{"RESULT", "shop/first", "running: late", "would deny: late"} {
		if !lines.Scan() || !strings.Contains(lines.Text(), want) {
			t.Fatalf("want %q, got %q", want, lines.Text())
		}
		if want == "shop/first" {
			send("/validate", "shop", `{"name":"second","labels":{"late":"y"}}`)
		}
	}
	interrupt()
	if lines.Scan() || <-exited != 0 {
		t.Errorf("it went on with %q, or failed", lines.Text())
	}
}
