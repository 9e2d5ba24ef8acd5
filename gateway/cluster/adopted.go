package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/adopt"
	"github.com/usher-gateway/usher/routing/entries"
)

// AdoptedSource is the registry's source for adopted webhooks. It goes by the twins and not by
// the Adoptions, because a twin must be served for as long as it exists.
type AdoptedSource struct {
	caches   *Caches
	compiler *routing.Compiler
	// compiled has the published plugins, and compiledNatives the webhooks of WithSideEffects. Both are by the
	// versions of what they were made from.
	compiled, compiledNatives map[string][]*routing.Plugin
	natives                   atomic.Pointer[routing.Route]
	running                   sync.WaitGroup
}

// NewAdoptedSource returns the source for the configurations in the caches.
func NewAdoptedSource(caches *Caches, compiler *routing.Compiler) *AdoptedSource {
	return &AdoptedSource{caches: caches, compiler: compiler}
}

// Name is api.FromAdoption.
func (*AdoptedSource) Name() api.Origin { return api.FromAdoption }

// Open waits for the configurations. It does not wait for the Adoptions, whose CRD need not be installed.
func (s *AdoptedSource) Open(ctx context.Context, publish func([]*routing.Plugin)) error {
	changes := newChanges()
	for _, cache := range s.caches.Configurations {
		if err := cache.WaitForSync(ctx); err != nil {
			return fmt.Errorf("wait for the apiserver: %w", err)
		}
		cache.Subscribe(ctx, changes.note)
	}
	s.caches.Adoptions.Subscribe(ctx, changes.note)
	s.update(publish)
	s.running.Go(func() { changes.each(ctx, func() { s.update(publish) }) })
	return nil
}

// Wait returns when the source has stopped.
func (s *AdoptedSource) Wait() { s.running.Wait() }

func (s *AdoptedSource) update(publish func([]*routing.Plugin)) {
	next := map[string][]*routing.Plugin{}
	changed := false
	pairs := entries.Pairs(s.caches.AllConfigurations())
	s.updateNatives(pairs)
	for _, pair := range pairs {
		if !pair.Current() {
			continue
		}
		adoption := s.caches.Adoptions.Get(pair.Name)
		version := fmt.Sprint(pair.Original.UID, "/", pair.Original.Generation)
		if adoption != nil {
			version += "/" + string(routing.RevisionOf(adoption))
		}
		plugins, found := s.compiled[version]
		if !found {
			plugins = adopt.Plugins(s.compiler, pair.Original, adoption)
			changed = true
		}
		next[version] = plugins
	}
	if changed || len(next) != len(s.compiled) {
		publish(slices.Concat(slices.Collect(maps.Values(next))...))
	}
	s.compiled = next
}

// WithSideEffects implements routing.Natives. The source must be open.
func (s *AdoptedSource) WithSideEffects() *routing.Route { return s.natives.Load() }

func (s *AdoptedSource) updateNatives(pairs []entries.Pair) {
	next := map[string][]*routing.Plugin{}
	for _, pair := range pairs {
		if pair.Type != api.Mutating || pair.Original == nil || pair.Current() {
			continue
		}
		version := fmt.Sprint(pair.Original.UID, "/", pair.Original.Generation)
		webhooks, found := s.compiledNatives[version]
		if !found {
			sideEffectFree := func(p *routing.Plugin) bool { return p.Spec.SideEffectFree() }
			webhooks = slices.DeleteFunc(adopt.Plugins(s.compiler, pair.Original, nil), sideEffectFree)
		}
		next[version] = webhooks
	}
	all := slices.Concat(slices.Collect(maps.Values(next))...)
	s.natives.Store(routing.NewTable(routing.Environment{}, all).All(api.Mutating))
	s.compiledNatives = next
}

// OwnsRevision reports whether the revision is that of an adopted webhook.
func (*AdoptedSource) OwnsRevision(revision routing.Revision) bool { return revision.Adopted() }

// CatchUp has nothing to wait for, because the leader makes twins from the originals and not from the table.
func (*AdoptedSource) CatchUp(context.Context) error { return nil }

// Fetch finds a webhook whose twin this replica has not seen. The original is usually much older than the twin, so
// it looks in the cache first. That works even while the replica is cut off from the apiserver.
func (s *AdoptedSource) Fetch(ctx context.Context, name string) (*routing.Plugin, error) {
	if p := s.find(entries.Pairs(s.caches.AllConfigurations()), name); p != nil {
		return p, nil
	}
	live, err := s.caches.client.Pairs(ctx)
	return s.find(live, name), err
}

// Reread reads an adopted webhook from the apiserver. It gives nil if the webhook is gone.
func (s *AdoptedSource) Reread(ctx context.Context, p *routing.Plugin) (*routing.Plugin, error) {
	original, err := s.caches.client.Configuration(ctx, p.Spec.Type, p.Adopted.Configuration)
	if err != nil {
		return nil, err
	}
	return s.find([]entries.Pair{entries.NewPair(p.Spec.Type, p.Adopted.Configuration, original, nil)}, p.Name), nil
}

func (s *AdoptedSource) find(pairs []entries.Pair, name string) *routing.Plugin {
	for _, pair := range pairs {
		if pair.Original == nil {
			continue
		}
		hasName := func(w entries.Webhook) bool { return adopt.PluginName(pair.Original, w.Name) == name }
		if i := slices.IndexFunc(pair.Original.Webhooks, hasName); i >= 0 {
			return adopt.Plugins(s.compiler, pair.Original, s.caches.Adoptions.Get(pair.Name))[i]
		}
	}
	return nil
}
