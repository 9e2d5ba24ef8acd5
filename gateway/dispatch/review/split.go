package review

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"strings"

	"github.com/tidwall/gjson"
)

// MaxDepth is the deepest nesting of a review: the 10,000 levels that the
// apiserver's decoder takes in an object, and the review around it.
const MaxDepth = 10_000 + 8

// member is one key of a JSON object, with its value. Both point into the review.
type member struct{ key, value []byte }

func (m member) name() string { return text(m.key) }

// text is the string that a JSON value holds, or "". It may point into the value.
func text(value []byte) string {
	last := len(value) - 1
	if last > 0 && value[0] == '"' && value[last] == '"' && bytes.IndexByte(value, '\\') < 0 {
		return view(value[1:last])
	}
	return gjson.Parse(view(value)).Str
}

// splitter reads a review once. In that one pass it checks the syntax and the depth, and finds the members of the
// review and of its request or response. With a library those are four passes, and the largest cost of a request.
//
// Each method takes the index of a value's first byte, and gives the index after
// its last byte. It gives -1 for invalid JSON.
type splitter struct {
	data  []byte
	depth int
	// name is the key of the review's member whose own members go into inner.
	name         string
	inNamed      bool
	outer, inner []member
}

// split gives the members of a review, and those of its member with this name.
// That member is expected to have about so many.
func split(data []byte, name string, expected int) (outer, inner []member, err error) {
	members := make([]member, 3+expected)
	s := splitter{data: data, name: name, outer: members[:0:3], inner: members[3:3]}
	end := s.value(space(data, 0))
	switch {
	case s.depth > MaxDepth:
		return nil, nil, fmt.Errorf("the review is nested deeper than the limit of %d levels", MaxDepth)
	case end < 0 || space(data, end) != len(data):
		return nil, nil, errors.New("the review is not valid JSON")
	}
	return s.outer, s.inner, nil
}

// at gives the byte at an index. Outside the data it gives 0, which valid JSON never contains.
func at(data []byte, i int) byte {
	if uint(i) < uint(len(data)) { // -1 is meant to wrap
		return data[i]
	}
	return 0
}

// space gives the index after the white space that starts at i.
func space(data []byte, i int) int {
	for c := at(data, i); c <= ' ' && (c == ' ' || c == '\n' || c == '\t' || c == '\r'); c = at(data, i) {
		i++
	}
	return i
}

func (s *splitter) value(i int) int {
	switch at(s.data, i) {
	case '"':
		return stringEnd(s.data, i)
	case '{':
		return s.container(i, '}')
	case '[':
		return s.container(i, ']')
	}
	return literalEnd(s.data, i)
}

func (s *splitter) container(i int, closer byte) int {
	s.depth++
	if s.depth > MaxDepth {
		return -1
	}
	data := s.data
	i = space(data, i+1)
	for more := at(data, i) != closer; more; {
		if closer == '}' {
			i = s.member(i)
		} else {
			i = s.value(i)
		}
		i = space(data, i)
		more = at(data, i) == ','
		if more {
			i = space(data, i+1)
		}
	}
	if at(data, i) != closer {
		return -1
	}
	s.depth--
	return i + 1
}

func (s *splitter) member(i int) int {
	data := s.data
	if at(data, i) != '"' {
		return -1
	}
	keyEnd := stringEnd(data, i)
	colon := space(data, keyEnd)
	if at(data, colon) != ':' {
		return -1
	}
	start := space(data, colon+1)
	if s.depth <= 2 {
		return s.keep(data[i:keyEnd], start)
	}
	return s.value(start)
}

// keep is like value for a member of the first two levels. It adds the member to its list, if it has one.
func (s *splitter) keep(key []byte, start int) int {
	if s.depth == 1 {
		s.inNamed = text(key) == s.name
		if s.inNamed {
			s.inner = s.inner[:0]
		}
	}
	end := s.value(start)
	if end >= 0 && s.depth == 1 {
		s.outer = append(s.outer, member{key, s.data[start:end:end]})
	} else if end >= 0 && s.inNamed {
		s.inner = append(s.inner, member{key, s.data[start:end:end]})
	}
	return end
}

// literalEnd reads a number, true, false or null. None of these nests, so a library may check it.
func literalEnd(data []byte, i int) int {
	end := i
	for c := at(data, end); c > ' ' && c != ',' && c != '}' && c != ']'; c = at(data, end) {
		end++
	}
	if end == i || !gjson.ValidBytes(data[i:end]) {
		return -1
	}
	return end
}

// stringEnd reads a string. Most of a review is in strings, so it skips plain text eight bytes at a time.
func stringEnd(data []byte, i int) int {
	for i++; ; i++ {
		for ; i+8 <= len(data); i += 8 {
			if marks := special(binary.LittleEndian.Uint64(data[i : i+8])); marks != 0 {
				i += bits.TrailingZeros64(marks) / 8
				break
			}
		}
		switch c := at(data, i); {
		case c == '"':
			return i + 1
		case c < ' ':
			return -1
		case c == '\\':
			i = escapeEnd(data, i) - 1
			if i < 0 {
				return -1
			}
		}
	}
}

// special sets the top bit of the lowest byte of a word that is a quote, a backslash or a control character.
// It may also set that of higher bytes. It gives 0 if there is no such byte.
func special(word uint64) uint64 {
	const each = 0x0101010101010101
	// A byte borrows from its top bit exactly if it is less than what is subtracted. The xor makes a match zero.
	quotes := (word ^ each*'"') - each
	backslashes := (word ^ each*'\\') - each
	controls := word - each*' '
	return (quotes | backslashes | controls) &^ word & (each * 0x80)
}

// escapeEnd reads an escape in a string.
func escapeEnd(data []byte, i int) int {
	switch c := at(data, i+1); {
	case strings.IndexByte(`"\/bfnrt`, c) >= 0:
		return i + 2
	case c == 'u' && i+6 <= len(data) && len(bytes.Trim(data[i+2:i+6], "0123456789abcdefABCDEF")) == 0:
		return i + 6
	}
	return -1
}
