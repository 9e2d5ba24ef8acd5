package upstream

import (
	"context"
	"sync"
	"time"

	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/routing"
)

const (
	// A test that has passed is believed for passedFor. One that has failed is repeated after failedFor.
	passedFor = 15 * time.Second
	failedFor = 2 * time.Second
	// linger is how long a test keeps its connection. In TLS 1.3 the server's half of the handshake ends after the
	// client's. It may still refuse the client's certificate.
	linger = 100 * time.Millisecond
)

// Test is the result of a test connection to a plugin.
type Test struct {
	// Began is zero until a first test has ended.
	Began time.Time
	Err   *review.CallError
}

// tester repeats the test connection to one plugin, for as long as somebody asks.
type tester struct {
	mu      sync.Mutex
	last    Test
	pause   time.Duration
	testing bool
}

// get gives the last result. It starts a new test in the background if that is old, or is from before a time.
func (t *tester) get(owner *sync.WaitGroup, after time.Time, connect func() *review.CallError) Test {
	t.mu.Lock()
	defer t.mu.Unlock()
	age := time.Since(t.last.Began)
	outdated := t.last.Err == nil && after.After(t.last.Began) && age >= failedFor
	if !t.testing && (age >= t.pause || outdated) {
		t.testing = true
		owner.Go(func() {
			began := time.Now()
			t.set(Test{Began: began, Err: connect()})
		})
	}
	return t.last
}

func (t *tester) set(test Test) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case test.Err == nil:
		t.pause = passedFor
	case test.Err.Cause == review.Certificate && t.last.Err != nil:
		t.pause = min(2*t.pause, 2*passedFor) // The plugin logs each handshake that usher breaks off.
	default:
		t.pause = failedFor
	}
	t.last, t.testing = test, false
}

// connect makes a connection as a call would, and closes it after the wait.
func (c *client) connect(ctx context.Context, plugin *routing.Plugin, wait time.Duration) *review.CallError {
	if c.badBundle != nil {
		return c.badBundle
	}
	ctx, cancel := context.WithTimeout(ctx, plugin.Spec.Timeout())
	defer cancel()
	conn, err := c.transport.NewClientConn(ctx, c.target.Scheme, hostPort(c.target))
	if err != nil {
		return c.unreachable(err)
	}
	defer conn.Close()
	time.Sleep(wait)
	if err := conn.Err(); err != nil && wait > 0 {
		return c.unreachable(err)
	}
	return nil
}
