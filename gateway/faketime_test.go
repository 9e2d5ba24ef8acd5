package gateway_test

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/usher-gateway/usher/gateway/dispatch/upstream"
	"github.com/usher-gateway/usher/plugins/plugintest"
	"github.com/usher-gateway/usher/routing"
)

// withFakeTime runs a test whose result depends on what happens before a timeout. The rig's connections are in
// memory, and the clock moves only when every goroutine is waiting. So the speed of the machine does not matter.
func withFakeTime(t *testing.T, test func(t *testing.T, r *rig)) {
	t.Helper()
	withReplicas(t, routing.Environment{}, 1, func(t *testing.T, replicas []*rig) { test(t, replicas[0]) })
}

// withReplicas is withFakeTime for several gateways, which share the server for their plugins.
func withReplicas(t *testing.T, env routing.Environment, count int, test func(t *testing.T, replicas []*rig)) {
	t.Helper()
	plugins := plugintest.NewServer(t) // Only its handlers and its certificate are used.
	synctest.Test(t, func(t *testing.T) {
		// This runs last. It lets the timers of closed connections expire, so that no goroutine is left.
		t.Cleanup(func() { time.Sleep(patience) })

		toPlugins := newPipeListener()
		serve(t, tls.NewListener(toPlugins, plugins.TLS.Clone()), plugins)
		var replicas []*rig
		for range count {
			r, handler := assemble(t, plugins, env, upstream.Dialer{Dial: toPlugins.dial})
			toGateway := newPipeListener()
			serve(t, toGateway, handler)
			r.url = "http://localhost"
			r.client.Transport = &http.Transport{DialContext: toGateway.dial}
			replicas = append(replicas, r)
		}
		test(t, replicas)
	})
}

// serve runs an HTTP server until the test ends.
func serve(t *testing.T, listener net.Listener, handler http.Handler) {
	server := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	t.Cleanup(func() {
		_ = server.Close()
		waitFor(t, "the server stops", &serving)
		synctest.Wait() // Close does not wait for the handlers.
	})
}

// pipeListener accepts the in-memory connections that its dial method makes.
type pipeListener struct {
	incoming chan net.Conn
	closed   chan struct{}
	once     sync.Once
}

func newPipeListener() *pipeListener {
	return &pipeListener{incoming: make(chan net.Conn), closed: make(chan struct{})}
}

func (l *pipeListener) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.incoming <- server:
		return client, nil
	case <-l.closed:
		return nil, net.ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.incoming:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (*pipeListener) Addr() net.Addr { return &net.TCPAddr{} }
