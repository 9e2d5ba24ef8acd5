//go:build e2e

package e2e

import (
	"context"
	"strings"
	"sync/atomic"

	regv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/gateway/controller/adoption"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/entries"
)

func (c *cluster) deleteConfiguration(typ api.Type, name string, dryRun ...string) error {
	kind := entries.NewConfiguration(typ, name)
	options := metav1.DeleteOptions{DryRun: dryRun}
	return c.Resource(kind.APIVersion, kind.Kind, "").Delete(c.t.Context(), name, options)
}

// checkTwinPolicy makes its pairs by hand, so no usher may run. It leaves none behind.
func (in *installation) checkTwinPolicy() {
	t := in.t
	t.Helper()
	const name, twinName = "guarded", "guarded" + entries.TwinSuffix
	idle := entries.Webhook{
		Name: "idle.guarded.test", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(regv1.SideEffectClassNone),
		ClientConfig: regv1.WebhookClientConfig{URL: new("https://" + rig.FreeAddress())},
	}
	parked := idle
	parked.MatchConditions = entries.WithPark(idle, "false")
	for _, typ := range entries.Types {
		mayDelete := func() error { return in.deleteConfiguration(typ, twinName, metav1.DryRunAll) }
		putPair := func() {
			in.put(webhookConfiguration(typ, name, parked))
			plan := entries.Plan{Table: routing.NewTable(routing.Environment{}, nil)}
			twin := plan.Twin(in.pair(typ, name).Original, nil, idle.ClientConfig, entries.Seal{})
			twin.Webhooks = []entries.Webhook{idle}
			in.put(twin)
			eventually(t, func() error { return failsWith(mayDelete(), "usher release "+name) })
		}
		putPair()
		kind := strings.ToLower(string(typ)) + "webhookconfiguration"
		in.kubectl("", "delete", kind, twinName).expect(t, 1, "Forbidden", "run: usher release "+name)

		in.put(webhookConfiguration(typ, name, idle))
		eventually(t, mayDelete)

		// The owner can delete a parked original. After that the garbage collector may delete the twin,
		// even if the next original is parked by then.
		putPair()
		ok(t, in.deleteConfiguration(typ, name))
		eventually(t, mayDelete)
		in.put(webhookConfiguration(typ, name, parked))
		ok(t, in.Barrier(t.Context()))
		ok(t, mayDelete())

		putPair()
	}
	in.releaseWithALaggingPolicy(name)
	for _, typ := range entries.Types {
		ok(t, in.deleteConfiguration(typ, name))
	}
}

// laggingPolicy answers the first deletion with a refusal.
type laggingPolicy struct {
	adoption.Writer
	refusal error
	refused atomic.Bool
}

func (l *laggingPolicy) DeleteConfiguration(ctx context.Context, live *entries.Configuration) error {
	refused := l.refused.Swap(true)
	if !refused {
		return l.refusal
	}
	return l.Writer.DeleteConfiguration(ctx, live)
}

// releaseWithALaggingPolicy replays a real refusal, because one apiserver cannot be made to lag.
func (in *installation) releaseWithALaggingPolicy(name string) {
	t := in.t
	t.Helper()
	refusal := in.deleteConfiguration(api.Validating, name+entries.TwinSuffix)
	ok(t, failsWith(refusal, "usher release"))
	writer := &laggingPolicy{Writer: in.asUsher(), refusal: refusal}
	pairs := []entries.Pair{in.pair(api.Mutating, name), in.pair(api.Validating, name)}
	ok(t, adoption.Release(t.Context(), writer, pairs, func(entries.Pair, error) {}))
	ok(t, in.released(name))
}
