package diagnosis

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/gateway/cluster"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/entries"
)

const mendPlugin = "mend the plugin; usher override lets requests through meanwhile"

// registration is how the apiserver calls a plugin.
type registration int

const (
	notAtAll registration = iota
	throughUsher
	directly
)

// plugins goes by the configurations first, because the conditions stand still while no replica leads.
func (o *Observation) plugins() []Finding {
	if apierrors.IsNotFound(o.PluginsErr) {
		return []Finding{{topicPlugins, Problem, "the CRD is not installed", "apply the chart's folder crds"}}
	}
	if o.PluginsErr != nil {
		return unknown(topicPlugins, o.PluginsErr)
	}
	registered := o.registrations()
	counts := map[registration]int{}
	var findings []Finding
	troubled := map[string]bool{}
	for _, p := range o.Plugins {
		counts[registered[p.Name]]++
		if text, advice := o.trouble(p, registered[p.Name]); text != "" {
			findings = append(findings, Finding{topicPlugins, Problem, p.Name + " " + text, advice})
			troubled[p.Name] = true
		}
	}
	findings = append(findings, o.Gateway.failingPlugins(troubled)...)
	summary := Finding{Topic: topicPlugins, State: OK}
	summary.Text = fmt.Sprintf("%d in all, %d behind usher's entries", len(o.Plugins), counts[throughUsher])
	if counts[directly] > 0 {
		summary.Text += fmt.Sprintf(", %d called directly", counts[directly])
	}
	if len(findings) > 0 {
		summary.State = Note
		summary.Text += fmt.Sprintf(", %d in trouble", len(findings))
	}
	return slices.Concat([]Finding{summary}, o.conversions(), findings)
}

func (o *Observation) registrations() map[string]registration {
	all := map[string]registration{}
	if entries.Ejected(o.Installation.Separate) != nil {
		for _, p := range o.Plugins {
			if enforces(p) {
				all[p.Name] = directly // that eject has not noted which webhook is whose
			}
		}
	}
	for _, c := range o.Installation.Own {
		for _, owner := range entries.Owners(c) {
			for _, m := range owner.Members {
				all[m.Name] = throughUsher
				if owner.Native {
					all[m.Name] = directly
				}
			}
		}
	}
	return all
}

var compiler = routing.NewCompiler(true)

func enforces(p *api.AdmissionPlugin) bool {
	return p.Spec.Type != api.Conversion && (p.Spec.Mode == "" || p.Spec.Mode == api.Enforce)
}

// conversions names the CRDs that cannot be read in all their versions, because usher is unreachable.
func (o *Observation) conversions() []Finding {
	if len(o.ConvertingCRDs) == 0 || o.Probe.Reach != cluster.Unreachable {
		return nil
	}
	return []Finding{{topicPlugins, Problem,
		"these CRDs still convert through usher: " + strings.Join(o.ConvertingCRDs, ", "),
		"bring usher back; or usher eject points them at their converters, or says why it cannot"}}
}

// trouble is empty for a plugin that has none of its own. An outage of usher is not the plugin's.
func (o *Observation) trouble(p *api.AdmissionPlugin, registered registration) (text, advice string) {
	ejected := entries.Ejected(o.Installation.All()) != nil
	ready := meta.FindStatusCondition(p.Status.Conditions, api.Ready)
	current := ready != nil && ready.ObservedGeneration == p.Generation
	healthy := meta.FindStatusCondition(p.Status.Conditions, api.Healthy)
	leads := cluster.Leader(o.Lease, o.Time) != ""
	// No leader says that a plugin is invalid during an eject, and only a leader knows what the apiserver has refused.
	invalid := compiler.Compile(p, api.FromCluster).Err()
	if current && ready.Reason == api.ReasonInvalid {
		invalid = errors.New(ready.Message)
	}
	end, hasCA := lastEnd(p.Spec.ClientConfig.CABundle)
	switch {
	case invalid != nil:
		return "is invalid: " + invalid.Error(), "kubectl edit admissionplugin " + p.Name
	case current && ready.Status == metav1.ConditionFalse &&
		ready.Reason != api.ReasonEjected && ready.Reason != api.ReasonUnreachable:
		return "is not Ready: " + ready.Message, "kubectl describe admissionplugin " + p.Name
	case registered == throughUsher && ejected && (o.Probe.Reach == cluster.Unreachable || o.Installation.Probe == nil):
		return "has kept its entry, so its calls fail while usher is unreachable",
			"bring usher back; or give up its guard, with usher eject"
	case registered == notAtAll && enforces(p) && ejected:
		return "is not enforced while usher is ejected", "usher eject --undo"
	case registered == notAtAll && enforces(p):
		return "is not registered, so it is not enforced", "a leader registers it once a probe arrives"
	case !current && !ejected && !leads:
		return "has a change that no leader has seen", "bring a replica back"
	case leads && healthy != nil && healthy.Status == metav1.ConditionFalse:
		return "fails: " + healthy.Message, mendPlugin
	case hasCA && end.Sub(o.Time) < expiresSoon:
		return "has a CA that ends " + o.when(end), "renew its certificate, and put the new CA into its caBundle"
	}
	return "", ""
}
