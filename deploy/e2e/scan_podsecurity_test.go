//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	regv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/gateway/admin/scan"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing/entries"
)

// adoptPodSecurity runs the real Pod Security webhook behind a Service, has the running usher adopt its configuration,
// and gives the plugin's name. The apiserver's own Pod Security comes first, unless the cluster is started with
// --disable-admission-plugins PodSecurity.
func (c *cluster) adoptPodSecurity() (plugin string) {
	t := c.t
	t.Helper()
	const name, webhook = "pod-security", "pod-security-webhook.kubernetes.io"
	c.namespace(name, nil)
	service, err := c.Client.CoreV1().Services(name).Create(t.Context(), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "webhook"}, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 9443}}},
	}, metav1.CreateOptions{})
	ok(t, err)
	pair, err := c.CA.Issue(time.Hour, "127.0.0.1", "webhook."+name+".svc")
	ok(t, err)
	url := (&foreignCluster{cluster: c}).serve("k8s.io/pod-security-admission/cmd/webhook", "/readyz",
		"--bind-address=127.0.0.1", "--secure-port=$PORT", "--kubeconfig", c.Kubeconfig,
		"--tls-cert-file", write(t, "tls.crt", pair.Cert), "--tls-private-key-file", write(t, "tls.key", pair.Key))
	balancer, err := rig.NewBalancer(service.Spec.ClusterIP + ":9443")
	ok(t, err)
	t.Cleanup(balancer.Close)
	balancer.Set(strings.TrimPrefix(url, "https://"))

	writes := []regv1.OperationType{regv1.Create, regv1.Update}
	c.put(webhookConfiguration(api.Validating, name, entries.Webhook{
		Name: webhook,
		ClientConfig: regv1.WebhookClientConfig{
			Service: &regv1.ServiceReference{Namespace: name, Name: "webhook", Port: new(int32(9443))}, CABundle: c.CA.Cert,
		},
		Rules: []regv1.RuleWithOperations{
			nativeRule("", "pods", writes...), nativeRule("", "pods/ephemeralcontainers", writes...),
			nativeRule("", "namespaces", writes...), nativeRule("apps", "deployments", writes...),
		},
		SideEffects:             new(regv1.SideEffectClassNone),
		AdmissionReviewVersions: []string{"v1"},
	}))
	c.adopt(name)
	return name + ".validating." + webhook
}

// When a namespace gets a level, the apiserver's own Pod Security warns of the Pods that violate it.
func TestScanAgreesWithPodSecurity(t *testing.T) {
	t.Parallel()
	c := scanCluster{cluster: newCluster(t)}
	levels := []string{"baseline", "restricted"}
	faults := []func(*corev1.PodSpec){
		func(s *corev1.PodSpec) { s.HostNetwork = true },
		func(s *corev1.PodSpec) {
			s.Containers[0].SecurityContext.Capabilities.Add = []corev1.Capability{"NET_ADMIN"}
		},
		func(s *corev1.PodSpec) { s.SecurityContext.RunAsNonRoot = nil },
		func(s *corev1.PodSpec) {
			s.Volumes = []corev1.Volume{{Name: "root", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/"}}}}
		},
	}
	warned := map[string][]string{}
	for _, level := range levels {
		c.namespace(level, nil)
		for i := range 40 { // Each has the faults of its number's bits.
			p := pod(fmt.Sprintf("p%02d", i), nil)
			p.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: "RuntimeDefault"}}
			p.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{
				AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			}
			for bit, add := range faults {
				if i>>bit&1 == 1 {
					add(&p.Spec)
				}
			}
			_, err := c.Client.CoreV1().Pods(level).Create(t.Context(), p, metav1.CreateOptions{})
			ok(t, err)
		}
		out := c.kubectl("", "label", "namespace", level, "pod-security.kubernetes.io/enforce="+level).expect(t, 0, "existing pods").out
		for _, warning := range regexp.MustCompile(`(?m)^Warning: (p\d\d.*)$`).FindAllStringSubmatch(out, -1) {
			warned[level] = append(warned[level], warning[1])
		}
	}
	c.usher = c.startUsher()
	plugin := c.adoptPodSecurity()

	details := regexp.MustCompile(`^.*violates PodSecurity "\w+:latest": | \([^)]*\)`)
	for _, level := range levels {
		byReason := map[string][]string{}
		for _, group := range c.findings("-n " + level + " --plugin " + plugin).Groups {
			for _, f := range group.Findings {
				if f.Verdict == scan.Refused {
					reason := details.ReplaceAllString(f.Reason, "")
					byReason[reason] = append(byReason[reason], f.Names...)
				}
			}
		}
		var found []string
		for reason, names := range byReason {
			others := fmt.Sprintf(" (and %d other pods)", len(names)-1)
			others = strings.NewReplacer(" (and 0 other pods)", "", " 1 other pods", " 1 other pod").Replace(others)
			found = append(found, names[0]+others+": "+reason)
		}
		slices.Sort(found)
		if diff := cmp.Diff(warned[level], found); diff != "" || len(found) < 7 {
			t.Errorf("%s, %d warnings (-apiserver +scan):\n%s", level, len(found), diff)
		}
		t.Logf("%s:\n%s", level, strings.Join(found, "\n"))
	}
}
