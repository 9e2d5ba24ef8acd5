package dispatch

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/gateway/dispatch/verdict"
	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// These limits bound the size of a record.
const (
	maxName   = 256 // bytes of a name or path
	maxListed = 100 // plugins for other resources that are listed by name
	maxPaths  = 64  // changed paths of one call
)

// recordAdmission writes into the record what the admission request is about.
func (r *request) recordAdmission() {
	admission := r.admission
	r.record.Entry = r.route.Label
	r.record.UID = clipName(string(admission.UID))
	r.record.Operation = string(admission.Operation)
	r.record.DryRun = admission.IsDryRun()
	r.record.Kind = clipName(api.GroupVersionKind(admission.Kind).String())
	r.record.Resource = clipName(strings.TrimSuffix(admission.Resource.Resource+"/"+admission.SubResource, "/"))
	r.record.Namespace = clipName(admission.Namespace)
	r.record.Name = clipName(admission.DisplayName())
	r.record.User = clipName(admission.UserInfo.Username)
}

// recordConversion writes into the record what the conversion is about.
func (r *request) recordConversion(conversion *review.Conversion) {
	r.record.UID = clipName(string(conversion.Envelope.UID))
	r.record.Objects = len(conversion.Objects)
	r.record.Desired = clipName(conversion.Desired.String())
	if len(conversion.Objects) > 0 {
		r.record.Kind = clipName(api.GroupVersionKind(conversion.Objects[0].GVK).String())
	}
}

// recordOtherPlugins lists the route's plugins that are not candidates. If there are very many, it only counts them.
func (r *request) recordOtherPlugins() {
	others := len(r.route.Plugins) - len(r.candidates)
	if others == 0 {
		return
	}
	if others > maxListed && !r.explaining() {
		r.record.Unlisted = others
		return
	}
	for _, p := range r.route.Plugins {
		if _, found := slices.BinarySearchFunc(r.candidates, p, routing.Compare); !found {
			r.recordSkip(p, routing.SkipRules)
		}
	}
}

func (r *request) recordSkip(p *routing.Plugin, reason routing.SkipReason) {
	r.record.NotCalled = append(r.record.NotCalled, decision.Skip{Plugin: p.Name, Reason: string(reason)})
}

// recordOutcome writes what came of a finished call into the call's record.
func (r *request) recordOutcome(c *call) {
	record := c.record
	record.Outcome = c.outcome()
	message := ""
	if record.Outcome == decision.Denied {
		denial := verdict.Denied(c.plugin.Name, c.reply.Result)
		record.Code = denial.Status.Code
		message = denial.Text()
	}
	if c.err != nil {
		record.Cause = c.err.Cause
		record.Detail = clipText(c.err.Detail)
		if r.explaining() {
			record.Message = c.err.Quote
		}
	}
	paths := c.changes.Paths()
	record.Changed = clipNames(paths, maxPaths)
	record.MoreChanged = max(len(paths)-maxPaths, 0)
	if c.reply != nil {
		r.recordWords(record, message, c.reply.Warnings)
		if c.reply.Misplaced {
			record.Cause = review.Misplaced
			record.Detail = `it sent its Status under "result"; the key must be "status"`
		}
	}
}

// recordCalls puts the calls into the record. All calls must be over.
func (r *request) recordCalls() {
	r.sortCalls()
	r.record.Calls = make([]*decision.Call, len(r.calls))
	for i, c := range r.calls {
		r.completeCall(c.record, c.began)
		r.record.Calls[i] = c.record
	}
}

// interimRecord returns a copy of the record as it is while shadow or held calls are under way.
func (r *request) interimRecord() *decision.Record {
	r.sortCalls()
	interim := *r.record
	interim.Span = nil
	interim.Calls = make([]*decision.Call, 0, len(r.calls))
	for _, c := range r.calls {
		var record decision.Call
		switch p := c.plugin; {
		case c.over():
			record = *c.record
			record.Span = nil
		case c.mode == api.Shadow:
			record = decision.Call{Plugin: p.Name, Mode: api.Shadow, URL: p.Location, Outcome: decision.Running}
		default:
			continue // It has been cancelled.
		}
		r.completeCall(&record, c.began)
		interim.Calls = append(interim.Calls, &record)
	}
	interim.Finish(interim.Code == 0, r.changed)
	return &interim
}

// sortCalls puts the calls in the order of the plugins, with the second round last.
func (r *request) sortCalls() {
	slices.SortStableFunc(r.calls, func(a, b *call) int {
		return cmp.Or(a.round()-b.round(), routing.Compare(a.plugin, b.plugin))
	})
}

// completeCall gives a call's record its start, and an outcome if the call was never judged.
func (r *request) completeCall(record *decision.Call, began time.Time) {
	record.Start = began.Sub(r.record.Time)
	switch {
	case record.Outcome != "":
	case record.Invocation == decision.Early:
		record.Outcome = decision.Discarded
	default:
		record.Outcome = decision.Abandoned
	}
}

// over reports whether no other goroutine works on a call any more. The review must have been answered.
func (c *call) over() bool {
	select {
	case <-c.done:
		return true
	default:
		return c.done == nil
	}
}

func (c *call) round() int {
	if c.second {
		return 2
	}
	return 1
}

func clipText(text string) string { return review.Clip(text, decision.MaxText) }

func clipName(name string) string { return review.Clip(name, maxName) }

// clipNames returns clipped copies of at most limit names.
func clipNames(names []string, limit int) []string {
	var clipped []string
	for _, name := range first(names, limit) {
		clipped = append(clipped, clipName(name))
	}
	return clipped
}

// first returns the first n items, or all if there are fewer.
func first[T any](items []T, n int) []T { return items[:min(len(items), n)] }
