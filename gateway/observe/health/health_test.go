package health_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	regv1 "k8s.io/api/admissionregistration/v1"

	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/gateway/dispatch/upstream"
	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/gateway/observe/health"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
	"github.com/usher-gateway/usher/routing"
)

// replica has the plugin "p", and a pool whose findings the test sets.
type replica struct {
	*health.Monitor
	table     *routing.Table
	open      *review.CallError
	recovered time.Time
	test      upstream.Test
	tested    bool
}

func newReplica(leads bool) *replica {
	r := &replica{test: upstream.Test{Began: time.Now()}}
	r.define()
	r.Monitor = health.NewMonitor(func() *routing.Table { return r.table }, r, func() bool { return leads })
	return r
}

func (r *replica) define(edits ...func(*api.Spec)) {
	object := plugintest.Plugin("p", api.Validating, regv1.WebhookClientConfig{URL: new("https://plugin.test")}, edits...)
	r.table = routing.NewTable(routing.Environment{}, []*routing.Plugin{routing.NewCompiler(true).Compile(object, api.FromFile)})
}

func (r *replica) Open(*routing.Plugin) *review.CallError { return r.open }
func (r *replica) Recovered(*routing.Plugin) time.Time    { return r.recovered }

func (r *replica) Test(*routing.Plugin, time.Time) upstream.Test {
	r.tested = true
	return r.test
}

func (r *replica) record(outcome decision.Outcome, cause review.Cause, object string) *decision.Record {
	namespace, name, _ := strings.Cut(object, "/")
	return &decision.Record{Time: time.Now(), Namespace: namespace, Resource: "pods", Name: name, Calls: []*decision.Call{{
		Plugin: "p", URL: r.table.Plugin("p").Location, Duration: time.Millisecond,
		Outcome: outcome, Cause: cause, Detail: "in usher's words", Message: "in the plugin's words",
	}}}
}

// play takes steps such as "allowed:shop/web", "http_status:shop/web*3", a pause like "5m", or what the pool finds.
func (r *replica) play(steps string) {
	for step := range strings.FieldsSeq(steps) {
		step, count, _ := strings.Cut(step, "*")
		times := 1
		_, _ = fmt.Sscan(count, &times)
		what, object, _ := strings.Cut(step, ":")
		pause, _ := time.ParseDuration(step)
		for range times {
			time.Sleep(pause + 10*time.Millisecond)
			switch what {
			case "connects":
				r.test = upstream.Test{Began: time.Now()}
			case "refuses":
				r.test = upstream.Test{Began: time.Now(), Err: review.Errorf(review.Unreachable, "refused")}
			case "opens":
				r.open = review.Errorf(review.Timeout, "no answer")
			case "closes":
				r.open, r.recovered = nil, time.Now()
			case "warns":
				r.define(func(s *api.Spec) { s.Mode = api.Warn })
			case "waits":
				r.define(plugintest.Timeout(29))
			case "allowed", "denied", "discarded", "abandoned":
				r.Observe(r.record(decision.Outcome(what), "", object))
			default:
				if pause == 0 {
					r.Observe(r.record(decision.Failed, review.Cause(what), object))
				}
			}
		}
	}
}

func (r *replica) state() string {
	problem, known := r.Health(r.table.Plugin("p"))
	switch {
	case problem != nil && strings.Contains(problem.Error(), "plugin's words"):
		return "leaking"
	case problem != nil:
		return string(problem.Cause)
	case known:
		return "healthy"
	}
	return "unknown"
}

func (r *replica) hears(t *testing.T, other *replica) {
	t.Helper()
	var report health.Report
	data, _ := json.Marshal(other.Report())
	if err := json.Unmarshal(data, &report); err != nil {
		t.Fatal(err)
	}
	r.Learn([]health.Report{report})
}

func TestWhatHealthMeans(t *testing.T) {
	const broken = "allowed:a/x http_status:a/y http_status:b/y http_status:a/z "
	for name, tc := range map[string]struct{ steps, want string }{
		"no calls, and it connects":     {"", "healthy"},
		"no calls, and it does not":     {"refuses", "unreachable"},
		"every call so far fails":       {"http_status:a/x", "http_status"},
		"it breaks":                     {broken, "http_status"},
		"it breaks for its only user":   {"allowed:a/x http_status:a/x*3", "http_status"},
		"two failures are not enough":   {"allowed:a/x http_status:a/y http_status:b/y", "healthy"},
		"a denial is a success":         {broken + "denied:a/x", "healthy"},
		"time is no evidence":           {broken + "24h connects", "http_status"},
		"unused calls are no success":   {broken + "discarded:a/x abandoned:a/x", "http_status"},
		"dropped calls are no failure":  {"deadline:a/x*5 overloaded:b/x*5 internal:c/x*5", "healthy"},
		"one odd object":                {"allowed:a/x bad_patch:a/odd*100", "healthy"},
		"the Pods of one odd workload":  {"allowed:a/x bad_patch:a/odd-x7k2p bad_patch:a/odd-9qq4z bad_patch:a/odd-m3m3m", "healthy"},
		"one odd tenant":                {"allowed:b/x allowed:a/x bad_patch:a/y*9 bad_patch:a/z", "healthy"},
		"an odd tenant, and then quiet": {"allowed:b/x bad_patch:a/y*9 24h", "healthy"},
		"nothing else for a long time":  {"allowed:b/x bad_patch:a/y*2 6m bad_patch:a/y", "bad_patch"},
		"every other call fails":        {strings.Repeat("hung_up:a/x allowed:a/x hung_up:b/x allowed:b/x ", 4), "hung_up"},
		"and then no longer":            {strings.Repeat("hung_up:a/x allowed:a/x hung_up:b/x allowed:b/x ", 4) + "10s", "healthy"},
		"an older test is no evidence":  {"unreachable:a/x", "unreachable"},
		"it connects again":             {"unreachable:a/x*3 connects", "healthy"},
		"calls outweigh a test":         {"allowed:a/x refuses", "healthy"},
		"unless they are old":           {"allowed:a/x 10s refuses", "unreachable"},
		"an open breaker":               {"allowed:a/x opens", "timeout"},
		"it hangs, and connects":        {"timeout:a/x*3 connects", "timeout"},
		"a probe is answered again":     {"timeout:a/x*3 opens circuit_open:a/x closes", "healthy"},
		"an edit that mends nothing":    {broken + "warns", "http_status"},
		"an edit that may mend it":      {"timeout:a/x*3 waits", "healthy"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newReplica(true)
				r.play(tc.steps)
				if got := r.state(); got != tc.want {
					t.Errorf("it is %s, want %s", got, tc.want)
				}
			})
		})
	}
}

func TestReplicasAgree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leader, follower := newReplica(true), newReplica(false)
		agree := func(want string) {
			t.Helper()
			follower.hears(t, leader)
			leader.hears(t, follower)
			follower.hears(t, leader)
			if leader.state() != want || follower.state() != want {
				t.Fatalf("the leader says %s and the follower %s, want %s", leader.state(), follower.state(), want)
			}
		}
		leader.play("refuses")
		agree("unreachable")
		leader.play("connects allowed:a/x http_status:a/y")
		follower.play("http_status:b/y")
		agree("healthy")
		follower.play("http_status:b/y")
		agree("http_status")
		if follower.tested {
			t.Error("the follower has made test connections of its own")
		}
		follower = newReplica(false)
		agree("http_status")
		follower.play("denied:a/x")
		agree("healthy")
		follower.play("opens")
		agree("timeout")
	})
}

func BenchmarkObserve(b *testing.B) {
	r := newReplica(true)
	records := []*decision.Record{r.record(decision.Allowed, "", "a/x"), r.record(decision.Allowed, "", "b/x")}
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		records[i%2].Time = records[i%2].Time.Add(time.Second)
		r.Observe(records[i%2])
	}
}
