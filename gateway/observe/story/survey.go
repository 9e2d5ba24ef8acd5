package story

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/usher-gateway/usher/gateway/observe/decision"
)

// peerTimeout is how long a replica has for an answer. One that misses it is not asked again in the same survey.
const peerTimeout = 900 * time.Millisecond

// Ask sends a GET to all other replicas but some, and returns when they have answered or ctx has ended.
type Ask func(ctx context.Context, pathAndQuery string, except ...string) []PeerAnswer

// PeerAnswer is one replica's body, or why there is none.
type PeerAnswer struct {
	Replica string
	Body    []byte
	Err     error
}

// A survey is all the questions of one search, and what it learns about the replicas on the way.
type survey struct {
	finder *Finder
	reach  Reach
	// clocks are those of the replicas that have answered, and failed says why others have not.
	clocks map[string]clock
	failed map[string]error
}

// clock bounds how far a replica's clock is ahead of this one's.
type clock struct{ least, most time.Duration }

// offset is zero unless the clocks are sure to differ.
func (c clock) offset() time.Duration {
	if c.least <= 0 && 0 <= c.most {
		return 0
	}
	return (c.least + c.most) / 2
}

// ask puts a question to all replicas at once, this one included, and returns the reports of those that answer.
func (s *survey) ask(ctx context.Context, question string, values url.Values) ([]*report, error) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	others := make(chan []*report, 1)
	go func() { others <- s.askPeers(ctx, PeerPath+question+"?"+values.Encode()) }()
	own, err := s.finder.report(question, values)
	reports := append(<-others, own)
	s.clocks[own.replica] = clock{}
	for _, r := range reports {
		behind := -s.clocks[r.replica].offset()
		s.reach.All = later(s.reach.All, r.Reach.All.Add(behind))
		s.reach.Notable = later(s.reach.Notable, r.Reach.Notable.Add(behind))
	}
	return reports, err
}

func (s *survey) askPeers(ctx context.Context, pathAndQuery string) (reports []*report) {
	asked := time.Now()
	answers := s.finder.ask(ctx, pathAndQuery, slices.Collect(maps.Keys(s.failed))...)
	answered := time.Now()
	for _, answer := range answers {
		r, err := decodeReport(answer)
		if err != nil {
			s.failed[answer.Replica] = err
			continue
		}
		c := clock{least: r.Answered.Sub(answered), most: r.Asked.Sub(asked)}
		if before, known := s.clocks[r.replica]; known {
			c = clock{least: max(c.least, before.least), most: min(c.most, before.most)}
		}
		s.clocks[r.replica] = c
		reports = append(reports, r)
	}
	return reports
}

func decodeReport(answer PeerAnswer) (*report, error) {
	r := &report{replica: answer.Replica}
	switch {
	case errors.Is(answer.Err, context.DeadlineExceeded):
		return nil, fmt.Errorf("it did not answer within %v", peerTimeout)
	case answer.Err != nil:
		return nil, answer.Err
	case json.Unmarshal(answer.Body, r) != nil || r.Format != decision.Format:
		return nil, errors.New("it runs another version of usher")
	}
	return r, nil
}

// records decodes the reviews in reports, and puts their times on this replica's clock.
func (s *survey) records(reports []*report) (all []*decision.Record) {
	for _, r := range reports {
		records, err := decision.Decode(r.Reviews)
		if err != nil {
			s.failed[r.replica] = err
		}
		for _, record := range records {
			record.Replica = r.replica
			record.Time = record.Time.Add(-s.clocks[r.replica].offset())
		}
		all = append(all, records...)
	}
	return all
}

// entry returns what the store of a review's own replica knows about it.
func (s *survey) entry(r *decision.Record) decision.Entry {
	own := r.Time.Add(s.clocks[r.Replica].offset())
	return decision.Entry{ID: r.ID, Key: r.Link.Key, Time: own.UnixNano(), Rank: r.Rank()}
}

// surrounded reports whether all replicas have answered, and have kept the other reviews of a review's request.
func (s *survey) surrounded(r *decision.Record) bool {
	return len(s.failed) == 0 && (!r.Time.Before(s.reach.All) || r.Link.Kept && !r.Time.Before(s.reach.Notable))
}

// replicas lists all that were asked, by name.
func (s *survey) replicas() (all []Replica) {
	for name := range s.clocks {
		if s.failed[name] == nil {
			all = append(all, Replica{Name: name})
		}
	}
	for name, err := range s.failed {
		all = append(all, Replica{Name: name, Error: err.Error()})
	}
	slices.SortFunc(all, func(a, b Replica) int { return cmp.Compare(a.Name, b.Name) })
	return all
}
