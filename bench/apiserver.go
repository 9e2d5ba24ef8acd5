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
	every := []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}
	one, fifty := load{clients: 1, requests: 60}, load{clients: 50, requests: 500}
	return []work{
		b.ten("10 mutators, 2 change the Pod", one, mutators{wait: pluginWait, changers: []int{2, 6}}),
		b.ten("10 mutators, all change it", one, mutators{wait: pluginWait, changers: every}),
		b.ten("The same, with reads declared", one, mutators{wait: pluginWait, changers: every, declareReads: true}),
		{"10 mutators, each changes it at random", one, b.fickle, fickleMarks},
		{"A realistic mix", one, b.mix, fixed("mesh", "team", "defaults")},
		{"1 mutator", load{1, 200}, func() []*api.AdmissionPlugin {
			return []*api.AdmissionPlugin{b.plugins.plugin(api.Mutating, "m", after(pluginWait, label("m")))}
		}, fixed("m")},
		{"1 validator", load{1, 200}, func() []*api.AdmissionPlugin { return b.validators(1) }, fixed()},
		{"10 validators", load{1, 300}, func() []*api.AdmissionPlugin { return b.validators(10) }, fixed()},
		b.ten("10 instant mutators, 2 change it, 50 clients", fifty, mutators{changers: []int{2, 6}}),
		b.ten("10 instant mutators, none changes it, 50 clients", fifty, mutators{}),
	}
}

// fixed is for plugins that add the same marks to every Pod.
func fixed(marks ...string) func(string) []string { return func(string) []string { return marks } }

// mutators describes the mutators m0 to m9.
type mutators struct {
	wait time.Duration
	// changers are those that change the Pod. m2 adds a container, and each of the others adds a label.
	changers     []int
	declareReads bool
}

// ten is a work with ten mutators.
func (b *bench) ten(title string, l load, m mutators) work {
	var marks []string
	for _, i := range m.changers {
		marks = append(marks, fmt.Sprint("m", i))
	}
	plugins := func() (all []*api.AdmissionPlugin) {
		for i := range 10 {
			name := fmt.Sprint("m", i)
			s, reads := label(name), "/metadata/labels/"+name
			if i == 2 {
				s, reads = sidecar(name), "/spec/containers"
			}
			if !slices.Contains(m.changers, i) {
				s = allow
			}
			p := b.plugins.plugin(api.Mutating, name, after(m.wait, s))
			if m.declareReads {
				p.Spec.Reads = []string{reads}
			}
			all = append(all, p)
		}
		return all
	}
	return work{title, l, plugins, fixed(marks...)}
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
		p := b.plugins.plugin(typ, name, after(pluginWait, s), edits...)
		p.Spec.Order = int32(len(all)) //nolint:gosec // There are only thirteen.
		all = append(all, p)
	}
	web, front := plugintest.Labelled("app", "web"), plugintest.Labelled("tier", "front")
	absent := plugintest.Labelled("gpu", "true")
	ifNeeded := func(s *api.Spec) { s.ReinvocationPolicy = regv1.IfNeededReinvocationPolicy }
	add(api.Mutating, "identity", allow, plugintest.Ignore)
	add(api.Mutating, "registry", allow)
	add(api.Mutating, "mesh", sidecar("mesh"), web)
	add(api.Mutating, "gpu", label("gpu"), absent)
	add(api.Mutating, "defaults", label("defaults"), ifNeeded)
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
		if err := createNamespace(ctx, plane, name, nil); err != nil {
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
	u, err := rig.StartUsher(b.usher, b.dir, nil,
		"--kubeconfig", plane.Kubeconfig, "--listen", address, "--advertise-url", "https://"+address)
	if err != nil {
		return err
	}
	defer u.Stop(syscall.SIGINT)
	in := func(namespace string) []*api.AdmissionPlugin {
		plugins := w.plugins()
		for _, p := range plugins {
			labels := map[string]string{corev1.LabelMetadataName: namespace}
			p.Spec.NamespaceSelector = &metav1.LabelSelector{MatchLabels: labels}
		}
		return plugins
	}
	if err := errors.Join(plane.SetPlugins(ctx, in("usher")...), plane.SetNative(ctx, in("native")...)); err != nil {
		return err
	}
	b.rest(settle)
	idle, _ := u.Memory()
	b.report.idle = max(b.report.idle, idle)
	pod, err := json.Marshal(podOf(podBytes / 2)) // The apiserver doubles its size with managedFields.
	if err != nil {
		return err
	}
	create := func(namespace string) func(context.Context) error {
		return func(ctx context.Context) error {
			name := randomName()
			named := bytes.Replace(pod, []byte(`"name":"web"`), []byte(`"name":"`+name+`"`), 1)
			return tryPod(ctx, plane, namespace, named, w.marks(name))
		}
	}
	native := &side{name: "native", do: create("native"), apiserver: plane.APIServer}
	behind := &side{
		name: "usher", do: create("usher"), apiserver: plane.APIServer,
		gateways: []*rig.Process{u.Process}, metrics: u.MetricsURL,
	}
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

func createNamespace(ctx context.Context, plane *rig.ControlPlane, name string, labels map[string]string) error {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
	_, err := plane.Client.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{})
	return err
}

// tryPod creates a Pod as a dry run, and checks the size and the marks of the result.
func tryPod(ctx context.Context, plane *rig.ControlPlane, namespace string, pod []byte, marks []string) error {
	stored, err := plane.Client.CoreV1().RESTClient().Post().Namespace(namespace).Resource("pods").
		Param("dryRun", metav1.DryRunAll).
		SetHeader("Content-Type", "application/json").SetHeader("Accept", "application/json").
		Body(pod).DoRaw(ctx)
	if err != nil {
		return fmt.Errorf("%w: %s", err, stored)
	}
	if len(stored) < podBytes || len(stored) > podBytes*3/2 {
		return fmt.Errorf("the Pod has %d bytes", len(stored))
	}
	return checkMarks(gjson.ParseBytes(stored), marks)
}

// checkMarks checks that a Pod has gained exactly these labels and containers.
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
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		return fmt.Errorf("the Pod has %q, not %q", got, want)
	}
	return nil
}
