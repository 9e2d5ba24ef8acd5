package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing/entries"
)

// Caches are the informers of one replica. Every replica runs all of them, so
// all make the same plan, and a new leader can start at once.
type Caches struct {
	Plugins *Cache[api.AdmissionPlugin]
	// Adoptions is empty while their CRD is not installed.
	Adoptions *Cache[api.Adoption]
	Overrides OverrideCache
	// Configurations has the cluster's webhook configurations of each type.
	Configurations map[api.Type]*Cache[entries.Configuration]
	// Paths follows those that are usher's.
	Paths Paths
	// CRDs have no schemas and no status.
	CRDs *Cache[CRD]

	namespaces  *Cache[metav1.PartialObjectMetadata]
	services    *Cache[corev1.Service]
	pathsSynced []func() bool
	client      *Client
	running     sync.WaitGroup
}

// StartCaches starts the informers. They run until ctx ends.
func StartCaches(ctx context.Context, client *Client) *Caches {
	c := &Caches{client: client, Configurations: map[api.Type]*Cache[entries.Configuration]{}}
	c.Plugins = start(ctx, &c.running, newCache(client.plugins(), "", typed[api.AdmissionPlugin]))
	c.Adoptions = start(ctx, &c.running, newCache(optional{client.adoptions()}, "", typed[api.Adoption]))
	overrides := newCache(optional{client.overrides()}, "", whole[unstructured.Unstructured])
	c.Overrides = OverrideCache{start(ctx, &c.running, overrides)}
	for _, typ := range entries.Types {
		configurations := newCache(client.configurations(typ), "", typedConfiguration)
		c.pathsSynced = append(c.pathsSynced, configurations.observe(c.Paths.Observe))
		c.Configurations[typ] = start(ctx, &c.running, configurations)
	}
	c.CRDs = start(ctx, &c.running, newCache(pagedCRDs{client}, "", withoutSchemas))
	namespaces := client.metadata.Resource(corev1.SchemeGroupVersion.WithResource("namespaces"))
	c.namespaces = start(ctx, &c.running, newCache(namespaces, "", onlyLabels))
	c.services = start(ctx, &c.running, newCache(client.Kubernetes.CoreV1().Services(""), "", onlyAddress))
	return c
}

// StartSecret starts an informer for one Secret. It runs until ctx ends.
func (c *Caches) StartSecret(ctx context.Context, namespace, name string) *Cache[corev1.Secret] {
	secrets := c.client.Kubernetes.CoreV1().Secrets(namespace)
	return start(ctx, &c.running, newCache(secrets, named(name), whole[corev1.Secret]))
}

// StartConfigMap starts an informer for one ConfigMap. It runs until ctx ends.
func (c *Caches) StartConfigMap(ctx context.Context, namespace, name string) *Cache[corev1.ConfigMap] {
	configMaps := c.client.Kubernetes.CoreV1().ConfigMaps(namespace)
	return start(ctx, &c.running, newCache(configMaps, named(name), whole[corev1.ConfigMap]))
}

// named selects one object, which RBAC's resourceNames allow.
func named(name string) string { return "metadata.name=" + name }

func whole[T any](object *T) *T { return object }

func start[T any](ctx context.Context, running *sync.WaitGroup, cache *Cache[T]) *Cache[T] {
	running.Go(func() { cache.informer.RunWithContext(ctx) })
	return cache
}

// WaitToServe returns when the caches that requests need are filled.
func (c *Caches) WaitToServe(ctx context.Context) error {
	errs := []error{c.Plugins.WaitForSync(ctx), c.namespaces.WaitForSync(ctx), c.services.WaitForSync(ctx)}
	for _, synced := range c.pathsSynced {
		errs = append(errs, waitUntil(ctx, synced))
	}
	return errors.Join(errs...)
}

// WaitToLead returns when the CRDs are there, and usher's configurations are as
// the last leader left them. They say in which one each plugin has to stay.
func (c *Caches) WaitToLead(ctx context.Context) error {
	return errors.Join(c.CRDs.WaitForSync(ctx), catchUp(ctx, func(ctx context.Context) bool {
		live, err := c.client.Configurations(ctx)
		return err == nil && maps.Equal(versions(live), versions(c.OwnConfigurations()))
	}))
}

// versions gives the resourceVersion of each of usher's configurations.
func versions(configurations []*entries.Configuration) map[string]string {
	all := map[string]string{}
	for _, c := range configurations {
		if entries.IsOwn(c) {
			all[c.Kind+"/"+c.Name] = c.ResourceVersion
		}
	}
	return all
}

// AllConfigurations gives those of both types.
func (c *Caches) AllConfigurations() []*entries.Configuration {
	return slices.Concat(c.Configurations[api.Mutating].List(), c.Configurations[api.Validating].List())
}

// OwnConfigurations gives those that hold usher's entries.
func (c *Caches) OwnConfigurations() []*entries.Configuration {
	isOther := func(other *entries.Configuration) bool { return !entries.IsOwn(other) }
	return slices.DeleteFunc(c.AllConfigurations(), isOther)
}

// Wait returns when all informers have stopped.
func (c *Caches) Wait() { c.running.Wait() }

// Labels gives a namespace's labels. As in the apiserver, a namespace that is not in the cache is read live.
func (c *Caches) Labels(ctx context.Context, name string, live bool) (map[string]string, error) {
	if cached := c.namespaces.Get(name); cached != nil && !live {
		return cached.Labels, nil
	}
	namespace, err := c.client.Kubernetes.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return namespace.Labels, nil
}

func onlyLabels(object *metav1.PartialObjectMetadata) *metav1.PartialObjectMetadata {
	object.Annotations = nil
	object.ManagedFields = nil
	return object
}

func onlyAddress(s *corev1.Service) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: s.Name, ResourceVersion: s.ResourceVersion},
		Spec: corev1.ServiceSpec{
			Type: s.Spec.Type, ClusterIP: s.Spec.ClusterIP, ExternalName: s.Spec.ExternalName,
			Ports: s.Spec.Ports, IPFamilies: s.Spec.IPFamilies,
		},
	}
}
