package cluster

import (
	"context"
	"crypto/x509"
	"net/http"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	x509request "k8s.io/apiserver/pkg/authentication/request/x509"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/util/cert"
)

// The apiserver publishes the CA of its users' certificates here, for extension apiservers.
const (
	clientCAConfigMap = "extension-apiserver-authentication"
	clientCAKey       = "client-ca-file"
)

// ClientCA authenticates client certificates as the apiserver does.
type ClientCA struct{ cached *Cache[corev1.ConfigMap] }

// StartClientCA follows the apiserver's client CA until ctx ends.
func (c *Caches) StartClientCA(ctx context.Context) ClientCA {
	return ClientCA{c.StartConfigMap(ctx, metav1.NamespaceSystem, clientCAConfigMap)}
}

// Pool is nil if the apiserver takes no client certificates, or if usher may not read its CA.
func (c ClientCA) Pool() *x509.CertPool {
	published := c.cached.Get(metav1.NamespaceSystem + "/" + clientCAConfigMap)
	if published == nil {
		return nil
	}
	pool, _ := cert.NewPoolFromBytes([]byte(published.Data[clientCAKey]))
	return pool
}

// Authenticate gives the user whom a request's client certificate names, or an Unauthorized error.
func (c ClientCA) Authenticate(r *http.Request) (authenticationv1.UserInfo, error) {
	options := x509request.DefaultVerifyOptions()
	options.Roots = c.Pool()
	// With no roots, the system's would be trusted.
	current := func() (x509.VerifyOptions, bool) { return options, options.Roots != nil }
	response, ok, err := x509request.NewDynamic(current, x509request.CommonNameUserConversion).AuthenticateRequest(r)
	if err != nil {
		message := "the client certificate is refused: " + err.Error()
		return authenticationv1.UserInfo{}, apierrors.NewUnauthorized(message)
	}
	if !ok {
		return authenticationv1.UserInfo{}, apierrors.NewUnauthorized("the client certificate names no known user")
	}
	return userInfo(response.User), nil
}

// userInfo adds the group that the apiserver gives to everyone it has authenticated.
func userInfo(u user.Info) authenticationv1.UserInfo {
	info := authenticationv1.UserInfo{
		Username: u.GetName(), UID: u.GetUID(), Groups: slices.Clone(u.GetGroups()),
		Extra: map[string]authenticationv1.ExtraValue{},
	}
	known := slices.Contains(info.Groups, user.AllAuthenticated) ||
		slices.Contains(info.Groups, user.AllUnauthenticated)
	if !known && info.Username != user.Anonymous {
		info.Groups = append(info.Groups, user.AllAuthenticated)
	}
	for key, values := range u.GetExtra() {
		info.Extra[key] = values
	}
	return info
}

// Authorize is May for another user.
func (c *Client) Authorize(
	ctx context.Context, who authenticationv1.UserInfo, what authorizationv1.ResourceAttributes,
) error {
	spec := authorizationv1.SubjectAccessReviewSpec{
		ResourceAttributes: &what, User: who.Username, UID: who.UID, Groups: who.Groups,
		Extra: map[string]authorizationv1.ExtraValue{},
	}
	for key, values := range who.Extra {
		spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	reviews := c.Kubernetes.AuthorizationV1().SubjectAccessReviews()
	access, err := reviews.Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
	if err != nil || access.Status.Allowed {
		return err
	}
	return forbidden(what)
}
