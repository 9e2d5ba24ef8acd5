package certs

import (
	"crypto/tls"
	"sync"
	"time"
)

const (
	servingLifetime = 90 * 24 * time.Hour
	renewBefore     = servingLifetime / 3
)

// Issuer keeps a serving certificate, in memory only, under the current CA.
type Issuer struct {
	authority func() *Authority
	hosts     []string

	mu      sync.Mutex
	signer  *Authority
	current *tls.Certificate
}

// NewIssuer returns an issuer for these host names and addresses.
func NewIssuer(authority func() *Authority, hosts []string) *Issuer {
	return &Issuer{authority: authority, hosts: hosts}
}

// Certificate gives the serving certificate. It makes a new one if the CA has
// changed, or if the present one has less than a third of its life left.
func (i *Issuer) Certificate() (*tls.Certificate, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	authority := i.authority()
	if i.signer == authority && time.Until(i.current.Leaf.NotAfter) > renewBefore {
		return i.current, nil
	}
	pair, err := authority.Issue(servingLifetime, i.hosts...)
	if err != nil {
		return nil, err
	}
	issued, err := tls.X509KeyPair(pair.Cert, pair.Key)
	if err != nil {
		return nil, err
	}
	i.signer, i.current = authority, &issued
	return i.current, nil
}
