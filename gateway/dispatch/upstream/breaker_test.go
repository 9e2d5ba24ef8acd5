package upstream_test

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/plugins/plugintest"
	"github.com/usher-gateway/usher/plugins/webhook"
)

// hangsOn never answers for objects of these names, and allows the others after a while.
func hangsOn(latency time.Duration, names ...string) http.Handler {
	return plugintest.After(latency, webhook.Admission(func(ctx context.Context, r *webhook.Request) webhook.Response {
		if slices.Contains(names, r.Name) {
			<-ctx.Done()
		}
		return webhook.Allow()
	}))
}

// openBreaker lets three calls for an object time out, and then a probe.
func (c caller) openBreaker(name string) {
	c.t.Helper()
	for range 3 {
		if _, callErr := c.call(name, "Pod"); callErr == nil || callErr.Cause != review.Timeout {
			c.t.Fatal(callErr)
		}
	}
	time.Sleep(11 * time.Second)
	if c.Open(c.plugin) == nil {
		c.t.Fatal("the breaker is closed")
	}
}

func TestAnOpenBreakerShortensTheWait(t *testing.T) {
	for name, tc := range map[string]struct {
		latencies []time.Duration
		wait      time.Duration
		cause     review.Cause
	}{
		"a fast plugin":           {[]time.Duration{time.Millisecond}, 250 * time.Millisecond, review.CircuitOpen},
		"a slow one":              {[]time.Duration{time.Second}, 4 * time.Second, review.CircuitOpen},
		"one that is often slow":  {[]time.Duration{640 * time.Millisecond, 0}, 2520 * time.Millisecond, review.CircuitOpen},
		"one near its timeout":    {[]time.Duration{8 * time.Second}, 10 * time.Second, review.Timeout},
		"one that never answered": {nil, 10 * time.Second, review.Timeout},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n, c := newNetwork(t, nil)
				for _, latency := range tc.latencies {
					n.handle(plugintest.After(latency, plugintest.Allow()))
					c.expect("")
				}
				n.handle(plugintest.Hang())
				c.openBreaker("x")
				began := time.Now()
				c.expect(tc.cause, "http://localhost")
				if waited := time.Since(began); waited != tc.wait {
					t.Errorf("the call took %s, want %s", waited, tc.wait)
				}
				n.handle(plugintest.Allow())
				time.Sleep(time.Second)
				if c.Open(c.plugin) != nil {
					t.Error("an answered probe has not closed the breaker")
				}
			})
		})
	}
}

func TestAPluginThatRestartsIsCalledAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, c := newNetwork(t, plugintest.Allow())
		n.down.Store(true)
		for range 20 {
			c.expect(review.Unreachable)
			time.Sleep(100 * time.Millisecond)
		}
		if callErr := c.Open(c.plugin); callErr != nil {
			t.Errorf("refused connections opened the breaker: %v", callErr)
		}
		n.down.Store(false)
		c.expect("")
	})
}

// The apiserver keeps 25 idle connections, so natively 25 calls fail.
func TestSilentConnectionsCostNoMoreCallsThanNatively(t *testing.T) {
	for clients, most := range map[int]int32{1: 1, 8: 8, 140: 25} {
		synctest.Test(t, func(t *testing.T) {
			n, c := newNetwork(t, plugintest.After(5*time.Millisecond, plugintest.Allow()))
			var failed atomic.Int32
			load := func(clients, each int) {
				var calls sync.WaitGroup
				for range clients {
					calls.Go(func() {
						for range each {
							if _, callErr := c.call("x", "Pod"); callErr != nil {
								failed.Add(1)
							}
						}
					})
				}
				calls.Wait()
			}
			load(120, 1)
			synctest.Wait()
			n.lost.Store(n.dials.Load())
			load(clients, 560/clients)
			if failed.Load() > most {
				t.Errorf("with %d clients, %d of 560 calls failed, want at most %d", clients, failed.Load(), most)
			}
		})
	}
}

func TestOneTenantAndTheProbeCostOthersNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, c := newNetwork(t, hangsOn(200*time.Millisecond, "tenant", review.ProbeName))
		c.expect("")
		for range 39 {
			c.openBreaker("tenant")
			c.expect("")
		}
	})
}

func TestRetryAfterIsAnAnswerWhileTheBreakerIsOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, c := newNetwork(t, hangsOn(0, "tenant", review.ProbeName))
		c.expect("")
		c.openBreaker("tenant")
		time.Sleep(probeGap)
		n.handle(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			n.handle(hangsOn(0, review.ProbeName))
			w.Header().Set("Retry-After", "2")
			w.WriteHeader(http.StatusTooManyRequests)
		}))
		if retries, callErr := c.call("x", "Pod"); retries != 1 || callErr != nil {
			t.Errorf("%d retries, %v", retries, callErr)
		}
	})
}

// probeGap moves a test's clock to a moment between two probes.
const probeGap = 100 * time.Millisecond

// Many webhooks hang on an object as bare as a probe's.
func TestAPluginThatHangsOnProbesAndHasBecomeSlowComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, c := newNetwork(t, plugintest.Allow())
		c.expect("")
		n.handle(hangsOn(time.Second, "tenant", review.ProbeName))
		c.openBreaker("tenant")
		c.expect(review.CircuitOpen)
		time.Sleep(40 * time.Second)
		c.expect("")
		c.expect("")
	})
}
