package story

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/usher-gateway/usher/gateway/observe/decision"
)

// PeerPath is where a replica answers the questions of another. It is followed by the question.
const PeerPath = "/v1/replica/stories/"

// A search asks each replica for its newest leads, and then for its reviews near the leads of all replicas. So what
// a replica sends is bounded, however much it has.
const (
	askLeads   = "leads"
	askReviews = "reviews"
	askFigures = "figures"

	// maxLeads keeps the URL that names them to about 20 kB.
	maxLeads = 1000
	// maxReviews and maxReviewBytes bound one answer.
	maxReviews     = 2500
	maxReviewBytes = 4 << 20
)

// report is a replica's answer to any question.
type report struct {
	Format int `json:"format"`
	// Asked and Answered are by the replica's own clock.
	Asked    time.Time `json:"asked"`
	Answered time.Time `json:"answered"`
	Reach    Reach     `json:"reach"`

	Leads   []decision.Entry `json:"leads,omitempty"`
	Reviews []byte           `json:"reviews,omitempty"`
	// Radius is given for each key of which reviews were left out. None of those is nearer to a lead.
	Radius  map[uint64]time.Duration `json:"radius,omitempty"`
	Tallies map[string]*tally        `json:"tallies,omitempty"`

	replica string
}

// Answer gives what is to be sent as JSON to a replica that has asked a question. It holds links, so nobody else may
// get it. An error means that the question is not valid.
func (f *Finder) Answer(question string, values url.Values) (any, error) {
	return f.report(question, values)
}

func (f *Finder) report(question string, values url.Values) (r *report, err error) {
	r = &report{Format: decision.Format, Asked: time.Now(), replica: f.name}
	r.Reach.All, r.Reach.Notable = f.store.Reach()
	if f.Departed != nil {
		lost := f.Departed()
		r.Reach = Reach{All: later(r.Reach.All, lost), Notable: later(r.Reach.Notable, lost)}
	}
	switch question {
	case askLeads:
		r.Leads, err = f.leads(values)
	case askReviews:
		r.Reviews, r.Radius, err = f.reviews(values)
	case askFigures:
		r.Tallies = f.tally(values.Get("namespace"))
	default:
		err = fmt.Errorf("there is no question %.64q", question)
	}
	r.Answered = time.Now()
	return r, err
}

func (f *Finder) leads(values url.Values) ([]decision.Entry, error) {
	s, err := parseSearch(values)
	if err != nil {
		return nil, err
	}
	var leads []decision.Entry
	record := new(decision.Record)
	for _, stored := range f.store.Newest(s.leads, func(stored decision.Stored) bool {
		if !s.covers(stored.Entry) || stored.Compare(s.before) >= 0 {
			return false
		}
		stored.ReadInto(record)
		return s.query.leads(record)
	}) {
		leads = append(leads, stored.Entry)
	}
	return leads, nil
}

// reviews returns those that have the key of a lead and are near it in time. If there are too many, the nearest win.
func (f *Finder) reviews(values url.Values) ([]byte, map[uint64]time.Duration, error) {
	leads, err := decodeLeads(values.Get("near"))
	if err != nil {
		return nil, nil, err
	}
	type neighbour struct {
		stored   decision.Stored
		distance time.Duration
	}
	var near []neighbour
	for stored := range f.store.All() {
		if times, found := leads[stored.Key]; found && distance(times, stored.Time) <= maxGap {
			near = append(near, neighbour{stored, distance(times, stored.Time)})
		}
	}
	slices.SortFunc(near, func(a, b neighbour) int { return cmp.Compare(a.distance, b.distance) })
	var chosen []decision.Stored
	radius := map[uint64]time.Duration{}
	size := 0
	for _, n := range near {
		if len(chosen) < maxReviews && size < maxReviewBytes {
			chosen = append(chosen, n.stored)
			size += n.stored.Size
		} else if _, known := radius[n.stored.Key]; !known {
			radius[n.stored.Key] = n.distance
		}
	}
	namespace := values.Get("namespace")
	records := slices.DeleteFunc(f.store.Read(chosen), func(r *decision.Record) bool {
		return namespace != "" && r.Namespace != namespace
	})
	return decision.Encode(records), radius, nil
}

// distance returns how far a time is from the nearest of some sorted ones.
func distance(times []int64, t int64) time.Duration {
	i, _ := slices.BinarySearch(times, t)
	before, after := times[max(i-1, 0)], times[min(i, len(times)-1)]
	return min(time.Duration(t-before).Abs(), time.Duration(after-t).Abs())
}

// encodeLeads gives the key and the time of each lead.
func encodeLeads(leads []decision.Entry) string {
	numbers := make([]uint64, 0, 2*len(leads))
	for _, lead := range leads {
		numbers = append(numbers, lead.Key, uint64(lead.Time)) //nolint:gosec // decodeLeads converts it back.
	}
	data, _ := binary.Append(nil, binary.LittleEndian, numbers) // Numbers always encode.
	return base64.RawURLEncoding.EncodeToString(data)
}

// decodeLeads gives the sorted times for each key.
func decodeLeads(text string) (map[uint64][]int64, error) {
	const size = 16
	data, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(data)%size != 0 {
		return nil, errors.New("the leads are not valid")
	}
	leads := map[uint64][]int64{}
	for lead := range slices.Chunk(data, size) {
		key, t := binary.LittleEndian.Uint64(lead), binary.LittleEndian.Uint64(lead[8:])
		leads[key] = append(leads[key], int64(t)) //nolint:gosec // It was an int64.
	}
	for _, times := range leads {
		slices.Sort(times)
	}
	return leads, nil
}
