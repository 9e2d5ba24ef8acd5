//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
)

// The apiserver's own bytes must be those that usher foresees, or no early call after a change would ever count.
func TestEarlyCallsGatherAtTheLeader(t *testing.T) {
	t.Parallel()
	f := newEmptyFleet(t, newCluster(t))
	f.add()
	leader := f.live()[0]
	f.awaitLeader(leader)
	f.add()
	sidecar := plugintest.Patch(`[{"op":"add","path":"/spec/containers/-","value":{"name":"proxy","image":"proxy:1"}}]`)
	apart := when("request.operation == 'CREATE'")
	ok(t, f.SetPlugins(t.Context(), []*api.AdmissionPlugin{
		f.plugins.Mutator("a", plugintest.Allow(), plugintest.Pure, apart, func(s *api.Spec) { s.ReinvocationPolicy = "IfNeeded" }),
		f.plugins.Mutator("b", sidecar, plugintest.Pure, apart),
		f.plugins.Mutator("c", plugintest.Allow(), plugintest.Pure, apart),
	}...))
	// Every connection begins at the follower.
	follower := strings.TrimPrefix(f.replica(false).WebhookURL, "https://")
	f.mu.Lock()
	f.balancer.Restore(follower)
	f.mu.Unlock()

	const pods = 10
	eventually(t, func() error {
		before, after := tally{}, tally{}
		before.addEarlyCalls(t, leader)
		for range pods {
			stored, err := f.tryPod(t.Context(), nil)
			if err != nil {
				return err
			}
			if len(stored.Spec.Containers) != 2 {
				t.Fatalf("the Pod has the containers %v", stored.Spec.Containers)
			}
		}
		after.addEarlyCalls(t, leader)
		// These are b and c, and a in the second round. The last may not be in the metrics yet.
		if early := after[earlyAcross] - before[earlyAcross]; early < 3*pods-1 {
			return fmt.Errorf("%d Pods had %d early calls at the leader", pods, early)
		}
		return nil
	})
}
