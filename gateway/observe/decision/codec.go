package decision

import (
	"encoding/binary"
	"slices"
	"unsafe"
)

// A codec writes records to a buffer, or reads them from it. One method lists a type's fields for both directions.
// A text that the buffer already has is written as its offset, so a plugin's name or URL takes two or three bytes.
type codec struct {
	// data is only ever appended to. The strings that are read share its memory.
	data []byte
	// offsets are those of the texts that have been written. It is nil for reading.
	offsets map[string]int
	// at is where the next value is read, and broken says that the data made no sense.
	at     int
	broken bool
}

func (c *codec) reading() bool { return c.offsets == nil }

// word takes eight bytes.
func word[T int64 | uint64](c *codec, n *T) {
	switch {
	case !c.reading():
		c.data = binary.LittleEndian.AppendUint64(c.data, uint64(*n))
	case len(c.data)-c.at < 8:
		c.broken = true
	default:
		*n = T(binary.LittleEndian.Uint64(c.data[c.at:]))
		c.at += 8
	}
}

// number takes fewer bytes for smaller numbers, and ten for negative ones.
func number[T ~int | ~int32 | ~int64 | ~uint16 | ~uint64](c *codec, n *T) {
	if !c.reading() {
		c.data = binary.AppendUvarint(c.data, uint64(*n))
		return
	}
	*n = T(c.readNumber())
}

// readNumber is binary.Uvarint without the check for an overflow, and small enough to be inlined.
func (c *codec) readNumber() (n uint64) {
	for shift := uint(0); c.at < len(c.data); shift += 7 {
		b := c.data[c.at]
		c.at++
		n |= uint64(b&0x7f) << (shift % 64)
		if b < 0x80 {
			return n
		}
	}
	c.broken = true
	return 0
}

func flag(c *codec, b *bool) {
	n := 0
	if *b {
		n = 1
	}
	number(c, &n)
	if c.reading() {
		*b = n != 0
	}
}

// length codes the length of a list, and returns it. Reading uses the list's memory again.
func length[T any](c *codec, list *[]T) int {
	n := len(*list)
	number(c, &n)
	if !c.reading() {
		return n
	}
	if n < 0 || n > len(c.data)-c.at || c.broken {
		c.broken = true
		n = 0
	}
	if n > 0 || len(*list) > 0 {
		*list = slices.Grow((*list)[:0], n)[:n]
	}
	return n
}

// text is an even number that is twice its length, and its bytes. Or it is an odd number that is the offset of those.
func text[T ~string](c *codec, s *T) {
	if c.reading() {
		*s = T(c.readText())
		return
	}
	c.writeText(string(*s))
}

func (c *codec) writeText(s string) {
	if s == "" {
		c.data = append(c.data, 0)
		return
	}
	if offset, known := c.offsets[s]; known {
		number(c, new(2*offset+1))
		return
	}
	c.offsets[s] = len(c.data)
	number(c, new(2*len(s)))
	c.data = append(c.data, s...)
}

func (c *codec) readText() string {
	head := c.readNumber()
	if head == 0 {
		return ""
	}
	if head%2 == 0 {
		return c.readBytes(head / 2)
	}
	next := c.at
	c.at = int(min(head/2, uint64(len(c.data)))) //nolint:gosec // It is at most a length.
	s := c.readBytes(c.readNumber() / 2)
	c.at = next
	return s
}

func (c *codec) readBytes(size uint64) string {
	rest := c.data[c.at:]
	if size > uint64(len(rest)) {
		c.broken = true
		return ""
	}
	s := unsafe.String(unsafe.SliceData(rest), size) // These bytes are never written again.
	c.at += len(s)
	return s
}
