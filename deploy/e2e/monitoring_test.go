//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	regv1 "k8s.io/api/admissionregistration/v1"
	"sigs.k8s.io/yaml"

	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
	"github.com/usher-gateway/usher/plugins/webhook"
)

const alertCases = "testdata/alerts-test.yaml"

func alertRules(t *testing.T) []gjson.Result {
	t.Helper()
	data, err := yaml.YAMLToJSON(chartFile(t, "files/alerts.yaml"))
	ok(t, err)
	rules := gjson.GetBytes(data, "groups.#.rules|@flatten").Array()
	if len(rules) == 0 {
		t.Fatal("there are no alerts")
	}
	return rules
}

func TestEveryAlertFires(t *testing.T) {
	t.Parallel()
	run(t, nil, "", tool(t, "promtool"), "test", "rules", alertCases).expect(t, 0, "SUCCESS")
	data, err := os.ReadFile(alertCases)
	ok(t, err)
	data, err = yaml.YAMLToJSON(data)
	ok(t, err)
	fired := gjson.GetBytes(data, "tests.#.alert_rule_test|@flatten|#(exp_alerts.#>0)#.alertname").Array()
	for _, rule := range alertRules(t) {
		if name := rule.Get("alert").Str; !slices.ContainsFunc(fired, func(f gjson.Result) bool { return f.Str == name }) {
			t.Errorf("no case in %s fires %s", alertCases, name)
		}
	}
}

func TestEveryAlertIsDocumented(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/operations.md")
	ok(t, err)
	for _, rule := range alertRules(t) {
		if name := rule.Get("alert").Str; !regexp.MustCompile("(?m)^\\| `?" + name + "`? \\|").Match(page) {
			t.Errorf("docs/operations.md has no row for %s", name)
		}
	}
}

// prometheusAPI asks a real Prometheus.
type prometheusAPI struct {
	t   *testing.T
	url string
}

// startPrometheus has one scrape the apiserver, usher and the watchdog, and waits for the first scrape of each.
func (c *cluster) startPrometheus(u *rig.Usher, watchdogAddress string) prometheusAPI {
	t, address := c.t, rig.FreeAddress()
	t.Helper()
	config := write(t, "prometheus.yaml", fmt.Appendf(nil, `
global: {scrape_interval: 2s}
scrape_configs:
- job_name: usher
  static_configs: [{targets: [%q]}]
- job_name: usher-watchdog
  static_configs: [{targets: [%q]}]
- job_name: apiserver
  scheme: https
  tls_config: {ca_file: %q}
  authorization: {credentials: %q}
  static_configs: [{targets: [%q]}]
`, strings.TrimPrefix(u.MetricsURL, "http://"), watchdogAddress,
		write(t, "ca.crt", c.CA.Cert), c.Config.BearerToken, strings.TrimPrefix(c.Config.Host, "https://")))
	process, err := rig.Run(t.TempDir(), nil, tool(t, "prometheus"), "--config.file", config, "--storage.tsdb.path", t.TempDir(),
		"--web.listen-address", address, "--enable-feature", "exemplar-storage")
	ok(t, err)
	t.Cleanup(process.Kill)
	p := prometheusAPI{t, "http://" + address + "/api/v1/"}
	ok(t, process.Await(func() error {
		_, err := p.series("sum(up) == 3")
		return err
	}))
	return p
}

// series gives the results of a query that have a number, or an error if there is none.
func (p prometheusAPI) series(query string) ([]gjson.Result, error) {
	body, err := fetchPlain(p.t.Context(), p.url+"query?query="+url.QueryEscape(query))
	found := gjson.Get(body, `data.result.#(value.1!="NaN")#.metric`).Array()
	if len(found) == 0 {
		return nil, errors.Join(fmt.Errorf("no data for %s", query), err)
	}
	return found, nil
}

// gives is nil if a query has data, with each of the labels on some series.
func (p prometheusAPI) gives(query string, labels ...string) error {
	found, err := p.series(query)
	for _, label := range labels {
		if err == nil && !slices.ContainsFunc(found, func(series gjson.Result) bool { return series.Get(label).Exists() }) {
			err = fmt.Errorf("no label %s in the result of %s", label, query)
		}
	}
	return err
}

func (p prometheusAPI) linksToTraces(query string) error {
	body, err := fetchPlain(p.t.Context(), p.url+"query_exemplars?query="+url.QueryEscape(query))
	if len(gjson.Get(body, "data.0.exemplars.0.labels.trace_id").Str) != 32 {
		return errors.Join(fmt.Errorf("no exemplar with a trace_id for %s", query), err)
	}
	return nil
}

// captures gives the first group of each match.
func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func TestMonitoringOnARealPrometheus(t *testing.T) {
	t.Parallel()
	c, s := newCluster(t), plugintest.NewServer(t)
	collector := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})) // only traced reviews leave exemplars
	t.Cleanup(collector.Close)
	address := rig.FreeAddress()
	u := startUsher(t, []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL}, "--kubeconfig", c.Kubeconfig, "--listen", address, "--advertise-url", "https://"+address)
	nowhere := regv1.WebhookClientConfig{URL: new("https://" + rig.FreeAddress())}
	c.behindUsher(
		plugintest.Plugin("optional-mutator", api.Mutating, nowhere, plugintest.Ignore,
			plugintest.Kinds(api.GroupVersionKind{Version: "v1", Kind: "ConfigMap"})),
		// It seldom changes a Pod, so the next is called early, and then in vain.
		s.Mutator("a-seldom", labelWhenAsked(), plugintest.Pure), s.Mutator("b-pure", plugintest.Allow(), plugintest.Pure),
		s.Validator("denies", plugintest.Deny("no"), plugintest.Labelled("case", "denied")),
		plugintest.Plugin("dead", api.Validating, nowhere, plugintest.Labelled("case", "failed")),
		plugintest.Plugin("optional", api.Validating, nowhere, plugintest.Ignore, plugintest.Kinds(api.GroupVersionKind{Version: "v1", Kind: "ConfigMap"})),
	)
	// It does not eject, so that the entries go on failing.
	watchdogAddress := rig.FreeAddress()
	watchdog, err := rig.Run(t.TempDir(), nil, binary, "watchdog", "--kubeconfig", c.Kubeconfig,
		"--metrics-listen", watchdogAddress, "--eject-after=1h")
	ok(t, err)
	t.Cleanup(watchdog.Kill)
	p := c.startPrometheus(u, watchdogAddress)
	tryConfigMap := func() { c.kubectl("", "create", "configmap", "x", "--dry-run=server").expect(t, 0) }
	load := func() {
		for _, name := range append(slices.Repeat([]string{"allowed"}, 30), "changed", "denied", "failed") {
			if _, err := c.tryPod(t.Context(), map[string]string{"case": name}); (err != nil) != (name == "denied" || name == "failed") {
				t.Fatalf("the %s Pod: %v", name, err)
			}
		}
		tryConfigMap()
		time.Sleep(500 * time.Millisecond)
	}
	eventually(t, func() error {
		load()
		return p.servesDashboard()
	})

	expression := map[string]string{}
	for _, rule := range alertRules(t) {
		expression[rule.Get("alert").Str] = rule.Get("expr").Str
	}
	ok(t, errors.Join(p.gives(expression["UsherPluginFailing"]), p.gives(expression["UsherPluginSkipped"])))
	for _, alert := range []string{
		"UsherUnreachable", "UsherBypassed", "UsherEjected", "UsherWatchdogFailing", "UsherWatchdogAbsent",
	} {
		if p.gives(expression[alert]) == nil {
			t.Errorf("%s holds for a plugin's failure or denial, while usher is up", alert)
		}
	}

	// One failed call each must be enough, although its series begins at 1.
	u.Kill()
	if _, err := c.tryPod(t.Context(), nil); err == nil {
		t.Fatal("a Pod got past a dead usher")
	}
	tryConfigMap()
	eventually(t, func() error {
		return errors.Join(p.gives(expression["UsherUnreachable"]), p.gives(expression["UsherBypassed"]))
	})
	// The watchdog's scrape must not pass for a replica's.
	eventually(t, func() error { return p.gives(expression["UsherAbsent"]) })
	if p.gives(expression["UsherNoLeader"]) == nil {
		t.Error("UsherNoLeader holds with no replica")
	}
	// The apiserver's count of failed probes is enough, without any metric of usher's.
	eventually(t, func() error {
		return p.gives(strings.ReplaceAll(expression["UsherUnreachable"], "reachable == 0", "reachable == 2"))
	})
	for _, rule := range alertRules(t) {
		p.checkAlertInputs(rule)
	}

	watchdog.Kill()
	eventually(t, func() error { return p.gives(expression["UsherWatchdogAbsent"]) })
}

func labelWhenAsked() webhook.Admission {
	return func(ctx context.Context, r *webhook.Request) webhook.Response {
		if gjson.GetBytes(r.Object.Raw, "metadata.labels.case").Str == "changed" {
			return plugintest.Label("changed", "true")(ctx, r)
		}
		return webhook.Allow()
	}
}

// servesDashboard is nil if every query has data, with its legend's labels and the exemplars that it asks for.
func (p prometheusAPI) servesDashboard() error {
	dashboard := gjson.ParseBytes(chartFile(p.t, "files/dashboard.json"))
	variable := dashboard.Get(`templating.list.#(name=="plugin")`)
	source := regexp.MustCompile(`^label_values\((.+), (\w+)\)$`).FindStringSubmatch(variable.Get("query").Str)
	targets := dashboard.Get("panels.#.targets|@flatten").Array()
	if source == nil || len(targets) == 0 || !dashboard.Get("panels.#.targets|@flatten|#(exemplar==true)").Exists() {
		p.t.Fatal("the dashboard lacks the plugin variable, queries or exemplars")
	}
	errs := []error{p.gives(source[1], source[2])}
	for _, target := range targets {
		query := strings.NewReplacer("$__rate_interval", "1m", "$plugin", variable.Get("allValue").Str).Replace(target.Get("expr").Str)
		if errs = append(errs, p.gives(query, captures(`\{\{(\w+)\}\}`, target.Get("legendFormat").Str)...)); target.Get("exemplar").Bool() {
			errs = append(errs, p.linksToTraces(query))
		}
	}
	return errors.Join(errs...)
}

// checkAlertInputs fails unless each of a rule's selectors finds series,
// and the labels that the rule groups by and shows are on some.
func (p prometheusAPI) checkAlertInputs(rule gjson.Result) {
	p.t.Helper()
	expression := rule.Get("expr").Str
	labels := captures(`\$labels\.(\w+)`, rule.Get("annotations").Raw)
	for _, list := range captures(`\b(?:by|on) \(([^)]+)\)`, expression) {
		labels = append(labels, strings.Split(list, ", ")...)
	}
	selectors := captures(`\b((?:usher|apiserver)_\w+(?:\{[^}]*\})?)`, expression)
	if len(selectors) == 0 {
		p.t.Errorf("%s reads no metric of usher or the apiserver", rule.Get("alert"))
	}
	for _, selector := range selectors {
		found, err := p.series("last_over_time(" + selector + "[5m])")
		if err != nil {
			p.t.Errorf("%s: %v", rule.Get("alert"), err)
		}
		labels = slices.DeleteFunc(labels, func(label string) bool {
			return slices.ContainsFunc(found, func(series gjson.Result) bool { return series.Get(label).Exists() })
		})
	}
	if len(labels) > 0 {
		p.t.Errorf("%s: no series has the labels %v", rule.Get("alert"), labels)
	}
}
