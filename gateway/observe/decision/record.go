// Package decision is the record of one review: who was called, who was not
// and why, who changed which field, and how long each took. Traces, metrics,
// logs, the console and explain all derive from it.
//
// A record holds paths, never values. Its only free text is the denials and
// warnings that plugins wrote for the user, and those are left out for Secrets and tokens.
package decision

import (
	"cmp"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/plugins/api"
)

// MaxText is the most bytes of usher's own explanation that a record keeps.
const MaxText = 1024

// Record is one review.
type Record struct {
	// ID is unique across replicas and restarts. Within one process it rises with time. The Store sets it.
	ID       uint64        `json:"id"`
	Time     time.Time     `json:"time"`
	Duration time.Duration `json:"durationNanos"`
	// Overhead is the part of Duration in which usher waited for no plugin.
	Overhead time.Duration `json:"overheadNanos"`
	TraceID  string        `json:"traceID,omitempty"`

	// Replica is the one that made the record. The admin API sets it.
	Replica string `json:"replica,omitempty"`
	// Entry is a short label for the entry that the apiserver called. It is empty for a bare path.
	Entry string `json:"entry,omitempty"`
	// Round is 2 for a review of the apiserver's second round. Only a story knows that.
	Round int `json:"round,omitempty"`

	Phase api.Type `json:"phase"`
	UID   string   `json:"uid,omitempty"`
	// Operation is CREATE, UPDATE, DELETE or CONNECT; it is empty for a conversion.
	Operation string `json:"operation,omitempty"`
	// Kind is in full, as in "apps/v1 Deployment".
	Kind string `json:"kind,omitempty"`
	// Resource includes any subresource, as in "pods/exec".
	Resource  string `json:"resource,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	// Name is the object's, or its generateName and a star.
	Name string `json:"name,omitempty"`
	// Owner is the object's controller, as in "ReplicaSet/web-5d9c7b6f4".
	Owner  string `json:"owner,omitempty"`
	User   string `json:"user,omitempty"`
	DryRun bool   `json:"dryRun,omitempty"`
	// Objects and Desired are how many objects a conversion has, and the apiVersion that it wants.
	Objects int    `json:"objects,omitempty"`
	Desired string `json:"desired,omitempty"`

	Result Result `json:"result"`
	// Code is the HTTP code of a refusal.
	Code int32 `json:"code,omitempty"`
	// Error says, in usher's words, why the review reached no plugin.
	Error string `json:"error,omitempty"`

	// Calls are in the plugins' order, with any second round last.
	Calls     []*Call `json:"calls"`
	NotCalled []Skip  `json:"notCalled,omitempty"`
	// Unlisted counts the plugins for other resources, if there are too many to list in NotCalled.
	Unlisted int `json:"unlisted,omitempty"`
	// Overrides are those that have decided the mode of a matching plugin.
	Overrides []Override `json:"overrides,omitempty"`

	Link Link `json:"-"`
	// Span is the review's span, begun and not yet ended. The observer ends it.
	Span trace.Span `json:"-"`
}

// NewRecord begins the record of a review that has the given span.
func NewRecord(phase api.Type, arrived time.Time, span trace.Span) *Record {
	record := &Record{Time: arrived, Phase: phase, Calls: []*Call{}, Span: span}
	if spanContext := span.SpanContext(); spanContext.HasTraceID() {
		record.TraceID = spanContext.TraceID().String()
	}
	return record
}

// Result is how a review ended.
type Result string

// The results of a review.
const (
	ResultAllowed Result = "allowed" // or converted
	ResultChanged Result = "changed" // allowed, with a patch
	ResultDenied  Result = "denied"  // by at least one plugin's own answer
	ResultFailed  Result = "failed"  // refused with no denial: a failure, overload or bad input
)

// Skip is a plugin that was not called.
type Skip struct {
	Plugin string `json:"plugin"`
	Reason string `json:"reason"`
}

// Override is the use of a PluginOverride for one plugin.
type Override struct {
	Plugin   string   `json:"plugin"`
	Override string   `json:"override"`
	Mode     api.Mode `json:"mode"`
	// Expires is in RFC 3339, and empty if the override has no end.
	Expires string `json:"expires,omitempty"`
}

// String is the form in audit annotations, logs and traces, as in "pinned-images=Warn:shop-migration".
func (o Override) String() string { return o.Plugin + "=" + string(o.Mode) + ":" + o.Override }

// Call is one call to a plugin.
type Call struct {
	Plugin     string     `json:"plugin"`
	Mode       api.Mode   `json:"mode"`
	URL        string     `json:"url"`
	Invocation Invocation `json:"turn,omitempty"`
	// Held marks an early call that one entry's review made for another entry. It is in the record of the review
	// that took it. If none did, it is in that of the review that made it.
	Held bool `json:"held,omitempty"`
	// Start is counted from the record's Time. It is negative for a held call that began before that.
	Start    time.Duration `json:"startNanos"`
	Duration time.Duration `json:"durationNanos"`
	Retries  int           `json:"retries,omitempty"`

	Outcome Outcome `json:"outcome"`
	// Code is the HTTP code of a denial.
	Code int32 `json:"code,omitempty"`
	// Cause is the class of a failure.
	Cause review.Cause `json:"cause,omitempty"`
	// Detail explains a failure or a discarded answer, in usher's words.
	Detail string `json:"detail,omitempty"`
	// Message and Warnings are the plugin's words. They must not reach logs, traces or metrics.
	Message  string   `json:"message,omitempty"`
	Warnings []string `json:"warnings,omitempty"`

	// Withheld says what the record leaves out of the plugin's words, and why.
	Withheld string `json:"withheld,omitempty"`

	// Changed are JSON pointers. In Warn and Shadow mode they are what would have changed.
	Changed []string `json:"changed,omitempty"`
	// MoreChanged counts the paths that did not fit in Changed.
	MoreChanged int `json:"moreChanged,omitempty"`
	// Changes say the same in words. They name list items, so they must not reach logs, traces or metrics.
	Changes   []Change    `json:"changes,omitempty"`
	Overwrote []Overwrite `json:"overwrote,omitempty"`

	// Span is the call's span, begun and not yet ended. It is nil if nothing was sent.
	Span trace.Span `json:"-"`
}

// Invocation says at which point of a review a call was made. The API, metrics and traces call it "turn".
type Invocation string

// The kinds of invocation.
const (
	Ordinary   Invocation = ""           // at the plugin's own place in the order
	Early      Invocation = "early"      // before the mutator's predecessors had answered
	Second     Invocation = "second"     // in the second round of an IfNeeded mutator
	Completing Invocation = "completing" // as a dry run, to complete another entry's denial
)

// Outcome is what came of a call.
type Outcome string

// The outcomes of a call.
const (
	Allowed    Outcome = "allowed" // or converted
	Changed    Outcome = "changed"
	Denied     Outcome = "denied"
	Failed     Outcome = "failed"
	FailedOpen Outcome = "failed-open" // failed, and the request went on because of Ignore
	Discarded  Outcome = "discarded"   // an early answer that did not count
	Abandoned  Outcome = "abandoned"   // a call that no request waits for, dropped for lack of time or room
	Running    Outcome = "running"     // a shadow call that is still under way
)

// Outcomes are all of them.
var Outcomes = []Outcome{Allowed, Changed, Denied, Failed, FailedOpen, Discarded, Abandoned, Running}

// Finish sets Overhead, Result and the calls' overwrites. Duration and the calls must be final.
func (r *Record) Finish(allowed, changed bool) {
	r.Overhead = r.Duration - r.waited()
	FindOverwrites(r.Calls)
	switch {
	case allowed && changed:
		r.Result = ResultChanged
	case allowed:
		r.Result = ResultAllowed
	case slices.ContainsFunc(r.Calls, (*Call).enforcedDenial):
		r.Result = ResultDenied
	default:
		r.Result = ResultFailed
	}
}

// HasRunningCall reports whether the record is an interim one, with a shadow call that is still under way.
func (r *Record) HasRunningCall() bool {
	return slices.ContainsFunc(r.Calls, func(c *Call) bool { return c.Outcome == Running })
}

// waited is the part of Duration in which at least one call, other than a shadow call, was under way.
func (r *Record) waited() time.Duration {
	byStart := func(a, b *Call) int { return cmp.Compare(a.Start, b.Start) }
	var total, countedUntil time.Duration
	for _, c := range slices.SortedFunc(slices.Values(r.Calls), byStart) {
		end := min(c.Start+c.Duration, r.Duration)
		if c.Mode != api.Shadow && end > countedUntil {
			total += end - max(c.Start, countedUntil)
			countedUntil = end
		}
	}
	return max(total, 0)
}

func (c *Call) enforcedDenial() bool { return c.Outcome == Denied && c.Mode == api.Enforce }

// Measured reports whether the call's duration says something about the plugin.
func (c *Call) Measured() bool {
	unused := c.Outcome == Abandoned || c.Outcome == Discarded
	unsent := c.Cause == review.Invalid
	return c.Duration > 0 && !unused && !unsent
}
