// Package sample makes the dry-run requests that explain and check send: from
// a user's manifest, or from nothing but a plugin's routes.
package sample

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "sigs.k8s.io/json"

	"github.com/usher-gateway/usher/gateway/dispatch/defaults"
	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing/mapper"
)

// Options say what is done with a manifest, and by whom.
type Options struct {
	// Operation is CREATE if empty.
	Operation admissionv1.Operation
	// Old is the old object of an UPDATE or a DELETE. If it is nil, the manifest is the old object too.
	Old []byte
	// Namespace is for a manifest that names none; "default" if empty.
	Namespace string
	// Resource replaces the resource name that the RESTMapper has for the kind.
	Resource string
	User     authenticationv1.UserInfo
}

// FromManifest returns the dry run that the apiserver would send for an object.
func FromManifest(restMapper mapper.RESTMapper, object []byte, options Options) (*review.Request, error) {
	text := func(path string) string { return gjson.GetBytes(object, path).Str }
	gvk := schema.FromAPIVersionAndKind(text("apiVersion"), text("kind"))
	if gvk.Version == "" || gvk.Version == "*" || gvk.Kind == "" {
		return nil, errors.New("the object needs an apiVersion and a kind")
	}
	operation := cmp.Or(options.Operation, admissionv1.Create)
	if operation != admissionv1.Create && operation != admissionv1.Update && operation != admissionv1.Delete {
		return nil, fmt.Errorf("operation %q is not CREATE, UPDATE or DELETE", operation)
	}
	if options.Resource == "" && restMapper.Lacks(gvk) {
		// No plugin would match the object, and that would look as if it were allowed.
		return nil, fmt.Errorf("%s has no kind %q", gvk.GroupVersion(), gvk.Kind)
	}
	resource := restMapper.ByKind(gvk)
	resourceName := cmp.Or(options.Resource, resource.Name)
	request := admissionv1.AdmissionRequest{
		Kind:      metav1.GroupVersionKind(gvk),
		Resource:  metav1.GroupVersionResource(gvk.GroupVersion().WithResource(resourceName)),
		Name:      text("metadata.name"),
		Operation: operation,
		UserInfo:  options.User,
	}
	if resource.Namespaced {
		request.Namespace = cmp.Or(text("metadata.namespace"), options.Namespace, metav1.NamespaceDefault)
		var err error
		object, err = sjson.SetBytes(object, "metadata.namespace", request.Namespace)
		if err != nil {
			return nil, err
		}
	} else if request.Resource.Group == "" && request.Resource.Resource == "namespaces" {
		request.Namespace = request.Name
	}
	return dryRun(request, object, options.Old)
}

// WithDefaults does what the apiserver does to an object before admission, as far as usher can.
func WithDefaults(gvk schema.GroupVersionKind, object []byte) ([]byte, error) {
	if gvk != corev1.SchemeGroupVersion.WithKind("Secret") {
		return defaults.Assumed.Apply(gvk, object)
	}
	var secret corev1.Secret
	unknown, err := kjson.UnmarshalStrict(object, &secret, kjson.DisallowUnknownFields)
	if err != nil {
		return nil, errors.New("a field has the wrong type") // The decoder's words could quote a value.
	}
	if len(unknown) > 0 {
		return nil, errors.Join(unknown...)
	}
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	for key, value := range secret.StringData {
		secret.Data[key] = []byte(value)
	}
	secret.StringData = nil
	secret.Type = cmp.Or(secret.Type, corev1.SecretTypeOpaque)
	return json.Marshal(secret)
}

// dryRun gives the objects their defaults, as the apiserver does before admission. old may be nil.
func dryRun(request admissionv1.AdmissionRequest, object, old []byte) (*review.Request, error) {
	gvk := schema.GroupVersionKind(request.Kind)
	object, err := WithDefaults(gvk, object)
	if err != nil {
		return nil, fmt.Errorf("not a valid %s: %w", api.GroupVersionKind(gvk), err)
	}
	if old == nil {
		return review.DryRun(request, object, object)
	}
	old, err = WithDefaults(gvk, old)
	if err != nil {
		return nil, fmt.Errorf("the old object is not a valid %s", api.GroupVersionKind(gvk))
	}
	return review.DryRun(request, object, old)
}
