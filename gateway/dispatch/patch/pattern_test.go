package patch_test

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-gateway/usher/gateway/dispatch/patch"
)

func TestSame(t *testing.T) {
	for _, c := range []struct {
		a, b     string
		patterns []string
		want     bool
	}{
		{`{"a":1}`, `{"a":2}`, nil, true},
		{`{"a":1}`, `{"a":2}`, []string{""}, false},
		{`{"a":"<","b":[{"c":1,"d":2}]}`, ` {"b":[{"d":2, "c":1}],"\u0061":"\u003c"}`, []string{""}, true},
		{`{"a":1,"b":1}`, `{"a":1,"b":2}`, []string{"/a", "/c/d"}, true},
		{`{"a":1,"b":1}`, `{"a":1,"b":2}`, []string{"/a", "/b"}, false},
		{`{"a":null}`, `{}`, []string{"/a"}, false},
		{`{"a":{}}`, `{}`, []string{"/a/b"}, true},
		{`{"a":1}`, `{"a":1.0}`, []string{"/a"}, false},
		{`[{"e":1}]`, `[{"e":1,"f":1},{"f":2}]`, []string{"/*/e"}, true},
		{`[{"e":1}]`, `[{"e":1},{"e":2}]`, []string{"/*/e"}, false},
		{`{"a.b/c~#|@?":1}`, `{"a.b/c~#|@?":2}`, []string{"/a.b~1c~0#|@?"}, false},
		{`{"a":{"b":1},"ab":1}`, `{"a":{"b":2},"ab":2}`, []string{"/a.b", "/a*", "/a?"}, true},
	} {
		if got := patch.Same([]byte(c.a), []byte(c.b), c.patterns...); got != c.want {
			t.Errorf("Same(%s, %s, %q) = %t", c.a, c.b, c.patterns, got)
		}
	}
}

func TestOutside(t *testing.T) {
	patterns := []string{"/labels/a.io~1team", "/containers/*/env"}
	for _, c := range []struct {
		name, before, after string
		want                []string
	}{
		{"the map comes with its allowed key", `{}`, `{"labels":{"a.io/team":"x"}}`, nil},
		{"the map goes with its allowed key", `{"labels":{"a.io/team":"x"}}`, `{}`, nil},
		{"the map comes with another key", `{}`, `{"labels":{"a.io/team":"x","b/c":"y"}}`, []string{"/labels/b~1c"}},
		{"the map is not a map", `{}`, `{"labels":"x"}`, []string{"/labels"}},
		{"an item changes inside", `{"containers":[{"name":"a"}]}`, `{"containers":[{"env":[1],"name":"a"}]}`, nil},
		{"a new item", `{"containers":[{}]}`, `{"containers":[{},{"name":"b","env":[]}]}`, []string{"/containers/1/name"}},
		{"items swap", `{"containers":[{"name":"a"},{"name":"b"}]}`, `{"containers":[{"name":"b"},{"name":"a"}]}`, []string{"/containers/0/name", "/containers/1/name"}},
		{"null is absent", `{"a":null,"b":{}}`, `{"b":{"c":null},"labels":null}`, nil},
		{"elsewhere", `{"a":{"b":1,"c":"<"}}`, `{"a":{"b":2,"c":"\u003c"},"d":{}}`, []string{"/a/b", "/d"}},
	} {
		if diff := cmp.Diff(c.want, patch.Outside([]byte(c.before), []byte(c.after), patterns)); diff != "" {
			t.Errorf("%s: %s", c.name, diff)
		}
	}
}

var unescape = strings.NewReplacer("~1", "/", "~0", "~").Replace

// overlap reports whether one pattern can name a place at or below the other.
func overlap(a, b string) bool {
	x, y := strings.Split(a, "/"), strings.Split(b, "/")
	for i := range min(len(x), len(y)) {
		if x[i] != "*" && y[i] != "*" && unescape(x[i]) != unescape(y[i]) {
			return false
		}
	}
	return true
}

// matching returns the values of doc at a pattern, the slow and plain way.
func matching(doc any, pattern string) map[string]any {
	found := places(doc)
	maps.DeleteFunc(found, func(pointer string, _ any) bool {
		return !slices.EqualFunc(strings.Split(pattern, "/")[1:], strings.Split(pointer, "/")[1:], func(p, s string) bool {
			return p == "*" || escape(unescape(p)) == s
		})
	})
	return found
}

func checkPointers(t *testing.T, a, b []byte, pattern string) {
	t.Helper()
	same, outside := patch.Same(a, b, pattern), patch.Outside(a, b, []string{pattern})
	if pattern != "" && pattern[0] != '/' {
		return // Validation refuses it.
	}
	if !isDocument(a) || !isDocument(b) || hasDuplicates(t, a) || hasDuplicates(t, b) {
		return
	}
	if want := reflect.DeepEqual(matching(parse(t, a), pattern), matching(parse(t, b), pattern)); same != want {
		t.Fatalf("Same(%s, %s, %q) = %t", a, b, pattern, same)
	}
	inA, inB := places(parse(t, a)), places(parse(t, b))
	for _, pointer := range outside {
		if reflect.DeepEqual(inA[pointer], inB[pointer]) {
			t.Fatalf("%s and %s do not differ at %q", a, b, pointer)
		}
	}
	// Every scalar that differs is either covered or reported.
	allowed := slices.Concat(outside, []string{pattern})
	for _, values := range []map[string]any{inA, inB} {
		for pointer, value := range values {
			scalar := value != nil && reflect.TypeOf(value).Comparable()
			if scalar && !reflect.DeepEqual(inA[pointer], inB[pointer]) &&
				!slices.ContainsFunc(allowed, func(p string) bool { return overlap(p, pointer) }) {
				t.Fatalf("Outside(%s, %s, %q) = %q misses %q", a, b, pattern, outside, pointer)
			}
		}
	}
	if rest := patch.Outside(a, b, allowed); rest != nil {
		t.Fatalf("Outside(%s, %s, %q) = %q", a, b, allowed, rest)
	}
}

func TestPatternsOnRandomDocuments(t *testing.T) {
	g := newGenerator()
	for range 1000 {
		a := g.object(3)
		segments := strings.Split(pick(g, slices.Sorted(maps.Keys(places(a)))...), "/")
		if i := g.IntN(4); i > 0 && i < len(segments) {
			segments[i] = "*"
		}
		checkPointers(t, g.spell(t, a), g.spell(t, g.edited(a)), strings.Join(segments, "/"))
	}
}

func FuzzPointers(f *testing.F) {
	for _, c := range diffCases() {
		f.Add([]byte(c.before), []byte(c.after), "/*/c")
		f.Add([]byte(c.before), []byte(c.after), "/a~1b")
	}
	f.Fuzz(checkPointers)
}
