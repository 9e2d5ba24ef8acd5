package review

import (
	"cmp"
	"encoding/base64"
	"errors"
	"reflect"
	"strings"

	"github.com/tidwall/gjson"
	admissionv1 "k8s.io/api/admission/v1"
	admissionv1beta1 "k8s.io/api/admission/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	kjson "sigs.k8s.io/json"
)

// decoder sniffs and decodes replies as the apiserver's client does. Both
// versions of a review have one form, so one type stands for both, and the
// version is checked apart.
var decoder = func() runtime.Decoder {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(admissionv1.SchemeGroupVersion, &admissionv1.AdmissionReview{})
	scheme.AddKnownTypes(admissionv1beta1.SchemeGroupVersion, &admissionv1.AdmissionReview{})
	for _, version := range []string{"v1", "v1beta1"} {
		gvk := schema.GroupVersionKind{Group: conversionGroup, Version: version, Kind: ConversionKind}
		scheme.AddKnownTypeWithName(gvk, &conversionReview{})
	}
	return serializer.NewCodecFactory(scheme).UniversalDeserializer()
}()

// Reply is a plugin's answer that passed the apiserver's checks.
type Reply struct {
	admissionv1.AdmissionResponse
	// Misplaced says that the plugin put its Status under "result", where the
	// apiserver does not look. Its text is in Result all the same.
	Misplaced bool
}

// Check verifies the reply to the review that was sent with this envelope.
func (sent Envelope) Check(body []byte, mutating bool) (*Reply, *CallError) {
	reply, callErr := sent.decodeReply(body)
	if callErr != nil {
		return nil, callErr.QuotingPrivately(Text(body))
	}
	if sent.Version == "v1" {
		callErr := cmp.Or(sent.checkUID(string(reply.UID)), checkPatchFields(reply, mutating))
		if callErr != nil {
			return nil, callErr.QuotingPrivately(Text(body))
		}
	} else {
		// In v1beta1 every patch is a JSON patch, and a validator's patch is dropped.
		reply.PatchType = new(admissionv1.PatchTypeJSONPatch)
		if !mutating {
			reply.Patch = nil
		}
	}
	if !reply.Allowed && (reply.Result == nil || reply.Result.Message == "") {
		if text := misplacedText(body); text != "" {
			reply.Misplaced = true
			reply.Result = cmp.Or(reply.Result, new(metav1.Status))
			reply.Result.Message = text
		}
	}
	return reply, nil
}

func (sent Envelope) decodeReply(body []byte) (*Reply, *CallError) {
	if reply := sent.usualReply(body); reply != nil {
		return reply, nil
	}
	var decoded admissionv1.AdmissionReview
	if callErr := sent.decode(body, &decoded, &decoded.TypeMeta); callErr != nil {
		return nil, callErr
	}
	if decoded.Response == nil {
		return nil, Errorf(BadReply, `its reply has no "response"`)
	}
	return &Reply{AdmissionResponse: *decoded.Response}, nil
}

// decode fills in a review. A v1 reply must say what it is; a v1beta1 reply
// may leave that out, but may not say that it is something else.
func (sent Envelope) decode(body []byte, into runtime.Object, typeMeta *metav1.TypeMeta) *CallError {
	if len(body) == 0 {
		return Errorf(BadReply, "its reply is empty")
	}
	// The apiserver's decoder reads a reply twice, first to learn its kind. Nearly all
	// replies are JSON of the right kind with no unknown field, and one pass is enough for those.
	expected := metav1.TypeMeta{APIVersion: sent.apiVersion(), Kind: sent.Kind}
	unknown, err := kjson.UnmarshalStrict(body, into, kjson.DisallowUnknownFields)
	if err == nil && len(unknown) == 0 && *typeMeta == expected {
		return nil
	}
	reflect.ValueOf(into).Elem().SetZero()
	want := schema.FromAPIVersionAndKind(sent.apiVersion(), sent.Kind)
	_, got, err := decoder.Decode(body, &want, into)
	switch {
	case got != nil && got.GroupKind() == want.GroupKind() && got.Version != want.Version:
		return Errorf(BadVersion,
			"it was sent review version %s and answered in %.16s; list the versions that it speaks in %s",
			sent.Version, got.Version, sent.versionsField())
	case got != nil && *got != want:
		return Errorf(BadReply, "its reply is no %s", sent.Kind).Quoting(got.String())
	case err != nil:
		return undecodable(body, err)
	case sent.Version == "v1" && *typeMeta != expected:
		return Errorf(BadVersion, "its reply lacks the apiVersion and kind that review version v1 requires; "+
			"if it speaks only v1beta1, say so in %s", sent.versionsField())
	}
	return nil
}

func (sent Envelope) versionsField() string {
	if sent.Kind == ConversionKind {
		return "conversionReviewVersions"
	}
	return "admissionReviewVersions"
}

func undecodable(body []byte, err error) *CallError {
	patch := gjson.GetBytes(body, "response.patch")
	_, notBase64 := errors.AsType[base64.CorruptInputError](err)
	switch {
	case patch.IsArray() || patch.IsObject() || notBase64 && strings.HasPrefix(patch.Str, "["):
		return Errorf(BadPatch, "its patch is plain JSON, and must be encoded in base64")
	case notBase64 && strings.ContainsAny(patch.Str, "-_"):
		return Errorf(BadPatch, "its patch is in URL-safe base64, and must be in the standard alphabet")
	case notBase64:
		return Errorf(BadPatch, "its patch is not padded standard base64")
	}
	return Errorf(BadReply, "its reply does not decode as a review").Quoting(err.Error())
}

func (sent Envelope) checkUID(uid string) *CallError {
	switch uid {
	case string(sent.UID):
		return nil
	case "":
		return Errorf(BadUID, "its reply has no response.uid; copy request.uid there")
	default:
		return Errorf(BadUID, "its reply has another response.uid than the request's; copy request.uid there")
	}
}

func checkPatchFields(reply *Reply, mutating bool) *CallError {
	hasPatch, hasType := len(reply.Patch) > 0, reply.PatchType != nil
	switch {
	case !mutating && (hasPatch || hasType):
		return Errorf(BadPatch, "it is a validator and may send neither patch nor patchType")
	case hasPatch && (!hasType || *reply.PatchType == ""):
		return Errorf(BadPatch, `its patch has no patchType; set it to "JSONPatch"`)
	case hasType && !hasPatch:
		return Errorf(BadPatch, "it sent a patchType and no patch; send both or neither")
	}
	return nil
}

// Text finds what a plugin meant to tell the user in a reply that is not valid.
func Text(body []byte) string {
	return cmp.Or(
		gjson.GetBytes(body, "response.status.message").Str,
		misplacedText(body),
		gjson.GetBytes(body, "message").Str,
	)
}

func misplacedText(body []byte) string {
	result := gjson.GetBytes(body, "response.result")
	return cmp.Or(result.Get("message").Str, result.Get("reason").Str, result.Str)
}
