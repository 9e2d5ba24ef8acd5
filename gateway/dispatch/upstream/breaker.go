package upstream

import (
	"context"
	"sync"
	"time"

	"github.com/usher-gateway/usher/gateway/dispatch/review"
)

const (
	// suspicion is how many calls in a row must time out before usher probes.
	suspicion = 3
	// probeEvery is the time between probes. They overlap, so that the breaker
	// closes this soon after a hung plugin returns, however long its timeout is.
	probeEvery = 500 * time.Millisecond

	// While the breaker is open, a call gets patienceFactor times the plugin's usual latency.
	// It gets at least minPatience, which leaves time for a handshake on a busy machine.
	patienceFactor = 4
	minPatience    = 250 * time.Millisecond
	// latencyMemory sets how slowly the usual latency falls. Each faster answer lowers it by one part in this many.
	latencyMemory = 64
	// fullWaitEvery is the pause between the calls that get their full timeout while the breaker is open.
	// Without them, it would never close for a plugin that hangs on probes and has become slower for good.
	fullWaitEvery = 30 * time.Second
)

// breaker keeps a hung plugin from costing every request its timeout. It never
// stops a call. While it is open, calls wait for a shorter time.
//
// Users' calls only make usher probe the plugin. The breaker opens when a probe
// gets no answer within the plugin's full timeout. It closes when a call or a
// probe gets any answer, or fails without timing out.
type breaker struct {
	ctx     context.Context //nolint:containedctx // the lifetime of the probes
	stop    context.CancelFunc
	probers *sync.WaitGroup

	mu       sync.Mutex
	timeouts int // in a row
	probing  bool
	opened   *review.CallError
	// lastFullWait is when the breaker opened, or last gave a call its full timeout.
	lastFullWait time.Time
	// recovered is when a probe last got a reply while the breaker was open.
	recovered time.Time

	// replied says that the plugin has replied to a user's call. Only then is usual known.
	replied bool
	// usual is the latency of the plugin's slower recent replies.
	usual time.Duration
	// probe has a kind that the plugin has replied to, if there is one.
	// So a user cannot choose a kind on which it hangs.
	probe [][]byte
}

func newBreaker(probers *sync.WaitGroup) *breaker {
	ctx, stop := context.WithCancel(context.Background())
	return &breaker{ctx: ctx, stop: stop, probers: probers}
}

// cause is the call error that opened the breaker, or nil while it is closed.
func (b *breaker) cause() *review.CallError {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.opened
}

// admit says how long the next call waits for an answer, and whether the breaker is open.
func (b *breaker) admit(timeout time.Duration) (patience time.Duration, open bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.opened == nil:
		return timeout, false
	case !b.replied:
		return timeout, true
	case time.Since(b.lastFullWait) > timeout+fullWaitEvery:
		b.lastFullWait = time.Now()
		return timeout, true
	}
	return min(max(patienceFactor*b.usual, minPatience), timeout), true
}

// reset closes the breaker.
func (b *breaker) reset() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.timeouts = 0
	b.opened = nil
}

// succeeded notes a reply to a user's call, and closes the breaker.
func (b *breaker) succeeded(latency time.Duration, probe func() [][]byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.timeouts = 0
	b.opened = nil
	b.usual = max(latency, b.usual-b.usual/latencyMemory)
	if !b.replied {
		b.replied = true
		b.probe = probe()
	}
}

// timedOut notes a user's call that got no answer in time. It may start the probes, which send posts.
func (b *breaker) timedOut(probe func() [][]byte, send func(context.Context, [][]byte) *review.CallError) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.timeouts++
	if b.timeouts < suspicion || b.probing {
		return
	}
	if !b.replied {
		b.probe = probe()
	}
	b.probing = true
	body := b.probe
	b.probers.Go(func() { b.watch(func(ctx context.Context) *review.CallError { return send(ctx, body) }) })
}

// watch probes until the plugin answers a probe or a call.
func (b *breaker) watch(send func(context.Context) *review.CallError) {
	var probes sync.WaitGroup
	defer probes.Wait()
	ctx, cancel := context.WithCancel(b.ctx)
	defer cancel()
	ticker := time.NewTicker(probeEvery)
	defer ticker.Stop()
	for b.keepProbing() {
		probes.Go(func() { b.probed(send(ctx)) })
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

func (b *breaker) keepProbing() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.probing = b.timeouts >= suspicion
	return b.probing
}

// probed takes the result of a probe.
func (b *breaker) probed(callErr *review.CallError) {
	switch {
	case callErr != nil && callErr.Cause == review.Timeout:
		b.open(callErr)
	case callErr == nil:
		b.noteRecovery()
		b.reset()
	case !callErr.Dropped():
		b.reset()
	}
}

func (b *breaker) noteRecovery() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.opened != nil {
		b.recovered = time.Now()
	}
}

func (b *breaker) lastRecovery() time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.recovered
}

// open opens the breaker, unless the plugin has answered since the probes began.
func (b *breaker) open(cause *review.CallError) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.opened == nil && b.timeouts >= suspicion {
		b.opened = cause
		b.lastFullWait = time.Now()
	}
}
