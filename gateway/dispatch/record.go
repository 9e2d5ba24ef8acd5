package dispatch

import (
	"cmp"
	"slices"
	"strings"

	"github.com/usher-gateway/usher/gateway/dispatch/patch"
	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/gateway/dispatch/verdict"
	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// These limits bound the size of a record.
const (
	maxName     = 256 // bytes of a name or path
	maxListed   = 100 // plugins for other resources that are listed by name
	maxPaths    = 64  // changed paths of one call
	maxWarnings = 16  // warnings of one call
)

// recordAdmission writes into the record what the admission request is about.
func (r *request) recordAdmission() {
	admission := r.admission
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
	if record.Outcome == decision.Denied {
		denial := verdict.Denied(c.plugin.Name, c.reply.Result)
		record.Code = denial.Status.Code
		record.Message = clipText(denial.Text())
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
		record.Warnings = clipNames(c.reply.Warnings, maxWarnings)
		if c.reply.Misplaced {
			record.Cause = review.Misplaced
			record.Detail = `it sent its Status under "result"; the key must be "status"`
		}
	}
	if r.admission.Secret() && !r.explaining() {
		// The plugin's words could quote the credential.
		record.Message = ""
		record.Warnings = nil
	}
}

// recordCalls puts the calls into the record, in the order of the plugins and with the second round last.
// All calls must be over.
func (r *request) recordCalls() {
	slices.SortStableFunc(r.calls, func(a, b *call) int {
		return cmp.Or(a.round()-b.round(), routing.Compare(a.plugin, b.plugin))
	})
	r.record.Calls = make([]*decision.Call, len(r.calls))
	for i, c := range r.calls {
		if c.record.Outcome == "" {
			c.recordUnused()
		}
		c.record.Start = c.began.Sub(r.record.Time)
		r.record.Calls[i] = c.record
	}
}

func (c *call) round() int {
	if c.second {
		return 2
	}
	return 1
}

// recordUnused gives an outcome to a call that was never judged.
func (c *call) recordUnused() {
	c.record.Outcome = decision.Abandoned
	if c.record.Invocation == decision.Early {
		c.record.Outcome = decision.Discarded
	}
}

// overwrites finds where a call replaced or removed what an earlier plugin had set, or put back what it had removed.
func overwrites(earlier []*call, c *call) []decision.Overwrite {
	var found []decision.Overwrite
	for _, other := range earlier {
		if other.plugin == c.plugin {
			continue
		}
		for _, change := range first(c.changes, maxPaths) {
			if len(found) < maxPaths && overwritesAny(change, first(other.changes, maxPaths)) {
				found = append(found, decision.Overwrite{Plugin: other.plugin.Name, Path: clipName(change.Path)})
			}
		}
	}
	return slices.Compact(found)
}

func overwritesAny(change patch.Change, earlier []patch.Change) bool {
	return slices.ContainsFunc(earlier, func(old patch.Change) bool {
		return patch.Overlap(old.Path, change.Path) && (change.Op != "add" || old.Op == "remove")
	})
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
