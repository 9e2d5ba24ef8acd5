package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/usher-gateway/usher/deploy"
	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/gateway/admin/scan/crawl"
	"github.com/usher-gateway/usher/plugins/api"
)

const (
	scanSpeed       = "Scan with no limit, against dry runs by 8 clients"
	scanAtDefault   = "Scan at the default rate, and real requests meanwhile"
	scanAtFullSpeed = "Scan with no limit, and real requests meanwhile"

	storedPods = 5000
	// plantedEvery is how far apart the Pods are that the plugin refuses.
	plantedEvery = 50
	// callsPerPod are a CREATE and an UPDATE.
	callsPerPod = 2
)

// scanRig is a cluster with stored Pods, usher, and one instant validator for scans and real requests alike.
type scanRig struct {
	binary string
	plane  *rig.ControlPlane
	usher  *rig.Usher
	pods   int
	// calls counts the plugin's calls about stored Pods.
	calls atomic.Int64
}

// withScans measures how fast a scan is, and what it costs real requests.
func (b *bench) withScans(ctx context.Context) error {
	if !slices.ContainsFunc([]string{scanSpeed, scanAtDefault, scanAtFullSpeed}, b.only.MatchString) {
		return nil
	}
	dir, err := os.MkdirTemp(b.dir, "scan")
	if err != nil {
		return err
	}
	r := &scanRig{binary: b.usher, pods: max(int(storedPods*b.scale)/plantedEvery, 1) * plantedEvery}
	r.plane, err = rig.StartControlPlane(dir)
	if err != nil {
		return err
	}
	defer r.plane.Stop()
	if err := r.fill(ctx); err != nil {
		return err
	}
	address := rig.FreeAddress()
	r.usher, err = rig.StartUsher(b.usher, dir, nil,
		"--kubeconfig", r.plane.Kubeconfig, "--listen", address, "--advertise-url", "https://"+address)
	if err != nil {
		return err
	}
	defer r.usher.Stop(syscall.SIGINT)
	if err := r.plane.SetPlugins(ctx, b.plugins.plugin(api.Validating, "planted", r.refusePlanted)); err != nil {
		return err
	}
	return errors.Join(
		b.compareScanSpeed(ctx, r),
		b.compareDuringScan(ctx, r, scanAtDefault, crawl.DefaultRate),
		b.compareDuringScan(ctx, r, scanAtFullSpeed, 0),
	)
}

func (r *scanRig) fill(ctx context.Context) error {
	err := errors.Join(r.plane.InstallCRD(ctx, deploy.CRD), createNamespace(ctx, r.plane, "stored", nil))
	if err != nil {
		return err
	}
	return r.plane.StorePods(ctx, r.pods, func(i int) *corev1.Pod {
		pod := podOf(podBytes)
		pod.Namespace, pod.Name = "stored", fmt.Sprint("web-", i)
		if i%plantedEvery == 0 {
			pod.Name = fmt.Sprint("planted-", i)
		}
		return pod
	})
}

func (r *scanRig) refusePlanted(review []byte) string {
	if gjson.GetBytes(review, "request.namespace").Str == "stored" {
		r.calls.Add(1)
	}
	if gjson.GetBytes(review, "request.name").Str[0] == 'p' {
		return `"allowed":false,"status":{"message":"planted"}`
	}
	return allow(review)
}

// scan runs the command once, and checks its report.
func (r *scanRig) scan(ctx context.Context, rate int) error {
	//nolint:gosec // The benchmark has built this binary.
	command := exec.CommandContext(ctx, r.binary, "scan", "-n", "stored", "-o", "json", "--rate", strconv.Itoa(rate),
		"--kubeconfig", r.plane.Kubeconfig, "--server", r.usher.AdminURL)
	out, err := command.Output()
	got := gjson.GetBytes(out, "[summary.complete,summary.objects,groups.#]").Raw
	if want := fmt.Sprintf("[true,%d,%d]", r.pods, r.pods/plantedEvery); got != want {
		return errors.Join(fmt.Errorf("the scan gave %s, not %s", got, want), err)
	}
	return nil
}

// requests is a side that creates Pods as dry runs.
func (r *scanRig) requests(name string) (*side, error) {
	pod, err := json.Marshal(podOf(podBytes / 2)) // The apiserver doubles its size with managedFields.
	create := func(ctx context.Context) error { return tryPod(ctx, r.plane, "default", pod, nil) }
	return &side{name: name, do: create, received: r.calls.Load}, err
}

// compareScanSpeed has as its base what one would do without the command: a dry run for each Pod.
func (b *bench) compareScanSpeed(ctx context.Context, r *scanRig) error {
	if !b.only.MatchString(scanSpeed) {
		return nil
	}
	fmt.Fprintln(os.Stderr, "measuring:", scanSpeed)
	dryRuns, err := r.requests("dry runs")
	if err != nil {
		return err
	}
	scans := &side{name: "scan", do: func(ctx context.Context) error { return r.scan(ctx, 0) }}
	for range b.rounds {
		if err := errors.Join(dryRuns.record(ctx, b.scaled(load{8, 600})), scans.record(ctx, load{1, 1})); err != nil {
			return fmt.Errorf("%s: %w", scanSpeed, err)
		}
		latest := &scans.turns[len(scans.turns)-1]
		latest.elapsed /= time.Duration(r.pods) // Its one request was a scan of all Pods.
	}
	b.report.addScan(scanSpeed, dryRuns, scans, throughputColumn, scans.median(throughput))
	return nil
}

// compareDuringScan has the same requests on both sides, and a scan under way on one.
func (b *bench) compareDuringScan(ctx context.Context, r *scanRig, name string, rate int) error {
	if !b.only.MatchString(name) {
		return nil
	}
	quiet, quietErr := r.requests("no scan")
	during, duringErr := r.requests("during a scan")
	stop := func() error { return nil }
	quiet.prepare = func(context.Context) error { return stop() }
	during.prepare = func(ctx context.Context) error {
		err := stop()
		before := r.calls.Load()
		stop = r.keepScanning(ctx, rate)
		return errors.Join(err, rig.Eventually(ctx, func() error {
			if r.calls.Load() == before {
				return errors.New("the scan has not begun")
			}
			return nil
		}))
	}
	err := errors.Join(quietErr, duringErr)
	if err == nil {
		err = b.alternate(ctx, name, load{1, 600}, quiet, during)
	}
	if err := errors.Join(err, stop()); err != nil {
		return err
	}
	scanned := during.median(func(t turn) float64 { return t.received * throughput(t) / callsPerPod })
	for _, c := range []column{{"mean", "%.2f ms", meanTime}, timeColumn, {"p99", "%.2f ms", p99}} {
		b.report.addScan(name, quiet, during, c, scanned)
	}
	return nil
}

// keepScanning runs one scan after the other, until stop. That gives the error of a scan that went wrong before.
func (r *scanRig) keepScanning(ctx context.Context, rate int) (stop func() error) {
	ctx, cancel := context.WithCancel(ctx)
	var scans errgroup.Group
	scans.Go(func() error {
		for ctx.Err() == nil {
			if err := r.scan(ctx, rate); err != nil && ctx.Err() == nil {
				return err
			}
		}
		return nil
	})
	return func() error {
		cancel()
		return scans.Wait()
	}
}

func (r *report) addScan(name string, base, other *side, c column, scanned float64) {
	row := fmt.Sprintf("| %s | %s | %s | %.0f |", name, c.name, cells(base, other, c.format, c.of), scanned)
	r.scans = append(r.scans, row)
}
