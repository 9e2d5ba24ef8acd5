package patch_test

import (
	"hash/maphash"
	"testing"

	"github.com/usher-gateway/usher/gateway/dispatch/patch"
)

func TestDigestCoversThePatternsOnly(t *testing.T) {
	seed := maphash.MakeSeed()
	for _, c := range []struct {
		a, b     string
		patterns []string
		equal    bool
	}{
		{`{"a":1}`, `{"a":2}`, nil, true},
		{`{"a":1}`, `{"a":2}`, []string{""}, false},
		{`{"a":1,"b":1,"c":2}`, `{"c":2,"b":2,"a":1}`, []string{"/a", "/c", "/d/e"}, true},
		{`{"a":1,"b":2}`, `{"a":2,"b":1}`, []string{"/a", "/b"}, false},
		{`{"a":null}`, `{}`, []string{"/a"}, false},
		{`{"a":{"c":1}}`, `{}`, []string{"/a/b"}, true},
		{`[{"e":1}]`, `[{"e":1,"f":1},{"f":2}]`, []string{"/*/e"}, true},
		{`[{"e":1},{}]`, `[{},{"e":1}]`, []string{"/*/e"}, false},
		{`[1,2]`, `[3,2]`, []string{"/1"}, true},
		{`[1,2]`, `[1,3]`, []string{"/1"}, false},
		{`{"a/b":1}`, `{"a/b":2}`, []string{"/a~1b"}, false},
	} {
		a, b := patch.Digest(seed, []byte(c.a), c.patterns...), patch.Digest(seed, []byte(c.b), c.patterns...)
		if (a == b) != c.equal {
			t.Errorf("the digests of %s and %s at %q: equal is %t", c.a, c.b, c.patterns, a == b)
		}
	}
}
