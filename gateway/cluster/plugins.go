package cluster

import (
	"cmp"
	"context"
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// Precondition accepts or refuses the revision that is stored. That is "" if there is no such plugin.
type Precondition = func(revision string) error

var pluginResource = schema.GroupVersionResource{Group: api.Group, Version: api.Version, Resource: api.Resource}

func (c *Client) plugins() dynamic.ResourceInterface { return c.dynamic.Resource(pluginResource) }

// Get reads a plugin.
func (c *Client) Get(ctx context.Context, name string) (*api.AdmissionPlugin, error) {
	return decode[api.AdmissionPlugin](c.plugins().Get(ctx, name, metav1.GetOptions{}))
}

// List reads all plugins.
func (c *Client) List(ctx context.Context) ([]*api.AdmissionPlugin, error) {
	return list[api.AdmissionPlugin](ctx, c.plugins())
}

// EachPlugin is List for a caller that does not keep them all.
func (c *Client) EachPlugin(ctx context.Context, visit func(*api.AdmissionPlugin)) error {
	return each(ctx, c.plugins(), metav1.ListOptions{}, visit)
}

// Revision is the entity tag of a plugin. Unlike the resourceVersion, it does not change with the status.
func (*Client) Revision(p *api.AdmissionPlugin) string { return string(routing.RevisionOf(p)) }

// Put creates a plugin or replaces its spec, if the precondition holds. It needs
// the verbs patch and create, and both can be granted for one name.
func (c *Client) Put(
	ctx context.Context, p *api.AdmissionPlugin, allow Precondition, dryRun bool,
) (stored *api.AdmissionPlugin, created bool, err error) {
	options := metav1.PatchOptions{
		FieldManager:    "usher-registration",
		FieldValidation: metav1.FieldValidationStrict,
		DryRun:          dryRunAll(dryRun),
	}
	retriable := func(err error) bool { return apierrors.IsConflict(err) && p.ResourceVersion == "" }
	err = retry.OnError(retry.DefaultBackoff, retriable, func() error {
		// An empty patch reads the plugin without the verb get.
		readOnly := metav1.PatchOptions{DryRun: dryRunAll(true)}
		present, err := c.patchPlugin(ctx, p.Name, types.MergePatchType, struct{}{}, readOnly)
		created = apierrors.IsNotFound(err)
		if created {
			stored, err = c.create(ctx, p, allow, options)
		} else if err == nil {
			stored, err = c.replace(ctx, present, p, allow, options)
		}
		return err
	})
	return stored, created, err
}

func (c *Client) create(
	ctx context.Context, p *api.AdmissionPlugin, allow Precondition, options metav1.PatchOptions,
) (*api.AdmissionPlugin, error) {
	if err := allow(""); err != nil {
		return nil, err
	}
	fresh := *p
	fresh.ResourceVersion = onlyIfAbsent
	return c.patchPlugin(ctx, p.Name, types.ApplyPatchType, fresh, options)
}

// onlyIfAbsent is the resourceVersion for an apply that must create the object.
// usher creates by apply because RBAC can limit that to one name, unlike a POST.
// The apiserver ignores this value for a new object, and reports a conflict for any other.
const onlyIfAbsent = "1"

// operation is one step of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

func (c *Client) replace(
	ctx context.Context, present, p *api.AdmissionPlugin, allow Precondition, options metav1.PatchOptions,
) (*api.AdmissionPlugin, error) {
	if err := allow(c.Revision(present)); err != nil {
		return nil, err
	}
	// Labels and annotations are merged, because other tools keep theirs there.
	return c.patchPlugin(ctx, p.Name, types.JSONPatchType, []operation{
		{"replace", "/metadata/resourceVersion", cmp.Or(p.ResourceVersion, present.ResourceVersion)},
		{"add", "/metadata/labels", labels.Merge(present.Labels, p.Labels)},
		{"add", "/metadata/annotations", labels.Merge(present.Annotations, p.Annotations)},
		{"replace", "/spec", p.Spec},
	}, options)
}

func (c *Client) patchPlugin(
	ctx context.Context, name string, typ types.PatchType, patch any, options metav1.PatchOptions,
) (*api.AdmissionPlugin, error) {
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	return decode[api.AdmissionPlugin](c.plugins().Patch(ctx, name, typ, body, options))
}

// Delete removes a plugin. The precondition may be nil. Any other needs the verb get.
func (c *Client) Delete(ctx context.Context, name string, allow Precondition, dryRun bool) error {
	options := metav1.DeleteOptions{DryRun: dryRunAll(dryRun)}
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		if allow != nil {
			present, err := c.Get(ctx, name)
			if err != nil {
				return err
			}
			if err := allow(c.Revision(present)); err != nil {
				return err
			}
			options.Preconditions = &metav1.Preconditions{ResourceVersion: &present.ResourceVersion}
		}
		return c.plugins().Delete(ctx, name, options)
	})
}

// UpdateStatus writes a plugin's status.
func (c *Client) UpdateStatus(ctx context.Context, p *api.AdmissionPlugin) error {
	return updateStatus(ctx, c.plugins(), p)
}
