package review

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// Request is the request of an AdmissionReview. Its v1 and v1beta1 forms are the same.
type Request struct {
	admissionv1.AdmissionRequest
	// Version is the review version received.
	Version string

	// rest holds the members that every plugin gets unchanged, including those that
	// usher does not know. Each has a comma in front. For writes the other members.
	rest []byte
}

// Decode reads an AdmissionReview. The request's objects point into body.
func Decode(body []byte) (*Request, error) {
	version, request, err := scan(body, AdmissionKind)
	if err != nil {
		return nil, err
	}
	r := &Request{Version: version, rest: make([]byte, 0, 768)}
	for _, m := range request {
		name := m.name()
		if ok := r.set(name, m.value); !ok {
			return nil, fmt.Errorf("request.%s has the wrong type", name)
		}
		if name != "uid" && name != "dryRun" && name != "object" && name != "oldObject" && name != "options" {
			r.rest = append(r.rest, ',')
			r.rest = append(r.rest, m.key...)
			r.rest = append(r.rest, ':')
			r.rest = append(r.rest, m.value...)
		}
	}
	return r, r.validate()
}

// set stores one member, and reports whether its type is right. It avoids
// reflection, which takes as long as scanning the whole review.
func (r *Request) set(name string, value []byte) bool {
	if value[0] == 'n' { // null
		return true
	}
	switch name {
	case "uid":
		return setString(&r.UID, value)
	case "operation":
		return setString(&r.Operation, value)
	case "name":
		return setString(&r.Name, value)
	case "namespace":
		return setString(&r.Namespace, value)
	case "subResource":
		return setString(&r.SubResource, value)
	case "kind":
		return setTriple(&r.Kind.Group, &r.Kind.Version, &r.Kind.Kind, "kind", value)
	case "resource":
		return setTriple(&r.Resource.Group, &r.Resource.Version, &r.Resource.Resource, "resource", value)
	case "requestKind":
		r.RequestKind = new(metav1.GroupVersionKind)
		return setTriple(&r.RequestKind.Group, &r.RequestKind.Version, &r.RequestKind.Kind, "kind", value)
	case "requestResource":
		resource := new(metav1.GroupVersionResource)
		r.RequestResource = resource
		return setTriple(&resource.Group, &resource.Version, &resource.Resource, "resource", value)
	case "userInfo":
		return kjson.Unmarshal(value, &r.UserInfo) == nil
	case "dryRun":
		r.DryRun = new(value[0] == 't')
		return value[0] == 't' || value[0] == 'f'
	case "object":
		r.Object.Raw = value
	case "oldObject":
		r.OldObject.Raw = value
	case "options":
		r.Options.Raw = value
	default:
		return true
	}
	return value[0] == '{'
}

func setString[T ~string](into *T, value []byte) bool {
	*into = T(strings.Clone(text(value)))
	return value[0] == '"'
}

// setTriple reads a group, a version, and a kind or resource.
func setTriple(group, version, last *string, lastKey string, value []byte) bool {
	ok := value[0] == '{'
	for key, part := range gjson.Parse(string(value)).ForEach {
		switch key.Str {
		case "group":
			*group = part.Str
		case "version":
			*version = part.Str
		case lastKey:
			*last = part.Str
		default:
			continue
		}
		ok = ok && part.Type == gjson.String
	}
	return ok
}

// validate refuses an incomplete request. It would match no plugin, and so be allowed.
func (r *Request) validate() error {
	switch {
	case r.UID == "":
		return errors.New("request.uid is missing")
	case r.Kind.Kind == "" || r.Kind.Version == "":
		return errors.New("request.kind needs a version and a kind")
	case r.Resource.Resource == "" || r.Resource.Version == "":
		return errors.New("request.resource needs a version and a resource")
	}
	switch r.Operation {
	case admissionv1.Create, admissionv1.Update:
		if r.Object.Raw == nil {
			return fmt.Errorf("request.object is missing from a %s", r.Operation)
		}
	case admissionv1.Delete, admissionv1.Connect:
	default:
		return errors.New("request.operation is not CREATE, UPDATE, DELETE or CONNECT")
	}
	return nil
}

// Envelope is what the answer must repeat.
func (r *Request) Envelope() Envelope { return Envelope{AdmissionKind, r.Version, r.UID} }

// GVK is the kind of the request's objects.
func (r *Request) GVK() schema.GroupVersionKind { return schema.GroupVersionKind(r.Kind) }

// IsDryRun reports whether nothing will be stored.
func (r *Request) IsDryRun() bool { return r.DryRun != nil && *r.DryRun }

// Secret reports whether the request's objects are credentials.
func (r *Request) Secret() bool {
	return r.Kind.Group == "" && r.Kind.Kind == "Secret" || r.Kind.Group == "authentication.k8s.io"
}

// DisplayName is the object's name, or its generateName followed by a star.
func (r *Request) DisplayName() string {
	if r.Name != "" {
		return r.Name
	}
	if prefix := gjson.GetBytes(r.Object.Raw, "metadata.generateName").Str; prefix != "" {
		return prefix + "*"
	}
	return gjson.GetBytes(r.OldObject.Raw, "metadata.name").Str // The deletion of a collection names none.
}

// For gives the review to send to a plugin, in pieces, so that no object is copied.
func (r *Request) For(version string, uid types.UID, object []byte, dryRun bool) [][]byte {
	head := append(Envelope{AdmissionKind, version, uid}.open("request", len(r.rest)), r.rest...)
	options := r.Options.Raw
	if dryRun {
		options = r.dryRunOptions()
	}
	flag := `,"dryRun":false,"options":`
	if dryRun || r.IsDryRun() {
		flag = `,"dryRun":true,"options":`
	}
	tail := slices.Concat([]byte(flag), orNull(options), []byte("}}"))
	head = append(head, `,"object":`...)
	return [][]byte{head, orNull(object), []byte(`,"oldObject":`), orNull(r.OldObject.Raw), tail}
}

// AsDryRun gives the request as a plugin sees it in a dry run.
func (r *Request) AsDryRun() *admissionv1.AdmissionRequest {
	request := r.AdmissionRequest
	request.DryRun = new(true)
	request.Options.Raw = r.dryRunOptions()
	return &request
}

func (r *Request) dryRunOptions() []byte {
	if r.IsDryRun() || r.Options.Raw == nil {
		return r.Options.Raw
	}
	marked, err := sjson.SetRawBytes(r.Options.Raw, "dryRun", []byte(`["All"]`))
	if err != nil {
		return r.Options.Raw
	}
	return marked
}

func orNull(value []byte) []byte {
	if value == nil {
		return []byte("null")
	}
	return value
}
