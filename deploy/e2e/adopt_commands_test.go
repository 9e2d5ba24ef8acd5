//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"
	regv1 "k8s.io/api/admissionregistration/v1"

	"github.com/usher-gateway/usher/deploy"
	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/client"
	"github.com/usher-gateway/usher/plugins/plugintest"
	"github.com/usher-gateway/usher/plugins/webhook"
	"github.com/usher-gateway/usher/routing/entries"
)

// markOnce is appendMark for a mutator that may be called twice.
func markOnce(mark string) webhook.Admission {
	return func(ctx context.Context, r *webhook.Request) webhook.Response {
		if slices.Contains(strings.Fields(gjson.GetBytes(r.Object.Raw, "metadata.annotations.trail").Str), mark) {
			return webhook.Allow()
		}
		return appendMark(mark)(ctx, r)
	}
}

// installAddons gives four that can move, one that the plan keeps native, and one that fails its trial call.
func (c *cluster) installAddons() {
	a := c.newAddon("addons")
	mesh := webhookConfiguration(api.Mutating, "mesh", a.webhook("z", markOnce("z")), a.webhook("a", markOnce("a")))
	mesh.Annotations = map[string]string{
		"meta.helm.sh/release-name": "mesh", "meta.helm.sh/release-namespace": "addons",
		"cert-manager.io/inject-ca-from": "addons/webhook",
	}
	c.put(mesh)
	c.put(webhookConfiguration(api.Validating, "mesh", a.webhook("guard", denyOnRequest("guard"))))
	c.put(webhookConfiguration(api.Mutating, "vpa", a.webhook("vpa", markOnce("vpa"), func(w *entries.Webhook) {
		w.FailurePolicy = new(regv1.Ignore)
		w.MatchConditions = []regv1.MatchCondition{{Name: "always", Expression: "true"}}
	})))
	queue := webhookConfiguration(api.Validating, "queue")
	for i := range 20 {
		queue.Webhooks = append(queue.Webhooks, a.webhook(fmt.Sprint("job", i), plugintest.Allow(), func(w *entries.Webhook) {
			w.Rules = []regv1.RuleWithOperations{nativeRule("batch", "jobs", regv1.Create, regv1.Update)}
		}))
	}
	c.put(queue)
	c.put(webhookConfiguration(api.Validating, "kyverno-resource", a.webhook("policy", plugintest.Allow())))
	forbids := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	c.put(webhookConfiguration(api.Validating, "picky", a.webhook("picky", forbids, labelled("picky"))))
}

// othersConfigurations gives all but usher's own, without what changes with every write.
func (c *cluster) othersConfigurations() (all []any) {
	pairs, err := c.asUsher().Pairs(c.t.Context())
	ok(c.t, err)
	for _, pair := range pairs {
		var managers []string
		for _, fields := range pair.Original.ManagedFields {
			managers = append(managers, fields.Manager)
		}
		all = append(all, pair.Name, pair.Twin, managers, pair.Original.Labels, pair.Original.Annotations, pair.Original.Webhooks)
	}
	return all
}

// userWith gives the token and the kubeconfig of a new user, who has these verbs on everything.
func (c *cluster) userWith(name, verbs string) (token, kubeconfig string) {
	c.kubectl(fmt.Sprintf(`{apiVersion: v1, kind: List, items: [
		{apiVersion: v1, kind: ServiceAccount, metadata: {name: %[1]s}},
		{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %[1]s},
			rules: [{apiGroups: ["*"], resources: ["*"], verbs: [%[2]q]}]},
		{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s},
			roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s},
			subjects: [{kind: ServiceAccount, namespace: default, name: %[1]s}]}]}`,
		name, verbs), "create", "-f", "-").expect(c.t, 0)
	token = strings.TrimSpace(c.kubectl("", "create", "token", name).expect(c.t, 0).stdout)
	kubeconfig, err := c.KubeconfigFor(token)
	ok(c.t, err)
	return token, kubeconfig
}

// The steps build on each other, from a cluster that has never seen usher to one that has lost it.
func TestAdoptAndReleaseCommands(t *testing.T) {
	t.Parallel()
	c := newBareCluster(t)
	usher := func(line string) result { return c.tool("usher", "", strings.Fields(line)...) }
	c.installAddons()
	before := c.othersConfigurations()
	_, reader := c.userWith("reader", "list")

	usher("adopt --all --plan --kubeconfig "+reader).expect(t, 0, "Helm release addons/mesh, cert-manager's injector",
		"Kyverno reverts", "in their own namespace", "In usher's way", "26 webhooks: 25 to move", "trial call")
	usher("adopt --all --yes").expect(t, 1, "Nothing was changed: the Adoption CRD is not installed")
	usher("status").expect(t, 1, "note     the CRD is not installed")
	ok(t, c.InstallCRD(t.Context(), pluginCRD))
	ok(t, c.InstallCRD(t.Context(), deploy.AdoptionCRD))
	usher("adopt --all --yes --timeout=1s").expect(t, 1, "Waiting until", "usher has not run")

	u := c.startUsher()
	ok(t, c.SetPlugins(t.Context(), plugintest.NewServer(t).Mutator("own", markOnce("own"))))
	c.kubectl("", "delete", "mutatingwebhookconfiguration,validatingwebhookconfiguration", "a-barrier").expect(t, 0)
	usher("adopt --all").expect(t, 1, "Create 4 Adoptions?", "Nothing was changed")
	usher("adopt --all --yes --kubeconfig "+reader).expect(t, 3, "forbidden")
	settings := newAdoption("vpa")
	settings.Spec.Webhooks = []api.WebhookSettings{{Name: "vpa.addons.test", Isolate: true}}
	stop := c.trailLoad(2, "z a own vpa", never)
	c.put(settings)
	usher("adopt --all --yes").expect(t, 0, "mesh is adopted (3/3 webhooks)", "picky is not adopted", "HTTP 403", "3 of 4 adopted")
	usher("adopt mesh usher soon kyverno-resource --yes").expect(t, 1,
		"mesh is adopted", "soon does not exist yet", "for the reasons above: kyverno-resource, usher")
	usher("adopt --all").expect(t, 0, "24 adopted already, 2 to stay native", "3 of 4 adopted")
	usher("adopt vpa -o yaml").expect(t, 0, "isolate: true")
	usher("release queue soon --yes").expect(t, 0, "call 20 validating webhooks directly", "queue is released", "soon is released")
	ok(t, c.released("queue"))
	if stop() == 0 {
		t.Error("no request was sent")
	}

	c.checkAdoptedArePlugins(u)
	usher("status").expect(t, 0, "3 in all; 4 of the cluster's 26 other webhooks", "note     picky: ", "HTTP 403")

	u.Kill()
	c.kubectl("", "delete", "validatingwebhookconfiguration", "mesh--usher").expect(t, 0)
	usher("status").expect(t, 1, "mesh is parked without a twin", "does not reach: mesh, vpa")
	usher("adopt --all --yes --timeout=1s").expect(t, 1, "Nothing was changed: the apiserver does not reach usher")
	usher("release --all --yes --kubeconfig "+reader).expect(t, 3, "forbidden", "mesh is not released")
	usher("release mesh --yes").expect(t, 0, "NOT ENFORCED", "mesh is released")
	c.kubectl("", "delete", "crd", "adoptions.usher.internal").expect(t, 0)
	usher("release --all --yes").expect(t, 0, "[1/1] vpa is released")
	usher("release --all").expect(t, 0, "Nothing is adopted")
	usher("release mesh typo").expect(t, 1, "mesh is not adopted", `"typo" names no Adoption`)
	if diff := cmp.Diff(before, c.othersConfigurations()); diff != "" {
		t.Errorf("(-before +released):\n%s", diff)
	}
}

func (c *cluster) checkAdoptedArePlugins(u *rig.Usher) {
	t := c.t
	const guard = "mesh.validating.guard.addons.test"
	token, kubeconfig := c.userWith("operator", "*")
	direct := []string{"--kubeconfig", kubeconfig}
	served := append([]string{"--server", u.AdminURL}, direct...)
	for _, target := range [][]string{direct, served} {
		plugin := func(stdin string, args ...string) result {
			return c.tool("usher", stdin, slices.Concat([]string{"plugin"}, args, target)...)
		}
		plugin("", "list").expect(t, 0, "own ", guard, "vpa.mutating.vpa.addons.test")
		got := plugin("", "get", guard, "-o", "yaml").expect(t, 0, "reason: Adopted", "path: /guard")
		plugin(got.stdout, "register", "-f", "-").expect(t, 1, "usher release mesh")
		plugin("", "delete", guard).expect(t, 1, "usher release mesh")
	}

	admin, err := client.New(u.AdminURL, token, []byte(c.publishedCA()))
	ok(t, err)
	has := func(method, path, body, query string, want ...string) {
		t.Helper()
		var answer json.RawMessage
		_, err := admin.Do(t.Context(), method, path, []byte(body), &answer)
		ok(t, err)
		contains(t, gjson.GetBytes(answer, query).Raw, want...)
	}
	has("GET", "/v1/overview", "", `entries.#(role!="own")#.configuration`, `["mesh--usher","mesh--usher","usher","vpa--usher","mesh--usher"]`)
	has("GET", "/v1/overview", "", "plugins.0.[origin,adopted.webhook]", `["adoption","z.addons.test"]`)
	has("GET", "/v1/decisions", "", "@this", guard)
	manifest := toYAML(t, trailPod("explained", "guard", nil))
	has("POST", "/v1/explain", manifest, `items.0.phases.#.calls|@flatten|#(outcome=="changed")#.plugin`,
		`["mesh.mutating.z.addons.test","mesh.mutating.a.addons.test","own","vpa.mutating.vpa.addons.test"]`)
	has("POST", "/v1/explain", manifest, "items.0.status.message", "denied by guard")
	metrics, err := fetchPlain(t.Context(), u.MetricsURL+"/metrics")
	ok(t, err)
	contains(t, metrics, `usher_plugin_healthy{plugin="`+guard+`"} 1`)
}
