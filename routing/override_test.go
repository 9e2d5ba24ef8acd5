package routing_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/manifest"
	"github.com/usher-gateway/usher/routing"
)

const later = `, expires: "2999-01-01T00:00:00Z"`

func readOverride(t *testing.T, metadata, spec string) *routing.Override {
	t.Helper()
	docs, err := manifest.Parse("o.yaml", fmt.Appendf(nil,
		"apiVersion: usher.internal/v1alpha1\nkind: PluginOverride\nmetadata: {%s}\nspec: {%s}", metadata, spec))
	if err != nil {
		t.Fatal(err)
	}
	object, invalid := docs[0].Override()
	return routing.NewOverride(object, api.FromCluster, invalid)
}

func namedPlugin(name string, typ api.Type) *routing.Plugin {
	return &routing.Plugin{Name: name, Spec: api.Spec{Type: typ, Mode: api.Enforce}}
}

func TestWhichRequestsAnOverrideIsFor(t *testing.T) {
	request := &admissionv1.AdmissionRequest{Namespace: "shop-eu", UserInfo: authenticationv1.UserInfo{
		Username: "arn:aws:iam::1:role/ci", Groups: []string{"system:authenticated", "team (a)"},
	}}
	for narrowing, want := range map[string]bool{
		`plugins: [a.b]`:                                           true,
		`plugins: ["*"]`:                                           true,
		`plugins: [x, "a.*"]`:                                      true,
		`plugins: [a]`:                                             false,
		`plugins: [a-b, "..."]`:                                    false,
		`plugins: [a.b], namespaces: [shop-*]`:                     true,
		`plugins: [a.b], namespaces: [shop, eu]`:                   false,
		`plugins: [a.b], users: ["arn:*ci"]`:                       true,
		`plugins: [a.b], groups: [x, "team (a)"]`:                  true,
		`plugins: [a.b], groups: ["team a"]`:                       false,
		`plugins: [a.b], namespaces: [shop-eu], users: [somebody]`: false,
		`plugins: [a.b], namespace: [shop-eu]`:                     false, // It is invalid.
	} {
		var all routing.Overrides
		all.SetFromCluster([]*routing.Override{readOverride(t, "name: o", narrowing+", mode: Warn"+later)})
		modes := all.For(request, time.Now())
		if got := modes.Of(namedPlugin("a.b", api.Validating)) == api.Warn; got != want {
			t.Errorf("%s: applies: %t", narrowing, got)
		}
		if modes.Override(namedPlugin("a.b", api.Conversion)) != nil {
			t.Errorf("%s: applies to a converter", narrowing)
		}
	}

	var all routing.Overrides
	all.SetFromCluster([]*routing.Override{readOverride(t, "name: o", `plugins: [a], namespaces: ["*"], mode: Warn`+later)})
	if modes := all.For(new(admissionv1.AdmissionRequest), time.Now()); len(modes) > 0 {
		t.Error("an override for namespaces applies to a cluster-scoped object")
	}
	if all.Excuses(namedPlugin("a", api.Mutating), time.Now()) {
		t.Error("an override for some requests excuses a plugin from all")
	}
}

func TestRivalOverrides(t *testing.T) {
	p, all := namedPlugin("a", api.Mutating), new(routing.Overrides)
	table := routing.NewTable(routing.Environment{Overrides: all}, []*routing.Plugin{p})
	glass := readOverride(t, "name: glass", `plugins: [a], mode: "Off"`+later)
	canary := readOverride(t, "name: canary", `plugins: [a], mode: Enforce, namespaces: [shop-*]`)
	apart := readOverride(t, "name: apart", `plugins: [a], mode: Warn, namespaces: [bank]`+later)
	all.SetFromFiles([]*routing.Override{glass, canary, apart})
	for o, want := range map[*routing.Override]string{
		glass: "it loses to apart and canary", canary: "it wins over glass", apart: "it wins over glass",
	} {
		if _, got, _ := strings.Cut(o.State(table, "", time.Now()).Message, "; where both apply, "); got != want {
			t.Errorf("%s: %s", o.Name, got)
		}
	}
	if all.Excuses(p, time.Now()) {
		t.Error("a plugin is excused although a newer canary enforces it")
	}
	all.SetFromFiles([]*routing.Override{canary, glass})
	if !all.Excuses(p, time.Now()) || all.Excuses(p, glass.Object.Spec.Expires.Time) {
		t.Error("a break-glass does not excuse a plugin exactly until its end")
	}
}

func TestThePrecedenceOfOverrides(t *testing.T) {
	created := func(name string, second int, mode string) *routing.Override {
		metadata := fmt.Sprintf(`name: %s, creationTimestamp: "2027-01-01T00:00:0%dZ"`, name, second)
		return readOverride(t, metadata, `plugins: [a], mode: "`+mode+`"`+later)
	}
	var all routing.Overrides
	all.SetFromFiles([]*routing.Override{created("first-in-file", 9, "Off"), created("last-in-file", 8, "Enforce")})
	all.SetFromCluster([]*routing.Override{
		created("old", 1, "Off"), created("canary", 2, "Enforce"), created("glass", 2, "Off"), created("new", 3, "Enforce"),
	})
	var names []string
	for _, o := range all.All() {
		names = append(names, o.Name)
	}
	if got := strings.Join(names, " "); got != "new glass canary old last-in-file first-in-file" {
		t.Error(got)
	}
}

func TestTheStateOfAnOverride(t *testing.T) {
	table := routing.NewTable(routing.Environment{}, []*routing.Plugin{
		namedPlugin("a1", api.Mutating), namedPlugin("a2", api.Validating), namedPlugin("converter", api.Conversion),
	})
	for spec, want := range map[string]string{
		`plugins: [a1], mode: Enforce`: "InForce: a1 has mode Enforce with no end, for all requests",
		`plugins: [a*, b], mode: Warn, namespaces: [x, z], groups: [g]` + later: "InForce: 2 plugins (a*, b) have mode Warn until " +
			"2999-01-01T00:00:00Z, for requests in the namespace x or z, by a member of g; no mutator or validator behind usher is named b",
		`plugins: [converter], mode: Enforce`:                        "NoPlugin: no mutator or validator behind usher is named converter",
		`plugins: [a1], mode: Warn, expires: "2001-01-01T00:00:00Z"`: "Expired: it ended at 2001-01-01T00:00:00Z",

		`plugins: [a1], mode: Warn`:                           "Invalid: spec.expires: Required value",
		`plugins: [a1], mode: Warn, expires: tomorrow`:        `Invalid: spec.expires: Invalid value: "tomorrow": must be a time such as`,
		`plugins: [a1], mode: Off` + later:                    "Invalid: spec.mode: Invalid value: must be a string (quote it)",
		`plugins: [a1], mode: warn` + later:                   `Invalid: spec.mode: Unsupported value: "warn"`,
		`mode: Enforce`:                                       "Invalid: spec.plugins: Required value",
		`plugins: ["a1,a2"], mode: Enforce`:                   "must be one name",
		`plugins: [a1], mode: Warn, namespace: [x]` + later:   "Invalid: spec.namespace: Forbidden: unknown field",
		`plugins: [a1], mode: Warn, namespaces: []` + later:   "Invalid: spec.namespaces: Required value: the list may not be empty",
		`plugins: [a1], mode: Warn, groups: null` + later:     "Invalid: spec.groups: Required value: the list may not be empty",
		`plugins: [a1], mode: Warn, users: [""]` + later:      "Invalid: spec.users[0]: Invalid value",
		`plugins: [a1], mode: Warn, namespaces: shop` + later: "Invalid: spec.namespaces: Invalid value: must be a list",
	} {
		state := readOverride(t, "name: o", spec).State(table, "", time.Now())
		if got := state.Reason + ": " + state.Message; !strings.Contains(got, want) {
			t.Errorf("%s:\n got %s\nwant %s", spec, got, want)
		}
	}
}
