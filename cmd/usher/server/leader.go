package server

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	regv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/usher-gateway/usher/gateway/cluster"
	"github.com/usher-gateway/usher/gateway/controller"
	"github.com/usher-gateway/usher/gateway/controller/adoption"
	"github.com/usher-gateway/usher/gateway/controller/ca"
	"github.com/usher-gateway/usher/gateway/controller/configuration"
	"github.com/usher-gateway/usher/gateway/controller/conversion"
	"github.com/usher-gateway/usher/gateway/controller/eject"
	"github.com/usher-gateway/usher/gateway/controller/probe"
	"github.com/usher-gateway/usher/gateway/controller/status"
	"github.com/usher-gateway/usher/routing/entries"
)

// catchUpTimeout is how long a new leader whose caches are behind keeps the others from leading.
const catchUpTimeout = time.Minute

// replica is the part of a server that exists only in cluster mode.
type replica struct {
	namespace string
	client    *cluster.Client
	caches    *cluster.Caches
	discovery *cluster.Discovery
	authority *ca.Authority // nil if the certificate comes from files

	published *cluster.Cache[corev1.ConfigMap]

	// serving is when the replica began to serve. current is set once the entries have agreed with its table.
	serving time.Time
	current atomic.Bool

	// term is nil while another replica leads.
	term atomic.Pointer[term]
}

// term is one period of leading. What it remembers, the next one can find out again.
type term struct {
	fence       cluster.Fence
	proof       controller.Latest[configuration.Proof]
	outcome     controller.Latest[configuration.Outcome]
	controllers []*controller.Controller
}

// failing is true until the first registration, and then while any controller fails. The term may be nil.
func (t *term) failing() bool {
	return t != nil && (t.outcome.Load() == nil || slices.ContainsFunc(t.controllers, (*controller.Controller).Failing))
}

// reach is the result of the last probe. Only the leader sends any.
func (s *Server) reach() cluster.Reach {
	if s.replica != nil {
		if t := s.replica.term.Load(); t != nil && t.proof.Load() != nil {
			return t.proof.Load().Reach
		}
	}
	return cluster.Unknown
}

// campaign has the replica stand for leader, now that it serves.
func (s *Server) campaign(ctx context.Context) error {
	address, err := s.config.Address.ClientConfig()
	if err != nil {
		return err
	}
	s.replica.serving = time.Now()
	ctx, s.resign = context.WithCancel(ctx)
	s.background.Go(func() {
		lead := func(ctx context.Context, fence cluster.Fence) { s.lead(ctx, fence, address) }
		if err := s.replica.client.Campaign(ctx, s.replica.namespace, lead); err != nil {
			s.log.Warn("the election ended with an error", "error", err)
		}
	})
	return nil
}

// lead runs the controllers until the term ends.
func (s *Server) lead(ctx context.Context, fence cluster.Fence, address regv1.WebhookClientConfig) {
	s.log.Info("leading")
	r := s.replica
	events, stopEvents := r.client.Events(ctx, "usher")
	defer stopEvents()

	t := &term{fence: fence}
	for name, reconciler := range s.reconcilers(t, events, address) {
		t.controllers = append(t.controllers, controller.New(name, reconciler, s.log))
	}
	r.term.Store(t)
	defer r.term.Store(nil)
	soon, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	if r.caches.WaitToLead(soon) != nil || s.registry.CatchUp(soon) != nil {
		s.log.Warn("this replica has not caught up with the cluster, and does not lead")
		return
	}
	var running sync.WaitGroup
	for _, c := range t.controllers {
		running.Go(func() { c.Run(ctx) })
	}
	running.Wait()
}

// reconcilers are the leader's jobs, by name. probe publishes a proof, and configuration follows that.
// It publishes its outcome in turn, and the others follow that.
func (s *Server) reconcilers(
	t *term, events record.EventRecorder, address regv1.WebhookClientConfig,
) map[string]controller.Reconciler {
	r := s.replica
	outcome := &t.outcome
	cached := controller.Configurations{}
	for typ, cache := range r.caches.Configurations {
		cached[typ] = cache
	}
	crds := &conversion.Reconciler{
		Client: r.client, CRDs: r.caches.CRDs, Outcome: outcome, BaseURL: entries.BaseURL(address),
	}
	publisher := &ca.Publisher{
		ConfigMaps: r.client.Kubernetes.CoreV1().ConfigMaps(r.namespace), Cached: r.published,
		Namespace: r.namespace, Outcome: outcome, Fence: t.fence,
	}
	twins := adoption.New(adoption.Config{
		Client: r.client, Fence: t.fence, Cached: cached, Adoptions: r.caches.Adoptions, Outcome: outcome,
		Address: address, Namespace: r.namespace, Compiler: s.compiler, CertManager: r.usesCertManager(),
		Caller: adoption.Upstream{Config: s.upstream, RESTMapper: r.discovery.RESTMapper}, Events: events,
		Excused: s.registry.Table().Environment.Overrides.Excuses, Disabled: s.config.NoAdoption,
	})
	all := map[string]controller.Reconciler{
		"probe": probe.New(probe.Config{
			Client: r.client, Fence: t.fence, Cached: cached, Address: address, Bundle: s.tls.bundle,
			Namespace: r.namespace, Proof: &t.proof, Log: s.log,
		}),
		"configuration": configuration.New(configuration.Config{
			Client: r.client, Fence: t.fence, Cached: cached, Table: s.registry.Watch, Planner: s.planner,
			Address: address, Proof: &t.proof, Seal: r.caches.Paths.Seal, Outcome: outcome,
		}),
		"status": &status.Reconciler{
			Plugins: r.caches.Plugins, Outcome: outcome, Health: s.health,
			UpdateStatus: r.client.UpdateStatus, Events: events,
		},
		"override-status": &status.OverrideReconciler{
			Overrides: r.caches.Overrides, Outcome: outcome, UpdateStatus: r.client.UpdateOverrideStatus,
			Events: events,
		},
		"adoption":     twins,
		"eject":        &eject.Reconciler{Client: r.client, Cached: cached, Outcome: outcome},
		"conversion":   crds,
		"ca-publisher": publisher,
	}
	if r.authority != nil {
		all["ca-rotator"] = &ca.Rotator{
			Authority: r.authority,
			Overlap:   s.config.CAOverlap,
			Published: func(bundle []byte) bool {
				return publisher.Published(bundle) && crds.Published(bundle) && twins.Published(bundle)
			},
		}
	}
	return all
}

// usesCertManager gives a function for one controller, which asks the apiserver twice a minute at most.
func (r *replica) usesCertManager() func(context.Context) bool {
	sometimes := rate.Sometimes{Interval: 30 * time.Second}
	uses := false
	return func(ctx context.Context) bool {
		if r.authority == nil {
			sometimes.Do(func() { uses = r.client.HasCertificates(ctx, r.namespace) })
		}
		return uses
	}
}
