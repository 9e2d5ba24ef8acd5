package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/usher-gateway/usher/gateway/admin/sample"
	"github.com/usher-gateway/usher/gateway/dispatch"
	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/plugins/manifest"
	"github.com/usher-gateway/usher/routing"
)

// Dispatcher dry-runs a request through the plugins of a table. *dispatch.Dispatcher implements it.
type Dispatcher interface {
	Explain(context.Context, *routing.Table, *review.Request) *dispatch.Explanation
}

// Local explains without a cluster, by calling the plugins itself.
type Local struct {
	Dispatcher Dispatcher
	Table      *routing.Table
}

// Explain takes the objects through the plugins one by one. It fails, with a Status, only for a bad old object.
func (l Local) Explain(ctx context.Context, request *Request) (*List, error) {
	options := request.Options
	old, err := readOld(request)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	known := newNamespaces(slices.Concat(request.Old, request.Objects), options.NamespaceLabels)
	environment := l.Table.Environment
	environment.Namespaces = known
	table := routing.NewTable(environment, l.Table.Plugins)

	var items []*Explanation
	for _, doc := range request.Objects {
		e := newExplanation(doc, options.Operation, ByUsher)
		items = append(items, e)
		object, err := readStrictly(doc, options)
		if err != nil {
			e.refuse(err)
			continue
		}
		e.Namespace = object.GetNamespace()
		previous := old[identity(object)]
		if options.Operation == Apply && previous != nil {
			e.Operation = admissionv1.Update
		}
		admission, err := dryRunOf(object, previous, e.Operation, options)
		if err != nil {
			e.refuse(err)
			continue
		}
		result := l.Dispatcher.Explain(ctx, table, admission)
		e.Allowed, e.Status, e.Warnings = result.Allowed, result.Status, result.Warnings
		e.Phases, e.Diffs, e.Object = withoutOthers(result.Phases), result.Diffs, result.Object
		gaps{e, table, &admission.AdmissionRequest, object, previous, known}.note(ctx, options.Operation)
	}
	return listOf(items), nil
}

func dryRunOf(
	object, old *unstructured.Unstructured, operation admissionv1.Operation, options Options,
) (*review.Request, error) {
	if operation == admissionv1.Delete {
		object = cmp.Or(old, object)
	}
	text, err := object.MarshalJSON()
	oldText, oldErr := cmp.Or(old, object).MarshalJSON()
	if err := errors.Join(err, oldErr); err != nil {
		return nil, err
	}
	return sample.FromManifest(options.restMapper(object.GroupVersionKind()), text, sample.Options{
		Operation: operation, Old: oldText, Resource: options.Resource, User: options.User,
	})
}

// readOld gives the old objects by their identity. One that belongs to no object is an error, because the verdict
// would be for another operation than the user thinks.
func readOld(request *Request) (map[string]*unstructured.Unstructured, error) {
	if len(request.Old) > 0 && request.Options.Operation == Create {
		return nil, errors.New("the operation CREATE has no old object")
	}
	wanted := map[string]bool{}
	for _, doc := range request.Objects {
		if object, err := readPlaced(doc, request.Options); err == nil {
			wanted[identity(object)] = true
		}
	}
	all := map[string]*unstructured.Unstructured{}
	for _, doc := range request.Old {
		object, err := readPlaced(doc, request.Options)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", doc.Position(""), err)
		}
		if !wanted[identity(object)] && !isNamespace(object) {
			return nil, fmt.Errorf("%s: the manifest has no %s", doc.Position(""), identity(object))
		}
		all[identity(object)] = object
	}
	return all, nil
}

func identity(object *unstructured.Unstructured) string {
	name := object.GetName()
	if object.GetNamespace() != "" {
		name = object.GetNamespace() + "/" + name
	}
	return object.GetAPIVersion() + " " + object.GetKind() + " " + name
}

func isNamespace(object *unstructured.Unstructured) bool {
	return object.GetAPIVersion() == "v1" && object.GetKind() == "Namespace"
}

// namespaces has the labels that the user has given for namespaces.
type namespaces struct {
	defined map[string]map[string]string
	// others are the labels of any other namespace, or nil if they are not known.
	others map[string]string
}

func newNamespaces(docs []manifest.Document, others map[string]string) namespaces {
	n := namespaces{defined: map[string]map[string]string{}, others: others}
	for _, doc := range docs {
		if object, err := readObject(doc); err == nil && isNamespace(object) {
			n.defined[object.GetName()] = object.GetLabels()
		}
	}
	return n
}

func (n namespaces) knows(name string) bool {
	_, defined := n.defined[name]
	return defined || n.others != nil
}

// Labels implements routing.Namespaces.
func (n namespaces) Labels(_ context.Context, name string, _ bool) (map[string]string, error) {
	given, defined := n.defined[name]
	if !defined {
		given = n.others
	}
	labels := map[string]string{}
	maps.Copy(labels, given)
	labels[corev1.LabelMetadataName] = name
	return labels, nil
}
