// Package rig runs real components on loopback, for the end-to-end tests and
// the benchmark: etcd, kube-apiserver and usher itself.
package rig

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// stopTimeout is how long a process may take to exit after a signal.
const stopTimeout = time.Minute

// Tool returns the path of a program. It looks in $KUBEBUILDER_ASSETS, then in
// the folder where "make tools" installs programs, and then in $PATH.
func Tool(name string) (string, error) {
	cache, _ := cacheDir()
	for _, dir := range []string{os.Getenv("KUBEBUILDER_ASSETS"), filepath.Join(cache, "tools", "bin")} {
		if path, err := exec.LookPath(filepath.Join(dir, name)); dir != "" && err == nil {
			return path, nil
		}
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%w; run \"make tools\", or set KUBEBUILDER_ASSETS", err)
	}
	return path, nil
}

// FreeAddress takes its ports in turn, because a caller may bind one seconds later, or want it to stay dead.
var (
	firstPort  = rand.Int64N(portCount) //nolint:gosec // Any port will do.
	portsTaken atomic.Int64
)

const lowestPort, portCount = 10_000, 20_000

// FreeAddress returns a loopback address that nothing listens on. Its port is below the
// ephemeral range, so that no outgoing connection can take it before the caller does.
func FreeAddress() string {
	var err error
	for range 1000 {
		address := fmt.Sprint("127.0.0.1:", lowestPort+(firstPort+portsTaken.Add(1))%portCount)
		var listener net.Listener
		listener, err = new(net.ListenConfig).Listen(context.Background(), "tcp", address)
		if err == nil {
			listener.Close()
			return address
		}
	}
	panic(fmt.Errorf("found no free port on loopback: %w", err))
}

// Process is a program that runs in the background, with its output in a file.
type Process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// Run starts a program. Its log is a new file in dir, and env adds to the environment.
func Run(dir string, env []string, path string, args ...string) (*Process, error) {
	log, err := os.CreateTemp(dir, filepath.Base(path)+"-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.CommandContext(context.Background(), path, args...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.Env = append(os.Environ(), env...)
	p := &Process{cmd: cmd, log: log.Name(), exited: make(chan struct{})}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // Stop returns the exit code.
		close(p.exited)
	}()
	return p, nil
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Memory is the process's resident memory now, and at its peak, in MiB. It needs Linux's /proc, and is 0 without.
func (p *Process) Memory() (now, peak float64) {
	proc, _ := procfs.NewProc(p.PID())
	status, _ := proc.NewStatus()
	return float64(status.VmRSS) / (1 << 20), float64(status.VmHWM) / (1 << 20)
}

// Log is the output so far.
func (p *Process) Log() string {
	data, _ := os.ReadFile(p.log)
	return string(data)
}

// Signal sends a signal, and does not wait.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Stop sends a signal, waits for the process to end, and returns its exit code.
// If the process still runs after a minute, Stop kills it and returns -1.
func (p *Process) Stop(signal syscall.Signal) int {
	for _, next := range []syscall.Signal{signal, syscall.SIGKILL} {
		p.Signal(next)
		select {
		case <-p.exited:
			return p.cmd.ProcessState.ExitCode()
		case <-time.After(stopTimeout):
		}
	}
	return -1
}

// Kill ends the process at once. It may be called on nil, and more than once.
func (p *Process) Kill() {
	if p != nil {
		p.Stop(syscall.SIGKILL)
	}
}

// Await polls until ready returns nil. It fails, with the end of the log, if the process ends or two minutes pass.
func (p *Process) Await(ready func() error) error {
	deadline := time.After(2 * time.Minute)
	for {
		err := ready()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(25 * time.Millisecond):
			continue
		case <-p.exited:
			err = errors.New(p.cmd.ProcessState.String())
		case <-deadline:
		}
		log := p.Log()
		return fmt.Errorf("%s is not ready: %w\n%s", filepath.Base(p.cmd.Path), err, log[max(len(log)-4000, 0):])
	}
}
