package status

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"

	"github.com/usher-gateway/usher/gateway/cluster"
	"github.com/usher-gateway/usher/gateway/controller"
	"github.com/usher-gateway/usher/gateway/controller/configuration"
	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// OverrideReconciler writes the Ready condition of one override at a time. The key is the override's name.
// The condition only reports: each replica puts an override into force, and ends it, by itself.
type OverrideReconciler struct {
	Overrides    controller.Lister[routing.Override]
	Outcome      *controller.Latest[configuration.Outcome]
	UpdateStatus func(context.Context, *api.PluginOverride) error
	Events       record.EventRecorder
}

// Watch follows the overrides, and what comes of registering the plugins.
func (r *OverrideReconciler) Watch(ctx context.Context, enqueue func(string)) {
	all := func() {
		for _, o := range r.Overrides.List() {
			enqueue(o.Name)
		}
	}
	r.Overrides.Subscribe(ctx, func(string) { all() }) // A message names the others that it wins over.
	r.Outcome.Subscribe(ctx, all)
}

// Reconcile writes the condition if it differs, and comes back when the override expires.
func (r *OverrideReconciler) Reconcile(ctx context.Context, name string) (time.Duration, error) {
	o := r.Overrides.Get(name)
	outcome := r.Outcome.Load()
	if o == nil || outcome == nil {
		return 0, nil
	}
	now := time.Now()
	var again time.Duration
	if expires := o.Object.Spec.Expires; expires != nil && o.InForce(now) {
		again = expires.Sub(now)
	}
	ready := overrideReady(o, outcome, now)
	was := meta.FindStatusCondition(o.Object.Status.Conditions, api.Ready)
	next := new(*o.Object)
	next.Status.Conditions = slices.Clone(next.Status.Conditions)
	if !meta.SetStatusCondition(&next.Status.Conditions, ready) {
		return again, nil
	}
	if err := r.UpdateStatus(ctx, next); err != nil {
		return 0, cluster.Ignore(err, apierrors.IsNotFound)
	}
	if was == nil || was.Reason != ready.Reason {
		kind := corev1.EventTypeWarning
		if ready.Reason == api.ReasonInForce || ready.Reason == api.ReasonExpired {
			kind = corev1.EventTypeNormal
		}
		r.Events.Event(o.Object, kind, ready.Reason, ready.Message)
	}
	return again, nil
}

func overrideReady(o *routing.Override, outcome *configuration.Outcome, now time.Time) metav1.Condition {
	ejectedBy := ""
	if outcome.Eject != nil {
		ejectedBy = outcome.Eject.By()
	}
	state := o.State(outcome.Plan.Table, ejectedBy, now)
	ready := metav1.Condition{
		Type: api.Ready, Status: metav1.ConditionFalse, ObservedGeneration: o.Object.Generation,
		Reason: state.Reason, Message: review.Clip(state.Message, maxMessage),
	}
	if state.Reason == api.ReasonInForce {
		ready.Status = metav1.ConditionTrue
	}
	return ready
}
