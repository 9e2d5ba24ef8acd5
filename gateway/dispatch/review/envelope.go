// Package review is the wire format: it decodes the apiserver's reviews, builds
// those for plugins, and checks their replies as the apiserver would. Objects
// stay raw JSON throughout, and it does no I/O.
package review

import (
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/types"
)

// The kinds of review, and their API groups.
const (
	AdmissionKind   = "AdmissionReview"
	ConversionKind  = "ConversionReview"
	admissionGroup  = "admission.k8s.io"
	conversionGroup = "apiextensions.k8s.io"
)

// Envelope is what the answer to a review must repeat.
type Envelope struct {
	Kind    string
	Version string // v1 or v1beta1
	UID     types.UID
}

// Peek finds the envelope in the first bytes of a review, which is where the
// apiserver puts it. That is enough to refuse a review without reading it.
func Peek(start []byte) Envelope {
	e := Envelope{Kind: gjson.GetBytes(start, "kind").Str, UID: types.UID(gjson.GetBytes(start, "request.uid").Str)}
	e.Version = version(e.Kind, gjson.GetBytes(start, "apiVersion").Str)
	return e
}

// Known reports whether a review with this envelope can be answered.
func (e Envelope) Known() bool { return e.Version != "" && e.UID != "" }

func (e Envelope) apiVersion() string {
	if e.Kind == ConversionKind {
		return conversionGroup + "/" + e.Version
	}
	return admissionGroup + "/" + e.Version
}

// open encodes the start of a review. It ends after the uid of the named member, "request" or "response".
// The result has room for so many more bytes.
func (e Envelope) open(member string, more int) []byte {
	const usual = 160
	start := make([]byte, 0, usual+more)
	for _, part := range []string{`{"kind":"`, e.Kind, `","apiVersion":"`, e.apiVersion(), `","`, member, `":{"uid":`} {
		start = append(start, part...)
	}
	return gjson.AppendJSONString(start, string(e.UID))
}

// version is the version in a review's apiVersion, or "" if usher does not speak it.
func version(kind, apiVersion string) string {
	group, v, _ := strings.Cut(apiVersion, "/")
	known := kind == AdmissionKind && group == admissionGroup || kind == ConversionKind && group == conversionGroup
	if known && (v == "v1" || v == "v1beta1") {
		return v
	}
	return ""
}

// scan checks that body is a review of the given kind, and gives the members
// of its request. They point into body, which must not change afterwards.
func scan(body []byte, kind string) (reviewVersion string, request []member, err error) {
	outer, request, err := split(body, "request", 15)
	if err != nil {
		return "", nil, err
	}
	gotKind, apiVersion := typeOf(outer)
	reviewVersion = version(gotKind, apiVersion)
	switch {
	case gotKind != kind || reviewVersion == "":
		return "", nil, fmt.Errorf("expected a v1 or v1beta1 %s, got apiVersion %.64q and kind %.64q",
			kind, apiVersion, gotKind)
	case len(request) == 0:
		return "", nil, errors.New("the review has no request")
	}
	return strings.Clone(reviewVersion), request, nil
}

// typeOf finds the kind and the apiVersion among the members of a review.
func typeOf(members []member) (kind, apiVersion string) {
	for _, m := range members {
		switch m.name() {
		case "kind":
			kind = text(m.value)
		case "apiVersion":
			apiVersion = text(m.value)
		}
	}
	return kind, apiVersion
}

// view reads bytes as a string without copying what may be megabytes.
func view(b []byte) string {
	return unsafe.String(unsafe.SliceData(b), len(b)) // the bytes of a review are never written
}
