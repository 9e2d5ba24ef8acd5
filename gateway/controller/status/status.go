// Package status keeps the conditions of AdmissionPlugins and PluginOverrides current,
// and reports their changes as Events.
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
	"github.com/usher-gateway/usher/routing/registry"
)

const (
	// maxMessage is well within what a condition can hold.
	maxMessage = 1000
	// recheckEvery is how often a plugin's health is looked at. A change in health sends no event.
	recheckEvery = time.Second
)

// Reconciler writes the status of one plugin at a time. The key is the plugin's name.
type Reconciler struct {
	Plugins controller.Lister[api.AdmissionPlugin]
	Outcome *controller.Latest[configuration.Outcome]
	// Health says why a plugin is unhealthy, if its health is known.
	Health       func(*routing.Plugin) (problem *review.CallError, known bool)
	UpdateStatus func(context.Context, *api.AdmissionPlugin) error
	Events       record.EventRecorder
}

// Watch follows the plugins, and what comes of registering them.
func (r *Reconciler) Watch(ctx context.Context, enqueue func(string)) {
	r.Plugins.Subscribe(ctx, enqueue)
	r.Outcome.Subscribe(ctx, func() {
		for _, object := range r.Plugins.List() {
			enqueue(object.Name)
		}
	})
}

// Reconcile writes a plugin's conditions if they differ.
func (r *Reconciler) Reconcile(ctx context.Context, name string) (time.Duration, error) {
	object := r.Plugins.Get(name)
	outcome := r.Outcome.Load()
	if object == nil || outcome == nil {
		return 0, nil
	}
	table := outcome.Plan.Table
	p := table.Plugin(name)
	overridden := registry.Overriding(table, routing.Key{Source: api.FromCluster, Name: name}) != nil
	if !overridden && (p == nil || p.Object.UID != object.UID || p.Object.Generation != object.Generation) {
		return 0, nil // a later outcome will have this generation
	}
	was := meta.FindStatusCondition(object.Status.Conditions, api.Ready)
	isNew := was == nil || was.ObservedGeneration != object.Generation

	var conditions []metav1.Condition
	if outcome.ErrorFor(name) == nil || isNew { // a failed write leaves the entries as they were
		conditions = append(conditions, ready(outcome, p, overridden))
	}
	if problem, known := r.Health(p); known && !overridden {
		healthy := Healthy(problem)
		old := meta.FindStatusCondition(object.Status.Conditions, api.Healthy)
		if !isNew && old != nil && old.Reason == healthy.Reason {
			healthy.Message = old.Message // an error's text can differ each time, by a port or the clock
		}
		conditions = append(conditions, healthy)
	}
	next, changed := withConditions(object, conditions)
	if !changed {
		return recheckEvery, nil
	}
	if err := r.UpdateStatus(ctx, next); err != nil {
		return 0, cluster.Ignore(err, apierrors.IsNotFound)
	}
	r.announce(object, conditions)
	if isNew && p.Err() == nil {
		for _, risk := range routing.Risks(ctx, table.Environment, p) {
			r.Events.Event(object, corev1.EventTypeWarning, "Risk", risk)
		}
	}
	return recheckEvery, nil
}

// withConditions gives a copy of the plugin with these conditions, and whether that changes anything.
func withConditions(object *api.AdmissionPlugin, conditions []metav1.Condition) (*api.AdmissionPlugin, bool) {
	changed := false
	next := new(*object)
	next.Status.Conditions = slices.Clone(object.Status.Conditions)
	for _, c := range conditions {
		c.ObservedGeneration = object.Generation
		c.Message = review.Clip(c.Message, maxMessage)
		differs := meta.SetStatusCondition(&next.Status.Conditions, c)
		changed = changed || differs
	}
	changed = changed || !slices.IsSortedFunc(next.Status.Conditions, wrongFirst)
	slices.SortStableFunc(next.Status.Conditions, wrongFirst)
	return next, changed
}

// announce sends an Event for each condition that has a new reason.
func (r *Reconciler) announce(object *api.AdmissionPlugin, conditions []metav1.Condition) {
	for _, c := range conditions {
		was := meta.FindStatusCondition(object.Status.Conditions, c.Type)
		switch {
		case was != nil && was.Reason == c.Reason:
		case c.Status == metav1.ConditionFalse:
			r.Events.Event(object, corev1.EventTypeWarning, c.Reason, c.Message)
		case was != nil || c.Type == api.Ready:
			r.Events.Event(object, corev1.EventTypeNormal, c.Reason, c.Message)
		}
	}
}
