package explain

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	kjson "sigs.k8s.io/json"

	"github.com/usher-gateway/usher/gateway/dispatch/defaults"
	"github.com/usher-gateway/usher/plugins/manifest"
)

// builtin has the types of Kubernetes' own kinds.
var builtin = sync.OnceValue(func() *runtime.Scheme {
	types := runtime.NewScheme()
	utilruntime.Must(scheme.AddToScheme(types))
	utilruntime.Must(apiextensionsv1.AddToScheme(types))
	return types
})

// Validate calls no plugin. It names the file, line and field of each object that no apiserver would decode, old
// ones included. If it is nil, any refusal by Local comes from the plugins.
func (r *Request) Validate() error {
	options := r.Options
	options.Operation = Apply // A DELETE would read no more than the name.
	var errs []error
	for _, doc := range slices.Concat(r.Objects, r.Old) {
		if _, err := readStrictly(doc, options); err != nil {
			// It is not wrapped, because a Status would make it look like a verdict.
			errs = append(errs, errors.New(doc.Position(badField(err))+": "+err.Error()))
		}
	}
	if len(errs) > 0 {
		return errors.Join(errs...)
	}
	_, err := readOld(r)
	return err
}

// Decodable gives an error for an object of a built-in kind that has an unknown field or a bad value.
func Decodable(object []byte) error {
	_, err := readStrictly(manifest.Document{JSON: object}, Options{Resource: "any"})
	return err
}

// WellTyped is Decodable, but gives an error only for a bad value. An apiserver drops a mutator's unknown fields.
func WellTyped(object []byte) error {
	err := Decodable(object)
	if _, bad := errors.AsType[badValue](err); bad {
		return err
	}
	return nil
}

// badField is the first field that an error of decoding names. It is empty if there is none.
func badField(err error) string {
	if strict, ok := runtime.AsStrictDecodingError(errors.Unwrap(err)); ok {
		err = strict.Errors()[0]
	}
	if unknown, ok := errors.AsType[kjson.FieldError](err); ok {
		return unknown.FieldPath()
	}
	if bad, ok := errors.AsType[badValue](err); ok {
		return bad.path.String()
	}
	return ""
}

// readPlaced reads an object and gives it its namespace.
func readPlaced(doc manifest.Document, options Options) (*unstructured.Unstructured, error) {
	object, err := readObject(doc)
	if err == nil {
		gvk := object.GroupVersionKind()
		place(object, options.restMapper(gvk).ByKind(gvk), options.Namespace)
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
