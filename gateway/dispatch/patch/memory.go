package patch

import "bytes"

// These are the most bytes that are allocated for each part of a JSON text,
// garbage included. TestMemoryIsAnUpperBound checks them.
const (
	baseMemory    = 4 << 10
	byteMemory    = 5   // a byte is compacted once, and goes into an output that grows by doubling
	decodedMemory = 48  // a byte of a key or a pointer that needs escapes
	valueMemory   = 128 // a node with its place in a list, or an operation
	keyMemory     = 192 // a member with its place in an object's index
	nestingMemory = 192 // an open container with its place in the index
	// copiedMemory is the most for one byte of a copy, whatever it holds.
	copiedMemory = (valueMemory+nestingMemory)/2 + byteMemory
	// copyMemory is for the source, the index and the buffer that each copy has.
	copyMemory = 512
)

// Memory returns an upper bound on the bytes that Decode(raw) and its Apply to
// doc allocate together. It reads both once, and allocates nothing. raw need
// not be valid.
//
// Each copy can double the document, so the bound doubles with each one too,
// until it covers the 3 MiB that a patch may copy.
func Memory(raw, doc []byte) int64 {
	plain := baseMemory + weigh(raw, true) + weigh(doc, false)
	copies := countCopies(raw)
	const maxDoublings = 20 // Even baseMemory is past the limit by then.
	copied := min(plain<<min(copies, maxDoublings)-plain, plain+copyLimit*copiedMemory/2)
	// A copy is encoded twice: when it is made, and in the result.
	return plain + 2*copied + copies*copyMemory
}

// countCopies returns a number that is not less than that of the copy operations.
func countCopies(raw []byte) int64 {
	// Any letter of the word may be spelled as an escape.
	count := 0
	for _, spelling := range []string{`"copy"`, `\u0063`, `\u006f`, `\u006F`, `\u0070`, `\u0079`} {
		count += bytes.Count(raw, []byte(spelling))
	}
	return int64(count)
}

// weigh returns the memory for a text, supposing that all its containers are opened.
func weigh(text []byte, isPatch bool) int64 {
	total := int64(len(text)+escapeGrowth(text)) * byteMemory
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			end := stringEnd(text, i)
			isKey := end < len(text) && (text[end] == ':' || text[end] <= ' ' && startsWithColon(text[end:]))
			mayBePointer := isPatch && !bytes.HasSuffix(text[:i], []byte(`"value":`))
			if isKey || mayBePointer {
				total += weighDecoded(text[i:end])
			}
			i = end - 1
		case ',':
			total += valueMemory
		case ':':
			total += keyMemory
		case '{', '[':
			total += valueMemory + nestingMemory
		}
	}
	return total
}

func startsWithColon(text []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(text, " \t\r\n"), []byte(":"))
}

// weighDecoded returns what a key or a pointer takes beyond byteMemory.
func weighDecoded(quoted []byte) int64 {
	for _, c := range quoted {
		if c == '\\' || c > '~' || c == '<' || c == '>' || c == '&' {
			return int64(len(quoted)+escapeGrowth(quoted))*decodedMemory + keyMemory
		}
	}
	return 0
}
