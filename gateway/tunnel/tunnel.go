// Package tunnel carries connections to the admin API in WebSockets to the webhook port. That is the one port which
// the apiserver is known to reach, so its proxy for Services takes any kubectl user there.
//
// A tunnel grants nothing. Inside it run TLS and the admin API's own checks, as on the admin port. That lets the
// user's credentials through, which the apiserver takes off every request that it passes on.
package tunnel

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"
)

// Path is where the webhook port takes tunnels.
const Path = "/tunnel"

const linger = 5 * time.Second

// Listener is both the handler of Path, and the listener that gives each tunnel as a connection.
type Listener struct {
	slots   slots
	arrived chan net.Conn
	closed  chan struct{}
	close   func()
}

// NewListener returns a listener. Its server must have ConnContext as its http.Server.ConnContext.
func NewListener() *Listener {
	l := &Listener{arrived: make(chan net.Conn), closed: make(chan struct{})}
	l.close = sync.OnceFunc(func() { close(l.closed) })
	return l
}

// ServeHTTP carries one tunnel, until one of its ends closes it or it loses its slot.
func (l *Listener) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return // Accept has answered.
	}
	defer socket.CloseNow() //nolint:errcheck // Nobody is left to tell.
	ctx, end := context.WithCancel(context.WithoutCancel(r.Context()))
	defer end()
	slot := l.slots.take(end)
	defer slot.release()

	// An http.Server interrupts its reads with deadlines. A WebSocket would not survive that, and a pipe does.
	near, far := net.Pipe()
	context.AfterFunc(ctx, func() { _ = near.Close() })
	select {
	case l.arrived <- &conn{Conn: far, slot: slot}:
	case <-l.closed:
		return
	}
	outside := websocket.NetConn(ctx, socket, websocket.MessageBinary)
	var inward sync.WaitGroup
	inward.Go(func() {
		_, _ = io.Copy(near, outside)
		end()
	})
	_, _ = io.Copy(outside, near)
	end()
	inward.Wait()
}

// Accept waits for the next tunnel.
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.arrived:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Close takes no more tunnels. Those that are open stay so.
func (l *Listener) Close() error {
	l.close()
	return nil
}

// Addr has no host, since the listener has no port of its own.
func (*Listener) Addr() net.Addr { return &net.TCPAddr{} }

// conn is the server's end of a tunnel.
type conn struct {
	net.Conn
	slot *Slot
}

// Close gives the last answer some time to leave. A client that does not read it cannot keep the tunnel.
func (c *conn) Close() error {
	time.AfterFunc(linger, c.slot.end)
	return c.Conn.Close()
}

type slotKey struct{}

// ConnContext lets From find the tunnel of a request. It leaves the context of any other connection as it is.
func ConnContext(ctx context.Context, c net.Conn) context.Context {
	if secure, ok := c.(*tls.Conn); ok {
		c = secure.NetConn()
	}
	if tunnel, ok := c.(*conn); ok {
		return context.WithValue(ctx, slotKey{}, tunnel.slot)
	}
	return ctx
}

// From gives the slot of the tunnel that a request came through, or nil.
func From(ctx context.Context) *Slot {
	slot, _ := ctx.Value(slotKey{}).(*Slot)
	return slot
}
