//go:build e2e

package e2e

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
	"github.com/usher-gateway/usher/plugins/webhook"
)

// The second of two mutators sees the same object behind usher as natively.
func TestDefaults(t *testing.T) {
	c := newCluster(t)
	c.startUsher()
	version, err := c.Client.Discovery().ServerVersion()
	ok(t, err)
	serverMinor, err := strconv.Atoi(version.Minor)
	ok(t, err)
	var kinds []api.GroupVersionKind
	for _, k := range defaultedKinds() {
		kinds = append(kinds, api.GroupVersionKind{Group: k.group, Version: "v1", Kind: k.kind})
	}
	server := plugintest.NewServer(t)
	plugins := []*api.AdmissionPlugin{
		server.Mutator("first", plugintest.Allow(), plugintest.Kinds(kinds...)),
		server.Mutator("second", plugintest.Deny("seen"), plugintest.Kinds(kinds...)),
	}
	specs, want := map[string][]any{}, map[string][]any{}
	c.natively(plugins...)
	see := newSpecViewer(c, server)
	for _, k := range defaultedKinds() {
		specs[k.kind], want[k.kind] = nativeViews(t, k, see)
	}
	c.behindUsher(plugins...)
	if own, err := c.Entries(t.Context(), api.Mutating, "usher"); err != nil || len(own.Webhooks) != 1 {
		t.Fatalf("the mutators must share an entry, or the apiserver does the defaulting: %v, %v", own, err)
	}
	for _, k := range defaultedKinds() {
		for i, spec := range specs[k.kind] {
			if diff := cmp.Diff(want[k.kind][i], see(k, spec), versionDefaults(serverMinor)); diff != "" {
				t.Errorf("%s, spec %d (-native +usher):\n%s", k.kind, i, diff)
				break
			}
		}
	}
}

func newSpecViewer(c *cluster, server *plugintest.Server) specViewer {
	t := c.t
	return func(k defaultedKind, spec any) any {
		server.Drain()
		server.Handle("first", plugintest.Answer(webhook.Patch(webhook.Op{Op: "add", Path: "/" + k.field, Value: spec})))
		prefix := "/apis/" + k.group
		if k.group == "" {
			prefix = "/api"
		}
		err := c.Client.CoreV1().RESTClient().Post().AbsPath(prefix, "v1/namespaces/default", strings.ToLower(k.kind)+"s").
			SetHeader("Content-Type", "application/json").Body([]byte(`{"metadata":{"name":"a"}}`)).Do(t.Context()).Error()
		calls := server.Calls("second")
		if len(calls) != 1 {
			t.Fatalf("%s: the second mutator got %d calls; the apiserver said: %v", k.kind, len(calls), err)
		}
		view := calls[0].Get("request.object").Value().(map[string]any)
		delete(view["metadata"].(map[string]any), "managedFields") // they hold the time of the request
		return view
	}
}

// A defaultedKind is a kind whose defaults usher reproduces.
type defaultedKind struct {
	group, kind string
	field       string // the one that holds the spec
	spec        reflect.Type
}

func defaultedKinds() []defaultedKind {
	return []defaultedKind{
		{"", "Pod", "spec", reflect.TypeFor[corev1.PodSpec]()},
		{"", "PodTemplate", "template", reflect.TypeFor[corev1.PodTemplateSpec]()},
		{"", "ReplicationController", "spec", reflect.TypeFor[corev1.ReplicationControllerSpec]()},
		{"apps", "Deployment", "spec", reflect.TypeFor[appsv1.DeploymentSpec]()},
		{"apps", "ReplicaSet", "spec", reflect.TypeFor[appsv1.ReplicaSetSpec]()},
		{"apps", "StatefulSet", "spec", reflect.TypeFor[appsv1.StatefulSetSpec]()},
		{"apps", "DaemonSet", "spec", reflect.TypeFor[appsv1.DaemonSetSpec]()},
		{"batch", "Job", "spec", reflect.TypeFor[batchv1.JobSpec]()},
		{"batch", "CronJob", "spec", reflect.TypeFor[batchv1.CronJobSpec]()},
	}
}

// A specViewer returns what the second mutator sees once the first has put a
// spec into an object.
type specViewer func(k defaultedKind, spec any) any

// nativeViews returns specs that exercise every field of a kind, and what the
// second mutator sees of each.
func nativeViews(t *testing.T, k defaultedKind, see specViewer) (specs, views []any) {
	t.Helper()
	// The fields that the server has are those that survive a trip through it.
	everything := specWriter{choose: func(string, reflect.Type) bool { return true }}
	known := map[string]bool{}
	notePaths(see(k, everything.write(k.spec, "")).(map[string]any)[k.field], "", known)

	specs = specsOf(k, known)
	checkEveryFieldVaries(t, k, specs, known)
	for _, spec := range specs {
		views = append(views, see(k, spec))
	}
	return specs, views
}

// specsOf returns specs that hold known fields only: one with all of them, one
// with all at their zero values, one for each depth with nothing but empty
// containers down to it, and random ones for the defaults that depend on others.
func specsOf(k defaultedKind, known map[string]bool) []any {
	all := func(path string, _ reflect.Type) bool { return known[path] }
	writers := []specWriter{{choose: all}, {choose: all, zero: true}}
	for depth := range 12 {
		writers = append(writers, specWriter{choose: func(path string, t reflect.Type) bool {
			return known[path] && strings.Count(path, "/") <= depth && !isSpecLeaf(t)
		}})
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 24 {
		writers = append(writers, specWriter{random: random, choose: func(path string, t reflect.Type) bool {
			return known[path] && (random.IntN(2) == 0 || !isSpecLeaf(t) && random.IntN(2) == 0)
		}})
	}
	var specs []any
	for _, w := range writers {
		specs = append(specs, w.write(k.spec, ""))
	}
	return specs
}

// checkEveryFieldVaries proves that each field of the API type that the server
// has is set in one spec, and left out of its parent in another.
func checkEveryFieldVaries(t *testing.T, k defaultedKind, specs []any, known map[string]bool) {
	t.Helper()
	set, leftOut := map[string]bool{}, map[string]bool{}
	var fields []string
	specWriter{choose: func(path string, _ reflect.Type) bool {
		fields = append(fields, path)
		return known[path]
	}}.write(k.spec, "")
	for _, spec := range specs {
		present := map[string]bool{}
		notePaths(spec, "", present)
		maps.Copy(set, present)
		for _, path := range fields {
			leftOut[path] = leftOut[path] || !present[path] && present[path[:strings.LastIndex(path, "/")]]
		}
	}
	lacked := slices.DeleteFunc(slices.Clone(fields), func(path string) bool { return known[path] })
	t.Logf("%s: %d fields; the server lacks %d", k.kind, len(fields), len(lacked))
	if len(lacked) > len(fields)/10 {
		t.Errorf("%s: the server seems to lack too many fields: %q", k.kind, lacked)
	}
	for _, path := range fields {
		if known[path] && (!set[path] || !leftOut[path]) {
			t.Errorf("%s %s: set %t, left out %t; want both", k.kind, path, set[path], leftOut[path])
		}
	}
}

// notePaths notes every path in value. A list's items have the list's path.
func notePaths(value any, path string, paths map[string]bool) {
	paths[path] = true
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			notePaths(child, path+"/"+key, paths)
		}
	case []any:
		for _, child := range value {
			notePaths(child, path, paths)
		}
	}
}

// A specWriter makes JSON values of API types.
type specWriter struct {
	choose func(path string, t reflect.Type) bool // whether a field is present
	zero   bool                                   // scalars get their zero values
	random *rand.Rand                             // if set, strings vary
}

func isSpecLeaf(t reflect.Type) bool {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	return t.Kind() != reflect.Struct || reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
}

func (w specWriter) write(t reflect.Type, path string) any {
	switch {
	case t.Kind() == reflect.Pointer:
		return w.write(t.Elem(), path)
	case t.Kind() == reflect.Slice:
		return []any{w.write(t.Elem(), path)}
	case t.Kind() == reflect.Map:
		// Not cpu or memory: servers before 1.37 default a Pod's own resources from those.
		return map[string]any{"example.com/" + path[strings.LastIndex(path, "/")+1:]: w.write(t.Elem(), path)}
	case !isSpecLeaf(t):
		object := map[string]any{}
		w.writeFields(object, t, path)
		return object
	case w.zero:
		return reflect.Zero(t).Interface()
	}
	return w.scalar(t)
}

func (w specWriter) writeFields(object map[string]any, t reflect.Type, path string) {
	for field := range t.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name == "" {
			w.writeFields(object, field.Type, path)
		} else if w.choose(path+"/"+name, field.Type) {
			object[name] = w.write(field.Type, path+"/"+name)
		}
	}
}

func (w specWriter) scalar(t reflect.Type) any {
	switch t {
	case reflect.TypeFor[resource.Quantity]():
		return "1.0001"
	case reflect.TypeFor[intstr.IntOrString]():
		return "7%"
	case reflect.TypeFor[metav1.Time]():
		return "2020-01-02T03:04:05+01:00"
	case reflect.TypeFor[metav1.FieldsV1]():
		return map[string]any{"f:spec": map[string]any{}}
	}
	switch {
	case t.Kind() == reflect.Bool:
		return true
	case t.Kind() != reflect.String:
		return 7
	case w.random == nil:
		return "x"
	}
	// These decide a pull policy or an update strategy.
	words := []string{"app", "app:1", "app:latest", "app@sha256:" + strings.Repeat("0", 64), "RollingUpdate", "RollingUpdate"}
	return words[w.random.IntN(len(words))]
}

// versionDefaults ignores the defaults that only servers after 1.34 have.
func versionDefaults(serverMinor int) cmp.Option {
	var suffixes []string
	if serverMinor > 34 {
		suffixes = []string{"/image/pullPolicy", "/spec/serviceAccount", "/spec/serviceAccountName", "/rollingUpdate/maxUnavailable"}
	}
	return cmp.FilterPath(func(steps cmp.Path) bool {
		if _, ok := steps.Last().(cmp.MapIndex); !ok {
			return false
		}
		path := ""
		for _, step := range steps {
			if index, ok := step.(cmp.MapIndex); ok {
				path += "/" + index.Key().String()
			}
		}
		return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(path, suffix) })
	}, cmp.Ignore())
}
