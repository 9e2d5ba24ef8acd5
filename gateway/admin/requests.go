package admin

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/gorilla/mux"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/gateway/observe/story"
)

func (s *server) listRequests(r *request) (int, any, error) {
	if err := r.may("get", "decisions", ""); err != nil {
		return 0, nil, err
	}
	query, err := story.ParseQuery(r.http.URL.Query())
	if err != nil {
		return 0, nil, apierrors.NewBadRequest(err.Error())
	}
	list, err := s.findStories(r.http.Context(), query)
	return http.StatusOK, list, err
}

// findStories searches the records of all replicas. It checks no right.
func (s *server) findStories(_ context.Context, query story.Query) (story.List, error) {
	now := time.Now()
	since, err := query.Since.Time(now)
	list := story.List{Items: []*story.Story{}, Now: now, Replicas: []story.Replica{{Name: s.config.Replica().Name}}}
	for _, record := range s.config.Decisions.Recent() {
		list.Reach = story.Reach{All: record.Time, Notable: record.Time}
		wanted := matches(record, query.Values()) && !record.Time.Before(since)
		if wanted && len(list.Items) < cmp.Or(query.Limit, story.DefaultLimit) {
			list.Items = append(list.Items, storyOf(record))
		}
	}
	return list, err
}

func (s *server) getRequest(r *request) (int, any, error) {
	if err := r.may("get", "decisions", ""); err != nil {
		return 0, nil, err
	}
	id, _ := strconv.ParseUint(mux.Vars(r.http)["id"], 10, 64)
	if record, found := s.config.Decisions.Get(id); found {
		return http.StatusOK, storyOf(record), nil
	}
	return 0, nil, failure(http.StatusNotFound, metav1.StatusReasonNotFound, "no replica has kept such a request")
}

func storyOf(r *decision.Record) *story.Story {
	return &story.Story{
		ID: r.ID, Time: r.Time, Duration: r.Duration, TraceID: r.TraceID, Operation: r.Operation, Kind: r.Kind,
		Resource: r.Resource, Namespace: r.Namespace, Name: r.Name, User: r.User, DryRun: r.DryRun, Result: r.Result,
		Code: r.Code, Reviews: []*decision.Record{r},
	}
}
