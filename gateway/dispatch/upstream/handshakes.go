package upstream

import (
	"context"
	"errors"
	"net"
	"time"
)

const (
	// maxHandshakes is how many TLS connections to one plugin are made at a time.
	maxHandshakes = 2
	// A dial waits for its turn for at most this part of the time that its call has left. It holds its turn for no
	// longer either. So handshakes that are slow, or that hang, cannot take a call's time away from the plugin.
	turnShare = 10
)

var errNotNeeded = errors.New("the call has got another connection")

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// inTurns makes the dials to one plugin take turns, each until its TLS handshake is over.
//
// net/http dials for every call that finds no idle connection, and goes on when the call has taken one that became
// free. In a burst, most of those connections are closed unused, and each costs as much CPU as ten calls. Here such a
// dial ends when its turn comes. The number of connections has no limit, so a slow plugin gets one for each call.
func inTurns(dial dialFunc) dialFunc {
	turns := make(chan struct{}, maxHandshakes)
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		a, isCall := ctx.Value(attemptsKey{}).(*attempts)
		if !isCall {
			return dial(ctx, network, address)
		}
		endTurn := takeTurn(ctx, turns, time.Until(a.deadline)/turnShare)
		if a.connected.Load() {
			endTurn()
			return nil, errNotNeeded
		}
		a.endTurn.Store(&endTurn)
		conn, err := dial(ctx, network, address)
		if err != nil {
			endTurn()
		}
		return conn, err
	}
}

// takeTurn waits for a turn, but for no longer than limit. It returns the function that ends the turn, which may be
// called more than once. The turn also ends when it has lasted for limit.
func takeTurn(ctx context.Context, turns chan struct{}, limit time.Duration) (end func()) {
	select {
	case turns <- struct{}{}:
	case <-time.After(limit):
		return func() {}
	case <-ctx.Done():
		return func() {}
	}
	release := func() { <-turns }
	expiry := time.AfterFunc(limit, release)
	return func() {
		if expiry.Stop() {
			release()
		}
	}
}
