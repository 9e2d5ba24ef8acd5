package diagnosis

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/plugins/api"
)

// restricted is the findings for a user who may not list webhook configurations, such as one with only usher-console.
// They rest on what the leader has written and on the gateway's word.
func (o *Observation) restricted() []Finding {
	const text = "not checked, nor are the Pods, the watchdog and the certificates: " +
		"you may not list webhook configurations"
	return slices.Concat(
		[]Finding{{Topic: topicProbe, State: Unknown, Text: text}},
		o.reportedEject(), o.gateway(), o.reportedPlugins(), o.overrides(), o.unreadyAdoptions(),
	)
}

func (o *Observation) reportedEject() []Finding {
	switch {
	case o.Gateway == nil || o.Gateway.OverviewErr != nil:
		return nil
	case o.Gateway.Overview.Ejected == nil:
		return []Finding{{Topic: topicEject, State: OK, Text: "not ejected"}}
	}
	text := "ejected by " + o.Gateway.Overview.Ejected.By + ", so the apiserver calls the plugins directly"
	return []Finding{{topicEject, Problem, text, "an administrator brings usher back with usher eject --undo"}}
}

func (o *Observation) reportedPlugins() []Finding {
	if o.PluginsErr != nil {
		return unknown(topicPlugins, o.PluginsErr)
	}
	var findings []Finding
	troubled := map[string]bool{}
	ready := 0
	for _, p := range o.Plugins {
		if meta.IsStatusConditionTrue(p.Status.Conditions, api.Ready) {
			ready++
		}
		i := slices.IndexFunc(p.Status.Conditions, func(c metav1.Condition) bool {
			return (c.Type == api.Ready || c.Type == api.Healthy) && c.Status == metav1.ConditionFalse
		})
		if i >= 0 {
			troubled[p.Name] = true
			text := fmt.Sprintf("%s is not %s: %s", p.Name, p.Status.Conditions[i].Type, p.Status.Conditions[i].Message)
			findings = append(findings, Finding{Topic: topicPlugins, State: Problem, Text: text})
		}
	}
	findings = append(findings, o.Gateway.failingPlugins(troubled)...)
	summary := Finding{Topic: topicPlugins, State: OK, Text: fmt.Sprintf("%d in all, %d Ready", len(o.Plugins), ready)}
	if len(findings) > 0 {
		summary.State = Note
		summary.Text += fmt.Sprintf(", %d in trouble", len(findings))
	}
	return append([]Finding{summary}, findings...)
}
