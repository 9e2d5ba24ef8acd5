package cases

import (
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"strconv"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	yamlnode "go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/usher-gateway/usher/gateway/admin/explain"
	"github.com/usher-gateway/usher/gateway/admin/sample"
	"github.com/usher-gateway/usher/plugins/manifest"
)

type object = map[string]any

// judgeObject compares the final object with the expected one, and may record it.
func (t *trial) judgeObject(record bool) (Outcome, []string) {
	from, heading := source{inline: t.c.Request.Objects[0]}, "the object should be unchanged"
	if t.c.expect.object != nil {
		from, heading = *t.c.expect.object, "the final object is not the expected one"
	}
	if err := explain.Decodable(t.explanation.Object); err != nil {
		return Failed, []string{"a mutator has set what an apiserver would drop or refuse: " + err.Error()}
	}
	final, err := t.comparable(t.explanation.Object)
	if err != nil {
		return Failed, []string{"the final object: " + err.Error()}
	}
	doc, err := from.read()
	var diff string
	if err == nil {
		diff, err = t.differences(doc, final)
	}
	var problem string
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, errNoObject):
		problem = fmt.Sprintf("%s has no expected object yet; --record writes it, if the rest passes", from.file)
	case err != nil:
		return Failed, []string{"the expected object: " + err.Error()}
	case diff == "":
		return Passed, nil
	default:
		problem = fmt.Sprintf("%s\n--- %s\n+++ the final object\n%s", heading, doc.Position(""), clip(diff))
	}
	if !record || t.c.expect.unchanged {
		return Failed, []string{problem}
	}
	if err := t.record(from.file, final); err != nil {
		return Failed, []string{problem, "not recorded: " + err.Error()}
	}
	return Recorded, []string{strings.TrimSpace(from.file + "\n" + clip(diff))}
}

// comparable gives an object its namespace and its defaults, so that an expected one need not spell them out.
// It leaves out what the case ignores.
func (t *trial) comparable(text []byte) (object, error) {
	input := t.c.Request.Objects[0]
	text, err := sample.WithDefaults(schema.FromAPIVersionAndKind(input.APIVersion(), input.Kind()), text)
	if err != nil {
		return nil, err
	}
	var u unstructured.Unstructured
	if err := json.Unmarshal(text, &u.Object); err != nil {
		return nil, err
	}
	if u.GetNamespace() == "" || t.explanation.Namespace == "" {
		u.SetNamespace(t.explanation.Namespace)
	}
	for _, pointer := range t.c.expect.ignored {
		leaveOut(u.Object, strings.Split(pointer, "/")[1:])
	}
	return u.Object, nil
}

var unescapeSegment = strings.NewReplacer("~1", "/", "~0", "~")

// leaveOut removes what is at a pointer, and the mappings on the way to it that hold nothing else. An item of a list
// becomes null, so that the later ones keep their places. At the end of a list it goes.
func leaveOut(value any, segments []string) {
	fits := func(key string) bool { return segments[0] == "*" || unescapeSegment.Replace(segments[0]) == key }
	goes := func(child any) bool {
		if len(segments) == 1 {
			return true
		}
		leaveOut(child, segments[1:])
		mapping, isMapping := child.(object)
		return isMapping && len(mapping) == 0
	}
	switch value := value.(type) {
	case object:
		for key, child := range value {
			if fits(key) && goes(child) {
				delete(value, key)
			} else if items, isList := child.([]any); isList {
				for len(items) > 0 && items[len(items)-1] == nil {
					items = items[:len(items)-1]
				}
				value[key] = items
			}
		}
	case []any:
		for i, child := range value {
			if fits(strconv.Itoa(i)) && goes(child) {
				value[i] = nil
			}
		}
	}
}

// differences gives the hunks of a unified diff of two objects in YAML. It is empty if they are equal.
func (t *trial) differences(doc manifest.Document, final object) (string, error) {
	expected, err := t.comparable(doc.JSON)
	if err != nil {
		return "", fmt.Errorf("%s: %w", doc.Position(""), err)
	}
	if input := t.c.Request.Objects[0]; input.APIVersion() == "v1" && input.Kind() == "Secret" {
		final = runtime.DeepCopyJSON(final)
		hideValues(expected, final)
	}
	before, beforeErr := toYAML(expected)
	after, afterErr := toYAML(final)
	if err := errors.Join(beforeErr, afterErr); err != nil || before == after {
		return "", err
	}
	lines := func(text string) []string { return difflib.SplitLines(strings.TrimSuffix(text, "\n")) }
	diff, err := difflib.GetUnifiedDiffString(difflib.UnifiedDiff{A: lines(before), B: lines(after), Context: 3})
	return strings.TrimSuffix(diff, "\n"), err
}

// hideValues keeps the values of a Secret out of the log of a CI job. Those that differ still do.
func hideValues(expected, final object) {
	for _, path := range [][]string{{"data"}, {"metadata", "annotations"}} {
		valuesOf := func(secret object) object {
			found, _, _ := unstructured.NestedFieldNoCopy(secret, path...)
			values, _ := found.(object)
			return values
		}
		secret := func(key string) bool { return len(path) == 1 || key == corev1.LastAppliedConfigAnnotation }
		before, after := valuesOf(expected), valuesOf(final)
		for key, value := range after {
			if !secret(key) {
				continue
			}
			after[key] = "(hidden)"
			if was, had := before[key]; had && !reflect.DeepEqual(was, value) {
				after[key] = "(hidden, and different)"
			}
		}
		for key := range before {
			if secret(key) {
				before[key] = "(hidden)"
			}
		}
	}
}

// toYAML always gives the same text for the same object. It folds no line, so a changed value is a changed line.
func toYAML(o object) (string, error) {
	var text strings.Builder
	encoder := yamlnode.NewEncoder(&text)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	err := errors.Join(encoder.Encode(o), encoder.Close())
	return text.String(), err
}
