package story

import (
	"cmp"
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
		c.claimed, c.heir = false, heir{} // An earlier sweep may have left these.
		c.explained = left[c.first().Link.In.Whole]
		left[c.left] = true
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
	arrived := arrivalOf(next.first())
	exact := s.fitting(earlier, next, func(c *chain) bool { return c.left == arrived.object && c.left != 0 })
	// If more requests arrive with this object than set out like the one that left it, a webhook has made some equal.
	if len(exact) > 0 && s.arrivals[arrived] <= s.arrivals[arrivalOf(exact[0].chain.first())] {
		return exact
	}
	loose := s.fitting(earlier, next, func(c *chain) bool { return c.left != arrived.object || c.left == 0 })
	loose = slices.DeleteFunc(loose, func(f fit) bool {
		stale := f.chain.claimed && f.gap > maxLooseGap // An old doubt must not spread to all later requests.
		return f.differences != 0 && (stale || s.heirOf(f.chain) == 0)
	})
	if len(exact) > 0 || len(loose) == 0 {
		return append(exact, loose...)
	}
	fewest := slices.MinFunc(loose, byDifferences).differences
	worse := func(f fit) bool { return f.differences != fewest && f.differences&fewest == fewest }
	return slices.DeleteFunc(loose, worse)
}

// fitting returns the chains that are wanted, and that next can continue.
func (s *sweep) fitting(earlier []*chain, next *chain, wanted func(*chain) bool) (found []fit) {
	for _, c := range earlier {
		if c.passed&next.passed != 0 || !wanted(c) {
			continue
		}
		if f, ok := s.fits(c, next); ok {
			found = append(found, f)
		}
	}
	return found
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
