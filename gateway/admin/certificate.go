package admin

import (
	"context"
	"net/http"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/gateway/cluster"
	"github.com/usher-gateway/usher/plugins/api"
)

var errNeedsToken = failure(http.StatusForbidden, metav1.StatusReasonForbidden,
	"usher makes this call to the apiserver with your token, and cannot use a client certificate for it; "+
		"send a token, or use the usher command without --server")

// Certified gives the callers who show a client certificate that the apiserver would accept.
// The client has the replica's own credentials.
func Certified(ca cluster.ClientCA, own *cluster.Client) func(*http.Request) (Caller, error) {
	return func(r *http.Request) (Caller, error) {
		user, err := ca.Authenticate(r)
		return certified{user, own}, err
	}
}

// certified can only read. usher asks the apiserver what the user may see, and then reads that itself.
type certified struct {
	user authenticationv1.UserInfo
	own  *cluster.Client
}

func (c certified) User(context.Context) (authenticationv1.UserInfo, error) { return c.user, nil }

func (c certified) May(ctx context.Context, what authorizationv1.ResourceAttributes) error {
	return c.own.Authorize(ctx, c.user, what)
}

func (c certified) Revision(p *api.AdmissionPlugin) string { return c.own.Revision(p) }

func (c certified) Get(ctx context.Context, name string) (*api.AdmissionPlugin, error) {
	if err := c.May(ctx, onPlugins("get", "", name)); err != nil {
		return nil, err
	}
	return c.own.Get(ctx, name)
}

func (c certified) List(ctx context.Context) ([]*api.AdmissionPlugin, error) {
	if err := c.May(ctx, onPlugins("list", "", "")); err != nil {
		return nil, err
	}
	return c.own.List(ctx)
}

func (certified) Put(context.Context, *api.AdmissionPlugin, Precondition, bool) (*api.AdmissionPlugin, bool, error) {
	return nil, false, errNeedsToken
}

func (certified) Delete(context.Context, string, Precondition, bool) error { return errNeedsToken }
