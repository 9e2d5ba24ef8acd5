package cluster

import (
	"context"
	"fmt"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/manifest"
	"github.com/usher-gateway/usher/routing"
)

func (c *Client) overrides() dynamic.ResourceInterface {
	resource := schema.GroupVersionResource{Group: api.Group, Version: api.Version, Resource: api.OverrideResource}
	return c.dynamic.Resource(resource)
}

// Override reads one past the cache.
func (c *Client) Override(ctx context.Context, name string) (*api.PluginOverride, error) {
	return decode[api.PluginOverride](c.overrides().Get(ctx, name, metav1.GetOptions{}))
}

// Overrides reads all of them. There are none if the CRD is not installed.
func (c *Client) Overrides(ctx context.Context) ([]*routing.Override, error) {
	var all []*routing.Override
	err := each(ctx, c.overrides(), metav1.ListOptions{}, func(object *unstructured.Unstructured) {
		all = append(all, compileOverride(object))
	})
	return all, Ignore(err, apierrors.IsNotFound)
}

// CreateOverride gives the override as it was stored. If the CRD is not installed, the error is a NotFound.
func (c *Client) CreateOverride(ctx context.Context, override *api.PluginOverride) (*api.PluginOverride, error) {
	body, err := encode(override)
	if err != nil {
		return nil, err
	}
	return decode[api.PluginOverride](c.overrides().Create(ctx, body, metav1.CreateOptions{FieldManager: FieldManager}))
}

// UpdateOverrideStatus writes an override's status.
func (c *Client) UpdateOverrideStatus(ctx context.Context, override *api.PluginOverride) error {
	return updateStatus(ctx, c.overrides(), override)
}

// compileOverride starts from JSON, because a field that the Go type lacks makes an override invalid.
func compileOverride(object *unstructured.Unstructured) *routing.Override {
	// Of the metadata only a part is read strictly, since a later apiserver may add to it.
	strict := unstructured.Unstructured{Object: content(object)}
	strict.SetName(object.GetName())
	strict.SetAnnotations(object.GetAnnotations())
	data, _ := strict.MarshalJSON() // What was decoded from JSON encodes again.
	_, invalid := manifest.Document{JSON: data}.Override()
	decoded, _ := decode[api.PluginOverride](object, nil)
	return routing.NewOverride(decoded, api.FromCluster, invalid)
}

// content is all of an object but its metadata and its status.
func content(object *unstructured.Unstructured) map[string]any {
	fields := maps.Clone(object.Object)
	delete(fields, "metadata")
	delete(fields, "status")
	return fields
}

// OverrideCache gives the cluster's overrides, compiled. It is empty while their CRD is not installed.
type OverrideCache struct {
	cache *Cache[unstructured.Unstructured]
}

// Get gives the override of a name, or nil.
func (c OverrideCache) Get(name string) *routing.Override {
	if object := c.cache.Get(name); object != nil {
		return compileOverride(object)
	}
	return nil
}

// List gives all overrides, in no order.
func (c OverrideCache) List() []*routing.Override {
	var all []*routing.Override
	for _, object := range c.cache.List() {
		all = append(all, compileOverride(object))
	}
	return all
}

// Subscribe is as for a Cache.
func (c OverrideCache) Subscribe(ctx context.Context, changed func(name string)) {
	c.cache.Subscribe(ctx, changed)
}

// FollowOverrides gives the cluster's overrides to a gateway before it returns, and after each change until ctx ends.
// So a new replica misses neither a canary nor a break-glass. It does not wait for a missing CRD or right.
func (c *Caches) FollowOverrides(ctx context.Context, into *routing.Overrides) error {
	err := catchUp(ctx, func(ctx context.Context) bool {
		if c.Overrides.cache.informer.HasSynced() {
			return true
		}
		_, err := c.client.overrides().List(ctx, metav1.ListOptions{Limit: 1})
		return apierrors.IsNotFound(err) || apierrors.IsForbidden(err)
	})
	if err != nil {
		return fmt.Errorf("wait for the apiserver: %w", err)
	}
	publish := func() { into.SetFromCluster(c.Overrides.List()) }
	changes := newChanges()
	c.Overrides.Subscribe(ctx, changes.note)
	publish()
	c.running.Go(func() { changes.each(ctx, publish) })
	return nil
}
