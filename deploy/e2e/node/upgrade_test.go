//go:build e2e && linux

package node

import (
	"fmt"
	"testing"
	"time"

	"github.com/usher-gateway/usher/deploy/rig/node"
)

func TestUpgradeFromTheRelease(t *testing.T) {
	onNode(t, node.Options{}, func(c *cluster) {
		c.ok(c.Import(t.Context(), node.UsherImage(node.Built("released/usher")), "localhost/usher:released"))
		released := &cluster{Node: c.Node, t: t, clone: node.Built("released")}
		released.follow("Install with Helm", "--set", "image.tag=released")
		c.awaitRollout("usher")
		c.putLoadPlugins()
		// The release has no probe, so it can register before kube-proxy forwards its Service.
		c.await("the release to be reached", func() error { return c.guarded(throughUsher) })
		c.awaitPlugins()
		c.ok(c.gatewaysRun("localhost/usher:released"))
		c.as(c.API.Kubeconfig, 3, "usher console --no-browser", "an older release")

		load, began := c.startLoad(), time.Now()
		c.install("Upgrade", "--set", "image.tag=dev")
		c.await("the old replicas to end", func() error { return c.gatewaysRun("localhost/usher:dev") })
		c.kubectl("wait", "--for=create", "mutatingwebhookconfiguration/0-usher-probe", "--timeout="+patience.String())
		c.awaitPlugins()
		t.Logf("the upgrade took %v", since(began))
		load.finishUnharmed()

		c.ok(c.takenOver())
		c.awaitStatus(0)
		c.checkWatchdog()
		if c.events("Ejected") > 0 {
			t.Error("the watchdog ejected during the upgrade")
		}
		c.step("console", followARefusal)
	})
}

// gatewaysRun is nil if there are exactly two replicas, both ready and of one image.
func (c *cluster) gatewaysRun(image string) error {
	pods := c.pods("gateway")
	for _, pod := range pods {
		if pod.Spec.Containers[0].Image != image {
			return fmt.Errorf("%s runs %s", pod.Name, pod.Spec.Containers[0].Image)
		}
	}
	if len(pods) != 2 || ready(pods) != 2 {
		return fmt.Errorf("%d of %d replicas are ready", ready(pods), len(pods))
	}
	return nil
}
