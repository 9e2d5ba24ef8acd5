package link

import (
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// renewing repeats a GET once if its credentials were refused. client-go runs an exec plugin again after a refusal,
// and the gateway closes the connection, so the second attempt has a new token or certificate.
type renewing struct{ next http.RoundTripper }

func (t renewing) RoundTrip(r *http.Request) (*http.Response, error) {
	// The exec plugin's transport writes its token into the request that it is given.
	response, err := t.next.RoundTrip(r.Clone(r.Context()))
	refused := apierrors.IsUnauthorized(err) || err == nil && response.StatusCode == http.StatusUnauthorized
	if !refused || r.Method != http.MethodGet || r.ContentLength != 0 {
		return response, err
	}
	if response != nil {
		_ = response.Body.Close()
	}
	again := r.Clone(r.Context())
	again.Body = nil
	return t.next.RoundTrip(again)
}

// WrappedRoundTripper lets apimachinery's CloseIdleConnectionsFor find the connections.
func (t renewing) WrappedRoundTripper() http.RoundTripper { return t.next }
