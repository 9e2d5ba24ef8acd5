package story

import (
	"math"
	"math/bits"
	"slices"

	"github.com/usher-gateway/usher/gateway/observe/decision"
)

// settled reports whether next can be joined to any of its rivals without a risk of mixing different requests.
func (s *sweep) settled(rivals []fit, next *chain) bool {
	f := slices.MinFunc(rivals, byPreference)
	for _, other := range rivals {
		if other.chain != f.chain && !other.chain.identical(f.chain) {
			return false
		}
	}
	if f.differences == 0 {
		return true
	}
	known := s.surrounded(f.chain.last()) && s.surrounded(next.first())
	best := bits.OnesCount32(f.differences) <= s.heirOf(f.chain)
	return known && best && !f.unproven && f.gap <= maxLooseGap && !s.contested(f, next) && !s.restarts(f.chain, next)
}

// restarts reports whether the object that next leaves goes on to an entry that a chain has passed for good.
func (s *sweep) restarts(c, next *chain) bool {
	return next.left != 0 && !next.validating() && slices.ContainsFunc(c.reviews, func(r *decision.Record) bool {
		return !r.Link.Reinvocable && s.arrivals[arrival{stageOf(r).stage, next.left}] > 0
	})
}

// contested reports whether another request fits a chain as well as next does, while one of them continues none.
func (s *sweep) contested(f fit, next *chain) bool {
	stage := stageOf(next.first())
	if next.first().Link.Reinvocable || s.arrivals[stage] <= s.arrivals[stageOf(f.chain.last())] {
		return false
	}
	return slices.ContainsFunc(s.rest, func(other *chain) bool {
		if stageOf(other.first()) != stage || other.identical(next) {
			return false
		}
		g, ok := s.fits(f.chain, other)
		return ok && g.differences == f.differences && g.gap <= maxLooseGap
	})
}

// heir is the chain to come that continues an earlier one best.
type heir struct {
	// differences is the number of parts.
	differences int
	// remaining is the length of the sweep's rest when that chain is next. It is zero if there is no result yet.
	remaining int
}

// heirOf returns in how few parts a chain that is still to come differs from this one, if it can continue it.
func (s *sweep) heirOf(c *chain) (differences int) {
	if c.heir.remaining != 0 && c.heir.remaining <= len(s.rest) {
		return c.heir.differences
	}
	c.heir = heir{differences: math.MaxInt, remaining: -1}
	for i := 0; i < len(s.rest) && c.heir.differences > 0 && c.left != 0; i++ {
		f, ok := s.fits(c, s.rest[i])
		possible := ok && (f.differences == 0 || !f.unproven && !s.rest[i].explained)
		if count := bits.OnesCount32(f.differences); possible && count < c.heir.differences {
			c.heir = heir{differences: count, remaining: len(s.rest) - i}
		}
	}
	return c.heir.differences
}
