package explain

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/openapi"
	"k8s.io/client-go/openapi/cached"
	"k8s.io/client-go/openapi3"
	"k8s.io/client-go/rest"

	"github.com/usher-gateway/usher/routing/mapper"
)

// apiserver is a client that can read, and can write only as a dry run. It is not safe for concurrent use.
type apiserver struct {
	rest       *rest.RESTClient
	openAPI    openapi3.Root
	discovered map[schema.GroupVersion][]metav1.APIResource
}

func newAPIServer(config *rest.Config) (*apiserver, error) {
	config = dynamic.ConfigFor(config)
	config.QPS = -1
	config.WarningHandlerWithContext = rest.NoWarnings{} // Each explanation takes its own from the result.
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return dryRunOnly{next} })
	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return nil, err
	}
	return &apiserver{
		rest:       client,
		openAPI:    openapi3.NewRoot(cached.NewClient(openapi.NewClient(client))),
		discovered: map[schema.GroupVersion][]metav1.APIResource{},
	}, nil
}

// dryRunOnly is a transport that sends no write unless it is a dry run.
type dryRunOnly struct{ next http.RoundTripper }

var errNoDryRun = errors.New("explain never sends a write that is not a dry run")

func (d dryRunOnly) RoundTrip(r *http.Request) (*http.Response, error) {
	dryRun := slices.Equal(r.URL.Query()["dryRun"], []string{metav1.DryRunAll})
	// If a DELETE has a body, the apiserver takes the options from there, and ignores those in the URL.
	overruled := r.Method == http.MethodDelete && r.Body != nil && r.Body != http.NoBody
	if r.Method != http.MethodGet && (!dryRun || overruled) {
		return nil, errNoDryRun
	}
	return d.next.RoundTrip(r)
}

// resource asks discovery for the resource of a kind.
func (a *apiserver) resource(ctx context.Context, gvk schema.GroupVersionKind) (mapper.Mapping, error) {
	gv := gvk.GroupVersion()
	if len(validation.IsDNS1123Subdomain(strings.TrimPrefix(gv.Group+"."+gv.Version, "."))) > 0 {
		return mapper.Mapping{}, unknownKind(gvk)
	}
	if _, asked := a.discovered[gv]; !asked {
		body, err := bodyOf(a.rest.Get().AbsPath(prefix(gv)).Do(ctx))
		var list metav1.APIResourceList
		if err == nil {
			err = json.Unmarshal(body, &list)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return mapper.Mapping{}, err
		}
		a.discovered[gv] = list.APIResources
	}
	for _, r := range a.discovered[gv] {
		if r.Kind == gvk.Kind && !strings.Contains(r.Name, "/") {
			return mapper.Mapping{Kind: gvk, Name: r.Name, Namespaced: r.Namespaced}, nil
		}
	}
	return mapper.Mapping{}, unknownKind(gvk)
}

func prefix(gv schema.GroupVersion) string {
	if gv.Group == "" {
		return "/api/" + gv.Version
	}
	return "/apis/" + gv.String()
}

// request begins a request for a resource. Any but a GET is a dry run.
func (a *apiserver) request(method string, resource mapper.Mapping, namespace string) *rest.Request {
	r := a.rest.Verb(method).AbsPath(prefix(resource.Kind.GroupVersion())).
		NamespaceIfScoped(namespace, resource.Namespaced).Resource(resource.Name)
	if method != http.MethodGet {
		r.Param("dryRun", metav1.DryRunAll)
	}
	return r
}

// bodyOf gives a result's body, or the Status that it holds. Raw alone does not decode a Status.
func bodyOf(result rest.Result) ([]byte, error) {
	body, _ := result.Raw()
	return body, result.Error()
}
