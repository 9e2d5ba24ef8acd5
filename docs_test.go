package usher_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/manifest"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/registry"
)

var (
	link    = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	example = regexp.MustCompile("(?s)```yaml\n(apiVersion: usher.internal/v1alpha1\nkind: (?:AdmissionPlugin|PluginOverride).*?)```")
)

func pages(t *testing.T) map[string]string {
	t.Helper()
	top, _ := filepath.Glob("*.md")
	docs, _ := filepath.Glob("docs/*.md")
	all := map[string]string{}
	for _, path := range slices.Concat(top, docs) {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		all[path] = string(text)
	}
	return all
}

func TestLinksLeadSomewhere(t *testing.T) {
	all := pages(t)
	for path, text := range all {
		if strings.HasPrefix(path, "docs/") && !strings.Contains(all["README.md"], "("+path+")") {
			t.Errorf("the README does not list %s", path)
		}
		for _, found := range link.FindAllStringSubmatch(text, -1) {
			target, anchor := path, found[2]
			if found[1] != "" {
				target = filepath.Join(filepath.Dir(path), found[1])
			}
			_, err := os.Stat(target)
			if err != nil || anchor != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(all[target], -1), func(h []string) bool {
				return strings.NewReplacer(" ", "-", ",", "", "'", "", "`", "").Replace(strings.ToLower(h[1])) == anchor
			}) {
				t.Errorf("%s: %s leads nowhere", path, found[0])
			}
		}
	}
}

func TestTheWorkedExampleShowsThePlan(t *testing.T) {
	rendered, err := exec.CommandContext(t.Context(), "go", "run", "./cmd/usher", "render", "-f", "docs/example.yaml",
		"--kube-version", "1.34").Output()
	if err != nil {
		t.Fatal(err)
	}
	comments := strings.Join(regexp.MustCompile(`(?m)^#.*\n`).FindAllString(string(rendered), -1), "")
	if comments == "" || !strings.Contains(pages(t)["docs/architecture.md"], "\n"+comments+"```") {
		t.Errorf("docs/architecture.md does not show:\n%s", comments)
	}
}

func TestPluginsInTheDocsAreValid(t *testing.T) {
	found := 0
	for path, text := range pages(t) {
		for _, block := range example.FindAllStringSubmatch(text, -1) {
			docs, err := manifest.Parse(path, []byte(block[1]))
			for _, doc := range docs {
				_, faults := registry.Compile(routing.NewCompiler(false), doc, api.FromFile)
				if doc.Kind() == api.OverrideKind {
					_, faults = doc.Override()
				}
				err, found = errors.Join(err, doc.Error(faults)), found+1
			}
			if err != nil {
				t.Error(err)
			}
		}
	}
	if found == 0 {
		t.Error("no page has a plugin")
	}
}
