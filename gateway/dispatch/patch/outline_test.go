package patch_test

import (
	"fmt"
	"math/bits"
	"strings"
	"testing"

	"github.com/usher-gateway/usher/gateway/dispatch/patch"
)

func TestOutlinesDifferOnlyInWhatCounts(t *testing.T) {
	const pod = `{"kind":"Pod","metadata":{"generateName":"a\"\\","labels":{"a":"1","b":"2"}},"spec":{"containers":[{"name":"a"},{"name":"b"}]}}`
	want, identity := patch.NewOutline([]byte(pod), false)
	if identity.GenerateName != `"a\"\\"` || patch.Identify([]byte(pod)) != identity {
		t.Errorf("the identity is %+v", identity)
	}
	for _, tc := range []struct {
		old, new string
		parts    int
	}{
		{`"a":"1","b":"2"`, ` "b" : "2",` + "\n" + `"a":"1" `, 0},
		{`{"name":"a"}`, `{"resources":{},"args":[],"env":null,"name":"a"}`, 0},
		{`"labels"`, `"name":"a1","uid":"1","managedFields":[{"manager":"x"}],"labels"`, 0},
		{`"spec"`, `"status":{"phase":"Pending"},"spec"`, 0},
		{`"a":"1","b":"2"`, `"a":"2","b":"1"`, 1},
		{`"a":"1"`, `"a":1`, 1},
		{`{"name":"a"},{"name":"b"}`, `{"name":"b"},{"name":"a"}`, 1},
		{`"containers"`, `"hostPID":false,"volumes":[{"name":"v"}],"containers"`, 2},
	} {
		got, _ := patch.NewOutline([]byte(strings.Replace(pod, tc.old, tc.new, 1)), false)
		differences := want.Differences(&got)
		if bits.OnesCount16(uint16(differences)) != tc.parts || (differences == 0) != (tc.parts == 0) {
			t.Errorf("%s for %s differs in %b", tc.new, tc.old, differences)
		}
	}
}

func TestEveryByteOfATextCounts(t *testing.T) {
	seen := map[uint64]bool{}
	for length := range 70 {
		for i := range length {
			hash := patch.Hash(strings.Repeat("a", i) + "b" + strings.Repeat("a", length-i-1))
			if seen[hash] {
				t.Fatalf("byte %d of %d does not count", i, length)
			}
			seen[hash] = true
		}
	}
}

// reversedList is the worst case for Edits: a long list in which every item has moved.
func reversedList(count int) (before, after []byte) {
	items := make([]string, 2*count)
	for i := range count {
		items[i] = fmt.Sprintf(`{"name":"n%d","value":"v"}`, i)
		items[2*count-1-i] = items[i]
	}
	return []byte(`{"env":[` + strings.Join(items[:count], ",") + `]}`), []byte(`{"env":[` + strings.Join(items[count:], ",") + `]}`)
}

func TestALongListThatIsTurnedRoundIsOneEdit(t *testing.T) {
	before, after := reversedList(50_000)
	changes, _ := patch.Diff(before, after)
	if edits := patch.Edits(before, after, changes, 64); len(edits) != 1 || edits[0].Op != "move" || edits[0].Path() != "/env" {
		t.Errorf("%d edits", len(edits))
	}
}

func BenchmarkEdits(b *testing.B) {
	for _, count := range []int{1000, 100_000} {
		before, after := reversedList(count)
		changes, _ := patch.Diff(before, after)
		b.Run(fmt.Sprint(count, " items"), func(b *testing.B) {
			b.SetBytes(int64(len(after)))
			for b.Loop() {
				patch.Edits(before, after, changes, 64)
			}
		})
	}
}
