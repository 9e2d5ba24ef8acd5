package admin

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/gorilla/mux"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/usher-gateway/usher/gateway/admin/check"
	"github.com/usher-gateway/usher/gateway/controller/status"
	"github.com/usher-gateway/usher/gateway/dispatch/verdict"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/manifest"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/registry"
)

func (s *server) pluginRoutes() routes {
	return routes{
		"/v1/plugins": {http.MethodGet: s.listPlugins},
		"/v1/plugins/{name}": {
			http.MethodGet: s.getPlugin, http.MethodPut: s.putPlugin, http.MethodDelete: s.deletePlugin,
		},
	}
}

// putPlugin authorizes, validates, checks and stores, in that order: nothing
// is dialled for a caller who may not make this very change.
func (s *server) putPlugin(r *request) (int, any, error) {
	name := mux.Vars(r.http)["name"]
	if err := r.may("patch", "", name); err != nil {
		return 0, nil, err
	}
	flags, err := r.flags("dryRun", "skipCheck")
	if err != nil {
		return 0, nil, err
	}
	docs, err := s.documents(r, MaxPluginBytes)
	if err != nil {
		return 0, nil, err
	}
	given, plugin, err := s.registration(name, docs)
	if err != nil {
		return 0, nil, err
	}
	ctx := r.http.Context()
	stored, created, err := r.caller.Put(ctx, given, r.precondition, true)
	if err != nil {
		return 0, nil, err
	}
	if err := s.check(r, plugin, flags["skipCheck"]); err != nil {
		return 0, nil, err
	}
	if !flags["dryRun"] {
		stored, created, err = r.caller.Put(ctx, given, r.precondition, false)
		if err != nil {
			return 0, nil, err
		}
		s.config.Log.Info("plugin registered", "plugin", name, "user", r.user.Username)
		stored = s.config.Backend.WithStatus(ctx, stored)
		r.header.Set("ETag", strconv.Quote(r.caller.Revision(stored)))
	}
	if created {
		return http.StatusCreated, stored, nil
	}
	return http.StatusOK, stored, nil
}

// registration gives the plugin in a body, as it is to be stored and compiled.
func (s *server) registration(name string, docs []manifest.Document) (*api.AdmissionPlugin, *routing.Plugin, error) {
	if len(docs) != 1 {
		return nil, nil, apierrors.NewBadRequest(
			fmt.Sprintf("the body must hold one AdmissionPlugin, and holds %d objects", len(docs)))
	}
	kind := schema.GroupKind{Group: api.Group, Kind: api.Kind}
	given, errs := docs[0].Plugin()
	if given == nil {
		return nil, nil, apierrors.NewInvalid(kind, name, errs)
	}
	if given.Name != "" && given.Name != name {
		return nil, nil, apierrors.NewBadRequest(
			fmt.Sprintf("metadata.name is %q, and the path names %q", given.Name, name))
	}
	given.Name = name
	given = given.Registration()
	plugin := s.config.Compiler.Compile(given, s.config.Backend.Source)
	errs = manifest.Merge(errs, plugin.ValidationErrors)
	winner := s.overriding(name)
	switch table := s.config.Table(); {
	case len(errs) > 0:
		return nil, nil, apierrors.NewInvalid(kind, name, errs)
	case winner != nil:
		return nil, nil, definedElsewhere(winner)
	case table.Plugin(name) == nil && len(table.Plugins) >= MaxPlugins:
		return nil, nil, failure(http.StatusForbidden, metav1.StatusReasonForbidden,
			fmt.Sprintf("the gateway has its limit of %d plugins", MaxPlugins))
	}
	return given, plugin, nil
}

// definedElsewhere refuses a change to a plugin that has precedence over registrations.
func definedElsewhere(p *routing.Plugin) error {
	where := "defined in the gateway's config files, and the file wins; change it there"
	if p.Adopted != nil {
		where = p.Adopted.String() + "; " + p.Adopted.Advice()
	}
	return failure(http.StatusConflict, metav1.StatusReasonConflict, fmt.Sprintf("plugin %q is %s", p.Name, where))
}

// definition says what defines such a plugin.
func definition(p *routing.Plugin) string {
	if p.Adopted != nil {
		return "adopted webhook"
	}
	return "file"
}

// check refuses a plugin for a certain finding, and passes doubts on as Warning headers.
func (s *server) check(r *request, p *routing.Plugin, skip bool) (err error) {
	environment := s.config.Table().Environment
	report := check.Report{Warnings: routing.Risks(r.http.Context(), environment, p)}
	if !skip {
		checker := check.Checker{
			Upstream:    s.config.Upstream,
			Environment: environment,
			RESTMapper:  s.config.Backend.RESTMapper(),
			Log:         s.config.Log,
		}
		report, err = checker.Check(r.http.Context(), p, nil)
		if err != nil {
			return err
		}
	}
	for _, warning := range report.Warnings {
		r.warn(warning)
	}
	return report.Err(p.Name)
}

func (r *request) warn(text string) {
	if header, err := utilnet.NewWarningHeader(299, "-", verdict.OneLine(text)); err == nil {
		r.header.Add("Warning", header)
	}
}

// flags reads the query, which may hold these switches and nothing else: a misspelt dryRun must not write.
func (r *request) flags(known ...string) (map[string]bool, error) {
	query, err := url.ParseQuery(r.http.URL.RawQuery)
	if err != nil {
		return nil, apierrors.NewBadRequest("the query is malformed: " + err.Error())
	}
	flags := map[string]bool{}
	for name, values := range query {
		on, err := strconv.ParseBool(values[0])
		if values[0] == "" || values[0] == metav1.DryRunAll {
			on, err = true, nil
		}
		if !slices.Contains(known, name) || err != nil {
			return nil, apierrors.NewBadRequest(fmt.Sprintf(
				"bad query parameter %q: this request takes %s, as true or false", name, strings.Join(known, " and ")))
		}
		flags[name] = on
	}
	return flags, nil
}

// precondition holds If-Match and If-None-Match against the present revision, "" for none.
func (r *request) precondition(revision string) error {
	lists := func(header string) bool {
		return revision != "" && slices.ContainsFunc(strings.Split(header, ","), func(tag string) bool {
			tag = strings.Trim(tag, ` "`)
			return tag == revision || tag == "*"
		})
	}
	match := r.http.Header.Get("If-Match")
	none := r.http.Header.Get("If-None-Match")
	if match != "" && !lists(match) || none != "" && lists(none) {
		return failure(http.StatusPreconditionFailed, metav1.StatusReasonConflict,
			"the precondition does not hold: the plugin's ETag is now "+cmp.Or(revision, "absent"))
	}
	return nil
}

func (s *server) getPlugin(r *request) (int, any, error) {
	name, err := r.pluginName()
	if err != nil {
		return 0, nil, err
	}
	stored, err := r.caller.Get(r.http.Context(), name)
	if winner := s.overriding(name); winner != nil && (err == nil || apierrors.IsNotFound(err)) {
		if err == nil {
			r.warn("a registration has this name too, and the " + definition(winner) + " wins")
		}
		return http.StatusOK, present(winner, s.config.Health), nil
	}
	if err == nil {
		r.header.Set("ETag", strconv.Quote(r.caller.Revision(stored)))
	}
	return http.StatusOK, stored, err
}

func (s *server) listPlugins(r *request) (int, any, error) {
	stored, err := r.caller.List(r.http.Context())
	list := api.AdmissionPluginList{
		TypeMeta: metav1.TypeMeta{APIVersion: api.APIVersion, Kind: api.Kind + "List"},
		Items:    []api.AdmissionPlugin{},
	}
	for _, p := range stored {
		if winner := s.overriding(p.Name); winner == nil {
			list.Items = append(list.Items, *p)
		} else {
			r.warn(fmt.Sprintf("the registration of %q is hidden by the %s of that name", p.Name, definition(winner)))
		}
	}
	for _, p := range s.config.Table().Plugins {
		if s.overriding(p.Name) != nil {
			list.Items = append(list.Items, *present(p, s.config.Health))
		}
	}
	slices.SortFunc(list.Items, func(a, b api.AdmissionPlugin) int { return strings.Compare(a.Name, b.Name) })
	return http.StatusOK, list, err
}

func (s *server) deletePlugin(r *request) (int, any, error) {
	name, err := r.pluginName()
	if err != nil {
		return 0, nil, err
	}
	flags, err := r.flags("dryRun")
	if err != nil {
		return 0, nil, err
	}
	var allow Precondition
	if r.http.Header.Get("If-Match") != "" {
		allow = r.precondition
	}
	winner := s.overriding(name)
	switch err := r.caller.Delete(r.http.Context(), name, allow, flags["dryRun"]); {
	case apierrors.IsNotFound(err) && winner != nil:
		return 0, nil, definedElsewhere(winner)
	case err != nil:
		return 0, nil, err
	case !flags["dryRun"]:
		s.config.Log.Info("plugin deleted", "plugin", name, "user", r.user.Username)
	}
	return http.StatusOK, metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusSuccess, Code: http.StatusOK,
	}, nil
}

func (r *request) pluginName() (string, error) {
	name := mux.Vars(r.http)["name"]
	if problems := validation.IsDNS1123Subdomain(name); len(problems) > 0 {
		return "", apierrors.NewBadRequest("the path has no plugin's name: " + problems[0])
	}
	return name, nil
}

// overriding gives the plugin that has precedence over a registration of this name, or nil.
func (s *server) overriding(name string) *routing.Plugin {
	return registry.Overriding(s.config.Table(), routing.Key{Source: s.config.Backend.Source, Name: name})
}

// present gives a plugin that is no custom resource, with the status that this gateway sees.
func present(p *routing.Plugin, health Health) *api.AdmissionPlugin {
	object := p.Object.Registration()
	object.ResourceVersion = string(p.Revision)
	ready := metav1.Condition{
		Type: api.Ready, Status: metav1.ConditionTrue, Reason: "Registered", Message: "it is live in this gateway",
	}
	if p.Source == api.FromFile {
		ready.Reason = "FromFile"
		ready.Message += ", from a config file"
	}
	if p.Adopted != nil {
		ready.Reason = string(api.Adopted)
		ready.Message += ", as " + p.Adopted.String()
	}
	meta.SetStatusCondition(&object.Status.Conditions, ready)
	if problem, known := health(p); known {
		meta.SetStatusCondition(&object.Status.Conditions, status.Healthy(problem))
	}
	return object
}
