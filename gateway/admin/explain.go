package admin

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/usher-gateway/usher/gateway/admin/sample"
	"github.com/usher-gateway/usher/gateway/dispatch"
	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/routing"
)

// Explainer dry-runs a request through the plugins of a table. *dispatch.Dispatcher implements it.
type Explainer interface {
	Explain(context.Context, *routing.Table, *review.Request) *dispatch.Explanation
}

// ExplanationList has an explanation for each object of a manifest.
type ExplanationList struct {
	// Allowed is true if every object is allowed.
	Allowed bool                    `json:"allowed"`
	Items   []*dispatch.Explanation `json:"items"`
}

func (s *server) explainRoutes() routes {
	return routes{"/v1/explain": {http.MethodPost: s.explain}}
}

// explain shows a caller no more than their own dry run would: they must be
// allowed the operation on each object, and the plugins see their identity.
func (s *server) explain(r *request) (int, any, error) {
	if err := r.may("create", "explain", ""); err != nil {
		return 0, nil, err
	}
	query := r.http.URL.Query()
	options := sample.Options{
		Operation: admissionv1.Operation(strings.ToUpper(query.Get("operation"))),
		Namespace: query.Get("namespace"), Resource: query.Get("resource"), User: r.user,
	}
	impersonates := query.Has("as") || query.Has("asGroup")
	if s.config.Backend.InCluster && (impersonates || options.Resource != "") {
		return 0, nil, apierrors.NewBadRequest(
			"in a cluster the review has your own identity and the kind's own resource, " +
				"so as, asGroup and resource cannot be used")
	}
	if impersonates {
		options.User = authenticationv1.UserInfo{Username: query.Get("as"), Groups: query["asGroup"]}
	}
	docs, err := s.documents(r, MaxManifestBytes)
	if err != nil {
		return 0, nil, err
	}
	if len(docs) > MaxObjects {
		message := fmt.Sprintf("the manifest has %d objects, and the limit is %d", len(docs), MaxObjects)
		return 0, nil, apierrors.NewRequestEntityTooLargeError(message)
	}
	requests, err := sample.FromDocuments(s.config.Backend.RESTMapper(), docs, options)
	if err != nil {
		return 0, nil, apierrors.NewBadRequest(err.Error())
	}
	for _, request := range requests {
		if err := r.caller.May(r.http.Context(), access(request)); err != nil {
			return 0, nil, err
		}
	}
	return http.StatusOK, Explain(r.http.Context(), s.config.Dispatcher, s.config.Table(), requests), nil
}

// Explain explains each of the requests.
func Explain(ctx context.Context, explainer Explainer, table *routing.Table, all []*review.Request) ExplanationList {
	list := ExplanationList{Allowed: true}
	for _, request := range all {
		explanation := explainer.Explain(ctx, table, request)
		list.Items = append(list.Items, explanation)
		list.Allowed = list.Allowed && explanation.Allowed
	}
	return list
}

// access is the permission that a user would need to make the request.
func access(r *review.Request) authorizationv1.ResourceAttributes {
	what := authorizationv1.ResourceAttributes{
		Verb:      strings.ToLower(string(r.Operation)),
		Group:     r.Resource.Group,
		Resource:  r.Resource.Resource,
		Namespace: r.Namespace,
		Name:      r.Name,
	}
	if r.Operation == admissionv1.Create {
		what.Name = "" // The apiserver authorizes a POST without a name.
	}
	return what
}
