//go:build e2e

package browser

import (
	"net/http"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp/kb"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/usher-gateway/usher/deploy/rig"
)

const pastedSecret = `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"db"},"stringData":{"password":"hunter2"}}`

func TestConsoleInACluster(t *testing.T) {
	t.Parallel()
	browser := startChromium(t)
	f := startFleet(t)
	f.traffic(t)
	f.operator, _ = f.user(t, "operator", "")
	for _, step := range []struct {
		name string
		run  func(*consoleTab, *fleet)
	}{
		{"one request, one story", clusterStory},
		{"plugins and routes", clusterPluginsAndRoutes},
		{"explain", clusterExplain},
		{"overrides", clusterOverrides},
		{"a team", clusterTeam},
		{"a refusal clears all", clusterRefusalClearsAll},
		{"behind usher console", clusterBehindTheCommand},
		{"a hanging apiserver", clusterHangingAPIServer},
		// These two break the fleet, so they come last.
		{"an eject", clusterEject},
		{"a silent replica", clusterSilentReplica},
	} {
		t.Run(step.name, func(t *testing.T) { step.run(newConsoleTab(browser, t), f) })
	}
}

// traffic makes the requests that the steps look at. Those that come first teach usher whom to call early.
func (f *fleet) traffic(t *testing.T) {
	t.Helper()
	for _, app := range []string{"gateway", "metrics", "logs"} {
		ok(t, f.createPod(t, "platform", app))
		ok(t, f.createPod(t, "shop", "cart"))
	}
	ok(t, f.createPod(t, "search", "indexer", "size=large"))
	for namespace, app := range map[string]string{"platform": "ingress", "shop": "checkout"} {
		if f.createPod(t, namespace, app, "careless=yes") == nil {
			t.Fatalf("the careless Pod in %s was allowed", namespace)
		}
	}
}

func clusterStory(p *consoleTab, f *fleet) {
	f.signIn(p, f.operator)
	p.press("3")
	p.sees(".sticky", "2 replicas", "Kept for the last")
	p.holds(`document.querySelectorAll(".row-link").length === 9`)
	p.sees("tr:has(.denied.harmless):not(:has(.badge.denied:not(.harmless)))", "search/indexer-", "changed", "would deny")
	p.sees("tr:has(.failed-open)", "platform/logs-", "failed open", "image-signatures")
	p.shoot("decisions")

	p.openDecision("q=platform+ingress")
	p.sees("h1", "platform/ingress-", "denied")
	p.sees(".story", `pinned-images said: container "app" must name`, "require-owner said: the Pod has no owner label",
		"mesh-injector added container mesh-proxy", "team-label overwrote default-labels", "in the apiserver")
	p.holds(`document.querySelector(".story").innerText.split("no owner label").length === 2`)
	p.holds(`[...document.querySelectorAll(".story dt")].every((term) => term.textContent !== "Failed")`)
	p.sees(".story", "Failed open", "image-signatures")
	p.sees(".stage", "Mutating\n14 reviews", "Mutating, second round", "Validating")
	p.sees(".reviews summary", "on 2 replicas")
	p.holds(`{
		const band = (name) => document.querySelector("[data-plugin=" + name + "] .band").getBoundingClientRect().left;
		const order = ["default-labels", "mesh-injector", "team-label", "cost-center", "pod-security"].map(band);
		order.every((left, i) => i === 0 || left > order[i - 1])
	}`)
	p.shoot("request-20-entries")

	// A link from before requests were joined has the id of one review.
	last := p.read(`fetch("v1/requests?q=ingress", {headers: {Authorization: "Bearer ` + f.operator + `"}})
		.then((response) => response.json()).then((list) => String(list.items[0].reviews.at(-1).id))`)
	p.goTo("#/decisions?q=nothing")
	p.sees(".notice", "No kept request matches")
	p.goTo("#/decisions/" + last)
	p.sees(".stage", "Mutating\n14 reviews")

	p.openDecision("q=shop+checkout")
	p.shoot("request")
	if *consolePicture {
		p.eval(`document.getElementById("replica").style.visibility = "hidden"`) // It is the host's name.
		p.capture(filepath.Join("..", "..", "..", "docs", "console.png"), "light", 1100)
	}
}

func clusterPluginsAndRoutes(p *consoleTab, f *fleet) {
	f.signIn(p, f.operator)
	p.sees("[data-key=image-signatures]", "failing", "500")
	p.sees("[data-key=pinned-images] .denied", "2")
	p.holds(`document.querySelector("[data-key=cost-budget] .denied") === null`)
	p.sees("main", "over the requests of 2 replicas")
	p.shoot("plugins")
	p.goTo("#/plugins/image-signatures")
	p.sees(".callout", "answered HTTP 500")
	p.shoot("plugin")

	// A cloud's add-on manager narrows webhooks in this way.
	const term = `[{"op":"add","path":"/webhooks/1/namespaceSelector/matchExpressions/-",
		"value":{"key":"kubernetes.azure.com/managedby","operator":"NotIn","values":["aks"]}}]`
	_, err := f.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().
		Patch(p.Context(), "usher", types.JSONPatchType, []byte(term), metav1.PatchOptions{FieldManager: "admissionsenforcer"})
	ok(p.T, err)
	p.press("2")
	p.sees("main", "configurations that the cluster has now")
	p.sees(".foreign", "Added by another writer", "kubernetes.azure.com/managedby")
	p.shoot("routes")
}

func clusterExplain(p *consoleTab, f *fleet) {
	f.signIn(p, f.operator)
	p.press("4")
	p.explain(`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"good","namespace":"shop"},"spec":{"containers":[{"name":"app","image":"app"}]}}`)
	p.sees(".explanation", "shop/good", "allowed", "through the apiserver", "added container mesh-proxy", `"team": "payments"`)
	p.holds(`document.querySelector("form details").hidden`)
	p.shoot("explain")

	p.explain(`apiVersion: v1
kind: Pod
metadata: {name: indented}
spec:
containers: [{name: app, image: app}]
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: not-mine}}
---
{apiVersion: v1, kind: Secret, metadata: {name: fine}}
`)
	p.sees(".results", "3 objects, 2 refused", `unknown field "containers"`, "forbidden", "default/fine")
	p.shoot("explain-several")
}

func clusterOverrides(p *consoleTab, f *fleet) {
	usher(p.T, "override", "pinned-images", "--mode", "Warn", "--for", "1h", "-n", "search", "--name", "migration",
		"--reason", "<b>a new registry</b>", "--kubeconfig", f.Kubeconfig)
	ok(p.T, rig.Eventually(p.Context(), func() error { return f.createPod(p.T, "search", "crawler", "careless=yes") }))
	f.signIn(p, f.operator)
	p.sees("#banners", "1 override is in force", "migration (Warn)")
	p.sees(".overrides", "migration", "pinned-images has mode Warn until", "search", "<b>a new registry</b>")
	p.shoot("overrides")
	p.openDecision("q=crawler")
	p.sees(".story", "pinned-images had the mode Warn, by migration")
	p.shoot("request-overridden")
}

func clusterTeam(p *consoleTab, f *fleet) {
	token, _ := f.user(p.T, "team", "shop")
	p.expectCode(http.StatusForbidden)
	f.signIn(p, token)
	p.sees(".notice", "You may not do this", "With a RoleBinding in your namespace")
	p.shoot("team-plugins")
	p.press("3")
	p.sees(".notice", "enter that namespace above")
	p.shoot("team-decisions")
	p.fill("namespace", "shop")
	p.press(kb.Enter)
	p.sees(".decisions", "shop/checkout-", "shop/cart-")
	p.lacks("search/", "platform/")
	p.click(".decisions .badge.denied")
	p.sees(".story", "must name its image by digest")

	p.press("4")
	p.explain(pastedSecret)
	p.sees(".explanation .title", "shop/db", "allowed")
	// What a team never had is no loss, so a look at it keeps the result.
	p.press(kb.Escape + "2")
	p.sees(".notice", "You may not do this")
	p.press("4")
	p.sees(".explanation .title", "shop/db")
}

func clusterRefusalClearsAll(p *consoleTab, f *fleet) {
	p.expectCode(http.StatusForbidden)
	p.expectCode(http.StatusUnauthorized)
	pasteAndPause := func(token string) {
		f.signIn(p, token)
		p.press("4")
		p.explain(pastedSecret)
		p.sees(".explanation .title", "default/db")
		p.press(kb.Escape)
		p.openDecision("q=shop")
		p.back()
		p.press("p")
		p.sees(".sticky", "Paused")
	}
	loaded := []string{"shop/", "default/db", "hunter2", "mesh-injector"}

	token, unbind := f.user(p.T, "leaver", "")
	pasteAndPause(token)
	unbind()
	p.sees(".notice", "You may not do this")
	p.press("pp")
	p.lacks(loaded...)
	p.navigate(`history.forward()`)
	p.sees(".notice", "You may not do this")
	p.lacks(loaded...)
	p.press("4")
	p.sees("h1", "Explain")
	p.lacks(loaded...)

	token, _ = f.user(p.T, "expiring", "")
	pasteAndPause(token)
	p.eval(`sessionStorage.setItem("usher.token", "expired")`) // The apiserver would accept a revoked one for ten seconds.
	p.sees("main", "Sign in", "not accepted")
	p.lacks(loaded...)
	p.press(f.operator + kb.Enter)
	p.sees(".sticky", "Live")
	p.press("4")
	p.sees("h1", "Explain")
	p.lacks("hunter2", "default/db")
}

func clusterBehindTheCommand(p *consoleTab, f *fleet) {
	f.shareCA(p.T)
	token, _ := f.user(p.T, "developer", "shop")
	kubeconfig, err := f.KubeconfigFor(token)
	ok(p.T, err)
	command, address := runUntilAddress(p.T,
		"console", "--kubeconfig", kubeconfig, "--server", f.replicas[0].AdminURL, "-n", "shop", "--no-browser")
	p.expectCode(http.StatusForbidden)
	p.expectCode(http.StatusUnauthorized)
	p.open(address)
	p.sees(".decisions", "shop/checkout-")
	p.holds(`document.querySelector("[name=namespace]").value === "shop" && !location.hash.includes("token")`)
	p.press("4")
	p.explain(pastedSecret)
	p.sees(".explanation .title", "shop/db", "allowed")

	p.press(kb.Escape + "3")
	ok(p.T, f.Client.CoreV1().ServiceAccounts("default").Delete(p.Context(), "developer", metav1.DeleteOptions{}))
	p.sees("main", "Your sign-in has ended", "Kubernetes credential has expired")
	p.holds(`document.querySelector("input") === null`)
	p.shoot("command-expired")

	p.expected = append(p.expected, "net::ERR_")
	command.Stop(syscall.SIGINT)
	p.press(kb.Enter)
	p.sees(".notice", "usher console has stopped")
	p.shoot("command-stopped")
}

func clusterHangingAPIServer(p *consoleTab, f *fleet) {
	token, _ := f.user(p.T, "patient", "")
	p.open(f.replicas[0].AdminURL + "/#/plugins")
	// The page waits for a tenth of its usual time.
	p.eval(`{ const timeout = AbortSignal.timeout; AbortSignal.timeout = (ms) => timeout(ms === 10000 ? 1000 : ms) }`)
	f.APIServer.Signal(syscall.SIGSTOP)
	defer f.APIServer.Signal(syscall.SIGCONT)
	p.goTo("#token=" + token)
	p.sees(".notice", "Waiting for the apiserver", "usher is up")
	f.APIServer.Signal(syscall.SIGCONT)
	p.sees(".plugins", "mesh-injector")
}

func clusterEject(p *consoleTab, f *fleet) {
	usher(p.T, "eject", "--kubeconfig", f.Kubeconfig, "--yes")
	f.signIn(p, f.operator)
	p.press("2")
	p.sees("#banners", "usher is ejected", "usher eject --undo")
	p.sees(".entry:has([data-key=mesh-injector])", "direct")
	p.press("/label")
	p.shoot("routes-ejected")
}

func clusterSilentReplica(p *consoleTab, f *fleet) {
	f.replicas[1].Kill()
	f.signIn(p, f.operator)
	p.press("3")
	p.sees("main", "1 of 2 replicas", "did not answer, so its reviews are missing")
	p.shoot("decisions-silent-replica")
}
