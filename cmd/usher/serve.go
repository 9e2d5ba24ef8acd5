package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"go.opentelemetry.io/otel"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/usher-gateway/usher/cmd/usher/server"
)

func serveCommand() *cobra.Command {
	config := server.Config{Version: version()}
	var kubeconfig string
	var level slog.Level
	var delay time.Duration
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the gateway",
		Long: `Run the gateway.

With --kubeconfig, or in a Pod unless --data-dir is given, it runs in cluster mode:
plugins are custom resources, and usher keeps its own webhook configurations and
certificate. Otherwise its plugins come from --config and from the admin API.

Traces are set up by the standard OTEL_* variables.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := chooseMode(&config, kubeconfig); err != nil {
				return err
			}
			log := slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: level}))
			paceGC()
			klog.SetSlogLogger(log)
			otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("telemetry", "error", err) }))
			return serve(cmd.Context(), config, delay, log)
		},
	}
	f := cmd.Flags()
	f.StringVar(&config.Path, "config", "",
		"a file or folder of AdmissionPlugins and PluginOverrides, reloaded on change")
	f.StringVar(&kubeconfig, "kubeconfig", "", "run in cluster mode with this kubeconfig")
	addressFlags(cmd, &config.Address)
	f.StringVar(&config.Listen, "listen", "127.0.0.1:8443", "address of the webhook port (TLS)")
	f.StringVar(&config.AdminListen, "admin-listen", "127.0.0.1:8444", "address of the API and console (TLS)")
	f.StringVar(&config.MetricsListen, "metrics-listen", "127.0.0.1:9090",
		"address of /metrics, /healthz and /readyz (plain)")
	f.StringVar(&config.DataDir, "data-dir", "",
		"without a cluster, the folder for ca.crt, admin.token and registrations "+
			"(default: usher in the user's config folder)")
	f.StringVar(&config.TLSCert, "tls-cert", "", "serve this certificate, reloaded on change, in place of usher's own")
	f.StringVar(&config.TLSKey, "tls-key", "", "the key of --tls-cert")
	f.StringVar(&config.CABundle, "ca-bundle", "",
		"in cluster mode, the CA of --tls-cert (default: the ca.crt beside it, or its own chain)")
	f.StringVar(&config.ClientCA, "client-ca", "", "require a client certificate from this CA for admission calls")
	f.StringVar(&config.PluginCert, "plugin-cert", "", "a client certificate to show to plugins, reloaded on change")
	f.StringVar(&config.PluginKey, "plugin-key", "", "the key of --plugin-cert")
	f.BoolVar(&config.Tunnel, "tunnel", false,
		"in cluster mode, also serve the admin API through the webhook port, for usher console and other commands")
	f.BoolVar(&config.BarePaths, "bare-paths", false,
		"in cluster mode, also serve /mutate and /validate, to anyone who reaches the webhook port")
	f.BoolVar(&config.NoAdoption, "no-adoption", false,
		"in cluster mode, adopt no webhook configuration, and say so in each Adoption")
	f.DurationVar(&config.CAOverlap, "ca-overlap", 5*time.Minute,
		"in cluster mode, how long each step of a CA rotation lasts")
	f.DurationVar(&delay, "shutdown-delay", 5*time.Second, "how long to go on serving, unready, after SIGTERM")
	f.TextVar(&level, "log-level", slog.LevelInfo, "debug (every review), info, warn or error")
	return cmd
}

func addressFlags(cmd *cobra.Command, address *server.Address) {
	f := cmd.Flags()
	f.StringVar(&address.Namespace, "namespace", "",
		"usher's own namespace, which is exempt from plugins (in a cluster, default "+server.DefaultNamespace+")")
	f.StringVar(&address.Service, "service", "",
		"the NAME or NAME:PORT of the Service by which the apiserver reaches usher")
	f.StringVar(&address.AdvertiseURL, "advertise-url", "", "the URL by which the apiserver reaches usher")
}

func chooseMode(config *server.Config, kubeconfig string) (err error) {
	if kubeconfig != "" {
		config.Cluster, err = clientcmd.BuildConfigFromFlags("", kubeconfig)
		return err
	}
	if config.DataDir != "" {
		return nil
	}
	config.Cluster, err = rest.InClusterConfig()
	if errors.Is(err, rest.ErrNotInCluster) {
		config.DataDir, err = defaultDataDir()
		return err
	}
	config.InPod = true
	config.PodIP = os.Getenv("POD_IP")
	if err == nil {
		_, err = config.Address.ClientConfig()
	}
	if err != nil {
		return fmt.Errorf("in a Pod: %w; or, to run without the cluster, give --data-dir", err)
	}
	return nil
}

func defaultDataDir() (string, error) {
	dir, err := os.UserConfigDir()
	if err != nil {
		return "", fmt.Errorf("give --data-dir: %w", err)
	}
	return filepath.Join(dir, "usher"), nil
}

// serve runs a gateway until ctx ends.
func serve(ctx context.Context, config server.Config, delay time.Duration, log *slog.Logger) error {
	s, err := server.Start(ctx, config, log)
	if err != nil {
		return err
	}
	// Give back the memory that it took to load the table and begin to lead.
	defer time.AfterFunc(2*time.Second, debug.FreeOSMemory).Stop()
	select {
	case err = <-s.Failed():
		delay = 0
	case <-ctx.Done():
		if !strings.Contains(context.Cause(ctx).Error(), syscall.SIGTERM.String()) {
			delay = 0 // someone at a keyboard, with no balancer to wait for
		}
	}
	log.Info("shutting down", "delay", delay.String())
	return errors.Join(err, s.Shutdown(context.WithoutCancel(ctx), delay))
}
