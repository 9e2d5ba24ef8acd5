package dispatch

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/usher-gateway/usher/gateway/dispatch/defaults"
	"github.com/usher-gateway/usher/gateway/dispatch/patch"
	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/gateway/observe/decision"
)

const (
	// maxNamedPaths is how many paths an error names when a plugin changes more than its writes allow.
	maxNamedPaths = 5
	// maxPatchWork is the most room that applying one patch takes. The estimate includes garbage, and far exceeds
	// what a very long patch keeps in memory. Without this cap, one such patch would take the room of all plugins.
	maxPatchWork = 128 << 20
	// resultCopies is how often a patched object may be in memory: as it is, with its defaults, in the merged
	// patch, and in the answer.
	resultCopies = 4
	// lenientSince is the first minor version of the apiserver that applies the failure policy to a patch
	// which it cannot decode. Older ones refuse the request.
	lenientSince = 34
)

// apply applies the patch of a call's reply to an object, and stores the result or the error in the call.
// Pass true for defaulted if the object already has its defaults, or if no later plugin receives the result.
func (r *request) apply(ctx context.Context, c *call, object []byte, defaulted bool) {
	if c.err != nil || !c.reply.Allowed || len(c.reply.Patch) == 0 {
		return
	}
	room := c.room
	if c.record.Invocation == decision.Early {
		room = r.room // The plugin's turn has come, so this work is not optional.
	}
	work := min(patch.Memory(c.reply.Patch, object), maxPatchWork)
	if err := room.Grow(ctx, work); err != nil {
		c.err = review.Errorf(review.Overloaded, "usher had no room to apply its patch")
		return
	}
	if operations := c.decodePatch(r.route.KubeMinor); len(operations) > 0 {
		r.applyOperations(ctx, c, operations, object, defaulted)
	}
	c.kept = min(resultCopies*int64(len(c.next)), work)
	room.Shrink(work - c.kept)
}

// decodePatch decodes the reply's patch, or sets the call's error. As in the apiserver, the failure policy applies
// to some bad patches, and others always refuse the request.
func (c *call) decodePatch(kubeMinor int) patch.Patch {
	operations, err := patch.Decode(c.reply.Patch)
	switch {
	case err != nil:
		c.err = review.Errorf(review.BadPatch, "its patch is not a JSON array of operations").Quoting(err.Error())
		if kubeMinor != 0 && kubeMinor < lenientSince {
			c.failFatally(c.err)
		}
	case len(operations) == 0:
		// An empty patch is always accepted.
	case c.object == nil:
		c.failFatally(review.Errorf(review.BadPatch, "it sent a patch, but a DELETE has no object to change"))
	case *c.reply.PatchType != admissionv1.PatchTypeJSONPatch:
		c.err = review.Errorf(review.BadPatch, `its patchType is not "JSONPatch"`).Quoting(string(*c.reply.PatchType))
	default:
		return operations
	}
	return nil
}

func (r *request) applyOperations(ctx context.Context, c *call, operations patch.Patch, object []byte, defaulted bool) {
	if c.record.Invocation == decision.Early {
		c.depends = operations.Depends()
	}
	patched, err := operations.Apply(ctx, object)
	if ctx.Err() != nil {
		c.err = review.Errorf(review.Deadline, "the request's deadline passed while its patch was applied")
		return
	}
	if err != nil {
		c.failFatally(review.Errorf(review.Inapplicable, "its patch does not apply: %v", err))
		return
	}
	changes, next, err := r.diffAndDefault(object, patched, defaulted, c.assumed)
	if err != nil {
		callErr := review.Errorf(review.Inapplicable, "its patch leaves an object that is no valid %s", r.record.Kind)
		c.failFatally(callErr.Quoting(err.Error()))
		return
	}
	if writes := c.plugin.Spec.Writes; writes != nil && len(changes) > 0 {
		if outside := r.changedOutside(object, patched, writes); len(outside) > 0 {
			paths := strings.Join(clipNames(outside, maxNamedPaths), ", ")
			c.err = review.Errorf(review.Writes, "it changed %s, outside its writes", paths)
			return
		}
	}
	c.changes = changes
	c.patched = patched
	c.next = next
}

// diffAndDefault returns what a patch has changed, and the patched object as the apiserver would pass it on.
func (r *request) diffAndDefault(
	before, patched []byte, defaulted bool, rehearsed *rehearsal,
) (patch.Changes, []byte, error) {
	if !bytes.HasPrefix(bytes.TrimSpace(patched), []byte("{")) {
		return nil, nil, errors.New("it is not a JSON object")
	}
	changes, err := patch.Diff(before, patched)
	if err != nil {
		return nil, nil, err
	}
	var next []byte
	switch {
	case defaulted && !slices.ContainsFunc(changes, beyondLabels):
		next, err = defaults.For(r.route.KubeMinor).ApplyToLabels(r.admission.GVK(), patched)
	case rehearsed.hasDefaulted(patched, r.route.KubeMinor, defaulted):
		next = rehearsed.next
	default:
		next, err = defaults.For(r.route.KubeMinor).Apply(r.admission.GVK(), patched)
	}
	return changes, next, err
}

// beyondLabels reports whether a change is to anything other than labels and annotations.
func beyondLabels(change patch.Change) bool {
	path := change.Path + "/"
	return !strings.HasPrefix(path, "/metadata/labels/") && !strings.HasPrefix(path, "/metadata/annotations/")
}

// changedOutside returns the changed paths that are not within the allowed ones. It compares the objects as the
// apiserver would decode them, so another spelling of the same object does not count as a change.
func (r *request) changedOutside(before, after []byte, allowed []string) []string {
	outside := patch.Outside(before, after, allowed)
	if len(outside) == 0 {
		return nil
	}
	before, beforeErr := defaults.For(r.route.KubeMinor).Reencode(r.admission.GVK(), before)
	after, afterErr := defaults.For(r.route.KubeMinor).Reencode(r.admission.GVK(), after)
	if beforeErr != nil || afterErr != nil {
		return outside
	}
	return patch.Outside(before, after, allowed)
}
