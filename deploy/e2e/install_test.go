//go:build e2e

package e2e

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestTheDemoRunsOutsideTheCheckout(t *testing.T) {
	const module = "github.com/usher-gateway/usher"
	repository, installed := t.TempDir(), t.TempDir()
	commit := run(t, nil, "", "sh", "-ec", `cd ../.. && git ls-files -z | tar --null -T - -cf - | tar -xf - -C "$0"
		cd "$0" && git init -q && git add . && git -c user.name=test -c user.email=test@example.invalid commit -qm copy && git rev-parse HEAD`, repository).expect(t, 0)
	run(t, []string{
		"GOBIN=" + installed, "GOPRIVATE=" + module,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}, "", "go", "install", module+"/cmd/usher@"+strings.TrimSpace(commit.stdout)).expect(t, 0)

	t.Chdir(t.TempDir())
	for _, program := range []string{binary, filepath.Join(installed, "usher")} {
		run(t, nil, "", program, "demo").expect(t, 0, "/metadata/labels/team", "2 plugins refuse it", `"retention"`)
	}
	run(t, nil, "", filepath.Join(installed, "usher"), "version").expect(t, 0, commit.stdout[:12])
}
