package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing/entries"
)

func (c *Client) adoptions() dynamic.ResourceInterface {
	resource := schema.GroupVersionResource{Group: api.Group, Version: api.Version, Resource: api.AdoptionResource}
	return c.dynamic.Resource(resource)
}

// Adoption reads one past the cache. It is nil if there is none, or if the CRD is not installed.
func (c *Client) Adoption(ctx context.Context, name string) (*api.Adoption, error) {
	found, err := decode[api.Adoption](c.adoptions().Get(ctx, name, metav1.GetOptions{}))
	return found, Ignore(err, apierrors.IsNotFound)
}

// Adoptions reads all of them. If the CRD is not installed, the error is a NotFound.
func (c *Client) Adoptions(ctx context.Context) ([]*api.Adoption, error) {
	return list[api.Adoption](ctx, c.adoptions())
}

// CreateAdoption leaves an Adoption of that name as it is, if there is one.
func (c *Client) CreateAdoption(ctx context.Context, adoption *api.Adoption) error {
	body, err := encode(adoption)
	if err != nil {
		return err
	}
	_, err = c.adoptions().Create(ctx, body, metav1.CreateOptions{FieldManager: FieldManager})
	return Ignore(err, apierrors.IsAlreadyExists)
}

// DeleteAdoption has nothing to do if there is none, or if the CRD is not installed.
func (c *Client) DeleteAdoption(ctx context.Context, name string) error {
	return Ignore(c.adoptions().Delete(ctx, name, metav1.DeleteOptions{}), apierrors.IsNotFound)
}

// UpdateAdoptionStatus writes an adoption's status.
func (c *Client) UpdateAdoptionStatus(ctx context.Context, adoption *api.Adoption) error {
	return updateStatus(ctx, c.adoptions(), adoption)
}

// notOwn selects all webhook configurations but those that hold usher's entries, which can be very large.
var notOwn = "metadata.name!=" + strings.Join(entries.Names, ",metadata.name!=")

// Pairs reads all originals and twins past the cache.
func (c *Client) Pairs(ctx context.Context) ([]entries.Pair, error) {
	var all []*entries.Configuration
	for _, typ := range entries.Types {
		options := metav1.ListOptions{FieldSelector: notOwn}
		err := each(ctx, c.configurations(typ), options, func(found *entries.Configuration) {
			all = append(all, withoutFields(found))
		})
		if err != nil {
			return nil, err
		}
	}
	return entries.Pairs(all), nil
}

// withoutFields keeps of the managedFields only who the managers are.
func withoutFields(c *entries.Configuration) *entries.Configuration {
	for i := range c.ManagedFields {
		c.ManagedFields[i].FieldsV1 = nil
	}
	return c
}

// Pair reads one past the cache, the original first. If the twin is not leaving
// by then, no release of it can have ended with that version of the original.
func (c *Client) Pair(ctx context.Context, typ api.Type, name string) (entries.Pair, error) {
	original, err := c.Configuration(ctx, typ, name)
	if err != nil {
		return entries.Pair{}, err
	}
	second, err := c.Configuration(ctx, typ, name+entries.TwinSuffix)
	return entries.NewPair(typ, name, original, second), err
}

// Parking is all that usher writes into an original.
type Parking struct {
	// Parks has the expression for each webhook that is to be parked, by name.
	Parks map[string]string
	// Unparked is the value of entries.UnparkedAnnotation, or empty for none.
	Unparked string
}

// SetParking fails with a conflict if the cluster's original is no longer live.
//
// It is a plain patch. With server-side apply usher would own a part of each
// webhook, and the owner's next upgrade that renames or drops one would fail.
func (c *Client) SetParking(ctx context.Context, live *entries.Configuration, want Parking, dryRun bool) error {
	annotations := merge(live.Annotations, map[string]string{entries.UnparkedAnnotation: want.Unparked})
	operations := []operation{
		{"replace", "/metadata/resourceVersion", live.ResourceVersion},
		{"add", "/metadata/annotations", annotations},
	}
	present := entries.Parks(live)
	for i, w := range live.Webhooks {
		if present[w.Name] != want.Parks[w.Name] {
			path := fmt.Sprintf("/webhooks/%d/matchConditions", i)
			operations = append(operations, operation{"add", path, entries.WithPark(w, want.Parks[w.Name])})
		}
	}
	patch, err := json.Marshal(operations)
	if err != nil {
		return err
	}
	typ := entries.TypeOf(live)
	options := metav1.PatchOptions{FieldManager: FieldManager, DryRun: dryRunAll(dryRun)}
	_, err = c.configurationMetadata(typ).Patch(ctx, live.Name, types.JSONPatchType, patch, options)
	if apierrors.IsInvalid(err) || apierrors.IsNotFound(err) {
		// The patch is applied before the resourceVersion is compared, and the webhook that it names may be gone.
		now, readErr := c.Configuration(ctx, typ, live.Name)
		if readErr == nil && (now == nil || now.ResourceVersion != live.ResourceVersion) {
			err = apierrors.NewConflict(configurationResource(typ).GroupResource(), live.Name, err)
		}
	}
	if err != nil {
		return fmt.Errorf("patch the %s %s: %w", live.Kind, live.Name, err)
	}
	return nil
}

// HasCertificates reports whether cert-manager issues a certificate in a namespace. In doubt it says yes.
func (c *Client) HasCertificates(ctx context.Context, namespace string) bool {
	found, err := c.FindCertificates(ctx, namespace)
	return found || err != nil
}

// FindCertificates is HasCertificates with an error in place of the doubt.
func (c *Client) FindCertificates(ctx context.Context, namespace string) (bool, error) {
	resource := schema.GroupVersionResource{Group: "cert-manager.io", Version: "v1", Resource: "certificates"}
	found, err := c.metadata.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return false, Ignore(err, apierrors.IsNotFound)
	}
	return len(found.Items) > 0, nil
}
