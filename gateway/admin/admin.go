// Package admin is the API on the admin port: registration, recent decisions,
// explain and scans. openapi.yaml describes it.
package admin

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gorilla/mux"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/lru"

	"github.com/usher-gateway/usher/gateway/admin/explain"
	"github.com/usher-gateway/usher/gateway/admin/scan"
	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/gateway/dispatch/upstream"
	"github.com/usher-gateway/usher/gateway/observe/story"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/manifest"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/entries"
	"github.com/usher-gateway/usher/routing/mapper"
)

// The API's limits.
const (
	MaxPluginBytes = 1 << 20
	MaxPlugins     = 2000
	// Each client address, and each user of the tunnel, may make RequestsPerSecond requests, and twice that in a burst.
	RequestsPerSecond = 200
	// maxParsing bodies are parsed at once, since YAML can take a hundred times its size. Others wait for maxWait.
	maxParsing = 2
	maxWait    = 5 * time.Second
	// requestTimeout covers a check of three calls that each take the longest timeout.
	requestTimeout = 100 * time.Second
)

//go:embed openapi.yaml
var openAPI []byte

// Caller is the holder of a token or a client certificate. It can do only what that holder may.
type Caller interface {
	User(ctx context.Context) (authenticationv1.UserInfo, error)
	// May is nil if the caller is allowed something, and else a Forbidden error.
	May(ctx context.Context, what authorizationv1.ResourceAttributes) error

	Get(ctx context.Context, name string) (*api.AdmissionPlugin, error)
	List(ctx context.Context) ([]*api.AdmissionPlugin, error)
	Put(ctx context.Context, p *api.AdmissionPlugin, allow Precondition, dryRun bool) (
		stored *api.AdmissionPlugin, created bool, err error)
	// Delete takes a nil precondition for none.
	Delete(ctx context.Context, name string, allow Precondition, dryRun bool) error
	// Revision is a stored plugin's entity tag.
	Revision(p *api.AdmissionPlugin) string
}

// Precondition accepts or refuses the revision that is stored. That is "" if there is no such plugin.
type Precondition = func(revision string) error

// Health says why a plugin cannot be reached, if that is known.
type Health func(*routing.Plugin) (problem *review.CallError, known bool)

// Backend is where registrations are kept: in a cluster, or in a data folder.
type Backend struct {
	// Caller gives the holder of a token. The token may still prove wrong in User.
	Caller func(token string) (Caller, error)
	// Certified gives the holder of a request's client certificate. It is nil without a cluster.
	Certified func(*http.Request) (Caller, error)
	// Source is that of the plugins registered here.
	Source    api.Origin
	InCluster bool
	// WithStatus gives a plugin that was just stored, with the status that it has got.
	WithStatus func(context.Context, *api.AdmissionPlugin) *api.AdmissionPlugin
	RESTMapper func() mapper.RESTMapper
}

// Config is the gateway that the API stands for. Every field is needed.
type Config struct {
	Backend Backend
	// Replica describes this process, for the console.
	Replica func() Replica
	Cluster ClusterView

	Table      func() *routing.Table
	Plan       func() *entries.Plan
	Compiler   *routing.Compiler
	Upstream   upstream.Config
	Health     Health
	Dispatcher explain.Dispatcher
	Scanner    *scan.Scanner
	Stories    *story.Finder
	// Console serves every path outside the API.
	Console http.Handler
	Log     *slog.Logger
}

type server struct {
	config   Config
	limiters *lru.Cache      // by client address, or by user
	peers    *cache.Expiring // their users, by a digest of their credentials
	parsing  chan struct{}
	scans    chan struct{}
	// resources are those that scans have named, and that the cluster has.
	resources *cache.Expiring
}

// request is one authenticated call.
type request struct {
	http   *http.Request
	caller Caller
	user   authenticationv1.UserInfo
	isPeer bool        // It is known to be another replica.
	header http.Header // of the response
}

// endpoint gives an HTTP code and a body to encode, or an error.
type endpoint func(*request) (int, any, error)

// routes are endpoints, by path and method.
type routes map[string]map[string]endpoint

// New returns the handler of the admin port.
func New(config Config) http.Handler {
	s := &server{
		config: config, limiters: lru.New(1024), peers: cache.NewExpiring(), parsing: make(chan struct{}, maxParsing),
		scans: make(chan struct{}, maxScans), resources: cache.NewExpiring(),
	}
	router := mux.NewRouter().SkipClean(true)
	parts := []routes{s.pluginRoutes(), s.decisionRoutes(), s.overviewRoutes(), s.explainRoutes(), s.scanRoutes()}
	for _, part := range parts {
		for path, methods := range part {
			router.Handle(path, s.serve(byMethod(methods)))
		}
	}
	router.PathPrefix("/v1/").Handler(s.serve(func(*request) (int, any, error) {
		return 0, nil, failure(http.StatusNotFound, metav1.StatusReasonNotFound,
			"the API has no such path; /openapi.yaml lists them")
	}))
	router.HandleFunc("/openapi.yaml", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = w.Write(openAPI)
	})
	router.NotFoundHandler = config.Console
	return router
}

func byMethod(methods map[string]endpoint) endpoint {
	return func(r *request) (int, any, error) {
		if handle, ok := methods[r.http.Method]; ok {
			return handle(r)
		}
		r.header.Set("Allow", strings.Join(slices.Sorted(maps.Keys(methods)), ", "))
		return 0, nil, failure(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed,
			"this path takes "+r.header.Get("Allow"))
	}
}

// serve limits the rate, authenticates, runs an endpoint, and encodes its result.
func (s *server) serve(handle endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		var code int
		var body any
		authenticated, err := s.authenticate(r.WithContext(ctx), w.Header())
		if err == nil {
			code, body, err = handle(authenticated)
		}
		if err != nil {
			status := s.status(err, w.Header())
			code, body = int(status.Code), status
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		w.WriteHeader(code)
		_ = json.NewEncoder(w).Encode(body) // the caller is gone
	}
}

// may checks the caller's right to do something to AdmissionPlugins.
func (r *request) may(verb, subresource, name string) error {
	return r.caller.May(r.http.Context(), onPlugins(verb, subresource, name))
}

func onPlugins(verb, subresource, name string) authorizationv1.ResourceAttributes {
	return authorizationv1.ResourceAttributes{
		Group: api.Group, Resource: api.Resource, Subresource: subresource, Verb: verb, Name: name,
	}
}

// body reads the body. Its error is a Status.
func (r *request) body(limit int64) ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(nil, r.http.Body, limit))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, apierrors.NewRequestEntityTooLargeError(
			fmt.Sprintf("the limit for this body is %d MiB", limit>>20))
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return body, nil
}

// beginParsing waits until there is room to parse a body. done gives the room back. Its error is a Status.
func (s *server) beginParsing() (done func(), err error) {
	select {
	case s.parsing <- struct{}{}:
		return func() { <-s.parsing }, nil
	case <-time.After(maxWait):
		return nil, apierrors.NewTooManyRequests("too many bodies are being parsed", 1)
	}
}

// documents reads the body, and parses it once there is room.
func (s *server) documents(r *request, limit int64) ([]manifest.Document, error) {
	body, err := r.body(limit)
	if err != nil {
		return nil, err
	}
	done, err := s.beginParsing()
	if err != nil {
		return nil, err
	}
	defer done()
	docs, err := manifest.Parse("body", body)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return docs, nil
}

// status gives an error as the Kubernetes API would.
func (s *server) status(err error, header http.Header) metav1.Status {
	known, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		s.config.Log.Error("admin request failed", "error", err)
		known = apierrors.NewInternalError(err)
	}
	status := known.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	if status.Code == http.StatusUnauthorized {
		header.Set("WWW-Authenticate", "Bearer")
		header.Set("Connection", "close") // Only a new connection can have a new certificate.
	}
	if seconds, ok := apierrors.SuggestsClientDelay(known); ok {
		header.Set("Retry-After", strconv.Itoa(seconds))
	}
	return status
}

func failure(code int32, reason metav1.StatusReason, message string) *apierrors.StatusError {
	return &apierrors.StatusError{
		ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: reason, Message: message},
	}
}
