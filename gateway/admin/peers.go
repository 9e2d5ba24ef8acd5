package admin

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/usher-gateway/usher/gateway/cluster"
	"github.com/usher-gateway/usher/gateway/observe/story"
)

const (
	// MaxPeerBytes bounds one replica's answer to another.
	MaxPeerBytes = 64 << 20
	peerPaths    = "/v1/replica/"
	// rememberPeers is how long a replica's credentials stay good after the apiserver has accepted them.
	rememberPeers = time.Minute
	// replicaHeader names the replica in every answer to an authenticated caller.
	replicaHeader = "Usher-Replica"
)

// Peers are the other replicas of a gateway. The paths under /v1/replica/ are for them alone.
type Peers interface {
	// Get sends a GET to all but some at once, with this replica's own credentials. It returns when all have
	// answered, or ctx has ended.
	Get(ctx context.Context, pathAndQuery string, except ...string) []PeerAnswer
	// Departed is when one was last found to have gone.
	Departed() time.Time
}

// PeerAnswer is one replica's body, or why there is none.
type PeerAnswer = story.PeerAnswer

// Alone is the Peers of a gateway without a cluster.
type Alone struct{}

// Get has nobody to ask.
func (Alone) Get(context.Context, string, ...string) []PeerAnswer { return nil }

// Departed is the zero time.
func (Alone) Departed() time.Time { return time.Time{} }

// mayAsPeer checks that the caller is another replica.
func (r *request) mayAsPeer() error {
	if r.isPeer {
		return nil
	}
	return r.may("get", "replica", "")
}

// Replicas are the Peers in a cluster.
type Replicas struct {
	// Self is this replica's name.
	Self string
	// Members gives all replicas, without a call to the apiserver.
	Members func() ([]cluster.Member, error)
	// LastLoss gives the result of Departed.
	LastLoss func() time.Time
	// Transport verifies a replica, and shows it this one's credentials.
	Transport http.RoundTripper
}

// Departed implements Peers.
func (r Replicas) Departed() time.Time { return r.LastLoss() }

// Get gives the answers in the order of the members.
func (r Replicas) Get(ctx context.Context, pathAndQuery string, except ...string) []PeerAnswer {
	members, err := r.Members()
	if err != nil {
		return []PeerAnswer{{Replica: "any other replica", Err: err}}
	}
	members = slices.DeleteFunc(slices.Clone(members), func(m cluster.Member) bool {
		return m.Name == r.Self || slices.Contains(except, m.Name)
	})
	answers := make([]PeerAnswer, len(members))
	var asking sync.WaitGroup
	for i, member := range members {
		asking.Go(func() {
			body, err := r.ask(ctx, member, pathAndQuery)
			answers[i] = PeerAnswer{Replica: member.Name, Body: body, Err: err}
		})
	}
	asking.Wait()
	return answers
}

func (r Replicas) ask(ctx context.Context, member cluster.Member, pathAndQuery string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+member.Address+pathAndQuery, nil)
	if err != nil {
		return nil, err
	}
	response, err := r.Transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, MaxPeerBytes+1))
	switch answering := response.Header.Get(replicaHeader); {
	case err != nil:
		return nil, err
	case len(body) > MaxPeerBytes:
		return nil, fmt.Errorf("its answer has more than %d MiB", MaxPeerBytes>>20)
	case response.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("it answered HTTP %d: %.300s", response.StatusCode, gjson.GetBytes(body, "message").Str)
	case answering != member.Name:
		// A new Pod has a dead one's IP, or the address is on another host's loopback.
		return nil, fmt.Errorf("its address %s leads to the replica %s", member.Address, answering)
	}
	return body, nil
}
