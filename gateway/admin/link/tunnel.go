package link

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/usher-gateway/usher/gateway/tunnel"
)

// proxyName is the Service's webhook port, as the apiserver's proxy and the Role usher-tunnel name it.
const proxyName = "https:usher:443"

const useServer = "give the URL of a replica's admin port with --server"

// Tunnel reaches the gateway in a namespace through the apiserver's proxy for Services.
type Tunnel struct {
	Cluster   *rest.Config
	Namespace string
}

// Host is the name in the certificate of the gateway behind the tunnel.
func (t Tunnel) Host() string { return "usher." + t.Namespace + ".svc" }

// Dial opens a tunnel to one of the ready replicas, whatever the address. Its errors say what to do.
func (t Tunnel) Dial(ctx context.Context, _, _ string) (net.Conn, error) {
	client, err := rest.HTTPClientFor(t.Cluster)
	if err != nil {
		return nil, err
	}
	apiserver, _, err := rest.DefaultServerUrlFor(t.Cluster)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectWithin)
	defer cancel()
	proxy := apiserver.JoinPath("api/v1/namespaces", t.Namespace, "services", proxyName, "proxy")
	conn, err := tunnel.Dial(ctx, client, proxy.String())
	if err != nil {
		return nil, t.explain(err)
	}
	return conn, nil
}

func (t Tunnel) explain(err error) error {
	transport, isTransport := errors.AsType[*url.Error](err)
	switch {
	case errors.Is(err, tunnel.ErrNotServed):
		return fmt.Errorf("%w: it is an older release, or its tunnel is switched off; upgrade it, or %s",
			err, useServer)
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the apiserver refuses the kubeconfig's credentials; sign in to the cluster again: %w", err)
	case apierrors.IsForbidden(err):
		return fmt.Errorf("you may not open usher's tunnel in %s. The chart lets every user, unless it is an older "+
			"release or its value tunnel is off. Check --usher-namespace, or %s: %w", t.Namespace, useServer, err)
	case apierrors.IsNotFound(err):
		return fmt.Errorf("there is no Service usher in %s. Check --usher-namespace; "+
			"if usher runs outside the cluster, %s", t.Namespace, useServer)
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("the apiserver has opened no tunnel in time; usher status says whether it reaches usher")
	case isTransport:
		return fmt.Errorf("cannot reach the apiserver: %w", transport.Err)
	}
	return fmt.Errorf("the apiserver cannot reach usher for a tunnel: %w", err)
}

// Tunnelled is the transport of a link that dials a Tunnel.
type Tunnelled struct{ Transport http.RoundTripper }

// WrappedRoundTripper lets apimachinery's CloseIdleConnectionsFor find the connections.
func (t Tunnelled) WrappedRoundTripper() http.RoundTripper { return t.Transport }

// RoundTrip explains a 401. The apiserver has let the tunnel through, so the user is not simply signed out.
func (t Tunnelled) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := t.Transport.RoundTrip(r)
	if err != nil || response.StatusCode != http.StatusUnauthorized {
		return response, err
	}
	defer response.Body.Close()
	var status metav1.Status
	_ = json.NewDecoder(response.Body).Decode(&status) // The advice holds without it.
	return nil, apierrors.NewUnauthorized(fmt.Sprintf("usher cannot verify your credentials (%s). If $USHER_TOKEN is "+
		"set, renew or unset it. If a proxy signs you in to the apiserver, set it to a token that the apiserver "+
		"itself accepts, as from kubectl create token", status.Message))
}
