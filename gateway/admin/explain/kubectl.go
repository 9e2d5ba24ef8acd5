package explain

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/usher-gateway/usher/routing/mapper"
)

// The names that kubectl writes under. Plugins see them, in the request's options and in managedFields.
const (
	applyManager  = "kubectl-client-side-apply"
	createManager = "kubectl-create"
)

// kubectl does with one object what kubectl apply, create or delete does with --dry-run=server.
type kubectl struct {
	apiserver   *apiserver
	explanation *Explanation
	resource    mapper.Mapping
	object      *unstructured.Unstructured

	// live is the stored object, if it was read. final is the object that the apiserver would store.
	live, final *unstructured.Unstructured
	// sent says that a write went to the apiserver.
	sent bool
}

// run returns the refusal, if there is one.
func (k *kubectl) run(ctx context.Context, operation Operation) error {
	if operation == Create {
		return k.create(ctx, createManager)
	}
	if k.object.GetName() == "" {
		if prefix := k.object.GetGenerateName(); prefix != "" && operation == Apply {
			k.explanation.note("kubectl create takes a generateName, and so does the operation CREATE.")
			return fmt.Errorf("from %s: cannot use generate name with apply", prefix)
		}
		return errors.New("resource name may not be empty")
	}
	if operation == Delete {
		policy := string(metav1.DeletePropagationBackground)
		body, err := k.send(ctx, k.named(http.MethodDelete).Param("propagationPolicy", policy))
		if err == nil {
			k.live, _ = parse(body) // For some kinds it is only a Status.
		}
		return err
	}
	return k.apply(ctx, operation == Update)
}

func (k *kubectl) apply(ctx context.Context, mustUpdate bool) error {
	if err := setLastApplied(k.object); err != nil {
		return err
	}
	current, err := bodyOf(k.named(http.MethodGet).Do(ctx))
	if apierrors.IsNotFound(err) && !mustUpdate {
		pruneNulls(k.object.Object)
		return k.create(ctx, applyManager)
	}
	if apierrors.IsForbidden(err) && !mustUpdate {
		k.explanation.note("kubectl apply reads the object first. The operation CREATE needs no right to read.")
	}
	if err != nil {
		return err
	}
	k.explanation.Operation = admissionv1.Update
	k.live, err = parse(current)
	if err != nil {
		return err
	}
	typ, patch, err := k.apiserver.threeWayPatch(k.live, k.object)
	if err != nil {
		return err
	}
	if string(patch) == "{}" && !mustUpdate {
		k.explanation.Unchanged = true
		k.explanation.note("The stored object already has all of this, so kubectl apply sends nothing and no " +
			"plugin is called. The operation UPDATE sends a request anyway.")
		k.final = k.live
		return nil
	}
	return k.write(ctx, k.named(http.MethodPatch).SetHeader("Content-Type", string(typ)).Body(patch), applyManager)
}

func (k *kubectl) create(ctx context.Context, manager string) error {
	k.object.SetResourceVersion("")
	body, err := k.object.MarshalJSON()
	if err != nil {
		return err
	}
	request := k.apiserver.request(http.MethodPost, k.resource, k.object.GetNamespace())
	return k.write(ctx, request.SetHeader("Content-Type", "application/json").Body(body), manager)
}

func (k *kubectl) named(method string) *rest.Request {
	return k.apiserver.request(method, k.resource, k.object.GetNamespace()).Name(k.object.GetName())
}

func (k *kubectl) write(ctx context.Context, request *rest.Request, manager string) error {
	request.Param("fieldManager", manager).Param("fieldValidation", metav1.FieldValidationStrict)
	body, err := k.send(ctx, request)
	if err != nil {
		return err
	}
	k.final, err = parse(body)
	return err
}

func (k *kubectl) send(ctx context.Context, request *rest.Request) ([]byte, error) {
	k.sent = true
	result := request.Do(ctx)
	for _, warning := range result.Warnings() {
		if !slices.Contains(k.explanation.Warnings, warning.Text) {
			k.explanation.Warnings = append(k.explanation.Warnings, warning.Text)
		}
	}
	return bodyOf(result)
}

func parse(body []byte) (*unstructured.Unstructured, error) {
	object := new(unstructured.Unstructured)
	return object, object.UnmarshalJSON(body)
}

// setLastApplied puts an object's own text into its annotation, from which the next apply learns what to remove.
func setLastApplied(object *unstructured.Unstructured) error {
	annotations := map[string]string{}
	maps.Copy(annotations, object.GetAnnotations())
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	object.SetAnnotations(annotations)
	text, err := object.MarshalJSON()
	annotations[corev1.LastAppliedConfigAnnotation] = string(text)
	object.SetAnnotations(annotations)
	return err
}

// pruneNulls drops the fields that are null, which a patch would not set either.
func pruneNulls(value any) {
	switch value := value.(type) {
	case map[string]any:
		maps.DeleteFunc(value, func(_ string, field any) bool { return field == nil })
		for _, field := range value {
			pruneNulls(field)
		}
	case []any:
		for _, item := range value {
			pruneNulls(item)
		}
	}
}
