package dispatch

import (
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/gateway/dispatch/verdict"
	"github.com/usher-gateway/usher/gateway/observe/decision"
)

// Result is what came of a review. The caller must finish it, by one call of either Wait or WhenFinished.
type Result struct {
	// Response is Run's answer. It has no uid yet.
	Response admissionv1.AdmissionResponse
	// CallFailed says that Response should go back as an HTTP error. The apiserver then refuses the request with
	// "failed calling webhook", as natively. Some add-ons tell an outage from a denial by those words.
	CallFailed bool
	// Object is the object as Run's mutators left it. Only with Explaining is it sure to have all its defaults.
	Object []byte
	// Converted are Convert's objects, in the order of the request.
	Converted []review.Object
	// Err says why a conversion failed. After Run it is set only if usher itself failed, and Response is then a
	// refusal. A plugin that denies or fails an admission is not an error.
	Err error

	// Record lacks its calls and its result until the Result is finished. Until then, the caller may set its
	// Duration, to include the time of answering, and its Code and Error, if the review is refused after all.
	Record *decision.Record

	request *request
}

// Wait waits until all calls are over, including shadow and held calls, and returns the finished record.
func (res *Result) Wait() *decision.Record {
	res.request.noteMutation(mutation{})
	return res.request.finish()
}

// WhenFinished passes the finished record to receive, without making the caller wait for shadow or held calls.
// If there are any, meanwhile gets an interim record at once, and the ID that it gives that is the finished one's too.
// Then receive runs later, in a goroutine that Dispatcher.Close waits for.
//
// It does the work on the record that the answer need not wait for, so call it after the answer is written.
func (res *Result) WhenFinished(meanwhile, receive func(*decision.Record)) {
	r := res.request
	r.noteMutation(mutation{})
	if r.admission != nil {
		r.recordLink(res.Object)
	}
	if !r.outlivesAnswer {
		receive(r.finish())
		return
	}
	interim := r.interimRecord()
	meanwhile(interim)
	r.record.ID = interim.ID
	r.dispatcher.goroutines.Go(func() { receive(r.finish()) })
}

// respond makes the verdict of the plugins the response.
func (res *Result) respond(patch []byte) {
	res.Response = res.request.verdict.Response(patch)
	if !res.Response.Allowed {
		res.Record.Code = res.request.verdict.Code()
		res.CallFailed = res.request.route.FailsClosed && res.request.verdict.AdoptedFailed()
	}
}

// fail refuses the review because usher itself has failed.
func (res *Result) fail(err error) {
	res.Err = err
	res.Response = admissionv1.AdmissionResponse{Result: verdict.InternalError(err)}
	res.Record.Code = http.StatusInternalServerError
	res.Record.Error = http.StatusText(http.StatusInternalServerError)
}

// seal must be deferred by Run and Convert. It turns a panic into a failure, and notes how long the review took.
func (res *Result) seal() {
	if cause := recover(); cause != nil {
		res.fail(LogPanic(res.request.dispatcher.log, cause))
	}
	res.Record.Duration = time.Since(res.Record.Time)
	res.Record.Link.Answered = res.Record.Duration
}
