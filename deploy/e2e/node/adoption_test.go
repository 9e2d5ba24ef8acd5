//go:build e2e && linux

package node

import (
	"fmt"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	regv1 "k8s.io/api/admissionregistration/v1"

	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/deploy/rig/node"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing/entries"
)

// The load's guard is an add-on's webhook here. Its mutator is a plugin, because that one must never be called twice.
func TestAdoption(t *testing.T) {
	onNode(t, node.Options{}, func(c *cluster) {
		addon := entries.NewConfiguration(api.Validating, "addon")
		addon.Webhooks = []entries.Webhook{{
			Name: "guard.addon.test", ClientConfig: c.ClientConfig(policy, "/guard"),
			Rules: rules(regv1.Create, "", "configmaps"), AdmissionReviewVersions: []string{"v1"},
			SideEffects: new(regv1.SideEffectClassNone),
		}}
		c.put(addon)
		c.step("right after the install", func(c *cluster) {
			load := c.startHarmlessLoad()
			c.follow("Install with Helm", "--set", "watchdog.undoAfter="+undoAfter().String())
			c.run("usher adopt --all --yes")
			c.ok(c.parked(true))
			c.put(c.plugin("stamp", api.Mutating, "/stamp", "configmaps"))
			c.awaitPlugins()
			c.awaitRollout("usher", "usher-watchdog")
			load.finishUnharmed()
			c.await("the add-on's health, which only a gateway knows", func() error {
				listed := gjson.Parse(c.run("usher plugin list -o json"))
				return has(listed.Get(`items.#(metadata.name%"addon.*").status.conditions.#(type=="Healthy").status`).Str, "True")
			})
		})
		c.step("usher is scaled to 0", handBackAdoptions)
		c.step("usher's namespace is deleted", func(c *cluster) {
			load := c.startLoad()
			c.kubectl("delete", "namespace", rig.Namespace, "--wait=false")
			c.awaitNoPods()
			c.ok(c.parked(false))
			c.ok(c.undoIs("false"))
			load.finishUnharmed()
		})
	})
}

func handBackAdoptions(c *cluster) {
	load, caused := c.startLoad(), time.Now()
	scale(0)(c)
	load.awaitFailure("failed calling webhook")
	c.await("the add-on to be called directly", func() error { return c.parked(false) })
	c.t.Logf("the twin was gone %v after the fault was ordered", since(caused))
	if outage := load.finishAfterOutage(); outage > longestOutage {
		c.t.Errorf("that is longer than %v", longestOutage)
	}
	load = c.startLoad()
	scale(2)(c)
	c.await("the add-on to be adopted again", func() error { return c.parked(true) })
	c.awaitStatus(0)
	load.finishUnharmed()
}

// parked is nil if the add-on has both a park and a twin, or neither, as wanted.
func (c *cluster) parked(want bool) error {
	original, err := c.API.Entries(c.t.Context(), api.Validating, "addon")
	if err != nil {
		return err
	}
	twin, _ := c.API.Entries(c.t.Context(), api.Validating, "addon"+entries.TwinSuffix)
	if parked := len(entries.Parks(original)) > 0; parked != want || (twin != nil) != want {
		return fmt.Errorf("it is parked: %t; it has a twin: %t", parked, twin != nil)
	}
	return nil
}
