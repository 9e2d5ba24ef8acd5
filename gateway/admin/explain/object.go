package explain

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"github.com/tidwall/gjson"
	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/manifest"
	"github.com/usher-gateway/usher/routing/mapper"
)

// newExplanation names an object, however broken it is.
func newExplanation(doc manifest.Document, operation Operation, by Judge) *Explanation {
	text := func(path string) string { return gjson.GetBytes(doc.JSON, path).Str }
	e := &Explanation{
		Operation: admissionv1.Operation(operation),
		Kind:      api.GroupVersionKind(kindOf(doc)).String(),
		Namespace: text("metadata.namespace"),
		Name:      text("metadata.name"),
		Position:  doc.Position(""),
		By:        by,
		Phases:    []*decision.Record{},
	}
	if operation == Apply {
		e.Operation = admissionv1.Create
	}
	if prefix := text("metadata.generateName"); e.Name == "" && prefix != "" {
		e.Name = prefix + "*"
	}
	return e
}

func kindOf(doc manifest.Document) schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(doc.APIVersion(), doc.Kind())
}

// refuse makes an error the verdict. One that is no Status is kubectl's own, and counts as a bad request.
func (e *Explanation) refuse(err error) {
	known, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		known = apierrors.NewBadRequest(err.Error())
	}
	e.Allowed = false
	e.Status = new(known.Status())
}

// readObject checks what kubectl checks before it asks a server: the kind, and the types in the metadata.
func readObject(doc manifest.Document) (*unstructured.Unstructured, error) {
	if gvk := kindOf(doc); gvk.Version == "" || gvk.Kind == "" {
		return nil, errors.New("the object needs an apiVersion and a kind")
	}
	if _, err := decode(doc.JSON, func() runtime.Object { return new(metav1.PartialObjectMetadata) }); err != nil {
		return nil, err
	}
	object := new(unstructured.Unstructured)
	return object, object.UnmarshalJSON(doc.JSON)
}

// place gives an object the namespace that kubectl would.
func place(object *unstructured.Unstructured, resource mapper.Mapping, namespace string) {
	if resource.Namespaced {
		object.SetNamespace(cmp.Or(object.GetNamespace(), namespace, metav1.NamespaceDefault))
	} else {
		object.SetNamespace("")
	}
}

// unknownKind is kubectl's error for a kind that the server does not have.
func unknownKind(gvk schema.GroupVersionKind) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound,
		Message: fmt.Sprintf("no matches for kind %q in version %q", gvk.Kind, gvk.GroupVersion()),
	}}
}
