package dispatch_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"
	admissionv1 "k8s.io/api/admission/v1"
	regv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-gateway/usher/gateway/dispatch"
	"github.com/usher-gateway/usher/gateway/dispatch/budget"
	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/gateway/dispatch/upstream"
	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
	"github.com/usher-gateway/usher/routing"
)

const pod = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"web","labels":{"app":"web"}},"spec":{}}`

// script is what a plugin of a scriptedPool does.
type script struct {
	delay  time.Duration
	label  string
	denial string
}

// scriptedPool stands in for the plugins, by name. It makes no connections.
type scriptedPool map[string]script

func (pool scriptedPool) Admit(
	ctx context.Context, p *routing.Plugin, _ upstream.Admission,
) (*review.Reply, int, *review.CallError) {
	s := pool[p.Name]
	select {
	case <-ctx.Done():
		return nil, 0, review.Errorf(review.Deadline, "the call was cancelled")
	case <-time.After(s.delay):
	}
	reply := new(review.Reply)
	reply.Allowed = s.denial == ""
	if s.denial != "" {
		reply.Result = &metav1.Status{Code: 403, Message: s.denial}
	}
	if s.label != "" {
		reply.Patch = []byte(`[{"op":"add","path":"/metadata/labels/` + s.label + `","value":"1"}]`)
		reply.PatchType = new(admissionv1.PatchTypeJSONPatch)
	}
	return reply, 0, nil
}

func (scriptedPool) Convert(
	_ context.Context, _ *routing.Plugin, c review.Conversion, _ *budget.Lease,
) ([]review.Object, int, *review.CallError) {
	return c.Objects, 0, nil
}

func newDispatcher(t *testing.T, pool scriptedPool) *dispatch.Dispatcher {
	d := dispatch.New(pool, slog.New(slog.DiscardHandler))
	t.Cleanup(d.Close)
	return d
}

func plugin(name string, typ api.Type, edits ...func(*api.Spec)) *routing.Plugin {
	address := regv1.WebhookClientConfig{URL: new("https://localhost/" + name)}
	return routing.NewCompiler(false).Compile(plugintest.Plugin(name, typ, address, edits...), api.FromFile)
}

func tableOf(plugins ...*routing.Plugin) *routing.Table {
	return routing.NewTable(routing.Environment{}, plugins)
}

func shadow(s *api.Spec) { s.Mode = api.Shadow }

func createPod(t *testing.T) *review.Request {
	t.Helper()
	request, err := review.DryRun(admissionv1.AdmissionRequest{
		Kind:      metav1.GroupVersionKind{Version: "v1", Kind: "Pod"},
		Resource:  metav1.GroupVersionResource{Version: "v1", Resource: "pods"},
		Namespace: "shop",
		Operation: admissionv1.Create,
	}, []byte(pod), nil)
	if err != nil {
		t.Fatal(err)
	}
	return request
}

func run(t *testing.T, d *dispatch.Dispatcher, table *routing.Table, phase api.Type) *dispatch.Result {
	t.Helper()
	return d.Run(t.Context(), table.All(phase), createPod(t), dispatch.Options{Phase: phase})
}

func outcomes(record *decision.Record) []string {
	var all []string
	for _, c := range record.Calls {
		all = append(all, c.Plugin+":"+string(c.Outcome))
	}
	return all
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

func TestRunReturnsTheResponseTheObjectAndTheRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDispatcher(t, scriptedPool{"a": {label: "a", delay: time.Second}, "b": {label: "b"}})
		route := tableOf(plugin("a", api.Mutating), plugin("b", api.Mutating)).All(api.Mutating)
		options := dispatch.Options{Phase: api.Mutating, Arrived: time.Now().Add(-time.Millisecond)}
		result := d.Run(t.Context(), route, createPod(t), options)

		equal(t, result.Response.Allowed, true)
		equal(t, gjson.GetBytes(result.Response.Patch, `#(path%"/metadata/*")#.path`).Raw, `["/metadata/labels/a","/metadata/labels/b"]`)
		equal(t, gjson.GetBytes(result.Object, "metadata.labels.[a,b]").Raw, `["1","1"]`)
		record := result.Wait()
		equal(t, outcomes(record), []string{"a:changed", "b:changed"})
		equal(t, record.Result, decision.ResultChanged)
		equal(t, record.Duration, time.Second+time.Millisecond)
		equal(t, record.Overhead, time.Millisecond)
	})
}

func TestADenialIsNotAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDispatcher(t, scriptedPool{"a": {denial: "no"}})
		result := run(t, d, tableOf(plugin("a", api.Validating)), api.Validating)
		equal(t, result.Err, nil)
		equal(t, result.Response.Result.Message, `plugin "a": no`)
		equal(t, result.Wait().Result, decision.ResultDenied)
	})
}

func TestRunWithoutAPhaseRefuses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		route := tableOf(plugin("a", api.Validating)).All(api.Validating)
		result := newDispatcher(t, nil).Run(t.Context(), route, createPod(t), dispatch.Options{})
		equal(t, result.Err != nil, true)
		equal(t, result.Response.Allowed, false)
		equal(t, result.Wait().Result, decision.ResultFailed)
	})
}

func TestAShadowCallOutlivesItsRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDispatcher(t, scriptedPool{"a": {denial: "no", delay: time.Second}})
		route := tableOf(plugin("a", api.Validating, shadow)).All(api.Validating)
		ctx, cancel := context.WithCancel(t.Context())
		result := d.Run(ctx, route, createPod(t), dispatch.Options{Phase: api.Validating})
		cancel()

		record := result.Wait()
		equal(t, record.Duration, 0)
		equal(t, record.Result, decision.ResultAllowed)
		equal(t, outcomes(record), []string{"a:denied"})
	})
}

func TestCloseEndsShadowCallsAndWaitsForTheirRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDispatcher(t, scriptedPool{"a": {delay: time.Hour}})
		var record *decision.Record
		result := run(t, d, tableOf(plugin("a", api.Validating, shadow)), api.Validating)
		result.WhenFinished(func(*decision.Record) {}, func(finished *decision.Record) { record = finished })
		d.Close()
		equal(t, outcomes(record), []string{"a:abandoned"})
	})
}

func TestExplainShowsValidatorsTheMutatorsOutput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDispatcher(t, scriptedPool{"a": {label: "a"}, "b": {denial: "no"}})
		table := tableOf(plugin("a", api.Mutating), plugin("b", api.Validating, plugintest.Labelled("a", "1")))
		request := createPod(t)
		explanation := d.Explain(t.Context(), table, request)

		equal(t, explanation.Status.Message, `plugin "b": no`)
		equal(t, explanation.Diffs[0].Changes.Paths(), []string{"/metadata/labels/a"})
		equal(t, string(request.Object.Raw), pod)
	})
}

func TestExplainTeachesTheHistoryNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDispatcher(t, nil)
		table := tableOf(plugin("a", api.Mutating, plugintest.Pure), plugin("b", api.Mutating, plugintest.Pure))
		d.Explain(t.Context(), table, createPod(t))
		equal(t, run(t, d, table, api.Mutating).Wait().Calls[1].Invocation, decision.Ordinary)
		equal(t, run(t, d, table, api.Mutating).Wait().Calls[1].Invocation, decision.Early)
		equal(t, d.Explain(t.Context(), table, createPod(t)).Phases[0].Calls[1].Invocation, decision.Ordinary)
	})
}

func TestAConversionWaitsForItsOwnConverterOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDispatcher(t, nil)
		kind := schema.GroupVersionKind{Group: "x.test", Version: "v1", Kind: "Widget"}
		converter := plugin("a", api.Conversion, plugintest.Kinds(api.GroupVersionKind(kind)), func(s *api.Spec) {
			s.AdmissionReviewVersions = nil
			s.ConversionReviewVersions = []string{"v1"}
		})
		route := tableOf(converter).All(api.Conversion)
		reserve := func(from schema.GroupVersionKind) (dispatch.Reservation, error) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			to := schema.GroupVersion{Group: "x.test", Version: "v2"}
			return d.ReserveConversion(ctx, route, from, to, dispatch.Size{Total: 128 << 20})
		}
		first, err := reserve(kind)
		equal(t, err == nil, true)
		_, err = reserve(kind)
		equal(t, errors.Is(err, budget.ErrFull), true)
		_, err = reserve(kind.GroupVersion().WithKind("Gadget"))
		equal(t, err == nil, true)

		time.AfterFunc(time.Millisecond, first.Room.Release)
		_, err = reserve(kind)
		equal(t, err == nil, true)
	})
}
