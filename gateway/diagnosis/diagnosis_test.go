package diagnosis_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	regv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/gateway/admin"
	"github.com/usher-gateway/usher/gateway/cluster"
	"github.com/usher-gateway/usher/gateway/diagnosis"
	"github.com/usher-gateway/usher/gateway/observe/story"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/entries"
)

type seen = diagnosis.Observation

func readyPod(name, component string) corev1.Pod {
	pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}}
	pod.Labels = map[string]string{"app.kubernetes.io/component": component}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	return pod
}

// healthy has one replica, a watchdog, and the validator "guard".
func healthy() *seen {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	address := regv1.WebhookClientConfig{Service: &regv1.ServiceReference{Namespace: "usher-system", Name: "usher"}}
	guard := plugintest.Plugin("guard", api.Validating, regv1.WebhookClientConfig{URL: new("https://guard.test")})
	guard.Status.Conditions = []metav1.Condition{
		{Type: api.Ready, Status: metav1.ConditionTrue, Reason: "Routed", ObservedGeneration: 1},
	}
	guard.Generation, guard.UID = 1, "1f2e3d4c"
	compiled := routing.NewCompiler(true).Compile(guard, api.FromCluster)
	plan := entries.NewPlan(routing.NewTable(routing.Environment{}, []*routing.Plugin{compiled}), entries.Input{})
	in := &cluster.Installation{Probe: entries.Probe(address, "usher-system", routing.ProbePath)}
	in.Probe.Annotations[entries.ArrivedAnnotation] = "digest"
	for _, typ := range entries.Types {
		in.Own = append(in.Own, plan.Render(typ, address, entries.Seal{})...)
	}
	lease := coordinationv1.LeaseSpec{HolderIdentity: new("usher-0_x"), RenewTime: &metav1.MicroTime{Time: now}}
	answer := routing.ProbeAnswer{Replica: "usher-0", Expiries: map[string]time.Time{"serving": now.AddDate(1, 0, 0)}}
	return &seen{
		Time: now, Namespace: "usher-system", Installation: in,
		Probe:     cluster.Probe{Reach: cluster.Reachable, Answer: answer},
		Lease:     &coordinationv1.Lease{Spec: lease},
		Pods:      []corev1.Pod{readyPod("usher-0", "gateway"), readyPod("dog-0", "watchdog")},
		Endpoints: []discoveryv1.Endpoint{{TargetRef: &corev1.ObjectReference{Name: "usher-0"}}},
		Plugins:   []*api.AdmissionPlugin{guard},
	}
}

func unreachable(o *seen) {
	o.Probe = cluster.Probe{Reach: cluster.Unreachable, Err: errors.New("a firewall")}
}

// restrict leaves what a user with only usher-console sees.
func restrict(o *seen) {
	denied := errors.New("forbidden")
	*o = seen{
		Time: o.Time, Plugins: o.Plugins, Probe: cluster.ReadProbe(denied, ""), Installation: new(cluster.Installation),
		InstallationErr: denied, LeaseErr: denied, PodsErr: denied,
	}
}

// failing is a gateway whose calls to an adopted webhook fail.
func failing(name string) *diagnosis.Gateway {
	p := admin.PluginView{Name: name, Adopted: new(routing.Adopted), Healthy: new(false), Problem: "HTTP 500"}
	return &diagnosis.Gateway{Overview: admin.Overview{Plugins: []admin.PluginView{p}}}
}

func mark(record entries.Eject, configurations ...*entries.Configuration) {
	for _, c := range configurations {
		c.Annotations = record.Annotations()
	}
}

func TestJudge(t *testing.T) {
	const ok, problem, unknown = diagnosis.OK, diagnosis.Problem, diagnosis.Unknown
	for _, tc := range []struct {
		state  diagnosis.State
		text   string
		change func(*seen)
	}{
		{ok, "1 in all, 1 behind usher's entries", func(*seen) {}},
		{ok, "it has no Pod in usher-system", func(o *seen) { o.Pods = o.Pods[:1] }},
		{ok, "arms once a probe has arrived", func(o *seen) { clear(o.Installation.Probe.Annotations) }},
		{unknown, "cannot be read: forbidden", func(o *seen) { o.PodsErr = errors.New("forbidden") }},
		{unknown, "no result: busy", func(o *seen) { o.Probe = cluster.ReadProbe(errors.New("busy"), "") }},
		{problem, "did not call the entry", func(o *seen) { o.Probe = cluster.ReadProbe(nil, "") }},
		{problem, "a firewall -> mend that; until then, usher eject", unreachable},
		{problem, "blocks nothing and enforces nothing", func(o *seen) {
			unreachable(o)
			o.Installation.Own = nil
		}},
		{problem, "has written no webhook configuration", func(o *seen) {
			o.Probe, o.Installation = cluster.ReadProbe(nil, ""), new(cluster.Installation)
		}},
		{problem, "no replica leads", func(o *seen) { o.Lease, o.PodsErr = nil, errors.New("forbidden") }},
		{problem, "usher-0 is ready, but not behind the Service", func(o *seen) { o.Endpoints = nil }},
		{problem, "dog-0 is not ready: it is pending", func(o *seen) { o.Pods[1].Status.Conditions = nil }},
		{problem, "serving ends 2030-01-03", func(o *seen) {
			o.Probe.Answer.Expiries["serving"] = o.Time.AddDate(0, 0, 2)
		}},
		{problem, "ejected by ann -> usher eject --undo", func(o *seen) {
			mark(entries.Eject{User: "ann"}, o.Installation.Own...)
		}},
		{problem, "ejected by the watchdog, because a firewall", func(o *seen) {
			mark(entries.Eject{Watchdog: true, Reason: "a firewall"}, o.Installation.Own...)
		}},
		{problem, "guard has kept its entry", func(o *seen) {
			unreachable(o)
			mark(entries.Eject{Watchdog: true}, o.Installation.Own...)
		}},
		{problem, "stopped half way", func(o *seen) { mark(entries.Eject{}, o.Installation.Own[0]) }},
		{problem, "a firewall -> mend that; until then, usher eject", func(o *seen) {
			unreachable(o)
			mark(entries.Eject{}, o.Installation.Own[0])
		}},
		{problem, "an undo is asked for", func(o *seen) {
			o.Installation.Own[0].Annotations[entries.UndoAnnotation] = "true"
		}},
		{ok, "not asked for failing calls and silent replicas: no tunnel", func(o *seen) {
			o.Gateway = &diagnosis.Gateway{OverviewErr: errors.New("no tunnel")}
		}},
		{ok, "no decisions from usher-1: timeout", func(o *seen) {
			o.Gateway = &diagnosis.Gateway{Replicas: []story.Replica{{Name: "usher-0"}, {Name: "usher-1", Error: "timeout"}}}
		}},
		{problem, "mesh fails: HTTP 500 -> mend the add-on", func(o *seen) { o.Gateway = failing("mesh") }},
		{problem, "1 in trouble", func(o *seen) {
			o.Gateway = failing("guard")
			o.Plugins[0].Status.Conditions = append(o.Plugins[0].Status.Conditions, metav1.Condition{Type: api.Healthy, Status: "False"})
		}},
		{unknown, "1 in all, 1 Ready", restrict},
		{problem, "mesh fails: HTTP 500", func(o *seen) {
			restrict(o)
			o.Gateway = failing("mesh")
		}},
		{problem, "no endpoints", func(o *seen) {
			restrict(o)
			o.Gateway = &diagnosis.Gateway{OverviewErr: apierrors.NewServiceUnavailable("no endpoints")}
		}},
		{problem, "guard is not registered", func(o *seen) { o.Installation.Own[1].Webhooks = nil }},
		{problem, "guard is invalid", func(o *seen) { o.Plugins[0].Status.Conditions[0].Reason = "Invalid" }},
	} {
		o := healthy()
		tc.change(o)
		if report := diagnosis.Judge(o); report.State != tc.state || !strings.Contains(textOf(report), tc.text) {
			t.Errorf("want %s with %q, got %s:\n%s", tc.state, tc.text, report.State, textOf(report))
		}
	}
}

func textOf(report *diagnosis.Report) string {
	var text strings.Builder
	for _, f := range report.Findings {
		fmt.Fprintln(&text, f.Text, "->", f.Advice)
	}
	return text.String()
}
