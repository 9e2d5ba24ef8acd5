package adoption

import (
	"context"
	"time"

	"github.com/usher-gateway/usher/gateway/controller/configuration"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/adopt"
	"github.com/usher-gateway/usher/routing/entries"
)

// decision is what is to become of a pair.
type decision struct {
	pair entries.Pair
	step step
	// obstacle says why it stays native. cause is the reason for the condition, if it is not the pair's own.
	obstacle, cause string
	// parks are those that it has once it is adopted. A webhook that lacks one waits for its trial call.
	parks map[string]string
	// undecided says that the leader does not know yet whether the apiserver reaches usher.
	undecided bool
	// forbidden is the error of a write that the apiserver does not allow usher to make.
	forbidden error
}

// decide says whether a pair is to be adopted, and gives its next step in or out. The Adoption may be nil.
func (r *Reconciler) decide(ctx context.Context, pair entries.Pair, adoption *api.Adoption) decision {
	n := r.names[pair.Name]
	n.repairs.of(adoption)
	m := n.pairs[pair.Type]
	outcome := r.config.Outcome.Load()
	d := decision{pair: pair}
	switch {
	case pair.Original == nil || adoption == nil:
		d.obstacle = "it is not to be adopted"
	case adoption.DeletionTimestamp != nil:
		d.obstacle = "its Adoption is being deleted, and waits for a finalizer"
	case r.config.Disabled:
		d.cause = api.ReasonDisabled
		d.obstacle = "adoption is switched off, by the chart's adoption.enabled or by --no-adoption"
	case outcome == nil:
		d.undecided = true
	case outcome.Eject != nil:
		d.cause = api.ReasonEjected
		d.obstacle = "usher was ejected by " + outcome.Eject.By()
	case outcome.Unreachable != "":
		d.cause = api.ReasonUnreachable
		d.obstacle = "no probe through the apiserver arrives at usher: " + outcome.Unreachable
	case n.repairs.exhausted(pair.Type) != "":
		d.obstacle = n.repairs.exhausted(pair.Type)
	case time.Now().Before(m.refusedUntil):
		d.obstacle = m.refusal
	default:
		d.obstacle = adopt.Obstacle(pair.Original, r.plugins(m, pair.Original), adopt.Cluster{
			Configurations: r.config.Cached[pair.Type].List(),
			BaseURL:        entries.BaseURL(r.config.Address),
			Namespace:      r.config.Namespace,
			CertManager:    r.config.CertManager(ctx),
		})
	}
	var ready []*routing.Plugin
	if d.obstacle == "" && !d.undecided {
		ready, d.obstacle = r.trials.check(pair, m.plugins)
	} else {
		r.trials.forget(pair)
	}

	stale := pair.Twin != nil && (!pair.Current() || pair.Leaving())
	switch {
	case d.obstacle != "" || pair.Broken() || stale:
		d.step = m.release.next(pair)
	case d.undecided:
	case pair.Twin == nil && (len(ready) < len(m.plugins) || len(ready) == 0 || !outcome.AllReplicas):
		d.step = m.release.next(pair) // only a mark can be left
	default:
		address := r.config.Address
		address.CABundle = outcome.Bundle
		want := outcome.Plan.Twin(pair.Original, ready, address, outcome.Seal)
		configuration.StampDigest(want)
		d.parks = r.parksFor(want)
		d.step = r.adopt(m, pair, want)
	}
	return d
}

func (r *Reconciler) plugins(m *memory, original *entries.Configuration) []*routing.Plugin {
	if m.uid != original.UID || m.generation != original.Generation {
		m.uid = original.UID
		m.generation = original.Generation
		m.plugins = adopt.Plugins(r.config.Compiler, original, nil)
	}
	return m.plugins
}
