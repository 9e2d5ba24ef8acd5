package review

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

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

	// rest holds the members that every plugin gets as they came, known to
	// usher or not, each with a comma in front.
	rest []byte
}

// Decode reads an AdmissionReview. The request's objects point into body.
func Decode(body []byte) (*Request, error) {
	version, request, err := scan(body, AdmissionKind)
	if err != nil {
		return nil, err
	}
	r := &Request{Version: version, rest: make([]byte, 0, 768)}
	own := []byte(`{"":0`) // the members that are written anew for each plugin
	for key, value := range request.ForEach {
		switch key.Str {
		case "object", "oldObject", "options":
			if !value.IsObject() && value.Type != gjson.Null {
				return nil, fmt.Errorf("request.%s is neither an object nor null", key.Str)
			}
			*r.rawMember(key.Str) = raw(body, value)
		case "uid", "dryRun":
			own = appendMember(own, key, value)
		default:
			r.rest = appendMember(r.rest, key, value)
		}
	}
	if err := kjson.Unmarshal(slices.Concat(own, r.rest, []byte("}")), &r.AdmissionRequest); err != nil {
		return nil, fmt.Errorf("the review's request is malformed: %w", err)
	}
	return r, r.validate()
}

func (r *Request) rawMember(name string) *[]byte {
	switch name {
	case "object":
		return &r.Object.Raw
	case "oldObject":
		return &r.OldObject.Raw
	default:
		return &r.Options.Raw
	}
}

func appendMember(members []byte, key, value gjson.Result) []byte {
	return append(append(append(append(members, ','), key.Raw...), ':'), value.Raw...)
}

// validate refuses a request that could match no plugin only because it is incomplete.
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
	return ""
}

// For gives the review to send to a plugin, in pieces, so that no object is copied.
func (r *Request) For(version string, uid types.UID, object []byte, dryRun bool) [][]byte {
	head := append(Envelope{AdmissionKind, version, uid}.open("request"), r.rest...)
	options := r.Options.Raw
	if dryRun && !r.IsDryRun() && options != nil {
		if marked, err := sjson.SetRawBytes(options, "dryRun", []byte(`["All"]`)); err == nil {
			options = marked
		}
	}
	tail := fmt.Appendf(nil, `,"dryRun":%t,"options":%s}}`, dryRun || r.IsDryRun(), orNull(options))
	return [][]byte{append(head, `,"object":`...), orNull(object), []byte(`,"oldObject":`), orNull(r.OldObject.Raw), tail}
}

func orNull(value []byte) []byte {
	if value == nil {
		return []byte("null")
	}
	return value
}

// Answer encodes the response to a review, stamped with its uid.
func (e Envelope) Answer(response admissionv1.AdmissionResponse) ([]byte, error) {
	response.UID = e.UID
	return json.Marshal(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: e.apiVersion(), Kind: e.Kind},
		Response: &response,
	})
}
