package crawl

import (
	"context"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/usher-gateway/usher/gateway/admin/scan"
)

// apiserver only reads.
type apiserver struct {
	rest      *rest.RESTClient
	discovery *discovery.DiscoveryClient
}

func newAPIServer(config *rest.Config) (*apiserver, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1 // The scan has a limit of its own.
	config.Timeout = time.Minute
	config.WarningHandlerWithContext = rest.NoWarnings{}
	discoverer, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	client, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(config))
	return &apiserver{rest: client, discovery: discoverer}, err
}

// discover gives the resources whose objects are stored and pass admission, and the API versions that did not answer.
func (a *apiserver) discover(ctx context.Context) (resources []scan.Resource, undiscovered []string, err error) {
	groups, lists, err := a.discovery.ServerGroupsAndResourcesWithContext(ctx)
	failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return nil, nil, err
	}
	for gv := range failed {
		undiscovered = append(undiscovered, gv.String())
	}
	slices.Sort(undiscovered)

	byVersion := map[string][]scan.Resource{}
	for _, list := range lists {
		for _, r := range list.APIResources {
			writable := slices.Contains(r.Verbs, "create") || slices.Contains(r.Verbs, "update")
			if writable && slices.Contains(r.Verbs, "list") && !strings.Contains(r.Name, "/") {
				gvk := schema.FromAPIVersionAndKind(list.GroupVersion, r.Kind)
				byVersion[list.GroupVersion] = append(byVersion[list.GroupVersion], scan.Resource{
					Group: gvk.Group, Version: gvk.Version, Kind: r.Kind, Name: r.Name, Namespaced: r.Namespaced,
				})
			}
		}
	}
	for _, group := range groups {
		for _, version := range slices.Insert(group.Versions, 0, group.PreferredVersion) {
			resources = append(resources, byVersion[version.GroupVersion]...)
			delete(byVersion, version.GroupVersion)
		}
	}
	return resources, undiscovered, nil
}

// lacksNamespace is false if the caller may not know. A gateway in the cluster then tells.
func (a *apiserver) lacksNamespace(ctx context.Context, name string) bool {
	return apierrors.IsNotFound(a.get(scan.Resource{Version: "v1", Name: "namespaces"}, "").Name(name).Do(ctx).Error())
}

// get begins a request for a resource, in a namespace or in all.
func (a *apiserver) get(resource scan.Resource, namespace string) *rest.Request {
	prefix := "/apis/" + resource.Group
	if resource.Group == "" {
		prefix = "/api"
	}
	return a.rest.Get().AbsPath(prefix, resource.Version).
		NamespaceIfScoped(namespace, resource.Namespaced && namespace != "").Resource(resource.Name)
}

// bodyOf gives a result's body, or the Status that it holds.
func bodyOf(result rest.Result) ([]byte, error) {
	body, _ := result.Raw()
	return body, result.Error()
}
