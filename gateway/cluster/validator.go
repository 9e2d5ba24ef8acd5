package cluster

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/webhook"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/entries"
)

const (
	// trialName is the name of the configuration in the dry runs. It is never stored.
	trialName = "usher-trial"
	// trialTimeout is within the timeout of entries.Own.
	trialTimeout = 2 * time.Second
)

// Validator is the webhook behind entries.Own. It refuses an invalid PluginOverride, and in an
// AdmissionPlugin what the apiserver would refuse in a webhook.
func Validator(client *Client, compiler *routing.Compiler, table func() *routing.Table) http.Handler {
	return webhook.Admission(func(ctx context.Context, request *webhook.Request) webhook.Response {
		if request.Kind.Kind == api.OverrideKind {
			return validateOverride(request, table())
		}
		var object, old api.AdmissionPlugin
		if err := json.Unmarshal(request.Object.Raw, &object); err != nil {
			return webhook.Response{Result: &apierrors.NewBadRequest(err.Error()).ErrStatus}
		}
		if json.Unmarshal(request.OldObject.Raw, &old) == nil && sameButForPolicy(old.Spec, object.Spec) {
			return webhook.Allow()
		}
		p := compiler.Compile(&object, api.FromCluster)
		invalid := p.ValidationErrors
		if len(invalid) == 0 && p.Spec.Type != api.Conversion {
			invalid = client.tryNatively(ctx, p)
		}
		if len(invalid) == 0 {
			return webhook.Allow()
		}
		kind := schema.GroupKind{Group: api.Group, Kind: api.Kind}
		return webhook.Response{Result: &apierrors.NewInvalid(kind, p.Name, invalid).ErrStatus}
	})
}

// validateOverride allows any edit that leaves the spec alone, so that an expired override can be applied again.
// It only warns of an unknown plugin, which may be applied next.
func validateOverride(request *webhook.Request, table *routing.Table) webhook.Response {
	var object, old unstructured.Unstructured
	if err := object.UnmarshalJSON(request.Object.Raw); err != nil {
		return webhook.Response{Result: &apierrors.NewBadRequest(err.Error()).ErrStatus}
	}
	isEdit := old.UnmarshalJSON(request.OldObject.Raw) == nil
	if isEdit && equality.Semantic.DeepEqual(content(&old), content(&object)) {
		return webhook.Allow()
	}
	o := compileOverride(&object)
	now := time.Now()
	if invalid := slices.Concat(o.ValidationErrors, o.Object.Spec.ValidateExpiry(now)); len(invalid) > 0 {
		kind := schema.GroupKind{Group: api.Group, Kind: api.OverrideKind}
		return webhook.Response{Result: &apierrors.NewInvalid(kind, o.Name, invalid).ErrStatus}
	}
	response := webhook.Allow()
	if unknown := routing.Unmatched(o.Object.Spec.Plugins, o.State(table, "", now).Plugins); len(unknown) > 0 {
		response.Warnings = []string{"no mutator or validator behind usher is named " + strings.Join(unknown, " or ")}
	}
	return response
}

// sameButForPolicy is true of the edits that an invalid plugin must allow: to its labels
// and finalizers, and those that let requests through until it is mended.
func sameButForPolicy(old, edited api.Spec) bool {
	if edited.Type != api.Conversion {
		edited.Mode = old.Mode
		edited.FailurePolicy = old.FailurePolicy
	}
	return equality.Semantic.DeepEqual(old, edited)
}

// tryNatively has the apiserver validate the plugin as a native webhook, in a dry
// run. Only the apiserver knows, for example, which CEL functions its version has.
// Any error other than a bad field says nothing about the plugin.
func (c *Client) tryNatively(ctx context.Context, p *routing.Plugin) field.ErrorList {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	native := *p
	native.Spec.Kinds = nil // a webhook has none
	trial := entries.NewConfiguration(p.Spec.Type, trialName)
	trial.Webhooks = entries.Native(&native)
	err := c.PutConfiguration(ctx, nil, trial, true)
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(err) || status.ErrStatus.Details == nil {
		return nil
	}
	var invalid field.ErrorList
	for _, cause := range status.ErrStatus.Details.Causes {
		if path, found := strings.CutPrefix(cause.Field, "webhooks[0]."); found && path != "name" {
			reason, _, _ := strings.Cut(cause.Message, "\n")
			invalid = append(invalid, field.Forbidden(field.NewPath("spec", path), "the apiserver says: "+reason))
		}
	}
	return invalid
}
