package scan

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-gateway/usher/gateway/dispatch/defaults"
)

// tokenVolume begins the name of the volume that the apiserver mounts into every container, injected ones too.
const tokenVolume = "kube-api-access-"

var namedLists = []string{"containers", "initContainers", "volumes"}

// differs reports whether a mutator's result has anything that the stored object lacks, or the reverse.
//
// Many mutators send a patch even for an object that they have changed before. Some write their part again, without
// what the apiserver has added to it. Some append it without looking. Neither counts.
func differs(server *defaults.Set, gvk schema.GroupVersionKind, stored, mutated []byte) bool {
	stored, err := server.Apply(gvk, stored) // The dispatcher has done that to the result.
	var before, after map[string]any
	if err != nil || kjson.Unmarshal(stored, &before) != nil || kjson.Unmarshal(mutated, &after) != nil {
		return true
	}
	return !sameFields(before, after)
}

// same compares the values of a field. It takes null, an absent field and an empty list for equal.
func same(field string, before, after any) bool {
	switch before := before.(type) {
	case map[string]any:
		after, isMap := after.(map[string]any)
		return isMap && sameFields(before, after)
	case []any:
		items, isList := after.([]any)
		return (isList || after == nil) && sameItems(field, before, items)
	case nil:
		items, isList := after.([]any)
		return after == nil || isList && len(items) == 0
	default:
		return before == after
	}
}

func sameFields(before, after map[string]any) bool {
	for key, value := range before {
		if !same(key, value, after[key]) {
			return false
		}
	}
	for key, value := range after {
		if _, had := before[key]; !had && !same(key, nil, value) && !emptyMetadata(key, value) {
			return false
		}
	}
	return true
}

// emptyMetadata reports whether a field is one that the apiserver drops when it is empty. Other empty maps can
// mean something, as a selector does.
func emptyMetadata(key string, value any) bool {
	fields, isMap := value.(map[string]any)
	return isMap && len(fields) == 0 && (key == "labels" || key == "annotations")
}

// sameItems is true if after has all the items of before, in their order, and otherwise only repeats of them.
func sameItems(list string, before, after []any) bool {
	before = slices.DeleteFunc(slices.Clone(before), isTokenVolume)
	var extra []any
	missing := before
	for _, item := range after {
		switch {
		case len(missing) > 0 && same(list, missing[0], item):
			missing = missing[1:]
		case !isTokenVolume(item):
			extra = append(extra, item)
		}
	}
	return len(missing) == 0 && (len(extra) == 0 || identities(list, before).IsSuperset(identities(list, extra)))
}

// identities has the name of each container and volume, since later steps of admission add to those. Of any other
// item it has all.
func identities(list string, items []any) sets.Set[string] {
	all := sets.New[string]()
	for _, item := range items {
		if fields, isMap := item.(map[string]any); isMap && slices.Contains(namedLists, list) {
			item = fields["name"]
		}
		all.Insert(fmt.Sprint(item))
	}
	return all
}

func isTokenVolume(item any) bool {
	fields, _ := item.(map[string]any)
	name, _ := fields["name"].(string)
	return strings.HasPrefix(name, tokenVolume)
}
