//go:build e2e && linux

package node

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/tidwall/gjson"
	regv1 "k8s.io/api/admissionregistration/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/deploy/rig/node"
	"github.com/usher-gateway/usher/plugins/api"
)

const unpinnedPod = `{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {containers: [{name: app, image: "app:latest"}]}}`

var podPlugins = []struct {
	name, path string
	typ        api.Type
}{
	{"defaults", "/allow", api.Mutating},
	{"log-shipper", "/log-shipper", api.Mutating},
	{"team-label", "/team-label", api.Mutating},
	{"no-privilege", "/no-privilege", api.Validating},
	{"pinned-images", "/pinned-images", api.Validating},
}

// followARefusal has users who have only the role usher-console find out why a Pod was refused.
func followARefusal(c *cluster) {
	refuseTwoPods(c)
	c.run(`kubectl create serviceaccount ann
		kubectl create serviceaccount shop-team
		kubectl create clusterrolebinding console --clusterrole=usher-console --serviceaccount=default:ann --group=platform
		kubectl create rolebinding console -n shop --clusterrole=usher-console --serviceaccount=default:shop-team`)
	token := c.kubeconfig(&clientcmdapi.AuthInfo{Token: strings.TrimSpace(c.run("kubectl create token ann"))}, nil)
	certificate := c.kubeconfig(rig.CertificateUser(c.API.CA, "bo", "platform"))
	credential := fmt.Sprintf(`{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": %q}}`,
		strings.TrimSpace(c.run("kubectl create token shop-team")))
	team := c.kubeconfig(&clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1", Command: "echo", Args: []string{credential},
		InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
	}}, nil)

	browser := c.startChromium()
	for name, user := range map[string]string{"token": token, "certificate": certificate} {
		browser.open(c.startConsole(user))
		browser.sees("log-shipper", "pinned-images", " ms")
		browser.shoot(name + "-plugins")
		browser.evaluate(`location.hash = "#/decisions"`)
		browser.sees("checkout", "ledger", "2 replicas")
		browser.shoot(name + "-requests")
		browser.click("checkout")
		browser.sees("5 reviews", "added container log-shipper", "defaults", "team-label", "no-privilege", "pin the image of container app")
		browser.shoot(name + "-story")
	}
	browser.open(c.startConsole(team, "-n", "shop"))
	if page := browser.sees("checkout"); strings.Contains(page, "ledger") {
		c.t.Errorf("the team sees another namespace:\n%s", page)
	}
	browser.shoot("team-requests")

	c.as(team, 0, "usher decisions pod/checkout -n shop", "added container log-shipper", "pinned-images")
	c.as(team, 3, "usher decisions -n billing", "forbidden")
	c.as(team, 3, "usher console --no-browser", "with -n")
	list := gjson.Parse(c.as(certificate, 0, "usher decisions pod/checkout -n shop -o json"))
	entries := map[string]bool{}
	for _, entry := range list.Get("@dig:entry").Array() {
		entries[entry.Str] = true
	}
	if len(entries) != len(podPlugins) {
		c.t.Errorf("the story has the entries %v:\n%s", entries, list.Raw)
	}
	for _, user := range []string{token, certificate} {
		c.t.Log(c.as(user, 3, "usher status", "you may not list", "not ejected", "the decisions of all 2 replicas", "7 in all, 7 Ready"))
	}
	c.t.Log(c.as(c.API.Kubeconfig, 0, "usher status", "the decisions of all 2 replicas"))

	// The tunnel's right opens nothing else.
	const proxy = "kubectl get --raw /api/v1/namespaces/usher-system/services/"
	c.as(team, 1, proxy+"usher:metrics/proxy/metrics", "Forbidden")
	c.as(team, 1, proxy+"https:usher:admin/proxy/", "Forbidden")
	c.as(team, 1, proxy+"https:usher:443/proxy/convert", "MethodNotAllowed")

	// Explain is a dry run as the user, so it needs the right to make the request.
	c.file("pod.yaml", fmt.Appendf(nil, unpinnedPod, "explained"))
	c.run(`kubectl create role pods -n shop --verb=get,create,patch --resource=pods
		kubectl create rolebinding pods -n shop --role=pods --group=platform --serviceaccount=default:shop-team`)
	for _, user := range []string{certificate, team} {
		c.as(user, 1, "usher explain -f pod.yaml -n shop", "log-shipper", "team-label", "pinned-images")
	}
}

// refuseTwoPods has shop/checkout and billing/ledger pass five entries each.
func refuseTwoPods(c *cluster) {
	for _, p := range podPlugins {
		plugin := c.plugin(p.name, p.typ, p.path, "pods")
		// A condition of its own gives a plugin an entry of its own.
		spec(plugin)["matchConditions"] = []regv1.MatchCondition{{Name: "own", Expression: fmt.Sprintf("request.name != %q", p.name)}}
		c.put(plugin)
	}
	c.run("kubectl create namespace shop; kubectl create namespace billing")
	c.awaitPlugins()
	for namespace, name := range map[string]string{"shop": "checkout", "billing": "ledger"} {
		c.run("kubectl wait --for=create serviceaccount/default -n", namespace)
		c.file("pod.yaml", fmt.Appendf(nil, unpinnedPod, name))
		c.as(c.API.Kubeconfig, 1, "kubectl create -f pod.yaml -n "+namespace, "pinned-images")
		c.disconnect() // The next request may then go to the other replica.
	}
}

func (c *cluster) kubeconfig(user *clientcmdapi.AuthInfo, err error) string {
	c.t.Helper()
	c.ok(err)
	path, err := c.API.KubeconfigAs(user)
	c.ok(err)
	return path
}

// as runs a command with a kubeconfig, and wants an exit code and some texts.
func (c *cluster) as(kubeconfig string, code int, command string, texts ...string) string {
	c.t.Helper()
	output, err := c.shell("KUBECONFIG=" + kubeconfig + " " + command)
	got := 0
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got = exit.ExitCode()
	}
	if err := has(output, texts...); err != nil || got != code {
		c.t.Fatalf("%s: exit code %d, want %d: %v\n%s", command, got, code, err, output)
	}
	return output
}

// startConsole runs usher console until the step ends, and gives the URL that it has the browser open.
func (c *cluster) startConsole(kubeconfig string, args ...string) string {
	c.t.Helper()
	dir := c.t.TempDir()
	env := []string{"KUBECONFIG=" + kubeconfig, "TMPDIR=" + dir, "BROWSER=true"}
	console, err := rig.Run(dir, env, node.Built("usher"), append([]string{"console"}, args...)...)
	c.ok(err)
	c.t.Cleanup(func() { console.Stop(syscall.SIGINT) })
	var files []string
	c.ok(console.Await(func() error {
		files, _ = filepath.Glob(filepath.Join(dir, "*.html"))
		if len(files) != 1 {
			return errors.New("it has opened no browser")
		}
		return nil
	}))
	return "file://" + files[0]
}
