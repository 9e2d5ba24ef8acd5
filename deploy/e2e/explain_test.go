//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	regv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/client"
	"github.com/usher-gateway/usher/plugins/plugintest"
	"github.com/usher-gateway/usher/plugins/webhook"
)

const explainedCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com},
  spec: {group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {
      size: {type: integer, default: 7}, parts: {type: array, items: {type: string}}}}}}}}]}}`

// denyIf denies the requests of which a gjson query finds something.
func denyIf(query, message string) webhook.Admission {
	return func(ctx context.Context, r *webhook.Request) webhook.Response {
		if data, _ := json.Marshal(r); gjson.Get("["+string(data)+"]", "#("+query+")").Exists() {
			return plugintest.Deny(message)(ctx, r)
		}
		return webhook.Allow()
	}
}

var everyKind = plugintest.Rules(
	plugintest.Rule("", "v1", "pods"), plugintest.Rule("", "v1", "configmaps"), plugintest.Rule("", "v1", "secrets"),
	plugintest.Rule("", "v1", "services"), plugintest.Rule("", "v1", "namespaces"), plugintest.Rule("apps", "v1", "*"),
	plugintest.Rule("autoscaling", "v2", "*"), plugintest.Rule("example.com", "v1", "*"), plugintest.Rule("apiextensions.k8s.io", "v1", "*"),
)

func explainedPlugins(s *plugintest.Server) []*api.AdmissionPlugin {
	only := func(label string) func(*api.Spec) { return plugintest.Labelled(label, "y") }
	warn := webhook.Admission(func(ctx context.Context, r *webhook.Request) webhook.Response {
		return plugintest.Allow("mind "+r.Name)(ctx, r)
	})
	return []*api.AdmissionPlugin{
		s.Mutator("labeller", plugintest.Label("mutated", "y"), everyKind, only("mutate")),
		s.Validator("sees-all", plugintest.Allow(), everyKind),
		s.Validator("warner", warn, everyKind, only("warn")),
		s.Validator("denier", plugintest.Deny("denier says no"), everyKind, only("deny")),
		s.Validator("broken", plugintest.Raw(500, "words of the plugin"), everyKind, only("break")),
		s.Validator("guard", plugintest.Deny("not even admins"), everyKind, only("guarded"), when("authorizer.path('/metrics').check('get').allowed()")),
		s.Validator("no-shrinking", denyIf(`[oldObject.metadata.labels.size,object.metadata.labels.size].@tostr=="[\"m\",\"s\"]"`, "it may not shrink"), everyKind),
		s.Validator("typed", denyIf(`object.spec.type!="ClusterIP"`, "only ClusterIP"), plugintest.Rules(plugintest.Rule("", "v1", "services", regv1.Create))),
		s.Validator("scaler", denyIf("object.spec.maxReplicas>10", "too many"), plugintest.Rules(plugintest.Rule("autoscaling", "v2", "horizontalpodautoscalers"))),
	}
}

// The apiserver calls only the follower, and the leader writes the conditions.
func TestExplainHealthAndRoutesOnTwoReplicas(t *testing.T) {
	t.Parallel()
	c, s := newCluster(t), plugintest.NewServer(t)
	address := rig.FreeAddress()
	args := []string{"--kubeconfig", c.Kubeconfig, "--advertise-url", "https://" + address}
	leader := startUsher(t, nil, args...)
	awaitMetric(t, leader, "usher_leader 1")
	follower := startUsher(t, nil, append(args, "--listen", address)...)
	ok(t, c.InstallCRD(t.Context(), []byte(explainedCRD)))
	c.behindUsher(explainedPlugins(s)...)
	ok(t, c.SetNative(t.Context(), s.Mutator("stays", plugintest.Label("stayed", "y"), everyKind, plugintest.Labelled("native", "y"))))

	explain := func(stdin string, args ...string) result {
		args = slices.Concat([]string{"explain", "--kubeconfig", c.Kubeconfig, "--server", leader.AdminURL}, args)
		if r := c.tool("usher", stdin, args...); !strings.Contains(r.out, "these replicas did not answer") {
			return r
		}
		return c.tool("usher", stdin, args...) // On a busy machine the follower can take more than its second.
	}
	t.Run("explain stores nothing", func(t *testing.T) { c.checkExplainStoresNothing(t, explain) })
	t.Run("explain tells", func(t *testing.T) { c.checkExplainTells(t, explain) })
	t.Run("explain as a team", func(t *testing.T) { c.checkExplainAsATeam(t, leader) })
	t.Run("explain equals kubectl", func(t *testing.T) { c.compareExplainWithKubectl(t, explain) })
	t.Run("health", func(t *testing.T) { c.checkHealth(t, s, leader, follower) })
	t.Run("routes", func(t *testing.T) { c.checkRoutes(t, explain, leader, follower) })
	t.Run("health after a restart", func(t *testing.T) {
		leader.Kill()
		follower.Kill()
		c.awaitOverview(t, `plugins.#(name=="broken").[healthy,cause]`, `[false,"http_status"]`, startUsher(t, nil, args...))
	})
}

func (c *cluster) checkExplainStoresNothing(t *testing.T, explain func(string, ...string) result) {
	const manifest = "{apiVersion: v1, kind: ConfigMap, metadata: {name: kept}, data: {a: b}}"
	explain(manifest, "-f", "-").expect(t, 0, "CREATE v1 ConfigMap default/kept")
	explain(manifest, "-f", "-", "--operation", "create").expect(t, 0, "sees-all: allowed")
	explain(manifest, "-f", "-", "--operation", "update").expect(t, 1, `configmaps "kept" not found`)
	before := c.kubectl(manifest, "apply", "-f", "-", "-o", "yaml").expect(t, 0).stdout
	explain(manifest, "-f", "-").expect(t, 0, "UNCHANGED")
	explain(strings.Replace(manifest, "a: b", "c: d", 1), "-f", "-").expect(t, 0, "UPDATE", "data:\n      c: d\n    kind:")
	explain(manifest, "-f", "-", "--operation", "delete").expect(t, 0, "DELETE", "sees-all: allowed")
	c.kubectl("", "get", "configmap", "kept", "-o", "yaml").expect(t, 0, before)
}

func (c *cluster) checkExplainTells(t *testing.T, explain func(string, ...string) result) {
	told := explain(toYAML(t, pod("web", map[string]string{"mutate": "y", "native": "y", "deny": "y"})), "-f", "-").expect(t, 1,
		"labeller: changed", "/metadata/labels/mutated", "denier: denied", "guard: its objectSelector does not match",
		"other kinds or operations: 2", "REFUSED (403): admission webhook", "not behind it: stays")
	t.Log(told.out)

	// An earlier dry run of the same object is not told again.
	good := toYAML(t, pod("web", nil))
	explain(good, "-f", "-").expect(t, 0, "sees-all: allowed")
	if out := explain(good+"image: a\n", "-f", "-").expect(t, 1, `unknown field "image"`).out; strings.Contains(out, "sees-all") {
		t.Error(out)
	}

	twice := explain(toYAML(t, pod("web", map[string]string{"deny": "y"}))+good, "-f", "-", "-o", "json").expect(t, 1)
	contains(t, gjson.Get(twice.stdout, `items.#.phases.#(result=="denied").code`).Raw, "[403]")
	contains(t, gjson.Get(twice.stdout, `items.1.phases.#.calls|@flatten|[#,#(plugin=="sees-all")#.outcome]`).Raw, `[2,["allowed"]]`)

	const application = `{apiVersion: v1, kind: Namespace, metadata: {name: fresh}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: web, namespace: fresh}}`
	out := explain(application, "-f", "-").expect(t, 1, "ALLOWED", `namespaces "fresh" not found`, "The Namespace fresh is new in this manifest").out
	if _, second, _ := strings.Cut(out, "ConfigMap fresh/web"); strings.Contains(second, "sees-all") {
		t.Error(out)
	}
	explain("{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: a}, spec: {maxReplicas: 30, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}}", "-f", "-").
		expect(t, 1, "scaler: denied")
	explain("{apiVersion: v1, kind: ConfigMap, metadata: {generateName: web-}}", "-f", "-", "--operation", "create").expect(t, 0, "sees-all: allowed")
	explain(good, "-f", "-", "--as", "other").expect(t, 2, "cannot be used")
	explain("{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: default}}", "-f", "-", "-n", "shop").expect(t, 1, "is not the one that --namespace names")
	c.tool("usher", good, "explain", "-f", "-", "--server", "https://"+rig.FreeAddress()).expect(t, 0, "ALLOWED", "cannot say which plugin did what")

	// The apiserver does not proxy to loopback, so without --server the gateway is out of reach.
	c.tool("usher", good, "explain", "-f", "-").expect(t, 0, "ALLOWED", "cannot say which plugin did what")
}

// A team has rights in its own namespace only.
func (c *cluster) checkExplainAsATeam(t *testing.T, u *rig.Usher) {
	c.namespace("shop", nil)
	c.kubectl(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: team, namespace: shop}, rules: [
		{apiGroups: [usher.internal], resources: [admissionplugins/explain], verbs: [create]},
		{apiGroups: [""], resources: [pods], verbs: [get, create]}]}`, "create", "-f", "-").expect(t, 0)
	c.kubectl("", "create", "serviceaccount", "team").expect(t, 0)
	c.kubectl("", "create", "rolebinding", "team", "-n", "shop", "--role=team", "--serviceaccount=default:team").expect(t, 0)
	token := strings.TrimSpace(c.kubectl("", "create", "token", "team").expect(t, 0).stdout)
	elsewhere := pod("web", nil)
	elsewhere.Namespace = "default"
	manifest := toYAML(t, elsewhere, pod("web", nil))

	admin, err := client.New(u.AdminURL, token, []byte(c.publishedCA()))
	ok(t, err)
	var list json.RawMessage
	_, err = admin.Do(t.Context(), "POST", "/v1/explain?namespace=shop", []byte(manifest), &list)
	ok(t, err)
	contains(t, gjson.GetBytes(list, "[items.#.allowed,items.0.status.code,items.1.phases.0.user]").Raw, `[[false,true],403,"system:serviceaccount:default:team"]`)

	kubeconfig, err := c.KubeconfigFor(token)
	ok(t, err)
	c.kubectl("", "config", "set-context", "--current", "--namespace=shop", "--kubeconfig", kubeconfig).expect(t, 0)
	c.tool("usher", manifest, "explain", "-f", "-", "--kubeconfig", kubeconfig, "--server", u.AdminURL, "--ca-file", write(t, "ca.crt", []byte(c.publishedCA()))).
		expect(t, 1, "REFUSED (403)", "Pod shop/web", "sees-all: allowed", "ALLOWED")
}

func awaitMetric(t *testing.T, u *rig.Usher, line string) {
	t.Helper()
	eventually(t, func() error {
		if metrics, err := fetchPlain(t.Context(), u.MetricsURL+"/metrics"); !strings.Contains(metrics, line) {
			return fmt.Errorf("no metric %s: %w", line, err)
		}
		return nil
	})
}

// awaitOverview waits until a gjson query of each replica's overview has a text.
func (c *cluster) awaitOverview(t *testing.T, query, want string, replicas ...*rig.Usher) {
	t.Helper()
	for _, u := range replicas {
		admin, err := client.New(u.AdminURL, c.Config.BearerToken, []byte(c.publishedCA()))
		ok(t, err)
		eventually(t, func() error {
			var overview json.RawMessage
			_, err := admin.Do(t.Context(), "GET", "/v1/overview", nil, &overview)
			if got := gjson.GetBytes(overview, query).Raw; !strings.Contains(got, want) {
				return fmt.Errorf("%s is %s, not %s: %w", query, got, want, err)
			}
			return nil
		})
	}
}

func (c *cluster) checkHealth(t *testing.T, s *plugintest.Server, leader, follower *rig.Usher) {
	const health = `plugins.#(name=="broken").[healthy,cause]`
	fail := func() {
		s.Handle("broken", plugintest.Raw(500, "words of the plugin"))
		for i := range 3 {
			_, err := c.Client.CoreV1().Pods("default").Create(t.Context(), pod(fmt.Sprint("p", i), map[string]string{"break": "y"}), metav1.CreateOptions{})
			contains(t, fmt.Sprint(err), "words of the plugin")
		}
		if message := c.awaitCondition("broken", api.Healthy, "HttpStatus"); strings.Contains(message, "words of") {
			t.Error(message)
		}
	}
	fail()
	c.kubectl("", "get", "admissionplugin", "broken", "-o", "wide").expect(t, 0, "True    False", "answered HTTP 500")
	c.awaitOverview(t, health, `[false,"http_status"]`, leader, follower)
	awaitMetric(t, leader, `usher_plugin_healthy{cause="http_status",plugin="broken"} 0`)
	c.awaitCondition("denier", api.Healthy, "Reachable")

	s.Handle("broken", plugintest.Deny("it works"))
	contains(t, c.verdictOn("break"), "it works")
	c.awaitOverview(t, health, `[true]`, leader, follower)
	c.awaitCondition("broken", api.Healthy, "Reachable")
	c.kubectl("", "get", "admissionplugin", "broken", "-o", "wide").expect(t, 0, "the apiserver reaches it through")
	fail()
}

func (c *cluster) checkRoutes(t *testing.T, explain func(string, ...string) result, replicas ...*rig.Usher) {
	c.kubectl("", "patch", "mutatingwebhookconfiguration", "usher", "--type=json", "-p",
		`[{"op":"add","path":"/webhooks/0/objectSelector/matchExpressions","value":[{"key":"cloud","operator":"DoesNotExist"}]}]`).expect(t, 0)
	const labeller = `entries.#(plugins.0=="labeller")`
	c.awaitOverview(t, "[live,"+labeller+".role,"+labeller+".foreign,ejected]", `[true,"entry",["objectSelector !cloud"]]`, replicas...)

	c.tool("usher", "", "eject", "--yes").expect(t, 0)
	ok(t, c.Barrier(t.Context()))
	c.awaitOverview(t, "["+labeller+".role,ejected.watchdog,ejected.by]", `["native",false,"admin"]`, replicas...)
	explain(toYAML(t, pod("web", map[string]string{"deny": "y"})), "-f", "-").expect(t, 1, "denier says no", "usher was ejected by admin")
}
