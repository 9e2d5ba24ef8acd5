package main

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"sigs.k8s.io/yaml"

	"github.com/usher-gateway/usher/cmd/usher/server"
	"github.com/usher-gateway/usher/plugins/examples"
	"github.com/usher-gateway/usher/plugins/manifest"
	"github.com/usher-gateway/usher/plugins/plugintest"
)

const samples = "../../plugins/examples/samples/"

// usher runs a command, checks its exit code and that it printed the texts, and gives its standard output.
func usher(t *testing.T, stdin, line string, code int, texts ...string) string {
	t.Helper()
	t.Setenv("KUBECONFIG", os.DevNull)
	var stdout, stderr bytes.Buffer
	got := run(t.Context(), strings.Fields(line), strings.NewReader(stdin), &stdout, &stderr)
	out := stdout.String() + stderr.String()
	if got != code {
		t.Fatalf("usher %s: exit code %d, want %d:\n%s", line, got, code, out)
	}
	for _, text := range texts {
		if !strings.Contains(out, text) {
			t.Fatalf("usher %s: no %q in:\n%s", line, text, out)
		}
	}
	return stdout.String()
}

func write(t *testing.T, content []byte, err error) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "plugins.yaml")
	if err := errors.Join(err, os.WriteFile(path, content, 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

// serveExamples gives the path of the examples' plugins.yaml, for a server of the test's.
func serveExamples(t *testing.T) string {
	t.Helper()
	s := httptest.NewServer(examples.Handler())
	t.Cleanup(s.Close)
	config, err := examples.Files.ReadFile("plugins.yaml")
	return write(t, bytes.ReplaceAll(config, []byte("http://"+examples.Address), []byte(s.URL)), err)
}

func TestDemo(t *testing.T) {
	usher(t, "", "demo", 0, `+ /metadata/labels/team "shop"`, `+ /spec/containers/1 {"name":"log-shipper"`,
		"2 plugins refuse it", `* plugin "no-privilege"`, `* plugin "pinned-images"`, `"spec":{"retention":{"days":30}}`)
}

func TestUsage(t *testing.T) {
	usher(t, "", "version", 0, "usher ")
	usher(t, "", "completion bash", 0, "__start_usher")
	usher(t, "", "srve", exitInput, "Did you mean this?")
	usher(t, "", "plugin lst", exitInput, "unknown command")
	usher(t, "", "plugin list", exitInput, "--data-dir or --server")
	usher(t, "", "plugin list -o wide", exitInput, "json or yaml")
	usher(t, "", "check", exitInput, "-f")
	usher(t, "", "eject", exitInput, "kubeconfig")
	usher(t, "a: [", "render -f -", exitInput, "stdin: line 1")
	usher(t, "", "serve --namespace default --data-dir "+t.TempDir(), exitInput, "exempt from all plugins")
}

func TestPluginCommands(t *testing.T) {
	config, dir := serveExamples(t), t.TempDir()
	s, err := server.Start(t.Context(), server.Config{DataDir: dir, Listen: "0", AdminListen: "0", MetricsListen: "0"}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = s.Shutdown(context.Background(), 0) }()
	at := " --server " + s.AdminURL + " --data-dir " + dir

	usher(t, "", "check -f "+config, 0, "backups (", "speaks:  v1, v1beta1", "answer:  changed the CREATE of a v1 Pod at /metadata/labels")
	usher(t, "", "plugin register --dry-run -f "+config+at, 0, "admissionplugin/backups created (dry run)")
	usher(t, "", "plugin list"+at, 0, "No plugins")
	usher(t, "", "plugin register -f "+config+at, 0, "admissionplugin/log-shipper created, Ready")
	usher(t, "", "plugin list"+at, 0, "NAME  ", "team-label      Mutating     Enforce   Ignore")
	usher(t, usher(t, "", "plugin get -o yaml"+at, 0), "plugin register -f -"+at, 0, "admissionplugin/team-label configured")
	if got := gjson.Get(usher(t, "", "plugin get backups -o json"+at, 0), "spec.type").Str; got != "Conversion" {
		t.Error(got)
	}
	usher(t, "", "__complete plugin get"+at+" log", 0, "log-shipper\n:4")
	usher(t, "", "explain -f "+samples+"bad-pod.yaml"+at, exitNo, "REFUSED (403): 2 plugins refuse it")

	lost, err := yaml.Marshal(plugintest.NewServer(t).Validator("lost", nil))
	usher(t, "", "check -f "+write(t, lost, err), exitNo, "FAILS", "fault:   ", "HTTP 404")
	usher(t, string(lost), "plugin register -f -"+at, exitNo, "fails its check")
	usher(t, string(lost), "plugin register --skip-check -f -"+at, 0, "created", "Warning: deadlock")

	usher(t, "", "plugin delete lost -f "+config+at, 0, "admissionplugin/lost deleted", "admissionplugin/backups deleted")
	usher(t, "", "plugin get lost"+at, exitNo, "not found")
	usher(t, "", "plugin delete lost --ignore-not-found"+at, 0)
	usher(t, "", "plugin list --token-file "+write(t, []byte("wrong"), nil)+at, exitAccess, "admin.token")
	usher(t, "", "plugin list --server https://127.0.0.1:1 --data-dir "+dir, exitAccess, "connection refused")
}

func TestExplainFromFiles(t *testing.T) {
	config := " --config " + serveExamples(t)
	usher(t, "", "explain -f "+samples+"pod.yaml"+config, 0, "CREATE v1 Pod shop-prod/checkout", "log-shipper: changed", `+ /metadata/labels/team "shop"`,
		"pinned-images: allowed", "Final object", "      name: log-shipper", "ALLOWED")
	usher(t, "", "explain -f "+samples+"bad-pod.yaml"+config, exitNo, "log-shipper: not called, as its objectSelector does not match", "no-privilege: denied", "pinned-images: denied")
	usher(t, "", "explain --operation delete -f "+samples+"bad-pod.yaml"+config, 0, "Plugins for other kinds or operations: ")
	usher(t, "{apiVersion: v1, kind: Deployment}", "explain -f -"+config, exitNo, "(stdin:1)", `no matches for kind "Deployment" in version "v1"`)
	usher(t, "{kind: Pod}", "explain -f -"+config, exitNo, "the object needs an apiVersion")
	if got := gjson.Get(usher(t, "", "explain -o json -f "+samples+"pod.yaml"+config, 0), "items.0.object.metadata.labels.team").Str; got != "shop" {
		t.Error(got)
	}
}

func TestHostileTextStaysText(t *testing.T) {
	plugin, err := yaml.Marshal(plugintest.NewServer(t).Validator("a", plugintest.Deny("\x1b[2J\r\u009b\u202e\nALLOWED")))
	config := write(t, plugin, err)
	for line, code := range map[string]int{"explain -f " + samples + "pod.yaml --config": exitNo, "explain -o json -f " + samples + "pod.yaml --config": exitNo, "check -f": 0} {
		if out := usher(t, "", line+" "+config, code, `\u001b[2J`, `\u009b\u202e`); strings.ContainsAny(out, "\x1b\r\u009b\u202e") || strings.Contains(out, "\nALLOWED") {
			t.Errorf("%s: %q", line, out)
		}
	}
}

func TestRenderAndImport(t *testing.T) {
	line := "render --inject-ca-from usher-system/usher -f " + serveExamples(t)
	rendered := usher(t, "", line, 0, "# log-shipper.plugin.usher.internal: log-shipper\n#   apart, because", "cert-manager.io/inject-ca-from", "path: /validate/no-privilege/")
	if docs, err := manifest.Parse("rendered", []byte(rendered)); err != nil || len(docs) != 2 || rendered != usher(t, "", line, 0) {
		t.Errorf("%d documents, %v, or two renderings differ", len(docs), err)
	}
	usher(t, rendered, "import -f -", exitNo, "no webhook to import") // usher's own

	const native = `{apiVersion: v1, kind: Service}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: policy}
webhooks:
- name: pods.policy.test
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {url: "https://policy.test/pods"}
  rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]
`
	imported := usher(t, native, "import -f -", 0, "validating/policy (pods.policy.test): deadlock",
		"kubectl delete validatingwebhookconfiguration/policy")
	usher(t, imported, "render -f -", 0, "name: pods.policy.test.validating.policy.plugin.usher.internal")
	usher(t, native, "import other -f -", exitInput, `no webhook configuration named "other"`)
	usher(t, native+"  failurPolicy: Ignore\n", "import -f -", exitInput, `stdin:3: unknown field "webhooks[0].failurPolicy"`)
}
