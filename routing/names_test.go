package routing_test

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/usher-gateway/usher/routing"
)

func TestOnlyAStarIsSpecialInAPattern(t *testing.T) {
	patterns := []string{"istiod.*", "*", "guar?", "[g]uard", "gu.rd", "uard", "guard"}
	got := routing.Unmatched(patterns, []string{"guard", "istiod.sidecar"})
	if want := []string{"guar?", "[g]uard", "gu.rd", "uard"}; !slices.Equal(got, want) {
		t.Errorf("unmatched are %q, want %q", got, want)
	}
}

func TestAPatternFitsAsItsRegularExpressionDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(letters string) (word string) {
		for range random.IntN(7) {
			word += string(letters[random.IntN(len(letters))])
		}
		return word
	}
	for range 5000 {
		pattern, text := word("ab*"), word("aabb*")
		want := regexp.MustCompile("^" + strings.ReplaceAll(pattern, "*", ".*") + "$").MatchString(text)
		if routing.Fits(pattern, text) != want {
			t.Fatalf("%q and %q: want %v", pattern, text, want)
		}
	}
}

func TestAnUnknownNameComesWithThoseThatMayBeMeant(t *testing.T) {
	for _, c := range []struct{ given, known, want string }{
		{"sidecar", "istiod.sidecar guard osm.sidecar", `"sidecar"; did you mean istiod.sidecar or osm.sidecar?`},
		{"guards", "stamp guard guard", `"guards"; did you mean guard?`},
		{"x", "stamp guard", `"x"; the names are guard, stamp`},
		{"x", "a b c d e f g h i j", `"x"; the names are a, b, c, d, e, f, g, h and 2 more`},
		{"x\n", "", `"x\n"`},
	} {
		if got := routing.NoSuchPlugin(c.given, strings.Fields(c.known)); got != "no mutator or validator is named "+c.want {
			t.Errorf("%q among %s: %s", c.given, c.known, got)
		}
	}
}
