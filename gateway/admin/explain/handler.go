package explain

import (
	"encoding/json"
	"errors"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Handler serves POST /v1/explain with the cluster's credentials. It does not authenticate its callers.
func Handler(cluster Cluster) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		list, err := serve(cluster, r)
		if err == nil {
			_ = json.NewEncoder(w).Encode(list) // The caller is gone.
			return
		}
		known, ok := errors.AsType[*apierrors.StatusError](err)
		if !ok {
			known = apierrors.NewInternalError(err)
		}
		status := known.Status()
		status.APIVersion, status.Kind = "v1", "Status"
		w.WriteHeader(int(status.Code))
		_ = json.NewEncoder(w).Encode(status)
	})
}

func serve(cluster Cluster, r *http.Request) (*List, error) {
	body, err := ReadBody(r)
	if err != nil {
		return nil, err
	}
	request, err := ParseRequest(r.URL.Query(), body)
	if err != nil {
		return nil, err
	}
	return cluster.Explain(r.Context(), request)
}
