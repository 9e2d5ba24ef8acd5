package patch

import (
	"iter"
	"math/bits"
)

// A scanner reads a valid document once, from left to right, and hashes values as it passes them.
//
// Its hashes are the same in every process, unlike those of Digest. They ignore white space, the order of keys, and
// members that are null or empty. So a hash usually survives when the apiserver decodes and encodes an object.
type scanner struct {
	text string
	at   int
	// leaves counts the strings, numbers and booleans that have been read.
	leaves int
}

// peek skips white space and separators, and returns the next byte. At the end it returns a closing bracket.
func (s *scanner) peek() byte {
	for i := s.at; i < len(s.text); i++ {
		if c := s.text[i]; c > ' ' && c != ',' && c != ':' {
			s.at = i
			return c
		}
	}
	s.at = len(s.text)
	return '}'
}

// members yields the keys of the next value as they are spelled, and skips it if it is no object. The caller must
// read one value for each key.
func (s *scanner) members() iter.Seq[string] {
	return func(yield func(string) bool) {
		if s.peek() != '{' {
			s.value()
			return
		}
		s.at++
		for s.peek() == '"' {
			if !yield(s.quoted()) {
				return
			}
		}
		s.at++
	}
}

// value reads the next value, and returns its hash. That is zero if it holds nothing.
func (s *scanner) value() (hash uint64) {
	switch s.peek() {
	case '{':
		s.at++
		for s.peek() == '"' {
			key := s.quoted()
			hash += hashMember(key, s.value())
		}
		s.at++
	case '[':
		s.at++
		for c := s.peek(); c != ']' && c != '}'; c = s.peek() {
			hash = mix(hash, s.value())
		}
		s.at++
	case '"':
		s.leaves++
		hash = Hash(s.quoted())
	default:
		if literal := s.literal(); literal != "null" {
			s.leaves++
			hash = ^Hash(literal)
		}
	}
	return hash
}

// raw is like value, and also returns the value's text.
func (s *scanner) raw() (text string, hash uint64) {
	s.peek()
	start := min(s.at, len(s.text))
	hash = s.value()
	return s.text[start:min(s.at, len(s.text))], hash
}

// quoted reads a string, and returns what is between its quotes.
func (s *scanner) quoted() string {
	text, start := s.text, s.at+1
	for i := start; i < len(text); {
		// Most strings are too short to be worth a call of strings.IndexByte.
		for i+8 <= len(text) {
			plain := bits.TrailingZeros64(marks(word(text[i:]))) / 8
			i += plain
			if plain < 8 {
				break
			}
		}
		switch {
		case i == len(text):
		case text[i] == '"':
			s.at = i + 1
			return text[start:i]
		case text[i] == '\\':
			i += 2
		default:
			i++
		}
	}
	s.at = len(text)
	return ""
}

// marks sets the top bit of a word's lowest byte that is a quote or a backslash. It may set that of higher ones too.
func marks(word uint64) uint64 {
	const each = 0x0101010101010101
	return (((word ^ each*'"') - each) | ((word ^ each*'\\') - each)) &^ word & (each * 0x80)
}

// literal reads a number, true, false or null.
func (s *scanner) literal() string {
	rest := s.text[min(s.at, len(s.text)):]
	end := 0
	for end < len(rest) && rest[end] > ' ' && rest[end] != ',' && rest[end] != '}' && rest[end] != ']' {
		end++
	}
	s.at += max(end, 1)
	return rest[:end]
}

// hashMember returns what a member adds to the hash of its object.
func hashMember(key string, value uint64) uint64 {
	if value == 0 {
		return 0
	}
	return mix(Hash(key), value)
}

// Hash is a quick hash that is the same in every process. It tells texts apart, but it does not hide them.
func Hash(text string) uint64 {
	hash := uint64(len(text))
	if len(text) < 8 {
		for i := range len(text) {
			hash = hash<<8 | uint64(text[i])
		}
		return mix(0, hash)
	}
	for rest := text; len(rest) > 16; rest = rest[16:] {
		hash = mix(hash^word(rest), word(rest[8:]))
	}
	return mix(hash^word(text[max(len(text)-16, 0):]), word(text[len(text)-8:]))
}

// word reads eight bytes. The compiler makes one load of it.
func word(text string) uint64 {
	_ = text[7]
	return uint64(text[0]) | uint64(text[1])<<8 | uint64(text[2])<<16 | uint64(text[3])<<24 |
		uint64(text[4])<<32 | uint64(text[5])<<40 | uint64(text[6])<<48 | uint64(text[7])<<56
}

// mix is the step of wyhash, with its constants.
func mix(a, b uint64) uint64 {
	high, low := bits.Mul64(a^0xa0761d6478bd642f, b^0xe7037ed1a0b428db)
	return high ^ low
}
