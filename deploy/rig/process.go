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
	"strconv"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// Tool gives the path of a program: from $KUBEBUILDER_ASSETS, from where
// "make tools" puts it, or else from $PATH.
func Tool(name string) (string, error) {
	cache, _ := os.UserCacheDir()
	for _, dir := range []string{os.Getenv("KUBEBUILDER_ASSETS"), filepath.Join(cache, "usher", "tools", "bin")} {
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

// FreeAddress gives a loopback address that nothing listens on. Its port is
// below the ephemeral range, so no outgoing connection takes it meanwhile.
func FreeAddress() string {
	for {
		address := "127.0.0.1:" + strconv.Itoa(10_000+rand.IntN(20_000)) //nolint:gosec // any port will do
		if listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address); err == nil {
			listener.Close()
			return address
		}
	}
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
	p := &Process{cmd: exec.CommandContext(context.Background(), path, args...), log: log.Name(), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.Env = log, log, append(os.Environ(), env...)
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // Stop gives the result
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

// Stop sends a signal and gives the exit code, once the process has ended.
func (p *Process) Stop(signal syscall.Signal) int {
	p.Signal(signal)
	<-p.exited
	return p.cmd.ProcessState.ExitCode()
}

// Kill ends the process at once. It may be called on nil, and more than once.
func (p *Process) Kill() {
	if p != nil {
		p.Stop(syscall.SIGKILL)
	}
}

// Await polls until ready gives nil. It fails, with the end of the log, if the process ends or two minutes pass.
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
