//go:build e2e && linux

package node

import (
	"errors"
	"testing"
	"time"

	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/deploy/rig/node"
)

// A managed cluster may reserve usher's priority class, and may keep the apiserver from the Pods' network.
func TestManagedCluster(t *testing.T) {
	onNode(t, node.Options{AdmissionConfiguration: rig.ReservedClasses}, func(c *cluster) {
		c.step("reserved priority class", installWithReservedClass)
		c.step("firewall before the install", waitBehindFirewall)
		c.step("hostNetwork", moveToHostNetwork)
	})
}

func installWithReservedClass(c *cluster) {
	const class = "system-cluster-critical"
	c.ok(mentions(c.tryPod("default", class), "insufficient quota"))
	block(c)
	c.install("Install with Helm")
	for _, pod := range append(c.pods("gateway"), c.pods("watchdog")...) {
		if pod.Spec.PriorityClassName != class {
			c.t.Errorf("%s has the class %q", pod.Name, pod.Spec.PriorityClassName)
		}
	}
}

func waitBehindFirewall(c *cluster) {
	load := c.startHarmlessLoad()
	c.putLoadPlugins()
	const ready = `--for=jsonpath={.status.conditions[?(@.type=="Ready")]`
	c.kubectl("wait", "admissionplugins", "--all", ready+".reason}=Unreachable", "--timeout="+patience.String())
	c.kubectl("wait", "admissionplugins", "--all", ready+".status}=False")
	c.awaitStatus(1)
	load.awaitSuccesses()
	own, err := c.API.OwnConfigurations(c.t.Context())
	c.ok(err)
	for _, configuration := range own {
		for _, entry := range configuration.Webhooks {
			c.t.Errorf("the entry %s is registered", entry.Name)
		}
	}

	opened := time.Now()
	unblock(c)
	c.awaitPlugins()
	c.t.Logf("the plugins are in force %v after the firewall was opened", since(opened))
	load.finishUnharmed()
}

func moveToHostNetwork(c *cluster) {
	load := c.startLoad()
	c.install("Upgrade", "--set", "hostNetwork=true,replicas=1")
	c.await("the one replica to be on the node's address", func() error {
		pods := c.pods("gateway")
		if len(pods) != 1 || pods[0].Status.PodIP != node.IP {
			return errors.New("another replica is there")
		}
		return nil
	})
	c.awaitPlugins()
	load.finishUnharmed()
	c.ok(c.takenOver())
	c.checkWatchdog()
}
