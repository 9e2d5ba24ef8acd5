package migrate_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/entries"
	"github.com/usher-gateway/usher/routing/migrate"
)

func from(t *testing.T, documents ...string) (*migrate.Import, error) {
	t.Helper()
	return beside(t, nil, documents...)
}

func beside(t *testing.T, existing []*api.AdmissionPlugin, documents ...string) (*migrate.Import, error) {
	t.Helper()
	configurations := make([]*entries.Configuration, len(documents))
	for i, document := range documents {
		if err := yaml.UnmarshalStrict([]byte(document), &configurations[i]); err != nil {
			t.Fatal(err)
		}
	}
	return migrate.From(t.Context(), routing.Environment{Namespace: "usher-system"}, configurations, existing)
}

func configuration(typ, metadata string, webhooks ...string) string {
	return fmt.Sprintf("{kind: %sWebhookConfiguration, metadata: {%s}, webhooks: [%s]}", typ, metadata, strings.Join(webhooks, ","))
}

func hook(name, resource, more string) string {
	return fmt.Sprintf(`{name: %s, admissionReviewVersions: [v1], clientConfig: {service: {namespace: policy, name: s}}, %s
		rules: [{operations: [CREATE], apiGroups: ["*"], apiVersions: [v1], resources: [%q]}]}`, name, more, resource)
}

func TestNativeOrderAndNames(t *testing.T) {
	im, err := from(t,
		configuration("Validating", "name: a", hook("z.x.io", "secrets", "")),
		configuration("Mutating", "name: b", hook("z.x.io", "secrets", ""), hook("a.x.io", "secrets", ""), "{name: idle.x.io}"),
		configuration("Mutating", "name: a", hook("m.x.io", "secrets", "")),
		configuration("Mutating", "name: usher, annotations: {usher.internal/gateway: x}", hook("own.x.io", "secrets", "")),
	)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, p := range im.Plugins {
		got = append(got, fmt.Sprint(p.Spec.Order, " ", p.Name, p.Annotations[entries.NativeNameAnnotation]))
	}
	if want := []string{"10 m.x.io", "20 z.x.io", "30 a.x.io", "40 z.x.io.validating.az.x.io"}; !slices.Equal(got, want) || len(im.Sources) != 3 {
		t.Errorf("%q from %q", got, im.Sources)
	}
}

func TestNotes(t *testing.T) {
	im, err := from(t,
		configuration("Mutating", "name: a, annotations: {cert-manager.io/inject-ca-from: ns/c}", hook("a.x.io", "pods", "timeoutSeconds: 30, sideEffects: None,")),
		configuration("Validating", `name: b, managedFields: [{manager: cert-rotator, fieldsV1: {"f:caBundle": {}}}]`, hook("b.x.io", "*", "")),
	)
	if err != nil {
		t.Fatal(err)
	}
	notes := strings.Join(im.Notes, "\n")
	for _, want := range []string{
		"mutatingwebhookconfiguration/a: a controller seems to rotate its caBundle (the annotation cert-manager.io/inject-ca-from)", "the writer cert-rotator",
		"a.x.io: its timeout becomes 29s", "a.x.io: with sideEffects None it may be called early", "a.x.io: deadlock",
		"b.x.io: wildcard", "b.x.io: it no longer sees admissionplugins, tokenreviews",
	} {
		if !strings.Contains(notes, want) {
			t.Errorf("no %q in:\n%s", want, notes)
		}
	}
}

func TestAWebhookThatCannotBeAPluginIsAnError(t *testing.T) {
	_, err := from(t, configuration("Validating", "name: old", hook("a.x.io", "pods", "sideEffects: Unknown,")))
	if err == nil || !strings.Contains(err.Error(), `validatingwebhookconfiguration/old: webhook "a.x.io": spec.sideEffects`) {
		t.Error(err)
	}
}

func TestALaterImportReplacesNothing(t *testing.T) {
	b := configuration("Mutating", "name: b", hook("mpod.kb.io", "secrets", ""))
	first, err := from(t, b)
	if err != nil {
		t.Fatal(err)
	}
	second, err := beside(t, first.Plugins, configuration("Mutating", "name: a", hook("mpod.kb.io", "secrets", "")))
	if p := second.Plugins[0]; err != nil || p.Name != "mpod.kb.io.mutating.a" || p.Spec.Order != 20 || !strings.Contains(fmt.Sprint(second.Notes), "an order below 10") {
		t.Errorf("%+v, %v", second, err)
	}
	if again, err := beside(t, first.Plugins, b); err != nil || !reflect.DeepEqual(again.Plugins, first.Plugins) {
		t.Errorf("%+v, %v", again, err)
	}
}
