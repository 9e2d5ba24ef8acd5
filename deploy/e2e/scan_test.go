//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"
	regv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/gateway/admin/scan/crawl"
	"github.com/usher-gateway/usher/gateway/certs"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/examples"
	"github.com/usher-gateway/usher/plugins/plugintest"
	"github.com/usher-gateway/usher/plugins/webhook"
)

// scanned is the output of usher scan -o json.
type scanned struct {
	Groups  []crawl.Group
	Summary crawl.Summary
}

func parseScan(t *testing.T, text string) (s scanned) {
	t.Helper()
	ok(t, json.Unmarshal([]byte(text), &s))
	return s
}

// expect compares the findings, each as "OWNER: VERDICT by PLUGIN on OPERATIONS: KIND NAMES".
func (s scanned) expect(t *testing.T, want ...string) scanned {
	t.Helper()
	var got []string
	for _, group := range s.Groups {
		for _, f := range group.Findings {
			got = append(got, fmt.Sprintf("%s: %s by %s on %s: %s %s", group.Owner, f.Verdict, f.Plugin, f.Operations, f.Kind, f.Names))
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +found):\n%s", diff)
	}
	return s
}

// scanCluster is a cluster with usher, and a server for plugins.
type scanCluster struct {
	*cluster
	usher   *rig.Usher
	plugins *plugintest.Server
	users   *certs.Authority
}

func (c scanCluster) scan(args string) result {
	c.t.Helper()
	return c.tool("usher", "", strings.Fields("scan --rate 0 --server "+c.usher.AdminURL+" "+args)...)
}

func (c scanCluster) findings(args string) scanned {
	c.t.Helper()
	return parseScan(c.t, c.scan(args+" -o json").expect(c.t, 1).stdout)
}

// own creates an object of an owner, or of none, and gives the reference to it.
func (c scanCluster) own(owner, apiVersion, kind, name, spec string) string {
	c.t.Helper()
	manifest := fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: %s, generateName: any-, ownerReferences: [%s]}, spec: %s}`,
		apiVersion, kind, name, owner, spec)
	uid := c.kubectl(manifest, "create", "-n", "shop", "-f", "-", "-o", "jsonpath={.metadata.uid}").expect(c.t, 0).stdout
	return fmt.Sprintf(`{apiVersion: %s, kind: %s, name: %s, uid: %s, controller: true}`, apiVersion, kind, name, uid)
}

// fillShop creates workloads as their controllers would. All but db have an image that is not pinned.
func (c scanCluster) fillShop() {
	c.namespace("shop", nil)
	const (
		loose    = `{containers: [{name: app, image: example.invalid/app}]}`
		replicas = `{selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: ` + loose + `}}`
		job      = `{template: {spec: {restartPolicy: Never, containers: [{name: app, image: example.invalid/app}]}}}`
	)
	web := c.own("", "apps/v1", "Deployment", "web", replicas)
	old, current := c.own(web, "apps/v1", "ReplicaSet", "web-1", replicas), c.own(web, "apps/v1", "ReplicaSet", "web-2", replicas)
	nightly := c.own("", "batch/v1", "CronJob", "report", `{schedule: "@daily", jobTemplate: {spec: `+job+`}}`)
	c.own(c.own(nightly, "batch/v1", "Job", "report-1", job), "v1", "Pod", "report-1-a", loose)
	c.own(old, "v1", "Pod", "web-1-a", loose)
	c.own(current, "v1", "Pod", "web-2-a", loose)
	c.own("", "v1", "Pod", "db", `{containers: [{name: app, image: "example.invalid/db:1"}]}`)
}

func (c scanCluster) pinnedImages(edits ...func(*api.Spec)) *api.AdmissionPlugin {
	return c.plugins.Validator("pinned-images", examples.Handler(), edits...)
}

func inMode(mode api.Mode) func(*api.Spec) { return func(s *api.Spec) { s.Mode = mode } }

func TestScan(t *testing.T) {
	t.Parallel()
	users, err := certs.NewAuthority(time.Hour)
	ok(t, err)
	c := scanCluster{cluster: newCluster(t, "--client-ca-file", write(t, "users.crt", users.Cert)), users: users}
	c.fillShop()
	c.usher = c.startUsher()
	c.publishedCA()
	for _, step := range []struct {
		name string
		run  func(scanCluster)
	}{
		{"owners and figures", scanByOwner}, {"rights", scanWithRights}, {"an injector that was down", scanForInjections},
		{"resources", scanResources}, {"what is not judged", scanWithFailures}, {"in motion", scanInMotion},
	} {
		t.Run(step.name, func(t *testing.T) {
			step.run(scanCluster{&cluster{c.ControlPlane, t}, c.usher, plugintest.NewServer(t), users})
		})
	}
}

func scanByOwner(c scanCluster) {
	t := c.t
	ok(t, c.SetPlugins(t.Context(), c.pinnedImages(inMode(api.Shadow))))
	c.findings("-A").expect(t,
		"CronJob shop/report: refused by pinned-images on [CREATE UPDATE]: Pod [report-1-a]",
		"Deployment shop/web: refused by pinned-images on [CREATE UPDATE]: Pod [web-1-a web-2-a]")
	for _, call := range c.plugins.Calls("pinned-images") {
		if sent := call.Get("request.[dryRun,userInfo.username,object.kind]").Raw; sent != `[true,"admin","Pod"]` {
			t.Errorf("the plugin was sent %s", sent)
		}
	}
	page, err := os.ReadFile("../../docs/scan.md")
	ok(t, err)
	guide := &guide{t: t, page: string(page), dir: t.TempDir()}
	guide.follow("Run it", "KUBECONFIG="+c.Kubeconfig, "USHER_SERVER="+c.usher.AdminURL)

	c.scan("").expect(t, 0, "Scanned 0 objects of the namespace default", "No plugin has judged any")
	c.scan("-n usher-system").expect(t, 0, "No plugin sees usher's own namespace")
	c.scan("-A --plugin pinned").expect(t, 2, `no mutator or validator is named "pinned"; did you mean pinned-images?`)
	c.scan("-n shpo").expect(t, 2, `there is no namespace "shpo"`)

	metrics, err := fetchPlain(t.Context(), c.usher.MetricsURL+"/metrics")
	ok(t, err)
	for line := range strings.Lines(metrics) {
		if strings.HasPrefix(line, "usher_plugin_calls_total") && !strings.HasSuffix(line, " 0\n") {
			t.Errorf("a scan has left %s", line)
		}
	}
	newDirect(t, c.publishedCA()).call("GET", c.usher.AdminURL+"/v1/requests", "", "Authorization", "Bearer "+c.Config.BearerToken).
		expect(t, 200, `"items":[]`)
}

func scanWithRights(c scanCluster) {
	t := c.t
	configMaps := plugintest.Kinds(api.GroupVersionKind{Version: "v1", Kind: "ConfigMap"})
	down := plugintest.Plugin("down", api.Validating, regv1.WebhookClientConfig{URL: new("https://" + rig.FreeAddress())}, inMode(api.Shadow))
	ok(t, c.SetPlugins(t.Context(), c.pinnedImages(), c.plugins.Validator("maps", plugintest.Allow(), configMaps), down))
	roles := c.tool("helm", "", "template", "usher", "../helm/usher", "-n", rig.Namespace, "-s", "templates/rbac-users.yaml").expect(t, 0)
	c.kubectl(roles.stdout, "apply", "-f", "-").expect(t, 0)
	page, err := os.ReadFile("../../docs/scan.md")
	ok(t, err)
	(&guide{t: t, page: string(page), dir: t.TempDir()}).follow("Rights", "KUBECONFIG="+c.Kubeconfig)
	for _, command := range []string{
		"create clusterrole pod-lister --verb=list --resource=pods",
		"create clusterrolebinding pod-lister --clusterrole=pod-lister --group=shop-team --group=other --serviceaccount=shop:ci",
		"create serviceaccount ci -n shop",
		"create rolebinding ci -n shop --clusterrole=usher-scan --serviceaccount=shop:ci",
	} {
		c.kubectl("", strings.Fields(command)...).expect(t, 0)
	}
	as := func(group string) string {
		user, err := rig.CertificateUser(c.users, "bo", group)
		ok(t, err)
		kubeconfig, err := c.KubeconfigAs(user)
		ok(t, err)
		return " --kubeconfig " + kubeconfig
	}
	c.scan("-n shop"+as("other")).expect(t, 3, "admissionplugins/scan", "in the namespace shop")
	c.scan("-A"+as("shop-team")).expect(t, 3, "admissionplugins/scan")
	c.scan("-n shop"+as("shop-team")).expect(t, 3,
		"ReplicaSet shop/web-1", "Some owners could not be read", "The scan is incomplete", "configmaps were not scanned",
		"down has not judged 4 objects: the call has failed (unreachable)")
	c.scan("-n shop --plugin pinned-images"+as("shop-team")).expect(t, 1)
	if user := c.plugins.Calls("pinned-images")[0].Get("request.userInfo.[username,groups]").Raw; user != `["bo",["shop-team","system:authenticated"]]` {
		t.Errorf("the plugin saw the user %s", user)
	}

	c.plugins.Drain()
	token := strings.TrimSpace(c.kubectl("", "create", "token", "ci", "-n", "shop").expect(t, 0).stdout)
	d := newDirect(t, c.publishedCA())
	send := func(resource, kind, namespace string) result {
		body := fmt.Sprintf(`{"resource": {"version": "v1", "name": %q, "kind": %q, "namespaced": true}, "create": ["maps", "pinned-images"],
			"objects": [{"metadata": {"name": "a", "namespace": %q}}]}`, resource, kind, namespace)
		return d.call("POST", c.usher.AdminURL+"/v1/scan?namespace=shop", body, "Authorization", "Bearer "+token)
	}
	send("pods", "Pod", "default").expect(t, 400, "its namespace")
	send("configmaps", "ConfigMap", "shop").expect(t, 403, "the verb list")
	send("pods", "ConfigMap", "shop").expect(t, 409, "no resource")
	if calls := c.plugins.Drain(); len(calls) > 0 {
		t.Errorf("plugins were called: %v", calls)
	}
	send("pods", "Pod", "shop").expect(t, 200, `"judged":{"pinned-images":1}`)
}

func scanForInjections(c scanCluster) {
	t, pods := c.t, c.Client.CoreV1().Pods("mesh")
	c.namespace("mesh", map[string]string{"mesh": "on"})
	meshed := func(s *api.Spec) {
		s.Operations = []regv1.OperationType{regv1.Create}
		s.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"mesh": "on"}}
	}
	// It appends its container without looking whether the Pod has it.
	inject := plugintest.Patch(`[{"op": "add", "path": "/spec/containers/-", "value": {"name": "proxy", "image": "example.invalid/proxy:1"}}]`)
	noNode := webhook.Admission(func(_ context.Context, r *webhook.Request) webhook.Response {
		if gjson.GetBytes(r.Object.Raw, "spec.nodeName").Exists() {
			return webhook.Deny("leave the node to the scheduler")
		}
		return webhook.Allow()
	})
	ok(t, c.SetPlugins(t.Context(),
		c.plugins.Mutator("injector", inject, meshed, plugintest.Ignore), c.plugins.Validator("no-node", noNode, meshed, inMode(api.Warn))))
	create := func(name, node string) {
		p := pod(name, nil)
		p.Spec.NodeName = node
		_, err := pods.Create(t.Context(), p, metav1.CreateOptions{})
		ok(t, err)
	}
	create("injected", "")
	create("placed", "node-1")
	ok(t, pods.Bind(t.Context(), &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: "injected"}, Target: corev1.ObjectReference{Name: "node-1"},
	}, metav1.CreateOptions{FieldManager: "scheduler"}))
	c.plugins.Handle("injector", plugintest.Raw(http.StatusBadGateway, "down"))
	create("missed", "")
	c.scan("-A --plugin injector").expect(t, 3, "injector has not judged 3 objects", "answered HTTP 502", "Pod mesh/missed")

	c.plugins.Handle("injector", inject)
	c.findings("-A").expect(t,
		"Pod mesh/missed: changed by injector on [CREATE]: Pod [missed]", "Pod mesh/placed: refused by no-node on [CREATE]: Pod [placed]")
	c.scan("-n mesh").expect(t, 1, "changed by injector on CREATE: added container proxy")
}

func scanResources(c scanCluster) {
	t := c.t
	ok(t, c.SetPlugins(t.Context()))
	ok(t, c.InstallCRD(t.Context(), []byte(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gears.scan.test},
		spec: {group: scan.test, scope: Namespaced, names: {plural: gears, kind: Gear}, versions: [
			{name: v2, served: true, storage: true, schema: &s {openAPIV3Schema: {type: object}}},
			{name: v1, served: true, storage: false, schema: *s}, {name: v0, served: false, storage: false, schema: *s}]}}`)))
	c.namespace("mixed", nil)
	eventually(t, func() error { // The first request for a new CRD waits.
		if r := c.kubectl(`{apiVersion: scan.test/v2, kind: Gear, metadata: {name: a}}`, "apply", "-n", "mixed", "-f", "-"); r.code != 0 {
			return errors.New(r.out)
		}
		return nil
	})
	c.kubectl(`{apiVersion: v1, kind: List, items: [
		{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {password: hunter2}},
		{apiVersion: v1, kind: Event, metadata: {name: a}, involvedObject: {namespace: mixed}},
		{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: a}, spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}}]}`,
		"create", "-n", "mixed", "-f", "-").expect(t, 0)

	quote := webhook.Admission(func(_ context.Context, r *webhook.Request) webhook.Response {
		return webhook.Deny(gjson.GetBytes(r.Object.Raw, "[apiVersion,data]").Raw)
	})
	by := func(name, group, version, resource string) *api.AdmissionPlugin {
		return c.plugins.Validator(name, quote, inMode(api.Shadow), plugintest.Rules(plugintest.Rule(group, version, resource, regv1.Update)))
	}
	ok(t, c.SetPlugins(t.Context(),
		by("all", "*", "*", "*/*"), by("old", "scan.test", "v1", "gears"), by("oldest", "scan.test", "v0", "gears"),
		by("events", "*", "*", "events"), by("exec", "", "v1", "pods/exec")))
	s := c.findings("-n mixed --plugin all --plugin old --plugin e*").expect(t,
		"Event mixed/a: refused by events on [UPDATE]: Event [a]",
		"Gear mixed/a: refused by all on [UPDATE]: Gear [a]",
		"Gear mixed/a: refused by old on [UPDATE]: Gear [a]",
		"HorizontalPodAutoscaler mixed/a: refused by all on [UPDATE]: HorizontalPodAutoscaler [a]")
	if gear := s.Groups[1].Findings; s.Summary.Objects != 3 || gear[0].Reason != `["scan.test/v2"]` || gear[1].Reason != `["scan.test/v1"]` {
		t.Errorf("%d objects, and the versions %s and %s", s.Summary.Objects, gear[0].Reason, gear[1].Reason)
	}
	contains(t, strings.Join(s.Summary.Notes, "\n"), "Secrets were left out", "Events were left out", "matched by exec")
	c.scan("-n mixed --plugin exec").expect(t, 3, "exec was not asked, because it matches no resource")
	c.scan("-n mixed --plugin all --plugin ex*").expect(t, 3, "exec was not asked")
	c.scan("-n mixed --plugin oldest").expect(t, 3, "gears.scan.test were not read for oldest")

	out := c.scan("-A --plugin all --secrets").expect(t, 1, "Secret mixed/a", "could quote the Secret", "Namespace mixed", "ClusterRole admin").out
	for _, absent := range []string{"aHVudGVyMg", "hunter2", "WebhookConfiguration", "AdmissionPlugin", "usher-system/"} {
		if strings.Contains(out, absent) {
			t.Errorf("the report has %q", absent)
		}
	}
}

func scanWithFailures(c scanCluster) {
	t := c.t
	when := func(expression string) func(*api.Spec) {
		return func(s *api.Spec) { s.MatchConditions = []regv1.MatchCondition{{Name: "c", Expression: expression}} }
	}
	down := regv1.WebhookClientConfig{URL: new("https://" + rig.FreeAddress())}
	ok(t, c.SetPlugins(t.Context(), c.pinnedImages(),
		plugintest.Plugin("down", api.Validating, down, plugintest.Ignore, inMode(api.Shadow)),
		c.plugins.Validator("odd", plugintest.Allow(), plugintest.Ignore, when("object.metadata.labels.team == 'a'")),
		c.plugins.Validator("asks", plugintest.Allow(), when("authorizer.path('/x').check('get').allowed()"))))
	c.scan("-n shop").expect(t, 3, "Deployment shop/web", "The scan is incomplete",
		"down has not judged 4 objects: cannot reach", "odd has not judged 4 objects: a matchCondition could not be evaluated",
		"asks has not judged 4 objects: it has a matchCondition that only the apiserver can evaluate")

	ok(t, c.SetPlugins(t.Context(), c.pinnedImages(), c.plugins.Validator("any", plugintest.Allow(), inMode(api.Shadow),
		plugintest.Rules(plugintest.Rule("broken.test", "*", "*")))))
	c.kubectl(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.broken.test}, spec: {group: broken.test, version: v1,
		groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: shop, name: none}}}`, "create", "-f", "-").expect(t, 0)
	defer c.kubectl("", "delete", "apiservice", "v1.broken.test")
	eventually(t, func() error {
		if r := c.scan("-n shop --plugin any"); r.code != 3 || !strings.Contains(r.out, "broken.test/v1 was not read") {
			return errors.New(r.out)
		}
		return nil
	})
	c.scan("-n shop --plugin pinned-images").expect(t, 1)
}

// scanInMotion has things happen while the plugin holds its call for one Pod.
func scanInMotion(c scanCluster) {
	t := c.t
	c.namespace("many", nil)
	var want []string
	ok(t, c.StorePods(t.Context(), 60, func(i int) *corev1.Pod {
		p := pod(fmt.Sprintf("p%02d", i), nil)
		p.Namespace = "many"
		want = append(want, fmt.Sprintf("Pod many/%s: refused by no on [CREATE UPDATE]: Pod [%[1]s]", p.Name))
		return p
	}))
	plugin := c.plugins.Validator("no", plugintest.Deny("no"))
	ok(t, c.SetPlugins(t.Context(), plugin))
	balancer, err := rig.NewBalancer(rig.FreeAddress())
	ok(t, err)
	t.Cleanup(balancer.Close)
	through := func(u *rig.Usher) { balancer.Set(strings.TrimPrefix(u.AdminURL, "https://")) }

	during := func(code int, happen func(scan *rig.Process)) scanned {
		t.Helper()
		reached, resume := make(chan struct{}), make(chan struct{})
		reach := sync.OnceFunc(func() { close(reached) })
		c.plugins.Handle("no", webhook.Admission(func(ctx context.Context, r *webhook.Request) webhook.Response {
			if r.Name == "p10" {
				reach()
				select {
				case <-resume:
				case <-ctx.Done():
				}
			}
			return webhook.Deny("no")
		}))
		scan := c.startScan("-n", "many", "--rate", "40", "--server", "https://"+balancer.Address())
		select {
		case <-reached:
		case <-time.After(time.Minute):
			t.Fatalf("the scan does not get on:\n%s", scan.Log())
		}
		happen(scan.Process)
		close(resume)
		report, _ := scan.wait(code)
		return report
	}

	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGINT} {
		leaving := c.startUsher()
		through(leaving)
		s := during(1, func(*rig.Process) {
			balancer.Set()
			if code := leaving.Stop(signal); signal == syscall.SIGINT && code != 0 {
				t.Errorf("the replica has exited with %d", code)
			}
			through(c.usher)
		}).expect(t, want...)
		if s.Summary.Objects != len(want) || s.Summary.Plugins[0].Judged != len(want) {
			t.Errorf("after %s: %d objects, %+v", signal, s.Summary.Objects, s.Summary.Plugins[0])
		}
	}
	hasGap := func(s scanned, text string) {
		t.Helper()
		if s.Summary.Complete || !slices.ContainsFunc(s.Summary.Gaps, func(gap string) bool { return strings.Contains(gap, text) }) {
			t.Errorf("no %q in %q", text, s.Summary.Gaps)
		}
	}
	hasGap(during(3, func(scan *rig.Process) { scan.Signal(syscall.SIGINT) }), "It was interrupted in pods")
	plugin.Spec.Mode = api.Warn
	hasGap(during(3, func(*rig.Process) { ok(t, c.SetPlugins(t.Context(), plugin)) }), "no was edited")
	hasGap(during(3, func(*rig.Process) { ok(t, c.SetPlugins(t.Context())) }), "no was deleted")
}

// runningScan is usher scan -o json in the background.
type runningScan struct {
	*rig.Process
	t      *testing.T
	report string
}

func (c *cluster) startScan(args ...string) runningScan {
	c.t.Helper()
	report := write(c.t, "report.json", nil)
	process, err := rig.Run(c.Dir, []string{"KUBECONFIG=" + c.Kubeconfig}, "sh",
		append([]string{"-c", `exec "$@" >"$0"`, report, binary, "scan", "-o", "json"}, args...)...)
	ok(c.t, err)
	c.t.Cleanup(process.Kill)
	return runningScan{process, c.t, report}
}

// wait checks the exit code. It gives the report, and the command's peak memory in MiB.
func (s runningScan) wait(code int) (report scanned, peak float64) {
	s.t.Helper()
	for deadline := time.Now().Add(commandTimeout); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		_, latest := s.Memory()
		if latest == 0 {
			break
		}
		peak = latest
	}
	got := s.Stop(0)
	text, err := os.ReadFile(s.report)
	ok(s.t, err)
	if got != code {
		s.t.Fatalf("exit code %d, want %d:\n%s%s", got, code, s.Log(), text[max(len(text)-3000, 0):])
	}
	return parseScan(s.t, string(text)), peak
}
