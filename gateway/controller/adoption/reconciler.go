// Package adoption puts other people's webhook configurations behind usher, and takes them out again.
//
// The leader's Reconciler works on each pair of an original and its twin. decide.go says whether it is to be adopted,
// adopt.go has the steps in, and release.go the steps out. The watchdog and the commands take those too.
package adoption

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	regv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/record"

	"github.com/usher-gateway/usher/gateway/controller"
	"github.com/usher-gateway/usher/gateway/controller/configuration"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/entries"
)

const (
	// recheckEvery is how often an adoption is looked at for what sends no event: its neighbours and the clock.
	recheckEvery = 5 * time.Second
	// refusedFor is how long usher waits after the apiserver has refused a twin or a park.
	refusedFor = time.Minute
	// maxSteps is more than a pair needs before it has to wait. It keeps a fight from holding up the other pairs.
	maxSteps = 5
)

// Client reads and writes past the cache.
type Client interface {
	Writer
	configuration.Client
	Adoption(ctx context.Context, name string) (*api.Adoption, error)
	UpdateAdoptionStatus(context.Context, *api.Adoption) error
}

// Config is what the reconciler needs.
type Config struct {
	Client Client
	// Fence gives an error if another replica may have led since this term began.
	Fence     func(context.Context) error
	Cached    controller.Configurations
	Adoptions controller.Lister[api.Adoption]
	// Outcome says whether usher may register anything, and with which CA bundle and seal.
	Outcome   *controller.Latest[configuration.Outcome]
	Address   regv1.WebhookClientConfig
	Namespace string
	Compiler  *routing.Compiler
	Caller    Caller
	// Excused reports whether overrides keep a webhook from being enforced for all requests, at a time. Such a
	// webhook is adopted even if usher cannot call it, or a break-glass would end when it went back to native.
	Excused func(*routing.Plugin, time.Time) bool
	// CertManager reports whether cert-manager issues usher's certificate.
	CertManager func(context.Context) bool
	Events      record.EventRecorder
	// Disabled keeps every configuration native.
	Disabled bool
}

// Reconciler works on the two pairs of one name at a time. The key is that name.
type Reconciler struct {
	config Config
	trials *trials
	names  map[string]*name
}

// name is what the reconciler remembers of one key.
type name struct {
	pairs   map[api.Type]*memory
	repairs repairs
}

// New returns the reconciler for one term of a leader.
func New(config Config) *Reconciler {
	return &Reconciler{config: config, trials: newTrials(config.Caller, config.Excused), names: map[string]*name{}}
}

// Watch follows the Adoptions and all configurations, and makes the trial calls.
// So it finds a park or a twin even if no Adoption leads to it.
func (r *Reconciler) Watch(ctx context.Context, enqueue func(string)) {
	original := func(key string) { enqueue(strings.TrimSuffix(key, entries.TwinSuffix)) }
	for _, cached := range r.config.Cached {
		cached.Subscribe(ctx, original)
	}
	r.config.Adoptions.Subscribe(ctx, enqueue)
	r.config.Outcome.Subscribe(ctx, func() {
		for _, adoption := range r.config.Adoptions.List() {
			enqueue(adoption.Name)
		}
	})
	r.trials.run(ctx, enqueue)
}

// Reconcile takes each pair as far as it can go without waiting, and then writes the Adoption's status.
func (r *Reconciler) Reconcile(ctx context.Context, key string) (time.Duration, error) {
	if r.names[key] == nil {
		now := time.Now() // the last leader may have written a twin just now
		r.names[key] = &name{pairs: map[api.Type]*memory{
			api.Mutating: {twinWritten: now}, api.Validating: {twinWritten: now},
		}}
	}
	again := recheckEvery
	var decisions []decision
	var errs []error
	for _, typ := range entries.Types {
		d, err := r.reconcilePair(ctx, typ, key)
		if apierrors.IsForbidden(err) && !guarded(err) {
			d.forbidden = err
		}
		decisions = append(decisions, d)
		errs = append(errs, err)
		if !d.step.done() {
			again = min(again, max(d.step.wait, time.Millisecond))
		}
	}
	adoption := r.config.Adoptions.Get(key)
	if adoption != nil {
		errs = append(errs, r.report(ctx, adoption, decisions))
	} else if decisions[0].pair.Untouched() && decisions[1].pair.Untouched() && errors.Join(errs...) == nil {
		delete(r.names, key)
		return 0, nil
	}
	return again, errors.Join(errs...)
}

// Published reports whether every twin has this CA bundle.
func (r *Reconciler) Published(bundle []byte) bool {
	lacks := func(w entries.Webhook) bool { return !bytes.Equal(w.ClientConfig.CABundle, bundle) }
	return !slices.ContainsFunc(r.config.Cached.List(), func(c *entries.Configuration) bool {
		return entries.IsTwin(c) && slices.ContainsFunc(c.Webhooks, lacks)
	})
}

// reconcilePair trusts the caches only if they show that there is nothing to do.
func (r *Reconciler) reconcilePair(ctx context.Context, typ api.Type, key string) (decision, error) {
	cached := r.config.Cached[typ]
	pair := entries.NewPair(typ, key, cached.Get(key), cached.Get(key+entries.TwinSuffix))
	d := r.decide(ctx, pair, r.config.Adoptions.Get(key))
	n := r.names[key]
	m := n.pairs[typ]
	if d.step.done() && len(m.parked) == 0 {
		m.notice(pair)
	}
	for taken := 0; !d.step.done() && taken < maxSteps; taken++ {
		adoption, err := r.config.Client.Adoption(ctx, key)
		if err != nil {
			return d, err
		}
		pair, err = r.config.Client.Pair(ctx, typ, key)
		if err != nil {
			return d, err
		}
		m.notice(pair)
		if m.undone {
			m.undone = false
			n.repairs.add(typ)
		}
		d = r.decide(ctx, pair, adoption)
		if d.step.write == nil {
			break
		}
		if err := r.take(ctx, m, d); err != nil {
			return d, err
		}
	}
	return d, nil
}

func (r *Reconciler) take(ctx context.Context, m *memory, d decision) error {
	if err := r.config.Fence(ctx); err != nil {
		return err
	}
	err := d.step.write(ctx, r.config.Client)
	refused := apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsRequestEntityTooLargeError(err)
	switch {
	case outdated(err) || errors.Is(err, errEjected):
		return nil
	case refused && d.obstacle == "" && !guarded(err):
		m.refusal = "the apiserver refuses: " + err.Error()
		m.refusedUntil = time.Now().Add(refusedFor)
		return nil
	}
	return err
}
