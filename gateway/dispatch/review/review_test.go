package review_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	admissionv1 "k8s.io/api/admission/v1"
	admissionv1beta1 "k8s.io/api/admission/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/request"

	"github.com/usher-gateway/usher/gateway/dispatch/review"
)

const (
	admission = ` {"request":{"uid":"u","kind":{"version":"v1","kind":"Pod"},"resource":{"version":"v1","resource":"pods"},"operation":"UPDATE",
		"object" : {"a":[1,"\u00e9\\"]} ,"oldObject":{},"options":{"kind":"UpdateOptions"},"new":1,"dryRun":false},"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1"}`
	conversion = `{"kind":"ConversionReview","apiVersion":"apiextensions.k8s.io/v1","request":{"uid":"u","desiredAPIVersion":"x/v2",
		"objects":[ {"apiVersion":"x/v1","kind":"W","metadata":{"name":"a"}} , {"kind":"W","apiVersion":"x/v1"}]}}`
)

// The syntax is that of encoding/json, and a plugin is sent valid JSON that holds the objects which usher matched.
func FuzzDecode(f *testing.F) {
	f.Add([]byte(admission))
	for _, value := range []string{`[1,]`, `{"a":1,}`, `[1 2]`, `01`, `-`, `1e+5`, `nul`, `"\x"`, `"\u12g4"`, `"\u12`, "\"\t\"", `{"a"}`, `{1:2}`, `[}`, `[[],{}]`, `1"a"`, `t[`} {
		f.Add([]byte(strings.Replace(admission, `"new":1`, `"new":`+value, 1)))
	}
	// Strings are read eight bytes at a time, so each kind of byte gets each place in a word, also near the end.
	for _, odd := range []string{`"`, `\"`, `\\`, `\`, `\u0041`, "\x00", "\x1f", " ", "!#", "\x7f", "\x80", "\xa2", "\xdc", "\xff"} {
		for before := range 10 {
			value := `"` + strings.Repeat("x", before) + odd + `x"`
			f.Add([]byte(strings.Replace(admission, `"new":1`, `"new":`+value, 1)))
			f.Add([]byte(value))
		}
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		review.Peek(body)
		r, err := review.Decode(body)
		if len(body) < review.MaxDepth && json.Valid(body) == strings.Contains(fmt.Sprint(err), "the review is not valid JSON") {
			t.Fatalf("encoding/json disagrees on %q: %v", body, err)
		}
		if err != nil {
			return
		}
		sent := bytes.Join(r.For("v1beta1", "other", r.Object.Raw, true), nil)
		again, err := review.Decode(sent)
		if err != nil {
			t.Fatalf("%v: %s", err, sent)
		}
		want := r.AdmissionRequest
		want.UID, want.DryRun, want.Options = "other", new(true), again.Options
		if !reflect.DeepEqual(again.AdmissionRequest, want) || r.Object.Raw != nil && !gjson.ValidBytes(r.Object.Raw) {
			t.Fatalf("%s became %s", body, sent)
		}
		if answer, err := r.Envelope().Answer(admissionv1.AdmissionResponse{}); err != nil || !json.Valid(answer) {
			t.Fatalf("%s, %v", answer, err)
		}
	})
}

func FuzzDecodeConversion(f *testing.F) {
	f.Add([]byte(conversion), []byte(`{"kind":"ConversionReview","apiVersion":"apiextensions.k8s.io/v1","response":{"uid":"u","result":{"status":"Success"},
		"convertedObjects":[{"apiVersion":"x/v2","kind":"W","metadata":{"name":"a","labels":{"a":"b"}}},{"apiVersion":"x/v2","kind":"W","metadata":{}}]}}`))
	f.Fuzz(func(t *testing.T, body, reply []byte) {
		c, err := review.DecodeConversion(body)
		if err != nil {
			return
		}
		encoded := [][]byte{bytes.Join(c.Request(), nil), c.Envelope.NotConverted(string(reply))}
		if converted, callErr := c.Check(reply); callErr == nil {
			encoded = append(encoded, bytes.Join(c.Envelope.Converted(converted), nil))
		}
		for _, data := range encoded {
			if !gjson.ValidBytes(data) {
				t.Fatalf("not JSON: %s", data)
			}
		}
	})
}

// usher takes a reply exactly when the apiserver's own decoder and checks do, and reads it alike.
func FuzzCheck(f *testing.F) {
	for _, apiVersion := range []string{`"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview",`, `"apiVersion":"admission.k8s.io/v1beta1",`, `"kind":"AdmissionReview",`, `"apiVersion":"v1","kind":"Status",`, ``} {
		for _, response := range []string{
			`"uid":"u","allowed":true`, `"allowed":false,"status":{"message":"no"}`, `"uid":"u","allowed":true,"patch":"W10=","patchType":"JSONPatch"`,
			`"uid":"u","allowed":true,"patch":"W10="`, `"uid":"u","patchType":""`, `"uid":"u","allowed":"true"`, `"uid":"u","allowed":true,"warnings":["w"]`,
			`"uid":"u","allowed":true,"status":{"metadata":{},"code":200}`, `"uid":"u","status":{"code":"1"}`, `"uid":"u","status":null`,
			`"uid":"u","status":{"code":1},"status":{"message":"no"}`, `"uid":"u","allowed":true,"allowed":null`, `"uid":"u","uid":1`,
			`"uid":"u","allowed":true},"response":{"uid":"u"`, `"uid":"u","Allowed":true`, `"uid":"\u0075","\u0061llowed":true`,
			`"uid":"u","patchType":"JSONPatch","patch":"W1\n0="`, `"uid":"u","patchType":"JSONPatch","patch":"W10"`,
			`"uid":"u","patchType":"JSONPatch","patch":[91,93]`, `"uid":"u","patch":""`,
		} {
			f.Add([]byte(`{` + apiVersion + `"response":{` + response + `}}`))
		}
	}
	f.Add([]byte("response:\n  allowed: true\n"))
	scheme := runtime.NewScheme()
	if admissionv1.AddToScheme(scheme) != nil || admissionv1beta1.AddToScheme(scheme) != nil {
		f.Fatal("no scheme")
	}
	codec := serializer.NewCodecFactory(scheme).LegacyCodec(admissionv1.SchemeGroupVersion, admissionv1beta1.SchemeGroupVersion)
	f.Fuzz(func(t *testing.T, body []byte) {
		for version, into := range map[string]runtime.Object{"v1": new(admissionv1.AdmissionReview), "v1beta1": new(admissionv1beta1.AdmissionReview)} {
			decoded, _, decodeErr := codec.Decode(body, nil, into)
			for _, mutating := range []bool{true, false} {
				var want *request.AdmissionResponse
				if decodeErr == nil && decoded == into && len(body) > 0 {
					want, _ = request.VerifyAdmissionResponse("u", mutating, into)
				}
				got, callErr := review.Envelope{Kind: review.AdmissionKind, Version: version, UID: "u"}.Check(body, mutating)
				if (callErr == nil) != (want != nil) {
					t.Fatalf("%s, mutating %t, %q: usher says %v, the apiserver %v, %v", version, mutating, body, callErr, want, decodeErr)
				}
				if want != nil && (got.Allowed != want.Allowed || mutating && !bytes.Equal(got.Patch, want.Patch) || !slices.Equal(got.Warnings, want.Warnings)) {
					t.Fatalf("%s, %q: %+v, want %+v", version, body, got, want)
				}
				if want != nil && !got.Misplaced && !reflect.DeepEqual(got.Result, want.Result) {
					t.Fatalf("%s, %q: the Status is %+v, want %+v", version, body, got.Result, want.Result)
				}
			}
		}
	})
}

// Each field of a response is set in turn, so that one which Kubernetes adds cannot be left out of an answer.
func TestAnAnswerIsWhatEncodingJSONWrites(t *testing.T) {
	full := reflect.ValueOf(admissionv1.AdmissionResponse{
		UID: "other", Allowed: true, Result: &metav1.Status{Code: 403}, Patch: []byte("[{}]"),
		PatchType: new(admissionv1.PatchTypeJSONPatch), AuditAnnotations: map[string]string{"a": "b"}, Warnings: []string{"w"},
	})
	envelope := review.Envelope{Kind: review.AdmissionKind, Version: "v1", UID: `u"`}
	for i := range full.NumField() {
		var response admissionv1.AdmissionResponse
		reflect.ValueOf(&response).Elem().Field(i).Set(full.Field(i))
		got, err := envelope.Answer(response)
		response.UID = envelope.UID
		want, wantErr := json.Marshal(admissionv1.AdmissionReview{
			TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"}, Response: &response,
		})
		if err != nil || wantErr != nil || full.Field(i).IsZero() || !bytes.Equal(got, want) {
			t.Errorf("with %s: got %s, %v, want %s", full.Type().Field(i).Name, got, err, want)
		}
	}
}

func TestObjectsKeepTheirBytes(t *testing.T) {
	r, err := review.Decode([]byte(admission))
	if err != nil || string(r.Object.Raw) != `{"a":[1,"\u00e9\\"]}` {
		t.Fatalf("%+v, %v", r, err)
	}
	c, err := review.DecodeConversion([]byte(conversion))
	if err != nil || string(c.Objects[1].Raw) != `{"kind":"W","apiVersion":"x/v1"}` {
		t.Fatalf("%+v, %v", c, err)
	}
	var probe admissionv1.AdmissionReview
	made, err := r.Probe()
	if err != nil || kjson.Unmarshal(bytes.Join(made.For("v1", "u", made.Object.Raw, false), nil), &probe) != nil || !*probe.Request.DryRun || bytes.Contains(probe.Request.Object.Raw, []byte(`"a"`)) {
		t.Fatalf("%+v, %v", probe.Request, err)
	}
}
