package cases

import (
	"context"
	"sync"

	"github.com/usher-gateway/usher/gateway/dispatch/budget"
	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/gateway/dispatch/upstream"
	"github.com/usher-gateway/usher/gateway/dispatch/verdict"
	"github.com/usher-gateway/usher/routing"
)

// maxTimeouts is how often in a row a plugin may time out. After that it would only cost every case its timeout.
const maxTimeouts = 3

// caller is the dispatcher's pool. It dials only the plugins that have an address for the test.
type caller struct {
	pool *upstream.Pool
	// addressed has the names of those plugins.
	addressed map[string]bool

	mu       sync.Mutex
	timeouts map[string]int
	// denials has the whole text of each plugin's latest denial. A record keeps only the start of a long one.
	denials map[string]string
}

func newCaller(addressed map[string]bool) *caller {
	return &caller{
		pool: upstream.NewPool(upstream.Config{}), addressed: addressed,
		timeouts: map[string]int{}, denials: map[string]string{},
	}
}

// Admit implements dispatch.Pool.
func (c *caller) Admit(
	ctx context.Context, p *routing.Plugin, admission upstream.Admission,
) (*review.Reply, int, *review.CallError) {
	if err := c.obstacle(p); err != nil {
		return nil, 0, err
	}
	reply, retries, err := c.pool.Admit(ctx, p, admission)

	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil && err.Cause == review.Timeout {
		c.timeouts[p.Name]++
	} else {
		delete(c.timeouts, p.Name)
	}
	if err == nil && !reply.Allowed {
		c.denials[p.Name] = verdict.Denied(p.Name, reply.Result).Text()
	}
	return reply, retries, err
}

// Convert implements dispatch.Pool. It dials nothing, since cases are about admission.
func (*caller) Convert(
	context.Context, *routing.Plugin, review.Conversion, *budget.Lease,
) ([]review.Object, int, *review.CallError) {
	return nil, 0, review.Errorf(review.Internal, "a case converts nothing")
}

func (c *caller) obstacle(p *routing.Plugin) *review.CallError {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case !c.addressed[p.Name]:
		return review.Errorf(review.Unreachable, "it was not dialled, because %s is not on this host; "+
			"say where it runs for the test, with --address %s=http://127.0.0.1:PORT", p.Location, p.Name)
	case c.timeouts[p.Name] >= maxTimeouts:
		return review.Errorf(review.Timeout, "it was not called again, after %d timeouts in a row", maxTimeouts)
	}
	return nil
}

func (c *caller) denial(plugin string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.denials[plugin]
}
