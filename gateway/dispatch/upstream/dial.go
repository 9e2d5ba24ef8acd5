package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync"
	"time"

	"golang.org/x/net/http/httpproxy"
	regv1 "k8s.io/api/admissionregistration/v1"

	"github.com/usher-gateway/usher/plugins/api"
)

// headStart is how long one of a host's addresses is tried alone, before the next is tried too.
// It is what Go's own dialer, and so the apiserver's, gives to the first IP family.
const headStart = 300 * time.Millisecond

// Dialer makes connections to plugins. It never makes one to an address where
// a cloud serves credentials. The zero value uses the system's resolver and network.
type Dialer struct {
	// Service gives the host and port of a Service. Nil leaves its name to DNS.
	Service func(ctx context.Context, service *regv1.ServiceReference) (address string, err error)
	// Lookup and Dial stand in for the system's.
	Lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)
	Dial   func(ctx context.Context, network, address string) (net.Conn, error)
}

// proxy gives the function that chooses one plugin's proxy from HTTPS_PROXY and NO_PROXY. Loopback never
// has one. Nor has a Service: usher runs beside it, and a proxy for the way out of the cluster could not reach it.
func proxy(spec *api.Spec) func(*http.Request) (*url.URL, error) {
	if spec.ClientConfig.Service != nil {
		return nil
	}
	proxyFor := httpproxy.FromEnvironment().ProxyFunc()
	return func(request *http.Request) (*url.URL, error) { return proxyFor(request.URL) }
}

// to gives the dial function for one plugin.
func (d Dialer) to(spec *api.Spec) dialFunc {
	if d.Lookup == nil {
		d.Lookup = net.DefaultResolver.LookupNetIP
	}
	if d.Dial == nil {
		d.Dial = (&net.Dialer{Timeout: api.MaxTimeout + time.Second}).DialContext
	}
	target, socket := spec.Address()
	service := spec.ClientConfig.Service
	return func(ctx context.Context, _, address string) (net.Conn, error) {
		if socket != "" {
			return d.Dial(ctx, "unix", socket)
		}
		if service != nil && d.Service != nil {
			resolved, err := d.Service(ctx, service)
			if err != nil {
				return nil, dialError(err)
			}
			address = resolved
		}
		addresses, err := d.resolve(ctx, address, target.Scheme == "http")
		if err != nil {
			return nil, dialError(err)
		}
		return d.dialFirst(ctx, addresses)
	}
}

// resolve gives a host's IP addresses, each with the port, and checks that they may be dialled.
// The caller dials these and not the name, which could resolve differently the next time.
func (d Dialer) resolve(ctx context.Context, address string, loopbackOnly bool) ([]string, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	ips, err := d.lookup(ctx, host)
	if err != nil {
		return nil, err
	}
	var addresses []string
	refusal := errors.New("no address for " + host)
	for _, ip := range ips {
		ip = ip.Unmap()
		switch {
		case api.IsMetadataAddress(ip):
			refusal = fmt.Errorf("%s is a cloud's metadata address, which usher never dials", ip)
		case loopbackOnly && !ip.IsLoopback():
			refusal = fmt.Errorf("%s is not a loopback address, as plain http needs", ip)
		default:
			addresses = append(addresses, net.JoinHostPort(ip.String(), port))
		}
	}
	if len(addresses) == 0 {
		return nil, refusal
	}
	return addresses, nil
}

func (d Dialer) lookup(ctx context.Context, host string) ([]netip.Addr, error) {
	if ip, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{ip}, nil // The resolver would drop an IPv6 zone.
	}
	return d.Lookup(ctx, "ip", host)
}

// dialFirst gives the first connection that it can make. It tries the next
// address as soon as the one before has failed, or has had its head start.
func (d Dialer) dialFirst(ctx context.Context, addresses []string) (net.Conn, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	winner := make(chan net.Conn, 1)
	errs := make([]error, len(addresses))
	var dials sync.WaitGroup
	for i, address := range addresses {
		failed := make(chan struct{})
		dials.Go(func() {
			conn, err := d.Dial(ctx, "tcp", address)
			if err != nil {
				errs[i] = err
				close(failed)
				return
			}
			select {
			case winner <- conn:
				stop()
			default:
				conn.Close()
			}
		})
		select {
		case <-failed:
		case <-time.After(headStart):
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			break
		}
	}
	dials.Wait()
	if len(winner) == 0 {
		return nil, cmp.Or(errs...)
	}
	return <-winner, nil
}

func dialError(err error) error { return &net.OpError{Op: "dial", Net: "tcp", Err: err} }
