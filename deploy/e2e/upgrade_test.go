//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/deploy"
	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
)

// These tests upgrade from the last release to the usher under test. They use only what a user has:
// the apiserver, the command line and the metrics.

func released(t *testing.T) rig.Version {
	t.Helper()
	version, err := rig.Released()
	ok(t, err)
	return version
}

func TestUpgradeOpensADataFolder(t *testing.T) {
	t.Parallel()
	old, dir, s := released(t).Binary, t.TempDir(), plugintest.NewServer(t)
	command := func(program string, u *rig.Usher, stdin string, args ...string) string {
		t.Helper()
		args = append(args, "--server", u.AdminURL, "--data-dir", dir)
		return run(t, nil, stdin, program, args...).expect(t, 0).stdout
	}
	plugins := func(program string, u *rig.Usher) any {
		t.Helper()
		listed := command(program, u, "", "plugin", "list", "-o", "json")
		return gjson.Get(listed, "items.#.[metadata.name,spec]").Value()
	}
	read := func(name string) string {
		t.Helper()
		data, err := os.ReadFile(filepath.Join(dir, name))
		ok(t, err)
		return string(data)
	}

	u := startBinary(t, old, nil, "--data-dir", dir)
	command(old, u, toYAML(t,
		s.Mutator("stamp", plugintest.Label("stamped", "y"), plugintest.Pure, ordered(7)),
		s.Validator("guard", plugintest.Deny("bad Pods stay out"), plugintest.Labelled("bad", "y")),
	), "plugin", "register", "-f", "-")
	before, ca, token := plugins(old, u), read("ca.crt"), read("admin.token")
	contains(t, fmt.Sprint(before), "stamp", "guard")
	u.Stop(syscall.SIGINT)

	u = startUsher(t, nil, "--data-dir", dir)
	if read("ca.crt") != ca || read("admin.token") != token {
		t.Error("the CA or the token has changed")
	}
	if diff := cmp.Diff(before, plugins(binary, u)); diff != "" {
		t.Errorf("the plugins differ (-released +new):\n%s", diff)
	}
	d := newDirect(t, ca)
	d.call("GET", u.AdminURL+"/v1/plugins/guard", "", "Authorization", "Bearer "+token).expect(t, 200)
	d.call("POST", u.WebhookURL+"/validate", directReview(`"bad":"y"`, "")).expect(t, 200, "bad Pods stay out")
	d.call("POST", u.WebhookURL+"/mutate", directReview(`"a":"b"`, "")).expect(t, 200, `"patchType":"JSONPatch"`)
	command(binary, u, "", "plugin", "delete", "guard")
	d.call("POST", u.WebhookURL+"/validate", directReview(`"bad":"y"`, "")).expect(t, 200, `"allowed":true`)
}

func TestUpgradeOpensACluster(t *testing.T) {
	t.Parallel()
	up, first := newUpgrade(t)
	before := up.stored()
	up.retire(first)

	up.applyNewCRD()
	up.awaitLeader(up.addBinary(binary, up.Kubeconfig))
	up.checkAllPods()
	if diff := cmp.Diff(before, up.stored()); diff != "" {
		t.Errorf("what the release stored has changed (-released +new):\n%s", diff)
	}
	up.edit()
	up.checkAllPods()
}

func TestUpgradeKeepsAnEject(t *testing.T) {
	t.Parallel()
	up, first := newUpgrade(t)
	up.retire(first)
	up.run(up.old, "", "eject", "--yes").expect(t, 0, "usher is ejected")

	up.applyNewCRD()
	u := up.addBinary(binary, up.Kubeconfig)
	up.awaitLeader(u)
	up.awaitAll("Ejected")
	ok(t, up.Barrier(t.Context()))
	up.checkAllPods()
	up.retire(u)
	up.checkAllPods() // No replica runs, so the apiserver still calls the plugins itself.

	up.addBinary(binary, up.Kubeconfig)
	up.tool("usher", "", "eject", "--undo").expect(t, 0, "usher has taken over")
	up.awaitAll("Routed")
	for _, kind := range []string{"mutatingwebhookconfiguration", "validatingwebhookconfiguration"} {
		up.kubectl("", "get", kind, "usher-ejected").expect(t, 1, "NotFound")
	}
	ok(t, up.Barrier(t.Context()))
	up.checkAllPods()
	up.edit()
}

func TestUpgradeRollsUnderLoad(t *testing.T) {
	up, oldLeader := newUpgrade(t)
	// The second old replica cannot take the Lease. So a new replica is certain to lead while an old one serves.
	oldFollower := up.addBinary(up.old, up.readOnlyKubeconfig())
	var sent, wrong, broken atomic.Int64
	var onlyNew atomic.Bool
	stop := underLoad(t, 4, func() {
		oldServes := !onlyNew.Load()
		switch err := up.checkPod(int(sent.Add(1))); {
		case err == nil || t.Context().Err() != nil:
		case oldServes && brokenConnection.MatchString(err.Error()) && broken.Add(1) <= 2:
			// The release closes a spare connection after ten seconds, and all idle ones when it stops.
			t.Log("refused while a released replica served:", err)
		case wrong.Add(1) <= 5:
			t.Error(err)
		}
	})
	phase := func(name string, leader *rig.Usher) {
		t.Helper()
		up.awaitLeader(leader)
		up.editUntilAllHaveServed()
		t.Logf("%s: %d requests and %d edits so far, %d wrong", name, sent.Load(), up.edits, wrong.Load())
	}

	// The add-on sees none of the Pods. An old replica could not serve its twin.
	ok(t, up.InstallCRD(t.Context(), deploy.AdoptionCRD))
	idle := up.newAddon("mesh").webhook("idle", plugintest.Allow(), labelled("never"))
	up.put(webhookConfiguration(api.Validating, "mesh", idle))
	up.put(newAdoption("mesh"))
	up.applyNewCRD()
	phase("two old replicas", oldLeader)
	firstNew := up.addBinary(binary, up.Kubeconfig)
	phase("an old replica leads a new one", oldLeader)
	up.retire(oldLeader)
	phase("a new replica leads an old one", firstNew)
	up.awaitAdoption("mesh", string(api.Switching), "every replica")
	up.addBinary(binary, up.Kubeconfig)
	ok(t, up.released("mesh")) // Nothing takes a twin away again, so none has been written so far.
	up.retire(oldFollower)
	onlyNew.Store(true)
	phase("two new replicas", firstNew)
	up.awaitAdoption("mesh", string(api.Adopted))
	stop()
	up.checkAllPods()
}

// upgrade is a cluster that the released version has set up.
type upgrade struct {
	*fleet
	old   string // the released binary
	edits int32
	slow  atomic.Bool
}

// newUpgrade also returns the one replica, which is of the released version and leads.
func newUpgrade(t *testing.T) (*upgrade, *rig.Usher) {
	t.Helper()
	old, c := released(t), newBareCluster(t)
	ok(t, c.InstallCRD(t.Context(), old.CRD))
	c.namespace("strict", map[string]string{"policy": "on"})
	up := &upgrade{fleet: newEmptyFleet(t, c), old: old.Binary}
	for _, p := range up.definitions() {
		up.put(p)
	}
	first := up.addBinary(old.Binary, up.Kubeconfig)
	up.awaitAll("Routed")
	ok(t, up.Barrier(t.Context()))
	for _, kind := range []string{"mutatingwebhookconfiguration", "validatingwebhookconfiguration"} {
		names := up.kubectl("", "get", kind, "usher", "-o", "jsonpath={.webhooks[*].name}").expect(t, 0).stdout
		if len(strings.Fields(names)) != 1 {
			t.Fatalf("the test needs plugins that the release puts into one entry, and the %s has: %s", kind, names)
		}
	}
	up.checkAllPods()
	return up, first
}

// definitions are the plugins after the edits so far. The release gives all mutators one entry, and all validators
// another, although some of them have a namespaceSelector or a matchCondition that the entry lacks.
func (up *upgrade) definitions() []*api.AdmissionPlugin {
	s, timeout := up.plugins, plugintest.Timeout(10+up.edits%10)
	strict, chosen := inNamespacesWith("policy"), when("request.name.startsWith('chosen')")
	mark := fmt.Sprint("edit-", up.edits)
	return []*api.AdmissionPlugin{
		s.Mutator("all", up.slowInBursts(appendMark("all")), ordered(1), timeout),
		s.Mutator("strict", appendMark("strict"), ordered(2), strict, plugintest.Pure, timeout),
		s.Mutator("chosen", appendMark("chosen"), ordered(3), chosen, plugintest.Ignore),
		s.Mutator("labelled", appendMark("labelled"), ordered(4), plugintest.Labelled("labelled", "y")),
		s.Validator("guard-all", up.slowInBursts(denyOnRequest("guard-all"))),
		s.Validator("guard-strict", denyOnRequest("guard-strict"), strict, timeout),
		s.Validator("guard-chosen", denyOnRequest("guard-chosen"), chosen, plugintest.Ignore, timeout),
		plugintest.Plugin("edited", api.Mutating, s.Handle(mark, appendMark(mark)), ordered(5)),
	}
}

func (up *upgrade) applyNewCRD() {
	up.t.Helper()
	up.kubectl(string(pluginCRD), "apply", "--server-side", "--force-conflicts", "-f", "-").expect(up.t, 0)
}

func (up *upgrade) awaitAll(reason string) {
	up.t.Helper()
	for _, p := range up.definitions() {
		up.awaitCondition(p.Name, api.Ready, reason)
	}
}

// stored is what must survive an upgrade unchanged.
func (up *upgrade) stored() map[string]string {
	up.t.Helper()
	all := map[string]string{}
	for what, template := range map[string]string{
		"admissionplugins":                     `{range .items[*]}{.metadata.uid} {.metadata.generation} {.spec} {end}`,
		"secret/usher-ca":                      `{.metadata.uid} {.data.current\.crt} {.data.current\.key}`,
		"configmap/usher-ca":                   `{.data.ca\.crt}`,
		"mutatingwebhookconfiguration/usher":   `{.metadata.uid} {.webhooks[0].clientConfig.caBundle}`,
		"validatingwebhookconfiguration/usher": `{.metadata.uid} {.webhooks[0].clientConfig.caBundle}`,
	} {
		all[what] = up.kubectl("", "get", what, "-n", rig.Namespace, "--allow-missing-template-keys=false",
			"-o", "jsonpath="+template).expect(up.t, 0).stdout
	}
	return all
}

func (c *cluster) readOnlyKubeconfig() string {
	c.t.Helper()
	c.kubectl(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader},
		rules: [{apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]}]}`, "create", "-f", "-").expect(c.t, 0)
	for _, command := range []string{
		"create serviceaccount reader",
		"create clusterrolebinding reader --clusterrole=reader --serviceaccount=default:reader",
	} {
		c.kubectl("", strings.Fields(command)...).expect(c.t, 0)
	}
	token := c.kubectl("", "create", "token", "reader").expect(c.t, 0).stdout
	kubeconfig, err := c.KubeconfigFor(strings.TrimSpace(token))
	ok(c.t, err)
	return kubeconfig
}

// edit changes several plugins, creates or deletes another, and waits until a Pod shows the change.
func (up *upgrade) edit() {
	up.t.Helper()
	up.edits++
	if up.edits%2 == 1 {
		up.put(up.plugins.Validator("visitor", plugintest.Allow(), inNamespacesWith("policy")))
	} else {
		ok(up.t, up.Resource(api.APIVersion, api.Kind, "").Delete(up.t.Context(), "visitor", metav1.DeleteOptions{}))
	}
	for _, p := range up.definitions() {
		up.put(p)
	}
	up.awaitAll("Routed")
	ok(up.t, up.Barrier(up.t.Context()))
	eventually(up.t, func() error {
		stored, err := up.try("default", trailPod("probe", "", nil))
		if err == nil && !slices.Contains(trailOf(stored), fmt.Sprint("edit-", up.edits)) {
			err = fmt.Errorf("edit %d is not in force: the trail is %q", up.edits, trailOf(stored))
		}
		return err
	})
}

// editUntilAllHaveServed edits at least three times, and until every replica has called plugins since the first edit.
func (up *upgrade) editUntilAllHaveServed() {
	up.t.Helper()
	up.edit()
	idle, before := up.live(), map[*rig.Usher]float64{}
	for _, u := range idle {
		before[u] = up.pluginCalls(u)
	}
	for round := 0; round < 2 || len(idle) > 0; round++ {
		if round == 20 {
			up.t.Fatalf("%s gets no traffic", idle[0].WebhookURL)
		}
		up.burst()
		up.edit()
		idle = slices.DeleteFunc(idle, func(u *rig.Usher) bool { return up.pluginCalls(u) > before[u] })
	}
}

// burst sends many Pods at once to slow plugins. The apiserver keeps its connections to the replicas that it knows.
// Now it needs more than it has kept, and the balancer spreads the new ones over all replicas.
func (up *upgrade) burst() {
	up.slow.Store(true)
	defer up.slow.Store(false)
	var clients sync.WaitGroup
	for n := range 2 * podVariants {
		clients.Go(func() {
			if err := up.checkPod(n); err != nil {
				up.t.Error(err)
			}
		})
	}
	clients.Wait()
}

func (up *upgrade) slowInBursts(handler http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if up.slow.Load() {
			time.Sleep(200 * time.Millisecond)
		}
		handler.ServeHTTP(w, r)
	}
}

func (up *upgrade) pluginCalls(u *rig.Usher) (calls float64) {
	for line := range strings.Lines(direct{plainClient, up.t}.call("GET", u.MetricsURL+"/metrics", "").stdout) {
		if strings.HasPrefix(line, "usher_plugin_calls_total{") {
			calls += gjson.Parse(line[strings.LastIndex(line, " "):]).Float()
		}
	}
	return calls
}

// try is a dry run that is not repeated, whatever the answer asks.
func (up *upgrade) try(namespace string, p *corev1.Pod) (*corev1.Pod, error) {
	stored := new(corev1.Pod)
	create := up.Client.CoreV1().RESTClient().Post().Namespace(namespace).Resource("pods").MaxRetries(0)
	return stored, create.Param("dryRun", metav1.DryRunAll).Body(p).Do(up.t.Context()).Into(stored)
}

// podVariants counts the Pods that checkPod sends: two namespaces, two names, two labels and four wishes for a denial.
const podVariants = 32

func (up *upgrade) checkAllPods() {
	up.t.Helper()
	for n := range podVariants {
		ok(up.t, up.checkPod(n))
	}
}

// checkPod sends one variant. The plugins that select it must each have acted once, and no others.
func (up *upgrade) checkPod(n int) error {
	deny := []string{"", "guard-all", "guard-strict", "guard-chosen"}[n/8%4]
	namespace, p, want := "default", trailPod("other", deny, nil), []string{"all"}
	if n&1 != 0 {
		namespace, want = "strict", append(want, "strict")
	}
	if n&2 != 0 {
		p.Name, want = "chosen", append(want, "chosen")
	}
	if n&4 != 0 {
		p.Labels, want = map[string]string{"labelled": "y"}, append(want, "labelled")
	}
	what := fmt.Sprintf("the Pod %s/%s with the labels %v", namespace, p.Name, p.Labels)
	stored, err := up.try(namespace, p)

	// Each guard selects the same Pods as the mutator that it is named after.
	if slices.Contains(want, strings.TrimPrefix(deny, "guard-")) {
		if !deniedBy(deny, err) {
			return errors.Join(fmt.Errorf("%s was not denied by %s", what, deny), err)
		}
		return nil
	}
	if err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	got := trailOf(stored)
	if len(got) != len(want)+1 || !slices.Equal(got[:len(want)], want) || !strings.HasPrefix(got[len(want)], "edit-") {
		return fmt.Errorf("%s has the trail %q, not %q and one edit", what, got, want)
	}
	return nil
}
