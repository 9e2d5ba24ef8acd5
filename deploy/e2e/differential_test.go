//go:build e2e

package e2e

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/routing/entries"
)

// The features of the differential test that can be turned off.
const (
	hostileLabels = "hostile-labels" // Generated names, and labels that claim to be usher's namespace.
	orphans       = "orphans"        // DELETE in a namespace that no longer exists.
	numbers       = "numbers"        // Numbers in every JSON spelling, and conditions on them.
	podFields     = "pod-fields"     // Fields of a Pod that the apiserver completes between mutators.
	redirects     = "redirects"
	gzipReplies   = "gzip"
	largePatches  = "large-patches"
	realOnly      = "real-only" // The condition !request.dryRun.
	adoptions     = "adoptions" // Native configurations beside usher, most of them adopted.
)

// shortScenarios and shortRequests are the least that must show every feature.
const shortScenarios, shortRequests = 30, 40

var (
	firstSeed = flag.Uint64("differential.seed", 1, "the first scenario of the differential test")
	scenarios = flag.Uint64("differential.scenarios", shortScenarios, "how many scenarios it runs")
	requests  = flag.Int("differential.requests", shortRequests, "how many requests a scenario has")
	gates     = flag.String("differential.gates", "", "the apiservers' --feature-gates")
	features  = selectionFlag("differential.features", "the features to use",
		hostileLabels, orphans, numbers, podFields, redirects, gzipReplies, largePatches, realOnly, adoptions)
)

const (
	// laneLength is how many requests run one after the other.
	laneLength = 40
	// requestsWhileDown is how many more requests a scenario has with usher down.
	requestsWhileDown = 15
)

// Two clusters get the same random plugins and requests, one natively and one behind usher.
func TestDifferential(t *testing.T) { runDifferential(t, rig.Current) }

func TestDifferentialOnTheOldestServer(t *testing.T) { runDifferential(t, rig.Oldest) }

// tally counts what happened in a random test.
type tally map[string]int

// report prints all counts, and fails the test if one of the required is zero.
func (seen tally) report(t *testing.T, required []string) {
	t.Helper()
	for _, what := range slices.Sorted(maps.Keys(seen)) {
		t.Logf("%6d %s", seen[what], what)
	}
	for _, what := range required {
		if seen[what] == 0 {
			t.Errorf("this never happened: %s", what)
		}
	}
}

// differential is the two clusters, and the usher of one of them.
type differential struct {
	t              *testing.T
	native, behind *side
	usher          *rig.Usher
	// way is the apiserver's way to usher. The test cuts usher off there.
	way  *rig.Balancer
	seen tally

	// addon is the Service of the webhooks on usher's side. configurations and adopted are those of the last scenario.
	addon          *addon
	configurations []*entries.Configuration
	adopted        []string
}

func runDifferential(t *testing.T, server rig.Server) {
	t.Parallel()
	way, err := rig.NewBalancer(rig.FreeAddress())
	ok(t, err)
	t.Cleanup(way.Close)
	d := &differential{t: t, native: newSide(t, server), behind: newSide(t, server), way: way, seen: tally{}}
	d.addon = d.behind.newAddon("addon")
	d.usher = startUsher(t, nil, "--kubeconfig", d.behind.Kubeconfig, "--advertise-url", "https://"+way.Address())

	began, failed := time.Now(), 0
	for seed := *firstSeed; seed < *firstSeed+*scenarios && failed < 10; seed++ {
		sc := newScenario(seed, server == rig.Current)
		if err := d.play(sc); err != nil {
			failed++
			t.Errorf("-differential.seed=%d -differential.requests=%d -differential.features=%s: %v\n%s",
				seed, *requests, features, err, sc)
		}
	}
	d.seen.addEarlyCalls(t, d.usher)
	agreed := d.seen["requests agree"]
	t.Logf("%.0f requests a second, on each side", float64(agreed)/time.Since(began).Seconds())
	if *scenarios < shortScenarios || *requests < shortRequests || failed > 0 {
		d.seen.report(t, nil) // A replay, or a run that was cut short, need not show everything.
		return
	}
	d.seen.report(t, requiredCounts(server))
}

func requiredCounts(server rig.Server) []string {
	required := []string{
		"changed by several mutators", "second round", "converted for a plugin", "several denials", "one denial",
		"refused for a failure", "an early call was wasted", earlyWithin, earlyAcross, "a denial was completed",
		"several refusals with one code", "several refusals with mixed codes",
		"with usher down, refused: true", "with usher down, refused: false",
	}
	byFeature := map[string][]string{
		hostileLabels: {sawGeneratedNamespace, sawHostileLabel},
		orphans:       {deletedOrphan},
		numbers:       {sawNumberCondition, sawWholeFloat},
		podFields:     {sawServiceAccountAlias, sawGracePeriod},
		redirects:     {followedRedirect + "307", followedRedirect + "308"},
		gzipReplies:   {readGzip},
		largePatches:  {appliedLargePatch + manyAdds, appliedLargePatch + absentKeys, appliedLargePatch + longList},
		realOnly:      {sparedRealOnly},
		adoptions:     {adoptedWebhooks, nativeWebhooks, reachedAdopted, sameLoneDenial},
	}
	if server == rig.Current {
		byFeature[podFields] = append(byFeature[podFields], sawPodResources, sawImageVolume)
	}
	for _, feature := range features.on {
		required = append(required, byFeature[feature]...)
	}
	return required
}

// exchange is a request, and what came of it natively.
type exchange struct {
	request apiRequest
	want    outcome
}

// script is a scenario as it went natively.
type script struct {
	// lanes run at the same time, to keep the cores busy.
	// Each has objects of its own, so the seed still decides every result.
	lanes [][]exchange
	// down has the requests for which the plugins that depend on usher are down.
	down []exchange
}

// play runs a scenario up to its first difference. The native side goes first, while usher waits to park.
func (d *differential) play(sc scenario) error {
	d.way.Set(strings.TrimPrefix(d.usher.WebhookURL, "https://"))
	var native script
	var err error
	inParallel(func() { native, err = d.playNatively(sc) }, func() { d.install(sc) })
	ok(d.t, err)
	if err := d.compareLanes(sc, native.lanes); err != nil {
		return err
	}

	// With usher down, what is refused is what is natively refused with all its plugins down.
	d.way.Refuse()
	// A failed call gives 500 and a failed condition 403. With several of them, either may come first.
	failure := func(o outcome) bool {
		return o.code == http.StatusInternalServerError || o.code == http.StatusForbidden
	}
	for _, x := range native.down {
		want, got := x.want, d.behind.do(x.request)
		// So may the denial of a validator that has stayed native.
		raced := want.code >= 400 && got.code >= 400 && (sc.refusedNatively(want) || sc.refusedNatively(got))
		if want.code != got.code && (!failure(want) || !failure(got)) && !raced {
			return describe(errors.New("with usher down, the verdict differs"), x.request, want, got)
		}
		d.seen[fmt.Sprintf("with usher down, refused: %t", want.code >= 400)]++
	}
	return nil
}

// refusedNatively reports whether the refusal is that of a validator which has stayed native.
func (sc scenario) refusedNatively(o outcome) bool {
	name := nativeName.FindStringSubmatch(o.body.Get("message").Str)
	return name != nil && sc.isValidator(name[1]) && sc.places[name[1]].staysNative()
}

func (d *differential) playNatively(sc scenario) (script, error) {
	played := script{lanes: make([][]exchange, (*requests+laneLength-1)/laneLength)}
	if err := d.native.SetNativeEverywhere(d.t.Context(), d.native.serve(sc, false)...); err != nil {
		return played, err
	}
	var running sync.WaitGroup
	existing := make([][]object, len(played.lanes))
	for lane := range played.lanes {
		running.Go(func() {
			for n := lane * laneLength; n < min((lane+1)*laneLength, *requests); n++ {
				r := sc.request(n, existing[lane])
				want := d.native.do(r)
				played.lanes[lane] = append(played.lanes[lane], exchange{r, want})
				existing[lane] = r.after(want.code, existing[lane])
			}
		})
	}
	running.Wait()

	if err := d.native.SetNativeEverywhere(d.t.Context(), d.native.serve(sc, true)...); err != nil {
		return played, err
	}
	for n := range requestsWhileDown {
		r := sc.request(*requests+n, slices.Concat(existing...))
		r.dryRun = !strings.HasSuffix(r.path, "/exec")
		played.down = append(played.down, exchange{r, d.native.do(r)})
	}
	return played, nil
}

func (d *differential) compareLanes(sc scenario, lanes [][]exchange) (err error) {
	var running sync.WaitGroup
	var mu sync.Mutex
	for _, lane := range lanes {
		running.Go(func() {
			seen := tally{}
			laneErr := d.compareLane(sc, lane, seen)
			mu.Lock()
			defer mu.Unlock()
			err = errors.Join(err, laneErr)
			for what, count := range seen {
				d.seen[what] += count
			}
		})
	}
	running.Wait()
	return err
}

func (d *differential) compareLane(sc scenario, lane []exchange, seen tally) error {
	for _, x := range lane {
		got := d.behind.do(x.request)
		if err := sc.compare(x.request, x.want, got, seen); err != nil {
			return describe(err, x.request, x.want, got)
		}
		seen["requests agree"]++
		sc.countFeatures(x.request, x.want, seen)
	}
	return nil
}

func inParallel(first, second func()) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(first)
	second()
}

func describe(err error, r apiRequest, want, got outcome) error {
	return fmt.Errorf("%w\n%s %s %s (dry run: %t)\nnative: %d %.1500s\nusher:  %d %.1500s",
		err, r.method, r.path, r.body, r.dryRun, want.code, want.body.String(), got.code, got.body.String())
}
