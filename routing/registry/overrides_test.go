package registry_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/registry"
)

func TestReloadsOfOverrides(t *testing.T) {
	override := func(name, more string) string {
		return fmt.Sprintf("---\napiVersion: usher.internal/v1alpha1\nkind: PluginOverride\nmetadata: {name: %s}\n"+
			"spec:\n  plugins: [a]\n  mode: Enforce\n%s", name, more)
	}
	dir := t.TempDir()
	var log strings.Builder
	files := registry.NewFiles(dir, compiler, slog.New(slog.NewTextHandler(&log, nil)))
	files.Overrides = new(routing.Overrides)
	for i, step := range []struct{ file, text, want, err string }{
		{"1.yaml", document("a", 1) + override("x", "") + override("w", ""), "w x", ""},
		{"2.yaml", override("z", ""), "z w x", ""},
		{"2.yaml", override("z", "  namespace: [shop]\n"), "z w x", "2.yaml:8: spec.namespace: Forbidden: unknown field"},
		{"1.yaml", document("a", 1) + override("x", ""), "z x", "2.yaml:8"}, // another file's exception still ends
		{"2.yaml", "", "z x", "2.yaml: is empty"},
		{"2.yaml", override("x", ""), "z x", `2.yaml:4: metadata.name: "x" is already defined at`},
		{"2.yaml", "# none", "x", ""},
		{"2.yaml", override("old", "  expires: 2001-01-01T00:00:00Z\n"), "old x", ""},
	} {
		must(t, os.WriteFile(filepath.Join(dir, step.file), []byte(step.text), 0o600))
		_, err := files.Load()
		var names []string
		for _, o := range files.Overrides.All() {
			names = append(names, o.Name)
		}
		got := strings.Join(names, " ")
		if got != step.want || (err == nil) != (step.err == "") || !strings.Contains(fmt.Sprint(err), step.err) {
			t.Fatalf("step %d: got %q, %v; want %q, %q", i, got, err, step.want, step.err)
		}
	}
	if !strings.Contains(log.String(), "2.yaml:8: spec.expires") || !strings.Contains(log.String(), "is in the past") {
		t.Errorf("the log does not name the expired override:\n%s", &log)
	}
}
