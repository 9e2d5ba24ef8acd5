// Package link connects a client to a gateway's admin API: the command line, or another replica.
package link

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"k8s.io/client-go/util/cert"
)

// connectWithin allows for an apiserver that is far away, and is shorter than the console's patience.
const connectWithin = 8 * time.Second

// ErrImpersonation is the error for credentials that act as another user.
var ErrImpersonation = errors.New("the kubeconfig impersonates a user, and usher never does; " +
	"use a context without \"as\", or put that user's token into $USHER_TOKEN")

// Link is how to reach a gateway, and what to show it.
type Link struct {
	// Credentials are those of a kubeconfig or a ServiceAccount: a token, a client certificate or an exec plugin.
	Credentials *rest.Config
	// CA gives the bundle that vouches for the gateway, or nil for the system's roots.
	// It is asked at each handshake, so a link outlasts a rotation.
	CA func(context.Context) ([]byte, error)
	// ServerName is the name that the gateway's certificate must have.
	ServerName string
	// Dial opens the connection to a request's HOST:PORT. Nil dials it over TCP, through the environment's proxy.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Transport gives a transport for https URLs. It renews the credentials as client-go does, and shows them only to
// a gateway that the CA vouches for, even if the kubeconfig verifies no certificate.
func (l Link) Transport() (http.RoundTripper, error) {
	if l.Credentials.Impersonate.UserName != "" {
		return nil, ErrImpersonation
	}
	config, err := l.Credentials.TransportConfig()
	if err != nil {
		return nil, err
	}
	own, err := transport.TLSConfigFor(config)
	if err != nil {
		return nil, err
	}
	base := &http.Transport{
		DialContext:         l.Dial,
		TLSHandshakeTimeout: connectWithin,
		IdleConnTimeout:     50 * time.Second, // Balancers in front of an apiserver often close after a minute.
		MaxIdleConnsPerHost: 6,                // as many as a browser uses
		TLSClientConfig: &tls.Config{
			MinVersion:         tls.VersionTLS12,
			InsecureSkipVerify: true, //nolint:gosec // VerifyConnection verifies, with the current CA.
			VerifyConnection:   l.verify,
		},
	}
	if own != nil {
		base.TLSClientConfig.GetClientCertificate = own.GetClientCertificate
	}
	if l.Dial == nil {
		base.Proxy = http.ProxyFromEnvironment
	}
	config.Username, config.Password = "", "" // usher takes no password.
	wrapped, err := transport.HTTPWrappersForConfig(config, base)
	return renewing{wrapped}, err
}

func (l Link) verify(state tls.ConnectionState) error {
	ctx, cancel := context.WithTimeout(context.Background(), connectWithin)
	defer cancel()
	bundle, err := l.CA(ctx)
	if err != nil {
		return err
	}
	options := x509.VerifyOptions{DNSName: l.ServerName, Intermediates: x509.NewCertPool()}
	if bundle != nil {
		options.Roots, err = cert.NewPoolFromBytes(bundle)
		if err != nil {
			return fmt.Errorf("the gateway's CA: %w", err)
		}
	}
	for _, intermediate := range state.PeerCertificates[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	_, err = state.PeerCertificates[0].Verify(options)
	return err
}
