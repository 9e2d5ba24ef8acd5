package cluster

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycoordinationv1 "k8s.io/client-go/applyconfigurations/coordination/v1"
	typedcoordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/usher-gateway/usher/plugins/api"
)

const (
	// adminAnnotation marks a replica's own Lease, and has the HOST:PORT of its admin port.
	adminAnnotation = api.Group + "/admin-address"
	renewEvery      = 10 * time.Second
	// staleAfter allows for one lost renewal, and for clocks that differ by some seconds.
	staleAfter = 30 * time.Second
	pruneAfter = 5 * time.Minute
	// leaveWithin keeps an apiserver that is away from delaying a shutdown.
	leaveWithin = 2 * time.Second
)

var errNoRoster = errors.New("this replica cannot list the Leases in usher's namespace; upgrade its RBAC rules")

// Member is a replica, as the others know it.
type Member struct {
	Name string
	// Address is the HOST:PORT of its admin port.
	Address string
}

// Roster is how replicas find each other: each keeps a Lease of its own in usher's namespace.
type Roster struct {
	namespace string
	leases    typedcoordinationv1.LeaseInterface
	cached    *Cache[coordinationv1.Lease]

	mu sync.Mutex
	// known are the members at the last call of Departed.
	known    []Member
	departed time.Time
}

// StartRoster follows the Leases until ctx ends.
func (c *Caches) StartRoster(ctx context.Context, namespace string) *Roster {
	leases := c.client.Kubernetes.CoordinationV1().Leases(namespace)
	cached := start(ctx, &c.running, newCache(leases, "metadata.name!="+leaseName, whole[coordinationv1.Lease]))
	return &Roster{namespace: namespace, leases: leases, cached: cached}
}

// Members gives the replicas that have renewed their Leases lately, by name. It reads only the cache.
func (r *Roster) Members() ([]Member, error) {
	if !r.cached.informer.HasSynced() && r.cached.Failing() {
		return nil, errNoRoster
	}
	var members []Member
	for _, lease := range r.cached.List() {
		if age, ok := replicaAge(lease); ok && age < staleAfter {
			name := ptr.Deref(lease.Spec.HolderIdentity, "")
			members = append(members, Member{Name: name, Address: lease.Annotations[adminAnnotation]})
		}
	}
	slices.SortFunc(members, func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
	return members, nil
}

// Departed is when a replica was last found to have gone. Its decisions went with it.
func (r *Roster) Departed() time.Time {
	members, err := r.Members()
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		return r.departed
	}
	if slices.ContainsFunc(r.known, func(m Member) bool { return !slices.Contains(members, m) }) {
		r.departed = time.Now()
	}
	r.known = members
	return r.departed
}

// replicaAge is the time since a Lease was renewed. It reports false for one that is no replica's.
func replicaAge(lease *coordinationv1.Lease) (time.Duration, bool) {
	if lease.Annotations[adminAnnotation] == "" || lease.Spec.RenewTime == nil {
		return 0, false
	}
	return time.Since(lease.Spec.RenewTime.Time), true
}

// Attend keeps a replica's Lease until ctx ends, and then deletes it. Meanwhile it deletes those of replicas that
// are long dead. A failure is only logged, because reviews do not depend on it.
func (r *Roster) Attend(ctx context.Context, self Member, log *slog.Logger) {
	// A replica that restarts under its name takes its Lease over.
	name := fmt.Sprintf("usher-replica-%.8x", sha256.Sum256([]byte(self.Name)))
	r.cached.Subscribe(ctx, func(string) { r.Departed() })
	failed := false
	for ctx.Err() == nil {
		err := r.renew(ctx, name, self)
		if err != nil && !failed && ctx.Err() == nil {
			log.Warn("this replica cannot write its Lease, so the others leave out its decisions", "error", err)
		}
		failed = err != nil
		select {
		case <-ctx.Done():
		case <-time.After(renewEvery):
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveWithin)
	defer cancel()
	if err := r.leases.Delete(ctx, name, metav1.DeleteOptions{}); Ignore(err, apierrors.IsNotFound) != nil && !failed {
		log.Warn("this replica's Lease is left to expire", "error", err)
	}
}

func (r *Roster) renew(ctx context.Context, name string, self Member) error {
	ctx, cancel := context.WithTimeout(ctx, renewEvery)
	defer cancel()
	spec := applycoordinationv1.LeaseSpec().WithHolderIdentity(self.Name).
		WithLeaseDurationSeconds(int32(staleAfter / time.Second)).WithRenewTime(metav1.NowMicro())
	own := applycoordinationv1.Lease(name, r.namespace).
		WithAnnotations(map[string]string{adminAnnotation: self.Address}).WithSpec(spec)
	if _, err := r.leases.Apply(ctx, own, metav1.ApplyOptions{FieldManager: FieldManager, Force: true}); err != nil {
		return err
	}
	r.prune(ctx)
	return nil
}

// prune spares a Lease that was renewed since the cache saw it. One that it fails to delete, it meets again.
func (r *Roster) prune(ctx context.Context) {
	for _, lease := range r.cached.List() {
		if age, ok := replicaAge(lease); ok && age > pruneAfter {
			_ = r.leases.Delete(ctx, lease.Name, *metav1.NewRVDeletionPrecondition(lease.ResourceVersion))
		}
	}
}
