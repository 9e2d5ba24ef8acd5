//go:build linux

package node

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// These environment variables tell the two inner processes what the outer one has prepared.
const (
	buildsVariable  = "USHER_NODE_BUILDS"
	dirVariable     = "USHER_NODE_DIR"
	cgroupsVariable = "USHER_NODE_CGROUPS"
)

// ScreenshotsVariable names a folder for the pictures that tests take. It is passed on to the node.
const ScreenshotsVariable = "USHER_SCREENSHOTS"

// cleanupTime is kept free before go test's timeout, at which the outer process would end without cleaning up.
const cleanupTime = 30 * time.Second

// interrupted ends when the outer process gets a signal, such as that of Ctrl-C.
var interrupted context.Context

// Main is the TestMain of a package that calls Test. It calls build once, outside of the namespaces, where the network
// is still there. What build puts into dir, the tests find with Built.
func Main(m *testing.M, build func(dir string) error) {
	var err error
	switch {
	case sealed():
		m.Run()
	case os.Getenv(dirVariable) != "" && os.Getpid() == 1:
		err = runInit()
	default:
		err = runOutside(m, build)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// Built returns the path of a file that Main's build has made.
func Built(name string) string { return filepath.Join(os.Getenv(buildsVariable), name) }

func sealed() bool { return os.Getenv(dirVariable) != "" && os.Getppid() == 1 }

func runOutside(m *testing.M, build func(dir string) error) error {
	err := checkMachine()
	if err != nil {
		return fmt.Errorf("this machine cannot run a node:\n%w", err)
	}
	var stop context.CancelFunc
	interrupted, stop = signal.NotifyContext(context.Background(),
		syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGPIPE)
	defer stop()
	dir, err := os.MkdirTemp("", "usher-node-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	err = os.Setenv(buildsVariable, dir)
	if err != nil {
		return err
	}
	_, err = execute(interrupted, nil, "go", "build", "-o", Built("pause"), pausePackage)
	if err != nil {
		return err
	}
	err = build(dir)
	if err != nil {
		return err
	}
	m.Run()
	return nil
}

// Test runs body on a new node, in parallel with other tests. It must be all that a top-level test does.
func Test(t *testing.T, options Options, body func(*Node)) {
	t.Helper()
	if !sealed() {
		t.Parallel()
		runSealed(t)
		return
	}
	began := time.Now()
	n := &Node{dir: os.Getenv(dirVariable)}
	defer n.reportIfFailed(t)
	err := n.start(t.Context(), options)
	if err != nil {
		t.Fatalf("start the node: %v", err)
	}
	t.Logf("the node is ready after %v", time.Since(began).Round(time.Second))
	body(n)
}

// runSealed runs this test again in new namespaces and cgroups, and removes them however it ends.
func runSealed(t *testing.T) {
	dir := t.TempDir()
	groups, err := newCgroups("usher-node-" + rand.Text()[:8])
	defer func() {
		err := groups.remove()
		if err != nil {
			t.Errorf("remove the node's cgroups: %v", err)
		}
	}()
	if err != nil {
		t.Fatal(err)
	}
	ctx := interrupted
	deadline, limited := t.Deadline()
	if limited {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(-cleanupTime))
		defer cancel()
	}
	cmd := exec.CommandContext(ctx, "/proc/self/exe", innerArguments(t)...) //nolint:gosec // this program itself
	cmd.Env = innerEnvironment(dir, groups)
	cmd.Stdout = t.Output()
	cmd.Stderr = cmd.Stdout
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET |
			syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
		Pdeathsig: syscall.SIGKILL,
		Setsid:    true, // Ctrl-C reaches only the outer process.
	}
	cmd.Cancel = func() error {
		defer groups.thaw()
		return cmd.Process.Kill()
	}
	err = cmd.Run()
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		t.Fatalf("the test on the node: %v", err)
	}
}

// innerArguments are this process's own, narrowed to one test. A choice of subtests is kept,
// unless the pattern has alternatives, which could name other tests.
func innerArguments(t *testing.T) []string {
	only := "^" + regexp.QuoteMeta(t.Name()) + "$"
	pattern := flag.Lookup("test.run").Value.String()
	_, subtests, found := strings.Cut(pattern, "/")
	if found && !strings.Contains(pattern, "|") {
		only += "/" + subtests
	}
	return append(slices.Clone(os.Args[1:]), "-test.run="+only, "-test.count=1")
}

// innerEnvironment leaves out what could lead to another cluster, such as a kubeconfig or a proxy.
func innerEnvironment(dir string, groups cgroups) []string {
	cache, _ := os.UserCacheDir() // rig.Tool looks there.
	return []string{
		"HOME=" + dir, "TMPDIR=" + dir, "XDG_CACHE_HOME=" + cache,
		"PATH=" + os.Getenv("PATH"), "KUBEBUILDER_ASSETS=" + os.Getenv("KUBEBUILDER_ASSETS"),
		ScreenshotsVariable + "=" + os.Getenv(ScreenshotsVariable),
		buildsVariable + "=" + os.Getenv(buildsVariable),
		dirVariable + "=" + dir,
		cgroupsVariable + "=" + strings.Join(groups, string(filepath.ListSeparator)),
	}
}
