package story

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/usher-gateway/usher/gateway/dispatch/patch"
	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
)

// pair is two replicas that ask each other over loopback.
type pair struct {
	tb      testing.TB
	finders [2]*Finder
	now     time.Time
	count   int
	// shipped counts the bytes of the answers to peers.
	shipped atomic.Int64
	// dead adds a third replica, which never answers.
	dead bool
}

func newPair(tb testing.TB) *pair {
	p := &pair{tb: tb}
	for i := range p.finders {
		peer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			answer, err := p.finders[1-i].Answer(path.Base(r.URL.Path), r.URL.Query())
			if err != nil {
				tb.Error(err)
			}
			_ = json.NewEncoder(w).Encode(answer)
		}))
		tb.Cleanup(peer.Close)
		p.finders[i] = NewFinder(decision.NewStore(), fmt.Sprint("usher-", i), func(ctx context.Context, target string, except ...string) []PeerAnswer {
			request, _ := http.NewRequestWithContext(ctx, http.MethodGet, peer.URL+target, nil)
			answers := []PeerAnswer{{Replica: fmt.Sprint("usher-", 1-i)}}
			response, err := peer.Client().Do(request)
			if answers[0].Err = err; err == nil {
				defer response.Body.Close()
				answers[0].Body, answers[0].Err = io.ReadAll(response.Body)
				p.shipped.Add(int64(len(answers[0].Body)))
			}
			if p.dead && !slices.Contains(except, "dead") {
				<-ctx.Done()
				answers = append(answers, PeerAnswer{Replica: "dead", Err: ctx.Err()})
			}
			return answers
		})
	}
	p.now = time.Now()
	return p
}

// create adds the creation of a Pod with a generateName: a mutating review on one replica, and one with ten validators
// on the other. The edits apply to both.
func (p *pair) create(namespace, prefix string, edits ...func(*decision.Record)) (mutating, validating *decision.Record) {
	p.count++
	object := patch.Outline{Whole: patch.Hash(fmt.Sprint(p.count))}
	for i := range object.Parts {
		object.Parts[i] = uint16(object.Whole >> i)
	}
	records := [2]*decision.Record{}
	for i, phase := range []api.Type{api.Mutating, api.Validating} {
		p.now = p.now.Add(time.Millisecond)
		r := &decision.Record{
			Time: p.now, Duration: 900 * time.Microsecond, Phase: phase, Entry: "policy-0 +9", Operation: "CREATE",
			Kind: "v1 Pod", Resource: "pods", Namespace: namespace, Name: prefix + "*", Result: decision.ResultAllowed,
			UID: fmt.Sprintf("%036d", 2*p.count+i), TraceID: fmt.Sprintf("%032d", 2*p.count+i),
			User: "system:serviceaccount:kube-system:replicaset-controller", Owner: "ReplicaSet/" + strings.TrimSuffix(prefix, "-"),
			Link: decision.Link{Key: patch.Hash(namespace + prefix), In: object, Out: object},
		}
		for n := range 1 + 9*i {
			name := fmt.Sprint(strings.ToLower(string(phase)), "-", n)
			r.Calls = append(r.Calls, &decision.Call{
				Plugin: name, Mode: api.Enforce, URL: "https://" + name + ".policies.svc:443/admit",
				Start: 50 * time.Microsecond, Duration: time.Duration(700_000 + p.count), Outcome: decision.Allowed,
			})
		}
		if phase == api.Validating {
			r.Name = fmt.Sprintf("%s%05d", prefix, p.count)
		}
		for _, edit := range edits {
			edit(r)
		}
		p.finders[(p.count+i)%2].store.Add(r)
		records[i] = r
	}
	return records[0], records[1]
}

func TestAStoryFromBeforeAReplicaWasLostIsIncomplete(t *testing.T) {
	p := newPair(t)
	p.create("shop", "web-")
	lost := p.now.Add(time.Millisecond / 2)
	p.create("shop", "db-")
	p.finders[1].Departed = func() time.Time { return lost }
	list, err := p.finders[0].Find(t.Context(), Query{})
	if err != nil || len(list.Items) != 2 || list.Items[0].Incomplete || !list.Items[1].Incomplete || !list.Reach.Notable.Equal(lost) {
		t.Errorf("%+v, %v", list, err)
	}
}

func denied(r *decision.Record) {
	if r.Phase == api.Validating {
		r.Result, r.Code, r.Calls[3].Outcome = decision.ResultDenied, 403, decision.Denied
	}
}

func changed(r *decision.Record) {
	if r.Phase == api.Mutating {
		r.Result, r.Calls[0].Outcome = decision.ResultChanged, decision.Changed
	}
}

// flood adds allowed requests, and lets the replicas pin as KeepNotable does.
func (p *pair) flood(count int, prefix func(int) string) {
	for i := range count {
		p.create("flood", prefix(i))
		for _, f := range p.finders {
			select {
			case <-f.store.Turns():
				f.pinNotable(p.tb.Context())
			default:
			}
		}
	}
}

func (p *pair) find(parameters string) List {
	p.tb.Helper()
	values, _ := url.ParseQuery(parameters)
	query, err := ParseQuery(values)
	if err != nil {
		p.tb.Fatal(err)
	}
	list, err := p.finders[0].Find(p.tb.Context(), query)
	if err != nil {
		p.tb.Fatal(err)
	}
	return list
}

// names gives the names of the stories, with a mark for each that is not whole.
func names(list List) string {
	var all []string
	for _, s := range list.Items {
		all = append(all, s.Name+map[bool]string{true: "?"}[s.Incomplete || len(s.Reviews) != 2])
	}
	return strings.Join(all, " ")
}

func TestFilters(t *testing.T) {
	p := newPair(t)
	p.create("shop-prod", "web-5d9c7b6f4-", changed)
	p.create("shop-prod", "web-api-7b6f45d9c-", denied)
	middle := url.QueryEscape(string(At(p.now.Add(time.Microsecond))))
	p.create("shop-prod", "web-5d9c7b6f4-", changed, denied)
	p.create("shop", "nightly-29348160-", func(r *decision.Record) {
		r.Owner, r.User, r.DryRun, r.Duration = "Job/nightly-29348160", "ann", true, time.Second
	})
	const one, two, three, four = "web-5d9c7b6f4-00001", "web-api-7b6f45d9c-00002", "web-5d9c7b6f4-00003", "nightly-29348160-00004"
	for parameters, want := range map[string][]string{
		"":                                         {four, three, two, one},
		"namespace=shop":                           {four},
		"q=+Shop-Prod++web-5+":                     {three, one},
		"q=shop-prod+nightly":                      nil,
		"kind=po&name=" + one:                      {one},
		"kind=Service&name=" + one:                 nil,
		"name=web-5d9c7b6f4-*&result=denied":       {three},
		"name=" + one + "&result=changed":          {one},
		"q=" + three + "&plugin=mutating-0":        {three},
		"result=allowed":                           {four},
		"result=changed,denied":                    {three, two, one},
		"result=denied&plugin=mutating-0":          {three, two},
		"plugin=validating-3&outcome=denied":       {three, two},
		"plugin=validating-4&outcome=denied":       nil,
		"kind=deploy&name=web":                     nil,
		"kind=deploy&name=web&owned=1":             {three, one},
		"kind=Deployment&name=web-api&owned=1":     {two},
		"kind=rs&name=web-5d9c7b6f4&owned=1":       {three, one},
		"kind=sts&name=web&owned=1":                nil,
		"kind=cronjobs.batch&name=nightly&owned=1": {four},
		"user=ann&dryRun=true&slow=true":           {four},
		"dryRun=false&since=" + middle:             {three},
		"until=" + middle:                          {two, one},
		"since=9999-01-01T00:00:00Z":               nil,
	} {
		if got := names(p.find(parameters)); got != strings.Join(want, " ") {
			t.Errorf("%q finds %q, not %q", parameters, got, want)
		}
	}
	for _, parameters := range []string{"limit=0", "limit=501", "result=no", "since=soon", "continue=x", "slow=7", "q=" + strings.Repeat("x", 3000)} {
		values, _ := url.ParseQuery(parameters)
		if _, err := ParseQuery(values); err == nil {
			t.Errorf("%.20s is accepted", parameters)
		}
	}
}

func TestPagesHaveEachStoryOnce(t *testing.T) {
	p := newPair(t)
	var want, got []string
	for range 340 {
		_, validating := p.create("shop", "web-")
		want = append(want, validating.Name)
	}
	slices.Reverse(want)
	for list := p.find("limit=33"); ; list = p.find("limit=33&continue=" + list.Continue) {
		got = append(got, names(list))
		if list.Continue == "" {
			break
		}
	}
	if len(got) != 11 || strings.Join(got, " ") != strings.Join(want, " ") {
		t.Errorf("%d pages: %q", len(got), got)
	}
}

func TestANamespaceSeesNoOther(t *testing.T) {
	p := newPair(t)
	sameKey := func(r *decision.Record) { r.Link = decision.Link{Key: 7} }
	theirs, _ := p.create("bank", "web-", sameKey, denied)
	ours, _ := p.create("shop", "web-", sameKey)
	p.create("", "node-", sameKey)
	for _, f := range p.finders {
		found, _ := f.Get(t.Context(), ours.ID, "shop")
		hidden, _ := f.Get(t.Context(), theirs.ID, "shop")
		figures, _ := f.Figures(t.Context(), "shop")
		counted := slices.IndexFunc(figures.Plugins, func(p PluginFigures) bool { return p.Calls != 1 || p.Denied != 0 })
		if names(found) != "web-00002" || names(hidden) != "" || len(figures.Plugins) != 11 || counted >= 0 {
			t.Errorf("found %q and %q; figures %+v", names(found), names(hidden), figures.Plugins)
		}
	}
}

func TestFiguresCountADenialOnce(t *testing.T) {
	p := newPair(t)
	p.create("shop", "web-", denied, func(r *decision.Record) {
		if r.Phase == api.Validating {
			completing := *r.Calls[3]
			completing.Invocation = decision.Completing
			r.Calls = append(r.Calls, &completing)
		}
	})
	p.create("shop", "web-")
	figures, _ := p.finders[0].Figures(t.Context(), "")
	got := figures.Plugins[4]
	if got.Name != "validating-3" || got.Calls != 2 || got.Denied != 1 || got.P50 < 680_000 || got.P99 > 700_002 {
		t.Errorf("%+v", got)
	}
}

func TestARefusalOutlastsAFlood(t *testing.T) {
	p := newPair(t)
	_, refusal := p.create("flood", "web-", changed, denied)
	p.flood(100_000, func(int) string { return "web-" })
	list := p.find("result=denied")
	if names(list) != refusal.Name || !list.Reach.All.After(refusal.Time) || list.Reach.Notable.After(refusal.Time) {
		t.Errorf("found %q; the refusal was at %v, and the reach is %+v", names(list), refusal.Time, list.Reach)
	}
	if kept := p.now.Sub(list.Reach.All) / time.Millisecond; kept < 100_000 {
		t.Errorf("only %d decisions are kept", kept)
	}
	p.shipped.Store(0)
	if list := p.find(""); len(list.Items) != DefaultLimit || strings.Contains(names(list), "?") || p.shipped.Load() > 4<<20 {
		t.Errorf("a peer sent %d bytes for: %s", p.shipped.Load(), names(list))
	}
}

func TestADeadPeerIsNamedAndAskedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := decision.NewStore()
		object := patch.Outline{Whole: 1}
		for i, phase := range []api.Type{api.Mutating, api.Validating} {
			object.Parts[0], object.Whole = uint16(i), uint64(1+i)
			store.Add(&decision.Record{Time: time.Now(), Phase: phase, Name: "web", Link: decision.Link{Key: 1, In: object, Out: object}})
		}
		finder := NewFinder(store, "usher-0", func(ctx context.Context, _ string, except ...string) []PeerAnswer {
			if slices.Contains(except, "dead") {
				return nil
			}
			<-ctx.Done()
			return []PeerAnswer{{Replica: "dead", Err: ctx.Err()}}
		})
		began := time.Now()
		list, _ := finder.Find(t.Context(), Query{})
		want := []Replica{{Name: "dead", Error: "it did not answer within 900ms"}, {Name: "usher-0"}}
		// The dead replica may have the review that truly follows the first one.
		if time.Since(began) != peerTimeout || !slices.Equal(list.Replicas, want) || names(list) != "web? web?" {
			t.Errorf("after %v: %q from %+v", time.Since(began), names(list), list.Replicas)
		}
	})
}

// BenchmarkSearch searches two full replicas, which share this process. It reports what both together hold.
func BenchmarkSearch(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / (1 << 20)
	}
	for load, prefix := range map[string]func(int) string{
		"many workloads": func(i int) string { return fmt.Sprint("web-", i%5000, "-") },
		"one workload":   func(int) string { return "web-" },
	} {
		empty := heap()
		p := newPair(b)
		p.create("shop", "cart-", denied)
		p.flood(100_000, prefix)
		kept, held := float64(p.now.Sub(p.find("").Reach.All)/time.Millisecond), heap()-empty
		run := func(name string, search func()) {
			b.Run(load+"/"+name, func(b *testing.B) {
				b.ReportAllocs()
				p.shipped.Store(0)
				for b.Loop() {
					search()
				}
				b.ReportMetric(kept, "decisions")
				b.ReportMetric(held, "MiB-held")
				b.ReportMetric(float64(p.shipped.Load())/float64(b.N)/1024, "KiB-shipped/op")
			})
		}
		for _, parameters := range []string{"limit=100", "limit=500", "result=denied", "q=shop+cart", "plugin=none"} {
			run(parameters, func() { p.find(parameters) })
		}
		run("figures", func() { _, _ = p.finders[0].Figures(b.Context(), "") })
		p.dead = true
		run("dead peer", func() {
			if list := p.find("q=shop+cart"); list.Replicas[0].Error == "" || len(list.Items) != 1 {
				b.Fatalf("%q from %+v", names(list), list.Replicas)
			}
		})
	}
}
