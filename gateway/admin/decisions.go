package admin

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/gateway/observe/story"
	"github.com/usher-gateway/usher/plugins/api"
)

// maxDecisions is the most that a list has, whatever its limit.
const maxDecisions = 1000

// DecisionList is recent decisions of one replica, newest first.
type DecisionList struct {
	Replica string             `json:"replica"`
	Items   []*decision.Record `json:"items"`
}

func (s *server) decisionRoutes() routes {
	return routes{
		"/v1/decisions":               {http.MethodGet: s.listDecisions},
		"/v1/decisions/{id}":          {http.MethodGet: s.getDecision},
		"/v1/requests":                {http.MethodGet: s.listRequests},
		"/v1/requests/{id}":           {http.MethodGet: s.getRequest},
		"/v1/figures":                 {http.MethodGet: s.getFigures},
		story.PeerPath + "{question}": {http.MethodGet: s.answerPeer},
	}
}

// mayReadDecisions checks the caller's right in the namespace that it asks for, and returns that. The answer must have
// nothing from any other. With no namespace, it takes the right in the whole cluster.
func (r *request) mayReadDecisions() (namespace string, err error) {
	namespace = strings.ToLower(r.http.URL.Query().Get("namespace"))
	if len(namespace) > validation.DNS1123SubdomainMaxLength {
		return "", apierrors.NewBadRequest("no namespace has so long a name")
	}
	return namespace, r.caller.May(r.http.Context(), authorizationv1.ResourceAttributes{
		Group: api.Group, Resource: api.Resource, Subresource: "decisions", Verb: "get", Namespace: namespace,
	})
}

func (s *server) listDecisions(r *request) (int, any, error) {
	namespace, err := r.mayReadDecisions()
	if err != nil {
		return 0, nil, err
	}
	values := r.http.URL.Query()
	limit, err := strconv.Atoi(cmp.Or(values.Get("limit"), "100"))
	if err != nil || limit < 1 {
		return 0, nil, apierrors.NewBadRequest("limit must be a positive number")
	}
	query := story.Query{
		Namespace: namespace, Text: values.Get("q"),
		Plugin: values.Get("plugin"), Outcome: decision.Outcome(values.Get("outcome")),
	}
	if err := query.Validate(); err != nil {
		return 0, nil, apierrors.NewBadRequest(err.Error())
	}
	phase, result := values.Get("phase"), values.Get("result")
	is := func(filter, value string) bool { return filter == "" || strings.EqualFold(filter, value) }
	items := s.config.Stories.Reviews(min(limit, maxDecisions), func(r *decision.Record) bool {
		return is(phase, string(r.Phase)) && is(result, string(r.Result)) && query.MatchesReview(r)
	})
	return http.StatusOK, DecisionList{Replica: s.config.Replica().Name, Items: items}, nil
}

func (s *server) getDecision(r *request) (int, any, error) {
	found, id, err := s.storyInPath(r)
	if err != nil {
		return 0, nil, err
	}
	i := slices.IndexFunc(found.Reviews, func(r *decision.Record) bool { return r.ID == id })
	return http.StatusOK, found.Reviews[i], nil
}
