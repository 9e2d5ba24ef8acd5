package configuration_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	regv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-gateway/usher/gateway/cluster"
	"github.com/usher-gateway/usher/gateway/controller"
	"github.com/usher-gateway/usher/gateway/controller/configuration"
	"github.com/usher-gateway/usher/gateway/controller/controllertest"
	"github.com/usher-gateway/usher/gateway/dispatch/defaults"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/entries"
	"github.com/usher-gateway/usher/routing/registry"
)

var compiler = routing.NewCompiler(true)

// leader is a reconciler whose caches are never behind, unless a test replaces one.
type leader struct {
	t        *testing.T
	cluster  *controllertest.Configurations
	registry *registry.Registry
	config   configuration.Config
	bundle   string
	seal     entries.Seal
	deposed  error
	proof    configuration.Proof
}

func newLeader(t *testing.T) *leader {
	l := &leader{t: t, cluster: controllertest.NewConfigurations(), bundle: "first", seal: entries.Seal{Key: "key"}}
	l.proof = configuration.Proof{Holds: true, Reach: cluster.Reachable, Sent: time.Now().Add(time.Hour)}
	l.registry = registry.New(routing.Environment{Namespace: "usher-system"})
	l.config = configuration.Config{
		Client: l.cluster,
		Fence:  func(context.Context) error { return l.deposed },
		Cached: l.cluster.Cache(),
		Planner: entries.NewPlanner(l.registry.Table, func(*routing.Table) entries.Input {
			own := l.cluster.Stored[api.Validating].List()
			return entries.Input{
				Reproduces: defaults.Reproduces, Slots: entries.Slots(own), Foreign: configuration.Foreign(own), BundleBytes: len(l.bundle),
			}
		}),
		Seal:    func() entries.Seal { return l.seal },
		Address: regv1.WebhookClientConfig{URL: new("https://usher.test")},
		Proof:   new(controller.Latest[configuration.Proof]),
		Outcome: new(controller.Latest[configuration.Outcome]),
	}
	return l
}

func validator(name string, edits ...func(*api.Spec)) *routing.Plugin {
	edits = append(edits, plugintest.Rules(plugintest.Rule("", "v1", "pods", regv1.Create)))
	p := plugintest.Plugin(name, api.Validating, regv1.WebhookClientConfig{URL: new("https://plugin.test")}, edits...)
	p.UID = "01234567"
	return compiler.Compile(p, api.FromCluster)
}

func (l *leader) set(plugins ...*routing.Plugin) { l.registry.Set(api.FromCluster, plugins) }

func (l *leader) validating() *entries.Configuration {
	return l.cluster.Stored[api.Validating]["usher"]
}

// reconcile gives the writes of one run.
func (l *leader) reconcile(r *configuration.Reconciler) (string, error) {
	l.cluster.Writes = nil
	proof := l.proof
	proof.Bundle = []byte(l.bundle)
	l.config.Proof.Store(&proof)
	_, err := r.Reconcile(l.t.Context(), "")
	return strings.Join(l.cluster.Writes, ", "), err
}

func TestWhatIsWritten(t *testing.T) {
	const both = "put Mutating usher, put Validating usher"
	const validating = "put Validating usher"
	remove := func(l *leader) {
		for _, stored := range l.cluster.Stored {
			delete(stored, "usher")
		}
	}
	swap := func(l *leader, mutating, validating string) {
		l.cluster.Stored[api.Mutating]["usher"].Annotations[entries.UndoAnnotation] = mutating
		l.validating().Annotations[entries.UndoAnnotation] = validating
		l.validating().Webhooks = nil
	}
	eject := func(l *leader, undo string) {
		remove(l)
		l.cluster.Stored[api.Validating]["usher-ejected"] = controllertest.Marker(undo)
	}
	for name, tc := range map[string]struct {
		change  func(*leader)
		writes  string
		ejected bool
	}{
		"nothing has changed": {change: func(*leader) {}},
		"a new plugin":        {func(l *leader) { l.set(validator("a"), validator("b")) }, validating, false},
		"a new CA":            {func(l *leader) { l.bundle = "second" }, validating, false},
		"a new term":          {func(l *leader) { l.seal = entries.SealOf(l.validating()) }, both, false},
		"they were deleted":   {remove, both, false},
		"a policy was edited": {func(l *leader) { l.validating().Webhooks[0].FailurePolicy = new(regv1.Ignore) }, validating, false},
		"a term was added": {change: func(l *leader) {
			l.validating().Webhooks[0].ObjectSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"k": "v"}}
		}},
		"an entry was added": {change: func(l *leader) {
			l.validating().Webhooks = append(l.validating().Webhooks, entries.Webhook{Name: "theirs.cloud.test"})
		}},
		"an eject":                       {func(l *leader) { swap(l, "false", "false") }, "", true},
		"an eject that stopped half way": {func(l *leader) { swap(l, "false", "") }, "", true},
		"an undo that stopped half way":  {func(l *leader) { swap(l, "true", "false") }, "", true},
		"an undo":                        {func(l *leader) { swap(l, "true", "true") }, both, false},
		"an undo, while the last probe that arrived is old": {change: func(l *leader) {
			swap(l, "true", "true")
			l.proof.Sent = time.Now().Add(-time.Minute)
		}},
		"an undo, while probes have begun to fail": {change: func(l *leader) {
			swap(l, "true", "true")
			l.proof.Reach = cluster.Unreachable
		}},
		"an eject by the first release": {func(l *leader) { eject(l, "false") }, "", true},
		"its undo":                      {func(l *leader) { eject(l, "true") }, both, false},
		"an eject that the cache has not seen": {change: func(l *leader) {
			eject(l, "false")
			l.config.Cached[api.Validating] = controllertest.Lister[entries.Configuration]{}
		}},
		"a new CA, with which no probe has arrived yet": {change: func(l *leader) { l.bundle, l.proof.Holds = "second", false }},
		"a new plugin, while probes fail": {change: func(l *leader) {
			l.set(validator("a"), validator("b"))
			l.proof = configuration.Proof{Problem: "a firewall"}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLeader(t)
			l.set(validator("a"))
			if writes, err := l.reconcile(configuration.New(l.config)); writes != both || err != nil {
				t.Fatalf("at first: %q, %v", writes, err)
			}
			tc.change(l)
			writes, err := l.reconcile(configuration.New(l.config))
			if outcome := l.config.Outcome.Load(); writes != tc.writes || err != nil || (outcome.Eject != nil) != tc.ejected || outcome.Unreachable != l.proof.Problem {
				t.Errorf("%q, %v, %+v", writes, err, outcome)
			}
		})
	}
}

func TestASeriesOfWritesEndsWithOneThatChangesNoEntry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLeader(t)
		r := configuration.New(l.config)
		for i, step := range []struct {
			plugin, writes string
		}{
			{"a", "put Mutating usher, put Validating usher"},
			{"b", "put Validating usher"},
			{"c", "put Validating usher, annotate Mutating usher"},
			{"c", ""},
			{"c", "annotate Validating usher"},
			{"c", ""},
			{"c", ""},
		} {
			l.set(validator(step.plugin))
			if writes, err := l.reconcile(r); writes != step.writes || err != nil {
				t.Errorf("run %d: %q, %v", i, writes, err)
			}
			time.Sleep(600 * time.Millisecond)
		}
	})
}

func TestOneConfigurationDoesNotHoldUpTheOther(t *testing.T) {
	l := newLeader(t)
	l.cluster.Refuse = func(c *entries.Configuration) error {
		if entries.TypeOf(c) == api.Mutating {
			return errors.New("forbidden")
		}
		return nil
	}
	writes, err := l.reconcile(configuration.New(l.config))
	if writes != "put Validating usher" || err == nil || l.config.Outcome.Load().Registered() {
		t.Errorf("%q, %v", writes, err)
	}
}

func TestARefusedConditionMakesOnlyItsPluginInvalid(t *testing.T) {
	l := newLeader(t)
	l.set(validator("a"), validator("b", func(s *api.Spec) {
		s.Isolate = true
		s.MatchConditions = []regv1.MatchCondition{{Name: "new", Expression: "[1].includes(1)"}}
	}))
	l.cluster.Refuse = func(c *entries.Configuration) error {
		for i, w := range c.Webhooks {
			if len(w.MatchConditions) > 0 && w.MatchConditions[0].Name == "new" {
				at := field.NewPath("webhooks").Index(i).Child("matchConditions").Index(0).Child("expression")
				return apierrors.NewInvalid(schema.GroupKind{}, c.Name, field.ErrorList{field.Invalid(at, "x", "undeclared")})
			}
		}
		return nil
	}
	if _, err := l.reconcile(configuration.New(l.config)); err != nil {
		t.Fatal(err)
	}
	table := l.config.Outcome.Load().Plan.Table
	if table.Plugin("a").Err() != nil || !strings.Contains(fmt.Sprint(table.Plugin("b").Err()), "new (undeclared)") {
		t.Errorf("a: %v; b: %v", table.Plugin("a").Err(), table.Plugin("b").Err())
	}
	if members := entries.Members(l.validating()); len(members) != 2 {
		t.Errorf("the entries name %v", members)
	}
}

func TestADeposedLeaderWritesNothing(t *testing.T) {
	l := newLeader(t)
	l.deposed = errors.New("deposed")
	if writes, err := l.reconcile(configuration.New(l.config)); writes != "" || !errors.Is(err, l.deposed) {
		t.Errorf("%q, %v", writes, err)
	}
}

func TestWhoseTermsOutlastAWrite(t *testing.T) {
	l := newLeader(t)
	r := configuration.New(l.config)
	cloud := func(w *entries.Webhook) {
		metav1.AddLabelToSelector(w.ObjectSelector, "cloud", "y")
		w.MatchConditions = append(w.MatchConditions, regv1.MatchCondition{Name: "cloud", Expression: "true"})
	}
	a, b := validator("a", plugintest.Labelled("own", "y")), validator("b", plugintest.Labelled("own", "y"))
	for _, step := range []struct {
		what    string
		change  func(*entries.Configuration)
		plugins []*routing.Plugin
		want    string
	}{
		{"at first", nil, []*routing.Plugin{a}, "a.plugin own=y 0"},
		{"a cloud adds terms, and a new plugin stays apart", func(c *entries.Configuration) { cloud(&c.Webhooks[0]) },
			[]*routing.Plugin{a, b}, "a.plugin cloud=y,own=y 1"},
		{"it adds them for that one too", func(c *entries.Configuration) { cloud(&c.Webhooks[1]) },
			[]*routing.Plugin{a, b}, "shared-1 cloud=y,own=y 1"},
		{"the plugin drops a term of its own", nil, []*routing.Plugin{validator("a")}, "a.plugin cloud=y 1"},
		{"it has a term again", nil, []*routing.Plugin{a}, "a.plugin cloud=y,own=y 1"},
		{"someone edits that term", func(c *entries.Configuration) {
			c.Webhooks[0].ObjectSelector.MatchLabels = map[string]string{"other": "y"}
		}, []*routing.Plugin{a}, "a.plugin own=y 0"},
		{"the cloud adds its terms again", func(c *entries.Configuration) { cloud(&c.Webhooks[0]) },
			[]*routing.Plugin{validator("a")}, "a.plugin cloud=y 1"},
		{"the record of usher's terms is out of date", func(c *entries.Configuration) { c.Annotations["usher.internal/digest"] = "other" },
			[]*routing.Plugin{validator("a")}, "a.plugin <none> 0"},
	} {
		if step.change != nil {
			step.change(l.validating())
		}
		l.set(step.plugins...)
		_, err := l.reconcile(r)
		w := l.validating().Webhooks[0]
		got := fmt.Sprintln(strings.TrimSuffix(w.Name, entries.Suffix), metav1.FormatLabelSelector(w.ObjectSelector), len(w.MatchConditions))
		if again, _ := l.reconcile(r); strings.TrimSpace(got) != step.want || err != nil || again != "" {
			t.Fatalf("%s: %s, %v; then %q", step.what, got, err, again)
		}
	}
}

// In fake time, so that a slow machine adds no write that settles a configuration.
func TestAPluginThatMovesIsNeverUnregistered(t *testing.T) { synctest.Test(t, movePlugin) }

func movePlugin(t *testing.T) {
	l := newLeader(t)
	r := configuration.New(l.config)
	large := validator("b", func(s *api.Spec) {
		s.MatchConditions = slices.Repeat([]regv1.MatchCondition{{Expression: strings.Repeat(" ", 90_000) + "true"}}, 15)
		for i := range s.MatchConditions {
			s.MatchConditions[i].Name = fmt.Sprint("c", i)
		}
	})
	l.bundle = strings.Repeat("x", 45_000)
	refuse := func(c *entries.Configuration) error {
		if c.Name == "usher-02" {
			return errors.New("forbidden")
		}
		return nil
	}
	for _, step := range []struct {
		what    string
		plugins []*routing.Plugin
		refuse  func(*entries.Configuration) error
		writes  string
	}{
		{"at first", []*routing.Plugin{validator("a"), validator("b")}, nil, "put Mutating usher, put Validating usher"},
		{"it grows, and its new place cannot be written", []*routing.Plugin{validator("a"), large}, refuse, ""},
		{"it can", []*routing.Plugin{validator("a"), large}, nil, "put Validating usher-02, put Validating usher"},
		{"it shrinks, and stays", []*routing.Plugin{validator("a"), validator("b")}, nil, "put Validating usher-02"},
		{"it is deleted", []*routing.Plugin{validator("a")}, nil, "delete Validating usher-02"},
	} {
		l.set(step.plugins...)
		l.cluster.Refuse = step.refuse
		if writes, err := l.reconcile(r); writes != step.writes || (err != nil) != (step.refuse != nil) {
			t.Fatalf("%s: %q, %v", step.what, writes, err)
		}
	}
}

func TestMutatorsThatSwapConfigurationsAreNeverUnregistered(t *testing.T) {
	synctest.Test(t, swapMutators)
}

func swapMutators(t *testing.T) {
	l := newLeader(t)
	l.bundle = strings.Repeat("x", 150_000) // two plugins fill a configuration
	slots := func() map[string]entries.Slot { return entries.Slots(l.cluster.Stored[api.Mutating].List()) }
	l.config.Planner = entries.NewPlanner(l.registry.Table, func(*routing.Table) entries.Input {
		return entries.Input{Slots: slots(), BundleBytes: len(l.bundle)}
	})
	mutator := func(name string, generation int64, order int32) *routing.Plugin {
		p := validator(name, func(s *api.Spec) { s.Order = order }).Object
		p.Spec.Type, p.Generation = api.Mutating, generation
		return compiler.Compile(p, api.FromCluster)
	}
	r := configuration.New(l.config)
	l.set(mutator("a", 1, 1), mutator("b", 1, 2), mutator("c", 1, 3), mutator("d", 1, 4))
	_, _ = l.reconcile(r)
	l.set(mutator("a", 2, 4), mutator("b", 1, 2), mutator("c", 1, 3), mutator("d", 2, 1))
	for _, fails := range []bool{true, true, false, false} {
		l.cluster.Refuse = func(c *entries.Configuration) error {
			if len(slots()) != 4 {
				t.Fatalf("only these are registered: %v", slots())
			}
			if fails && c.Name == "usher-02" {
				return errors.New("timeout")
			}
			return nil
		}
		if _, err := l.reconcile(r); (err != nil) != fails {
			t.Fatal(err)
		}
	}
	var order []string
	for _, name := range []string{"usher", "usher-02"} {
		for _, m := range entries.Members(l.cluster.Stored[api.Mutating][name]) {
			order = append(order, m.Name)
		}
	}
	if got := strings.Join(order, ""); got != "dbca" {
		t.Errorf("the order is %s", got)
	}
}

func TestAFightWithAnotherWriterSlowsDown(t *testing.T) {
	l := newLeader(t)
	l.set(validator("a"))
	r := configuration.New(l.config)
	for range 10 {
		if _, err := l.reconcile(r); err != nil {
			if !strings.Contains(err.Error(), "another writer keeps changing") {
				t.Error(err)
			}
			return
		}
		l.validating().Webhooks[0].FailurePolicy = new(regv1.Ignore)
	}
	t.Error("every change was undone at once")
}
