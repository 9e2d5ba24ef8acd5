//go:build e2e

package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

var (
	explainSeed      = flag.Uint64("explain.seed", 1, "the seed of the manifests that explain and kubectl are compared on")
	explainManifests = flag.Int("explain.manifests", 50, "how many manifests explain and kubectl are compared on")
)

type fields = map[string]any

// randomObject makes a valid object of a kind. Its labels choose the plugins of explainedPlugins.
func randomObject(d dice, kind, name string) fields {
	some := func(choices fields) fields {
		kept := fields{}
		for _, key := range slices.Sorted(maps.Keys(choices)) {
			if d.oneIn(2) {
				kept[key] = choices[key]
			}
		}
		return kept
	}
	var containers []fields
	for _, i := range d.Perm(3)[:1+d.IntN(2)] {
		container := some(fields{
			"env":       []fields{{"name": pick(d, "A", "B"), "value": "<1>"}, {"name": "C"}},
			"ports":     []fields{{"containerPort": pick(d, 80, 8080)}},
			"resources": pick[any](d, nil, fields{"limits": fields{"cpu": 0.5, "memory": "1024Mi"}}),
		})
		container["name"], container["image"] = fmt.Sprint("c", i), pick(d, "example.invalid/a:1", "example.invalid/a")
		containers = append(containers, container)
	}
	template := fields{"metadata": fields{"labels": fields{"app": name}}, "spec": fields{"containers": containers}}
	target := fields{"apiVersion": "apps/v1", "kind": "Deployment", "name": pick(d, "a", "b")}
	object := map[string]fields{
		"Pod":       {"apiVersion": "v1", "spec": fields{"containers": containers}},
		"ConfigMap": {"apiVersion": "v1", "data": some(fields{"a": "1", "b": pick(d, "x", "y"), "gone": nil})},
		"Secret":    {"apiVersion": "v1", "stringData": some(fields{"a": "1", "b": "2"})},
		"Namespace": {"apiVersion": "v1"},
		"Service":   {"apiVersion": "v1", "spec": fields{"ports": []fields{{"port": pick(d, 80, 443)}}, "type": pick[any](d, nil, "ClusterIP")}},
		"Widget":    {"apiVersion": "example.com/v1", "spec": some(fields{"size": pick(d, 1, 1<<60), "parts": []string{pick(d, "a", "b")}})},
		"Deployment": {"apiVersion": "apps/v1", "spec": fields{
			"replicas": pick[any](d, nil, 2), "selector": fields{"matchLabels": fields{"app": name}}, "template": template,
			"strategy": pick(d, fields{}, fields{"type": "Recreate"}),
		}},
		"HorizontalPodAutoscaler": {"apiVersion": pick(d, "autoscaling/v1", "autoscaling/v2"), "spec": fields{"maxReplicas": pick(d, 3, 30), "scaleTargetRef": target}},
		"CustomResourceDefinition": {"apiVersion": "apiextensions.k8s.io/v1", "spec": fields{
			"group": "example.com", "scope": "Cluster", "names": fields{"kind": "K" + name, "plural": name},
			"versions": []fields{{"name": "v1", "served": false, "storage": true, "schema": fields{"openAPIV3Schema": fields{"type": "object"}}}},
		}},
	}[kind]
	metadata := some(fields{"annotations": some(fields{"note": "a & b"}), "finalizers": []string{pick(d, "example.com/a", "example.com/b")}})
	metadata["name"], metadata["labels"] = name, some(fields{"mutate": "y", "warn": "y", "native": "y", "size": pick(d, "s", "m")})
	if kind == "CustomResourceDefinition" {
		metadata["name"] = name + ".example.com"
	}
	maps.Copy(object, fields{"kind": kind, "metadata": metadata})
	return object
}

// mistakes are what users get wrong, and what the plugins refuse. Some are no mistake in some kinds.
var mistakes = []struct{ path, value string }{
	{"apiVersion", `"app/v1"`}, {"kind", `"Deploymnet"`}, {"kind", `""`}, {"containers", `[]`}, {"spec.image", `"a"`},
	{"data.port", `80`}, {"spec", `[]`}, {"spec.replicas", `-1`}, {"spec.size", `"big"`},
	{"spec.template.spec.containers.0.name", `null`}, {"metadata.annotations.port", `80`}, {"metadata.label", `{}`},
	{"metadata.labels.bad", `"a b"`}, {"metadata.namespace", `"absent"`}, {"metadata.resourceVersion", `"1"`},
	{"metadata.labels.deny", `"y"`}, {"metadata.labels.deny", `"y"`}, {"metadata.labels.break", `"y"`},
	{"metadata.labels.guarded", `"y"`}, {"metadata", `{"generateName":"web-"}`},
}

func (c *cluster) compareExplainWithKubectl(t *testing.T, explain func(stdin string, args ...string) result) {
	d, dir := newDice(*explainSeed, 0), t.TempDir()
	var files []string
	existing := map[string]string{}
	for i := range *explainManifests {
		name := fmt.Sprintf("r%04d", i)
		kind := pick(d, "Pod", "Pod", "Deployment", "Deployment", "Deployment", "ConfigMap", "Secret", "Namespace", "Service", "Widget", "HorizontalPodAutoscaler")
		if i%50 == 0 {
			kind = "CustomResourceDefinition"
		}
		manifest := jsonOf(t, randomObject(d, kind, name))
		if d.oneIn(2) {
			// An object that kubectl create has made has no last-applied annotation.
			existing[pick(d, "apply", "apply", "create")] += manifest
			if !d.oneIn(6) {
				manifest = jsonOf(t, randomObject(d, kind, name))
			}
		}
		if d.oneIn(3) {
			mistake := pick(d, mistakes...)
			manifest, _ = sjson.SetRaw(manifest, mistake.path, mistake.value)
		}
		files = append(files, filepath.Join(dir, name+".json"))
		ok(t, os.WriteFile(files[i], []byte(manifest), 0o600))
	}
	for verb, manifests := range existing {
		if r := c.kubectl(manifests, verb, "-f", "-"); r.stdout == "" { // The plugins refuse some.
			t.Fatal(r.out)
		}
	}

	items := gjson.Get(explain("", "-f", dir, "-o", "json").stdout, "items").Array()
	// kubectl prints objects only if it has no error, so a first run finds out which are allowed.
	verdicts := c.kubectl("", "apply", "--dry-run=server", "-f", dir, "-o", "name")
	again := []string{"apply", "--dry-run=server", "-o", "json"}
	allowed := func(i int) bool { return strings.Contains(verdicts.stdout, fmt.Sprintf("/r%04d", i)) }
	for i, file := range files {
		if allowed(i) {
			again = append(again, "-f", file)
		}
	}
	objects := gjson.Get(c.kubectl("", again...).expect(t, 0).stdout, "items").Array()
	if len(items) != len(files) {
		t.Fatalf("%d explanations of %d manifests", len(items), len(files))
	}

	counts := map[string]int{}
	for i, item := range items {
		message, warned := item.Get("status.message").Str, fmt.Sprintf("mind r%04d", i)
		switch {
		case item.Get("allowed").Bool() != allowed(i):
			t.Fatalf("kubectl's verdict is the opposite of %s\n%s", item, verdicts.out)
		case strings.Contains(item.Get("warnings").Raw, warned) != strings.Contains(verdicts.out, warned):
			t.Errorf("kubectl has other warnings than %s", item)
		case allowed(i):
			if diff := cmp.Diff(comparableObject(objects[0]), comparableObject(item.Get("object"))); diff != "" {
				t.Errorf("%s (-kubectl +explain):\n%s", files[i], diff)
			}
			objects = objects[1:]
			counts[map[bool]string{true: "unchanged", false: item.Get("operation").Str}[item.Get("unchanged").Bool()]]++
		case strings.Contains(verdicts.out, message):
			counts["refused "+item.Get("operation").Str]++
		case strings.HasPrefix(message, "metadata.") || strings.Contains(message, "needs an apiVersion") || strings.Contains(message, "cannot make a patch"):
			counts["refused by the client, in other words"]++
		default:
			t.Errorf("kubectl has another error than %s\n%s", item, verdicts.out)
		}
		// The plugin "sees-all" is called for every request that is allowed.
		told := item.Get(`phases.#.calls|@flatten|#(plugin=="sees-all")#|#`).Int()
		if allowed(i) && !item.Get("unchanged").Bool() && told != 1 {
			t.Fatalf("the story is not that of this dry run: %s", item)
		}
	}
	t.Log(counts)
	if min(counts["CREATE"], counts["UPDATE"], counts["refused CREATE"], counts["refused UPDATE"]) == 0 {
		t.Errorf("the manifests lack a sort of case: %v", counts)
	}
}

func jsonOf(t *testing.T, value any) string {
	t.Helper()
	data, err := json.Marshal(value)
	ok(t, err)
	return string(data)
}

// comparableObject leaves out what differs between any two dry runs. Its numbers keep their digits.
func comparableObject(object gjson.Result) (value fields) {
	text, _ := sjson.Delete(object.Raw, "metadata.uid")
	text, _ = sjson.Delete(text, "metadata.creationTimestamp")
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&value)
	return value
}
