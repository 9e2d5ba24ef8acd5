//go:build e2e

package e2e

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	regv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing/entries"
)

// This file spreads the plugins of the differential test over native configurations, and adopts a part of those.

const (
	adoptedWebhooks = "webhooks were adopted"
	nativeWebhooks  = "webhooks stayed native beside usher"
	reachedAdopted  = "requests reached an adopted webhook"
	sameLoneDenial  = "the Status of an adopted webhook's lone denial was identical"
)

// place is where a plugin is defined on usher's side. The zero value stands for an AdmissionPlugin.
type place struct {
	configuration string
	adopted       bool
}

func (p place) isWebhook() bool   { return p.configuration != "" }
func (p place) staysNative() bool { return p.isWebhook() && !p.adopted }

// spread gives places to the plugins of about every other scenario. The rest have only AdmissionPlugins.
// The configurations sort on both sides of usher's, and in the order of their plugins.
func (sc scenario) spread() map[string]place {
	d, places := newDice(sc.seed, 0), map[string]place{}
	// Most chains that can share an entry stay whole, so that they do.
	if !d.feature(adoptions, 2) || sc.seed%6 == 1 && !d.oneIn(3) {
		return places
	}
	var prefixes []string
	for range sc.plugins {
		prefixes = append(prefixes, pick(d, "early", "mesh", entries.Name, entries.Name, "vault", "zone"))
	}
	slices.Sort(prefixes)
	adopted := map[string]bool{}
	for _, prefix := range slices.Compact(slices.Clone(prefixes)) {
		adopted[prefix] = !d.oneIn(4)
	}
	for i, p := range sc.plugins {
		if _, up := sc.tempers[p.Name]; !up {
			adopted[prefixes[i]] = false // It would fail its trial call.
		}
	}
	for i, p := range sc.plugins {
		if prefix := prefixes[i]; prefix != entries.Name {
			places[p.Name] = place{fmt.Sprint(prefix, "-", sc.seed), adopted[prefix]}
		}
	}
	return places
}

// install replaces all that the last scenario has put on usher's side, and waits until the adoptions have settled.
func (d *differential) install(sc scenario) {
	d.t.Helper()
	s, last := d.behind, d.configurations
	for _, c := range last {
		ok(d.t, s.Resource(c.APIVersion, c.Kind, "").Delete(d.t.Context(), c.Name, metav1.DeleteOptions{}))
	}
	for _, name := range d.adopted {
		ok(d.t, s.Resource(api.APIVersion, api.AdoptionKind, "").Delete(d.t.Context(), name, metav1.DeleteOptions{}))
	}
	d.configurations, d.adopted = nil, nil

	var plugins []*api.AdmissionPlugin
	for _, p := range s.serve(sc, false) {
		if at := sc.places[p.Name]; at.isWebhook() {
			d.addWebhook(p, at)
		} else {
			plugins = append(plugins, p)
		}
	}
	for _, c := range d.configurations {
		s.put(c)
	}
	for _, name := range d.adopted {
		s.put(newAdoption(name))
	}
	for _, c := range last {
		eventually(d.t, func() error { return s.released(c.Name) })
	}
	ok(d.t, s.SetPlugins(d.t.Context(), plugins...))
	if len(d.adopted) > 0 {
		s.adopt(d.adopted...)
	}
}

// addWebhook adds a plugin to the configuration of its place.
func (d *differential) addWebhook(p *api.AdmissionPlugin, at place) {
	d.t.Helper()
	w, err := rig.NativeWebhook(p)
	ok(d.t, err)
	if *w.ClientConfig.URL != d.behind.nowhere {
		w.ClientConfig = d.throughService(*w.ClientConfig.URL, p.Name)
	}
	if slices.ContainsFunc(w.Rules, hasWildcardResource) {
		// Otherwise it would refuse usher's Lease and the test's own writes.
		w.MatchConditions = append(w.MatchConditions, regv1.MatchCondition{
			Name: "only-the-test", Expression: "request.userInfo.username.startsWith('" + userPrefix + "')",
		})
	}
	c := entries.NewConfiguration(p.Spec.Type, at.configuration)
	same := func(other *entries.Configuration) bool { return other.Kind == c.Kind && other.Name == c.Name }
	if i := slices.IndexFunc(d.configurations, same); i >= 0 {
		c = d.configurations[i]
	} else {
		d.configurations = append(d.configurations, c)
	}
	c.Webhooks = append(c.Webhooks, w)

	if !at.adopted {
		d.seen[nativeWebhooks]++
		return
	}
	d.seen[adoptedWebhooks]++
	if !slices.Contains(d.adopted, c.Name) {
		d.adopted = append(d.adopted, c.Name)
	}
}

func hasWildcardResource(rule regv1.RuleWithOperations) bool {
	return slices.Contains(rule.Resources, "*") || slices.Contains(rule.Resources, "*/*")
}

// throughService gives another address of a plugin, because a webhook with a loopback URL is never adopted.
func (d *differential) throughService(address, name string) regv1.WebhookClientConfig {
	d.t.Helper()
	parsed, err := url.Parse(address)
	ok(d.t, err)
	d.addon.handlers.Store("/"+name, d.behind.plugins) // A redirect leads there.
	return d.addon.webhook(strings.TrimPrefix(parsed.Path, "/"), d.behind.plugins).ClientConfig
}
