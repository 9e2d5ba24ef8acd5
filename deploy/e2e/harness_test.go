//go:build e2e

// Package e2e tests the usher binary against a real kube-apiserver.
package e2e

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/deploy"
	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/plugins/api"
)

var (
	// binary is the usher under test, and pluginCRD is the CRD that ships with it.
	binary    string
	pluginCRD []byte
	// plainClient is for ports without TLS.
	plainClient = &http.Client{Timeout: rig.RequestTimeout}
)

// commandTimeout is enough for the slowest command, which compiles usher.
const commandTimeout = 20 * time.Minute

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "usher-e2e")
	var version rig.Version
	if err == nil {
		version, err = rig.UnderTest(dir)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(dir)
	binary, pluginCRD = version.Binary, version.CRD
	rig.APIServerEnv = []string{"GOGC=400"} // They trade memory for speed.
	m.Run()
}

// cluster is a control plane of one test's own.
type cluster struct {
	*rig.ControlPlane
	t *testing.T
}

// newCluster starts a control plane that has usher's CRDs and namespace.
func newCluster(t *testing.T, apiserverArgs ...string) *cluster {
	t.Helper()
	c := newBareCluster(t, apiserverArgs...)
	ok(t, c.InstallCRD(t.Context(), pluginCRD))
	ok(t, c.InstallCRD(t.Context(), deploy.AdoptionCRD))
	ok(t, c.InstallCRD(t.Context(), deploy.OverrideCRD))
	return c
}

func newBareCluster(t *testing.T, apiserverArgs ...string) *cluster {
	t.Helper()
	plane, err := rig.StartControlPlane(t.TempDir(), apiserverArgs...)
	ok(t, err)
	t.Cleanup(plane.Stop)
	return &cluster{plane, t}
}

// startUsher starts one replica in cluster mode, which the apiserver reaches by URL.
func (c *cluster) startUsher(args ...string) *rig.Usher {
	c.t.Helper()
	address := rig.FreeAddress()
	return startUsher(c.t, nil, append([]string{"--kubeconfig", c.Kubeconfig, "--listen", address, "--advertise-url", "https://" + address}, args...)...)
}

// startUsher runs usher serve until the test ends, and shows its log if the test fails.
func startUsher(t *testing.T, env []string, args ...string) *rig.Usher {
	t.Helper()
	return startBinary(t, binary, env, args...)
}

// startBinary is startUsher for another build than the one under test.
func startBinary(t *testing.T, program string, env []string, args ...string) *rig.Usher {
	t.Helper()
	u, err := rig.StartUsher(program, t.TempDir(), env, args...)
	ok(t, err)
	t.Cleanup(func() {
		if u.Kill(); t.Failed() {
			log := u.Log()
			t.Logf("the end of usher's log:\n%s", log[max(len(log)-3000, 0):])
		}
	})
	return u
}

// behindUsher makes these the plugins of the running usher, and takes out any native ones.
func (c *cluster) behindUsher(plugins ...*api.AdmissionPlugin) {
	c.t.Helper()
	ok(c.t, c.SetNative(c.t.Context()))
	ok(c.t, c.SetPlugins(c.t.Context(), plugins...))
}

// natively has the apiserver call these plugins itself, and takes out those of the running usher.
func (c *cluster) natively(plugins ...*api.AdmissionPlugin) {
	c.t.Helper()
	ok(c.t, c.SetPlugins(c.t.Context()))
	ok(c.t, c.SetNative(c.t.Context(), plugins...))
}

func (c *cluster) put(object any) {
	c.t.Helper()
	_, err := c.Put(c.t.Context(), object)
	ok(c.t, err)
}

func (c *cluster) namespace(name string, labels map[string]string) {
	c.t.Helper()
	c.put(corev1.Namespace{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}, ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}})
}

// tryPod is the dry run of a Pod's creation in the default namespace.
func (c *cluster) tryPod(ctx context.Context, labels map[string]string) (*corev1.Pod, error) {
	return c.Client.CoreV1().Pods("default").Create(ctx, trailPod("try", "", labels), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}

func pod(name string, labels map[string]string) *corev1.Pod {
	return &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "example.invalid/app:1.0"}}},
	}
}

// result is what a command printed, on both streams, and its exit code.
type result struct {
	out, stdout string
	code        int
}

func run(t *testing.T, env []string, stdin, program string, args ...string) result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), commandTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.WaitDelay = 10 * time.Second // Its children may keep the output open.
	var stdout, stderr bytes.Buffer
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return result{stdout.String() + stderr.String(), stdout.String(), cmd.ProcessState.ExitCode()}
}

// tool runs kubectl, helm or usher as the cluster's administrator.
func (c *cluster) tool(name, stdin string, args ...string) result {
	c.t.Helper()
	program := binary
	if name != "usher" {
		program = tool(c.t, name)
	}
	return c.run(program, stdin, args...)
}

// run runs any program as the cluster's administrator.
func (c *cluster) run(program, stdin string, args ...string) result {
	c.t.Helper()
	env := []string{"KUBECONFIG=" + c.Kubeconfig, "KUBECACHEDIR=" + filepath.Join(c.Dir, "cache")}
	return run(c.t, env, stdin, program, args...)
}

func (c *cluster) kubectl(stdin string, args ...string) result {
	c.t.Helper()
	return c.tool("kubectl", stdin, args...)
}

func tool(t *testing.T, name string) string {
	t.Helper()
	path, err := rig.Tool(name)
	ok(t, err)
	return path
}

// expect fails the test unless the command exited with the code and printed all the texts.
func (r result) expect(t *testing.T, code int, texts ...string) result {
	t.Helper()
	if r.code != code {
		t.Fatalf("exit code %d, want %d:\n%s", r.code, code, r.out)
	}
	contains(t, r.out, texts...)
	return r
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("no %q in:\n%s", part, text)
		}
	}
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, check func() error) {
	t.Helper()
	ok(t, rig.Eventually(t.Context(), check))
}

// write makes a file in a folder of the test's, and gives its path.
func write(t *testing.T, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	ok(t, os.WriteFile(path, content, 0o600))
	return path
}

// underLoad has clients make a call again and again, a million times at most,
// until the test ends or stop is called. stop gives the number of calls.
func underLoad(t *testing.T, clients int, call func()) (stop func() int64) {
	t.Helper()
	var running sync.WaitGroup
	var stopped atomic.Bool
	var calls atomic.Int64
	for range clients {
		running.Go(func() {
			for !stopped.Load() && t.Context().Err() == nil && calls.Load() < 1_000_000 {
				call()
				calls.Add(1)
			}
		})
	}
	t.Cleanup(running.Wait)
	return func() int64 {
		stopped.Store(true)
		running.Wait()
		return calls.Load()
	}
}
