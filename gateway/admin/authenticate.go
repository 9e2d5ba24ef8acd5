package admin

import (
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"strings"

	"golang.org/x/time/rate"
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/usher-gateway/usher/gateway/tunnel"
)

// authenticate limits the rate, and finds out who calls.
func (s *server) authenticate(r *http.Request, header http.Header) (*request, error) {
	// All tunnels come from the apiserver, so their limit is for each user. A tunnel that has none ends with its 401.
	slot := tunnel.From(r.Context())
	// A replica asks on behalf of all its users, so one of those must not use up its limit.
	if _, isPeer := s.peers.Get(credentialsOf(r)); slot == nil && !isPeer {
		host, _, _ := net.SplitHostPort(r.RemoteAddr)
		if err := s.limit("address", host); err != nil {
			return nil, err
		}
	}
	caller, err := s.caller(r)
	if err != nil {
		return nil, err
	}
	authenticated := &request{http: r, caller: caller, header: header}
	if strings.HasPrefix(r.URL.Path, peerPaths) {
		authenticated.user, err = s.peer(authenticated)
		authenticated.isPeer = err == nil
	} else {
		authenticated.user, err = caller.User(r.Context())
	}
	if err != nil {
		return nil, err
	}
	if slot != nil {
		slot.Claim(authenticated.user.Username)
		if err := s.limit("user", authenticated.user.Username); err != nil {
			return nil, err
		}
	}
	header.Set(replicaHeader, s.config.Replica().Name)
	return authenticated, nil
}

// caller prefers a token to a client certificate, since only a token lets usher write.
func (s *server) caller(r *http.Request) (Caller, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	switch {
	case strings.EqualFold(scheme, "Bearer") && token != "":
		return s.config.Backend.Caller(token)
	case s.config.Backend.Certified != nil && r.TLS != nil && len(r.TLS.PeerCertificates) > 0:
		return s.config.Backend.Certified(r)
	}
	return nil, apierrors.NewUnauthorized("send a token in the header Authorization: Bearer TOKEN")
}

// peer gives the user of a caller that has the right of a replica. Replicas ask each other every few seconds,
// so it remembers their credentials for a while, which spares the apiserver two calls each time.
func (s *server) peer(r *request) (authenticationv1.UserInfo, error) {
	key := credentialsOf(r.http)
	known, _ := s.peers.Get(key)
	if user, ok := known.(authenticationv1.UserInfo); ok {
		return user, nil
	}
	user, err := r.caller.User(r.http.Context())
	if err != nil {
		return user, err
	}
	if err := r.mayAsPeer(); err != nil {
		return user, err
	}
	s.peers.Set(key, user, rememberPeers)
	return user, nil
}

// credentialsOf is a digest of a request's token and certificate.
func credentialsOf(r *http.Request) [sha256.Size]byte {
	credentials := []byte(r.Header.Get("Authorization") + "\n")
	if r.TLS != nil && len(r.TLS.PeerCertificates) > 0 {
		credentials = append(credentials, r.TLS.PeerCertificates[0].Raw...)
	}
	return sha256.Sum256(credentials)
}

// limit counts a request of one address or user.
func (s *server) limit(kind, name string) error {
	key := [2]string{kind, name}
	known, _ := s.limiters.Get(key)
	limiter, ok := known.(*rate.Limiter)
	if !ok {
		limiter = rate.NewLimiter(RequestsPerSecond, 2*RequestsPerSecond)
		s.limiters.Add(key, limiter)
	}
	if limiter.Allow() {
		return nil
	}
	message := fmt.Sprintf("more than %d requests a second from one %s", RequestsPerSecond, kind)
	return apierrors.NewTooManyRequests(message, 1)
}
