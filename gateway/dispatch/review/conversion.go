package review

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/tidwall/gjson"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Conversion is the request of a ConversionReview.
type Conversion struct {
	Envelope Envelope
	Desired  schema.GroupVersion
	Objects  []Object
}

// Object is one object to convert.
type Object struct {
	GVK schema.GroupVersionKind
	Raw []byte
}

// DecodeConversion reads a ConversionReview. Its objects point into body.
func DecodeConversion(body []byte) (*Conversion, error) {
	version, request, err := scan(body, ConversionKind)
	if err != nil {
		return nil, err
	}
	c := &Conversion{Envelope: Envelope{Kind: ConversionKind, Version: version}}
	for _, m := range request {
		switch m.name() {
		case "uid":
			c.Envelope.UID = types.UID(strings.Clone(text(m.value)))
		case "desiredAPIVersion":
			c.Desired = schema.FromAPIVersionAndKind(text(m.value), "").GroupVersion()
		case "objects":
			c.Objects, err = objects(m.value)
			if err != nil {
				return nil, err
			}
		}
	}
	if c.Envelope.UID == "" || c.Desired.Version == "" {
		return nil, errors.New("the review needs request.uid and request.desiredAPIVersion")
	}
	return c, nil
}

func objects(list []byte) (all []Object, err error) {
	parsed := gjson.Parse(view(list))
	if !parsed.IsArray() && parsed.Type != gjson.Null {
		return nil, errors.New("request.objects is not a list")
	}
	for _, object := range parsed.Array() {
		gvk := schema.FromAPIVersionAndKind(object.Get("apiVersion").Str, object.Get("kind").Str)
		if !object.IsObject() || gvk.Version == "" || gvk.Kind == "" {
			return nil, fmt.Errorf("request.objects[%d] needs an apiVersion and a kind", len(all))
		}
		all = append(all, Object{gvk, list[object.Index:][:len(object.Raw)]})
	}
	return all, nil
}

// Request encodes the review, in pieces, so that no object is copied.
func (c *Conversion) Request() [][]byte {
	head := append(c.Envelope.open("request", 0), `,"desiredAPIVersion":`...)
	head = gjson.AppendJSONString(head, c.Desired.String())
	return list(append(head, `,"objects":[`...), c.Objects)
}

// Converted encodes the answer that carries these objects, in pieces.
func (e Envelope) Converted(objects []Object) [][]byte {
	return list(append(e.open("response", 0), `,"result":{"status":"Success"},"convertedObjects":[`...), objects)
}

// NotConverted encodes the answer that the conversion failed.
func (e Envelope) NotConverted(message string) []byte {
	answer := append(e.open("response", 0), `,"result":{"status":"Failure","message":`...)
	answer = gjson.AppendJSONString(answer, message)
	return append(answer, "}}}"...)
}

func list(head []byte, objects []Object) [][]byte {
	comma := []byte(",")
	pieces := append(make([][]byte, 0, 2*len(objects)+2), head)
	for i, object := range objects {
		if i > 0 {
			pieces = append(pieces, comma)
		}
		pieces = append(pieces, object.Raw)
	}
	return append(pieces, []byte("]}}"))
}

// conversionReview is the part of a ConversionReview that a reply needs.
type conversionReview struct {
	metav1.TypeMeta `json:",inline"`
	Response        *struct {
		UID              string                 `json:"uid"`
		ConvertedObjects []runtime.RawExtension `json:"convertedObjects"`
		Result           metav1.Status          `json:"result"`
	} `json:"response"`
}

func (r *conversionReview) DeepCopyObject() runtime.Object { return new(*r) }

// Check verifies a converter's reply to c, and gives the converted objects in order.
func (c *Conversion) Check(body []byte) ([]Object, *CallError) {
	var decoded conversionReview
	if callErr := c.Envelope.decode(body, &decoded, &decoded.TypeMeta); callErr != nil {
		return nil, callErr
	}
	response := decoded.Response
	switch {
	case response == nil:
		return nil, Errorf(BadReply, `its reply has no "response"`)
	case c.Envelope.Version == "v1" && response.UID != string(c.Envelope.UID):
		return nil, c.Envelope.checkUID(response.UID)
	case response.Result.Status == "":
		return nil, Errorf(BadReply, `its reply has no response.result.status; set it to "Success"`).
			Quoting(response.Result.Message)
	case response.Result.Status != metav1.StatusSuccess:
		return nil, Errorf(Declined, "it reported a failure").Quoting(response.Result.Message)
	case len(response.ConvertedObjects) != len(c.Objects):
		return nil, Errorf(BadReply, "it returned %d objects for %d", len(response.ConvertedObjects), len(c.Objects))
	}
	converted := make([]Object, len(c.Objects))
	for i, in := range c.Objects {
		converted[i] = Object{c.Desired.WithKind(in.GVK.Kind), response.ConvertedObjects[i].Raw}
		if problem := compare(in, converted[i]); problem != "" {
			return nil, Errorf(BadReply, "object %d of its reply %s", i, problem)
		}
	}
	return converted, nil
}

// compare says what is wrong with a converted object, if anything.
func compare(in, out Object) string {
	object := gjson.Parse(view(out.Raw))
	if object.Get("apiVersion").Str != out.GVK.GroupVersion().String() || object.Get("kind").Str != out.GVK.Kind {
		return fmt.Sprintf("is not a %s %s", out.GVK.GroupVersion(), out.GVK.Kind)
	}
	before, after := gjson.Get(view(in.Raw), "metadata"), object.Get("metadata")
	if !after.IsObject() {
		return "has no metadata"
	}
	for _, key := range []string{"name", "namespace", "uid"} {
		if before.Get(key).Str != after.Get(key).Str {
			return fmt.Sprintf("has another metadata.%s; objects must come back in the order sent", key)
		}
	}
	return cmp.Or(
		compareMap("labels", before, after, metavalidation.ValidateLabels),
		compareMap("annotations", before, after, apivalidation.ValidateAnnotations),
	)
}

// compareMap validates labels or annotations, if the converter changed them.
func compareMap(
	key string, before, after gjson.Result, validate func(map[string]string, *field.Path) field.ErrorList,
) string {
	old, current := before.Get(key), after.Get(key)
	if current.Type == gjson.Null || current.Raw == old.Raw {
		return ""
	}
	var was, is map[string]string
	if err := kjson.Unmarshal([]byte(current.Raw), &is); err != nil {
		return fmt.Sprintf("has metadata.%s that are not a map of strings", key)
	}
	err := kjson.Unmarshal([]byte(old.Raw), &was)
	unchanged := err == nil && maps.Equal(was, is)
	if unchanged || len(validate(is, nil)) == 0 {
		return ""
	}
	return fmt.Sprintf("has invalid metadata.%s", key)
}
