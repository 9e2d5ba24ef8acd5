package decision

import (
	"time"

	"github.com/usher-gateway/usher/gateway/dispatch/patch"
)

// Link is what joins a review to the others of its API request. It goes to other replicas, and never to a user or a
// log, because it lets its reader test guesses at the object's values.
type Link struct {
	// Key is equal for all reviews of one API request: it is a hash of who did what to which object, and of the
	// caller's trace id. Other requests can have the same. A review that stands alone has its ID as its key.
	Key uint64
	// Object is a hash of the uid that the apiserver gives a new object before it calls the validators, or zero.
	Object uint64
	// In and Out are the object as the review got it and left it. They are zero if that is not known.
	In, Out patch.Outline

	// Position rises with the entry's place in the apiserver's order.
	Position int
	// Reinvocable says that the entry can be called again in a second round.
	Reinvocable bool
	// Answered is when the answer was ready, counted from the record's Time. The next review comes later.
	Answered time.Duration

	// Kept says that the review is notable, or is kept for a request that is. The Store sets it.
	Kept bool
	// Apart is that of the review's Pin.
	Apart uint64
}

// Slow is how long a slow review or call takes, at least.
const Slow = 500 * time.Millisecond

// Rank says how a record is kept once it is no longer recent.
type Rank int

// Each rank has its own room, so no number of lesser records pushes out a higher one.
const (
	Plain    Rank = iota // it is dropped
	Troubled             // slow, or with a failure or a denial that did not count
	Refused
)

// Rank returns the rank that a review has by itself.
func (r *Record) Rank() Rank {
	if r.Result == ResultDenied || r.Result == ResultFailed {
		return Refused
	}
	if r.Duration >= Slow {
		return Troubled
	}
	for _, c := range r.Calls {
		if c.Outcome == Denied || c.Outcome == Failed || c.Outcome == FailedOpen {
			return Troubled
		}
	}
	return Plain
}
