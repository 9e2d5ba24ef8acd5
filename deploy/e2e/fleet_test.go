//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
)

// brokenConnection is the apiserver's error for a call that has crossed with the closing of its connection.
var brokenConnection = regexp.MustCompile(`failed to call webhook: .*(EOF|broken pipe|connection reset|closed idle connection)`)

// fleet is a cluster with two replicas behind a balancer that follows their readiness.
type fleet struct {
	*cluster
	plugins  *plugintest.Server
	balancer *rig.Balancer

	mu       sync.Mutex
	replicas []*rig.Usher
	ready    []string
}

func newFleet(t *testing.T) *fleet {
	t.Helper()
	f := newEmptyFleet(t, newCluster(t))
	f.add()
	f.add()
	f.set()
	return f
}

// newEmptyFleet has a balancer, and no replicas or plugins yet.
func newEmptyFleet(t *testing.T, c *cluster) *fleet {
	t.Helper()
	f := &fleet{cluster: c, plugins: plugintest.NewServer(t)}
	var err error
	f.balancer, err = rig.NewBalancer(rig.FreeAddress())
	ok(t, err)
	t.Cleanup(f.balancer.Close)
	probes := direct{&http.Client{Timeout: 10 * time.Second}, t}
	underLoad(t, 1, func() {
		f.mu.Lock()
		replicas := slices.Clone(f.replicas)
		f.mu.Unlock()
		var ready []string
		for _, u := range replicas {
			if probes.call("GET", u.MetricsURL+"/readyz", "").code == 200 {
				ready = append(ready, strings.TrimPrefix(u.WebhookURL, "https://"))
			}
		}
		f.balancer.Set(ready...)
		f.mu.Lock()
		f.ready = ready
		f.mu.Unlock()
		f.plugins.Drain()
		time.Sleep(50 * time.Millisecond)
	})
	return f
}

// add starts a replica, with the chart's memory setting, and waits until it gets traffic.
func (f *fleet) add() {
	f.t.Helper()
	f.addBinary(binary, f.Kubeconfig)
}

// addBinary is add for any build of usher, with any rights.
func (f *fleet) addBinary(program, kubeconfig string) *rig.Usher {
	f.t.Helper()
	u := startBinary(f.t, program, []string{"GOMEMLIMIT=" + strconv.Itoa(chartMemoryMiB*85/100) + "MiB"},
		"--kubeconfig", kubeconfig, "--advertise-url", "https://"+f.balancer.Address(),
		"--ca-overlap", "2s", "--shutdown-delay", "2s")
	f.mu.Lock()
	f.replicas = append(f.replicas, u)
	f.mu.Unlock()
	f.await(u, true)
	return u
}

// retire stops a replica as the kubelet does, and wants a clean exit.
func (f *fleet) retire(u *rig.Usher) {
	f.t.Helper()
	code := u.Stop(syscall.SIGTERM)
	if code != 0 {
		f.t.Errorf("a replica exited with %d", code)
	}
	f.await(u, false)
}

// forget stops the probes of a replica that has ended. Another may get its ports.
func (f *fleet) forget(u *rig.Usher) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.replicas = slices.DeleteFunc(f.replicas, func(other *rig.Usher) bool { return other == u })
}

func (f *fleet) awaitLeader(u *rig.Usher) {
	f.t.Helper()
	eventually(f.t, func() error {
		if f.gauge(u, "usher_leader") != 1 {
			return fmt.Errorf("%s does not lead", u.WebhookURL)
		}
		return nil
	})
}

func (f *fleet) await(u *rig.Usher, ready bool) {
	f.t.Helper()
	eventually(f.t, func() error {
		f.mu.Lock()
		defer f.mu.Unlock()
		if slices.Contains(f.ready, strings.TrimPrefix(u.WebhookURL, "https://")) != ready {
			return fmt.Errorf("the balancer does not take %s for ready: %t", u.WebhookURL, ready)
		}
		return nil
	})
}

// live are the replicas that get traffic.
func (f *fleet) live() []*rig.Usher {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.replicas), func(u *rig.Usher) bool {
		return !slices.Contains(f.ready, strings.TrimPrefix(u.WebhookURL, "https://"))
	})
}

// replica waits for one that leads, or for one that does not.
func (f *fleet) replica(leading bool) (found *rig.Usher) {
	f.t.Helper()
	eventually(f.t, func() error {
		live := f.live()
		i := slices.IndexFunc(live, func(u *rig.Usher) bool { return f.gauge(u, "usher_leader") == 1 })
		if i < 0 || len(live) != 2 {
			return errors.New("there are no two replicas with a leader")
		}
		if found = live[i]; !leading {
			found = live[1-i]
		}
		return nil
	})
	return found
}

// gauge is the value of one series, or -1.
func (f *fleet) gauge(u *rig.Usher, series string) float64 {
	for line := range strings.Lines(direct{plainClient, f.t}.call("GET", u.MetricsURL+"/metrics", "").stdout) {
		if text, found := strings.CutPrefix(line, series+" "); found {
			value, _ := strconv.ParseFloat(strings.TrimSpace(text), 64)
			return value
		}
	}
	return -1
}

// standing are the plugins that every fault has: two mutators, and the guard that denies Pods labelled bad.
func (f *fleet) standing() []*api.AdmissionPlugin {
	return []*api.AdmissionPlugin{
		f.plugins.Mutator("first", plugintest.Allow(), plugintest.Pure),
		f.plugins.Mutator("stamp", plugintest.Label("stamped", "y"), plugintest.Pure),
		f.plugins.Validator("guard", plugintest.Deny("bad Pods stay out"), plugintest.Labelled("bad", "y")),
	}
}

func (f *fleet) set(more ...*api.AdmissionPlugin) {
	f.t.Helper()
	ok(f.t, f.SetPlugins(f.t.Context(), append(f.standing(), more...)...))
}

// traffic is a steady load through the apiserver. Good Pods are dry runs, and bad ones are for real.
type traffic struct {
	*fleet
	end  func() int64
	sent atomic.Int64

	record   sync.Mutex
	failures []failure
	times    []time.Duration
}

type failure struct {
	began time.Time
	err   error
}

func (f *fleet) traffic(clients int) *traffic {
	tr := &traffic{fleet: f}
	tr.end = underLoad(f.t, clients, func() {
		n, began := tr.sent.Add(1), time.Now()
		err := tr.request(n)
		tr.record.Lock()
		if err != nil && f.t.Context().Err() == nil {
			tr.failures = append(tr.failures, failure{began, err})
		}
		tr.times = append(tr.times, time.Since(began))
		tr.record.Unlock()
		if err != nil {
			time.Sleep(10 * time.Millisecond)
		}
	})
	return tr
}

// request is nil for the right answer. It is not repeated, whatever the answer asks.
func (tr *traffic) request(n int64) error {
	create := tr.Client.CoreV1().RESTClient().Post().Namespace("default").Resource("pods").MaxRetries(0)
	if n%5 == 0 {
		err := create.Body(pod(fmt.Sprint("bad-", n), map[string]string{"bad": "y"})).Do(tr.t.Context()).Error()
		if err == nil || !strings.Contains(err.Error(), "bad Pods stay out") {
			return errors.Join(errors.New("a bad Pod was not denied"), err)
		}
		return nil
	}
	var stored corev1.Pod
	err := create.Param("dryRun", metav1.DryRunAll).Body(pod("good", nil)).Do(tr.t.Context()).Into(&stored)
	if err == nil && stored.Labels["stamped"] != "y" {
		tr.t.Error("a Fail mutator was skipped")
	}
	return err
}

// more waits for so many more requests, and gives their median time. It fails if none ends for a minute.
func (tr *traffic) more(n int) time.Duration {
	tr.t.Helper()
	count := func() int {
		tr.record.Lock()
		defer tr.record.Unlock()
		return len(tr.times)
	}
	from := count()
	for seen := from; seen < from+n; seen = count() {
		eventually(tr.t, func() error {
			if count() == seen {
				return fmt.Errorf("the load has stalled after %d of %d requests", seen-from, n)
			}
			return nil
		})
	}
	tr.record.Lock()
	defer tr.record.Unlock()
	return slices.Sorted(slices.Values(tr.times[from : from+n]))[n/2]
}

// take gives the failures so far, and forgets them.
func (tr *traffic) take() []failure {
	tr.record.Lock()
	defer tr.record.Unlock()
	failures := tr.failures
	tr.failures = nil
	return failures
}

// noneSince fails the test for a failure of a request that began after a time, and counts the others.
func (tr *traffic) noneSince(since time.Time) int {
	tr.t.Helper()
	failures := tr.take()
	if i := slices.IndexFunc(failures, func(f failure) bool { return f.began.After(since) }); i >= 0 {
		tr.t.Errorf("%d failed; one began %s late: %v", len(failures), failures[i].began.Sub(since), failures[i].err)
	}
	return len(failures)
}

// stop ends the load. It wants no failure that has not been taken, and no bad Pod in the cluster.
func (tr *traffic) stop() int64 {
	tr.t.Helper()
	sent := tr.end()
	tr.noneSince(time.Time{})
	stored, err := tr.Client.CoreV1().Pods("default").List(tr.t.Context(), metav1.ListOptions{})
	if err != nil || len(stored.Items) > 0 {
		tr.t.Fatalf("%d bad Pods were stored: %v", len(stored.Items), err)
	}
	return sent
}
