package patch

import (
	"hash/maphash"
	"strconv"

	"github.com/tidwall/gjson"
)

// Digest hashes the values at the patterns, as they are spelled. Two documents with different digests may still be
// the Same, if they spell a value differently.
func Digest(seed maphash.Seed, doc []byte, patterns ...string) uint64 {
	return newScope(patterns).digest(seed, root(doc))
}

// digest is zero for a value that holds nothing in the scope, just as for an absent one.
func (s scope) digest(seed maphash.Seed, value string) uint64 {
	if s.covered() {
		return maphash.String(seed, value)
	}
	if len(s) == 0 || !isContainer(value) {
		return 0
	}
	type named struct {
		key    string
		digest uint64
	}
	var sum uint64
	for key, member := range gjson.Parse(value).ForEach {
		name := key.Str
		if isArray(value) {
			name = strconv.Itoa(int(key.Num))
		}
		if digest := s.enter(name).digest(seed, member.Raw); digest != 0 {
			sum += maphash.Comparable(seed, named{name, digest})
		}
	}
	return sum
}
