package gateway

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/gateway/observe/decision"
)

// answer sends an AdmissionReview with this response.
func (req *request) answer(response admissionv1.AdmissionResponse) {
	body, err := req.envelope.Answer(response)
	if err != nil {
		req.record().Code = http.StatusInternalServerError
		req.fail(http.StatusInternalServerError, err.Error())
		return
	}
	req.write(http.StatusOK, body)
}

// pass allows a review that usher has not dispatched.
func (req *request) pass(reason string) {
	req.record().Error = reason
	req.letPass = true
	req.answer(admissionv1.AdmissionResponse{Allowed: true})
}

// refuse answers a review that usher itself turns away. It sends a denial where it can, because an entry with
// the failure policy Ignore would treat an HTTP error as an allow.
func (req *request) refuse(status *metav1.Status) {
	record := req.record()
	record.Error = cmp.Or(record.Error, http.StatusText(int(status.Code)))
	record.Code = status.Code
	switch {
	case !req.envelope.Known():
		req.fail(status.Code, status.Message)
	case req.envelope.Kind == review.ConversionKind:
		req.write(http.StatusOK, req.envelope.NotConverted(status.Message))
	case req.route != nil && req.route.Entry && !req.route.Enforces(req.namespace()):
		// Plugins in Warn and Shadow mode must never block a request. Their entry ignores a failed call.
		req.fail(status.Code, status.Message)
	default:
		req.answer(admissionv1.AdmissionResponse{Result: status})
	}
}

// fail sends an HTTP error. Its body is a Status, whose message the apiserver shows.
func (req *request) fail(code int32, message string) {
	body, _ := json.Marshal(metav1.Status{ //nolint:errchkjson // A Status always encodes.
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure,
		Code:     code,
		Message:  message,
	})
	req.write(int(code), body)
}

func (req *request) notFound() {
	req.fail(http.StatusNotFound, "usher has no such path: "+
		"POST an AdmissionReview to /mutate or /validate, or a ConversionReview to /convert")
}

// write sends the answer and flushes it, so that the caller does not wait for what the handler does afterwards.
func (req *request) write(code int, pieces ...[]byte) {
	size := 0
	for _, piece := range pieces {
		size += len(piece)
	}
	control := http.NewResponseController(req.writer)
	if req.body.unread {
		_ = control.EnableFullDuplex()
	}
	req.answered = true
	header := req.writer.Header()
	header["Content-Type"] = []string{"application/json"}
	header["Content-Length"] = []string{strconv.Itoa(size)}
	req.writer.WriteHeader(code)
	for _, piece := range pieces {
		_, _ = req.writer.Write(piece) // An error means that the caller is gone.
	}
	_ = control.Flush()
	req.body.discardRest()
}

func tooLarge(limit int64) *metav1.Status {
	message := fmt.Sprintf("usher's limit for this review is %d MiB", limit>>20)
	return &apierrors.NewRequestEntityTooLargeError(message).ErrStatus
}

func tooMany(err error) *metav1.Status {
	return &apierrors.NewTooManyRequests(err.Error(), 1).ErrStatus
}

func malformed(err error) *metav1.Status {
	return &apierrors.NewBadRequest(review.Clip(err.Error(), decision.MaxText)).ErrStatus
}
