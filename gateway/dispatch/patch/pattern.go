package patch

import (
	"bytes"
	"iter"
	"slices"
	"strconv"
)

// Same reports whether a and b hold equal values at all the patterns. A pattern
// is a JSON pointer in which the segment * stands for any one key or index; ""
// is the whole document. An absent value differs from null.
func Same(a, b []byte, patterns ...string) bool {
	return len(patterns) == 0 || bytes.Equal(a, b) || newScope(patterns).same(root(a), root(b))
}

// Outside returns the sorted pointers at which before and after differ and
// that no pattern covers. Arrays are compared position by position, and null
// counts as absent. A container on the way to a pattern may come or go, so long
// as all that it holds is covered. If the pointers within one container are too
// many to be of use, the container's own pointer stands for them.
func Outside(before, after []byte, patterns []string) []string {
	var r report
	r.compare(newScope(patterns), root(before), root(after), 0)
	slices.Sort(r.pointers)
	return r.pointers
}

const wildcard = "*"

// A prefix is the start of one or more patterns.
type prefix struct {
	complete bool // a pattern ends here
	next     map[string]*prefix
}

// A scope is the set of prefixes that match one place in a document.
type scope []*prefix

func newScope(patterns []string) scope {
	if len(patterns) == 0 {
		return nil
	}
	top := new(prefix)
	for _, pattern := range patterns {
		n := top
		for _, segment := range split(pattern) {
			key := unescape(segment)
			if n.next == nil {
				n.next = map[string]*prefix{}
			}
			if n.next[key] == nil {
				n.next[key] = new(prefix)
			}
			n = n.next[key]
		}
		n.complete = true
	}
	return scope{top}
}

func (s scope) covered() bool {
	return slices.ContainsFunc(s, func(n *prefix) bool { return n.complete })
}

func (s scope) enter(key string) scope {
	var inner scope
	for _, n := range s {
		if next := n.next[key]; next != nil && key != wildcard {
			inner = append(inner, next)
		}
		if next := n.next[wildcard]; next != nil {
			inner = append(inner, next)
		}
	}
	return inner
}

func (s scope) same(a, b string) bool {
	if len(s) == 0 || a == b {
		return true
	}
	if s.covered() {
		return equal(a, b, 0)
	}
	if n := s[0]; len(s) == 1 && len(n.next) == 1 && n.next[wildcard] == nil && isObject(a) && isObject(b) {
		for key := range n.next { // the usual case: one key, so the others need not be read
			return s.enter(key).same(child(a, key), child(b, key))
		}
	}
	for key, pair := range differingPairs(a, b) {
		if !s.enter(key).same(pair[0], pair[1]) {
			return false
		}
	}
	return true
}

// A report collects the result of Outside.
type report struct {
	at       []byte // the pointer of the values being compared
	pointers []string
	size     int // of pointers, in bytes
}

// maxReport is the most bytes of pointers that are reported within one container.
const maxReport = 64 << 10

func (r *report) compare(s scope, a, b string, depth int) {
	aGone, bGone := a == "" || a == "null", b == "" || b == "null"
	if a == b || aGone && bGone || s.covered() {
		return
	}
	onTheWay := len(s) > 0 && (aGone && isContainer(b) || bGone && isContainer(a))
	if onTheWay || alike(a, b) && (len(s) > 0 || depth < maxDepth) {
		r.compareChildren(s, a, b, depth)
	} else if !equal(a, b, depth) {
		r.add()
	}
}

func (r *report) compareChildren(s scope, a, b string, depth int) {
	length, count, size := len(r.at), len(r.pointers), r.size
	for key, pair := range differingPairs(a, b) {
		r.at = append(r.at, "/"+escape(key)...)
		r.compare(s.enter(key), pair[0], pair[1], depth+1)
		r.at = r.at[:length]
		if r.size-size > maxReport {
			r.pointers, r.size = r.pointers[:count], size
			r.add()
			return
		}
	}
}

func (r *report) add() {
	r.pointers = append(r.pointers, string(r.at))
	r.size += len(r.at)
}

// differingPairs yields each key under which a and b are spelled differently,
// with the child of each.
func differingPairs(a, b string) iter.Seq2[string, [2]string] {
	if isObject(a) || isObject(b) {
		return differingMembers(a, b)
	}
	return differingItems(items(a), items(b))
}

func differingItems(a, b []string) iter.Seq2[string, [2]string] {
	return func(yield func(string, [2]string) bool) {
		for i := range max(len(a), len(b)) {
			var pair [2]string
			if i < len(a) {
				pair[0] = a[i]
			}
			if i < len(b) {
				pair[1] = b[i]
			}
			if pair[0] != pair[1] && !yield(strconv.Itoa(i), pair) {
				return
			}
		}
	}
}

func differingMembers(a, b string) iter.Seq2[string, [2]string] {
	return func(yield func(string, [2]string) bool) {
		inA, inB := differing(a, b)
		for key := range inA {
			if _, ok := inB[key]; !ok {
				inB[key] = ""
			}
		}
		for key, child := range inB {
			if !yield(key, [2]string{inA[key], child}) {
				return
			}
		}
	}
}
