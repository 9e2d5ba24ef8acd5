//go:build e2e

package browser

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	regv1 "k8s.io/api/admissionregistration/v1"

	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
)

const hostileMarkup = `<img src=/injected onerror="window.injected=1"><script>window.injected=1</script>`

func TestConsole(t *testing.T) {
	t.Parallel()
	browser := startChromium(t)
	g := startConsoleGateway(t, consolePlugins(t)...)
	g.traffic(t)
	for _, step := range []struct {
		name string
		run  func(*consoleTab, *consoleGateway)
	}{
		{"sign-in", consoleSignIn},
		{"plugins and routes", consolePluginsAndRoutes},
		{"waterfall", consoleWaterfall},
		{"kinds of call", consoleKindsOfCall},
		{"live decisions", consoleLiveDecisions},
		{"explain", consoleExplain},
		{"explain keeps its result", consoleExplainKeepsItsResult},
		{"hostile text", consoleHostileText},
		{"long words", consoleLongWords},
		{"older decisions", consoleOlderDecisions},
		{"a lost network", consoleLostNetwork},
		{"from empty to gone", consoleEmptyToGone},
		{"demo", consoleDemo},
	} {
		t.Run(step.name, func(t *testing.T) { step.run(newConsoleTab(browser, t), g) })
	}
}

func consoleSignIn(p *consoleTab, g *consoleGateway) {
	p.expectCode(http.StatusUnauthorized)
	p.open(g.AdminURL + "/#/routes")
	p.sees("main", "Sign in", "usher console", "admin.token", "kubectl create token")
	p.press("wrong" + kb.Enter)
	p.sees("[role=alert].callout", "not accepted", "the token is not the one")
	p.holds(`sessionStorage.length === 0`)
	p.shoot("sign-in")

	p.press(g.token + kb.Enter)
	p.sees("h1", "Routes")
	host, err := os.Hostname()
	ok(p.T, err)
	p.sees("#replica", host, "standalone")
	p.click("#sign-out")
	p.sees("h1", "Sign in")
	p.holds(`sessionStorage.length === 0`)

	p.goTo("#token=" + g.token)
	p.sees("h1", "Plugins")
	p.holds(`location.hash === "" && sessionStorage.length === 1 && localStorage.length === 0 && document.cookie === ""`)
}

func consolePluginsAndRoutes(p *consoleTab, g *consoleGateway) {
	p.signIn(g)
	p.sees("[data-key=team-label]:has(.healthy)", "Mutating", " ms")
	p.sees("[data-key=image-signatures]", "failing", "Ignore")
	p.press("?")
	p.sees("dialog[open]", "Next and previous row")
	p.shoot("keys")
	p.press(kb.Escape + "/label")
	p.rows("default-labels", "team-label")
	p.press(kb.Escape + "jjkj" + kb.Enter)
	p.sees("main", "Mutating plugin", "core/v1 pods", "Shared with", "log-sidecar", "/metadata/labels")
	p.press(kb.Escape)
	p.rows("default-labels", "team-label")
	p.press("/nothing")
	p.sees(".notice", "No plugin matches")

	p.press(kb.Escape + "2")
	p.sees(".entry:has([data-key=team-label])", "shared-1", "log-sidecar", "CREATE, UPDATE", "accelerator=gpu")
	p.sees(".entry:has([data-key=require-owner])", "Apart: require-owner has isolate set")
	p.sees("[data-key=no-latest]", "v1 Pod", "careless=yes")
	p.sees("[data-key=exec-guard]", "core/v1 pods/exec", "CONNECT")
	p.press("/gpu")
	p.rows("gpu-tolerations")
}

func consoleWaterfall(p *consoleTab, g *consoleGateway) {
	p.signIn(g)
	p.openDecision("q=shop/checkout")
	p.sees("main", "shop/checkout", "CREATE v1 Pod", "usher itself", "2 reviews on 1 replica", traceOf("shop/checkout"))
	p.sees("[data-plugin=team-label]", "changed", "/metadata/labels/team, and so overwrote default-labels")
	p.sees("[data-plugin=log-sidecar]:not(:has(.hollow))", "early", "added container shipper")
	p.sees("[data-plugin=registry-mirror]", "warned", "is not mirrored")
	p.sees("[data-plugin=priority-class]", "Warn", "would change")
	p.sees(".not-called", "gpu-tolerations", "its objectSelector does not match")
	p.holds(`{
		const at = (name, side) => parseFloat(document.querySelector("[data-plugin=" + name + "] .bar").style[side]);
		at("team-label", "left") >= at("default-labels", "left") + at("default-labels", "width") - 0.01
	}`)
	p.do(chromedp.Reload())
	p.sees("h1", "shop/checkout")
	p.expectCode(http.StatusNotFound)
	for _, gone := range []string{"99999", "1?at=1"} {
		p.goTo("#/nowhere")
		p.sees(".notice", "No such page")
		p.goTo("#/decisions/" + gone)
		p.sees(".notice", "no longer kept")
	}
}

func consoleKindsOfCall(p *consoleTab, g *consoleGateway) {
	p.signIn(g)
	p.openDecision("outcome=discarded&q=settings")
	p.sees("[data-plugin=config-schema]:has(.hollow)", "early", "discarded", "what it reads has changed since")
	p.sees(".waterfall", "second round")

	p.openDecision("q=careless")
	p.sees("h1", "denied 403")
	p.sees("[data-plugin=no-latest]", "denied", "uses the tag latest")
	p.sees("[data-plugin=image-signatures]", "failed open", "unreachable", "retr")
	p.sees("[data-plugin=cost-budget]:has(.hollow)", "Shadow", "would deny")

	g.review(p.T, "/validate", "LimitRange", "shop/limits", "app")
	p.openDecision("q=limits")
	p.sees("h1", "allowed")
	p.sees("[data-plugin=slow-audit]:has(.cut)", "Shadow", "running")

	p.openDecision("q=through-entry")
	p.sees("[data-plugin=require-owner]", "completing", "denied")
}

func consoleLiveDecisions(p *consoleTab, g *consoleGateway) {
	p.signIn(g)
	p.press("3")
	p.sees(".decisions", "shop/checkout", "search/careless")
	p.choose("result", "denied")
	p.choose("plugin", "image-signatures")
	p.rows("search/through-entry", "search/careless")
	p.press("/live")
	p.sees(".notice", "No kept request matches")

	g.review(p.T, "/validate", "Pod", "search/live-1", "careless")
	p.rows("search/live-1")
	p.holds(`document.activeElement.value === "live"`)

	p.press(kb.Enter)
	g.review(p.T, "/validate", "Pod", "search/live-2", "careless")
	p.sees(".sticky", "Held while you read", "Show 1 newer")
	p.rows("search/live-1")
	p.press("n")
	p.rows("search/live-2", "search/live-1")
	p.holds(`document.activeElement.textContent === "search/live-1"`)

	p.press(kb.Escape + "p")
	g.review(p.T, "/validate", "Pod", "search/live-3", "careless")
	p.sees(".sticky", "Paused", "Show 1 newer")
	p.press("k" + kb.Enter)
	p.sees("h1", "search/live-2")
	p.press(kb.Escape)
	p.sees(".sticky", "Paused", "Show 1 newer")
	p.rows("search/live-2", "search/live-1")
	p.press("p")
	p.rows("search/live-3", "search/live-2", "search/live-1")

	p.press(kb.Escape)
	p.point(".decisions tbody tr")
	g.review(p.T, "/validate", "Pod", "search/live-4", "careless")
	p.sees(".sticky", "Held while you read", "Show 1 newer")
	p.rows("search/live-3", "search/live-2", "search/live-1")
	p.point("h1")
	p.rows("search/live-4", "search/live-3", "search/live-2", "search/live-1")

	// Every filter of a link is in sight.
	p.goTo("#/decisions?namespace=billing&name=api")
	p.rows("billing/api")
	p.holds(`document.querySelector("[name=namespace]").value === "billing"`)
	p.click(".toolbar button")
	p.rows("billing/worker", "billing/api")
	p.press("/ work  billing ")
	p.rows("billing/worker")
}

func consoleOlderDecisions(p *consoleTab, g *consoleGateway) {
	for i := range 60 {
		g.review(p.T, "/validate", "Namespace", fmt.Sprintf("many/n-%02d", i), "app")
	}
	p.signIn(g)
	p.goTo("#/decisions?namespace=many")
	p.sees(".sticky", "1 replica", "Kept for the last")
	p.holds(`document.querySelectorAll(".row-link").length === 50`)
	p.press("o")
	p.sees(".decisions tr:last-child", "many/n-00")
	p.click(".decisions tr:last-child .badge")
	p.sees("h1", "many/n-00")
	p.back()
	p.holds(`document.querySelectorAll(".row-link").length === 60 && document.querySelector(".older button").hidden`)
}

func consoleLongWords(p *consoleTab, g *consoleGateway) {
	g.review(p.T, "/validate", "Endpoints", "shop/wordy", "app")
	g.review(p.T, "/validate", "Secret", "shop/password", "app")
	p.signIn(g)
	p.openDecision("q=wordy")
	p.sees(".story", "the last word")
	p.click(".notes > details > summary")
	p.sees(".notes", "warning 01", "warning 20")
	p.click(".quote summary")
	p.sees(".notes", "the last word")
	p.shoot("request-long")

	p.openDecision("q=password")
	p.sees(".story", "Denied by", "wordy", "Secret")
	p.sees(".notes", "withheld")
	p.lacks("the last word", "warning 01")
}

// Neither an open request nor the list needs a reload once the network is back.
func consoleLostNetwork(p *consoleTab, g *consoleGateway) {
	line, err := rig.NewBalancer(rig.FreeAddress())
	ok(p.T, err)
	defer line.Close()
	gateway := strings.TrimPrefix(g.AdminURL, "https://")
	line.Set(gateway)
	p.expected = append(p.expected, "net::ERR_")
	p.open("https://" + line.Address() + "/#token=" + g.token)
	p.openDecision("q=shop/checkout")
	link := p.read(`location.hash`)

	for hash, name := range map[string]string{link: "shop/checkout", "#/decisions?q=indexer": "search/indexer"} {
		p.goTo("#/decisions?q=nothing")
		p.sees(".notice", "No kept request matches")
		line.Refuse()
		p.goTo(hash)
		p.sees(".notice", "The gateway does not answer")
		line.Restore(gateway)
		p.sees("main", name)
		p.lacks("does not answer")
	}
	p.open("about:blank")
}

func consoleExplain(p *consoleTab, g *consoleGateway) {
	p.expectCode(http.StatusBadRequest)
	p.signIn(g)
	p.press("4")
	p.click("form .quiet")
	p.do(chromedp.SendKeys(chromedp.CSS("[name=namespace]"), "shop"), chromedp.KeyEvent(kb.Enter))
	p.sees(".explanation .title", "shop/example", "allowed")
	p.sees(".diff", "team-label", "replace", `"payments"`, "registry.example/shipper:2", "not applied")
	p.sees(".object", `"team": "payments"`, `"name": "shipper"`)
	p.shoot("explain-standalone")

	p.explain(`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"bad","labels":{"careless":"yes"}},"spec":{"activeDeadlineSeconds":9007199254740993,"containers":[{"name":"app"}]}}`)
	p.sees(".callout.denied", "2 plugins refuse it", "uses the tag latest", "has no owner")
	p.shoot("explain-denied")
	p.click(".object summary")
	p.sees(".object", "9007199254740993")

	p.choose("operation", "DELETE")
	p.explain(`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"old"}}`)
	p.sees(".explanation", "DELETE v1 Pod", "allowed")
	p.explain("kind: [")
	p.sees(".notice", "was not explained", "cannot use this")

	p.choose("operation", "APPLY")
	p.click("form summary")
	const flags = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"flags"},"data":{"replicas":%s}}`
	p.fill("old", fmt.Sprintf(flags, `"1"`))
	p.fill("namespaceLabels", "env=prod")
	p.explain(fmt.Sprintf(flags, `"2"`))
	p.sees(".explanation .title", "UPDATE v1 ConfigMap", "allowed by the plugins")
	p.sees(".caveats", "apiserver")
	p.shoot("explain-old-object")
	p.explain(fmt.Sprintf(flags, `2`))
	p.sees(".explanation", "refused", "data.replicas: must be a string")
}

func consoleExplainKeepsItsResult(p *consoleTab, g *consoleGateway) {
	p.signIn(g)
	p.press("4")
	p.explain(`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"kept"},"spec":{"containers":[{"name":"app"}]}}`)
	p.click(".diff a")
	p.sees("main", "Mutating plugin")
	p.back()
	p.sees(".explanation .title", "default/kept", "allowed")
	p.press("/ ")
	p.holds(`document.querySelector(".explanation") === null`)
}

func consoleHostileText(p *consoleTab, g *consoleGateway) {
	const inert = `!window.injected && !document.querySelector("main img, main script")`
	g.review(p.T, "/validate", "Service", "shop/"+hostileMarkup+"\u202e", "hostile")
	p.signIn(g)
	p.goTo("#/decisions?plugin=quoting")
	p.rows("shop/" + hostileMarkup + `\u202e`)
	p.holds(inert)
	p.press("j" + kb.Enter)
	p.sees("h1", hostileMarkup)
	p.sees(".notes", "message "+hostileMarkup, "warning "+hostileMarkup)
	p.holds(inert)
	p.shoot("hostile")

	p.press("4")
	p.explain(fmt.Sprintf(`{"apiVersion":"v1","kind":"Service","metadata":{"name":%q}}`, hostileMarkup))
	p.sees(".title", hostileMarkup)
	p.sees(".callout", "message "+hostileMarkup, "warning "+hostileMarkup)
	p.holds(inert)
}

func consoleEmptyToGone(p *consoleTab, _ *consoleGateway) {
	g := startConsoleGateway(p.T)
	p.signIn(g)
	p.sees(".notice", "No plugins yet")
	p.shoot("empty")
	p.press("3")
	p.sees(".notice", "No decisions yet")

	server := plugintest.NewServer(p)
	many := make([]*api.AdmissionPlugin, 1000)
	for i := range many {
		many[i] = server.Validator(fmt.Sprintf("policy-%03d", i), plugintest.Allow(), func(s *api.Spec) {
			s.ClientConfig = regv1.WebhookClientConfig{URL: new("unix://" + filepath.Join(g.config, "absent.sock"))}
		})
	}
	ok(p.T, os.WriteFile(filepath.Join(g.config, "many.yaml"), []byte(toYAML(p.T, many...)), 0o600))
	p.press("1")
	p.sees(".summary", "1,000 plugins", "800 more are left out")
	p.press("jjj")
	p.eval(`document.getElementById("row-policy-100").scrollIntoView({block: "center"})`)

	ok(p.T, os.WriteFile(filepath.Join(g.config, "many.yaml"), []byte("kind: ["), 0o600))
	p.sees("#banners", "cannot load its config files")
	p.holds(`document.activeElement.textContent === "policy-002"`)
	p.holds(`{ const {top} = document.getElementById("row-policy-100").getBoundingClientRect(); top > 0 && top < innerHeight }`)
	p.press("/777")
	p.rows("policy-777")
	p.goTo("#/plugins?all=true")
	p.holds(`document.querySelectorAll(".row-link").length === 1000`)

	p.expected = append(p.expected, "net::ERR_")
	g.Kill()
	p.press("3")
	p.sees("#banners", "The gateway does not answer", "keeps trying")
	p.sees(".notice", "The gateway does not answer")
	p.shoot("gone")
}

func consoleDemo(p *consoleTab, _ *consoleGateway) {
	demo, address := runUntilAddress(p.T, "demo", "--console", "--no-browser")
	defer demo.Stop(syscall.SIGINT)
	p.open(address)
	p.sees(".plugins", "Mutating", "Validating", "Conversion")
	p.press("2")
	p.sees("main", "/convert")
	p.shoot("demo-routes")
	p.openDecision("q=Backup")
	p.sees("h1", "1 object to example.com/v2")
	p.press("3")
	p.sees(".decisions", ":deployer")
	p.open("about:blank") // so that no poll meets a gateway that is stopping
}
