package entries_test

import (
	"fmt"
	"strings"
	"testing"

	regv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/entries"
)

var (
	compiler = routing.NewCompiler(true)
	gateway  = regv1.WebhookClientConfig{Service: &regv1.ServiceReference{Namespace: "usher-system", Name: "usher"}}
)

// plan is for plugins named a, b and so on, each routed Pods unless its YAML says otherwise.
func plan(t *testing.T, typ api.Type, specs ...string) *entries.Plan {
	t.Helper()
	return entries.NewPlan(table(t, typ, specs...), input())
}

func table(t *testing.T, typ api.Type, specs ...string) *routing.Table {
	t.Helper()
	var plugins []*routing.Plugin
	for i, spec := range specs {
		plugins = append(plugins, plugin(t, string(rune('a'+i%26))+strings.Repeat("x", i/26), typ, spec))
	}
	return routing.NewTable(routing.Environment{Namespace: "usher-system"}, plugins)
}

func plugin(t *testing.T, name string, typ api.Type, spec string) *routing.Plugin {
	t.Helper()
	p := plugintest.Plugin(name, typ, regv1.WebhookClientConfig{URL: new("https://plugin.test")})
	p.UID = "01234567"
	if strings.Contains(spec, "rules:") {
		p.Spec.Kinds = nil
	}
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &p.Spec); err != nil {
		t.Fatal(err)
	}
	return compiler.Compile(p, api.FromCluster)
}

func input() entries.Input {
	return entries.Input{
		Resources: map[api.GroupVersionKind]string{{Version: "v1", Kind: "Pod"}: "pods"},
		KubeMinor: 34,
		Reproduces: func(minor int, r schema.GroupVersionResource) bool {
			return minor == 34 && r.Version == "v1" && (r.Resource == "pods" || r.Resource == "jobs")
		},
	}
}

func webhooks(t *testing.T, spec string) []entries.Webhook {
	t.Helper()
	return plan(t, api.Validating, spec).Render(api.Validating, gateway, entries.Seal{})[0].Webhooks
}

func rule(group, version, resource string) string {
	return fmt.Sprintf(`rules: [{operations: ["*"], apiGroups: [%q], apiVersions: [%q], resources: [%q]}]`, group, version, resource)
}

const (
	ignore    = "failurePolicy: Ignore"
	labelled  = "objectSelector: {matchLabels: {k: v}}"
	condition = `matchConditions: [{name: c, expression: "request.dryRun"}]`
	other     = "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: v}}"
	selected  = "namespaceSelector: {matchLabels: {k: v}}"
)

func TestWhoShares(t *testing.T) {
	jobs := rule("batch", "v1", "jobs")
	for name, tc := range map[string]struct {
		typ   api.Type
		specs []string
		want  string
		apart string
	}{
		"equals, under a union":        {api.Validating, []string{"", jobs}, "ab:Fail", ""},
		"narrower by a selector":       {api.Validating, []string{labelled, ""}, "ab:Fail", ""},
		"narrower by policy":           {api.Validating, []string{ignore, "", "mode: Warn"}, "abc:Fail", ""},
		"Warn and Shadow are Ignore":   {api.Validating, []string{"mode: Shadow", "mode: Warn", ignore}, "abc:Ignore", ""},
		"narrower within a union":      {api.Validating, []string{"", jobs, labelled + "," + jobs}, "abc:Fail", ""},
		"the narrower fails closed":    {api.Validating, []string{ignore, labelled}, "a:Ignore b:Fail", "the narrower one fails closed"},
		"the narrower has other rules": {api.Validating, []string{"", ignore + "," + rule("", "v1", "pods/status")}, "a:Fail b:Ignore", "rules that the wider one lacks"},
		"the one that matters":         {api.Validating, []string{jobs + "," + selected, "", ignore + "," + condition}, "a:Fail b:Fail c:Ignore", "c cannot share with b"},
		"an unrelated neighbour":       {api.Mutating, []string{"", jobs + "," + selected, ""}, "a:Fail b:Fail c:Fail", "c cannot share with a, as b runs between them"},
		"neither is narrower":          {api.Validating, []string{labelled, other}, "a:Fail b:Fail", "that the other lacks"},
		"two narrower ones":            {api.Validating, []string{labelled, other, ""}, "abc:Fail", ""},
		"matchPolicy":                  {api.Validating, []string{"", "matchPolicy: Exact"}, "a:Fail b:Fail", "matchPolicy"},
		"two versions":                 {api.Validating, []string{rule("x", "v1", "w"), rule("x", "v2", "w/status")}, "a:Fail b:Fail", "groups or versions"},
		"two groups":                   {api.Validating, []string{rule("", "v1", "events"), rule("events.k8s.io", "v1", "events")}, "a:Fail b:Fail", "groups or versions"},
		"a wildcard overlaps all":      {api.Validating, []string{"", rule("x", "v1", "*")}, "a:Fail b:Fail", "sharing would save no call"},
		"Leases":                       {api.Validating, []string{rule("coordination.k8s.io", "v1", "*"), rule("coordination.k8s.io", "v1", "leases")}, "a:Fail b:Fail", "Leases"},
		"isolate":                      {api.Validating, []string{"", "isolate: true", ""}, "ac:Fail b:Fail", "isolate"},
		"authorizer":                   {api.Validating, []string{"", `matchConditions: [{name: c, expression: "authorizer.path('/').check('get').allowed()"}]`}, "a:Fail b:Fail", "only the apiserver"},
		"an invalid one":               {api.Validating, []string{"", `matchConditions: [{name: c, expression: "("}]`}, "a:Fail b:Fail", "invalid"},
		"an unresolved kind":           {api.Validating, []string{"", "kinds: [{group: x, version: v1, kind: W}]"}, "a:Fail b:Fail", "x/v1 W"},
		"mutators, narrower first":     {api.Mutating, []string{labelled, "", jobs}, "abc:Fail", ""},
		"mutators must be adjacent":    {api.Mutating, []string{"", "isolate: true", ""}, "a:Fail b:Fail c:Fail", "entry of its own"},
		"mutators go by order":         {api.Mutating, []string{"", "isolate: true, order: -1", ""}, "b:Fail ac:Fail", ""},
		"a validator's own condition":  {api.Validating, []string{"", condition}, "a:Fail b:Fail", "only the apiserver"},
		"its own namespace labels":     {api.Validating, []string{"", selected}, "a:Fail b:Fail", "only the apiserver"},
		"equal conditions and labels":  {api.Validating, []string{condition + "," + selected, condition + "," + selected + "," + labelled}, "ab:Fail", ""},
		"a lookup that can fail":       {api.Validating, []string{jobs, jobs + "," + other}, "a:Fail b:Fail", "a namespace that is gone"},
		"mutators with a condition":    {api.Mutating, []string{condition, condition}, "a:Fail b:Fail", "has matchConditions"},
		"mutators in equal namespaces": {api.Mutating, []string{selected, selected}, "ab:Fail", ""},
		"three that may hang":          {api.Mutating, []string{ignore, ignore, ignore}, "ab:Ignore c:Ignore", "timeouts would not fit"},
		"three that hang briefly":      {api.Mutating, []string{ignore, ignore, ignore + ", timeoutSeconds: 9"}, "abc:Ignore", ""},
		"IfNeeded":                     {api.Mutating, []string{"", "reinvocationPolicy: IfNeeded"}, "a:Fail b:Fail", "IfNeeded"},
		"defaults that usher lacks":    {api.Mutating, []string{rule("", "v1", "services"), rule("", "v1", "services")}, "a:Fail b:Fail", "whose defaults"},
		"a subresource":                {api.Mutating, []string{"", rule("", "v1", "pods/status")}, "a:Fail b:Fail", "pods/status"},
	} {
		entries := plan(t, tc.typ, tc.specs...).Entries
		var got []string
		for _, e := range entries {
			got = append(got, strings.Join(routing.Names(e.Plugins), "")+":"+string(e.FailurePolicy()))
		}
		if last := entries[len(entries)-1]; strings.Join(got, " ") != tc.want || !strings.Contains(last.Apart, tc.apart) {
			t.Errorf("%s: %q, apart because %q; want %s, because %q", name, got, last.Apart, tc.want, tc.apart)
		}
	}
}

func TestTimeouts(t *testing.T) {
	for _, tc := range []struct {
		typ   api.Type
		specs []string
		want  int32
	}{
		{api.Mutating, []string{"timeoutSeconds: 2", "timeoutSeconds: 3"}, 6},
		{api.Validating, []string{"timeoutSeconds: 2", "timeoutSeconds: 3"}, 4},
		{api.Mutating, []string{"", "", "", ""}, 30},
		{api.Validating, []string{"timeoutSeconds: 30"}, 30},
	} {
		if got := plan(t, tc.typ, tc.specs...).Entries[0].TimeoutSeconds(); got != tc.want {
			t.Errorf("%s %q: %d, want %d", tc.typ, tc.specs, got, tc.want)
		}
	}
}

func TestAFullEntry(t *testing.T) {
	got := plan(t, api.Validating, make([]string, routing.MaxMembers+1)...).Entries
	if len(got) != 2 || len(got[0].Plugins) != routing.MaxMembers {
		t.Fatalf("%d entries", len(got))
	}
	if members, ok := routing.ParsePath(api.Validating, routing.Path(got[0].Plugins)); !ok || len(members) != routing.MaxMembers {
		t.Errorf("its path has %d members", len(members))
	}
}

func TestTheGuard(t *testing.T) {
	guards := func(spec string) string {
		var all []string
		for _, c := range webhooks(t, spec)[0].MatchConditions {
			if p := plan(t, api.Validating, fmt.Sprintf("matchConditions: [{name: c, expression: %q}]", c.Expression)).Entries[0].Plugins[0]; p.Err() != nil {
				t.Errorf("%s: %v", c.Expression, p.Err())
			}
			all = append(all, c.Expression)
		}
		return strings.Join(all, "\n")
	}
	if got := guards(""); got != "" {
		t.Errorf("Pods need no guard, and have %s", got)
	}
	if got := guards(rule("*", "*", "*/*")); !strings.Contains(got, `!(request.resource.group == "usher.internal")`) || !strings.Contains(got, `"kube-node-lease"`) || strings.Contains(got, "\n") {
		t.Errorf("a wildcard has %s", got)
	}
	if got := guards("kinds: [{group: x, version: v1, kind: W}]"); !strings.HasPrefix(got, `(request.kind.group == "x" && request.kind.kind == "W") && !(has(request.namespace)`) {
		t.Errorf("an unresolved kind has %s", got)
	}
	var conditions []string
	for i := range api.MaxConditions {
		conditions = append(conditions, fmt.Sprintf(`{name: c%d, expression: "true // why"}`, i))
	}
	if got := guards(rule("usher.internal", "*", "*") + ", matchConditions: [" + strings.Join(conditions, ",") + "]"); strings.Count(got, "why") != api.MaxConditions || !strings.Contains(got, `"usher-system") && (true`) {
		t.Errorf("with the most conditions: %s", got)
	}
}

func TestHowUshersNamespaceIsExempt(t *testing.T) {
	writes := func(resource string) string {
		return strings.Replace(rule("", "v1", resource), `["*"]`, "[CREATE, UPDATE]", 1)
	}
	for spec, want := range map[string]string{
		"":                                   "selector",
		writes("pods/*"):                     "selector",
		writes("namespaces/status"):          "selector",
		rule("", "v1", "pods") + "," + other: "selector",
		rule("", "v1", "pods"):               "condition",
		writes("namespaces"):                 "condition",
		writes("namespaces") + "," + other:   "condition",
		writes("*"):                          "condition",
	} {
		w := webhooks(t, spec)[0]
		got := ""
		if strings.Contains(w.NamespaceSelector.String(), "usher-system") {
			got += "selector"
		}
		if strings.Contains(fmt.Sprint(w.MatchConditions), "usher-system") {
			got += "condition"
		}
		if got != want {
			t.Errorf("%s: by %q, want %s", spec, got, want)
		}
	}
}

func TestMutatorsShareOnlyOnAKnownServer(t *testing.T) {
	for minor, want := range map[int]string{34: "", 0: "version", 99: "in Kubernetes 1.99"} {
		in := input()
		in.KubeMinor = minor
		got := entries.NewPlan(table(t, api.Mutating, "", ""), in).Entries
		if (len(got) == 1) != (want == "") || !strings.Contains(got[0].Apart, want) {
			t.Errorf("1.%d: %d entries, because %s", minor, len(got), got[0].Apart)
		}
	}
}

func TestAnUnresolvedKindNeverTurnsConversionOff(t *testing.T) {
	kinds := func(list string) string { return "kinds: [" + list + "]" }
	const a1, a2, b1, b2 = "{group: x, version: v1, kind: A},", "{group: x, version: v2, kind: A},", "{group: x, version: v1, kind: B},", "{group: x, version: v2, kind: B},"
	for spec, want := range map[string]string{
		kinds(a1 + b1):                          "a.plugin [x] [v1] [*]",
		kinds(a1 + a2):                          "a.plugin [x] [v1] [*] [x] [v2] [*]",
		kinds(a1+b2) + ", matchPolicy: Exact":   "a.plugin [x] [v1] [*] [x] [v2] [*]",
		kinds(a1 + b2):                          "a.plugin [x] [v1] [*]; a.plugin-2 [x] [v2] [*]",
		kinds(b2) + "," + rule("x", "v1", "as"): "a.plugin [x] [v1] [as]; a.plugin-2 [x] [v2] [*]",
		kinds(b2) + "," + rule("x", "*", "as"):  "a.plugin [x] [*] [as] [x] [v2] [*]",
		kinds("{version: v1, kind: B}") + "," + rule("events.k8s.io", "v1", "events"): "a.plugin [events.k8s.io] [v1] [events]; a.plugin-2 [] [v1] [*]",
	} {
		var got []string
		for _, w := range webhooks(t, spec) {
			text := strings.TrimSuffix(w.Name, entries.Suffix)
			for _, r := range w.Rules {
				text += fmt.Sprint(" ", r.APIGroups, r.APIVersions, r.Resources)
			}
			got = append(got, text)
		}
		if strings.Join(got, "; ") != want {
			t.Errorf("%s: %q", spec, got)
		}
	}
}
