//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/deploy/rig"
)

// podTemplates gives the templates of the gateway's Pods, the watchdog's and the hook's.
func podTemplates(t *testing.T, args ...string) (gateway, watchdog, hook corev1.PodTemplateSpec) {
	t.Helper()
	objects := renderedObjects(t, renderChart(t, args...).expect(t, 0).stdout)
	for name, template := range map[string]*corev1.PodTemplateSpec{
		"Deployment/usher": &gateway, "Deployment/usher-watchdog": &watchdog, "Job/usher-eject": &hook,
	} {
		ok(t, json.Unmarshal([]byte(objects[name].Get("spec.template").Raw), template))
	}
	return gateway, watchdog, hook
}

func (in *installation) createPod(template corev1.PodTemplateSpec) (*corev1.Pod, error) {
	template.GenerateName = "usher-"
	object := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	return in.Client.CoreV1().Pods(rig.Namespace).Create(in.t.Context(), object, metav1.CreateOptions{})
}

// No controller runs here, so the quota never gets a status, as in the first moments of an install.
func TestChartWhereTheCriticalClassIsReserved(t *testing.T) {
	t.Parallel()
	in := newInstallation(t, "--admission-control-config-file", write(t, "admission.yaml", []byte(rig.ReservedClasses)))
	gateway, watchdog, hook := podTemplates(t)
	_, err := in.createPod(gateway)
	contains(t, fmt.Sprint(err), "insufficient quota to match these scopes")

	in.follow("Install with Helm", 0)
	for range 10 { // Pods that are ending or have surged leave room for more.
		for _, template := range []corev1.PodTemplateSpec{gateway, watchdog, hook} {
			_, err = in.createPod(template)
			ok(t, err)
		}
	}

	in.tool("helm", "", "uninstall", "usher", "--namespace", rig.Namespace, "--no-hooks").expect(t, 0)
	eventually(t, func() error {
		if _, err := in.createPod(gateway); !strings.Contains(fmt.Sprint(err), "insufficient quota") {
			return fmt.Errorf("the grant outlasts the chart: %v", err) //nolint:errorlint // it may be nil
		}
		return nil
	})
	in.kubectl("", "apply", "-f", "../sidecar/usher.yaml").expect(t, 0)
	sidecar, err := in.Client.AppsV1().Deployments(rig.Namespace).Get(t.Context(), "usher", metav1.GetOptions{})
	ok(t, err)
	_, err = in.createPod(sidecar.Spec.Template)
	ok(t, err)
}

func TestChartPorts(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"hostNetwork=false":           "[10250,8444,9090] 0",
		"hostNetwork=true":            "[8443,8444,9090] 1",
		"hostNetwork=true,replicas=1": "[8443,8444,9090] 0",
		"ports.webhook=9443,ports.admin=9444,ports.metrics=9445": "[9443,9444,9445] 0",
	} {
		spec := renderedObjects(t, renderChart(t, "--set", values).expect(t, 0).stdout)["Deployment/usher"].Get("spec")
		container := spec.Get("template.spec.containers.0")
		ports := container.Get("ports.#.containerPort")
		if got := ports.Raw + " " + spec.Get("strategy.rollingUpdate.maxUnavailable").Raw; got != want {
			t.Errorf("%s: ports and maxUnavailable are %s, want %s", values, got, want)
		}
		for i, flag := range []string{"--listen", "--admin-listen", "--metrics-listen"} {
			contains(t, container.Get("args").Raw, fmt.Sprintf(`"%s=:%s"`, flag, ports.Array()[i]))
		}
	}
}

func TestChartOnTheHostNetwork(t *testing.T) {
	t.Parallel()
	in := newInstallation(t)
	gateway, watchdog, hook := podTemplates(t, "--set", "hostNetwork=true")
	in.admit(watchdog)
	in.admit(hook)
	_, err := in.createPod(gateway)
	contains(t, fmt.Sprint(err), "violates PodSecurity", "hostNetwork")

	contains(t, in.follow("GKE, EKS and AKS", 0), "8443, 8444 and 9090")
	stored, err := in.Client.AppsV1().Deployments(rig.Namespace).Get(t.Context(), "usher", metav1.GetOptions{})
	ok(t, err)
	created, err := in.createPod(stored.Spec.Template)
	ok(t, err)
	// By the host port the scheduler keeps two replicas off one node.
	spec := created.Spec
	if spec.Containers[0].Ports[0].HostPort != 8443 || spec.DNSPolicy != corev1.DNSClusterFirstWithHostNet {
		t.Errorf("the ports are %v, and the DNS policy is %s", spec.Containers[0].Ports, spec.DNSPolicy)
	}
}
