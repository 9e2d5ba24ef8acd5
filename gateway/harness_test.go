package gateway_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/usher-gateway/usher/gateway"
	"github.com/usher-gateway/usher/gateway/dispatch"
	"github.com/usher-gateway/usher/gateway/dispatch/upstream"
	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
	"github.com/usher-gateway/usher/plugins/webhook"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/registry"
)

const barePod = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"web"},"spec":{"containers":[{"name":"app","image":"app:1"}]}}`

// patience is the longest that a test waits for anything. Only a failing test waits that long.
const patience = time.Minute

// rig is a gateway and a server for its plugins, both on loopback.
type rig struct {
	*plugintest.Server
	t        *testing.T
	url      string
	client   *http.Client
	registry *registry.Registry
	records  chan *decision.Record
	// store gets only the interim records. A test may add the finished ones.
	store  *decision.Store
	tracer trace.Tracer
}

func newRig(t *testing.T) *rig {
	t.Helper()
	return newRigIn(t, routing.Environment{})
}

func newRigIn(t *testing.T, env routing.Environment) *rig {
	t.Helper()
	r, handler := assemble(t, plugintest.NewServer(t), env, upstream.Dialer{})
	front := httptest.NewServer(handler)
	t.Cleanup(front.Close)
	r.url = front.URL
	return r
}

// assemble makes a rig and its gateway. The caller serves the gateway, and sets the rig's url.
func assemble(t *testing.T, plugins *plugintest.Server, env routing.Environment, dialer upstream.Dialer) (*rig, http.Handler) {
	r := &rig{
		Server:   plugins,
		t:        t,
		client:   &http.Client{Timeout: patience},
		registry: registry.New(env),
		records:  make(chan *decision.Record, 10_000),
		store:    decision.NewStore(),
		tracer:   noop.Tracer{},
	}
	log := slog.New(slog.DiscardHandler)
	pool := upstream.NewPool(upstream.Config{Dialer: dialer, Propagator: r.Propagator()})
	t.Cleanup(pool.Close)
	dispatcher := dispatch.New(pool, log)
	t.Cleanup(dispatcher.Close)
	return r, gateway.New(gateway.Config{
		Routes: r.registry, Dispatcher: dispatcher, Observer: r, Decisions: r, Log: log,
		Identify: func() routing.ProbeAnswer { return routing.ProbeAnswer{Replica: "usher-0"} },
	})
}

func (r *rig) Tracer() trace.Tracer                    { return r.tracer }
func (*rig) Propagator() propagation.TextMapPropagator { return propagation.TraceContext{} }
func (*rig) Observe(*decision.Record)                  {}
func (r *rig) AddInterim(record *decision.Record)      { r.store.AddInterim(record) }
func (r *rig) Add(record *decision.Record)             { r.records <- record }

// nextRecord waits for the next finished record.
func (r *rig) nextRecord() *decision.Record {
	r.t.Helper()
	select {
	case record := <-r.records:
		return record
	case <-time.After(patience):
		r.t.Fatal("no record was finished")
		return nil
	}
}

// set makes these the gateway's plugins.
func (r *rig) set(plugins ...*api.AdmissionPlugin) *rig {
	r.t.Helper()
	compiler := routing.NewCompiler(true)
	var compiled []*routing.Plugin
	for _, p := range plugins {
		compiled = append(compiled, compiler.Compile(p, api.FromFile))
		if err := compiled[len(compiled)-1].Err(); err != nil && !strings.HasPrefix(p.Name, "invalid") {
			r.t.Fatal(err)
		}
	}
	r.registry.Set(api.FromFile, compiled)
	return r
}

// entry is the path of an entry with these members.
func (r *rig) entry(names ...string) string {
	var members []*routing.Plugin
	for _, name := range names {
		members = append(members, r.registry.Table().Plugin(name))
	}
	return routing.Path(members)
}

// reviewOf is the CREATE of a Pod, with fields of the review set by path to raw JSON.
func reviewOf(object string, edits ...string) string {
	body := `{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{"uid":"u-1",` +
		`"kind":{"group":"","version":"v1","kind":"Pod"},"resource":{"group":"","version":"v1","resource":"pods"},` +
		`"name":"web","namespace":"shop","operation":"CREATE","userInfo":{"username":"dev"},"object":` + object +
		`,"oldObject":null,"dryRun":false,"options":{"kind":"CreateOptions","apiVersion":"meta.k8s.io/v1"}}}`
	for i := 0; i < len(edits); i += 2 {
		body, _ = sjson.SetRaw(body, edits[i], edits[i+1])
	}
	return body
}

// of are the edits that make a review one of another kind.
func of(group, version, kind, resource string) []string {
	return []string{
		"request.kind", fmt.Sprintf(`{"group":%q,"version":%q,"kind":%q}`, group, version, kind),
		"request.resource", fmt.Sprintf(`{"group":%q,"version":%q,"resource":%q}`, group, version, resource),
	}
}

func (r *rig) post(path string, body io.Reader, header ...string) (int, []byte) {
	request, err := http.NewRequestWithContext(r.t.Context(), http.MethodPost, r.url+path, body)
	if err != nil {
		panic(err)
	}
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	response, err := r.client.Do(request)
	if err != nil {
		return 0, []byte(err.Error())
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	return response.StatusCode, answer
}

// answer is the response to a review, with the review's record.
type answer struct {
	admissionv1.AdmissionResponse
	t      *testing.T
	sent   string
	raw    []byte
	record *decision.Record
}

// try posts a review without waiting for its record. It is safe in any goroutine.
func (r *rig) try(path, body string, header ...string) answer {
	code, raw := r.post(path, strings.NewReader(body), header...)
	var decoded admissionv1.AdmissionReview
	if err := json.Unmarshal(raw, &decoded); err != nil || code != http.StatusOK || decoded.Response == nil || decoded.Response.UID != "u-1" {
		r.t.Errorf("HTTP %d, and no answer with the review's uid: %.500s", code, raw)
		return answer{t: r.t}
	}
	return answer{AdmissionResponse: *decoded.Response, t: r.t, sent: body, raw: raw}
}

func (r *rig) send(path, body string, header ...string) answer {
	r.t.Helper()
	a := r.try(path, body, header...)
	if a.raw == nil {
		r.t.FailNow()
	}
	a.record = r.nextRecord()
	return a
}

func (r *rig) mutate(object string, edits ...string) answer {
	r.t.Helper()
	return r.send("/mutate", reviewOf(object, edits...))
}

func (r *rig) validate(object string, edits ...string) answer {
	r.t.Helper()
	return r.send("/validate", reviewOf(object, edits...))
}

// allowed gives the object after the answer's patch, as the apiserver would apply it.
func (a answer) allowed() gjson.Result {
	a.t.Helper()
	if !a.Allowed {
		a.t.Fatalf("refused: %s", a.raw)
	}
	object := []byte(gjson.Get(a.sent, "request.object").Raw)
	if a.Patch != nil {
		patch, err := jsonpatch.DecodePatch(a.Patch)
		if err == nil {
			object, err = patch.Apply(object)
		}
		if err != nil {
			a.t.Fatalf("patch %s: %v", a.Patch, err)
		}
	}
	return gjson.ParseBytes(object)
}

func (a answer) refused(code int32, texts ...string) answer {
	a.t.Helper()
	if a.Allowed || a.Result.Code != code || a.Patch != nil {
		a.t.Fatalf("want a refusal with code %d, got %s", code, a.raw)
	}
	contains(a.t, a.Result.Message, texts...)
	return a
}

// calls is the record in short, such as "a:changed b:discarded(early) b:allowed".
func (a answer) calls() string {
	calls := slices.Clone(a.record.Calls)
	slices.SortStableFunc(calls, func(x, y *decision.Call) int { return strings.Compare(x.Plugin, y.Plugin) })
	var all []string
	for _, c := range calls {
		all = append(all, strings.TrimSuffix(fmt.Sprintf("%s:%s(%s)", c.Plugin, c.Outcome, c.Invocation), "()"))
	}
	return strings.Join(all, " ")
}

// reply is a v1 reply with these members in its response.
func reply(members string) http.Handler {
	return plugintest.Raw(http.StatusOK, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{`+members+`}}`)
}

// onObject is a webhook that looks at the object.
func onObject(decide func(object gjson.Result) webhook.Response) webhook.Admission {
	return func(_ context.Context, r *webhook.Request) webhook.Response {
		return decide(gjson.ParseBytes(r.Object.Raw))
	}
}

func v1beta1(s *api.Spec) { s.AdmissionReviewVersions = []string{"v1beta1"} }

func mode(m api.Mode) func(*api.Spec) { return func(s *api.Spec) { s.Mode = m } }

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("no %q in: %s", part, text)
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never came to pass that %s", what)
		}
	}
}

// await waits until a channel is closed. It is safe in any goroutine.
func await(t *testing.T, what string, done <-chan struct{}) {
	t.Helper()
	select {
	case <-done:
	case <-time.After(patience):
		t.Errorf("timed out waiting until %s", what)
	}
}

// waitFor waits for a group of goroutines. It is safe in any goroutine.
func waitFor(t *testing.T, what string, group *sync.WaitGroup) {
	t.Helper()
	done := make(chan struct{})
	go func() {
		group.Wait()
		close(done)
	}()
	await(t, what, done)
}
