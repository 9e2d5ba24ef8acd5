package server

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/usher-gateway/usher/gateway/certs"
)

// credentials are a gateway's certificates. Each is asked for anew at every handshake.
type credentials struct {
	serving       func() (*tls.Certificate, error)
	bundle        func() []byte // what the apiserver is to trust, in cluster mode
	authority     func() *certs.Authority
	clientCA      *certs.Files[certs.Bundle]
	userCA        func() *x509.CertPool // the apiserver's, for its users' certificates
	towardPlugins func() *tls.Certificate
}

// loadCredentials loads those that are given as files.
func loadCredentials(config *Config, log *slog.Logger) (c credentials, err error) {
	if config.ClientCA != "" {
		c.clientCA, err = certs.CABundle(config.ClientCA, log)
		if err != nil {
			return c, fmt.Errorf("--client-ca: %w", err)
		}
	}
	if config.PluginCert != "" {
		pair, err := certs.KeyPair(config.PluginCert, config.PluginKey, log)
		if err != nil {
			return c, fmt.Errorf("--plugin-cert: %w", err)
		}
		c.towardPlugins = pair.Get
		if config.ClientCA == "" {
			log.Warn("without --client-ca, whoever reaches the webhook port " +
				"reaches the plugins with usher's client certificate")
		}
	}
	if config.TLSCert == "" {
		return c, nil
	}
	pair, err := certs.KeyPair(config.TLSCert, config.TLSKey, log)
	if err != nil {
		return c, fmt.Errorf("--tls-cert: %w", err)
	}
	c.serving = func() (*tls.Certificate, error) { return pair.Get(), nil }
	if config.Cluster != nil {
		c.bundle, err = loadBundle(config, pair.Get(), log)
	}
	return c, err
}

// loadBundle finds the CA of a given certificate: in --ca-bundle, in the ca.crt
// beside it as a TLS Secret has one, or at the end of its own chain. Publishing
// a bundle that does not vouch for it would fail every call, so that is checked.
func loadBundle(config *Config, serving *tls.Certificate, log *slog.Logger) (func() []byte, error) {
	file := config.CABundle
	if file == "" {
		file = filepath.Join(filepath.Dir(config.TLSCert), CAFile)
		if _, err := os.Stat(file); err != nil {
			file = config.TLSCert
		}
	}
	bundle, err := certs.CABundle(file, log)
	if err != nil {
		return nil, fmt.Errorf("--ca-bundle: %w", err)
	}
	options := x509.VerifyOptions{
		DNSName: config.Address.hostname(), Roots: bundle.Get().Pool, Intermediates: x509.NewCertPool(),
	}
	for _, der := range serving.Certificate[1:] {
		if intermediate, err := x509.ParseCertificate(der); err == nil {
			options.Intermediates.AddCert(intermediate)
		}
	}
	if _, err := serving.Leaf.Verify(options); err != nil {
		return nil, fmt.Errorf("the apiserver would not trust --tls-cert by %s: %w", file, err)
	}
	selfSigned := string(serving.Leaf.RawIssuer) == string(serving.Leaf.RawSubject)
	if file == config.TLSCert && len(serving.Certificate) == 1 && !selfSigned {
		return nil, fmt.Errorf("give the CA of %s with --ca-bundle, or its renewal would fail calls", file)
	}
	return func() []byte { return bundle.Get().PEM }, nil
}

// issue has the gateway make its own serving certificate.
func (c *credentials) issue(authority func() *certs.Authority, hosts []string) {
	c.authority = authority
	c.serving = certs.NewIssuer(authority, hosts).Certificate
}

func (c *credentials) server() *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.serving() },
	}
}

// admin asks for a client certificate if the apiserver takes any. The API verifies it at each request.
func (c *credentials) admin() *tls.Config {
	if c.userCA == nil {
		return c.server()
	}
	return c.asking(tls.RequestClientCert, c.userCA)
}

// webhook verifies a client certificate if one is shown. protect insists on it.
func (c *credentials) webhook() *tls.Config {
	if c.clientCA == nil {
		return c.server()
	}
	return c.asking(tls.VerifyClientCertIfGiven, func() *x509.CertPool { return c.clientCA.Get().Pool })
}

// asking asks for a client certificate whenever there are CAs for one.
func (c *credentials) asking(how tls.ClientAuthType, authorities func() *x509.CertPool) *tls.Config {
	config := c.server()
	config.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
		current := c.server()
		current.ClientCAs = authorities()
		if current.ClientCAs != nil {
			current.ClientAuth = how
		}
		return current, nil
	}
	return config
}

// expiries are when the certificates end, by their role.
func (c *credentials) expiries() map[string]time.Time {
	ends := map[string]time.Time{}
	if serving, err := c.serving(); err == nil {
		ends["serving"] = serving.Leaf.NotAfter
	}
	if c.authority != nil {
		ends["ca"] = c.authority().Certificate().NotAfter
	}
	if c.towardPlugins != nil {
		ends["client"] = c.towardPlugins().Leaf.NotAfter
	}
	return ends
}
