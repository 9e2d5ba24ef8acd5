package upstream

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"net/http/httptrace"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/usher-gateway/usher/gateway/dispatch/review"
)

const (
	// maxRetries is what the apiserver grants a plugin that sends Retry-After.
	maxRetries = 10
	// maxReconnects is how often a call is repeated after a connection failed.
	// The waits between are 0, 20 and 40 ms, so a dead plugin still fails fast.
	maxReconnects = 3
	reconnectStep = 20 * time.Millisecond
)

// closedIdle is the text of an error that net/http does not export. It means that
// the connection was already closed when the request got it, so nothing was written.
const closedIdle = "http: server closed idle connection"

// attempts is the state of one call's retries. It travels in the call's context.
type attempts struct {
	repeatable bool
	deadline   time.Time // of the plugin's own timeout
	retries    int
	// connected says that the current request got a connection, and pooled that this came from the pool.
	connected atomic.Bool
	pooled    bool
	// connectedAt is when it did.
	connectedAt atomic.Pointer[time.Time]
	// over says that the call has ended. Its dial may not have.
	over  atomic.Bool
	turns *turns
	// endTurn lets the next dial begin, once the call's own has made its handshake.
	endTurn atomic.Pointer[func()]
	// redirected says that the current attempt has followed a redirect, so the plugin has seen the review.
	redirected bool
	// answered says that the plugin has begun to answer any attempt.
	answered atomic.Bool
}

type attemptsKey struct{}

func attemptsOf(ctx context.Context) *attempts {
	return ctx.Value(attemptsKey{}).(*attempts) // Every request's context comes from track.
}

func (a *attempts) track(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(context.WithValue(ctx, attemptsKey{}, a), &httptrace.ClientTrace{
		GetConn: func(string) {
			a.connected.Store(false)
			a.pooled = false
		},
		TLSHandshakeDone: func(tls.ConnectionState, error) {
			if end := a.endTurn.Load(); end != nil {
				(*end)()
			}
		},
		GotConn: func(info httptrace.GotConnInfo) {
			a.connectedAt.Store(new(time.Now()))
			a.connected.Store(true)
			a.pooled = info.Reused
		},
		GotFirstResponseByte: func() {
			a.answered.Store(true)
			a.turns.answered(time.Since(*a.connectedAt.Load()))
		},
	})
}

// keepIdle hides CloseIdleConnections, which retryablehttp calls after every
// failure: one cancelled call must not cost all others their connections.
type keepIdle struct{ transport *http.Transport }

func (k keepIdle) RoundTrip(request *http.Request) (*http.Response, error) {
	return k.transport.RoundTrip(request)
}

// newRetrier makes the client that repeats calls. Below it, net/http repeats a
// POST only if nothing was written, or if an HTTP/2 server has rejected the stream.
// That holds as long as the request has no Idempotency-Key header.
func newRetrier(transport *http.Transport) *retryablehttp.Client {
	return &retryablehttp.Client{
		HTTPClient: &http.Client{
			Transport:     keepIdle{transport},
			CheckRedirect: checkRedirect,
		},
		RetryMax:     maxRetries,
		ErrorHandler: retryablehttp.PassthroughErrorHandler,
		CheckRetry: func(ctx context.Context, response *http.Response, err error) (bool, error) {
			a := attemptsOf(ctx)
			if a.lostPooledConnection(ctx, err) {
				transport.CloseIdleConnections() // They probably lead to the same lost replica.
			}
			if ctx.Err() != nil || !a.again(response, err) {
				return false, nil //nolint:nilerr // the caller looks at ctx itself
			}
			a.redirected = false
			a.retries++
			return true, nil
		},
		Backoff: func(_, _ time.Duration, attempt int, response *http.Response) time.Duration {
			if wait, asked := retryAfter(response); asked {
				return wait
			}
			return time.Duration(attempt) * reconnectStep
		},
	}
}

// lostPooledConnection reports whether an attempt failed because a pooled connection broke or stayed silent.
func (a *attempts) lostPooledConnection(ctx context.Context, err error) bool {
	if err == nil || !a.pooled || isFinal(err) {
		return false
	}
	return ctx.Err() == nil || errors.Is(context.Cause(ctx), errTimeout)
}

// isFinal reports whether another attempt would end in the same error.
func isFinal(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, badRedirect := errors.AsType[*review.CallError](err)
	return untrusted || badRedirect
}

// again reports whether it is safe, and of use, to repeat the call.
func (a *attempts) again(response *http.Response, err error) bool {
	if err == nil {
		wait, asked := retryAfter(response)
		return asked && a.retries < maxRetries && wait < time.Until(a.deadline)
	}
	if isFinal(err) || a.retries >= maxReconnects {
		return false
	}
	nothingWritten := !a.redirected && (!a.connected.Load() || bare(err).Error() == closedIdle)
	return a.repeatable || nothingWritten
}

// retryAfter is the wait that a plugin asks for, read as the apiserver reads it.
func retryAfter(response *http.Response) (time.Duration, bool) {
	if response == nil {
		return 0, false
	}
	if code := response.StatusCode; code != http.StatusTooManyRequests && code < http.StatusInternalServerError {
		return 0, false
	}
	seconds, err := strconv.ParseInt(response.Header.Get("Retry-After"), 10, 32)
	return time.Duration(seconds) * time.Second, err == nil
}
