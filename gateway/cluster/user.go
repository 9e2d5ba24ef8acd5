package cluster

import (
	"context"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// As is a client for the same apiserver that has a caller's token and none of
// c's credentials. RBAC and the audit log then apply to that caller.
func (c *Client) As(token string) (*Client, error) {
	config := rest.AnonymousClientConfig(c.config)
	config.BearerToken = token
	return NewClient(config)
}

// User is who the apiserver takes the client for.
func (c *Client) User(ctx context.Context) (authenticationv1.UserInfo, error) {
	reviews := c.Kubernetes.AuthenticationV1().SelfSubjectReviews()
	self, err := reviews.Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return authenticationv1.UserInfo{}, err
	}
	return self.Status.UserInfo, nil
}

// May is nil if the client is allowed something, and else a Forbidden error.
func (c *Client) May(ctx context.Context, what authorizationv1.ResourceAttributes) error {
	reviews := c.Kubernetes.AuthorizationV1().SelfSubjectAccessReviews()
	access, err := reviews.Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &what},
	}, metav1.CreateOptions{})
	if err != nil || access.Status.Allowed {
		return err
	}
	return forbidden(what)
}

func forbidden(what authorizationv1.ResourceAttributes) error {
	resource := schema.GroupResource{Group: what.Group, Resource: what.Resource}
	if what.Subresource != "" {
		resource.Resource += "/" + what.Subresource
	}
	where := ""
	if what.Namespace != "" {
		where = " in the namespace " + what.Namespace
	}
	return apierrors.NewForbidden(resource, what.Name, fmt.Errorf("you need the verb %s on it%s", what.Verb, where))
}

// Config gives a copy of the client's configuration, with its credentials.
func (c *Client) Config() *rest.Config { return rest.CopyConfig(c.config) }
