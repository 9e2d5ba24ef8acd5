package admin

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/usher-gateway/usher/gateway/cluster"
)

func TestEachPeerGivesItsAnswerOrItsFault(t *testing.T) {
	members := []cluster.Member{{Name: "self", Address: "never.invalid"}}
	var transport http.RoundTripper
	add := func(name, answersAs string, handle func(http.ResponseWriter, *http.Request)) *httptest.Server {
		s := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set(replicaHeader, answersAs)
			handle(w, r)
		}))
		t.Cleanup(s.Close)
		transport = s.Client().Transport
		members = append(members, cluster.Member{Name: name, Address: s.Listener.Addr().String()})
		return s
	}
	echo := func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.URL) }
	add("well", "well", echo)
	add("replaced", "successor", echo)
	add("refusing", "", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, `{"message": "no"}`, http.StatusForbidden) })
	add("long", "long", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, MaxPeerBytes+1)) })
	add("dead", "dead", echo).Close()
	peers := Replicas{Self: "self", Transport: transport, Members: func() ([]cluster.Member, error) { return members, nil }}

	want := []string{"well /v1/replica/x?a=b <nil>", "leads to the replica successor", "HTTP 403: no", "more than 64 MiB", "refused"}
	answers := peers.Get(t.Context(), "/v1/replica/x?a=b")
	if len(answers) != len(want) {
		t.Fatalf("%d answers", len(answers))
	}
	for i, answer := range answers {
		if got := fmt.Sprintf("%s %s %v", answer.Replica, answer.Body, answer.Err); !strings.Contains(got, want[i]) {
			t.Errorf("%.200s, want %s", got, want[i])
		}
	}

	// Two peers that hang are asked at once, and only for as long as the caller waits.
	members = members[:1]
	ctx, giveUp := context.WithCancel(t.Context())
	var arrived sync.WaitGroup
	arrived.Add(2)
	for _, name := range []string{"hung", "frozen"} {
		add(name, name, func(_ http.ResponseWriter, r *http.Request) {
			arrived.Done()
			<-r.Context().Done()
			panic(http.ErrAbortHandler)
		})
	}
	go func() {
		arrived.Wait()
		giveUp()
	}()
	if answers := peers.Get(ctx, "/"); len(answers) != 2 || answers[0].Err == nil || answers[1].Err == nil {
		t.Errorf("the answers are %v", answers)
	}
}
