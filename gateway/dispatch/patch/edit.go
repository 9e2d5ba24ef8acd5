package patch

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Edit is a change as a person would tell it. Unlike a Change, it knows a list's item wherever that has moved.
type Edit struct {
	// Op is add, remove or replace. For a list whose items have changed places it is move.
	Op    string
	Steps []Step
}

// Step leads into an object or a list.
type Step struct {
	// Key is a member's key, or an item's index.
	Key string
	// Item is the JSON of a list's item, and empty for an object's member.
	Item string
	// Before and After are hashes that identify the member or item. They differ only for an item without a merge
	// key, which is known by its content.
	Before, After uint64
}

// Path is the edit's JSON pointer. A removed item has its old index, and any other its new one.
func (e Edit) Path() string {
	var path strings.Builder
	for _, step := range e.Steps {
		path.WriteString("/" + escape(step.Key))
	}
	return path.String()
}

// Edits tells what the changes between two documents mean. It returns the first limit edits, which share the memory
// of its arguments. An object or list that is added or removed counts as its members or items.
func Edits(before, after []byte, changes Changes, limit int) []Edit {
	e := editor{limit: limit}
	if slices.ContainsFunc(changes, needsDocuments) {
		e.compare(nil, root(before), root(after))
		return e.edits
	}
	for _, change := range changes[:min(len(changes), limit)] {
		var steps []Step
		for _, segment := range split(change.Path) {
			steps = append(steps, memberStep(unescape(segment)))
		}
		if change.Op == "add" {
			e.compare(steps, "", view(change.Value))
		} else {
			e.record(change.Op, steps)
		}
	}
	return e.edits
}

// needsDocuments reports whether a change may involve a list that was there before.
func needsDocuments(change Change) bool {
	return change.Op == "replace" && isContainer(view(change.Value)) || slices.ContainsFunc(split(change.Path), isIndex)
}

func memberStep(key string) Step { return Step{Key: key, Before: Hash(key), After: Hash(key)} }

type editor struct {
	edits []Edit
	limit int
}

func (e *editor) full() bool { return len(e.edits) >= e.limit }

func (e *editor) record(op string, steps []Step) {
	if !e.full() {
		e.edits = append(e.edits, Edit{Op: op, Steps: slices.Clone(steps)})
	}
}

// compare records what turns one value into another. Either may be absent.
func (e *editor) compare(steps []Step, a, b string) {
	if a == b || e.full() {
		return
	}
	if a == "null" && b != "" {
		a = "" // To fill in a null takes nothing away.
	}
	count := len(e.edits)
	isItem := len(steps) > 0 && steps[len(steps)-1].Item != ""
	opens := len(steps) < maxDepth && (alike(a, b) || !isItem && (a == "" || b == ""))
	switch {
	case opens && (isObject(a) || isObject(b)):
		e.objects(steps, a, b)
	case opens && (isArray(a) || isArray(b)):
		e.lists(steps, a, b)
	}
	switch {
	case len(e.edits) > count:
	case a == "":
		e.record("add", steps)
	case b == "":
		e.record("remove", steps)
	case opens || equal(a, b, len(steps)):
	default:
		e.record("replace", steps)
	}
}

func (e *editor) objects(steps []Step, a, b string) {
	inA, inB := differing(a, b)
	keys := slices.AppendSeq(slices.Collect(maps.Keys(inA)), maps.Keys(inB))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		e.compare(append(steps, memberStep(key)), inA[key], inB[key])
	}
}

func (e *editor) lists(steps []Step, a, b string) {
	field := ""
	if len(steps) > 0 {
		field = steps[len(steps)-1].Key
	}
	before, after := identify(field, a), identify(field, b)
	pairItems(before, after)
	for i, old := range before {
		if old.partner < 0 {
			step := Step{Key: strconv.Itoa(i), Item: old.text, Before: old.id, After: old.id}
			e.compare(append(steps, step), old.text, "")
		}
	}
	var order []int
	for i, present := range after {
		old := item{id: present.id}
		if present.partner >= 0 {
			old = before[present.partner]
			order = append(order, present.partner)
		}
		step := Step{Key: strconv.Itoa(i), Item: present.text, Before: old.id, After: present.id}
		e.compare(append(steps, step), old.text, present.text)
	}
	if !slices.IsSorted(order) {
		e.record("move", steps)
	}
}
