package scan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"

	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/plugins/api"
)

// object is a stored object, with the two requests that it stands for.
type object struct {
	// create makes it anew, and update is an edit that changes nothing.
	create, update *review.Request
	// creates has create as each type of plugin gets it, once one has needed it.
	creates map[api.Type]*review.Request
}

// readObject checks that an object is what the caller's rights were checked for.
func readObject(resource Resource, namespace string, user authenticationv1.UserInfo, raw []byte) (*object, error) {
	var head struct {
		APIVersion *string `json:"apiVersion"`
		Kind       *string `json:"kind"`
		Metadata   struct {
			Name      string `json:"name"`
			Namespace string `json:"namespace"`
		} `json:"metadata"`
	}
	repeated, err := kjson.UnmarshalStrict(raw, &head, kjson.DisallowDuplicateFields)
	apiVersion, meta := resource.GVK().GroupVersion().String(), head.Metadata
	switch {
	case err != nil || len(repeated) > 0 || meta.Name == "":
		return nil, errors.New("it is not an object with one name")
	case resource.Namespaced != (meta.Namespace != "") || namespace != "" && meta.Namespace != namespace:
		return nil, errors.New("its namespace is not that of the scan and the resource")
	case head.APIVersion == nil && head.Kind == nil:
		// The items of a built-in list have neither.
		raw = slices.Concat(fmt.Appendf(nil, `{"kind":%s,"apiVersion":%s,`,
			gjson.AppendJSONString(nil, resource.Kind), gjson.AppendJSONString(nil, apiVersion)), raw[1:])
	case head.APIVersion == nil || head.Kind == nil || *head.APIVersion != apiVersion || *head.Kind != resource.Kind:
		return nil, fmt.Errorf("it is not a %s", api.GroupVersionKind(resource.GVK()))
	}

	o := &object{creates: map[api.Type]*review.Request{}}
	o.update, err = dryRun(resource, admissionv1.Update, meta.Namespace, meta.Name, user)
	if err != nil {
		return nil, err
	}
	o.create, err = dryRun(resource, admissionv1.Create, meta.Namespace, meta.Name, user)
	if err != nil {
		return nil, err
	}
	o.update.Object.Raw, o.update.OldObject.Raw = raw, raw
	o.create.Object.Raw = raw
	return o, nil
}

// dryRun gives a request with empty objects. Putting the real ones in afterwards spares encoding them.
func dryRun(
	resource Resource, operation admissionv1.Operation, namespace, name string, user authenticationv1.UserInfo,
) (*review.Request, error) {
	if resource.Group == "" && resource.Name == "namespaces" {
		namespace = name
	}
	return review.DryRun(admissionv1.AdmissionRequest{
		Kind:      metav1.GroupVersionKind(resource.GVK()),
		Resource:  metav1.GroupVersionResource(resource.GVK().GroupVersion().WithResource(resource.Name)),
		Operation: operation, Namespace: namespace, Name: name, UserInfo: user,
	}, []byte("{}"), []byte("{}"))
}

// request gives the review for a type of plugin. A CREATE lacks what the cluster has added since the real one, where
// plugins are known to go by it: some mutators act only on an object that has no creationTimestamp, and some
// policies refuse a new Pod that names its node.
func (o *object) request(operation admissionv1.Operation, typ api.Type) *review.Request {
	if operation == admissionv1.Update {
		return o.update
	}
	if known := o.creates[typ]; known != nil {
		return known
	}
	request := *o.create
	added := []string{"metadata.resourceVersion"}
	if typ == api.Mutating {
		added = append(added, "metadata.uid", "metadata.creationTimestamp", "metadata.generation")
	}
	if request.Kind.Group == "" && request.Kind.Kind == "Pod" && !choseItsNode(request.Object.Raw) {
		added = append(added, "spec.nodeName")
	}
	for _, path := range added {
		if without, err := sjson.DeleteBytes(request.Object.Raw, path); err == nil {
			request.Object.Raw = without
		}
	}
	o.creates[typ] = &request
	return &request
}

// choseItsNode reports whether a Pod's author set nodeName. The scheduler's binding gives the field no manager.
func choseItsNode(pod []byte) bool {
	return len(gjson.GetBytes(pod, "metadata.managedFields.#.fieldsV1.f:spec.f:nodeName").Array()) > 0
}
