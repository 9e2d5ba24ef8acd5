package main

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/usher-gateway/usher/gateway/observe/decision"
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

// A watch shows each request once, and again if it gets more reviews or a Shadow call ends.
type watch struct {
	cmd     *cobra.Command
	options *decisionsOptions
	// began is by the gateway's clock. Of the requests that were over by then, only the first list's are shown.
	began time.Time
	// shown has the time of each recent review that has been shown.
	shown map[sighting]time.Time
	// running is the time of the oldest request in the last list that had a call under way, or zero.
	running time.Time
	headed  bool
}

// sighting is a review, with or without a call under way.
type sighting struct {
	id      uint64
	running bool
}

// follow shows a list, and then new requests until the command is interrupted.
func (o *decisionsOptions) follow(cmd *cobra.Command, gateway *client.Client, last story.List) error {
	w := &watch{cmd: cmd, options: o, began: last.Now, shown: map[sighting]time.Time{}}
	if err := w.show(last.Items, last.Now); err != nil {
		return err
	}
	lost := false
	for ctx := cmd.Context(); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(watchInterval):
		}
		list, err := w.next(ctx, gateway, last)
		switch {
		case err == nil:
			last = list
			lost = false
		case ctx.Err() != nil:
		case !passes(err):
			return err
		case !lost:
			warn(cmd, "the gateway does not answer, and the watch goes on when it does: "+err.Error())
			lost = true
		}
	}
}

// passes reports whether an error may be over soon, as when a replica is replaced.
func passes(err error) bool {
	_, isTransport := errors.AsType[*url.Error](err)
	refused := apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err)
	return !refused && (isTransport || apierrors.IsTooManyRequests(err) || apierrors.IsServiceUnavailable(err))
}

// next shows what has happened since the last list, and returns a new one.
func (w *watch) next(ctx context.Context, gateway *client.Client, last story.List) (story.List, error) {
	query := w.options.query
	query.Limit = maxWatched
	since := last.Now.Add(-quickOverlap)
	if !w.running.IsZero() && w.running.Before(since) {
		since = w.running
	}
	query.Since = story.At(since)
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
	maps.DeleteFunc(w.shown, func(_ sighting, t time.Time) bool { return list.Now.Sub(t) > 2*slowOverlap })
	return list, w.show(slices.DeleteFunc(append(list.Items, slow.Items...), func(s *story.Story) bool {
		return s.Time.Add(s.Duration + watchInterval).Before(w.began)
	}), list.Now)
}

func (w *watch) show(stories []*story.Story, now time.Time) error {
	var fresh []*story.Story
	w.running = time.Time{}
	for _, s := range stories {
		running := slices.ContainsFunc(s.Reviews, (*decision.Record).HasRunningCall)
		if running && (w.running.IsZero() || s.Time.Before(w.running)) {
			w.running = s.Time
		}
		if now.Sub(s.Time.Add(s.Duration)) < watchInterval {
			continue
		}
		known := len(w.shown)
		for _, review := range s.Reviews {
			w.shown[sighting{review.ID, review.HasRunningCall()}] = review.Time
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
