package routing

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/usher-gateway/usher/plugins/api"
)

// Overrides are those of one gateway. They stand beside the table, because they change no entry. Each request compares
// their expiry with the clock, so they end with no write. It is safe for concurrent use, and nil has none.
type Overrides struct {
	mu                   sync.Mutex
	inFiles, inResources []*Override
	newestFirst          atomic.Pointer[[]*Override]
}

// SetFromFiles replaces those of the config files. A later one counts as newer. All count as older than the cluster's,
// so that a break-glass needs no edit of a file.
func (s *Overrides) SetFromFiles(overrides []*Override) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inFiles = slices.Clone(overrides)
	slices.Reverse(s.inFiles)
	s.newestFirst.Store(new(slices.Concat(s.inResources, s.inFiles)))
}

// SetFromCluster replaces those of the cluster.
func (s *Overrides) SetFromCluster(overrides []*Override) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inResources = slices.SortedFunc(slices.Values(overrides), newerFirst)
	s.newestFirst.Store(new(slices.Concat(s.inResources, s.inFiles)))
}

var weakestFirst = []api.Mode{api.Off, api.Shadow, api.Warn, api.Enforce}

// newerFirst is the same on every replica. Creation times have whole seconds. Within one, the weaker mode wins, so
// that a break-glass always works.
func newerFirst(a, b *Override) int {
	return cmp.Or(
		b.Object.CreationTimestamp.Compare(a.Object.CreationTimestamp.Time),
		slices.Index(weakestFirst, a.Object.Spec.Mode)-slices.Index(weakestFirst, b.Object.Spec.Mode),
		cmp.Compare(a.Name, b.Name),
	)
}

// All gives every override, whether it is in force or not, with the newest first. Callers must not modify the list.
func (s *Overrides) All() []*Override {
	if s == nil || s.newestFirst.Load() == nil {
		return nil
	}
	return *s.newestFirst.Load()
}

// For gives the modes of the plugins for a request.
func (s *Overrides) For(req *admissionv1.AdmissionRequest, now time.Time) Modes {
	return s.inForce(now, func(o *Override) bool { return o.covers(req) })
}

// AtMost gives Enforce for each plugin that any request in the namespace can find enforced. It is for a review
// whose user is not known yet.
func (s *Overrides) AtMost(namespace string, now time.Time) Modes {
	return s.inForce(now, func(o *Override) bool {
		return o.Object.Spec.Mode == api.Enforce && o.coversNamespace(namespace)
	})
}

// Excuses reports whether the overrides keep a plugin from being enforced for any request at all.
func (s *Overrides) Excuses(p *Plugin, at time.Time) bool {
	decides := func(o *Override) bool { return o.coversAll() || o.Object.Spec.Mode == api.Enforce }
	return s.inForce(at, decides).Of(p) != api.Enforce
}

func (s *Overrides) inForce(now time.Time, applies func(*Override) bool) (modes Modes) {
	for _, o := range s.All() {
		if o.InForce(now) && applies(o) {
			modes = append(modes, o)
		}
	}
	return modes
}

// Modes are the overrides that apply to one request, with the newest first. With none, each plugin has its own mode.
type Modes []*Override

// Override gives the one that decides a plugin's mode, or nil.
func (m Modes) Override(p *Plugin) *Override {
	for _, o := range m {
		if o.Names(p) {
			return o
		}
	}
	return nil
}

// Of gives a plugin's mode.
func (m Modes) Of(p *Plugin) api.Mode {
	if o := m.Override(p); o != nil {
		return o.Object.Spec.Mode
	}
	return p.Spec.Mode
}
