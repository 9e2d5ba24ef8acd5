package story

import (
	"slices"
	"strings"
	"time"

	"github.com/usher-gateway/usher/gateway/dispatch/patch"
	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
)

const (
	// maxGap is the longest that the apiserver spends on a write.
	maxGap = 34 * time.Second
	// maxLooseGap is the longest pause after which a review is joined although its object has changed meanwhile.
	// After a longer one it may as well be from a person who has edited a manifest.
	maxLooseGap = 2 * time.Second
	// maxSkew is how far the clocks of two replicas may still be apart after they have been compared.
	maxSkew = 250 * time.Millisecond
	// lostLabel counts as one more part that differs.
	lostLabel = 1 << 31
)

// A chain is reviews that are known to belong to one API request, in their order.
type chain struct {
	reviews []*decision.Record
	// left is the hash of the object that it leaves. passed has a bit for each entry in it that is called only once.
	// Both are in the reviews too, but a sweep can pass over most chains by these alone.
	left, passed uint64
	// second says that the apiserver's second round has begun.
	second bool
	// ended says that the request has been refused, or has reached the validators.
	ended bool
	// doubtful says that it may belong together with another chain.
	doubtful bool
	// claimed says that a later chain may have continued it after its last review.
	claimed bool
	// explained says that an earlier review has left the very object that it begins with.
	explained bool
	heir      heir
}

// A fit says how well one chain continues another.
type fit struct {
	chain *chain
	// differences has a bit for each part of the object that was changed between them, by somebody other than usher.
	differences uint32
	// gap is the time between them. It is negative only if clocks differ.
	gap time.Duration
	// unproven says that the later chain could just as well begin a request.
	unproven bool
}

func (c *chain) first() *decision.Record { return c.reviews[0] }
func (c *chain) last() *decision.Record  { return c.reviews[len(c.reviews)-1] }

func (c *chain) validating() bool { return c.first().Phase == api.Validating }

// earlier returns the chain's last review by the same entry as another, or nil.
func (c *chain) earlier(other *decision.Record) *decision.Record {
	for _, r := range slices.Backward(c.reviews) {
		if r.Entry == other.Entry && r.Phase == other.Phase {
			return r
		}
	}
	return nil
}

// identical reports whether two chains are known to have begun with the same object.
func (c *chain) identical(other *chain) bool {
	return c.first().Link.In.Differences(&other.first().Link.In) == 0
}

// extend adds the reviews of a later chain.
func (c *chain) extend(next *chain) {
	c.second = c.second || c.earlier(next.first()) != nil
	if c.second && !next.validating() {
		next.first().Round = 2
	}
	c.reviews = append(c.reviews, next.reviews...)
	c.doubtful = c.doubtful || next.doubtful
	c.left = next.left
	c.passed |= next.passed
	c.ended = next.ended
	c.claimed = false
	c.heir = heir{}
}

// beside reports whether a validating review can have been sent together with this chain's.
func (c *chain) beside(next *chain) (fit, bool) {
	a, b := c.first(), next.first()
	if a.Link.Object != b.Link.Object || a.Name != b.Name || c.earlier(b) != nil || b.Time.Sub(a.Time) > maxLooseGap {
		return fit{}, false
	}
	f := fit{chain: c, gap: b.Time.Sub(a.Time)}
	if a.Link.Object != 0 {
		return f, true
	}
	// All validators get the same object, but maybe in different versions.
	f.differences = a.Link.In.Differences(&b.Link.In)
	return f, f.differences == 0 || a.Kind != b.Kind || a.Link.In.Whole == 0
}

// before reports whether the apiserver can have gone on from this chain of mutating reviews to another chain.
func (c *chain) before(next *chain) (fit, bool) {
	if c.ended {
		return fit{}, false
	}
	a, b := c.last(), next.first()
	earlier := c.earlier(b)
	if earlier != nil && !b.Link.Reinvocable {
		return fit{}, false
	}
	f := fit{chain: c, gap: b.Time.Sub(a.Time) - a.Link.Answered, differences: a.Link.Out.Differences(&b.Link.In)}
	inTime := f.gap <= maxGap && (f.gap >= 0 || f.gap >= -maxSkew && a.Replica != b.Replica)
	sameName := a.Name == b.Name || strings.HasSuffix(a.Name, "*")
	// Other webhooks add labels, and seldom take any away. But labels decide which entries a request passes, so
	// requests with different ones can leave chains that look like the halves of one.
	if a.Link.Out.Labels&^b.Link.In.Labels != 0 {
		f.differences |= lostLabel
		f.unproven = true
	}
	switch {
	case !inTime || !sameName:
		return f, false
	case next.validating():
		return f, true
	case earlier == nil && !c.second && b.Link.Position >= a.Link.Position:
		return f, true
	case earlier == nil && c.doubtful && b.Link.Reinvocable:
		f.unproven = true // Its first call may be in the part of the request that the chain lacks.
		return f, f.differences&lostLabel == 0
	case earlier == nil:
		swapped := a.Replica != b.Replica && f.gap < maxSkew // by the clocks
		return f, !c.second && swapped && f.differences == 0
	case earlier.Round == 2 || f.unproven:
		return f, false
	}
	return c.again(f, earlier, b)
}

// again is the part of before for an entry that the chain has passed. The apiserver calls that a second time only if
// the object has changed since. But the first review of the client's next request looks much the same.
func (c *chain) again(f fit, earlier, next *decision.Record) (fit, bool) {
	origin, left, got := &c.first().Link.In, &c.last().Link.Out, &next.Link.In
	if got.Whole == 0 {
		since := c.reviews[slices.Index(c.reviews, earlier)+1:]
		changed := func(r *decision.Record) bool { return r.Result == decision.ResultChanged }
		return f, slices.ContainsFunc(since, changed)
	}
	if got.Whole == earlier.Link.Out.Whole {
		return f, false
	}
	if f.differences == 0 {
		return f, true
	}
	kept, undone := traces(origin, left, got)
	due := left.Whole != earlier.Link.Out.Whole
	grew := got.Leaves > left.Leaves
	proven := kept && (due || grew) || due && grew && left.Leaves > origin.Leaves
	f.unproven = !proven || c.claimed
	return f, !undone && (kept || got.Leaves > origin.Leaves)
}

// traces reports whether an object has any of the changes that led from origin to left, and whether it lacks any.
func traces(origin, left, object *patch.Outline) (kept, undone bool) {
	changed := origin.Differences(left)
	kept = left.Labels&^origin.Labels != 0
	for part := range object.Parts {
		if changed&(1<<part) != 0 {
			kept = kept || object.Parts[part] == left.Parts[part]
			undone = undone || object.Parts[part] == origin.Parts[part]
		}
	}
	return kept, undone
}
