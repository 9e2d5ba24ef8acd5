package dispatch

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/usher-gateway/usher/gateway/dispatch/patch"
	"github.com/usher-gateway/usher/gateway/observe/decision"
)

var verbs = map[string]decision.Verb{
	"add": decision.Added, "remove": decision.Removed, "replace": decision.Replaced, "move": decision.Reordered,
}

// itemNouns are the lists of built-in kinds in which an item's "name" is known to be a name, and no value.
var itemNouns = map[string]string{ //nolint:gosec // These are the names of fields, and no credentials.
	"containers":          "container",
	"env":                 "env var",
	"ephemeralContainers": "ephemeral container",
	"imagePullSecrets":    "image pull secret",
	"initContainers":      "init container",
	"ports":               "port",
	"resourceClaims":      "resource claim",
	"schedulingGates":     "scheduling gate",
	"volumeMounts":        "volume mount",
	"volumes":             "volume",
}

// mapNouns are the maps of any object's metadata.
var mapNouns = map[string]string{"labels": "label", "annotations": "annotation"}

// mutation is a call that has changed an object, and whose record does not tell that in words yet.
type mutation struct {
	record        *decision.Call
	before, after []byte
	changes       patch.Changes
}

// noteMutation leaves the latest mutation to be told after the answer. Only one may wait, because it keeps two versions
// of the object in memory.
func (r *request) noteMutation(next mutation) {
	r.recordChanges(r.untold)
	r.untold = next
}

// recordChanges tells a mutation in words. It does nothing for the zero mutation.
func (r *request) recordChanges(m mutation) {
	if len(m.changes) == 0 {
		return
	}
	namesItems := slices.Contains([]string{"", "apps", "batch"}, r.admission.Kind.Group) && !r.admission.Secret()
	edits := patch.Edits(m.before, m.after, m.changes, maxPaths+1)
	for _, edit := range first(edits, maxPaths) {
		change := decision.Change{Path: clipName(edit.Path()), Verb: verbs[edit.Op]}
		change.Text = clipName(string(change.Verb) + " " + inWords(edit.Steps, namesItems))
		change.Before, change.After = places(edit.Steps)
		m.record.Changes = append(m.record.Changes, change)
	}
	if len(edits) > maxPaths {
		m.record.Changes = append(m.record.Changes, decision.Change{Text: "made more changes than a record can hold"})
	}
}

// inWords names a place, as in "resources.limits.cpu of container app".
func inWords(steps []patch.Step, namesItems bool) string {
	var phrases []string
	start := 0
	for i := 1; i < len(steps); i++ {
		parent, step := steps[i-1].Key, steps[i]
		name := ""
		if namesItems && itemNouns[parent] != "" {
			name = gjson.Get(step.Item, "name").Str
		}
		switch {
		case name != "":
			phrases = append(phrases, itemNouns[parent]+" "+name)
			start = i + 1
		case mapNouns[parent] != "" && step.Item == "" && i-2 >= start && steps[i-2].Key == "metadata":
			phrases = append(phrases, dotted(steps[start:i-2]), mapNouns[parent]+" "+step.Key)
			start = i + 1
		}
	}
	phrases = append(phrases, dotted(steps[start:]))
	phrases = slices.DeleteFunc(phrases, func(phrase string) bool { return phrase == "" })
	slices.Reverse(phrases)
	return strings.Join(phrases, " of ")
}

// dotted spells steps as Kubernetes does in its errors, as in "spec.tolerations[2].effect".
func dotted(steps []patch.Step) string {
	var path strings.Builder
	for _, step := range steps {
		key := step.Key[:min(len(step.Key), maxName)]
		if step.Item != "" {
			path.WriteString("[" + key + "]")
		} else {
			path.WriteString("." + key)
		}
	}
	return strings.TrimPrefix(path.String(), ".")
}

func places(steps []patch.Step) (before, after decision.Place) {
	var a, b []byte
	for _, step := range steps {
		a = binary.BigEndian.AppendUint32(a, uint32(step.Before>>32))
		b = binary.BigEndian.AppendUint32(b, uint32(step.After>>32))
	}
	return decision.Place(a), decision.Place(b)
}
