package explain

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/usher-gateway/usher/gateway/dispatch/defaults"
	"github.com/usher-gateway/usher/plugins/manifest"
	"github.com/usher-gateway/usher/routing/mapper"
)

// builtin has the types of Kubernetes' own kinds.
var builtin = sync.OnceValue(func() *runtime.Scheme {
	types := runtime.NewScheme()
	utilruntime.Must(scheme.AddToScheme(types))
	utilruntime.Must(apiextensionsv1.AddToScheme(types))
	return types
})

// readPlaced reads an object and gives it its namespace.
func readPlaced(doc manifest.Document, options Options) (*unstructured.Unstructured, error) {
	object, err := readObject(doc)
	if err == nil {
		place(object, mapper.RESTMapper(nil).ByKind(object.GroupVersionKind()), options.Namespace)
	}
	return object, err
}

// readStrictly refuses what no apiserver would decode, in the words of kubectl and the apiserver.
func readStrictly(doc manifest.Document, options Options) (*unstructured.Unstructured, error) {
	object, err := readPlaced(doc, options)
	if err != nil {
		return nil, err
	}
	gvk := object.GroupVersionKind()
	if options.Resource == "" && !mayExist(gvk) {
		return nil, unknownKind(gvk)
	}
	if builtin().Recognizes(gvk) && options.Operation != Delete {
		unknown, err := decode(doc.JSON, func() runtime.Object {
			blank, _ := builtin().New(gvk)
			return blank
		})
		if len(unknown) > 0 {
			err = runtime.NewStrictDecodingError(unknown)
		}
		if err != nil {
			return nil, fmt.Errorf("%s in version %q cannot be handled as a %[1]s: %[3]w", gvk.Kind, gvk.Version, err)
		}
	}
	if object.GetName() == "" && object.GetGenerateName() == "" {
		return nil, errors.New("resource name may not be empty")
	}
	return object, nil
}

// mayExist reports whether a cluster of today can have a kind.
func mayExist(gvk schema.GroupVersionKind) bool {
	blank, err := builtin().New(gvk)
	if err != nil {
		// The group of a custom resource must have a dot.
		return strings.Contains(gvk.Group, ".") && !builtin().IsGroupRegistered(gvk.Group)
	}
	if beta, ok := blank.(interface{ APILifecycleRemoved() (major, minor int) }); ok {
		major, minor := beta.APILifecycleRemoved()
		return major == 0 || minor > defaults.AssumedMinor
	}
	return true
}
