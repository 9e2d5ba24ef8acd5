package upstream

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"
)

// The wait for a turn counts against the plugin's timeout, as a handshake does. So it is short, unless the plugin is
// answering so quickly that it has time to spare.
const (
	// maxHandshakes is how many TLS connections to one plugin are made at a time.
	maxHandshakes = 2
	// shortTurn is how long a dial waits for its turn, and how long it keeps that.
	shortTurn = 200 * time.Millisecond
	// A dial never waits for more than this part of the time that its call has left.
	turnShare = 10
)

var errNotNeeded = errors.New("the call has got another connection, or is over")

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// turns makes the dials to one plugin take turns, each until its TLS handshake is over.
//
// net/http dials for every call that finds no idle connection, and goes on when the call has taken one that became
// free. In a burst, most of those connections are closed unused, and each costs as much CPU as ten calls. Here such a
// dial ends when its turn comes. The number of connections has no limit, so a slow plugin gets one for each call.
type turns struct {
	taken chan struct{}
	// quickAnswers counts the calls that the plugin has answered within shortTurn of getting them.
	quickAnswers atomic.Int64
}

func newTurns() *turns { return &turns{taken: make(chan struct{}, maxHandshakes)} }

func (t *turns) wrap(dial dialFunc) dialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		a, isCall := ctx.Value(attemptsKey{}).(*attempts)
		if !isCall {
			return dial(ctx, network, address)
		}
		endTurn := t.take(ctx, time.Until(a.deadline)/turnShare)
		if a.connected.Load() || a.over.Load() {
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

// take waits for a turn, but for no longer than limit. It returns the function that ends the turn, which may be
// called more than once.
func (t *turns) take(ctx context.Context, limit time.Duration) (end func()) {
	for left := limit; left > 0; left -= shortTurn {
		answers := t.quickAnswers.Load()
		select {
		case t.taken <- struct{}{}:
			return t.keep()
		case <-time.After(min(left, shortTurn)):
		case <-ctx.Done():
		}
		if ctx.Err() != nil || t.quickAnswers.Load() == answers {
			break
		}
	}
	return func() {}
}

func (t *turns) keep() (end func()) {
	release := func() { <-t.taken }
	expiry := time.AfterFunc(shortTurn, release)
	return func() {
		if expiry.Stop() {
			release()
		}
	}
}

// answered notes how long after getting a call the plugin began to answer.
func (t *turns) answered(after time.Duration) {
	if after < shortTurn {
		t.quickAnswers.Add(1)
	}
}
