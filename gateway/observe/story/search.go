package story

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"time"

	"github.com/usher-gateway/usher/gateway/observe/decision"
)

// search is a query as replicas pass it to each other.
type search struct {
	query Query
	// since and until are the query's, in Unix nanoseconds.
	since, until int64
	// id is that of the only lead, and notable admits only those above decision.Plain. Both are optional.
	id      uint64
	notable bool

	// before is the cursor. Stories are paged by their first leads, so that each is on exactly one page.
	before decision.Entry
	// leads is how many each replica is asked for.
	leads int
}

func newSearch(query Query, now time.Time) (*search, error) {
	if err := query.Validate(); err != nil {
		return nil, err
	}
	s := &search{query: query, until: math.MaxInt64, notable: query.Slow || query.onlyRefusals()}
	s.before, _ = parseCursor(query.Continue)
	if since, _ := query.Since.Time(now); query.Since != "" {
		s.since = unixNanos(since)
	}
	if until, _ := query.Until.Time(now); query.Until != "" {
		s.until = unixNanos(until)
	}
	return s, nil
}

// unixNanos takes any time, also one that Unix nanoseconds cannot hold.
func unixNanos(t time.Time) int64 { return int64(t.Sub(time.Unix(0, 0))) }

// covers applies the filters that need no more than a record's entry.
func (s *search) covers(e decision.Entry) bool {
	inTime := s.since <= e.Time && e.Time <= s.until
	return inTime && (s.id == 0 || s.id == e.ID) && (!s.notable || e.Rank != decision.Plain)
}

func (s *search) values() url.Values {
	query := s.query
	query.Since = At(time.Unix(0, s.since).UTC())
	query.Until = At(time.Unix(0, s.until).UTC())
	query.Continue = formatCursor(s.before)
	values := query.Values()
	values.Set("id", strconv.FormatUint(s.id, 10))
	values.Set("notable", strconv.FormatBool(s.notable))
	values.Set("leads", strconv.Itoa(s.leads))
	return values
}

// parseSearch is the reverse of values.
func parseSearch(values url.Values) (*search, error) {
	query, err := ParseQuery(values)
	if err != nil {
		return nil, err
	}
	s, err := newSearch(query, time.Now())
	if err != nil {
		return nil, err
	}
	s.notable = values.Get("notable") == "true"
	s.id, err = strconv.ParseUint(values.Get("id"), 10, 64)
	leads, leadsErr := strconv.Atoi(values.Get("leads"))
	s.leads = min(max(leads, 1), maxLeads)
	return s, cmp.Or(err, leadsErr)
}

func formatCursor(e decision.Entry) string { return fmt.Sprintf("%x-%x", e.Time, e.ID) }

// parseCursor gives the end of time for the empty cursor.
func parseCursor(text string) (e decision.Entry, err error) {
	if text == "" {
		return decision.Entry{Time: math.MaxInt64}, nil
	}
	if _, err := fmt.Sscanf(text, "%x-%x", &e.Time, &e.ID); err != nil {
		return e, errors.New("continue must be the one that the page before has given")
	}
	return e, nil
}
