package story

import (
	"cmp"
	"slices"
	"time"

	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
)

// Join sorts reviews into stories, in no order. Each review is in exactly one story. Identical requests at the same
// moment may be paired either way. Where different requests would fit, each part is a story that is Incomplete.
//
// The function surrounded reports whether all reviews near one are among those given. If not, the one that truly
// continues it may be missing, so it is joined only to a review that got exactly the object that it left.
//
// Join sets the Round of the records, and the overwrites of their calls.
func Join(records []*decision.Record, surrounded func(*decision.Record) bool) []*Story {
	// The key is only a hash, which a client could match on purpose.
	type request struct {
		key, apart      uint64
		namespace, user string
	}
	alike := map[request][]*decision.Record{}
	for _, r := range records {
		id := request{r.Link.Key, r.Link.Apart, r.Namespace, r.User}
		alike[id] = append(alike[id], r)
	}
	var stories []*Story
	for id, group := range alike {
		for _, c := range joinAlike(group, surrounded) {
			s := tell(c.reviews)
			s.doubtful = c.doubtful || id.apart != 0
			s.Incomplete = s.doubtful || slices.ContainsFunc(c.reviews, not(surrounded))
			stories = append(stories, s)
		}
	}
	return stories
}

// joinAlike joins reviews that have the same key. First it gathers the validating reviews of each request.
func joinAlike(records []*decision.Record, surrounded func(*decision.Record) bool) []*chain {
	var mutating, validating []*chain
	bits := map[[2]string]uint64{}
	for _, r := range records {
		c := &chain{reviews: []*decision.Record{r}, left: r.Link.Out.Whole}
		c.ended = r.Phase == api.Validating || r.Code != 0
		if entry := [2]string{string(r.Phase), r.Entry}; !r.Link.Reinvocable {
			c.passed = cmp.Or(bits[entry], 1<<len(bits)) // Entries past the 64th get no bit.
			bits[entry] = c.passed
		}
		if r.Phase == api.Validating {
			validating = append(validating, c)
		} else {
			mutating = append(mutating, c)
		}
	}
	slices.SortFunc(validating, byTime)
	chains := slices.Concat(mutating, newSweep(validating, (*chain).beside, surrounded).run())

	// Without a second round the order of the entries is that of the reviews, whatever the clocks say.
	if slices.ContainsFunc(records, func(r *decision.Record) bool { return r.Link.Reinvocable }) {
		slices.SortFunc(chains, byTime)
	} else {
		slices.SortFunc(chains, byEntry)
	}
	return newSweep(chains, (*chain).before, surrounded).run()
}

// byTime holds validating reviews back a little, so that no clock puts them before their request's mutating ones.
func byTime(a, b *chain) int {
	due := func(c *chain) time.Time {
		if c.validating() {
			return c.first().Time.Add(maxSkew)
		}
		return c.first().Time
	}
	return cmp.Or(due(a).Compare(due(b)), cmp.Compare(a.first().ID, b.first().ID))
}

func byEntry(a, b *chain) int {
	x, y := a.first(), b.first()
	if a.validating() || b.validating() {
		return cmp.Or(cmp.Compare(x.Phase, y.Phase), byTime(a, b)) // "Mutating" sorts before "Validating".
	}
	return cmp.Or(cmp.Compare(x.Link.Position, y.Link.Position), byTime(a, b))
}

func not[T any](holds func(T) bool) func(T) bool { return func(value T) bool { return !holds(value) } }

// tell sums up the reviews of one API request.
func tell(reviews []*decision.Record) *Story {
	first, last := reviews[0], reviews[len(reviews)-1]
	s := &Story{
		ID: first.ID, Time: first.Time, TraceID: first.TraceID, Operation: first.Operation, Kind: first.Kind,
		Resource: first.Resource, Namespace: first.Namespace, Name: last.Name, Owner: cmp.Or(last.Owner, first.Owner),
		User: first.User, DryRun: first.DryRun, Result: decision.ResultAllowed, Reviews: reviews,
	}
	var end time.Time
	var calls []*decision.Call
	for _, r := range reviews {
		if r.Time.Before(s.Time) {
			s.Time = r.Time
		}
		end = later(end, r.Time.Add(r.Duration))
		if slices.Index(results, r.Result) > slices.Index(results, s.Result) {
			s.Result, s.Code = r.Result, r.Code
		}
		s.Slow = s.Slow || r.Duration >= decision.Slow
		calls = append(calls, r.Calls...)
	}
	s.Duration = end.Sub(s.Time)
	decision.FindOverwrites(calls)
	return s
}

// results are all that a review can have. A story has the last of these that any of its reviews has.
var results = []decision.Result{
	decision.ResultAllowed, decision.ResultChanged, decision.ResultFailed, decision.ResultDenied,
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
