package patch_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/usher-gateway/usher/gateway/dispatch/patch"
)

const addLabel = `[{"op":"add","path":"/metadata/labels/team","value":"payments"}]`

// pods returns a Pod of 10 kB, and the same with a patch applied.
func pods(b *testing.B, raw string) (before, after []byte) {
	b.Helper()
	var env, containers []string
	for i := range 40 {
		env = append(env, fmt.Sprintf(`{"name":"SETTING_%d","value":"a value of ordinary length"}`, i))
	}
	for i := range 4 {
		containers = append(containers, fmt.Sprintf(`{"name":"c%d","image":"example.com/app:1","env":[%s],"resources":{"limits":{"cpu":"1"}}}`, i, strings.Join(env, ",")))
	}
	doc := `{"kind":"Pod","apiVersion":"v1","metadata":{"name":"web","namespace":"shop","labels":{"app":"web"}},` +
		`"spec":{"containers":[` + strings.Join(containers, ",") + `],"restartPolicy":"Always"},"status":{}}`
	after, err := apply(b, doc, raw)
	if err != nil {
		b.Fatal(err)
	}
	b.SetBytes(int64(len(doc)))
	b.ReportAllocs()
	return []byte(doc), after
}

func BenchmarkApply(b *testing.B) {
	before, _ := pods(b, addLabel)
	p, err := patch.Decode([]byte(addLabel))
	for b.Loop() && err == nil {
		_, err = p.Apply(b.Context(), before)
	}
	if err != nil {
		b.Fatal(err)
	}
}

func BenchmarkDiff(b *testing.B) {
	for name, raw := range map[string]string{
		"label":   addLabel,
		"sidecar": `[{"op":"add","path":"/spec/containers/0","value":{"name":"proxy"}}]`,
	} {
		b.Run(name, func(b *testing.B) {
			before, after := pods(b, raw)
			for b.Loop() {
				if changes, err := patch.Diff(before, after); len(changes) != 1 {
					b.Fatal(changes, err)
				}
			}
		})
	}
}

func BenchmarkSame(b *testing.B) {
	before, after := pods(b, addLabel)
	for b.Loop() {
		if !patch.Same(before, after, "/spec/containers/*/image", "/metadata/annotations") {
			b.Fatal("not the same")
		}
	}
}

func BenchmarkOutside(b *testing.B) {
	before, after := pods(b, addLabel)
	for b.Loop() {
		if outside := patch.Outside(before, after, []string{"/metadata/labels"}); outside != nil {
			b.Fatal(outside)
		}
	}
}

func BenchmarkMemory(b *testing.B) {
	before, _ := pods(b, addLabel)
	for b.Loop() {
		patch.Memory([]byte(addLabel), before)
	}
}
