package status_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	regv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"

	"github.com/usher-gateway/usher/gateway/controller"
	"github.com/usher-gateway/usher/gateway/controller/configuration"
	"github.com/usher-gateway/usher/gateway/controller/controllertest"
	"github.com/usher-gateway/usher/gateway/controller/status"
	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/entries"
)

// world is what the reconciler looks at. It starts with a healthy plugin that has no status yet.
type world struct {
	object  *api.AdmissionPlugin
	source  api.Origin
	outcome configuration.Outcome
	problem *review.CallError
	// edited raises the object's generation after the plan is made.
	edited bool
}

func (w *world) wasUnreachable() {
	w.object.Status.Conditions = []metav1.Condition{
		{Type: api.Healthy, Status: "False", Reason: "Unreachable", ObservedGeneration: 1, Message: "earlier"},
		{Type: api.Ready, Status: "True", Reason: "Routed", ObservedGeneration: 1,
			Message: "the apiserver reaches it through the entry a.plugin.usher.internal"},
	}
}

func TestConditionsAndEvents(t *testing.T) {
	refused := review.Errorf(review.Unreachable, "connection refused")
	failedWrite := map[configuration.Key]error{{Type: api.Validating, Name: "usher"}: errors.New("forbidden")}
	for name, tc := range map[string]struct {
		change         func(*world)
		status, events string
	}{
		"a new plugin": {func(*world) {}, "Routed Reachable", "Routed"},
		"a risky one":  {func(w *world) { w.object.Spec.FailurePolicy = regv1.Fail }, "Routed Reachable", "Routed Risk"},
		"unreachable":  {func(w *world) { w.problem = refused }, "Unreachable Routed", "Routed Unreachable"},
		"failing":      {func(w *world) { w.problem = review.Errorf(review.HTTPStatus, "500") }, "HttpStatus Routed", "Routed HttpStatus"},
		"invalid":      {func(w *world) { w.object.Spec.Writes = []string{"/spec"} }, "Invalid Reachable", "Invalid"},
		"overridden":   {func(w *world) { w.source = api.FromFile }, "Overridden", "Overridden"},
		"ejected":      {func(w *world) { w.outcome.Eject = new(entries.Eject) }, "Ejected Reachable", "Ejected"},
		"no probe":     {func(w *world) { w.outcome.Unreachable = "a firewall" }, "Unreachable Reachable", "Unreachable"},
		"not written":  {func(w *world) { w.outcome.Errors = failedWrite }, "Pending Reachable", "Pending"},
		"edited since": {func(w *world) { w.edited = true }, "", ""},
		"recovered":    {func(w *world) { w.wasUnreachable() }, "Routed Reachable", "Reachable"},
		"the same problem in other words": {func(w *world) {
			w.wasUnreachable()
			w.problem = refused
		}, "", ""},
		"a kind that does not exist": {func(w *world) {
			w.wasUnreachable()
			w.problem, w.object.Spec.Kinds[0].Kind = refused, "Pods"
		}, "Unreachable Routed", ""},
		"a later write fails": {func(w *world) {
			w.wasUnreachable()
			w.problem, w.outcome.Errors = refused, failedWrite
		}, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			address := regv1.WebhookClientConfig{URL: new("https://plugin.test")}
			w := &world{object: plugintest.Plugin("a", api.Validating, address, plugintest.Ignore), source: api.FromCluster}
			w.object.Generation = 1
			tc.change(w)
			plugins := []*routing.Plugin{routing.NewCompiler(true).Compile(w.object, w.source)}
			input := entries.Input{Resources: map[api.GroupVersionKind]string{{Version: "v1", Kind: "Pod"}: "pods"}}
			w.outcome.Plan = entries.NewPlan(routing.NewTable(routing.Environment{}, plugins), input)
			if w.edited {
				w.object.Generation++
			}
			var reasons, events []string
			recorder := record.NewFakeRecorder(10)
			r := status.Reconciler{
				Plugins: controllertest.Lister[api.AdmissionPlugin]{"a": w.object},
				Outcome: new(controller.Latest[configuration.Outcome]),
				Health:  func(*routing.Plugin) (*review.CallError, bool) { return w.problem, true },
				Events:  recorder,
				UpdateStatus: func(_ context.Context, p *api.AdmissionPlugin) error {
					for _, c := range p.Status.Conditions {
						reasons = append(reasons, c.Reason)
					}
					return nil
				},
			}
			r.Outcome.Store(&w.outcome)
			_, err := r.Reconcile(t.Context(), "a")
			close(recorder.Events)
			for event := range recorder.Events {
				events = append(events, strings.Fields(event)[1])
			}
			if err != nil || strings.Join(reasons, " ") != tc.status || strings.Join(events, " ") != tc.events {
				t.Errorf("status %q, events %q, %v", reasons, events, err)
			}
		})
	}
}
