package routing

import (
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/plugins/api"
)

// Environment is what matching needs to know beyond the plugins.
type Environment struct {
	// Namespace is usher's own. Empty means that it has none, and then no request is exempt.
	Namespace string
	// Namespaces reads labels from the cluster. Nil means that there is no
	// cluster, and a namespace has only its name label.
	Namespaces Namespaces
	// Natives is nil if there is no cluster.
	Natives Natives
	// Overrides is nil if each plugin always has its own mode.
	Overrides *Overrides
}

// Natives knows the webhooks that the apiserver calls itself.
type Natives interface {
	// WithSideEffects gives the mutating ones that have side effects. They are for matching only.
	WithSideEffects() *Route
}

// Namespaces gives the labels of a namespace, from a cache unless live is set.
type Namespaces interface {
	Labels(ctx context.Context, name string, live bool) (map[string]string, error)
}

// Table is a set of plugins at one moment. It is never modified.
type Table struct {
	Environment Environment
	// Plugins are in their global order. That is by spec.order and then by name, in each configuration.
	Plugins []*Plugin
	// Built is when the table was made.
	Built time.Time

	byName map[string]*Plugin
	routes map[api.Type]*Route
	bare   map[api.Type]*Route
}

// NewTable orders and indexes plugins, whose names must differ.
func NewTable(env Environment, plugins []*Plugin) *Table {
	t := &Table{
		Environment: env,
		Plugins:     slices.SortedFunc(slices.Values(plugins), Compare),
		Built:       time.Now(),
		byName:      make(map[string]*Plugin, len(plugins)),
		routes:      map[api.Type]*Route{},
		bare:        map[api.Type]*Route{},
	}
	byType := map[api.Type][]*Plugin{}
	for _, p := range t.Plugins {
		t.byName[p.Name] = p
		byType[p.Spec.Type] = append(byType[p.Spec.Type], p)
	}
	for _, typ := range []api.Type{api.Mutating, api.Validating, api.Conversion} {
		t.routes[typ] = newRoute(t, byType[typ])
		t.bare[typ] = t.routes[typ]
		if isAdopted := func(p *Plugin) bool { return p.Adopted != nil }; slices.ContainsFunc(byType[typ], isAdopted) {
			t.bare[typ] = newRoute(t, slices.DeleteFunc(slices.Clone(byType[typ]), isAdopted))
		}
	}
	return t
}

// Compare is the global order of plugins. Adopted webhooks come where their configurations do.
func Compare(a, b *Plugin) int {
	return cmp.Or(
		cmp.Compare(a.place(), b.place()), cmp.Compare(a.Spec.Order, b.Spec.Order), cmp.Compare(a.Name, b.Name),
	)
}

// Names are the plugins' names.
func Names(plugins []*Plugin) []string {
	names := make([]string, len(plugins))
	for i, p := range plugins {
		names[i] = p.Name
	}
	return names
}

// Plugin returns the plugin of that name, or nil.
func (t *Table) Plugin(name string) *Plugin { return t.byName[name] }

// All is the route to every plugin of a type.
func (t *Table) All(typ api.Type) *Route { return t.routes[typ] }

// Bare is All without the adopted webhooks, which the apiserver reaches through their twins.
func (t *Table) Bare(typ api.Type) *Route { return t.bare[typ] }

// Converter returns the first plugin that converts a kind to a version of its group, or nil.
func (t *Table) Converter(from metav1.GroupVersionKind, toVersion string) *Plugin {
	route := t.All(api.Conversion)
	for _, i := range route.byKind[from.Kind] {
		p := route.Plugins[i]
		if slices.ContainsFunc(p.Spec.Kinds, func(k api.GroupVersionKind) bool { return k.Covers(from) }) &&
			(len(p.Spec.ToVersions) == 0 || slices.Contains(p.Spec.ToVersions, toVersion)) {
			return p
		}
	}
	return nil
}
