package review

import (
	"encoding/base64"
	"encoding/json"
	"strconv"

	"github.com/tidwall/gjson"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Answer encodes the response to a review, stamped with its uid.
func (e Envelope) Answer(response admissionv1.AdmissionResponse) ([]byte, error) {
	if response.Result != nil || len(response.Warnings) > 0 || len(response.AuditAnnotations) > 0 {
		return e.marshal(response)
	}
	// Nearly all answers have no more than these fields, which are much quicker to write without reflection.
	answer := e.open("response", base64.StdEncoding.EncodedLen(len(response.Patch))+32)
	answer = append(answer, `,"allowed":`...)
	answer = strconv.AppendBool(answer, response.Allowed)
	if len(response.Patch) > 0 {
		answer = append(answer, `,"patch":"`...)
		answer = base64.StdEncoding.AppendEncode(answer, response.Patch)
		answer = append(answer, '"')
	}
	if response.PatchType != nil {
		answer = append(answer, `,"patchType":`...)
		answer = gjson.AppendJSONString(answer, string(*response.PatchType))
	}
	return append(answer, "}}"...), nil
}

func (e Envelope) marshal(response admissionv1.AdmissionResponse) ([]byte, error) {
	response.UID = e.UID
	return json.Marshal(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: e.apiVersion(), Kind: e.Kind},
		Response: &response,
	})
}
