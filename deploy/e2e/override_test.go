//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	regv1 "k8s.io/api/admissionregistration/v1"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
	"github.com/usher-gateway/usher/routing/entries"
)

func overrideYAML(name, spec string) string {
	return fmt.Sprintf("apiVersion: usher.internal/v1alpha1\nkind: PluginOverride\nmetadata: {name: %s}\nspec: {%s}\n", name, spec)
}

func (c *cluster) awaitOverride(name, reason string) {
	c.t.Helper()
	condition := `--for=jsonpath={.status.conditions[0].reason}=` + reason
	c.kubectl("", "wait", condition, "--timeout=60s", "pluginoverride/"+name).expect(c.t, 0)
}

// tryBadPod is the dry run of a Pod that a fleet's guard denies.
func (c *cluster) tryBadPod(namespace string) result {
	c.t.Helper()
	return c.kubectl(toYAML(c.t, pod("bad", map[string]string{"bad": "y"})), "create", "--dry-run=server", "-n", namespace, "-f", "-")
}

func TestOverrides(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.namespace("shop", nil)
	const later = `, expires: "2999-01-01T00:00:00Z"`
	apply := func(name, spec string, flags ...string) result {
		return f.kubectl(overrideYAML(name, spec), append([]string{"apply", "-f", "-"}, flags...)...)
	}
	override := func(args ...string) result {
		return f.tool("usher", "", append([]string{"override", "--reason", "a test"}, args...)...)
	}

	// Bad input. Without kubectl's own check, the apiserver would drop a misspelt field.
	apply("o", "plugins: [guard], mode: Warn, namespace: [shop]"+later, "--validate=false").expect(t, 1, "spec.namespace", "unknown field")
	const misplaced = `{apiVersion: usher.internal/v1alpha1, kind: PluginOverride, metadata: {name: o},
		spec: {plugins: [guard], mode: Enforce}, namespaces: [shop]}`
	f.kubectl("---\n"+misplaced, "create", "--validate=false", "-f", "-").expect(t, 1, "namespaces", "unknown field")
	apply("o", "plugins: [guard], mode: Warn, namespaces: []"+later).expect(t, 1, "spec.namespaces")
	apply("o", "plugins: [guard], mode: Warn, namespaces: null"+later, "--server-side").expect(t, 1, "spec.namespaces", "may not be empty")
	apply("o", "plugins: [guard], mode: Warn, namespaces: null"+later).expect(t, 1, "spec.namespaces", "may not be empty")
	apply("o", "plugins: [guard], mode: Warn").expect(t, 1, "spec.expires", "unless the mode is Enforce")
	apply("o", `plugins: [guard], mode: Warn, expires: "2001-01-01T00:00:00Z"`).expect(t, 1, "spec.expires", "is in the past")
	override("guards", "--mode", "Off", "--for", "1h").expect(t, 1, `no mutator or validator is named "guards"; did you mean guard?`)
	override("guard", "--mode", "Off", "--for", "0s").expect(t, 2, "would have ended already")
	run(t, []string{"KUBECONFIG=" + f.Kubeconfig}, "", binary, "override", "guard", "--mode", "Off", "--for", "14d", "--reason", "x",
		"--server", "https://127.0.0.1:1").expect(t, 2, "written to a cluster")
	f.kubectl("", "get", "pluginoverrides").expect(t, 0, "No resources found")
	override("guard", "--mode", "Enforce", "-n", "shop,shpo,sh*", "--name", "typo").expect(t, 0, `Warning: there is no namespace "shpo"`)
	f.kubectl("", "delete", "pluginoverride", "typo").expect(t, 0)

	// An override may come before its plugin.
	apply("canary", "plugins: [new], mode: Enforce, namespaces: [shop]").expect(t, 0, "Warning: no mutator or validator behind usher is named new")
	f.awaitOverride("canary", api.ReasonNoPlugin)
	f.kubectl("", "patch", "pluginoverride", "canary", "--type=merge", "-p", `{"spec":{"namespaces":null}}`).expect(t, 1, "may not be removed")
	f.tool("usher", "", "status").expect(t, 1, "canary has no effect")
	warns := func(s *api.Spec) { s.Mode = api.Warn }
	f.set(f.plugins.Validator("new", plugintest.Deny("the new rule"), plugintest.Labelled("bad", "y"), warns))
	f.awaitOverride("canary", api.ReasonInForce)

	override("guard", "--mode", "Warn", "--for", "1h", "--name", "migration").expect(t, 0, "In force: guard has mode Warn until", "all requests")
	f.tryBadPod("default").expect(t, 0, `plugin "guard" was not enforced: the override "migration" sets mode Warn until 2`)
	f.tryBadPod("shop").expect(t, 1, "the new rule", `is enforced here: the override "canary"`)
	override("*", "--mode", "Off", "--for", "1h", "-n", "shop", "--group", "system:masters", "--name", "glass").
		expect(t, 0, "it wins over migration and canary")
	f.tryBadPod("shop").expect(t, 0, `the override "glass"`)
	f.tool("usher", "", "status").expect(t, 0, "migration: guard has mode Warn until", "(a test)", "canary: new has mode Enforce")

	// A new replica has the overrides from its first request on.
	old := f.live()
	f.add()
	for _, u := range old {
		f.retire(u)
	}
	f.tryBadPod("shop").expect(t, 0, `the override "glass"`)
	if uses := f.gauge(f.live()[0], `usher_override_uses_total{mode="Off",override="glass",plugin="guard"}`); uses != 1 {
		t.Errorf("the metric counts %v uses", uses)
	}
	f.tool("usher", "", "decisions", "pod/bad", "-n", "shop", "--plugin", "guard", "--server", f.live()[0].AdminURL).
		expect(t, 0, "The override glass gave guard the mode Off until")

	f.kubectl("", "delete", "pluginoverride", "glass").expect(t, 0)
	eventually(t, func() error {
		if r := f.tryBadPod("shop"); r.code == 0 {
			return errors.New(r.out)
		}
		return nil
	})

	f.tool("usher", "", "eject", "--yes").expect(t, 0)
	f.awaitOverride("migration", api.ReasonEjected)
	ok(t, f.Barrier(t.Context()))
	f.tryBadPod("default").expect(t, 1, "bad Pods stay out")
}

// usher hands back an adopted webhook that it cannot call. A break-glass must work then most of all.
func TestABreakGlassForADeadAddon(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	u := c.startUsher()
	a := c.newAddon("mesh")
	c.put(webhookConfiguration(api.Mutating, "mesh", a.webhook("inject", plugintest.Allow()), a.webhook("label", plugintest.Allow())))
	a.server.Close()
	c.put(newAdoption("mesh"))
	c.awaitAdoption("mesh", string(api.Native), "cannot call")
	c.tryBadPod("default").expect(t, 1, "failed calling webhook")

	c.tool("usher", "", "scan", "--server", u.AdminURL).expect(t, 3, "mesh.mutating.inject.mesh.test was not asked, because usher cannot call it")

	c.tool("usher", "", "override", "mesh.*", "--mode", "Off", "--for", "1h", "--reason", "it is down", "--name", "glass").
		expect(t, 0, "In force: 2 plugins")
	ok(t, c.Barrier(t.Context()))
	c.tryBadPod("default").expect(t, 0, `plugin "mesh.mutating.inject.mesh.test" was not enforced`)

	c.kubectl("", "delete", "pluginoverride", "glass").expect(t, 0)
	eventually(t, func() error {
		if r := c.tryBadPod("default"); !strings.Contains(r.out, "failed calling webhook") {
			return errors.New(r.out)
		}
		return nil
	})
}

// The apiserver can call this webhook, and usher cannot. So it must be native again when its override ends.
func TestAWebhookOutOfReachIsHandedBackBeforeItsOverrideEnds(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.startUsher()
	onlyTheAPIServer := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.UserAgent() == "usher" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		plugintest.Deny("no Pods").ServeHTTP(w, r)
	})
	ignored := func(w *entries.Webhook) { w.FailurePolicy = new(regv1.Ignore) }
	c.put(webhookConfiguration(api.Validating, "policy", c.newAddon("policy").webhook("check", onlyTheAPIServer, ignored)))
	c.put(newAdoption("policy"))
	c.awaitAdoption("policy", string(api.Native), "cannot call")

	c.tool("usher", "", "override", "policy.*", "--mode", "Shadow", "--for", "20s", "--reason", "a test", "--name", "o").expect(t, 0)
	ok(t, c.Barrier(t.Context()))
	c.tryBadPod("default").expect(t, 0)
	end := gjson.Get(c.kubectl("", "get", "pluginoverride", "o", "-o", "json").expect(t, 0).stdout, "spec.expires").Time()
	time.Sleep(time.Until(end))
	c.tryBadPod("default").expect(t, 1, "no Pods")
}
