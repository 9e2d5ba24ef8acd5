// Package registry merges the sources of plugins and publishes the routing table.
package registry

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"
	"k8s.io/utils/lru"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

const (
	// cachedRoutes is above the number of entries that a configuration can hold.
	cachedRoutes   = 4096
	readsPerSecond = 100
	readTimeout    = 5 * time.Second
)

// Live reads a custom resource past every cache. A nil plugin with no error means that it is gone.
type Live func(ctx context.Context, name string) (*routing.Plugin, error)

// Registry holds the current table. It is safe for concurrent use, and reading takes no lock.
type Registry struct {
	env      routing.Environment
	live     Live
	reads    singleflight.Group
	readRate *rate.Limiter
	current  atomic.Pointer[snapshot]

	mu      sync.Mutex
	sources map[api.Origin][]*routing.Plugin
}

type snapshot struct {
	table    *routing.Table
	routes   *lru.Cache // of entries, by path
	outdated chan struct{}
}

// New returns an empty registry. Without a cluster, live is nil.
func New(env routing.Environment, live Live) *Registry {
	r := &Registry{env: env, live: live, readRate: rate.NewLimiter(readsPerSecond, 2*readsPerSecond), sources: map[api.Origin][]*routing.Plugin{}}
	r.current.Store(r.snapshot())
	return r
}

// Set replaces all plugins of one origin. When it returns, they are live.
func (r *Registry) Set(origin api.Origin, plugins []*routing.Plugin) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sources[origin] = plugins
	close(r.current.Swap(r.snapshot()).outdated)
}

// snapshot merges the sources. Where two have one name, the file wins.
func (r *Registry) snapshot() *snapshot {
	byName := map[string]*routing.Plugin{}
	for _, origin := range []api.Origin{api.FromCluster, api.FromAPI, api.FromFile} {
		for _, p := range r.sources[origin] {
			byName[p.Name] = p
		}
	}
	table := routing.NewTable(r.env, slices.Collect(maps.Values(byName)))
	return &snapshot{table: table, routes: lru.New(cachedRoutes), outdated: make(chan struct{})}
}

// Table is the current table.
func (r *Registry) Table() *routing.Table { return r.current.Load().table }

// Watch is the current table, and a channel that is closed when there is a newer one.
func (r *Registry) Watch() (*routing.Table, <-chan struct{}) {
	s := r.current.Load()
	return s.table, s.outdated
}

// Route finds the plugins that a path leads to. If the path is of an entry
// that is newer than the table, it reads the plugins live or fails: it never
// gives a route that lacks a plugin which still exists.
func (r *Registry) Route(ctx context.Context, typ api.Type, path string) (*routing.Route, error) {
	s := r.current.Load()
	if strings.TrimSuffix(path, "/") == routing.Prefix(typ) {
		return s.table.All(typ), nil
	}
	if cached, ok := s.routes.Get(path); ok {
		if route, ok := cached.(*routing.Route); ok {
			return route, nil
		}
	}
	members, ok := routing.ParsePath(typ, path)
	if !ok {
		return nil, routing.ErrPath
	}
	table, err := r.catchUp(ctx, s.table, members)
	if err != nil {
		return nil, err
	}
	route := table.Entry(typ, members)
	s.routes.Add(path, route)
	return route, nil
}

// catchUp returns a table that is at least as new as the members.
func (r *Registry) catchUp(ctx context.Context, table *routing.Table, members []routing.Member) (*routing.Table, error) {
	fresh := map[string]*routing.Plugin{}
	for _, m := range members {
		p := table.Plugin(m.Name)
		switch {
		case p != nil && (p.Origin != api.FromCluster || p.Covers(m)):
			// Files have no order of revisions, so the one in hand serves.
		case r.live == nil || !m.InCluster() && p == nil:
			return nil, fmt.Errorf("the webhook configuration names plugin %q, which this gateway does not have", m.Name)
		default:
			read, err := r.read(ctx, m)
			if err != nil {
				return nil, fmt.Errorf("this replica is behind on plugin %q and cannot read it: %w", m.Name, err)
			}
			if (read == nil) != (p == nil) || read != nil && read.Revision != p.Revision {
				fresh[m.Name] = read
			}
		}
	}
	if len(fresh) == 0 {
		return table, nil
	}
	plugins := slices.DeleteFunc(slices.Clone(table.Plugins), func(p *routing.Plugin) bool { _, ok := fresh[p.Name]; return ok })
	for _, p := range fresh {
		if p != nil {
			plugins = append(plugins, p)
		}
	}
	return routing.NewTable(r.env, plugins), nil
}

// read reads a plugin live, once for all the calls that want it at that moment.
// Anyone who can reach the port can make up paths, so the rate is limited.
func (r *Registry) read(ctx context.Context, m routing.Member) (*routing.Plugin, error) {
	result := r.reads.DoChan(m.Name+"/"+m.Revision, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readTimeout)
		defer cancel()
		if err := r.readRate.Wait(ctx); err != nil {
			return nil, err
		}
		return r.live(ctx, m.Name)
	})
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case read := <-result:
		p, _ := read.Val.(*routing.Plugin)
		return p, read.Err
	}
}
