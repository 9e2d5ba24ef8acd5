package story

import (
	"cmp"
	"math"
	"math/bits"
	"slices"

	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
)

// A sweep goes through chains in their order, and joins each to the earlier one that it continues.
//
// Usually a review gets exactly the object that an earlier one left. If another webhook or the apiserver has changed
// that in between, it differs from the right one in the changed parts. It differs from any other request's in those
// parts too, and in those that tell the requests apart. So the right one has the fewest differences, or there is a tie.
type sweep struct {
	// rest are the chains that are still to come.
	rest []*chain
	// fits reports whether its second chain can continue its first.
	fits       func(earlier, later *chain) (fit, bool)
	surrounded func(*decision.Record) bool
	// arrivals counts the chains that begin at each stage, with any object and with each object.
	arrivals map[arrival]int
}

// arrival is a mutating entry or the validating phase, and an object's hash or zero.
type arrival struct {
	stage  string
	object uint64
}

func stageOf(r *decision.Record) arrival {
	if r.Phase == api.Validating {
		return arrival{}
	}
	return arrival{stage: "/" + r.Entry}
}

func arrivalOf(r *decision.Record) arrival { return arrival{stageOf(r).stage, r.Link.In.Whole} }

func newSweep(chains []*chain, fits func(_, _ *chain) (fit, bool), surrounded func(*decision.Record) bool) *sweep {
	s := &sweep{rest: chains, fits: fits, surrounded: surrounded, arrivals: map[arrival]int{}}
	left := map[uint64]bool{}
	for _, c := range chains {
		*c = chain{reviews: c.reviews, doubtful: c.doubtful} // An earlier sweep may have left its notes.
		c.explained = left[c.first().Link.In.Whole]
		left[c.last().Link.Out.Whole] = true
		s.arrivals[stageOf(c.first())]++
		if c.first().Link.In.Whole != 0 {
			s.arrivals[arrivalOf(c.first())]++
		}
	}
	return s
}

// run returns the chains that are left after joining.
func (s *sweep) run() (joined []*chain) {
	for len(s.rest) > 0 {
		next := s.rest[0]
		s.rest = s.rest[1:]
		rivals := s.rivals(joined, next)
		if len(rivals) > 0 && s.settled(rivals, next) {
			slices.MinFunc(rivals, byPreference).chain.extend(next)
			continue
		}
		for _, f := range rivals {
			f.chain.doubtful, f.chain.claimed, next.doubtful = true, true, true
		}
		joined = append(joined, next)
	}
	return joined
}

// rivals returns the chains that next may continue, less those that another explains better.
func (s *sweep) rivals(earlier []*chain, next *chain) []fit {
	var exact, loose []fit
	for _, c := range earlier {
		switch f, ok := s.fits(c, next); {
		case ok && f.differences == 0:
			exact = append(exact, f)
		case ok && (!c.claimed || f.gap <= maxLooseGap): // An old doubt must not spread to all later requests.
			loose = append(loose, f)
		}
	}
	// If more requests arrive with this object than set out like the one that left it, a webhook has made some equal.
	if len(exact) > 0 && s.arrivals[arrivalOf(next.first())] <= s.arrivals[arrivalOf(exact[0].chain.first())] {
		return exact
	}
	loose = slices.DeleteFunc(loose, func(f fit) bool { return s.heirOf(f.chain) == 0 })
	if len(exact) > 0 || len(loose) == 0 {
		return append(exact, loose...)
	}
	fewest := slices.MinFunc(loose, byDifferences).differences
	return slices.DeleteFunc(loose, func(f fit) bool { return f.differences != fewest && f.differences&fewest == fewest })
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
	for i := 0; i < len(s.rest) && c.heir.differences > 0 && c.last().Link.Out.Whole != 0; i++ {
		f, ok := s.fits(c, s.rest[i])
		possible := ok && (f.differences == 0 || !f.unproven && !s.rest[i].explained)
		if count := bits.OnesCount32(f.differences); possible && count < c.heir.differences {
			c.heir = heir{differences: count, remaining: len(s.rest) - i}
		}
	}
	return c.heir.differences
}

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
	left := next.last().Link.Out.Whole
	return left != 0 && !next.validating() && slices.ContainsFunc(c.reviews, func(r *decision.Record) bool {
		return !r.Link.Reinvocable && s.arrivals[arrival{stageOf(r).stage, left}] > 0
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

func byDifferences(a, b fit) int {
	return cmp.Compare(bits.OnesCount32(a.differences), bits.OnesCount32(b.differences))
}

// byPreference chooses among identical requests: the one that has come furthest, and then the nearest in the past.
func byPreference(a, b fit) int {
	distance := func(f fit) int64 {
		if f.gap < 0 {
			return int64(maxGap - f.gap)
		}
		return int64(f.gap)
	}
	return cmp.Or(
		byDifferences(a, b),
		cmp.Compare(len(b.chain.reviews), len(a.chain.reviews)),
		cmp.Compare(distance(a), distance(b)),
	)
}
