package admin

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/usher-gateway/usher/gateway/admin/scan"
	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/routing/adopt"
	"github.com/usher-gateway/usher/routing/entries"
	"github.com/usher-gateway/usher/routing/mapper"
)

const (
	// maxScans requests of scans are read and worked on at once. Others wait for maxScanWait, which
	// leaves them most of the server's time for reading a body.
	maxScans    = 4
	maxScanWait = 2 * time.Second
	// rememberResources is how long a resource is known to exist, so that a scan does not keep discovery busy.
	rememberResources = time.Minute
)

func (s *server) scanRoutes() routes {
	return routes{
		scan.PlanPath:  {http.MethodPost: s.scanning(s.planScan)},
		scan.BatchPath: {http.MethodPost: s.scanning(s.judgeBatch)},
	}
}

// scanning checks the right to scan, waits for room, and reads the body. An empty namespace is the whole cluster.
func (s *server) scanning(handle func(r *request, namespace string, body []byte) (any, error)) endpoint {
	return func(r *request) (int, any, error) {
		what := onPlugins("create", "scan", "")
		what.Namespace = r.http.URL.Query().Get("namespace")
		if what.Namespace != "" && len(validation.IsDNS1123Label(what.Namespace)) > 0 {
			return 0, nil, apierrors.NewBadRequest(fmt.Sprintf("%.64q is not the name of a namespace", what.Namespace))
		}
		if err := r.caller.May(r.http.Context(), what); err != nil {
			return 0, nil, err
		}
		select {
		case s.scans <- struct{}{}:
			defer func() { <-s.scans }()
		case <-time.After(maxScanWait):
			return 0, nil, apierrors.NewTooManyRequests("too many scans are under way", 1)
		}
		body, err := r.body(scan.MaxBytes)
		if apierrors.IsBadRequest(err) { // The body has not arrived, and a scan may send it again.
			return 0, nil, failure(http.StatusRequestTimeout, metav1.StatusReasonTimeout, err.Error())
		}
		if err != nil {
			return 0, nil, err
		}
		answer, err := handle(r, what.Namespace, body)
		return http.StatusOK, answer, err
	}
}

func (s *server) planScan(r *request, namespace string, body []byte) (any, error) {
	inquiry, err := scan.Decode[scan.Inquiry](body)
	if err != nil {
		return nil, err
	}
	return s.config.Scanner.Plan(r.http.Context(), namespace, inquiry, s.natives())
}

// natives gives the cluster's webhooks that are not behind usher.
func (s *server) natives() (natives []scan.Native) {
	view, table := s.config.Cluster, s.config.Table()
	if view.Configurations == nil {
		return nil
	}
	for _, c := range slices.DeleteFunc(view.Configurations(), entries.IsUshers) {
		down := adopt.Uncallable(view.Adoption(c.Name), entries.TypeOf(c))
		for _, w := range c.Webhooks {
			if name := adopt.PluginName(c, w.Name); table.Plugin(name) == nil {
				natives = append(natives, scan.Native{Plugin: name, Down: down})
			}
		}
	}
	return natives
}

func (s *server) judgeBatch(r *request, namespace string, body []byte) (any, error) {
	batch, err := scan.Decode[scan.Batch](body)
	if err != nil {
		return nil, err
	}
	if err := s.maySend(r.http.Context(), r.caller, namespace, batch.Resource); err != nil {
		return nil, err
	}
	results, err := s.config.Scanner.Judge(r.http.Context(), r.user, namespace, batch)
	if err != nil {
		return nil, err
	}
	// The details of a failed call have the plugin's address, which is only for those who may read plugins.
	mayRead := sync.OnceValue(func() bool { return r.caller.May(r.http.Context(), onPlugins("list", "", "")) == nil })
	for i, f := range results.Findings {
		if f.Cause != "" && f.Cause != review.Condition && !mayRead() {
			results.Findings[i].Reason = fmt.Sprintf("the call has failed (%s)", f.Cause)
		}
	}
	return results, nil
}

// maySend wants the right to list a resource. The cluster must have it with that kind and scope,
// or the right to one resource would reach the plugins of another.
func (s *server) maySend(ctx context.Context, caller Caller, namespace string, resource scan.Resource) error {
	err := caller.May(ctx, authorizationv1.ResourceAttributes{
		Verb: "list", Group: resource.Group, Version: resource.Version, Resource: resource.Name, Namespace: namespace,
	})
	if _, known := s.resources.Get(resource); err != nil || known || !s.config.Backend.InCluster {
		return err
	}
	claimed := mapper.Mapping{Kind: resource.GVK(), Name: resource.Name, Namespaced: resource.Namespaced}
	if !slices.Contains(s.config.Backend.RESTMapper(), claimed) {
		// usher's view of discovery may be seconds old, so the caller may try again.
		return failure(http.StatusConflict, metav1.StatusReasonConflict,
			fmt.Sprintf("usher knows no resource %.253q with that version, kind and scope", resource))
	}
	s.resources.Set(resource, nil, rememberResources)
	return nil
}
