package dispatch

import (
	"bytes"
	"hash/maphash"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/usher-gateway/usher/gateway/dispatch/review"
)

// These say how many guesses in a row must be right before usher acts on the next one. Whatever the share of right
// guesses is, they keep the wasted calls for one situation below one in sixteen.
const (
	doubtAtFirst      = 1
	doubtInherited    = 3 // at most, for a situation that is like a known one
	doubtAfterMiss    = 8
	doubtAfterWaste   = 16
	historyGeneration = 1 << 15 // situations
)

// A situation describes a guess at three levels of detail. Each is a hash, so the history keeps nothing of a request.
//
//  1. The operation, the resource, and the mutators from the one whose turn it is to the one that is guessed at.
//  2. Also the namespace, and the keys of the object's labels and annotations. Injectors go by those.
//  3. Also the labels' values and the number of fields. That tells workloads apart, and often the two rounds.
type situation [3]uint64

// newSituation describes a request with its object at one point of the chain. It names no mutator yet.
func newSituation(seed maphash.Seed, r *review.Request, object []byte) situation {
	var h maphash.Hash
	h.SetSeed(seed)
	var s situation
	maphash.WriteComparable(&h, r.Resource)
	maphash.WriteComparable(&h, [2]string{r.SubResource, string(r.Operation)})
	s[0] = h.Sum64()

	metadata := gjson.GetBytes(object, "metadata.{labels,annotations}")
	maphash.WriteComparable(&h, r.Namespace)
	for _, values := range metadata.ForEach {
		for key := range values.ForEach {
			maphash.WriteComparable(&h, key.Str)
		}
	}
	s[1] = h.Sum64()

	maphash.WriteComparable(&h, metadata.Get("labels").Raw)
	maphash.WriteComparable(&h, bytes.Count(object, []byte(":")))
	s[2] = h.Sum64()
	return s
}

// then is the situation one step further along the chain.
func (s situation) then(seed maphash.Seed, step string) situation {
	name := maphash.String(seed, step)
	for i := range s {
		s[i] = maphash.Comparable(seed, [2]uint64{s[i], name})
	}
	return s
}

// history remembers in which situations guesses were right. It is safe for concurrent use.
type history struct {
	mu sync.Mutex
	// These map each level of a situation to its doubt. When recent is full, it takes the place of older.
	recent, older map[uint64]uint8
}

// trusts reports whether a guess is worth a call.
func (h *history) trusts(s situation) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.doubts(s)[len(s)-1] == 0
}

// right counts a guess that came true.
func (h *history) right(s situation) {
	h.update(s, func(doubt uint8) uint8 { return max(doubt, 1) - 1 })
}

// wrong counts a guess that did not come true. If a call was made for it, that was wasted.
func (h *history) wrong(s situation, called bool) {
	h.update(s, func(uint8) uint8 {
		if called {
			return doubtAfterWaste
		}
		return doubtAfterMiss
	})
}

func (h *history) update(s situation, next func(doubt uint8) uint8) {
	h.mu.Lock()
	defer h.mu.Unlock()
	doubts := h.doubts(s)
	if h.recent == nil || len(h.recent) >= historyGeneration {
		h.older = h.recent
		h.recent = map[uint64]uint8{}
	}
	for level, key := range s {
		h.recent[key] = next(doubts[level])
	}
}

// doubts gives the doubt at each level. A level that is not known takes after the one above it.
func (h *history) doubts(s situation) (doubts [len(situation{})]uint8) {
	inherited := uint8(doubtAtFirst)
	for level, key := range s {
		doubt, known := h.recent[key]
		if !known {
			doubt, known = h.older[key]
		}
		if !known {
			doubt = inherited
		}
		doubts[level] = doubt
		inherited = min(doubt, doubtInherited)
	}
	return doubts
}
