package story

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"time"

	"github.com/usher-gateway/usher/gateway/observe/decision"
)

const (
	// maxSearches run at once, since each can hold tens of megabytes of decoded records. Others wait.
	maxSearches = 4
	// maxPasses is how often a search asks for more leads to fill its page.
	maxPasses = 5
	// minRadius is how far around a lead all reviews must be known, to be sure which of them belong to it.
	minRadius = time.Second
)

// Finder searches the records of all replicas. It is safe for concurrent use.
type Finder struct {
	// Departed says when a replica was last lost, with its records. It may be nil. Set it before the first search.
	Departed func() time.Time

	store    *decision.Store
	name     string
	ask      Ask
	searches chan struct{}
}

// NewFinder returns the finder of the replica with this store and name.
func NewFinder(store *decision.Store, name string, ask Ask) *Finder {
	return &Finder{store: store, name: name, ask: ask, searches: make(chan struct{}, maxSearches)}
}

// begin waits until a search may run. Unless it fails, the caller must call end.
func (f *Finder) begin(ctx context.Context) (*survey, error) {
	select {
	case f.searches <- struct{}{}:
		return &survey{finder: f, clocks: map[string]clock{}, failed: map[string]error{}}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (f *Finder) end() { <-f.searches }

// Find returns a page of the stories that match a query.
func (f *Finder) Find(ctx context.Context, query Query) (List, error) {
	s, err := newSearch(query, time.Now())
	if err != nil {
		return List{}, err
	}
	return f.list(ctx, s, cmp.Or(query.Limit, DefaultLimit))
}

// Get returns a list with the story that has a review with this id, or with none. The namespace is optional.
func (f *Finder) Get(ctx context.Context, id uint64, namespace string) (List, error) {
	s, err := newSearch(Query{Namespace: namespace}, time.Now())
	if err != nil {
		return List{}, err
	}
	s.id = cmp.Or(id, ^uint64(0)) // No record has either.
	return f.list(ctx, s, 1)
}

// Reviews returns this replica's own newest records that are wanted.
func (f *Finder) Reviews(limit int, wanted func(*decision.Record) bool) []*decision.Record {
	f.searches <- struct{}{}
	defer f.end()
	scratch := new(decision.Record)
	records := f.store.Read(f.store.Newest(limit, func(stored decision.Stored) bool {
		stored.ReadInto(scratch)
		return wanted(scratch)
	}))
	for _, r := range records {
		r.Replica = f.name
	}
	return records
}

func (f *Finder) list(ctx context.Context, s *search, limit int) (List, error) {
	v, err := f.begin(ctx)
	if err != nil {
		return List{}, err
	}
	defer f.end()

	list := List{Items: []*Story{}, Now: time.Now()}
	s.leads = min(4*limit, maxLeads)
	more := true
	for pass := 0; pass < maxPasses && more && len(list.Items) < limit; pass++ {
		var stories []*Story
		stories, more, err = v.next(ctx, s, limit-len(list.Items))
		if err != nil {
			return List{}, err
		}
		list.Items = append(list.Items, stories...)
		s.leads = min(8*s.leads, maxLeads)
	}
	slices.SortStableFunc(list.Items, func(a, b *Story) int { return b.Time.Compare(a.Time) })
	if more {
		list.Continue = formatCursor(s.before)
	}
	list.Reach = v.reach
	list.Replicas = v.replicas()
	return list, nil
}

// next returns up to limit stories from before the search's cursor, and moves that past them.
func (s *survey) next(ctx context.Context, search *search, limit int) (stories []*Story, more bool, err error) {
	leads, more, err := s.leads(ctx, search)
	if err != nil || len(leads) == 0 {
		return nil, false, err
	}
	near, err := s.stories(ctx, leads, search.query.Namespace)
	if err != nil {
		return nil, false, err
	}
	byFirstLead := map[uint64]*Story{}
	for _, story := range near {
		if first, found := s.firstLead(search, story); found && search.query.matches(story) {
			byFirstLead[first.ID] = story
		}
	}
	for _, lead := range leads {
		if len(stories) == limit {
			return stories, true, nil
		}
		if story := byFirstLead[lead.ID]; story != nil {
			stories = append(stories, story)
		}
		search.before = lead
	}
	return stories, more, nil
}

// leads returns the newest of all replicas, and whether there may be older ones.
func (s *survey) leads(ctx context.Context, search *search) (leads []decision.Entry, more bool, err error) {
	reports, err := s.ask(ctx, askLeads, search.values())
	for _, r := range reports {
		leads = append(leads, r.Leads...)
	}
	slices.SortFunc(leads, func(a, b decision.Entry) int { return b.Compare(a) })
	return leads[:min(len(leads), search.leads)], len(leads) >= search.leads, err
}

// stories joins the reviews of all replicas that are near some leads.
func (s *survey) stories(ctx context.Context, leads []decision.Entry, namespace string) ([]*Story, error) {
	reports, err := s.ask(ctx, askReviews, url.Values{"near": {encodeLeads(leads)}, "namespace": {namespace}})
	if err != nil {
		return nil, err
	}
	knownWithin := func(r *decision.Record, radius time.Duration) bool {
		return !slices.ContainsFunc(reports, func(report *report) bool {
			known, cut := report.Radius[r.Link.Key]
			return cut && known < radius
		})
	}
	stories := Join(s.records(reports), func(r *decision.Record) bool {
		return s.surrounded(r) && knownWithin(r, minRadius)
	})
	for _, story := range stories {
		story.Incomplete = story.Incomplete || !knownWithin(story.Reviews[0], story.Duration)
	}
	return stories, nil
}

func (s *survey) firstLead(search *search, story *Story) (first decision.Entry, found bool) {
	for _, r := range story.Reviews {
		entry := s.entry(r)
		if search.covers(entry) && search.query.leads(r) && (!found || entry.Compare(first) < 0) {
			first, found = entry, true
		}
	}
	return first, found
}
