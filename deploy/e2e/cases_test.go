//go:build e2e

package e2e

import (
	"fmt"
	"log/slog"
	"maps"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/usher-gateway/usher/gateway/admin/cases"
	"github.com/usher-gateway/usher/gateway/admin/explain"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/examples"
	"github.com/usher-gateway/usher/plugins/manifest"
	"github.com/usher-gateway/usher/plugins/plugintest"
)

const examplesFolder = "../../plugins/examples"

// The apiserver calls the example plugins natively. It must call the same ones as usher test, and do what the cases expect.
func TestExampleCasesHoldInTheAPIServer(t *testing.T) {
	t.Parallel()
	c, s := newBareCluster(t, "--allow-privileged"), plugintest.NewServer(t)
	c.namespace("shop-prod", nil)
	all, err := cases.Load(examplesFolder + "/cases")
	ok(t, err)
	plugins, err := cases.ReadPlugins(documentsOf(t, examplesFolder+"/plugins.yaml"))
	ok(t, err)
	var natives []*api.AdmissionPlugin
	for _, p := range plugins {
		native := p.Object.DeepCopy()
		native.Spec.ClientConfig = s.Handle(p.Name, examples.Handler())
		natives = append(natives, native)
	}
	options := cases.Options{Addresses: []string{"*=" + s.URL}, CA: natives[0].Spec.ClientConfig.CABundle}
	runner, err := cases.NewRunner(plugins, options, slog.New(slog.DiscardHandler))
	ok(t, err)
	defer runner.Close()

	// The objects of updates and deletions are stored under their cases' numbers, before any plugin can refuse them.
	for i, one := range all {
		if request := one.Request; request.Options.Operation != explain.Create {
			c.put(numbered(t, slices.Concat(request.Old, request.Objects)[0], i))
		}
	}
	ok(t, c.SetNative(t.Context(), natives...))

	for i, one := range all {
		result := runner.Run(t.Context(), one)
		s.Drain()
		final, refusal := c.dryRunCase(one.Request.Options.Operation, numbered(t, one.Request.Objects[0], i))
		if called := slices.Sorted(maps.Keys(s.Drain())); result.Outcome != cases.Passed || !slices.Equal(called, result.Called) {
			t.Errorf("%s: the apiserver calls %v, and usher test gives %+v", one.Name, called, result)
		}
		written := documentsOf(t, one.File())
		own := written[slices.IndexFunc(written, func(d manifest.Document) bool { return d.Position("") == one.Position() })]
		expect := gjson.GetBytes(own.JSON, "expect")
		if deniedBy := expect.Get("deniedBy"); deniedBy.Exists() != (refusal != nil) || refusal != nil && !isOneOf(refusal, deniedBy) {
			t.Errorf("%s: expects the denials %s, and the apiserver says: %v", one.Name, deniedBy, refusal)
			continue
		}
		expected := one.Request.Objects[0]
		if file := expect.Get("object").Str; file != "" {
			expected = documentsOf(t, filepath.Join(filepath.Dir(one.File()), file))[0]
		} else if !expect.Get("unchanged").Bool() {
			continue
		}
		got, err := final.MarshalJSON()
		ok(t, err)
		const mutable = "[metadata.labels,spec.containers.#.name,spec.containers.#.image]"
		if got, want := gjson.GetBytes(got, mutable).Raw, gjson.GetBytes(expected.JSON, mutable).Raw; got != want {
			t.Errorf("%s: expects %s, and the apiserver gives %s", one.Name, want, got)
		}
	}
}

// isOneOf reports whether a refusal is one of the denials. The apiserver shows only one.
func isOneOf(refusal error, denials gjson.Result) bool {
	for key, value := range denials.ForEach {
		name, text := key.Str, value.Str
		if denials.IsArray() {
			name, text = value.Str, ""
		}
		if message := refusal.Error(); strings.Contains(message, name+`.native.test" denied`) && strings.Contains(message, text) {
			return true
		}
	}
	return false
}

func documentsOf(t *testing.T, file string) []manifest.Document {
	t.Helper()
	docs, err := manifest.ReadFile(file)
	ok(t, err)
	return docs
}

func numbered(t *testing.T, doc manifest.Document, number int) *unstructured.Unstructured {
	t.Helper()
	object := new(unstructured.Unstructured)
	ok(t, object.UnmarshalJSON(doc.JSON))
	object.SetName(fmt.Sprint(object.GetName(), "-", number))
	if object.GetNamespace() == "" {
		object.SetNamespace(metav1.NamespaceDefault)
	}
	return object
}

func (c *cluster) dryRunCase(operation explain.Operation, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	resource, dryRun := c.Resource(object.GetAPIVersion(), object.GetKind(), object.GetNamespace()), []string{metav1.DryRunAll}
	switch operation {
	case explain.Create:
		return resource.Create(c.t.Context(), object, metav1.CreateOptions{DryRun: dryRun})
	case explain.Update:
		// A patch keeps what the apiserver has added to the stored object.
		patch, err := object.MarshalJSON()
		ok(c.t, err)
		return resource.Patch(c.t.Context(), object.GetName(), types.StrategicMergePatchType, patch, metav1.PatchOptions{DryRun: dryRun})
	default:
		return nil, resource.Delete(c.t.Context(), object.GetName(), metav1.DeleteOptions{DryRun: dryRun})
	}
}

func TestThePagesOnTestCases(t *testing.T) {
	t.Parallel()
	g := openGuide(t)
	g.startPython()
	g.follow("Test it")

	s := httptest.NewServer(examples.Handler())
	defer s.Close()
	read := func(folder, file string) string {
		text, err := os.ReadFile(filepath.Join(folder, file))
		ok(t, err)
		return string(text)
	}
	g.page = strings.ReplaceAll(read("../../docs", "test-cases.md"), "http://127.0.0.1:8080", s.URL)
	ok(t, os.CopyFS(filepath.Join(g.dir, "plugins/examples"), os.DirFS(examplesFolder)))
	g.follow("Test cases")
	g.follow("Recording")

	contains(t, read(g.dir, "report.xml"), `tests="7" failures="0" errors="0"`)
	if recorded := read(g.dir, "plugins/examples/cases/expected/pod.yaml"); recorded != read(examplesFolder, "cases/expected/pod.yaml") {
		t.Errorf("the example is not what is recorded:\n%s", recorded)
	}
	shown := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(g.page)
	contains(t, read(examplesFolder, "cases/validators.yaml"), shown[1])
}
