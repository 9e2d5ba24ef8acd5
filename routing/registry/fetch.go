package registry

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/usher-gateway/usher/routing"
)

const (
	fetchesPerSecond = 100
	fetchTimeout     = 5 * time.Second
)

var errAbsent = errors.New("it is not in this gateway")

// fetch is a read of one plugin from its source, past the table.
type fetch <-chan singleflight.Result

// startFetch reads a plugin once for all the calls that want it. The snapshot keeps the result, even if
// no call has waited for it.
func (r *Registry) startFetch(ctx context.Context, s *snapshot, m routing.Member) fetch {
	remote := r.remoteOf(m.Revision)
	if remote == nil {
		return finished(singleflight.Result{Err: errAbsent})
	}
	key := m.Name + "/" + string(m.Revision)
	if p, found := s.fetched.Get(key); found {
		return finished(singleflight.Result{Val: p})
	}
	return r.fetchOnce(ctx, key, func(ctx context.Context) (*routing.Plugin, error) {
		p, err := remote.Fetch(ctx, m.Name)
		if err == nil {
			s.fetched.Add(key, p)
		}
		return p, err
	})
}

// fetchOnce starts a read, or joins the one that is under way for the key. The read goes on when ctx ends.
// The rate is limited, so that a replica that is behind cannot flood the apiserver.
func (r *Registry) fetchOnce(
	ctx context.Context, key string, read func(context.Context) (*routing.Plugin, error),
) fetch {
	return r.fetches.DoChan(key, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fetchTimeout)
		defer cancel()
		if err := r.fetchRate.Wait(ctx); err != nil {
			return nil, err
		}
		return read(ctx)
	})
}

func finished(result singleflight.Result) fetch {
	done := make(chan singleflight.Result, 1)
	done <- result
	return done
}

// wait gives the plugin, or nil if it is gone. A result that is there counts even if ctx has ended.
func (f fetch) wait(ctx context.Context) (*routing.Plugin, error) {
	if len(f) > 0 {
		ctx = context.WithoutCancel(ctx)
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case result := <-f:
		p, _ := result.Val.(*routing.Plugin)
		return p, result.Err
	}
}

func (r *Registry) remoteOf(revision routing.Revision) Remote {
	for _, source := range r.allSources() {
		if remote, ok := source.(Remote); ok && remote.OwnsRevision(revision) {
			return remote
		}
	}
	return nil
}
