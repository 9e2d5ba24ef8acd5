// Package upstream makes one call to one plugin: its own connections, its
// timeout, safe retries, a circuit breaker, and a checked reply.
package upstream

import (
	"context"
	"crypto/tls"
	"sync"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/usher-gateway/usher/gateway/dispatch/budget"
	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// Config is how plugins are reached. The zero value works.
type Config struct {
	Dialer Dialer
	// ClientCertificate is shown to plugins that ask for one. Nil shows none.
	ClientCertificate func() *tls.Certificate
	// Propagator passes the trace context on. Nil passes none.
	Propagator propagation.TextMapPropagator
}

// Pool holds a client for each plugin. It is safe for concurrent use.
type Pool struct {
	config  Config
	mu      sync.RWMutex
	clients map[clientKey]*client
	probers sync.WaitGroup
}

type clientKey struct{ name, endpoint string }

// NewPool returns an empty pool.
func NewPool(config Config) *Pool {
	return &Pool{config: config, clients: map[clientKey]*client{}}
}

// Admission is one admission call.
type Admission struct {
	Request *review.Request
	// Object stands in for the request's own.
	Object []byte
	// DryRun makes the call a dry run even if the request is none.
	DryRun bool
	// Room grows by the size of the reply.
	Room *budget.Lease
}

// Admit sends a review to a plugin, under a new uid as the apiserver does. It
// gives a reply or a call error, and the number of retries. The error's cause is
// Deadline if ctx ended before the plugin's own timeout, and Overloaded if
// there was no room for the reply. No failure policy applies to those two.
func (p *Pool) Admit(
	ctx context.Context, plugin *routing.Plugin, a Admission,
) (reply *review.Reply, retries int, callErr *review.CallError) {
	sent := review.Envelope{Kind: review.AdmissionKind, Version: plugin.Spec.ReviewVersion(), UID: uuid.NewUUID()}
	call := &post{
		plugin:     plugin,
		body:       a.Request.For(sent.Version, sent.UID, a.Object, a.DryRun),
		reply:      replyBuffer{room: a.Room},
		repeatable: a.DryRun || a.Request.IsDryRun() || plugin.Spec.SideEffectFree(),
		probe: func() [][]byte {
			probe, err := a.Request.Probe()
			if err != nil {
				return nil
			}
			return probe.For(sent.Version, review.ProbeName, probe.Object.Raw, true)
		},
	}
	defer call.reply.settle()
	body, retries, callErr := p.call(ctx, call)
	if callErr == nil {
		reply, callErr = sent.Check(body, plugin.Spec.Type == api.Mutating)
	}
	return reply, retries, callErr
}

// Convert has a plugin convert objects of one kind and version. It is otherwise like Admit.
func (p *Pool) Convert(
	ctx context.Context, plugin *routing.Plugin, c review.Conversion, room *budget.Lease,
) (converted []review.Object, retries int, callErr *review.CallError) {
	c.Envelope = review.Envelope{Kind: review.ConversionKind, Version: plugin.Spec.ReviewVersion(), UID: uuid.NewUUID()}
	call := &post{
		plugin:     plugin,
		body:       c.Request(),
		reply:      replyBuffer{room: room},
		repeatable: true,
		probe: func() [][]byte {
			probe, gvk := c, c.Objects[0].GVK
			probe.Objects = []review.Object{{GVK: gvk, Raw: review.Blank(gvk)}}
			return probe.Request()
		},
	}
	defer call.reply.settle()
	body, retries, callErr := p.call(ctx, call)
	if callErr == nil {
		converted, callErr = c.Check(body)
	}
	return converted, retries, callErr
}

func (p *Pool) call(ctx context.Context, post *post) ([]byte, int, *review.CallError) {
	if callErr := invalid(post.plugin); callErr != nil {
		return nil, 0, callErr
	}
	return p.client(post.plugin).call(ctx, post)
}

func (p *Pool) client(plugin *routing.Plugin) *client {
	key := clientKey{plugin.Name, plugin.Endpoint}
	p.mu.RLock()
	c := p.clients[key]
	p.mu.RUnlock()
	if c != nil {
		return c
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.clients[key] == nil {
		p.clients[key] = newClient(&plugin.Spec, p.config, &p.probers)
	}
	return p.clients[key]
}

// Open gives the call error that opened a plugin's breaker, or nil while it is closed.
func (p *Pool) Open(plugin *routing.Plugin) *review.CallError {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if c := p.clients[clientKey{plugin.Name, plugin.Endpoint}]; c != nil {
		return c.breaker.cause()
	}
	return nil
}

// Recovered gives the time at which a probe last closed a plugin's breaker, or the zero time.
func (p *Pool) Recovered(plugin *routing.Plugin) time.Time {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if c := p.clients[clientKey{plugin.Name, plugin.Endpoint}]; c != nil {
		return c.breaker.lastRecovery()
	}
	return time.Time{}
}

// Test gives the result of the last test connection to a valid plugin. It never waits, and sends no review. If the
// result is old, or passed before the given time, it makes a new test in the background.
func (p *Pool) Test(plugin *routing.Plugin, after time.Time) Test {
	c := p.client(plugin)
	return c.tester.get(&p.probers, after, func() *review.CallError { return c.connect(c.breaker.ctx, plugin, linger) })
}

// Connect makes a connection to a plugin as a call would, and closes it.
func (p *Pool) Connect(ctx context.Context, plugin *routing.Plugin) *review.CallError {
	return p.client(plugin).connect(ctx, plugin, 0)
}

// ConnectAndWait is Connect, and sees whether the plugin keeps the connection. In TLS 1.3
// a server that wants another client certificate says so only after the handshake.
func (p *Pool) ConnectAndWait(ctx context.Context, plugin *routing.Plugin) *review.CallError {
	return p.client(plugin).connect(ctx, plugin, linger)
}

func invalid(plugin *routing.Plugin) *review.CallError {
	if err := plugin.Err(); err != nil {
		return review.Errorf(review.Invalid, "its definition is invalid: %v", err)
	}
	return nil
}

// Retain closes the clients of all plugins except these. Calls under way finish.
func (p *Pool) Retain(plugins []*routing.Plugin) {
	keep := make(map[clientKey]bool, len(plugins))
	for _, plugin := range plugins {
		keep[clientKey{plugin.Name, plugin.Endpoint}] = true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for key, c := range p.clients {
		if !keep[key] {
			c.close()
			delete(p.clients, key)
		}
	}
}

// Close closes all clients and waits for their probes. No call may be under way.
func (p *Pool) Close() {
	p.Retain(nil)
	p.probers.Wait()
}
