package review

import (
	"encoding/base64"

	admissionv1 "k8s.io/api/admission/v1"
	kjson "sigs.k8s.io/json"
)

// maxUsualReply bounds the memory for the members of a reply that turns out not to be usual.
const maxUsualReply = 64 << 10

// usualReply decodes a reply in the form that nearly all have, several times faster than reflection does.
// It gives nil for any other reply, good or bad. That is left to the apiserver's decoder.
func (sent Envelope) usualReply(body []byte) *Reply {
	if len(body) > maxUsualReply {
		return nil
	}
	outer, response, err := split(body, "response", 5)
	if err != nil || len(outer) != 3 || len(response) == 0 {
		return nil
	}
	if kind, apiVersion := typeOf(outer); kind != sent.Kind || apiVersion != sent.apiVersion() {
		return nil
	}
	reply := new(Reply)
	for _, m := range response {
		if ok := sent.setUsual(reply, m); !ok {
			return nil
		}
	}
	return reply
}

// setUsual stores one member of a response. It reports false if the member's key or value is not a usual one.
func (sent Envelope) setUsual(reply *Reply, m member) bool {
	switch m.name() {
	case "uid":
		reply.UID = sent.UID
		return text(m.value) == string(sent.UID)
	case "allowed":
		reply.Allowed = m.value[0] == 't'
		return m.value[0] == 't' || m.value[0] == 'f'
	case "patchType":
		reply.PatchType = new(admissionv1.PatchTypeJSONPatch)
		return string(m.value) == `"JSONPatch"`
	case "patch":
		if m.value[0] != '"' {
			return false
		}
		patch, err := base64.StdEncoding.AppendDecode(nil, m.value[1:len(m.value)-1]) // This refuses any escape.
		reply.Patch = patch
		return err == nil
	case "status":
		unknown, err := kjson.UnmarshalStrict(m.value, &reply.Result, kjson.DisallowUnknownFields)
		return err == nil && len(unknown) == 0
	}
	return false
}
