// Package history learns which early calls are worth making. It remembers in which situations guesses came true,
// and which patches mutators keep giving. It only advises, so what it forgets or confuses costs time and nothing else.
package history

import (
	"bytes"
	"sync"

	"k8s.io/utils/lru"
)

// The doubt of a situation is how many guesses in a row must be right before usher acts on the next one.
// Whatever the share of right guesses is, these keep the waste in a situation to one call for sixteen guesses.
const (
	doubtAtFirst    = 1
	doubtInherited  = 3 // at most, for a situation that is like a known one
	doubtAfterMiss  = 8
	doubtAfterWaste = 16
)

// These bound the memory to about 10 MiB.
const (
	maxSituations = 1 << 15 // in each of two generations
	maxPatches    = 512
	maxPatchBytes = 16 << 10
)

// History is safe for concurrent use.
type History struct {
	mu sync.Mutex
	// These map each level of a situation to its doubt. When recent is full, it takes the place of older.
	recent, older map[uint64]uint8
	// patches has the last patch for each patchKey.
	patches *lru.Cache
}

// patchKey has the digest of the request, so that no patch is ever assumed for another user or namespace.
type patchKey struct{ request, situation uint64 }

// New returns a history that trusts nothing yet.
func New() *History {
	return &History{recent: map[uint64]uint8{}, patches: lru.New(maxPatches)}
}

// Trusts reports whether a guess is worth a call.
func (h *History) Trusts(s Situation) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.doubts(s)[len(s)-1] == 0
}

// Right counts a guess that came true.
func (h *History) Right(s Situation) {
	h.update(s, func(doubt uint8) uint8 { return max(doubt, 1) - 1 })
}

// Wrong counts a guess that did not come true. If a call was made for it, that was wasted.
func (h *History) Wrong(s Situation, called bool) {
	h.update(s, func(doubt uint8) uint8 {
		if called {
			return doubtAfterWaste
		}
		return max(doubt, doubtAfterMiss)
	})
}

// Patch is the patch that a mutator is likely to give, or nil. The situation's only step must be that mutator.
func (h *History) Patch(request uint64, s Situation) []byte {
	if last := h.lastPatch(request, s); last != nil && h.Trusts(s) {
		return last
	}
	return nil
}

// NotePatch takes the patch that a mutator has given, or nil if it has changed nothing.
func (h *History) NotePatch(request uint64, s Situation, patch []byte) {
	last := h.lastPatch(request, s)
	switch {
	case last == nil:
	case bytes.Equal(last, patch):
		h.Right(s)
		return
	default:
		h.Wrong(s, false)
		h.patches.Remove(patchKey{request, s[len(s)-1]})
	}
	if patch != nil && len(patch) <= maxPatchBytes {
		h.patches.Add(patchKey{request, s[len(s)-1]}, bytes.Clone(patch))
	}
}

func (h *History) lastPatch(request uint64, s Situation) []byte {
	kept, _ := h.patches.Get(patchKey{request, s[len(s)-1]})
	patch, _ := kept.([]byte)
	return patch
}

func (h *History) update(s Situation, next func(doubt uint8) uint8) {
	h.mu.Lock()
	defer h.mu.Unlock()
	doubts := h.doubts(s)
	if len(h.recent) >= maxSituations {
		h.older = h.recent
		h.recent = map[uint64]uint8{}
	}
	for level, key := range s {
		h.recent[key] = next(doubts[level])
	}
}

// doubts gives the doubt at each level. A level that is not known takes after the one above it.
func (h *History) doubts(s Situation) (doubts [len(Situation{})]uint8) {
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
