package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/usher-gateway/usher/gateway/observe/story"
	"github.com/usher-gateway/usher/plugins/client"
)

const (
	// watchInterval is the time between two searches. A request is shown once it has had no review for as long.
	watchInterval = 500 * time.Millisecond
	// A review is kept when it has ended, under the time at which it arrived. So each search looks back a little,
	// and a second one looks back further for slow reviews.
	quickOverlap = 3 * time.Second
	slowOverlap  = 35 * time.Second
	// maxWatched is the most requests that one search shows.
	maxWatched = 2000
)

// A watch shows each request once, and again if it gets more reviews.
type watch struct {
	cmd     *cobra.Command
	options *decisionsOptions
	// began is by the gateway's clock. Of the requests that were over by then, only the first list's are shown.
	began time.Time
	// shown has the time of each recent review that has been shown.
	shown  map[uint64]time.Time
	headed bool
}

// follow shows a list, and then new requests until the command is interrupted.
func (o *decisionsOptions) follow(cmd *cobra.Command, gateway *client.Client, last story.List) error {
	w := &watch{cmd: cmd, options: o, began: last.Now, shown: map[uint64]time.Time{}}
	err := w.show(last.Items, last.Now)
	for ctx := cmd.Context(); err == nil; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(watchInterval):
		}
		last, err = w.next(ctx, gateway, last)
	}
	if errors.Is(cmd.Context().Err(), context.Canceled) {
		return nil
	}
	return err
}

// next shows what has happened since the last list, and returns a new one.
func (w *watch) next(ctx context.Context, gateway *client.Client, last story.List) (story.List, error) {
	query := w.options.query
	query.Limit = maxWatched
	query.Since = story.At(last.Now.Add(-quickOverlap))
	list, err := fetchStories(ctx, gateway, query)
	if err != nil {
		return list, err
	}
	query.Slow = true
	query.Since = story.At(last.Now.Add(-slowOverlap))
	slow, err := fetchStories(ctx, gateway, query)
	if err != nil {
		return list, err
	}
	if !slices.Equal(list.Replicas, last.Replicas) {
		warnOfReplicas(w.cmd, list)
	}
	if list.Continue != "" {
		warn(w.cmd, "there are too many requests to show them all; use a filter")
	}
	maps.DeleteFunc(w.shown, func(_ uint64, t time.Time) bool { return list.Now.Sub(t) > 2*slowOverlap })
	return list, w.show(slices.DeleteFunc(append(list.Items, slow.Items...), func(s *story.Story) bool {
		return s.Time.Add(s.Duration + watchInterval).Before(w.began)
	}), list.Now)
}

func (w *watch) show(stories []*story.Story, now time.Time) error {
	var fresh []*story.Story
	for _, s := range stories {
		if now.Sub(s.Time.Add(s.Duration)) < watchInterval {
			continue
		}
		known := len(w.shown)
		for _, review := range s.Reviews {
			w.shown[review.ID] = review.Time
		}
		if len(w.shown) > known {
			fresh = append(fresh, s)
		}
	}
	o, out := w.options, w.cmd.OutOrStdout()
	if o.output == "" {
		o.printText(out, fresh, !w.headed)
		w.headed = w.headed || len(fresh) > 0
		return nil
	}
	for _, s := range slices.Backward(fresh) {
		if err := o.output.print(out, s, nil); err != nil {
			return err
		}
	}
	return nil
}
