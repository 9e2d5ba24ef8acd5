package rig

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
)

// Balancer spreads TCP connections over backends in turn, as kube-proxy does
// for a Service. An open connection stays with its backend, even after Set removes that backend.
// With one backend it is a proxy, which a test can break in several ways.
type Balancer struct {
	listener net.Listener
	running  sync.WaitGroup
	dropping atomic.Bool

	mu       sync.Mutex
	backends []string
	next     int
	// random picks the backends. If it is nil, they take turns.
	random *rand.Rand
	// open lasts as long as the connections that are open now may. hangUp ends it.
	open   context.Context //nolint:containedctx // It is the lifetime of connections, not of a call.
	hangUp context.CancelFunc
}

// NewBalancer listens at an address, with no backends yet.
func NewBalancer(address string) (*Balancer, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
	if err != nil {
		return nil, err
	}
	b := &Balancer{listener: listener}
	b.open, b.hangUp = context.WithCancel(context.Background())
	b.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			b.running.Go(func() { b.forward(client) })
		}
	})
	return b, nil
}

// Address is where it listens.
func (b *Balancer) Address() string { return b.listener.Addr().String() }

// Set replaces the backends, each HOST:PORT. If the list has changed, the next connection goes to its first backend.
func (b *Balancer) Set(backends ...string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.Equal(b.backends, backends) {
		b.backends, b.next = backends, 0
	}
}

// PickAtRandom sends each new connection to a random backend. The same seed gives the same series of choices.
func (b *Balancer) PickAtRandom(seed uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.random = rand.New(rand.NewPCG(seed, 0)) //nolint:gosec // The choices must be repeatable.
}

// HangUp closes all open connections.
func (b *Balancer) HangUp() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.hangUp()
	b.open, b.hangUp = context.WithCancel(context.Background())
}

// Refuse closes all open connections, and each new one as soon as it arrives.
// The balancer keeps its port, so that no other process can take it.
func (b *Balancer) Refuse() {
	b.Set()
	b.HangUp()
}

// Blackhole keeps connections open and accepts new ones, but drops all that is sent on them.
func (b *Balancer) Blackhole() { b.dropping.Store(true) }

// Restore ends Refuse or Blackhole. It closes the open connections, since they may have lost bytes.
func (b *Balancer) Restore(backends ...string) {
	b.dropping.Store(false)
	b.HangUp()
	b.Set(backends...)
}

// pick returns the backend for a new connection, or "", and the connection's lifetime.
func (b *Balancer) pick() (string, context.Context) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.backends) == 0 {
		return "", b.open
	}
	if b.random != nil {
		return b.backends[b.random.IntN(len(b.backends))], b.open
	}
	backend := b.backends[b.next]
	b.next = (b.next + 1) % len(b.backends)
	return backend, b.open
}

// forward tries one backend only. If that is down, the client's connection fails.
func (b *Balancer) forward(client net.Conn) {
	defer client.Close()
	address, life := b.pick()
	if address == "" {
		return
	}
	backend, err := new(net.Dialer).DialContext(life, "tcp", address)
	if err != nil {
		return
	}
	closeBoth := func() {
		client.Close()
		backend.Close()
	}
	defer context.AfterFunc(life, closeBoth)()
	// Closing takes a moment, and nothing may pass once HangUp has returned.
	lost := func() bool { return b.dropping.Load() || life.Err() != nil }
	b.running.Go(func() {
		_, _ = io.Copy(lossy{backend, lost}, client)
		closeBoth()
	})
	_, _ = io.Copy(lossy{client, lost}, backend)
	closeBoth()
}

// lossy is a writer that drops its input whenever lost says so.
type lossy struct {
	to   io.Writer
	lost func() bool
}

func (l lossy) Write(data []byte) (int, error) {
	if l.lost() {
		return len(data), nil
	}
	return l.to.Write(data)
}

// Close ends all connections.
func (b *Balancer) Close() {
	b.listener.Close()
	b.mu.Lock()
	b.hangUp()
	b.mu.Unlock()
	b.running.Wait()
}
