package main

import (
	"context"
	"fmt"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/gateway/certs"
)

// servers is what runs in an add-on cluster for one row: the add-ons' servers, and on usher's side its replicas.
//
// In a row with two replicas, every call of the apiserver passes one balancer, on both sides. The balancer is a
// proxy that takes time, which kube-proxy does not, so usher's side must not be the only one to pay for it.
type servers struct {
	cluster   *addonCluster
	balanced  bool
	addons    []*httptest.Server
	replicas  []*rig.Usher
	balancers []*rig.Balancer
	// calls counts the calls about the load's Pods that the add-ons have received.
	calls atomic.Int64
}

// start returns once the apiserver calls the add-ons as the row needs. The caller calls stop, also after an error.
func (s *servers) start(ctx context.Context, b *bench, row addonRow) error {
	if err := s.startAddons(ctx, b.plugins.ca, row.wait); err != nil {
		return err
	}
	if err := s.cluster.install(ctx, b.plugins.ca.Cert, row.allSideEffects); err != nil {
		return err
	}
	if s.cluster.adopts {
		if err := s.startReplicas(ctx, b.usher, row.replicas); err != nil {
			return err
		}
		err := rig.Eventually(ctx, func() error {
			time.Sleep(100 * time.Millisecond) // The check is many requests, which would slow usher down.
			return s.cluster.checkAdopted(ctx)
		})
		if err != nil {
			return err
		}
	}
	return s.cluster.plane.Barrier(ctx)
}

func (s *servers) startAddons(ctx context.Context, ca *certs.Authority, wait time.Duration) error {
	handler := standIns(wait, &s.calls)
	for _, a := range addons() {
		pair, err := ca.Issue(24*time.Hour, serviceName+"."+a.name+".svc")
		if err != nil {
			return err
		}
		address := s.cluster.services[a.name]
		if calledByAPIServer := !s.cluster.adopts || a.staysNative; s.balanced && calledByAPIServer {
			backend := rig.FreeAddress()
			if err := s.balance(address, backend); err != nil {
				return err
			}
			address = backend
		}
		server, err := serveTLS(ctx, address, pair.Cert, pair.Key, handler)
		if err != nil {
			return err
		}
		s.addons = append(s.addons, server)
	}
	return nil
}

// startReplicas starts usher behind a Service. The apiserver then has separate connections for each entry,
// as in a real cluster. With a URL, all entries would share their connections.
func (s *servers) startReplicas(ctx context.Context, binary string, replicas int) error {
	plane, service := s.cluster.plane, s.cluster.services[rig.Namespace]
	addresses := []string{service}
	if s.balanced {
		addresses = nil
		for range replicas {
			addresses = append(addresses, rig.FreeAddress())
		}
		if err := s.balance(service, addresses...); err != nil {
			return err
		}
	}
	for _, address := range addresses {
		u, err := rig.StartUsher(binary, plane.Dir, nil, "--kubeconfig", plane.Kubeconfig,
			"--listen", address, "--service", fmt.Sprint(serviceName, ":", servicePort))
		if err != nil {
			return err
		}
		s.replicas = append(s.replicas, u)
		err = u.Await(func() error {
			_, err := get(ctx, u.MetricsURL+"/readyz")
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *servers) balance(address string, backends ...string) error {
	balancer, err := rig.NewBalancer(address)
	if err != nil {
		return err
	}
	balancer.Set(backends...)
	balancer.PickAtRandom(seed)
	s.balancers = append(s.balancers, balancer)
	return nil
}

// hangUp closes the apiserver's connections, so that each entry gets a replica anew.
func (s *servers) hangUp() {
	for _, balancer := range s.balancers {
		balancer.HangUp()
	}
	time.Sleep(50 * time.Millisecond) // A call would fail on a connection that the apiserver still takes for open.
}

// usherCalls returns how many calls to plugins the replicas have published, and how many of those were early.
func (s *servers) usherCalls(ctx context.Context) (all, early float64, err error) {
	for _, u := range s.replicas {
		page, err := scrape(ctx, u.MetricsURL)
		if err != nil {
			return 0, 0, err
		}
		all += page.sum("usher_plugin_calls_total")
		early += page.sum("usher_plugin_calls_total", `turn="early"`)
	}
	return all, early, nil
}

func (s *servers) stop() {
	for _, u := range slices.Backward(s.replicas) { // The leader is last, so that no other replica takes over.
		u.Stop(syscall.SIGINT)
	}
	for _, balancer := range s.balancers {
		balancer.Close()
	}
	for _, server := range s.addons {
		server.Close()
	}
}
