package upstream

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-retryablehttp"
	"go.opentelemetry.io/otel/propagation"

	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

const (
	// connectionLife is about how long a connection is used, so that a balancer
	// of connections sends some to a replica that was added later.
	connectionLife = 10 * time.Second
	// smallBody is the size up to which a review is joined into one write,
	// and a reply's buffer is made for the length that it announces.
	smallBody = 128 << 10
)

// The causes with which usher ends the context of a call.
var (
	errTimeout  = errors.New("the plugin's timeout passed")
	errPatience = errors.New("the shorter wait of an open breaker passed")
)

// post is one review on its way to a plugin.
type post struct {
	plugin *routing.Plugin
	body   [][]byte
	reply  replyBuffer
	// repeatable says that the plugin may process the review twice.
	repeatable bool
	// last closes the connection afterwards.
	last bool
	// fresh sends the review on a new connection.
	fresh bool
	// patience is how long to wait for an answer while the breaker stays open. Zero is the full timeout.
	patience time.Duration
	// discard reads a long reply to its end without keeping it.
	discard bool
	// probe makes a review like this one that holds nothing of a user's.
	probe func() [][]byte
}

// client holds the connections to one plugin, and what usher knows about its health.
type client struct {
	target   *url.URL
	location string
	// badBundle fails every call if the plugin's caBundle holds no certificate.
	badBundle *review.CallError
	transport *http.Transport
	turns     *turns
	// pooled uses the connections of transport, and fresh makes a new one for each request.
	pooled, fresh *retryablehttp.Client

	propagator propagation.TextMapPropagator
	breaker    *breaker
	tester     tester
	underWay   atomic.Int64
	retired    atomic.Int64 // in Unix nanoseconds
}

func newClient(spec *api.Spec, config Config, probers *sync.WaitGroup) *client {
	c := &client{
		location:   spec.Location(),
		propagator: config.Propagator,
		breaker:    newBreaker(probers),
		transport:  newTransport(spec, config),
		turns:      newTurns(),
	}
	c.target, _ = spec.Address()
	if api.HasBadBundle(spec.ClientConfig) {
		c.badBundle = review.Errorf(review.Certificate, "its caBundle holds no certificate; put its CA there, in PEM")
	}
	if c.target.Scheme == "https" {
		c.transport.DialContext = c.turns.wrap(c.transport.DialContext)
	}
	unpooled := newTransport(spec, config)
	unpooled.DisableKeepAlives = true
	c.pooled = newRetrier(c.transport)
	c.fresh = newRetrier(unpooled)
	c.retired.Store(time.Now().UnixNano())
	return c
}

// call posts a review, and tells the breaker how it went.
func (c *client) call(ctx context.Context, p *post) ([]byte, int, *review.CallError) {
	if c.badBundle != nil {
		return nil, 0, c.badBundle
	}
	c.underWay.Add(1)
	defer c.underWay.Add(-1)
	p.last = c.retires()
	p.patience, p.fresh = c.breaker.admit(p.plugin.Spec.Timeout())

	began := time.Now()
	reply, retries, callErr := c.post(ctx, p)
	switch {
	case callErr == nil:
		c.breaker.succeeded(time.Since(began), p.probe)
	case callErr.Cause == review.Timeout || callErr.Cause == review.CircuitOpen:
		c.breaker.timedOut(p.probe, c.prober(p.plugin))
	case !callErr.Dropped():
		// A plugin that answers wrongly, hangs up or refuses connections costs no time, and needs no breaker.
		c.breaker.reset()
	}
	return reply, retries, callErr
}

// prober gives the function that posts a probe. A probe takes a new connection,
// so that it tests the plugin and not the pool.
func (c *client) prober(plugin *routing.Plugin) func(context.Context, [][]byte) *review.CallError {
	return func(ctx context.Context, body [][]byte) *review.CallError {
		_, _, callErr := c.post(ctx, &post{plugin: plugin, body: body, fresh: true, discard: true})
		return callErr
	}
}

// retires reports whether a call is to be its connection's last. Connections
// go one at a time, more often the more there are, so that handshakes never bunch up.
func (c *client) retires() bool {
	last, now := c.retired.Load(), time.Now().UnixNano()
	if (now-last)*c.underWay.Load() <= int64(connectionLife) {
		return false
	}
	return c.retired.CompareAndSwap(last, now)
}

// post gives the plugin its timeout, retries included, to send a whole reply.
func (c *client) post(ctx context.Context, p *post) ([]byte, int, *review.CallError) {
	timeout := p.plugin.Spec.Timeout()
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errTimeout)
	defer cancel()
	attempts := &attempts{repeatable: p.repeatable, deadline: time.Now().Add(timeout), turns: c.turns}
	defer attempts.over.Store(true)
	if p.patience > 0 && p.patience < timeout {
		var giveUp context.CancelCauseFunc
		ctx, giveUp = context.WithCancelCause(ctx)
		defer giveUp(nil)
		timer := time.AfterFunc(p.patience, func() {
			// Once the plugin has answered this call or another, the call has its full timeout again.
			if !attempts.answered.Load() && c.breaker.cause() != nil {
				giveUp(errPatience)
			}
		})
		defer timer.Stop()
	}

	request, err := c.request(attempts.track(ctx), p.body, timeout)
	if err != nil {
		return nil, 0, review.AsCallError(err)
	}
	request.Close = p.last
	sender := c.pooled
	if p.fresh {
		sender = c.fresh
	}
	response, err := sender.Do(request)
	if response != nil {
		defer response.Body.Close()
	}
	// What comes once ctx has ended may be the plugin's reaction to the hang-up, and is no answer.
	if err = cmp.Or(err, ctx.Err()); err == nil {
		err = c.read(ctx, p, response, request.ContentLength)
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		p.reply.bytes = nil
		return nil, attempts.retries, c.explain(ctx, err, p, attempts.connected.Load())
	}
	return p.reply.bytes, attempts.retries, nil
}

func (c *client) request(ctx context.Context, pieces [][]byte, timeout time.Duration) (*retryablehttp.Request, error) {
	size := 0
	for _, piece := range pieces {
		size += len(piece)
	}
	var body any = retryablehttp.ReaderFunc(func() (io.Reader, error) {
		return new(net.Buffers(slices.Clone(pieces))), nil
	})
	// A copy in one piece goes out in the same write as the header. But it stays in memory until the call is over,
	// which is too much for the calls of a burst.
	if size <= smallBody && c.underWay.Load() <= maxIdle {
		body = bytes.Join(pieces, nil)
	}
	target := *c.target
	target.RawQuery = "timeout=" + strconv.Itoa(int(timeout.Seconds())) + "s"
	request, err := retryablehttp.FromRequest((&http.Request{Method: http.MethodPost, URL: &target, Header: http.Header{
		"Content-Type": {"application/json"}, // bare: controller-runtime refuses a charset
		"Accept":       {"application/json, */*"},
		"User-Agent":   {"usher"},
	}}).WithContext(ctx))
	if err == nil {
		err = request.SetBody(body)
	}
	if err != nil {
		return nil, err
	}
	request.ContentLength = int64(size)
	if c.propagator != nil {
		c.propagator.Inject(ctx, propagation.HeaderCarrier(request.Header))
	}
	return request, nil
}

func (c *client) close() {
	c.breaker.stop()
	c.transport.CloseIdleConnections()
}
