//go:build e2e

package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	regv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/client"
	"github.com/usher-gateway/usher/plugins/plugintest"
)

// Pod Security Admission, the Prometheus Operator's webhook and EKS Pod Identity
// are built from the module in ./thirdparty. Each way of registering them gets a
// cluster of its own, so no result can come from the other's configuration.
func TestThirdPartyWebhooksGiveNativeResults(t *testing.T) {
	t.Parallel()
	data, err := os.ReadFile("thirdparty/cases.yaml")
	ok(t, err)
	var cases []foreignCase
	ok(t, yaml.UnmarshalStrict(data, &cases))
	native, behind := newForeignCluster(t), newForeignCluster(t)
	native.registerNatively()
	behind.registerOverHTTP()

	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			want, got := native.create(t, c), behind.create(t, c)
			shown, err := json.Marshal(want)
			ok(t, err)
			contains(t, string(shown), c.Shows...)
			if diff := cmp.Diff(want, got.withoutAttribution(t, c.DeniedBy), cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("-native +usher:\n%s", diff)
			}
		})
	}
	t.Run("the check judges pod identity's patch and version", func(t *testing.T) {
		identity, sample := behind.admission[0].DeepCopy(), write(t, "pod.yaml", []byte(toYAML(t, cases[0].Object.Object)))
		identity.Spec.ReinvocationPolicy = regv1.IfNeededReinvocationPolicy
		identity.Spec.Writes = []string{"/spec/volumes", "/spec/*/*/env", "/spec/*/*/volumeMounts"}
		check := func() result { return run(t, nil, toYAML(t, identity), binary, "check", "-f", "-", "--sample", sample) }
		check().expect(t, 0, "speaks:  v1beta1\n", "changed the CREATE of a v1 Pod at /spec/containers/0/env")
		identity.Spec.AdmissionReviewVersions = []string{"v1"}
		check().expect(t, 1, "it is registered for v1 and speaks only v1beta1")
	})
}

// foreignCase is described in thirdparty/cases.yaml.
type foreignCase struct {
	Name, ReadAs, DeniedBy string
	Object                 unstructured.Unstructured
	Shows                  []string
}

// foreignResult is all that a user sees of a creation.
type foreignResult struct {
	Stored   []map[string]any
	Warnings []string
	Code     int32
	Reason   metav1.StatusReason
	Message  string
	Causes   []metav1.StatusCause
}

func (r *foreignResult) HandleWarningHeader(_ int, _, text string) {
	r.Warnings = append(r.Warnings, text)
}

// withoutAttribution requires, and takes out, what usher adds to a denial: the plugin's name, and each
// of message and causes in the other, since kubectl prints only one of them.
func (r foreignResult) withoutAttribution(t *testing.T, plugin string) foreignResult {
	t.Helper()
	if plugin == "" {
		return r
	}
	label := fmt.Sprintf("plugin %q", plugin)
	message, named := strings.CutPrefix(r.Message, label+": ")
	if !named {
		t.Errorf("the denial does not name %s: %s", label, r.Message)
	}
	r.Causes = slices.DeleteFunc(r.Causes, func(c metav1.StatusCause) bool { return c.Field == label })
	for _, cause := range slices.Backward(r.Causes) {
		message = strings.TrimSuffix(message, "; "+cause.Message)
	}
	r.Message = message
	return r
}

// foreignCluster is a cluster with the three webhook servers running.
type foreignCluster struct {
	*cluster
	admission []*api.AdmissionPlugin
	converter *api.AdmissionPlugin
}

func newForeignCluster(t *testing.T) *foreignCluster {
	t.Helper()
	c := &foreignCluster{cluster: newCluster(t, "--disable-admission-plugins", "PodSecurity")} // the webhook stands in for it
	c.namespace("locked", map[string]string{"pod-security.kubernetes.io/enforce": "baseline", "pod-security.kubernetes.io/warn": "restricted"})
	pair, err := c.CA.Issue(time.Hour, "127.0.0.1")
	ok(t, err)
	cert, key := write(t, "tls.crt", pair.Cert), write(t, "tls.key", pair.Key)
	security := c.serve("k8s.io/pod-security-admission/cmd/webhook", "/readyz",
		"--bind-address=127.0.0.1", "--secure-port=$PORT", "--tls-cert-file", cert, "--tls-private-key-file", key, "--kubeconfig", c.Kubeconfig)
	operator := c.serve("admission-webhook", "/healthz", "--web.listen-address=127.0.0.1:$PORT", "--web.cert-file", cert, "--web.key-file", key)
	identity := c.serve("podidentity", "/", "-listen=127.0.0.1:$PORT", "-cert", cert, "-key", key)

	at := func(url string) regv1.WebhookClientConfig {
		return regv1.WebhookClientConfig{URL: &url, CABundle: c.CA.Cert}
	}
	const monitoring = "monitoring.coreos.com"
	rules := plugintest.Kinds(api.GroupVersionKind{Group: monitoring, Version: "v1", Kind: "PrometheusRule"})
	configs := plugintest.Kinds(api.GroupVersionKind{Group: monitoring, Version: "*", Kind: "AlertmanagerConfig"})
	c.admission = []*api.AdmissionPlugin{
		plugintest.Plugin("pod-identity", api.Mutating, at(identity), plugintest.Pure, func(s *api.Spec) {
			s.AdmissionReviewVersions, s.Operations = []string{"v1beta1"}, []regv1.OperationType{regv1.Create}
		}),
		plugintest.Plugin("pod-security", api.Validating, at(security), plugintest.Pure, plugintest.Rules(
			plugintest.Rule("", "v1", "pods", regv1.Create, regv1.Update),
			plugintest.Rule("", "v1", "namespaces", regv1.Create, regv1.Update),
			plugintest.Rule("apps", "v1", "deployments", regv1.Create, regv1.Update),
		)),
		plugintest.Plugin("rules-mutate", api.Mutating, at(operator+"/admission-prometheusrules/mutate"), plugintest.Pure, rules),
		plugintest.Plugin("rules-validate", api.Validating, at(operator+"/admission-prometheusrules/validate"), plugintest.Pure, rules),
		plugintest.Plugin("configs-validate", api.Validating, at(operator+"/admission-alertmanagerconfigs/validate"), plugintest.Pure, configs),
	}
	c.converter = plugintest.Plugin("configs-convert", api.Conversion, at(operator+"/convert"), configs, func(s *api.Spec) {
		s.AdmissionReviewVersions, s.ConversionReviewVersions, s.ToVersions = nil, []string{"v1"}, []string{"v1alpha1", "v1beta1"}
	})
	return c
}

// building keeps parallel tests from compiling the same packages side by side.
var building sync.Mutex

// inThirdParty runs the go command in that module, and gives its one line of output.
func inThirdParty(t *testing.T, args ...string) string {
	t.Helper()
	building.Lock()
	defer building.Unlock()
	return strings.TrimSpace(run(t, nil, "", "go", append([]string{"-C", "thirdparty"}, args...)...).expect(t, 0).stdout)
}

// serve builds a tool of that module, runs it with $PORT set to a free one, and gives its URL once a path answers.
func (c *foreignCluster) serve(tool, ready string, args ...string) string {
	c.t.Helper()
	address := rig.FreeAddress()
	_, port, _ := net.SplitHostPort(address)
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], "$PORT", port)
	}
	process, err := rig.Run(c.Dir, nil, inThirdParty(c.t, "tool", "-n", tool), args...)
	ok(c.t, err)
	c.t.Cleanup(process.Kill)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.CA.Cert)
	probe := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}
	request, err := http.NewRequestWithContext(c.t.Context(), http.MethodGet, "https://"+address+ready, http.NoBody)
	ok(c.t, err)
	ok(c.t, process.Await(func() error {
		response, err := probe.RoundTrip(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode >= http.StatusInternalServerError {
			return errors.New(response.Status)
		}
		return nil
	}))
	return "https://" + address
}

// installCRDs installs the operator's own CRDs, with conversion at an address.
func (c *foreignCluster) installCRDs(converter regv1.WebhookClientConfig) {
	c.t.Helper()
	module := inThirdParty(c.t, "list", "-m", "-f", "{{.Dir}}", "github.com/prometheus-operator/prometheus-operator")
	for _, name := range []string{"prometheusrules", "alertmanagerconfigs"} {
		data, err := os.ReadFile(filepath.Join(module, "example", "prometheus-operator-crd-full", "monitoring.coreos.com_"+name+".yaml"))
		ok(c.t, err)
		var crd apiextensionsv1.CustomResourceDefinition
		ok(c.t, yaml.Unmarshal(data, &crd))
		if len(crd.Spec.Versions) > 1 {
			crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.WebhookConverter, Webhook: &apiextensionsv1.WebhookConversion{
				ClientConfig: &apiextensionsv1.WebhookClientConfig{URL: converter.URL, CABundle: converter.CABundle}, ConversionReviewVersions: []string{"v1"},
			}}
		}
		data, err = json.Marshal(crd)
		ok(c.t, err)
		ok(c.t, c.InstallCRD(c.t.Context(), data))
	}
}

func (c *foreignCluster) registerNatively() {
	c.t.Helper()
	c.installCRDs(c.converter.Spec.ClientConfig)
	ok(c.t, c.SetNative(c.t.Context(), c.admission...))
}

// registerOverHTTP has usher check each webhook, and takes any doubt about one as a failure.
func (c *foreignCluster) registerOverHTTP() {
	t, ctx := c.t, c.t.Context()
	t.Helper()
	u := c.startUsher()
	var ca []byte
	eventually(t, func() error {
		published, err := c.Client.CoreV1().ConfigMaps(rig.Namespace).Get(ctx, "usher-ca", metav1.GetOptions{})
		ca = []byte(published.Data["ca.crt"])
		return err
	})
	c.installCRDs(regv1.WebhookClientConfig{URL: new(u.WebhookURL + "/convert"), CABundle: ca})
	admin, err := client.New(u.AdminURL, c.Config.BearerToken, ca)
	ok(t, err)
	for _, p := range append(c.admission, c.converter) {
		admin.Warn = func(text string) {
			// Both are true of those that match every Pod, and no subresource.
			if !strings.HasPrefix(text, "deadlock: ") && !strings.Contains(text, "pods/ephemeralcontainers") {
				t.Errorf("the check doubts %s: %s", p.Name, text)
			}
		}
		stored, _, err := admin.Register(ctx, p, client.Options{})
		ok(t, err)
		_, err = client.WaitReady(ctx, stored, admin.Get)
		ok(t, err)
	}
	ok(t, c.Barrier(ctx))
}

// webhookPrefix is the apiserver's. It names the native webhook, or usher's entry.
var webhookPrefix = regexp.MustCompile(`^admission webhook "[^"]+" denied the request: `)

// create stores a case's object, and reads it back in its own version and the one asked for.
func (c *foreignCluster) create(t *testing.T, given foreignCase) (r foreignResult) {
	t.Helper()
	config, plane, object := rest.CopyConfig(c.Config), *c.ControlPlane, &given.Object
	config.WarningHandler = &r
	plane.Dynamic = dynamic.NewForConfigOrDie(config)
	_, err := plane.Resource(object.GetAPIVersion(), object.GetKind(), object.GetNamespace()).Create(t.Context(), object, metav1.CreateOptions{})
	if refusal, refused := errors.AsType[*apierrors.StatusError](err); refused && given.DeniedBy != "" {
		status := refusal.Status()
		r.Code, r.Reason, r.Message = status.Code, status.Reason, webhookPrefix.ReplaceAllString(status.Message, "")
		if status.Details != nil {
			r.Causes = status.Details.Causes
		}
		return r
	}
	ok(t, err)
	for _, version := range strings.Fields(object.GetAPIVersion() + " " + given.ReadAs) {
		stored, err := c.Resource(version, object.GetKind(), object.GetNamespace()).Get(t.Context(), object.GetName(), metav1.GetOptions{})
		ok(t, err)
		for _, unique := range []string{"uid", "resourceVersion", "creationTimestamp", "managedFields"} {
			unstructured.RemoveNestedField(stored.Object, "metadata", unique)
		}
		r.Stored = append(r.Stored, stored.Object)
	}
	return r
}
