package crawl

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/usher-gateway/usher/gateway/admin/scan"
	"github.com/usher-gateway/usher/gateway/dispatch/review"
)

// listAll reads from a server that lets tokens expire and sends no new one, as an aggregated API may.
// The apiserver's own way is tested in deploy/e2e.
func listAll(t *testing.T, names []string, expires func(from int) bool) (got []string, err error) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		from, _ := strconv.Atoi(r.FormValue("continue"))
		limit, _ := strconv.Atoi(r.FormValue("limit"))
		if from > 0 && expires(from) {
			w.WriteHeader(http.StatusGone)
			fmt.Fprint(w, `{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"Expired","code":410,"message":"too old"}`)
			return
		}
		to, token := min(from+limit, len(names)), ""
		if to < len(names) {
			token = strconv.Itoa(to)
		}
		fmt.Fprintf(w, `{"metadata":{"continue":%q},"items":[{"metadata":{"name":"%s"}}]}`,
			token, strings.Join(names[from:to], `"}},{"metadata":{"name":"`))
	}))
	defer server.Close()
	client, err := newAPIServer(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	for list := client.pages(scan.Resource{Version: "v1", Name: "things"}, "", 7); !list.over; {
		objects, err := list.next(t.Context())
		if err != nil {
			return got, err
		}
		for _, object := range objects {
			got = append(got, refOf(list.resource, object).Name)
		}
	}
	return got, nil
}

func TestAListThatMustBeginAgainGivesEachObjectOnce(t *testing.T) {
	var names []string
	for i := range 50 {
		names = append(names, fmt.Sprintf("n%02d", i))
	}
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		due := map[int]bool{7 * (1 + random.IntN(7)): true, 7 * (1 + random.IntN(7)): true}
		got, err := listAll(t, names, func(from int) bool {
			defer delete(due, from)
			return due[from]
		})
		if err != nil || !slices.Equal(got, names) || len(due) > 0 {
			t.Fatalf("seed %d: %v, %v", seed, got, err)
		}
	}
	if got, err := listAll(t, names, func(from int) bool { return from > 20 }); !apierrors.IsResourceExpired(err) || len(got) != 21 {
		t.Errorf("a list that never gets further: %d objects, %v", len(got), err)
	}
	slices.Reverse(names)
	first := true
	if _, err := listAll(t, names, func(int) bool { defer func() { first = false }(); return first }); !apierrors.IsResourceExpired(err) {
		t.Errorf("a list in another order: %v", err)
	}
}

func TestHowLongAnErrorIsWaitedOut(t *testing.T) {
	for err, want := range map[error]time.Duration{
		errors.New("connection refused"):      awayFor,
		apierrors.NewServiceUnavailable("no"): awayFor,
		apierrors.NewUnauthorized("no"):       faultyFor,
		apierrors.NewBadRequest("no"):         0,
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			got := retry(t.Context(), func() error { return err })
			if took := time.Since(began); !errors.Is(got, err) || took < want || took > min(want+maxPause, 2*want) {
				t.Errorf("%v: %v after %s", err, got, took)
			}
		})
	}
}

func TestFindingsAreFoldedAndBounded(t *testing.T) {
	var held groups
	web := Ref{Kind: "Deployment", Namespace: "shop", Name: "web"}
	added := 0
	for ; !held.full(); added++ {
		pod := Ref{Kind: "Pod", Namespace: "shop", Name: fmt.Sprint("web-", added)}
		held.add(web, pod, scan.Finding{Plugin: "a", Verdict: []scan.Verdict{scan.Warned, scan.Refused}[added%2]})
		if added > heldBytes {
			t.Fatal("there is no bound")
		}
	}
	all := held.take()
	if found := all[0].Findings; len(all) != 1 || len(found) != 2 || found[0].Verdict != scan.Refused || len(found[0].Names)+len(found[1].Names) != added {
		t.Errorf("%d groups, and %d findings in the first", len(all), len(found))
	}
	if held.full() || len(held.take()) > 0 {
		t.Error("it still holds findings")
	}
}

func TestFailuresAreBoundedAndAHungPluginIsDropped(t *testing.T) {
	s := newSummary("", &scan.Plan{Plugins: []scan.Plugin{{Name: "a", Revision: "1"}}})
	for i := range 1000 {
		s.fail("a", fmt.Sprint("reason ", i), Ref{Name: fmt.Sprint(i)})
	}
	if last := s.NotJudged[len(s.NotJudged)-1]; len(s.NotJudged) != maxReasons+1 || last.Count != 1000-maxReasons || len(last.Examples) != maxExamples {
		t.Errorf("%d reasons, and the last has %d objects and %d examples", len(s.NotJudged), last.Count, len(last.Examples))
	}

	timeOut := func(objects, answered int) bool {
		results := &scan.Results{Revisions: map[string]string{"a": "1"}, Judged: map[string]int{"a": answered}}
		for i := range objects {
			results.Findings = append(results.Findings, scan.Finding{Object: i, Plugin: "a", Verdict: scan.NotJudged, Cause: review.Timeout})
		}
		s.count(scan.Target{Create: []string{"a"}}, results)
		return s.byName["a"].dropped
	}
	if timeOut(maxTimeouts, 1) || timeOut(maxTimeouts-1, 0) || !timeOut(1, 0) || len(s.Gaps) != 1 {
		t.Errorf("%+v, %q", s.Plugins[0], s.Gaps)
	}
}
