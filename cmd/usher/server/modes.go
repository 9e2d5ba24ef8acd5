package server

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/usher-gateway/usher/gateway/admin"
	"github.com/usher-gateway/usher/gateway/certs"
	"github.com/usher-gateway/usher/gateway/cluster"
	"github.com/usher-gateway/usher/gateway/controller/ca"
	"github.com/usher-gateway/usher/gateway/controller/configuration"
	"github.com/usher-gateway/usher/gateway/dispatch/defaults"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/entries"
	"github.com/usher-gateway/usher/routing/mapper"
	"github.com/usher-gateway/usher/routing/registry"
)

// A gateway runs with a cluster or without one. Each mode adds its sources of
// plugins to the registry, sets up a certificate and a planner, and gives the
// part of the admin API that differs between the two.

// statusWithin is how long a registration in a cluster waits to say whether it is Ready.
const statusWithin = 3 * time.Second

// openDataDir is the mode without a cluster.
func (s *Server) openDataDir(ctx context.Context) (admin.Backend, error) {
	s.compiler = routing.NewCompiler(false)
	s.registry = registry.New(routing.Environment{
		Namespace: s.config.Address.Namespace, Overrides: new(routing.Overrides),
	})
	s.kubeMinor = func() int { return 0 }
	s.planner = entries.NewPlanner(s.registry.Table, func(*routing.Table) entries.Input {
		return entries.Input{KubeMinor: defaults.AssumedMinor, Reproduces: defaults.Reproduces}
	})
	if err := s.addFiles(ctx); err != nil {
		return admin.Backend{}, err
	}
	dir := dataDir(s.config.DataDir)
	if s.tls.serving == nil {
		authority, err := dir.authority()
		if err != nil {
			return admin.Backend{}, err
		}
		s.tls.issue(func() *certs.Authority { return authority }, s.config.hosts())
	}
	token, err := dir.token()
	if err != nil {
		return admin.Backend{}, err
	}
	store := registry.NewStore(dir.path(pluginsDir), s.compiler)
	if err := s.registry.Add(ctx, store); err != nil {
		return admin.Backend{}, err
	}
	s.log.Info("running without a cluster", "dataDir", s.config.DataDir)
	return admin.Backend{
		Caller:     admin.Local(token, store, s.compiler, s.health),
		Source:     store.Name(),
		WithStatus: func(_ context.Context, p *api.AdmissionPlugin) *api.AdmissionPlugin { return p },
		RESTMapper: sync.OnceValue(mapper.Builtin),
	}, nil
}

// joinCluster is cluster mode. It waits for as long as the apiserver is away.
func (s *Server) joinCluster(ctx context.Context) (admin.Backend, error) {
	client, err := cluster.NewClient(s.config.Cluster)
	if err != nil {
		return admin.Backend{}, err
	}
	caches := cluster.StartCaches(ctx, client)
	s.compiler = routing.NewCompiler(true)
	namespace := cmp.Or(s.config.Address.Namespace, DefaultNamespace)
	s.replica = &replica{
		namespace: namespace,
		client:    client,
		caches:    caches,
		published: caches.StartConfigMap(ctx, namespace, ca.Name),
	}
	userCA := caches.StartClientCA(ctx)
	s.tls.userCA = userCA.Pool
	s.upstream.Dialer.Service = caches.ServiceAddress
	adopted := cluster.NewAdoptedSource(caches, s.compiler)
	overrides := new(routing.Overrides)
	s.registry = registry.New(routing.Environment{
		Namespace: s.replica.namespace, Namespaces: caches, Natives: adopted, Overrides: overrides,
	})
	discovery := cluster.NewDiscovery(client.RESTMapper, caches.CRDs.List)
	s.replica.discovery = discovery
	s.kubeMinor = client.KubeMinor(ctx)
	s.planner = entries.NewPlanner(s.registry.Table, func(table *routing.Table) entries.Input {
		own := caches.OwnConfigurations()
		return entries.Input{
			Resources:   discovery.Resources(table.Plugins),
			KubeMinor:   s.kubeMinor(),
			Reproduces:  defaults.Reproduces,
			Slots:       entries.Slots(own),
			Foreign:     configuration.Foreign(own),
			BundleBytes: len(s.tls.bundle()),
		}
	})
	if err := s.addFiles(ctx); err != nil {
		return admin.Backend{}, err
	}
	source := cluster.NewPluginSource(caches, s.compiler, s.log)
	if err := s.registry.Add(ctx, source); err != nil {
		return admin.Backend{}, err
	}
	if err := s.registry.Add(ctx, adopted); err != nil {
		return admin.Backend{}, err
	}
	if err := caches.FollowOverrides(ctx, overrides); err != nil {
		return admin.Backend{}, err
	}
	if err := caches.WaitToServe(ctx); err != nil {
		return admin.Backend{}, fmt.Errorf("wait for the apiserver: %w", err)
	}
	if s.tls.serving == nil {
		if err := s.openCA(ctx); err != nil {
			return admin.Backend{}, fmt.Errorf("the Secret %s/%s: %w", s.replica.namespace, ca.Name, err)
		}
	}
	return admin.Backend{
		Caller:    func(token string) (admin.Caller, error) { return client.As(token) },
		Certified: admin.Certified(userCA, client),
		Source:    source.Name(),
		InCluster: true,
		WithStatus: func(ctx context.Context, p *api.AdmissionPlugin) *api.AdmissionPlugin {
			ctx, cancel := context.WithTimeout(ctx, statusWithin)
			defer cancel()
			return source.WithStatus(ctx, p)
		},
		RESTMapper: discovery.RESTMapper,
	}, nil
}

// addFiles adds --config as a source.
func (s *Server) addFiles(ctx context.Context) error {
	if s.config.Path == "" {
		return nil
	}
	s.files = registry.NewFiles(s.config.Path, s.compiler, s.log)
	s.files.Overrides = s.registry.Table().Environment.Overrides
	if err := s.registry.Add(ctx, s.files); err != nil {
		return err
	}
	table := s.registry.Table()
	for _, p := range table.Plugins {
		for _, risk := range routing.Risks(ctx, routing.Environment{Namespace: table.Environment.Namespace}, p) {
			s.log.Warn("a plugin is a risk", "plugin", p.Name, "risk", risk)
		}
	}
	return nil
}

// openCA has the gateway issue its certificate from the CA that the replicas share.
func (s *Server) openCA(ctx context.Context) error {
	r := s.replica
	cache := r.caches.StartSecret(ctx, r.namespace, ca.Name)
	authority, err := ca.Open(ctx, r.client.Kubernetes.CoreV1().Secrets(r.namespace), cache, s.log)
	if err != nil {
		return err
	}
	r.authority = authority
	s.tls.bundle = authority.Bundle
	s.tls.issue(authority.Signer, s.config.hosts())
	return cache.WaitForSync(ctx)
}
