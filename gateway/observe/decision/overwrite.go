package decision

import (
	"slices"
	"strings"

	"github.com/usher-gateway/usher/plugins/api"
)

const (
	// maxOverwrites is the most that one call lists.
	maxOverwrites = 64
	// maxWrites is how many earlier changes a call is compared with.
	maxWrites = 1024
	// stepBytes is the size of one step of a Place.
	stepBytes = 4
)

// Change is one thing that a mutator did to the object.
type Change struct {
	Path string `json:"path"`
	// Text is as in "added container mesh-proxy".
	Text string `json:"text"`

	Verb Verb `json:"-"`
	// Before and After are where the change is, in the object before the call and after it.
	Before Place `json:"-"`
	After  Place `json:"-"`
}

// Verb is the kind of a Change.
type Verb string

// The kinds of change.
const (
	Added     Verb = "added"
	Removed   Verb = "removed"
	Replaced  Verb = "changed"
	Reordered Verb = "reordered"
)

// Place is a path that stays the same when a list's items move. It has four bytes of a hash for each step.
// Like a Link, it goes to other replicas only.
type Place string

func (p Place) within(outer Place) bool { return strings.HasPrefix(string(p), string(outer)) }

// shared returns the length of the steps that both places begin with.
func (p Place) shared(other Place) (length int) {
	for length+stepBytes <= min(len(p), len(other)) && p[length:][:stepBytes] == other[length:][:stepBytes] {
		length += stepBytes
	}
	return length
}

// Overwrite is a change to what an earlier plugin had changed.
type Overwrite struct {
	Plugin string `json:"plugin"`
	Path   string `json:"path"`
	// Text is that of the Change which overwrote.
	Text string `json:"text,omitempty"`
}

// write is an earlier change that still stands.
type write struct {
	plugin  string
	place   Place
	removed bool
}

// FindOverwrites sets Overwrote in the calls that have changed one object, which must be in their order. A call
// overwrites the plugin that last set what it replaces or removes, and one that removed what it puts back.
func FindOverwrites(calls []*Call) {
	var writes []write
	for _, c := range calls {
		if c.Outcome != Changed || c.Mode != api.Enforce {
			continue
		}
		c.Overwrote = nil
		for _, change := range c.Changes {
			for _, w := range overwritten(writes, change) {
				found := Overwrite{Plugin: w.plugin, Path: change.Path, Text: change.Text}
				if w.plugin != c.Plugin && len(c.Overwrote) < maxOverwrites && !slices.Contains(c.Overwrote, found) {
					c.Overwrote = append(c.Overwrote, found)
				}
			}
		}
		writes = advance(writes, c)
	}
}

// overwritten returns the writes that a change undoes.
func overwritten(writes []write, change Change) (found []write) {
	if !change.writes() {
		return nil
	}
	var nearest *write // at the change or above it
	for i, w := range writes {
		switch {
		case change.Before.within(w.place):
			if nearest == nil || len(w.place) > len(nearest.place) {
				nearest = &writes[i]
			}
		case w.place.within(change.Before) && change.undoes(w):
			found = append(found, w)
		}
	}
	if nearest != nil && change.undoes(*nearest) {
		found = append(found, *nearest)
	}
	return found
}

func (c Change) writes() bool { return c.Verb == Added || c.Verb == Removed || c.Verb == Replaced }

// undoes reports whether a change goes against a write in the same place.
func (c Change) undoes(w write) bool { return w.removed == (c.Verb == Added) }

// advance returns the writes that stand after a call.
func advance(writes []write, c *Call) []write {
	writes = slices.DeleteFunc(writes, func(w write) bool {
		return slices.ContainsFunc(c.Changes, func(change Change) bool {
			return change.writes() && w.place.within(change.Before)
		})
	})
	for i := range writes {
		writes[i].place = follow(writes[i].place, c.Changes)
	}
	for _, change := range c.Changes {
		if change.writes() {
			writes = append(writes, write{plugin: c.Plugin, place: change.After, removed: change.Verb == Removed})
		}
	}
	return writes[max(len(writes)-maxWrites, 0):]
}

// follow returns what a place is called after some changes. An item without a merge key is known by its content, so
// a change within it renames all places within it.
func follow(place Place, changes []Change) Place {
	renamed, longest := place, 0
	for _, change := range changes {
		if change.Before == change.After || len(change.Before) != len(change.After) {
			continue
		}
		if shared := place.shared(change.Before); shared > longest {
			renamed = change.After[:shared] + place[shared:]
			longest = shared
		}
	}
	return renamed
}
