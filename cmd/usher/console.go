package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/usher-gateway/usher/gateway/admin/explain"
	"github.com/usher-gateway/usher/gateway/admin/relay"
)

// consoleOptions are the flags of usher console that are not the target's.
type consoleOptions struct {
	namespace string
	port      uint16
	noBrowser bool
}

func consoleCommand() *cobra.Command {
	t := new(target)
	var options consoleOptions
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Open the console in a browser, signed in with your kubeconfig",
		Long: `Open the console in a browser, signed in with your kubeconfig.

It reaches the gateway through the apiserver, or by --server or --data-dir, and serves
the page on loopback until you press Ctrl-C. The ClusterRole usher-console is enough.
If you have that role only in one namespace, name it with -n.

Whoever has the printed address can read what you can, while the command runs.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return runConsole(cmd.Context(), cmd, t, options) },
	}
	t.flags(cmd)
	f := cmd.Flags()
	f.StringVarP(&options.namespace, "namespace", "n", "", "begin with this namespace's requests (default: all)")
	f.Uint16Var(&options.port, "port", 0, "the port on 127.0.0.1 (default: a free one)")
	f.BoolVar(&options.noBrowser, "no-browser", false, "only print the address")
	return cmd
}

// runConsole serves the console until ctx ends.
func runConsole(ctx context.Context, cmd *cobra.Command, t *target, options consoleOptions) error {
	if problems := validation.IsDNS1123Label(options.namespace); options.namespace != "" && len(problems) > 0 {
		return fmt.Errorf("--namespace: %s", problems[0])
	}
	gateway, err := t.gateway()
	if err != nil {
		return err
	}
	defer utilnet.CloseIdleConnectionsFor(gateway.transport)
	if err := gateway.signIn(ctx, options.namespace); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:"+strconv.Itoa(int(options.port)))
	if err != nil {
		return fmt.Errorf("--port: %w", err)
	}
	config := relay.Config{Secret: rand.Text(), Gateway: gateway.url, Transport: gateway.transport}
	if gateway.cluster != nil {
		// The dry run is made from here, since usher cannot make it for a client certificate.
		config.Explain = explain.Handler(explain.Cluster{
			Config: gateway.cluster.Config(), Gateway: explain.Remote{Client: gateway.client()},
		})
	}
	address := fmt.Sprintf("http://%s/#token=%s", listener.Addr(), config.Secret)
	if options.namespace != "" {
		address += "&namespace=" + options.namespace
	}
	fmt.Fprintln(cmd.OutOrStdout(), "The console is at", address)
	cmd.PrintErrln("Keep that address to yourself. Ctrl-C closes the console.")
	if !options.noBrowser {
		cleanUp, err := openBrowser(address)
		if err != nil {
			warn(cmd, "open the address yourself, since no browser starts: "+err.Error())
		} else {
			defer cleanUp()
		}
	}
	server := &http.Server{Handler: relay.New(config), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// signIn makes the page's first call, so that a fault is told in the terminal and no browser opens.
func (g *gatewayAPI) signIn(ctx context.Context, namespace string) error {
	query := url.Values{"limit": {"1"}, "namespace": {namespace}}
	code, err := g.client().Do(ctx, http.MethodGet, "/v1/requests?"+query.Encode(), nil, new(any))
	switch {
	case code == http.StatusNotFound && apierrors.IsNotFound(err):
		return errors.New("the gateway is older than this command; upgrade it, or open its admin port in a browser")
	case code == http.StatusForbidden && namespace == "":
		return fmt.Errorf("%w; ask for the ClusterRole usher-console, or name your namespace with -n", err)
	case code == http.StatusForbidden:
		return fmt.Errorf("%w; ask for a RoleBinding to the ClusterRole usher-console there", err)
	}
	return err
}
