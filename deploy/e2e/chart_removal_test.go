//go:build e2e

package e2e

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing/entries"
)

// namespaceGrace is how long Kubernetes waits before it empties a namespace that is being deleted.
const namespaceGrace = 5 * time.Second

// redeploy spares the new Pods the wait for their killed predecessor's Lease.
func (in *installation) redeploy() {
	in.t.Helper()
	in.undeploy()
	ok(in.t, in.Client.CoordinationV1().Leases(rig.Namespace).Delete(in.t.Context(), "usher", metav1.DeleteOptions{}))
	in.deploy()
}

// installedAddon is in force, and native.
func (in *installation) installedAddon() *chartAddon {
	in.t.Helper()
	a := in.newChartAddon("mesh")
	a.helm("install").expect(in.t, 0)
	eventually(in.t, a.handedBack)
	return a
}

// The steps build on each other. The load shows that no step leaves the add-on's policy off, or in the way.
func TestChartHandsAdoptionsBackHoweverItIsRemoved(t *testing.T) {
	t.Parallel()
	in := newInstallationOf(t, rig.Current)
	a := in.installedAddon()
	defer a.load(new(atomic.Bool))()

	t.Log("an upgrade from the release, with the new CRD applied only afterwards")
	in.installRelease("replicas=1")
	in.tool("helm", "", "upgrade", "usher", chartDir, "--namespace", rig.Namespace, "--reset-then-reuse-values").
		expect(t, 0)
	in.deploy()
	in.kubectl("", "get", "crd/adoptions.usher.internal").expect(t, 1, "NotFound")
	eventually(t, func() error { return in.asUsher().Probe(t.Context(), rig.Namespace).Err })
	applyCRDsAndAdopt := func() {
		t.Helper()
		in.kubectl("", "apply", "--server-side", "--force-conflicts", "-f", chartDir+"/crds").expect(t, 0)
		eventually(t, func() error {
			_, err := in.Put(t.Context(), newAdoption(a.name))
			return err
		})
		a.awaitAdopted()
	}
	applyCRDsAndAdopt()

	t.Log("helm uninstall")
	hook, helm := in.uninstall()
	hook.expect(t, 0, "usher is ejected")
	helm.expect(t, 0)
	ok(t, a.handedBack())

	t.Log("the CRDs first")
	in.follow("Install with Helm", 0, "--set=replicas=1")
	in.redeploy()
	in.follow("Uninstall", 1)
	a.awaitAdopted()
	in.kubectl("", "delete", "-f", chartDir+"/crds").expect(t, 0)
	a.await(a.handedBack)
	applyCRDsAndAdopt()

	t.Log("the namespace first")
	ok(t, in.Client.CoreV1().Namespaces().Delete(t.Context(), rig.Namespace, metav1.DeleteOptions{}))
	began := time.Now()
	// The leader releases too. Until the watchdog is done, one of them can mark an original once more.
	eventually(t, func() error {
		if !strings.Contains(in.watchdogPod.Log(), `"Ejected"`) {
			return errors.New("the watchdog has not ejected")
		}
		return nil
	})
	a.await(a.handedBack)
	took := time.Since(began).Round(time.Millisecond)
	t.Logf("the watchdog handed all back after %v, of the %v that it has", took, namespaceGrace)
	if took > 3*namespaceGrace {
		t.Error("that is too long even for a busy machine")
	}
	in.undeploy()
	in.kubectl("", "get", "mutatingwebhookconfiguration", entries.ProbeName).expect(t, 1, "NotFound")
	ok(t, a.handedBack())
}

func TestChartAdoptionOnTheOldestServer(t *testing.T) {
	t.Parallel()
	in := newInstallationOf(t, rig.Oldest)
	a := in.installedAddon()

	t.Log("adoption switched off")
	in.follow("Install with Helm", 0, "--set=replicas=1,adoption.enabled=false")
	in.deploy()
	in.put(newAdoption(a.name))
	in.awaitAdoption(a.name, api.ReasonDisabled, "adoption.enabled")
	ok(t, a.handedBack())
	in.kubectl("", "get", "validatingadmissionpolicies").expect(t, 0, "No resources found")
	in.undeploy()
	in.tool("helm", "", "uninstall", "usher", "--namespace", rig.Namespace, "--no-hooks").expect(t, 0)

	t.Log("the plain manifests")
	in.follow("Plain manifests", 0)
	in.checkTwinPolicy()
	in.redeploy()
	a.awaitAdopted()
	in.tool("usher", "", "release", a.name, "--yes").expect(t, 0)
	a.await(a.handedBack)
	in.put(newAdoption(a.name))
	a.awaitAdopted()

	// The Pods would lose their rights with the same command. So the twins stay, and fail closed.
	in.undeploy()
	in.kubectl("", "delete", "--wait=false", "-f", "../manifests/usher.yaml").expect(t, 0)
	ok(t, errors.Join(a.eachPair(fullyParked), failsWith(a.dryRunPod("guard", nil), "failed calling webhook")))
	in.follow("Uninstall", 3)
	a.await(a.handedBack)
	ok(t, a.dryRunPod("", nil))
}
