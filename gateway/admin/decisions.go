package admin

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/gorilla/mux"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/gateway/observe/decision"
)

// DecisionList is recent decisions of one replica, newest first.
type DecisionList struct {
	Replica string             `json:"replica"`
	Items   []*decision.Record `json:"items"`
}

func (s *server) decisionRoutes() routes {
	return routes{
		"/v1/decisions":      {http.MethodGet: s.listDecisions},
		"/v1/decisions/{id}": {http.MethodGet: s.getDecision},
		"/v1/requests":       {http.MethodGet: s.listRequests},
		"/v1/requests/{id}":  {http.MethodGet: s.getRequest},
	}
}

func (s *server) listDecisions(r *request) (int, any, error) {
	if err := r.may("get", "decisions", ""); err != nil {
		return 0, nil, err
	}
	query := r.http.URL.Query()
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), "100"))
	if err != nil || limit < 1 {
		return 0, nil, apierrors.NewBadRequest("limit must be a positive number")
	}
	list := DecisionList{Replica: s.config.Replica().Name, Items: []*decision.Record{}}
	for _, record := range s.config.Decisions.Recent() {
		if len(list.Items) < limit && matches(record, query) {
			list.Items = append(list.Items, record)
		}
	}
	return http.StatusOK, list, nil
}

// matches reports whether a record passes all filters of a query.
func matches(r *decision.Record, query url.Values) bool {
	is := func(filter, value string) bool {
		return query.Get(filter) == "" || strings.EqualFold(query.Get(filter), value)
	}
	if !is("phase", string(r.Phase)) || !is("result", string(r.Result)) || !is("namespace", r.Namespace) {
		return false
	}
	searched := []string{r.Kind, r.Resource, r.Namespace + "/" + r.Name, r.User, r.Operation, r.UID, r.TraceID}
	if !strings.Contains(strings.ToLower(strings.Join(searched, "\n")), strings.ToLower(query.Get("q"))) {
		return false
	}
	if query.Get("plugin") == "" && query.Get("outcome") == "" {
		return true
	}
	// One and the same call must pass both filters.
	return slices.ContainsFunc(r.Calls, func(c *decision.Call) bool {
		return is("plugin", c.Plugin) && is("outcome", string(c.Outcome))
	})
}

func (s *server) getDecision(r *request) (int, any, error) {
	if err := r.may("get", "decisions", ""); err != nil {
		return 0, nil, err
	}
	id, _ := strconv.ParseUint(mux.Vars(r.http)["id"], 10, 64)
	if record, found := s.config.Decisions.Get(id); found {
		return http.StatusOK, record, nil
	}
	return 0, nil, failure(http.StatusNotFound, metav1.StatusReasonNotFound,
		"this replica has no such decision; it keeps only the most recent")
}
