//go:build e2e

package e2e

import (
	"context"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	regv1 "k8s.io/api/admissionregistration/v1"

	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/gateway/certs"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/client"
	"github.com/usher-gateway/usher/plugins/plugintest"
)

var fullFaults = flag.Bool("faults.full", false, "run the faults at full length, which takes about 25 minutes")

// chartMemoryMiB is the memory limit in the chart's values.
const chartMemoryMiB = 1024

func length[T any](short, full T) T {
	if *fullFaults {
		return full
	}
	return short
}

func TestFaultRollingRestartRotationAndChanges(t *testing.T) {
	f := newFleet(t)
	tr := f.traffic(4)
	for range length(1, 3) {
		for _, old := range f.live() {
			f.add()
			if code := old.Stop(syscall.SIGTERM); code != 0 {
				t.Errorf("a replica exited with %d", code)
			}
		}
	}
	before := f.publishedCA()
	f.kubectl("", "annotate", "secret/usher-ca", "-n", rig.Namespace, "usher.internal/rotate=now").expect(t, 0)
	changes := length(20, 100)
	for i := range changes { // plugins that come, go, change their entry and change their place
		f.set(f.plugins.Mutator(fmt.Sprint("m", i%3), plugintest.Allow(), func(s *api.Spec) { s.Order, s.Isolate = int32(i%3-1), i%4 == 0 }),
			f.plugins.Validator(fmt.Sprint("v", i/2%2), plugintest.Allow(), plugintest.Timeout(int32(5+i%20))))
	}
	eventually(t, func() error {
		if strings.Contains(f.publishedCA(), before) {
			return errors.New("the old CA is still trusted")
		}
		return nil
	})
	tr.more(max(length(1000, 10_000)-int(tr.sent.Load()), 200))
	t.Logf("%d requests over %d restarts, a CA rotation and %d changes", tr.stop(), 2*length(1, 3), changes)
}

func TestFaultAPluginRolls(t *testing.T) {
	f := newFleet(t)
	service, err := rig.NewBalancer(rig.FreeAddress())
	ok(t, err)
	defer service.Close()
	pair, err := certs.NewIssuer(func() *certs.Authority { return f.CA }, []string{"127.0.0.1"}).Certificate()
	ok(t, err)
	type replica struct {
		*httptest.Server
		calls *atomic.Int64
	}
	start := func() replica {
		calls := new(atomic.Int64)
		s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			calls.Add(1)
			plugintest.Allow().ServeHTTP(w, r)
		}))
		s.TLS, s.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{*pair}}, log.New(io.Discard, "", 0)
		s.StartTLS()
		t.Cleanup(s.Close)
		return replica{s, calls}
	}
	replicas := []replica{start(), start()}
	publish := func() { service.Set(replicas[0].Listener.Addr().String(), replicas[1].Listener.Addr().String()) }
	stop := func(r replica) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		ok(t, r.Config.Shutdown(ctx))
	}
	// Like most webhooks it stops at once on SIGTERM, a moment before its Service knows.
	roll := func(tr *traffic) {
		for range length(6, 40) {
			stop(replicas[0])
			time.Sleep(100 * time.Millisecond)
			replicas = []replica{replicas[1], start()}
			publish()
			tr.more(40)
		}
	}
	publish()
	rolling := plugintest.Plugin("rolling", api.Validating, regv1.WebhookClientConfig{URL: new("https://" + service.Address()), CABundle: f.CA.Cert},
		plugintest.Pure) // A call with side effects is not repeated once it is written.
	f.set(rolling)
	tr := f.traffic(4)
	roll(tr)
	// One replica is new, and nothing has forced a new connection since it came.
	eventually(t, func() error {
		if replicas[1].calls.Load() == 0 {
			return errors.New("the replica that was added last gets no traffic")
		}
		return nil
	})
	behind := tr.stop()
	// Under load, it is chance whether a call needs a new connection while the Service lists a stopped replica.
	// Here it is certain: no old connection survives, and the next new one goes to the stopped replica.
	callStoppedReplica := func() error {
		stop(replicas[0])
		stop(replicas[1])
		replicas = []replica{replicas[1], start()}
		publish()
		_, err := f.tryPod(t.Context(), nil)
		replicas = []replica{replicas[1], start()}
		publish()
		return err
	}
	ok(t, callStoppedReplica())

	f.natively(append(f.standing(), rolling)...)
	tr = f.traffic(4)
	roll(tr)
	sent := tr.end()
	failed := len(tr.take())
	tr.stop()
	if err := callStoppedReplica(); !strings.Contains(fmt.Sprint(err), `failed calling webhook "rolling.native.test"`) {
		t.Errorf("natively nothing failed, so the roll proves nothing: %v", err)
	}
	t.Logf("behind usher, 0 of %d failed; natively, %d of %d", behind, failed, sent)
}

func TestFaultAReplicaIsKilled(t *testing.T) {
	f := newFleet(t)
	tr := f.traffic(4)
	for _, leading := range []bool{false, true} {
		victim := f.replica(leading)
		tr.more(100)
		tr.noneSince(time.Time{})
		victim.Kill()
		f.await(victim, false)
		noticed := time.Now()
		f.set(f.plugins.Validator(fmt.Sprint("after-", leading), plugintest.Allow())) // which takes a leader
		tr.more(100)
		t.Logf("the leader: %t; %d requests failed, all begun before the balancer noticed", leading, tr.noneSince(noticed))
		f.add()
	}
	tr.stop()
}

func TestFaultAnIgnorePluginHangs(t *testing.T) {
	f := newFleet(t)
	flaky := f.plugins.Validator("flaky", plugintest.Allow(), plugintest.Ignore, plugintest.Timeout(1))
	// The apiserver may send an entry's calls to one replica alone, and then only that one's breaker opens.
	breakers := func(want float64) {
		t.Helper()
		eventually(t, func() error {
			var flaky, guard float64
			for _, u := range f.live() {
				flaky = max(flaky, f.gauge(u, `usher_plugin_breaker_open{plugin="flaky"}`))
				guard = max(guard, f.gauge(u, `usher_plugin_breaker_open{plugin="guard"}`))
			}
			if flaky != want || guard != 0 {
				return fmt.Errorf("the breakers are %v and %v, not %v and 0", flaky, guard, want)
			}
			return nil
		})
	}
	f.set(flaky)
	tr := f.traffic(8)
	tr.more(100)
	normal := tr.more(300)
	f.plugins.Handle("flaky", plugintest.Hang())
	hung := time.Now()
	breakers(1)
	opened := time.Since(hung)
	tr.more(16)
	during := tr.more(300)
	f.plugins.Handle("flaky", plugintest.Allow())
	back := time.Now()
	breakers(0)
	closed := time.Since(back)
	tr.stop()

	f.natively(append(f.standing(), f.plugins.Validator("flaky", plugintest.Hang(), plugintest.Ignore, plugintest.Timeout(1)))...)
	tr = f.traffic(8)
	t.Logf("p50 is %s normally and %s with the breakers open (%.2f×), and natively %s; they opened after %s and closed after %s",
		normal, during, during.Seconds()/normal.Seconds(), tr.more(24), opened, closed)
	tr.stop()
}

func TestFaultTheAPIServerRestartsAndAllStartCold(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	d, tr := newDirect(t, f.publishedCA()), f.traffic(2)
	tr.more(50)
	guard := f.pathOf("guard")
	f.APIServer.Kill()
	for _, u := range f.live() {
		eventually(t, func() error {
			if f.gauge(u, `usher_sync_failing{source="cluster"}`) != 1 {
				return errors.New("it has not missed the apiserver")
			}
			return nil
		})
		d.call("POST", u.WebhookURL+guard, directReview(`"bad":"y"`, "")).expect(t, 200, "bad Pods stay out")
		d.call("GET", u.MetricsURL+"/readyz", "").expect(t, 200)
	}
	ok(t, f.StartAPIServer())
	up := time.Now()
	tr.more(50)
	tr.noneSince(up)
	tr.stop()

	nowhere, everything := regv1.WebhookClientConfig{URL: new("https://" + rig.FreeAddress())}, plugintest.Rules(plugintest.Rule("*", "*", "*/*"))
	f.set(plugintest.Plugin("all-mutating", api.Mutating, nowhere, everything), plugintest.Plugin("all-validating", api.Validating, nowhere, everything))
	for _, u := range f.live() {
		u.Kill()
	}
	f.APIServer.Kill()
	var restart sync.WaitGroup
	restart.Go(func() {
		time.Sleep(time.Second) // usher comes first, and has to wait
		if err := f.StartAPIServer(); err != nil {
			t.Error(err)
		}
	})
	f.add()
	restart.Wait()
	contains(t, f.verdictOn(), `plugin "all-mutating": failed`)
	f.set() // it leads, and writes
	contains(t, f.verdictOn()+f.verdictOn("bad"), "allowed", "bad Pods stay out")
}

func TestFaultOverload(t *testing.T) {
	f := newFleet(t)
	f.set(f.plugins.Validator("slow", plugintest.After(500*time.Millisecond, plugintest.Raw(200, `{"response":{"allowed":true}}`)), plugintest.Labelled("slow", "y"),
		func(s *api.Spec) { s.AdmissionReviewVersions = []string{"v1beta1"} }))
	victim, d, tr := f.live()[0], newDirect(t, f.publishedCA()), f.traffic(2)
	validate, mutate := f.pathOf("slow"), f.pathOf("first")
	flood := func(what string, clients int, path, review string) {
		t.Helper()
		var mu sync.Mutex
		var passed, late int
		stop := underLoad(t, clients, func() {
			began := time.Now()
			r := d.call("POST", victim.WebhookURL+path+"?timeout=30s", review)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case strings.Contains(r.stdout, `"allowed":true`):
				passed++
			case time.Since(began) >= 10*time.Second:
				late++ // On a busy machine the plugins miss their timeout, as they would natively.
			default:
				t.Errorf("%s: %.300s", what, r.out)
			}
		})
		time.Sleep(length(4*time.Second, 30*time.Second))
		stop()
		d.CloseIdleConnections()
		over := time.Now()
		d.call("POST", victim.WebhookURL+path, review).expect(t, 200, `"allowed":true`)
		tr.more(50)
		_, peak := victim.Memory()
		if peak > chartMemoryMiB {
			t.Fatalf("%s: %.0f MiB", what, peak)
		}
		t.Logf("%s: %d passed, %d ran out of time, peak %.0f MiB; %d of the cluster's own requests failed meanwhile", what, passed, late, peak, tr.noneSince(over))
	}
	flood("all that apiservers can send", length(600, 1800), validate, directReview(`"slow":"y"`, ""))
	flood("more reviews of 3 MiB than there is room for", length(100, 200), mutate, directReview("", strings.Repeat("x", 3<<20)))

	var slow []net.Conn
	for i := range 1500 {
		conn, err := (&tls.Dialer{Config: d.Transport.(*http.Transport).TLSClientConfig}).DialContext(t.Context(), "tcp", strings.TrimPrefix(victim.WebhookURL, "https://"))
		ok(t, err)
		defer conn.Close()
		fmt.Fprint(conn, "POST "+validate+" HTTP/1.1\r\nHost: usher\r\n", []string{"", "Content-Length: 3000000\r\n\r\n{"}[i%2])
		slow = append(slow, conn)
	}
	d.call("POST", victim.WebhookURL+mutate, directReview("", strings.Repeat("x", 3<<20))).expect(t, 200, `"allowed":true`)
	for i, conn := range slow {
		if i%2 == 0 && !*fullFaults {
			continue // A head may take two minutes, so only the long form waits for those.
		}
		ok(t, conn.SetReadDeadline(time.Now().Add(3*time.Minute)))
		if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal("a slow client is never hung up on")
		}
	}
	tr.stop()
}

// The data folder is a file system of 64 kB, in a mount namespace of usher's own.
func TestFaultAFullDiskAndADamagedFolder(t *testing.T) {
	t.Parallel()
	f := &fleet{cluster: newBareCluster(t), plugins: plugintest.NewServer(t)}
	config, dir := write(t, "p.yaml", []byte(toYAML(t, f.standing()...))), t.TempDir()
	wrapper := write(t, "usher", fmt.Appendf(nil, "#!/bin/sh\nexec unshare -rm sh -c 'mount -t tmpfs -o size=64k none %s && exec %s \"$@\"' sh \"$@\"\n", dir, binary))
	ok(t, os.Chmod(wrapper, 0o700))
	u, err := rig.StartUsher(wrapper, t.TempDir(), nil, "--config", config, "--data-dir", dir)
	ok(t, err)
	defer u.Kill()
	inside := fmt.Sprintf("/proc/%d/root%s", u.PID(), dir)
	f.kubectl(f.tool("usher", "", "render", "-f", config, "--advertise-url", u.WebhookURL, "--ca-file", inside+"/ca.crt").stdout, "apply", "-f", "-").expect(t, 0)
	ok(t, f.Barrier(t.Context()))
	tr := f.traffic(2)

	admin, err := client.FromDataDir(u.AdminURL, inside)
	ok(t, err)
	register := func(name string, edits ...func(*api.Spec)) error {
		_, _, err := admin.Register(t.Context(), f.plugins.Validator(name, plugintest.Allow(), edits...), client.Options{})
		return err
	}
	acknowledged := 0
	for ; acknowledged < 100 && err == nil; acknowledged++ {
		err = register(fmt.Sprint("p", acknowledged))
	}
	contains(t, fmt.Sprint(err), "write to the data folder", "no space left on device")
	contains(t, fmt.Sprint(register("p0", plugintest.Ignore)), "no space left on device")
	tr.more(50)
	tr.stop()
	live := f.tool("usher", "", "plugin", "list", "-o", "json", "--server", u.AdminURL, "--data-dir", inside).expect(t, 0)

	copied := filepath.Join(t.TempDir(), "data")
	ok(t, os.CopyFS(copied, os.DirFS(inside)))
	again := startUsher(t, nil, "--config", config, "--data-dir", copied)
	stored := f.tool("usher", "", "plugin", "list", "-o", "json", "--server", again.AdminURL, "--data-dir", copied).expect(t, 0)
	if specs := gjson.Get(live.stdout, "items.#.spec"); specs.Raw != gjson.Get(stored.stdout, "items.#.spec").Raw || len(specs.Array()) != len(f.standing())+acknowledged-1 {
		t.Errorf("after %d registrations, the table has %s\nand the folder %s", acknowledged-1, live.stdout, stored.stdout)
	}
	ok(t, os.Truncate(filepath.Join(copied, "plugins", "p1.json"), 100))
	f.tool("usher", "", "serve", "--data-dir", copied, "--metrics-listen", "0").expect(t, 2, "p1.json: is damaged", "restore the file")
}

func TestFaultSoak(t *testing.T) {
	f := newFleet(t)
	tr, series := f.traffic(4), []string{"go_goroutines", "process_open_fds", "process_resident_memory_bytes"}
	samples := map[string][]float64{}
	for i, end := 0, time.Now().Add(length(20*time.Second, 15*time.Minute)); time.Now().Before(end); i++ {
		// With plugins that come and go, and one that keeps failing.
		f.set(f.plugins.Validator(fmt.Sprint("v", i%20), plugintest.Allow()), f.plugins.Mutator("broken", plugintest.Raw(500, ""), plugintest.Ignore, plugintest.Timeout(int32(1+i%9))))
		time.Sleep(length(500*time.Millisecond, 5*time.Second))
		for _, name := range series {
			total := 0.0
			for _, u := range f.live() {
				total += f.gauge(u, name)
			}
			samples[name] = append(samples[name], total)
		}
	}
	t.Log(tr.stop(), "requests")
	for _, name := range series {
		all := samples[name]
		quarter := func(i int) float64 {
			return slices.Sorted(slices.Values(all[i*len(all)/4 : (i+1)*len(all)/4]))[len(all)/8]
		}
		if t.Logf("%s of both replicas, by quarter: %.0f %.0f %.0f %.0f", name, quarter(0), quarter(1), quarter(2), quarter(3)); quarter(3) > quarter(1)*length(1.5, 1.1) {
			t.Errorf("%s grows", name)
		}
	}
}
