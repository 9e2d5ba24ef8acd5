//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/gateway/certs"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/examples"
	"github.com/usher-gateway/usher/plugins/plugintest"
	"github.com/usher-gateway/usher/routing/entries"
)

const (
	chartDir     = "../helm/usher"
	chartAccount = "system:serviceaccount:usher-system:usher"
	// chartCAOverlap leaves a busy apiserver time to see each bundle.
	chartCAOverlap = 3 * time.Second
)

func renderChart(t *testing.T, args ...string) result {
	t.Helper()
	return run(t, nil, "", tool(t, "helm"), append([]string{"template", "usher", chartDir, "--namespace", rig.Namespace}, args...)...)
}

// renderedObjects gives the objects of a rendering by KIND/NAME.
func renderedObjects(t *testing.T, rendered string) map[string]gjson.Result {
	t.Helper()
	objects := map[string]gjson.Result{}
	for document := range strings.SplitSeq(rendered, "\n---\n") {
		data, err := yaml.YAMLToJSONStrict([]byte(document))
		ok(t, err)
		object := gjson.ParseBytes(data)
		objects[object.Get("kind").Str+"/"+object.Get("metadata.name").Str] = object
	}
	return objects
}

func chartFile(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(chartDir, name))
	ok(t, err)
	return data
}

func TestChartRendersTheSameTwice(t *testing.T) {
	t.Parallel()
	for _, values := range []string{"tls.source=usher", "tls.source=cert-manager", "tls.source=secret,tls.secretName=own"} {
		first := renderChart(t, "--set", values).expect(t, 0, "kind: Deployment").stdout
		if first != renderChart(t, "--set", values).stdout {
			t.Errorf("%s: two renderings differ", values)
		}
		// LS0tLS1CRUdJT begins any PEM in base64.
		if found := regexp.MustCompile(`kind: Secret\n|-----BEGIN|LS0tLS1CRUdJT`).FindString(first); found != "" {
			t.Errorf("%s: the rendering has %q", values, found)
		}
	}
}

func TestChartRefusesBadValues(t *testing.T) {
	t.Parallel()
	for args, reason := range map[string]string{
		"--namespace default":                 "exempt from all plugins",
		"--namespace kube-system":             "exempt from all plugins",
		"--set tls.source=secret":             "needs tls.secretName",
		"--set tls.secretName=own":            "needs tls.source=secret",
		"--set tls.issuerRef.name=own":        "needs tls.source=cert-manager",
		"--set replicaCount=3":                "replicaCount",
		"--set resources.limits.memory=1.5Gi": "memory",
		"--set tracing.endpoint=jaeger:4317":  "endpoint",

		"--set ports.webhook=443":                    "webhook",
		"--set ports.admin=10250":                    "must differ",
		"--set hostNetwork=true,ports.webhook=10250": "the kubelet's",
		"--set watchdog.ejectAfter=0s":               "ejectAfter",
		"--set watchdog.undoAfter=60":                "undoAfter",
		"--set watchdog.resources.limits.memory=64M": "memory",

		"--set hostNetwork=true,tls.pluginClientSecret=own,networkPolicy.webhookFrom[0].a=b": "with hostNetwork",
	} {
		renderChart(t, strings.Fields(args)...).expect(t, 1, reason)
	}
}

func TestChartOptions(t *testing.T) {
	t.Parallel()
	objects := renderedObjects(t, renderChart(t, "--values", "testdata/chart-options.yaml").expect(t, 0).stdout)
	rules, err := yaml.YAMLToJSON(chartFile(t, "files/alerts.yaml"))
	ok(t, err)
	const podSpec = "spec.template.spec."
	for _, want := range []struct{ object, path, value string }{
		{"Deployment/usher", podSpec + "terminationGracePeriodSeconds", "55"},
		{"Deployment/usher", podSpec + `containers.0.env.#(name=="GOMEMLIMIT").value`, "450MiB"},
		{"Deployment/usher", podSpec + `volumes.#(name=="tls").secret.secretName`, "usher-tls"},
		{"Certificate/usher", "[spec.secretName,spec.dnsNames.0,spec.issuerRef.name]", `["usher-tls","usher.usher-system.svc","usher"]`},
		{"Issuer/usher", "spec.ca.secretName", objects["Certificate/usher-root"].Get("spec.secretName").Str},
		{"Role/usher", "rules.#.resources|@flatten", `["leases","configmaps","configmaps","certificates"]`},
		{"ClusterRole/usher", `rules.@reverse.#(verbs.0=="patch").resourceNames`, `["backups.example.com"]`},
		{"ClusterRole/usher-watchdog", `rules.#(verbs.0=="patch").resourceNames`, `["backups.example.com"]`},
		{"NetworkPolicy/usher", `spec.ingress.#(ports.0.port=="webhook").from.0.ipBlock.cidr`, "192.0.2.0/28"},
		{"ServiceMonitor/usher", "spec.selector.matchLabels", objects["Service/usher"].Get("metadata.labels").Raw},
		{"PrometheusRule/usher", "metadata.labels.release", "prometheus"},
		{"PrometheusRule/usher", "spec", string(rules)},
		{"ConfigMap/usher-dashboard", `data.usher\.json`, string(chartFile(t, "files/dashboard.json"))},
	} {
		if got := objects[want.object].Get(want.path); !got.Exists() || strings.TrimSpace(got.String()) != strings.TrimSpace(want.value) {
			t.Errorf("%s, %s: %.200s, want %.200s", want.object, want.path, got, want.value)
		}
	}
}

func TestChartOpensTheTunnelUnlessTheAdminPortIsNarrowed(t *testing.T) {
	t.Parallel()
	const narrowed = "networkPolicy.adminFrom[0].ipBlock.cidr=192.0.2.0/28"
	for values, want := range map[string]bool{
		"tunnel=auto": true, "tunnel=null": true, "tunnel=false": false,
		narrowed: false, narrowed + ",tunnel=true": true, narrowed + ",networkPolicy.enabled=false": true,
	} {
		objects := renderedObjects(t, renderChart(t, "--set", values).expect(t, 0).stdout)
		served := strings.Contains(objects["Deployment/usher"].Raw, "--tunnel")
		if granted := objects["RoleBinding/usher-tunnel"].Exists(); served != want || granted != want {
			t.Errorf("%s: the tunnel is served: %t, and granted: %t", values, served, granted)
		}
		if !objects["NetworkPolicy/usher"].Exists() {
			continue
		}
		peers := objects["NetworkPolicy/usher"].Get(`spec.ingress.#(ports.0.port=="admin")#.from.0.podSelector`)
		contains(t, peers.Raw, objects["Deployment/usher"].Get("spec.selector").Raw)
	}
}

func TestManifestsAreCurrent(t *testing.T) {
	t.Parallel()
	fresh := filepath.Join(t.TempDir(), "usher.yaml")
	run(t, []string{"HELM=" + tool(t, "helm")}, "", "../manifests/generate", fresh).expect(t, 0)
	if diff := run(t, nil, "", "diff", "../manifests/usher.yaml", fresh); diff.code != 0 {
		t.Errorf("run deploy/manifests/generate:\n%s", diff.out)
	}
}

// installation follows docs/install.md on a cluster, and stands in for the kubelet and kube-proxy.
type installation struct {
	*cluster
	// clone is the working folder, which has the repository's deploy and plugins.
	clone    string
	balancer *rig.Balancer
	pods     []*localPod
	// watchdogPod is nil if there is no such Deployment.
	watchdogPod *rig.Process
}

func newInstallation(t *testing.T, apiserverArgs ...string) *installation {
	t.Helper()
	return installationOn(newBareCluster(t, apiserverArgs...))
}

func installationOn(c *cluster) *installation {
	t := c.t
	t.Helper()
	in := &installation{cluster: c, clone: t.TempDir()}
	for _, name := range []string{"deploy", "plugins"} {
		path, err := filepath.Abs("../../" + name)
		ok(t, err)
		ok(t, os.Symlink(path, filepath.Join(in.clone, name)))
	}
	in.namespace(rig.Namespace, map[string]string{"pod-security.kubernetes.io/enforce": "restricted"})
	return in
}

func (in *installation) file(name string, content []byte) {
	in.t.Helper()
	ok(in.t, os.WriteFile(filepath.Join(in.clone, name), content, 0o600))
}

// script gives bash's environment and arguments for the n-th block of commands
// under a heading of the guide. More arguments go to its last command.
func (in *installation) script(heading string, n int, more ...string) (env, args []string) {
	in.t.Helper()
	guide, err := os.ReadFile("../../docs/install.md")
	ok(in.t, err)
	_, section, _ := strings.Cut(string(guide), "# "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n##")
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)\n```").FindAllStringSubmatch(section, -1)
	if n >= len(blocks) {
		in.t.Fatalf("docs/install.md has %d blocks under %q", len(blocks), heading)
	}
	path := []string{filepath.Dir(binary), filepath.Dir(tool(in.t, "helm")), filepath.Dir(tool(in.t, "kubectl")), os.Getenv("PATH")}
	return []string{"PATH=" + strings.Join(path, ":"), "KUBECONFIG=" + in.Kubeconfig, "KUBECACHEDIR=" + filepath.Join(in.Dir, "cache")},
		append([]string{"-euo", "pipefail", "-c", `cd "$0"; ` + blocks[n][1] + ` "$@"`, in.clone}, more...)
}

// follow runs a block of the guide, which must succeed.
func (in *installation) follow(heading string, n int, more ...string) string {
	in.t.Helper()
	env, args := in.script(heading, n, more...)
	return run(in.t, env, "", "bash", args...).expect(in.t, 0).out
}

// localPod is usher's container as a process. A loopback address of its own is the Pod's IP.
type localPod struct {
	*rig.Usher
	ip        string
	container corev1.Container
	// volumes has the folder of each volume, by name.
	volumes map[string]string
}

func (p *localPod) address(port intstr.IntOrString) string {
	for _, named := range p.container.Ports {
		if named.Name == port.StrVal {
			port.IntVal = named.ContainerPort
		}
	}
	return net.JoinHostPort(p.ip, strconv.Itoa(int(port.IntVal)))
}

func podIP() string { return fmt.Sprintf("127.78.%d.%d", rand.IntN(256), 1+rand.IntN(254)) }

func (p *localPod) env() (env []string) {
	for _, variable := range p.container.Env {
		env = append(env, variable.Name+"="+variable.Value)
	}
	return env
}

// answersProbes is nil if the kubelet would find the container ready and alive.
func (p *localPod) answersProbes(ctx context.Context) error {
	for _, probe := range []*corev1.Probe{p.container.ReadinessProbe, p.container.LivenessProbe} {
		if _, err := fetchPlain(ctx, "http://"+p.address(probe.HTTPGet.Port)+probe.HTTPGet.Path); err != nil {
			return err
		}
	}
	return nil
}

// inPod moves an address on all interfaces, or on the Pod's loopback, to the Pod's IP.
func inPod(ip, text string) string {
	return strings.NewReplacer("=:", "="+ip+":", "127.0.0.1:", ip+":").Replace(text)
}

// deploy runs the stored Deployment's replicas behind the stored Service, in place of any that ran before.
func (in *installation) deploy() {
	t := in.t
	t.Helper()
	in.undeploy()
	deployment, err := in.Client.AppsV1().Deployments(rig.Namespace).Get(t.Context(), "usher", metav1.GetOptions{})
	ok(t, err)
	service, err := in.Client.CoreV1().Services(rig.Namespace).Get(t.Context(), "usher", metav1.GetOptions{})
	ok(t, err)
	template, port := deployment.Spec.Template, service.Spec.Ports[0]
	if !labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(template.Labels)) {
		t.Fatal("the Service does not select the Pods")
	}
	in.admit(template)
	var backends []string
	for range *deployment.Spec.Replicas {
		p := in.startPod(template.Spec)
		in.pods, backends = append(in.pods, p), append(backends, p.address(port.TargetPort))
	}
	in.balancer, err = rig.NewBalancer(net.JoinHostPort(service.Spec.ClusterIP, strconv.Itoa(int(port.Port))))
	ok(t, err)
	t.Cleanup(in.balancer.Close)
	in.balancer.Set(backends...)
	in.deployWatchdog()
}

func (in *installation) undeploy() {
	if in.watchdogPod != nil {
		in.watchdogPod.Kill()
	}
	for _, p := range in.pods {
		p.Kill()
	}
	if in.pods = nil; in.balancer != nil {
		in.balancer.Close()
	}
}

// admit fails unless the apiserver would take the Pod, in a namespace that enforces the restricted level.
func (in *installation) admit(template corev1.PodTemplateSpec) {
	in.t.Helper()
	pods, dryRun := in.Client.CoreV1().Pods(rig.Namespace), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	if _, err := pods.Create(in.t.Context(), pod("unrestricted", nil), dryRun); !apierrors.IsForbidden(err) {
		in.t.Fatalf("Pod Security is not in force: %v", err)
	}
	template.Name = "usher"
	_, err := pods.Create(in.t.Context(), &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, dryRun)
	ok(in.t, err)
}

// startPod changes only the hosts that a Pod listens on and the place of its
// volumes, and gives it its ServiceAccount's token in a kubeconfig.
func (in *installation) startPod(spec corev1.PodSpec) *localPod {
	t := in.t
	t.Helper()
	p := &localPod{ip: podIP(), container: spec.Containers[0]}
	for _, sidecar := range spec.InitContainers {
		startExamplePlugins(t, p.ip, sidecar)
	}
	args := inPod(p.ip, strings.Join(p.container.Args, " "))
	p.volumes = map[string]string{}
	for _, mount := range p.container.VolumeMounts {
		i := slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
		p.volumes[mount.Name] = in.mount(p.ip, spec.Volumes[i])
		args = strings.ReplaceAll(args, "="+mount.MountPath, "="+p.volumes[mount.Name])
	}
	if spec.ServiceAccountName != "" {
		args += " --kubeconfig=" + in.kubeconfigOf(spec.ServiceAccountName)
	}
	p.Usher = startUsher(t, p.env(), strings.Fields(strings.TrimPrefix(args, "serve "))...)
	ok(t, p.answersProbes(t.Context()))
	t.Cleanup(func() { checkNothingForbidden(t, p.Log()) })
	return p
}

func checkNothingForbidden(t *testing.T, log string) {
	t.Helper()
	for line := range strings.Lines(log) {
		if strings.Contains(line, "forbidden") && !strings.Contains(line, "it is being terminated") {
			t.Errorf("the ServiceAccount lacks a right: %s", line)
		}
	}
}

// mount puts a volume's files in a folder.
func (in *installation) mount(ip string, volume corev1.Volume) string {
	t, dir := in.t, in.t.TempDir()
	t.Helper()
	if volume.Secret != nil {
		secret, err := in.Client.CoreV1().Secrets(rig.Namespace).Get(t.Context(), volume.Secret.SecretName, metav1.GetOptions{})
		ok(t, err)
		for name, data := range secret.Data {
			ok(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
		}
	} else if volume.ConfigMap != nil {
		configMap, err := in.Client.CoreV1().ConfigMaps(rig.Namespace).Get(t.Context(), volume.ConfigMap.Name, metav1.GetOptions{})
		ok(t, err)
		for name, text := range configMap.Data {
			// The plugins that speak plain HTTP are in the Pod.
			text = strings.ReplaceAll(text, "http://127.0.0.1:", "http://"+ip+":")
			ok(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		}
	}
	return dir
}

func (c *cluster) accountToken(account string) string {
	c.t.Helper()
	return strings.TrimSpace(c.kubectl("", "create", "token", account, "--namespace", rig.Namespace).expect(c.t, 0).stdout)
}

func (in *installation) kubeconfigOf(account string) string {
	in.t.Helper()
	path, err := in.KubeconfigFor(in.accountToken(account))
	ok(in.t, err)
	return path
}

// fetchPlain gets a plain-HTTP page, which must be there.
func fetchPlain(ctx context.Context, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return "", err
	}
	response, err := plainClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}

// servePolicyWebhook serves the example plugins behind the Service that the guide's first plugin names.
func (in *installation) servePolicyWebhook(clientAuth tls.ClientAuthType) {
	t := in.t
	t.Helper()
	in.namespace("policy", nil)
	service, err := in.Client.CoreV1().Services("policy").Create(t.Context(), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "webhook"}, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 8443}}},
	}, metav1.CreateOptions{})
	ok(t, err)
	pair, err := in.CA.Issue(time.Hour, "webhook.policy.svc")
	ok(t, err)
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	ok(t, err)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", service.Spec.ClusterIP+":8443")
	ok(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: examples.Handler()}}
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}, ClientAuth: clientAuth}
	server.StartTLS()
	t.Cleanup(server.Close)
	in.file("webhook-ca.crt", in.CA.Cert)
}

// refusesLatest is nil if the guide's first plugin denies a Pod, through an entry with the given suffix.
func (in *installation) refusesLatest(suffix string) error {
	unpinned := pod("unpinned", nil)
	unpinned.Spec.Containers[0].Image = "example.invalid/app:latest"
	_, err := in.Client.CoreV1().Pods("default").Create(in.t.Context(), unpinned, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err == nil || !strings.Contains(err.Error(), suffix+`" denied the request`) {
		return errors.Join(errors.New("no denial by an entry "+suffix), err)
	}
	return nil
}

const (
	throughUsher  = "pinned-images.plugin" + entries.Suffix
	throughNative = "pinned-images.native" + entries.Suffix
)

// The steps build on each other, as in a cluster's life.
func TestChartLifecycle(t *testing.T) {
	t.Parallel()
	in, s := newInstallation(t), plugintest.NewServer(t)
	contains(t, in.follow("Install with Helm", 0, "--set", "tls.caOverlap="+chartCAOverlap.String()), "usher eject --undo")
	in.deploy()
	if len(in.pods) != 2 {
		t.Fatalf("%d replicas", len(in.pods))
	}

	in.servePolicyWebhook(tls.NoClientCert)
	in.follow("The first plugin", 0)
	eventually(t, func() error { return in.refusesLatest(throughUsher) })
	contains(t, in.tool("usher", "", "status").out, "the apiserver reaches usher")
	eventually(t, func() error {
		events, err := in.Client.CoreV1().Events("default").List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=pinned-images,reason=Routed"})
		if err == nil && len(events.Items) == 0 {
			err = errors.New("the plugin has no event")
		}
		return err
	})

	in.put(s.Converter("backups", examples.Handler(), api.GroupVersionKind{Group: "example.com", Version: "*", Kind: "Backup"}))
	in.follow("Conversion", 0)
	eventually(t, in.convertsBackups)
	in.rotateCA()

	var times []time.Duration
	for i := range 11 {
		times = append(times, in.timeToEnforce(s, "new-"+strconv.Itoa(i)))
	}
	slices.Sort(times)
	t.Logf("from creating a plugin until it is enforced: least %v, median %v, most %v", times[0], times[5], times[10])
	if times[5] > 5*time.Second {
		t.Error("that is far too long")
	}

	in.killLeader()
	eventually(t, func() error { return in.refusesLatest(throughUsher) })
	t.Logf("the same just after the leader was killed: %v", in.timeToEnforce(s, "orphan"))

	in.follow("Upgrade", 0)
	in.put(s.Validator("broken", plugintest.Allow(), plugintest.Labelled("broken", "y"), func(s *api.Spec) {
		s.ClientConfig.URL = new("https://plugin.policy.svc/") // the apiserver cannot resolve it
	}))
	hook, helm := in.uninstall()
	hook.expect(t, 1, `plugin "broken"`)
	helm.expect(t, 1, "usher-eject")
	in.kubectl("", "get", "--namespace", rig.Namespace, "deployment/usher", "validatingwebhookconfiguration/usher").expect(t, 0)

	in.kubectl("", "delete", "admissionplugin", "broken").expect(t, 0)
	hook, helm = in.uninstall()
	hook.expect(t, 0, "usher is ejected")
	helm.expect(t, 0)
	in.kubectl("", "get", "--namespace", rig.Namespace, "deployment/usher").expect(t, 1, "NotFound")
	in.checkEjected()
	in.kubectl("", "get", "mutatingwebhookconfiguration/0-usher-probe").expect(t, 1, "NotFound")

	in.follow("Plain manifests", 0)
	in.deploy()
	in.kubectl("", "wait", `--for=jsonpath={.status.conditions[?(@.type=="Ready")].reason}=Ejected`, "admissionplugin/pinned-images").expect(t, 0)
	in.checkEjected()
	in.follow("Uninstall", 1)
	eventually(t, func() error { return in.refusesLatest(throughUsher) })
	ok(t, in.Barrier(t.Context()))
	_, err := in.tryPod(t.Context(), map[string]string{"orphan": "y"})
	contains(t, fmt.Sprint(err), `plugin "orphan"`)
	eventually(t, in.convertsBackups)
}

// convertsBackups is nil if a Backup can be made in the version that is not stored.
func (in *installation) convertsBackups() error {
	backup := `{"apiVersion":"example.com/v2","kind":"Backup","metadata":{"name":"nightly"},"spec":{"retention":{"days":30}}}`
	stored, err := in.Client.Discovery().RESTClient().Post().AbsPath("/apis/example.com/v2/namespaces/default/backups").
		Param("dryRun", metav1.DryRunAll).Body([]byte(backup)).DoRaw(in.t.Context())
	if err != nil || gjson.GetBytes(stored, "spec.retention.days").Int() != 30 {
		return errors.Join(fmt.Errorf("the Backup came back as %s", stored), err)
	}
	return nil
}

// rotateCA has the CA replaced, and fails if any admission or conversion does meanwhile.
func (in *installation) rotateCA() {
	t := in.t
	t.Helper()
	published := func() string {
		public, err := in.Client.CoreV1().ConfigMaps(rig.Namespace).Get(t.Context(), "usher-ca", metav1.GetOptions{})
		ok(t, err)
		return public.Data["ca.crt"]
	}
	old, began := published(), time.Now()
	in.follow("usher's own", 0)
	eventually(t, func() error {
		replaced := !strings.Contains(published(), old)
		if ok(t, errors.Join(in.refusesLatest(throughUsher), in.convertsBackups())); !replaced {
			return errors.New("the old CA is still published")
		}
		return nil
	})
	if took := time.Since(began); took < 2*chartCAOverlap {
		t.Errorf("the rotation took %v, so one of its two steps was cut short", took)
	}
}

func (in *installation) timeToEnforce(s *plugintest.Server, name string) time.Duration {
	in.t.Helper()
	plugin := s.Validator(name, plugintest.Deny("enforced"), plugintest.Labelled(name, "y"))
	began := time.Now()
	in.put(plugin)
	eventually(in.t, func() error {
		if _, err := in.tryPod(in.t.Context(), map[string]string{name: "y"}); err == nil || !strings.Contains(err.Error(), `plugin "`+name+`": enforced`) {
			return errors.Join(errors.New(name+" is not enforced"), err)
		}
		return nil
	})
	return time.Since(began).Round(time.Millisecond)
}

func (in *installation) killLeader() {
	in.t.Helper()
	leader := slices.IndexFunc(in.pods, func(p *localPod) bool {
		metrics, err := fetchPlain(in.t.Context(), p.MetricsURL+"/metrics")
		ok(in.t, err)
		return strings.Contains(metrics, "\nusher_leader 1")
	})
	if leader < 0 {
		in.t.Fatal("no replica leads")
	}
	in.pods[leader].Kill()
	in.balancer.Set(in.pods[1-leader].address(intstr.FromString("webhook")))
}

// uninstall runs helm uninstall, and the hook's Job as its controller and a kubelet would.
func (in *installation) uninstall() (hook, helm result) {
	t := in.t
	t.Helper()
	var running sync.WaitGroup
	defer running.Wait()
	env, args := in.script("Uninstall", 0, "--timeout=1m")
	running.Go(func() { helm = run(t, env, "", "bash", args...) })

	jobs := in.Client.BatchV1().Jobs(rig.Namespace)
	var job *batchv1.Job
	eventually(t, func() (err error) {
		if job, err = jobs.Get(t.Context(), "usher-eject", metav1.GetOptions{}); err == nil && job.Status.StartTime != nil {
			err = errors.New("this is the Job of an earlier attempt")
		}
		return err
	})
	in.admit(job.Spec.Template)
	spec := job.Spec.Template.Spec
	hook = run(t, []string{"KUBECONFIG=" + in.kubeconfigOf(spec.ServiceAccountName)}, "", binary, spec.Containers[0].Args...)

	now := metav1.Now()
	job.Status = batchv1.JobStatus{StartTime: &now, Failed: 1}
	conditions := []batchv1.JobConditionType{batchv1.JobFailureTarget, batchv1.JobFailed}
	if hook.code == 0 {
		in.undeploy() // before Helm takes their rights away
		job.Status = batchv1.JobStatus{StartTime: &now, CompletionTime: &now, Succeeded: 1}
		conditions = []batchv1.JobConditionType{batchv1.JobSuccessCriteriaMet, batchv1.JobComplete}
	}
	for _, typ := range conditions {
		job.Status.Conditions = append(job.Status.Conditions, batchv1.JobCondition{Type: typ, Status: corev1.ConditionTrue})
	}
	_, err := jobs.UpdateStatus(t.Context(), job, metav1.UpdateOptions{})
	ok(t, err)
	running.Wait()
	return hook, helm
}

func (in *installation) checkEjected() {
	t := in.t
	t.Helper()
	ok(t, in.Barrier(t.Context()))
	_, err := in.tryPod(t.Context(), nil)
	ok(t, errors.Join(err, in.refusesLatest(throughNative)))
	for _, typ := range entries.Types {
		configuration, err := in.Entries(t.Context(), typ, entries.Name)
		ok(t, err)
		undo, left := configuration.Annotations[entries.UndoAnnotation], len(entries.Entries(configuration))
		if undo != "false" || left > 0 {
			t.Fatalf("the %s configuration has undo=%q, and %d entries that call usher", typ, undo, left)
		}
	}
	eventually(t, in.convertsBackups)
}

// usher has no right to any Secret here, and shows a certificate to a plugin that insists on one.
func TestChartWithCertificatesFromFiles(t *testing.T) {
	t.Parallel()
	clients, err := certs.NewAuthority(time.Hour)
	ok(t, err)
	client, err := clients.Issue(time.Hour)
	ok(t, err)
	certFile, keyFile := write(t, "client.crt", client.Cert), write(t, "client.key", client.Key)
	users := write(t, "users.yaml", fmt.Appendf(nil,
		"{apiVersion: v1, kind: Config, users: [{name: usher.usher-system.svc, user: {client-certificate: %q, client-key: %q}}]}", certFile, keyFile))
	in := newInstallation(t, "--admission-control-config-file", write(t, "admission.yaml", fmt.Appendf(nil, `
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
- name: ValidatingAdmissionWebhook
  configuration: {apiVersion: apiserver.config.k8s.io/v1, kind: WebhookAdmissionConfiguration, kubeConfigFile: %[1]q}
- name: MutatingAdmissionWebhook
  configuration: {apiVersion: apiserver.config.k8s.io/v1, kind: WebhookAdmissionConfiguration, kubeConfigFile: %[1]q}`,
		users)))

	serving, err := in.CA.Issue(time.Hour, "usher.usher-system.svc")
	ok(t, err)
	in.file("tls.crt", serving.Cert)
	in.file("tls.key", serving.Key)
	in.file("ca.crt", in.CA.Cert)
	in.kubectl("", "create", "--namespace", rig.Namespace, "configmap", "clients", "--from-literal=ca.crt="+string(clients.Cert)).expect(t, 0)
	in.kubectl("", "create", "--namespace", rig.Namespace, "secret", "tls", "client", "--cert", certFile, "--key", keyFile).expect(t, 0)
	in.follow("From files", 0, "--set", "tls.clientCAConfigMap=clients,tls.pluginClientSecret=client", "--set-json", "rbac.convertedCRDs=[]")
	in.deploy()
	in.servePolicyWebhook(tls.RequireAnyClientCert)
	in.follow("The first plugin", 0)
	eventually(t, func() error { return in.refusesLatest(throughUsher) })

	if code, _ := postPodReview(t, "https://"+in.balancer.Address()+"/validate", "usher.usher-system.svc", in.CA.Cert); code != http.StatusUnauthorized {
		t.Errorf("a call without a client certificate got %d", code)
	}
	for _, question := range []string{"create secrets --namespace usher-system", "patch customresourcedefinitions"} {
		in.kubectl("", append([]string{"auth", "can-i", "--as", chartAccount}, strings.Fields(question)...)...).expect(t, 1, "no\n")
	}
}

// postPodReview sends a review of a Pod's creation to a server that has a name by the given CA.
func postPodReview(t *testing.T, url, name string, ca []byte) (code int, response gjson.Result) {
	t.Helper()
	object, err := json.Marshal(pod("web", nil))
	ok(t, err)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, bytes.NewReader(fmt.Appendf(nil, `{
		"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "1", "operation": "CREATE", "namespace": "default",
		"kind": {"version": "v1", "kind": "Pod"}, "resource": {"version": "v1", "resource": "pods"}, "object": %s}}`, object)))
	ok(t, err)
	request.Header.Set("Content-Type", "application/json")
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: name}
	config.RootCAs.AppendCertsFromPEM(ca)
	answer, err := (&http.Transport{TLSClientConfig: config, DisableKeepAlives: true}).RoundTrip(request)
	ok(t, err)
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	ok(t, err)
	return answer.StatusCode, gjson.GetBytes(body, "response")
}
