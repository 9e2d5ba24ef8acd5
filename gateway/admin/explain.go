package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
	admissionv1 "k8s.io/api/admission/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/usher-gateway/usher/gateway/admin/explain"
	"github.com/usher-gateway/usher/gateway/cluster"
	"github.com/usher-gateway/usher/plugins/api"
)

func (s *server) explainRoutes() routes {
	all := routes{"/v1/explain": {http.MethodPost: s.explain}}
	if s.config.Backend.InCluster {
		all[explain.AccountsPath] = map[string]endpoint{http.MethodPost: s.accounts}
	}
	return all
}

// explain shows callers no more than their own dry runs would. In a cluster it sends those with their token.
func (s *server) explain(r *request) (int, any, error) {
	if err := r.caller.May(r.http.Context(), toExplain(r.http.URL.Query().Get("namespace"))); err != nil {
		return 0, nil, err
	}
	request, err := s.explainRequest(r)
	if err != nil {
		return 0, nil, err
	}
	if !s.config.Backend.InCluster {
		if user := &request.Options.User; user.Username == "" && len(user.Groups) == 0 {
			*user = r.user
		}
		local := explain.Local{Dispatcher: s.config.Dispatcher, Table: s.config.Table()}
		list, err := local.Explain(r.http.Context(), request)
		return http.StatusOK, list, err
	}
	caller, hasToken := r.caller.(*cluster.Client)
	if !hasToken {
		return 0, nil, errNeedsToken
	}
	list, err := explain.Cluster{Config: caller.Config(), Gateway: s.witness(r)}.Explain(r.http.Context(), request)
	return http.StatusOK, list, err
}

// explainRequest reads the body, and parses it once there is room.
func (s *server) explainRequest(r *request) (*explain.Request, error) {
	body, err := explain.ReadBody(r.http)
	if err != nil {
		return nil, err
	}
	done, err := s.beginParsing()
	if err != nil {
		return nil, err
	}
	defer done()
	return explain.ParseRequest(r.http.URL.Query(), body)
}

// accounts is for callers who send their dry runs themselves. A mark needs no right, since it holds only the ids of
// the caller's own reviews.
func (s *server) accounts(r *request) (int, any, error) {
	body, err := explain.ReadBody(r.http)
	if err != nil {
		return 0, nil, err
	}
	if count := gjson.GetBytes(body, "dryRuns.#").Int(); count > explain.MaxObjects {
		return 0, nil, apierrors.NewRequestEntityTooLargeError(
			fmt.Sprintf("the inquiry has %d dry runs, and the limit is %d", count, explain.MaxObjects))
	}
	var inquiry explain.Inquiry
	if json.Unmarshal(body, &inquiry) != nil || len(inquiry.DryRuns) > explain.MaxObjects {
		return 0, nil, apierrors.NewBadRequest("the body is not an inquiry")
	}
	report, err := s.witness(r).Accounts(r.http.Context(), inquiry)
	return http.StatusOK, report, err
}

func (s *server) witness(r *request) *explain.Witness {
	answers := map[authorizationv1.ResourceAttributes]error{}
	may := func(ctx context.Context, what authorizationv1.ResourceAttributes) error {
		if _, asked := answers[what]; !asked {
			answers[what] = r.caller.May(ctx, what)
		}
		return answers[what]
	}
	return &explain.Witness{
		User: r.user.Username,
		Find: s.config.Stories.Find,
		May: func(ctx context.Context, run explain.DryRun) error {
			return cmp.Or(may(ctx, toExplain(run.Namespace)), may(ctx, toSend(run)))
		},
		Table:          s.config.Table(),
		Compiler:       s.config.Compiler,
		Configurations: s.config.Cluster.Configurations(),
	}
}

// toExplain is the right to have requests in a namespace explained.
func toExplain(namespace string) authorizationv1.ResourceAttributes {
	return authorizationv1.ResourceAttributes{
		Verb: "create", Group: api.Group, Resource: api.Resource, Subresource: "explain", Namespace: namespace,
	}
}

// toSend is the right that a dry run needs.
func toSend(run explain.DryRun) authorizationv1.ResourceAttributes {
	what := authorizationv1.ResourceAttributes{
		Verb: strings.ToLower(string(run.Operation)), Group: run.Kind.Group, Resource: run.Resource,
		Namespace: run.Namespace, Name: run.Name,
	}
	if run.Operation == admissionv1.Create {
		what.Name = "" // The apiserver authorizes a POST without a name.
	}
	if run.Operation == admissionv1.Update {
		what.Verb = "patch"
	}
	return what
}
