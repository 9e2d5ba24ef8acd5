package upstream_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/usher-gateway/usher/gateway/certs"
	"github.com/usher-gateway/usher/gateway/dispatch/upstream"
	"github.com/usher-gateway/usher/plugins/plugintest"
)

// newTLSNetwork is newNetwork with TLS. Each dial first calls connect, and fails if that does.
func newTLSNetwork(t *testing.T, latency time.Duration, connect func() error) (*network, caller) {
	t.Helper()
	ca, err := certs.NewAuthority(time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	pair, err := certs.NewIssuer(func() *certs.Authority { return ca }, []string{"127.0.0.1"}).Certificate()
	if err != nil {
		t.Fatal(err)
	}
	n := new(network)
	n.handle(plugintest.After(latency, plugintest.Allow()))
	dial := func(context.Context, string, string) (net.Conn, error) {
		number := n.dials.Add(1)
		if err := connect(); err != nil {
			return nil, err
		}
		client, server := net.Pipe()
		context.AfterFunc(t.Context(), func() { server.Close() })
		go n.converse(t.Context(), tls.Server(server, &tls.Config{Certificates: []tls.Certificate{*pair}}), number)
		return client, nil
	}
	address := at("https://127.0.0.1")
	address.CABundle = ca.Cert
	return n, newCaller(t, upstream.Config{Dialer: upstream.Dialer{Dial: dial}}, address)
}

// burst makes so many calls at once. It returns how long they took together, and how many failed.
func (c caller) burst(size int) (took time.Duration, failed int32) {
	began := time.Now()
	var failures atomic.Int32
	var calls sync.WaitGroup
	for range size {
		calls.Go(func() {
			if _, callErr := c.call("x", "Pod"); callErr != nil {
				failures.Add(1)
			}
		})
	}
	calls.Wait()
	return time.Since(began), failures.Load()
}

func TestABurstMakesTheConnectionsThatItNeeds(t *testing.T) {
	const ms = time.Millisecond
	for name, test := range map[string]struct {
		latency, connect, within time.Duration
		mostDials                int32
	}{
		"a quick plugin": {latency: 5 * ms, connect: 10 * ms, within: 100 * ms, mostDials: 30},
		"a slow plugin":  {latency: 2 * time.Second, connect: ms, within: 2050 * ms, mostDials: 100},
		// These wait one short turn at most.
		"a slow plugin far away":    {latency: 2 * time.Second, connect: 500 * ms, within: 2700 * ms, mostDials: 100},
		"a plugin near its timeout": {latency: 9500 * ms, connect: 100 * ms, within: 9800 * ms, mostDials: 100},
	} {
		synctest.Test(t, func(t *testing.T) {
			n, c := newTLSNetwork(t, test.latency, func() error {
				time.Sleep(test.connect)
				return nil
			})
			took, failed := c.burst(100)
			time.Sleep(time.Minute) // Dials can outlive their calls.
			if dials := n.dials.Load(); failed > 0 || took > test.within || dials > test.mostDials {
				t.Errorf("%s: 100 calls took %s and %d dials, and %d failed", name, took, dials, failed)
			}
		})
	}
}

func TestDialsThatHangOrFailGiveUpTheirTurns(t *testing.T) {
	for hang, delay := range map[time.Duration]time.Duration{0: 0, 30 * time.Second: 2 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			var down atomic.Bool
			_, c := newTLSNetwork(t, 0, func() error {
				if !down.Load() {
					return nil
				}
				time.Sleep(hang)
				return errors.New("no route to host")
			})
			down.Store(true)
			go c.burst(20)
			time.Sleep(100*time.Millisecond + delay)
			down.Store(false)
			if took, failed := c.burst(1); took > 0 || failed > 0 {
				t.Errorf("after dials that hang for %s, a call took %s, and %d failed", hang, took, failed)
			}
			time.Sleep(time.Minute)
		})
	}
}
