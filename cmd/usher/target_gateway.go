package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/usher-gateway/usher/cmd/usher/server"
	"github.com/usher-gateway/usher/gateway/admin/link"
	"github.com/usher-gateway/usher/gateway/cluster"
	"github.com/usher-gateway/usher/gateway/controller/ca"
	"github.com/usher-gateway/usher/plugins/client"
)

// gatewayAPI is the way to a gateway's admin API.
type gatewayAPI struct {
	url *url.URL
	// transport verifies the gateway, and adds the credentials.
	transport http.RoundTripper
	// cluster is set if the credentials are those of its kubeconfig.
	cluster *cluster.Client
}

func (g *gatewayAPI) client() *client.Client { return client.ForTransport(g.url.String(), g.transport) }

// admin gives a client of the gateway's admin API.
func (t *target) admin(cmd *cobra.Command) (*client.Client, error) {
	gateway, err := t.gateway()
	if err != nil {
		return nil, err
	}
	c := gateway.client()
	c.Warn = func(text string) { warn(cmd, text) }
	return c, nil
}

// gateway goes to the admin port that the flags name, or else through the tunnel. It sends nothing yet.
func (t *target) gateway() (*gatewayAPI, error) {
	direct := t.namesGateway()
	token, bundle, err := t.given()
	if err != nil {
		return nil, err
	}
	g := new(gatewayAPI)
	l := link.Link{
		Credentials: &rest.Config{BearerToken: token},
		CA:          func(context.Context) ([]byte, error) { return bundle, nil }, // Nil is the system's roots.
	}
	kube, err := t.cluster.connect()
	switch {
	case errors.Is(err, errNoCluster) && !direct:
		return nil, errNoTarget
	case err != nil && !direct:
		return nil, err
	case err != nil && token == "":
		return nil, fmt.Errorf("give a token for %s with --data-dir, --token-file or $USHER_TOKEN: %w", t.server, err)
	case token == "":
		g.cluster = kube
		l.Credentials = kube.Config()
	}
	if kube != nil && bundle == nil {
		l.CA = func(ctx context.Context) ([]byte, error) { return publishedCA(ctx, kube, t.home) }
	}
	address := cmp.Or(t.server, client.DefaultServer)
	if !direct {
		tunnel := link.Tunnel{Cluster: kube.Config(), Namespace: t.home}
		address = "https://" + tunnel.Host()
		l.Dial = tunnel.Dial
	}
	g.url, err = url.Parse(address)
	if err != nil || g.url.Scheme != "https" || g.url.Hostname() == "" {
		return nil, fmt.Errorf("the server %q must start with https://, since it is sent a token", address)
	}
	l.ServerName = g.url.Hostname()
	g.transport, err = l.Transport()
	if !direct {
		g.transport = link.Tunnelled{Transport: g.transport}
	}
	return g, err
}

var errNoTarget = errors.New("name a gateway with --data-dir or --server, or a cluster with --kubeconfig")

// given reads the token and the CA that the flags and the environment name. Either may be empty.
func (t *target) given() (token string, bundle []byte, err error) {
	token = os.Getenv("USHER_TOKEN")
	tokenFile, caFile := t.tokenFile, t.caFile
	if t.dataDir != "" {
		tokenFile = cmp.Or(tokenFile, filepath.Join(t.dataDir, server.TokenFile))
		caFile = cmp.Or(caFile, filepath.Join(t.dataDir, server.CAFile))
	}
	if tokenFile != "" {
		data, err := os.ReadFile(tokenFile)
		if err != nil {
			return "", nil, err
		}
		token = string(data)
	}
	token = strings.TrimSpace(token)
	// A cluster's token goes only to a gateway that the cluster vouches for, unless it is asked for by name.
	if token == "" && (tokenFile != "" || caFile != "" && !t.cluster.named()) {
		return "", nil, errors.New("give a token with --token-file or $USHER_TOKEN, " +
			"or name the --kubeconfig or --context whose token to send")
	}
	if caFile == "" {
		return token, nil, nil
	}
	bundle, err = os.ReadFile(caFile)
	if err != nil {
		return "", nil, err
	}
	if _, err := cert.ParseCertsPEM(bundle); err != nil {
		return "", nil, fmt.Errorf("%s: %w", caFile, err)
	}
	return token, bundle, nil
}

// publishedCA reads the CA that vouches for the gateway in a namespace. It is never nil.
func publishedCA(ctx context.Context, client *cluster.Client, namespace string) ([]byte, error) {
	public, err := client.Kubernetes.CoreV1().ConfigMaps(namespace).Get(ctx, ca.Name, metav1.GetOptions{})
	if apierrors.IsUnauthorized(err) {
		return nil, apierrors.NewUnauthorized("the cluster does not accept your credential; it may have expired")
	}
	if err != nil {
		// Any other Status is not wrapped, since it would be taken for the gateway's answer.
		return nil, fmt.Errorf("cannot read usher's CA in %s; "+
			"check --usher-namespace, or give --server and --ca-file: %s", namespace, err.Error())
	}
	return []byte(public.Data[ca.BundleKey]), nil
}
