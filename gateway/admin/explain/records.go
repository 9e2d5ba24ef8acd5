package explain

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/gateway/observe/story"
)

const (
	// clockSkew is how far the replicas' clocks may differ.
	clockSkew = 2 * time.Second
	// A review is stored just after it is answered, and a Shadow call can end later still. So an account that
	// lacks a call is made again after lookAgain, and one with a call under way until shadowPatience has passed.
	lookAgain      = 100 * time.Millisecond
	shadowPatience = 5 * time.Second
	// maxPages bounds one search, for a user who sends many other dry runs meanwhile.
	maxPages = 4
	// maxInquiryAge bounds how far back a caller can have the records searched.
	maxInquiryAge = 10 * time.Minute
)

// Accounts answers an inquiry of the user.
func (w *Witness) Accounts(ctx context.Context, inquiry Inquiry) (*Report, error) {
	if len(inquiry.DryRuns) == 0 {
		mark, err := w.mark(ctx)
		return &Report{Mark: mark}, err
	}
	matchers := w.matchers(ctx, inquiry.DryRuns)
	if !slices.ContainsFunc(matchers, func(m *matcher) bool { return m.forbidden == nil }) {
		report := new(Report)
		for i, run := range inquiry.DryRuns {
			report.Accounts = append(report.Accounts, matchers[i].account(run, nil, nil))
		}
		return report, nil
	}
	if oldest := time.Now().Add(-maxInquiryAge); inquiry.After.Since.Before(oldest) {
		inquiry.After.Since = oldest
	}
	deadline := time.Now().Add(shadowPatience)
	for first := true; ; first = false {
		stories, silent, err := w.stories(ctx, inquiry.After)
		if err != nil {
			return nil, err
		}
		report := new(Report)
		waits := false
		for i, run := range inquiry.DryRuns {
			found := storyOf(i, inquiry.DryRuns, stories)
			report.Accounts = append(report.Accounts, matchers[i].account(run, found, silent))
			waits = waits || first && len(silent) == 0 && matchers[i].misses(found) || isRunning(found)
		}
		if !waits || time.Now().After(deadline) {
			return report, nil
		}
		select {
		case <-ctx.Done():
			return report, nil
		case <-time.After(lookAgain):
		}
	}
}

func (w *Witness) mark(ctx context.Context) (Mark, error) {
	mark := Mark{Since: time.Now().Add(-clockSkew)}
	stories, _, err := w.stories(ctx, mark)
	for _, s := range stories {
		for _, review := range s.Reviews {
			mark.Seen = append(mark.Seen, review.ID)
		}
	}
	return mark, err
}

// stories gives the user's dry runs after a mark, oldest first, and the replicas that did not answer.
func (w *Witness) stories(ctx context.Context, after Mark) (all []*story.Story, silent []string, err error) {
	seen := sets.New(after.Seen...)
	failed := sets.New[string]()
	query := story.Query{User: w.User, DryRun: new(true), Since: story.At(after.Since), Limit: story.MaxLimit}
	for range maxPages {
		list, err := w.Find(ctx, query)
		if err != nil {
			return nil, nil, err
		}
		for _, s := range list.Items {
			later := *s
			later.Reviews = slices.DeleteFunc(slices.Clone(s.Reviews), func(r *decision.Record) bool {
				return seen.Has(r.ID)
			})
			if s.User == w.User && len(later.Reviews) > 0 {
				all = append(all, &later)
			}
		}
		for _, replica := range list.Replicas {
			if replica.Error != "" {
				failed.Insert(replica.Name)
			}
		}
		if list.Continue == "" {
			slices.Reverse(all)
			return all, sets.List(failed), nil
		}
		query.Continue = list.Continue
	}
	return nil, nil, apierrors.NewRequestEntityTooLargeError(
		fmt.Sprintf("you have sent more than %d dry runs meanwhile", maxPages*story.MaxLimit))
}

// storyOf gives the story of one of the dry runs, or nil. Those for the same object are paired with its stories
// in order. If there are too few stories, it is not known whose they are, and none is used.
func storyOf(index int, runs []DryRun, stories []*story.Story) *story.Story {
	run := runs[index]
	own := slices.DeleteFunc(slices.Clone(stories), func(s *story.Story) bool { return !run.tells(s) })
	count := func(runs []DryRun) (n int) {
		for _, other := range runs {
			if other.Operation == run.Operation && other.Resource == run.Resource &&
				other.Namespace == run.Namespace && other.Name == run.Name {
				n++
			}
		}
		return n
	}
	if len(own) < count(runs) {
		return nil
	}
	if count(runs) == 1 && !slices.ContainsFunc(own, func(s *story.Story) bool { return !s.Incomplete }) {
		return together(own)
	}
	return own[len(own)-count(runs[index:])]
}

// together makes one story of the parts that a search could not be sure of, as when a replica is silent.
func together(parts []*story.Story) *story.Story {
	whole := *parts[len(parts)-1]
	whole.Reviews = nil
	for _, part := range parts {
		whole.Reviews = append(whole.Reviews, part.Reviews...)
	}
	return &whole
}

// tells reports whether a story is about the same object and operation. It may have another version of the kind.
func (r DryRun) tells(s *story.Story) bool {
	prefix, generated := strings.CutSuffix(r.Name, "*")
	sameName := s.Name == r.Name || generated && strings.HasPrefix(s.Name, prefix)
	sameNamespace := s.Namespace == r.Namespace || r.Resource == "namespaces"
	return sameName && sameNamespace && s.Resource == r.Resource && s.Operation == string(r.Operation)
}

func isRunning(s *story.Story) bool {
	return s != nil && slices.ContainsFunc(s.Reviews, (*decision.Record).HasRunningCall)
}
