package adoption

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	regv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"

	"github.com/usher-gateway/usher/gateway/cluster"
	"github.com/usher-gateway/usher/gateway/controller"
	"github.com/usher-gateway/usher/gateway/controller/configuration"
	"github.com/usher-gateway/usher/gateway/controller/controllertest"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/entries"
)

// This file has a cluster in memory, with one validating configuration. It needs a synctest bubble.

const (
	mesh     = "mesh"
	meshTwin = mesh + entries.TwinSuffix
)

var (
	compiler    = routing.NewCompiler(true)
	errConflict = apierrors.NewConflict(schema.GroupResource{}, mesh, errors.New("it has changed"))
	errDeposed  = errors.New("another replica leads")
)

// world fails its test if a write by usher leaves a request that neither the original nor the twin gets.
type world struct {
	t         *testing.T
	stored    controllertest.Lister[entries.Configuration]
	adoptions controllertest.Lister[api.Adoption]
	outcome   controller.Latest[configuration.Outcome]
	version   int
	term      int
	writes    []string
	// unreachable is the result of each call to the webhook.
	unreachable error
	// before runs ahead of each read and write. Its error is theirs.
	before func() error
	// afterPatch is the owner's reaction to a write to the original.
	afterPatch func()
}

func newWorld(t *testing.T) *world {
	w := &world{
		t: t, stored: controllertest.Lister[entries.Configuration]{}, adoptions: controllertest.Lister[api.Adoption]{},
		before: func() error { return nil }, afterPatch: func() {},
	}
	plan := &entries.Plan{Table: routing.NewTable(routing.Environment{Namespace: "usher-system"}, nil)}
	w.outcome.Store(&configuration.Outcome{Plan: plan, Bundle: []byte("CA"), AllReplicas: true})
	w.install()
	w.adoptions[mesh] = &api.Adoption{ObjectMeta: metav1.ObjectMeta{Name: mesh, UID: "adoption"}}
	return w
}

func (w *world) store(c *entries.Configuration) {
	w.version++
	c.ResourceVersion = strconv.Itoa(w.version)
	c.Generation = int64(w.version)
	w.stored[c.Name] = c
}

// install creates the original anew, with rules for Pods and Secrets.
func (w *world) install() {
	c := entries.NewConfiguration(api.Validating, mesh)
	c.UID = types.UID(fmt.Sprint("uid-", w.version))
	c.Webhooks = []entries.Webhook{{
		Name: "guard.mesh.test", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(regv1.SideEffectClassNone),
		ClientConfig: regv1.WebhookClientConfig{URL: new("https://mesh.test")},
	}}
	w.stored[mesh] = c
	w.setRules("pods", "secrets")
}

// setRules is an upgrade, which keeps the park.
func (w *world) setRules(resources ...string) {
	c := w.stored[mesh].DeepCopy()
	c.Webhooks[0].Rules = nil
	for _, resource := range resources {
		rule := plugintest.Rule("", "v1", resource)
		rule.Scope = regv1.AllScopes
		c.Webhooks[0].Rules = append(c.Webhooks[0].Rules, rule.Native())
	}
	w.store(c)
}

// revert takes out all that usher has written into the original.
func (w *world) revert() {
	c := w.stored[mesh].DeepCopy()
	c.Annotations, c.Webhooks[0].MatchConditions = nil, nil
	w.store(c)
}

func (w *world) pair() entries.Pair {
	return entries.NewPair(api.Validating, mesh, w.stored[mesh], w.stored[meshTwin])
}

// parkedFor reports whether the park keeps a resource from the original. Each of its alternatives must name that.
func (w *world) parkedFor(resource string) bool {
	lacks := func(alternative string) bool { return !strings.Contains(alternative, strconv.Quote(resource)) }
	return !slices.ContainsFunc(strings.Split(entries.Parks(w.stored[mesh])["guard.mesh.test"], " || !("), lacks)
}

func (w *world) twinHas(resource string) bool {
	entry := w.pair().Entry("guard.mesh.test")
	return entry != nil && slices.ContainsFunc(entry.Rules, func(r regv1.RuleWithOperations) bool {
		return slices.Contains(r.Resources, resource)
	})
}

func (w *world) wrote(what string) {
	w.writes = append(w.writes, what)
	for _, resource := range []string{"pods", "secrets", "services"} {
		if w.parkedFor(resource) && !w.twinHas(resource) {
			w.t.Fatalf("nobody is called for %s after these writes: %q", resource, w.writes)
		}
	}
}

// check is the start of each write. An empty resourceVersion is no precondition.
func (w *world) check(live *entries.Configuration) error {
	if err := w.before(); err != nil {
		return err
	}
	switch now := w.stored[live.Name]; {
	case now == nil:
		return apierrors.NewNotFound(schema.GroupResource{}, live.Name)
	case live.ResourceVersion != "" && live.ResourceVersion != now.ResourceVersion:
		return errConflict
	}
	return nil
}

func (w *world) Configuration(_ context.Context, typ api.Type, name string) (*entries.Configuration, error) {
	if typ != api.Validating {
		return nil, nil
	}
	err := w.before()
	return w.stored[name].DeepCopy(), err
}

func (w *world) Pair(ctx context.Context, typ api.Type, name string) (entries.Pair, error) {
	original, first := w.Configuration(ctx, typ, name)
	twin, second := w.Configuration(ctx, typ, name+entries.TwinSuffix)
	return entries.NewPair(typ, name, original, twin), errors.Join(first, second)
}

func (w *world) SetParking(_ context.Context, live *entries.Configuration, want cluster.Parking, dryRun bool) error {
	if err := w.check(live); err != nil || dryRun {
		return err
	}
	next := live.DeepCopy()
	next.Annotations = nil
	what := "unpark"
	if want.Unparked != "" {
		next.Annotations = map[string]string{entries.UnparkedAnnotation: want.Unparked}
		what = "mark"
	} else if len(want.Parks) > 0 {
		what = "park"
	}
	next.Webhooks[0].MatchConditions = entries.WithPark(next.Webhooks[0], want.Parks[next.Webhooks[0].Name])
	sameParks := slices.Equal(next.Webhooks[0].MatchConditions, live.Webhooks[0].MatchConditions)
	if sameParks && labels.Equals(next.Annotations, live.Annotations) {
		return nil // The apiserver keeps the resourceVersion.
	}
	w.store(next)
	w.wrote(what)
	w.afterPatch()
	return nil
}

func (w *world) PutConfiguration(_ context.Context, live, want *entries.Configuration, _ bool) error {
	next := want.DeepCopy()
	if live != nil {
		if err := w.check(live); err != nil {
			return err
		}
		next.Annotations = labels.Merge(live.Annotations, want.Annotations)
	} else if err := w.before(); err != nil {
		return err
	} else if w.stored[want.Name] != nil {
		return errConflict
	}
	w.store(next)
	w.wrote("twin")
	return nil
}

func (w *world) AnnotateConfiguration(_ context.Context, live *entries.Configuration, key, value string) error {
	if err := w.check(live); err != nil {
		return err
	}
	next := w.stored[live.Name].DeepCopy()
	next.Annotations[key] = value
	w.store(next)
	w.wrote(strings.TrimPrefix(key, api.Group+"/"))
	return nil
}

func (w *world) DeleteConfiguration(_ context.Context, live *entries.Configuration) error {
	if err := w.check(live); err != nil {
		return cluster.Ignore(err, apierrors.IsNotFound)
	}
	delete(w.stored, live.Name)
	w.wrote("delete")
	return nil
}

func (w *world) Ejected(context.Context) (bool, error) { return false, nil }

func (w *world) Adoption(_ context.Context, name string) (*api.Adoption, error) {
	return w.adoptions[name].DeepCopy(), nil
}

func (w *world) UpdateAdoptionStatus(_ context.Context, adoption *api.Adoption) error {
	if w.adoptions[adoption.Name] != nil {
		w.adoptions[adoption.Name] = adoption
	}
	return nil
}

func (w *world) Try(context.Context, []*routing.Plugin) error   { return w.unreachable }
func (w *world) Connect(context.Context, *routing.Plugin) error { return w.unreachable }

// ready is the reason and the message of the Adoption's condition.
func (w *world) ready() string {
	c := meta.FindStatusCondition(w.adoptions[mesh].Status.Conditions, api.Ready)
	return c.Reason + ": " + c.Message
}

// elect begins a term. The function lets that leader work for a time, or until it is deposed or a call fails.
func (w *world) elect() func(time.Duration) {
	w.term++
	term := w.term
	r := New(Config{
		Client: w, Adoptions: w.adoptions, Outcome: &w.outcome, Namespace: "usher-system", Compiler: compiler,
		Cached: controller.Configurations{
			api.Mutating: controllertest.Lister[entries.Configuration]{}, api.Validating: w.stored,
		},
		Address: regv1.WebhookClientConfig{URL: new("https://usher.test")}, Caller: w,
		Excused:     func(*routing.Plugin, time.Time) bool { return false },
		CertManager: func(context.Context) bool { return false }, Events: new(record.FakeRecorder),
		Fence: func(context.Context) error {
			if term != w.term {
				return errDeposed
			}
			return nil
		},
	})
	return func(d time.Duration) {
		var err error
		for end := time.Now().Add(d); err == nil && time.Now().Before(end); time.Sleep(propagation) {
			_, err = r.Reconcile(w.t.Context(), mesh)
			for _, s := range r.trials.servers[configuration.Key{Type: api.Validating, Name: mesh}] {
				if !time.Now().Before(s.next) {
					r.trials.examine(w.t.Context(), s, *s)
				}
			}
		}
	}
}

// enough is the time for a release and an adoption.
const enough = 5 * propagation

func (w *world) release() error {
	return Release(w.t.Context(), w, []entries.Pair{w.pair()}, func(entries.Pair, error) {})
}

// expectWrites checks the writes since its last call.
func (w *world) expectWrites(want ...string) {
	w.t.Helper()
	if !slices.Equal(w.writes, want) {
		w.t.Fatalf("the writes begin with %q, not %q", w.writes[:min(len(w.writes), 20)], want)
	}
	w.writes = nil
}

func (w *world) expectReady(text string) {
	w.t.Helper()
	if !strings.Contains(w.ready(), text) {
		w.t.Fatalf("no %q in the condition %q", text, w.ready())
	}
}
