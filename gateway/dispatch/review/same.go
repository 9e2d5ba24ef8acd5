package review

import (
	"bytes"
	"hash/maphash"
)

// SameButForObject reports whether a plugin would get the same review for both requests, apart from its uid and its
// object. That includes the user, the old object, the options and the members that usher does not know.
func (r *Request) SameButForObject(other *Request) bool {
	return bytes.Equal(r.rest, other.rest) && r.IsDryRun() == other.IsDryRun() &&
		bytes.Equal(r.Options.Raw, other.Options.Raw) && bytes.Equal(r.OldObject.Raw, other.OldObject.Raw)
}

// Digest is equal for requests that are SameButForObject.
func (r *Request) Digest(seed maphash.Seed) uint64 {
	type parts struct {
		rest, options, old uint64
		dryRun             bool
	}
	return maphash.Comparable(seed, parts{
		rest:    maphash.Bytes(seed, r.rest),
		options: maphash.Bytes(seed, r.Options.Raw),
		old:     maphash.Bytes(seed, r.OldObject.Raw),
		dryRun:  r.IsDryRun(),
	})
}
