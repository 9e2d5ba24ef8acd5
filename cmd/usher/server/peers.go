package server

import (
	"cmp"
	"context"
	"net"
	"net/url"
	"os"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/usher-gateway/usher/gateway/admin"
	"github.com/usher-gateway/usher/gateway/admin/link"
	"github.com/usher-gateway/usher/gateway/cluster"
)

// peerDialTimeout ends the dial to a dead peer, which goes on after its caller has given up.
const peerDialTimeout = 3 * time.Second

// replicaName is the host's name, which in a Pod is the Pod's. Outside of Pods several replicas of a cluster may
// share a host, so there it also has the admin port.
func (c *Config) replicaName(adminAddress net.Addr) string {
	host, _ := os.Hostname()
	host = cmp.Or(host, "usher")
	if c.Cluster == nil || c.InPod {
		return host
	}
	_, port, _ := net.SplitHostPort(adminAddress.String())
	return host + ":" + port
}

// joinPeers has the replica keep its Lease until it leaves, and gives the way to the other replicas.
func (s *Server) joinPeers(ctx context.Context, adminAddress net.Addr) (admin.Peers, error) {
	if s.replica == nil {
		return admin.Alone{}, nil
	}
	credentials := s.replica.client.Config()
	credentials.Impersonate = rest.ImpersonationConfig{} // A peer sees the identity that the credentials prove.
	// Every replica's certificate has the name by which the apiserver calls usher.
	transport, err := link.Link{
		Credentials: credentials,
		CA:          func(context.Context) ([]byte, error) { return s.tls.bundle(), nil },
		ServerName:  s.config.Address.hostname(),
		Dial:        (&net.Dialer{Timeout: peerDialTimeout}).DialContext,
	}.Transport()
	if err != nil {
		return nil, err
	}
	roster := s.replica.caches.StartRoster(ctx, s.replica.namespace)
	ctx, s.leave = context.WithCancel(ctx)
	s.background.Go(func() {
		defer utilnet.CloseIdleConnectionsFor(transport)
		roster.Attend(ctx, cluster.Member{Name: s.name, Address: s.config.peerAddress(ctx, adminAddress)}, s.log)
	})
	return admin.Replicas{Self: s.name, Members: roster.Members, LastLoss: roster.Departed, Transport: transport}, nil
}

// peerAddress is where the other replicas reach a listener.
func (c *Config) peerAddress(ctx context.Context, listening net.Addr) string {
	host, port, _ := net.SplitHostPort(listening.String())
	if net.ParseIP(host).IsUnspecified() {
		hostname, _ := os.Hostname()
		host = cmp.Or(c.PodIP, sourceIP(ctx, c.Cluster), hostname)
	}
	return net.JoinHostPort(host, port)
}

// sourceIP is this host's address on its route to the apiserver, or empty. A UDP socket finds it and sends nothing.
func sourceIP(ctx context.Context, config *rest.Config) string {
	apiserver, err := url.Parse(config.Host)
	if err != nil {
		return ""
	}
	conn, err := new(net.Dialer).DialContext(ctx, "udp", net.JoinHostPort(apiserver.Hostname(), "443"))
	if err != nil {
		return ""
	}
	defer conn.Close()
	host, _, _ := net.SplitHostPort(conn.LocalAddr().String())
	return host
}
