package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/tidwall/gjson"
	regv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/deploy"
	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
)

const (
	podBytes = 10_000
	// settle is how long usher rests before its memory counts as idle.
	settle     = 3 * time.Second
	pluginWait = 5 * time.Millisecond
)

// work is a set of plugins, and the dry-run creation of a Pod through them.
type work struct {
	name    string
	load    load
	plugins func() []*api.AdmissionPlugin
	// marks are the labels and containers that the plugins must have added to a Pod of that name.
	marks func(pod string) []string
}

func (b *bench) works() []work {
	// ten makes mutators m0 to m9. Those that change the Pod add a label, but for m2, which adds a container.
	ten := func(wait time.Duration, declare bool, changers ...int) (func() []*api.AdmissionPlugin, func(string) []string) {
		var marks []string
		for _, i := range changers {
			marks = append(marks, fmt.Sprint("m", i))
		}
		return func() (all []*api.AdmissionPlugin) {
			for i := range 10 {
				name := fmt.Sprint("m", i)
				s, reads := label(name), "/metadata/labels/"+name
				if i == 2 {
					s, reads = sidecar(name), "/spec/containers"
				}
				if !slices.Contains(changers, i) {
					s = allow
				}
				all = append(all, b.plugins.plugin(api.Mutating, name, after(wait, s)))
				if declare {
					all[i].Spec.Reads = []string{reads}
				}
			}
			return all
		}, func(string) []string { return marks }
	}
	of := func(name string, l load) func(func() []*api.AdmissionPlugin, func(string) []string) work {
		return func(plugins func() []*api.AdmissionPlugin, marks func(string) []string) work {
			return work{name, l, plugins, marks}
		}
	}
	fixed := func(marks ...string) func(string) []string { return func(string) []string { return marks } }
	every, one := []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, load{clients: 1, requests: 60}
	return []work{
		of("10 mutators, 2 change the Pod", one)(ten(pluginWait, false, 2, 6)),
		of("10 mutators, all change it", one)(ten(pluginWait, false, every...)),
		of("The same, with reads declared", one)(ten(pluginWait, true, every...)),
		{"10 mutators, each changes it at random", one, b.fickle, fickleMarks},
		{"A realistic mix", one, b.mix, fixed("mesh", "team", "defaults")},
		{"1 mutator", load{1, 200}, func() []*api.AdmissionPlugin {
			return []*api.AdmissionPlugin{b.plugins.plugin(api.Mutating, "m", after(pluginWait, label("m")))}
		}, fixed("m")},
		{"1 validator", load{1, 200}, func() []*api.AdmissionPlugin { return b.validators(1) }, fixed()},
		{"10 validators", load{1, 300}, func() []*api.AdmissionPlugin { return b.validators(10) }, fixed()},
		of("10 instant mutators, 2 change it, 50 clients", load{50, 500})(ten(0, false, 2, 6)),
		of("10 instant mutators, none changes it, 50 clients", load{50, 500})(ten(0, false)),
	}
}

func (b *bench) validators(n int) (all []*api.AdmissionPlugin) {
	for i := range n {
		all = append(all, b.plugins.plugin(api.Validating, fmt.Sprint("v", i), after(pluginWait, allow)))
	}
	return all
}

func (b *bench) fickle() (all []*api.AdmissionPlugin) {
	for i := range 10 {
		name := fmt.Sprint("m", i)
		all = append(all, b.plugins.plugin(api.Mutating, name, after(pluginWait, sometimes(i, label(name)))))
	}
	return all
}

func fickleMarks(pod string) (marks []string) {
	for i, bit := range pod {
		if bit == '1' {
			marks = append(marks, fmt.Sprint("m", i))
		}
	}
	return marks
}

// mix is eight mutators with different selectors and policies, one of them IfNeeded, and five validators.
func (b *bench) mix() []*api.AdmissionPlugin {
	var all []*api.AdmissionPlugin
	add := func(typ api.Type, name string, s script, edits ...func(*api.Spec)) {
		all = append(all, b.plugins.plugin(typ, name, after(pluginWait, s), append(edits, func(s *api.Spec) { s.Order = int32(len(all)) })...)) //nolint:gosec // thirteen
	}
	web, front, absent := plugintest.Labelled("app", "web"), plugintest.Labelled("tier", "front"), plugintest.Labelled("gpu", "true")
	add(api.Mutating, "identity", allow, plugintest.Ignore)
	add(api.Mutating, "registry", allow)
	add(api.Mutating, "mesh", sidecar("mesh"), web)
	add(api.Mutating, "gpu", label("gpu"), absent)
	add(api.Mutating, "defaults", label("defaults"), func(s *api.Spec) { s.ReinvocationPolicy = regv1.IfNeededReinvocationPolicy })
	add(api.Mutating, "secrets", allow, front, plugintest.Ignore)
	add(api.Mutating, "tracing", allow, plugintest.Ignore)
	add(api.Mutating, "team", label("team"), plugintest.Ignore)
	add(api.Validating, "images", allow)
	add(api.Validating, "security", allow)
	add(api.Validating, "quota", allow, plugintest.Ignore)
	add(api.Validating, "ingress", allow, front)
	add(api.Validating, "gpu-quota", allow, absent)
	return all
}

// throughAPIServer registers each work's plugins twice, natively for one
// namespace and with usher for another, so that one apiserver serves both sides.
func (b *bench) throughAPIServer(ctx context.Context) error {
	works := slices.DeleteFunc(b.works(), func(w work) bool { return !b.only.MatchString(w.name) })
	if len(works) == 0 {
		return nil
	}
	plane, err := rig.StartControlPlane(b.dir)
	if err != nil {
		return err
	}
	defer plane.Stop()
	if err := plane.InstallCRD(ctx, deploy.CRD); err != nil {
		return err
	}
	for _, name := range []string{"native", "usher"} {
		if _, err := plane.Client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	for _, w := range works {
		if err := b.compare(ctx, plane, w); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) compare(ctx context.Context, plane *rig.ControlPlane, w work) error {
	address := rig.FreeAddress()
	u, err := rig.StartUsher(b.usher, b.dir, nil, "--kubeconfig", plane.Kubeconfig, "--listen", address, "--advertise-url", "https://"+address)
	if err != nil {
		return err
	}
	defer u.Stop(syscall.SIGINT)
	in := func(namespace string) []*api.AdmissionPlugin {
		plugins := w.plugins()
		for _, p := range plugins {
			p.Spec.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}}
		}
		return plugins
	}
	if err := errors.Join(plane.SetPlugins(ctx, in("usher")...), plane.SetNative(ctx, in("native")...)); err != nil {
		return err
	}
	time.Sleep(time.Duration(min(b.scale, 1) * float64(settle)))
	idle, _ := u.Memory()
	b.report.idle = max(b.report.idle, idle)
	pod, err := json.Marshal(podOf(podBytes / 2)) // the apiserver adds as much again, in managedFields
	if err != nil {
		return err
	}
	create := func(namespace string) func(context.Context) error {
		return func(ctx context.Context) error {
			name := randomName()
			stored, err := plane.Client.CoreV1().RESTClient().Post().Namespace(namespace).Resource("pods").Param("dryRun", metav1.DryRunAll).
				SetHeader("Content-Type", "application/json").SetHeader("Accept", "application/json").
				Body(bytes.Replace(pod, []byte(`"name":"web"`), []byte(`"name":"`+name+`"`), 1)).DoRaw(ctx)
			if err != nil {
				return fmt.Errorf("%w: %s", err, stored)
			}
			if len(stored) < podBytes || len(stored) > podBytes*5/4 {
				return fmt.Errorf("the Pod has %d bytes", len(stored))
			}
			return checkMarks(gjson.ParseBytes(stored), w.marks(name))
		}
	}
	native := &side{name: "native", do: create("native"), apiserver: plane.APIServer}
	behind := &side{name: "usher", do: create("usher"), apiserver: plane.APIServer, gateway: u.Process, metrics: u.MetricsURL}
	if err := b.alternate(ctx, w.name, w.load, native, behind); err != nil {
		return err
	}
	if behind.median(func(t turn) float64 { return t.calls }) < 1 {
		return fmt.Errorf("%s: usher called no plugin", w.name)
	}
	_, peak := u.Memory()
	b.report.through = append(b.report.through, comparison{w.name, native, behind, peak})
	return nil
}

// checkMarks wants a Pod to have gained exactly these labels and containers.
func checkMarks(pod gjson.Result, want []string) error {
	var got []string
	for key, value := range pod.Get("metadata.labels").ForEach {
		if value.Str == "set" {
			got = append(got, key.Str)
		}
	}
	for _, name := range pod.Get(`spec.containers.#(image=="example.invalid/side:1")#.name`).Array() {
		got = append(got, name.Str)
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		return fmt.Errorf("the Pod has %q, not %q", got, want)
	}
	return nil
}
