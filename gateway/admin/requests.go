package admin

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/gorilla/mux"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/gateway/observe/story"
)

func (s *server) listRequests(r *request) (int, any, error) {
	namespace, err := r.mayReadDecisions()
	if err != nil {
		return 0, nil, err
	}
	query, err := story.ParseQuery(r.http.URL.Query())
	if err != nil {
		return 0, nil, apierrors.NewBadRequest(err.Error())
	}
	query.Namespace = namespace
	list, err := s.config.Stories.Find(r.http.Context(), query)
	return http.StatusOK, list, err
}

func (s *server) getRequest(r *request) (int, any, error) {
	found, _, err := s.storyInPath(r)
	return http.StatusOK, found, err
}

// storyInPath returns the id in a request's path, and the story of the review that has it.
func (s *server) storyInPath(r *request) (*story.Story, uint64, error) {
	namespace, err := r.mayReadDecisions()
	if err != nil {
		return nil, 0, err
	}
	id, _ := strconv.ParseUint(mux.Vars(r.http)["id"], 10, 64)
	list, err := s.config.Stories.Get(r.http.Context(), id, namespace)
	if err != nil {
		return nil, 0, err
	}
	if len(list.Items) > 0 {
		return list.Items[0], id, nil
	}
	message := []string{"no decision with this id is kept"}
	for _, replica := range list.Replicas {
		if replica.Error != "" {
			message = append(message, fmt.Sprintf("%s may have it, but: %s", replica.Name, replica.Error))
		}
	}
	return nil, 0, failure(http.StatusNotFound, metav1.StatusReasonNotFound, strings.Join(message, "; "))
}

func (s *server) getFigures(r *request) (int, any, error) {
	namespace, err := r.mayReadDecisions()
	if err != nil {
		return 0, nil, err
	}
	figures, err := s.config.Stories.Figures(r.http.Context(), namespace)
	return http.StatusOK, figures, err
}

// answerPeer serves another replica's search.
func (s *server) answerPeer(r *request) (int, any, error) {
	if err := r.mayAsPeer(); err != nil {
		return 0, nil, err
	}
	answer, err := s.config.Stories.Answer(mux.Vars(r.http)["question"], r.http.URL.Query())
	if err != nil {
		return 0, nil, apierrors.NewBadRequest(err.Error())
	}
	return http.StatusOK, answer, nil
}
