package admin

import "context"

// Peers are the other replicas of a gateway. The paths under /v1/replica/ are for them alone.
type Peers interface {
	// Get sends a GET to all of them at once, with this replica's own credentials. It returns when all have
	// answered, or ctx has ended.
	Get(ctx context.Context, pathAndQuery string) []PeerAnswer
}

// PeerAnswer is one replica's body, or why there is none.
type PeerAnswer struct {
	Replica string
	Body    []byte
	Err     error
}

// Alone is the Peers of a gateway without a cluster.
type Alone struct{}

// Get has nobody to ask.
func (Alone) Get(context.Context, string) []PeerAnswer { return nil }

// mayAsPeer checks that the caller is another replica.
func (r *request) mayAsPeer() error { return r.may("get", "replica", "") }
