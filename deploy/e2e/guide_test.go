//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/deploy/rig"
)

func TestGuideWithoutACluster(t *testing.T) {
	t.Parallel()
	g := openGuide(t)
	data := filepath.Join(g.dir, "data")
	u := startUsher(t, nil, "--data-dir", data)
	g.page = strings.ReplaceAll(g.page, "https://127.0.0.1:8444", u.AdminURL)
	env := []string{"USHER_DATA_DIR=" + data, "USHER_SERVER=" + u.AdminURL}
	g.startPython()
	for _, section := range []string{"Check it", "Test it", "Register it", "Roll it out"} {
		g.follow(section, env...)
	}

	selfregister := filepath.Join(g.dir, "selfregister")
	run(t, nil, "", "go", "build", "-o", selfregister, "../../plugins/examples/selfregister").expect(t, 0)
	g.start("registered created-by", selfregister, "-listen", "127.0.0.1:0", "-server", u.AdminURL, "-data-dir", data)
	g.follow("Register from Go", env...)

	limited := strings.Replace(sampleFile(t, "pod.yaml"), "    image:", "    resources: {limits: {memory: 64Mi}}\n    image:", 1)
	run(t, env, limited, binary, "explain", "-f", "-").expect(t, 0, "memory-limits: allowed")
}

func TestGuideInACluster(t *testing.T) {
	t.Parallel()
	g, c := openGuide(t), newCluster(t)
	c.startUsher()
	admin := "KUBECONFIG=" + c.Kubeconfig
	g.follow("Allow one name", admin)
	g.serveHTTPS(c)

	token, err := c.Client.CoreV1().ServiceAccounts("policy").CreateToken(t.Context(), "memory-limits", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	ok(t, err)
	kubeconfig, err := c.KubeconfigFor(token.Status.Token)
	ok(t, err)
	author := "KUBECONFIG=" + kubeconfig
	eventually(t, func() error {
		if r := g.shell("kubectl auth can-i patch admissionplugins.usher.internal/memory-limits", author); r.code != 0 {
			return errors.New(r.out)
		}
		return nil
	})
	g.follow("Register the resource", author)
	ok(t, c.Barrier(t.Context()))
	g.follow("See it enforced", admin)

	g.shell("sed 's/^  name: memory-limits/  name: other/' cluster.yaml | kubectl apply --server-side -f -", author).expect(t, 1, `"other" is forbidden`)
	g.shell("usher plugin delete memory-limits", author).expect(t, 0, "deleted")
	g.shell("kubectl apply -f cluster.yaml", author).expect(t, 1, "cannot create")
}

func TestGuideToARollout(t *testing.T) {
	t.Parallel()
	g, c := openGuide(t), newCluster(t)
	for _, name := range []string{"policy", "shop", "legacy"} {
		c.namespace(name, nil)
	}
	limited := pod("web", nil)
	limited.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"memory": resource.MustParse("64Mi")}
	c.kubectl(toYAML(t, limited), "create", "-n", "shop", "-f", "-").expect(t, 0)
	c.kubectl(toYAML(t, pod("reports", nil)), "create", "-n", "legacy", "-f", "-").expect(t, 0)
	u := c.startUsher()
	g.serveHTTPS(c)
	g.startPython()

	g.page = g.read("docs/rollout.md")
	for _, section := range []string{
		"The policy", "1. Test", "2. Scan", "3. Shadow", "4. Warn, with a canary", "5. Enforce, with an exception", "If it goes wrong",
	} {
		g.follow(section, "KUBECONFIG="+c.Kubeconfig, "USHER_SERVER="+u.AdminURL)
		ok(t, c.Barrier(t.Context()))
	}
}

// guide is a page of the docs and the reader's folder, with a free port in place of the plugin's.
type guide struct {
	t               *testing.T
	page, dir, port string
}

func openGuide(t *testing.T) *guide {
	t.Helper()
	g := &guide{t: t, dir: t.TempDir()}
	_, g.port, _ = net.SplitHostPort(rig.FreeAddress())
	g.page = g.read("docs/writing-plugins.md")
	for _, path := range []string{"python/plugin.py", "python/plugin.yaml", "samples/pod.yaml"} {
		ok(t, os.WriteFile(filepath.Join(g.dir, filepath.Base(path)), []byte(g.read("plugins/examples/"+path)), 0o600))
	}
	return g
}

func (g *guide) read(path string) string {
	g.t.Helper()
	data, err := os.ReadFile(filepath.Join("../..", path))
	ok(g.t, err)
	return strings.ReplaceAll(string(data), "9444", g.port)
}

// start runs a program until the test ends, and waits until it prints a text.
func (g *guide) start(ready, program string, args ...string) {
	g.t.Helper()
	process, err := rig.Run(g.dir, nil, program, args...)
	ok(g.t, err)
	g.t.Cleanup(process.Kill)
	ok(g.t, process.Await(func() error {
		if !strings.Contains(process.Log(), ready) {
			return errors.New("it has not printed " + ready)
		}
		return nil
	}))
}

func (g *guide) startPython(args ...string) {
	g.t.Helper()
	g.start("serving at", tool(g.t, "python3"), append([]string{filepath.Join(g.dir, "plugin.py")}, args...)...)
}

// serveHTTPS runs the plugin behind its Service. The namespace policy must exist.
func (g *guide) serveHTTPS(c *cluster) {
	g.t.Helper()
	g.follow("Serve HTTPS", "KUBECONFIG="+c.Kubeconfig)
	service, err := c.Client.CoreV1().Services("policy").Get(g.t.Context(), "memory-limits", metav1.GetOptions{})
	ok(g.t, err)
	g.startPython("--host", service.Spec.ClusterIP, "--cert", filepath.Join(g.dir, "tls.crt"), "--key", filepath.Join(g.dir, "tls.key"))
}

func (g *guide) shell(script string, env ...string) result {
	g.t.Helper()
	path := strings.Join([]string{filepath.Dir(binary), filepath.Dir(tool(g.t, "kubectl")), os.Getenv("PATH")}, string(os.PathListSeparator))
	// With no context of the test's own, the developer's is not to be used.
	env = append([]string{"PATH=" + path, "KUBECONFIG=" + os.DevNull, "KUBECACHEDIR=" + filepath.Join(g.dir, "cache"), "USHER_DATA_DIR=", "USHER_SERVER="}, env...)
	return run(g.t, env, "", "sh", "-ec", "cd \"$0\"\n"+script, g.dir)
}

// guideStep is a block of commands, and perhaps one of their output.
var guideStep = regexp.MustCompile("(?s)```sh\n(.*?)```\n(?:```text\n(.*?)```)?")

// follow runs the commands under a heading, but for those that start a server.
// They must print what the page shows, where … is any text, or else succeed.
func (g *guide) follow(heading string, env ...string) {
	g.t.Helper()
	_, section, _ := strings.Cut(g.page, "# "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n##")
	steps := guideStep.FindAllStringSubmatch(section, -1)
	if len(steps) == 0 {
		g.t.Fatalf("the guide has no commands under %q", heading)
	}
	for _, step := range steps {
		script, shown := step[1], step[2]
		if strings.HasSuffix(script, "&\n") {
			continue
		}
		want := regexp.MustCompile("(?s)" + strings.ReplaceAll(regexp.QuoteMeta(shown), "…", ".*"))
		try := func() error {
			if r := g.shell(script, env...); shown == "" && r.code != 0 || !want.MatchString(r.out) {
				return fmt.Errorf("%s\nexits with %d and prints:\n%s\nThe guide shows:\n%s", script, r.code, r.out, shown)
			}
			return nil
		}
		if strings.HasPrefix(script, "usher decisions") {
			eventually(g.t, try) // A shadow call can end after its request.
		} else {
			ok(g.t, try())
		}
	}
}
