// Package server wires a gateway together: its sources of plugins, its
// certificates, its three listeners, and the order in which they start and stop.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usher-gateway/usher/gateway"
	"github.com/usher-gateway/usher/gateway/admin"
	"github.com/usher-gateway/usher/gateway/admin/console"
	"github.com/usher-gateway/usher/gateway/admin/scan"
	"github.com/usher-gateway/usher/gateway/dispatch"
	"github.com/usher-gateway/usher/gateway/dispatch/upstream"
	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/gateway/observe/story"
	"github.com/usher-gateway/usher/gateway/observe/telemetry"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/entries"
	"github.com/usher-gateway/usher/routing/registry"
)

// finishWithin is how long requests under way get at shutdown. None takes longer.
const finishWithin = 30 * time.Second

// Server is a running gateway.
type Server struct {
	// The URLs that it listens at.
	WebhookURL, AdminURL, MetricsURL string

	config  Config
	name    string // of this replica
	log     *slog.Logger
	started time.Time
	ready   atomic.Bool
	// draining makes every answer close its connection.
	draining atomic.Bool

	compiler   *routing.Compiler
	registry   *registry.Registry
	planner    *entries.Planner
	files      *registry.Files // nil without --config
	replica    *replica        // nil without a cluster
	kubeMinor  func() int      // gives 0 without a cluster
	healths    healths
	tls        credentials
	upstream   upstream.Config
	pool       *upstream.Pool
	dispatcher *dispatch.Dispatcher
	scanner    *scan.Scanner
	telemetry  *telemetry.Telemetry

	listeners  []*http.Server // in the order of their start
	failed     chan error
	resign     context.CancelFunc
	leave      context.CancelFunc
	stop       context.CancelFunc
	background sync.WaitGroup
}

// Start returns once the gateway has its whole table and serves. Until then only
// /healthz answers, so no plugin is skipped at start-up. ctx bounds only the start.
func Start(ctx context.Context, config Config, log *slog.Logger) (*Server, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	s := &Server{config: config, log: log, started: time.Now(), failed: make(chan error, 4), stop: stop}
	abort := context.AfterFunc(ctx, stop)
	err := s.start(life)
	aborted := !abort()
	if aborted || err != nil {
		return nil, errors.Join(cmp.Or(err, ctx.Err()), s.Shutdown(context.WithoutCancel(ctx), 0))
	}
	s.ready.Store(true)
	log.Info("serving", "webhook", s.WebhookURL, "admin", s.AdminURL, "metrics", s.MetricsURL,
		"plugins", len(s.registry.Table().Plugins), "version", config.Version)
	return s, nil
}

func (s *Server) start(ctx context.Context) (err error) {
	s.telemetry, err = telemetry.New(ctx, s.config.Version, s.log)
	if err != nil {
		return err
	}
	s.tls, err = loadCredentials(&s.config, s.log)
	if err != nil {
		return err
	}
	metricsPort, err := listen(s.config.MetricsListen)
	if err != nil {
		return fmt.Errorf("--metrics-listen: %w", err)
	}
	s.MetricsURL = s.serveOn(metricsPort, s.probes(), nil)
	s.upstream = upstream.Config{Propagator: s.telemetry.Propagator(), ClientCertificate: s.tls.towardPlugins}
	open := s.openDataDir
	if s.config.Cluster != nil {
		open = s.joinCluster
	}
	backend, err := open(ctx)
	if err != nil {
		return err
	}
	if err := s.serve(ctx, backend); err != nil {
		return err
	}
	if err := s.telemetry.Watch(s.gauges()...); err != nil || s.replica == nil {
		return err
	}
	return s.campaign(ctx)
}

// serve opens the admin port and the webhook port.
func (s *Server) serve(ctx context.Context, backend admin.Backend) error {
	adminPort, err := listen(s.config.AdminListen)
	if err != nil {
		return fmt.Errorf("--admin-listen: %w", err)
	}
	s.name = s.config.replicaName(adminPort.Addr())
	peers, err := s.joinPeers(ctx, adminPort.Addr())
	if err != nil {
		return errors.Join(err, adminPort.Close())
	}
	s.pool = upstream.NewPool(s.upstream)
	load := new(traffic)
	s.scanner = scan.New(scan.Config{
		Table: s.registry.Table, KubeMinor: s.kubeMinor, Upstream: s.upstream, Busy: load.busy, Log: s.log,
	})
	s.background.Go(func() { s.retire(ctx) })
	s.startHealth(ctx, peers)
	s.dispatcher = dispatch.New(s.pool, s.log)
	decisions := decision.NewStore()
	stories := story.NewFinder(decisions, s.name, peers.Get)
	stories.Departed = peers.Departed
	s.background.Go(func() { stories.KeepNotable(ctx) })

	api := admin.New(admin.Config{
		Backend:    backend,
		Replica:    s.describe,
		Cluster:    s.clusterView(),
		Table:      s.registry.Table,
		Plan:       s.planner.Plan,
		Compiler:   s.compiler,
		Upstream:   s.upstream,
		Health:     s.health,
		Dispatcher: s.dispatcher,
		Scanner:    s.scanner,
		Stories:    stories,
		Console:    console.Handler(),
		Log:        s.log,
	})
	s.AdminURL = s.serveOn(adminPort, api, s.tls.admin())
	webhook := gateway.New(gateway.Config{
		Routes: s.registry, Dispatcher: s.dispatcher, Observer: s.observer(), Decisions: decisions,
		Identify: s.identify, Log: s.log,
	})
	webhookPort, err := listen(s.config.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	reviews := s.protect(load.count(gather(webhook, s.betterAtLeader)))
	s.WebhookURL = s.serveOn(webhookPort, s.withTunnel(reviews, api), s.tls.webhook())
	return nil
}

// retire lets go of the connections of plugins that have left the table. It
// looks again after a while, for those that a request under way brought back.
func (s *Server) retire(ctx context.Context) {
	for {
		table, outdated := s.registry.Watch()
		s.pool.Retain(table.Plugins)
		s.scanner.Retain(table.Plugins)
		select {
		case <-ctx.Done():
			return
		case <-outdated:
		case <-time.After(time.Minute):
		}
	}
}

// Failed gives the error of a listener that has stopped by itself.
func (s *Server) Failed() <-chan error { return s.failed }

// Shutdown stops the gateway without failing a call. It turns unready and goes
// on serving for the delay, while balancers notice and callers are told to
// close their connections; then it finishes what is under way. Ending ctx cuts both short.
func (s *Server) Shutdown(ctx context.Context, delay time.Duration) error {
	s.ready.Store(false)
	s.draining.Store(true)
	if s.resign != nil {
		s.resign()
	}
	select {
	case <-ctx.Done():
	case <-time.After(delay):
	}
	if s.leave != nil {
		s.leave()
	}
	if s.scanner != nil {
		s.scanner.Stop()
	}
	ctx, cancel := context.WithTimeout(ctx, finishWithin)
	defer cancel()
	var err error
	for _, listener := range slices.Backward(s.listeners) {
		err = errors.Join(err, listener.Shutdown(ctx))
	}
	s.stop()
	if err != nil {
		return fmt.Errorf("requests were still under way: %w", err)
	}
	s.background.Wait()
	if s.registry != nil {
		s.registry.Wait()
	}
	if s.replica != nil {
		s.replica.caches.Wait()
	}
	if s.dispatcher != nil {
		s.dispatcher.Close()
		s.pool.Close()
		s.scanner.Close()
	}
	if s.telemetry != nil {
		flush, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		if err := s.telemetry.Close(flush); err != nil {
			s.log.Warn("the last spans were not sent", "error", err)
		}
	}
	return nil
}
