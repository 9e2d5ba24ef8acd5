package scan

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	regv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/usher-gateway/usher/gateway/dispatch"
	"github.com/usher-gateway/usher/gateway/dispatch/defaults"
	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

const (
	// maxChanges is how many of a mutator's changes a reason names.
	maxChanges = 8
	// maxTries is how often a call is made that fails by chance. Among 100,000 calls some do: the Pod Security webhook,
	// for one, can swap the uids of two replies.
	maxTries = 4
	// withheld stands for whatever a plugin says about a Secret.
	withheld = "its words are left out, since they could quote the Secret; usher explain shows them"
)

// judge is one plugin, alone on a route. So it sees each object as it is stored, and no other plugin can hide its
// answer or change it.
type judge struct {
	dispatcher *dispatch.Dispatcher
	plugin     *routing.Plugin
	route      *routing.Route
	operations []admissionv1.Operation
}

func (s *Scanner) newJudge(from *routing.Table, p *routing.Plugin, operations []admissionv1.Operation) *judge {
	// The dispatcher then applies every patch, and passes over no failure.
	strict := *p
	strict.Spec.Mode = api.Enforce
	strict.Spec.FailurePolicy = regv1.Fail
	route := tableOf(from, &strict).All(p.Spec.Type)
	route.KubeMinor = s.kubeMinor() // So a field that this apiserver would drop is no change.
	return &judge{dispatcher: s.dispatcher, plugin: &strict, route: route, operations: operations}
}

// ask calls the plugin, and again after a failure that may be chance.
func (j *judge) ask(ctx context.Context, request *review.Request) (*dispatch.Result, *decision.Record) {
	byChance := func(c *decision.Call) bool {
		return c.Cause == review.HungUp || c.Cause == review.HTTPStatus || c.Cause == review.BadUID
	}
	options := dispatch.Options{Phase: j.plugin.Spec.Type, Purpose: dispatch.Explaining}
	for try := 1; ; try++ {
		result := j.dispatcher.Run(ctx, j.route, request, options)
		if record := result.Wait(); try == maxTries || !slices.ContainsFunc(record.Calls, byChance) {
			return result, record
		}
	}
}

// trial is one object before one judge.
type trial struct {
	judge    *judge
	index    int
	requests []*review.Request
	// skipped says that a matchCondition was false, for one of the requests at least.
	answered, skipped bool
	findings          []Finding
}

// try prepares a trial. It gives nil if the plugin's rules and selectors do not match the object.
func (j *judge) try(ctx context.Context, index int, stored *object) *trial {
	t := &trial{judge: j, index: index}
	for _, operation := range j.operations {
		request := stored.request(operation, j.plugin.Spec.Type)
		if skip, _ := j.route.Attributes(&request.AdmissionRequest).MatchWithoutConditions(ctx, j.plugin); skip == "" {
			t.requests = append(t.requests, request) // The dispatcher reports an error in matching.
		}
	}
	if len(t.requests) == 0 {
		return nil
	}
	return t
}

func (t *trial) run(ctx context.Context, log *slog.Logger) {
	for _, request := range t.requests {
		if !slices.ContainsFunc(t.findings, Finding.TimedOut) {
			t.send(ctx, request, log)
		}
	}
	t.requests = nil
}

func (t *trial) send(ctx context.Context, request *review.Request, log *slog.Logger) {
	defer func() {
		if cause := recover(); cause != nil { // No scan may end the process that serves the real requests.
			t.add(request, NotJudged, review.Internal, dispatch.LogPanic(log, cause).Error())
		}
	}()
	j := t.judge
	if j.plugin.UsesAuthorizer {
		if skip, _ := j.route.Attributes(&request.AdmissionRequest).Match(ctx, j.plugin); skip == "" {
			t.add(request, NotJudged, review.Condition, "it has a matchCondition that only the apiserver can evaluate")
		} else {
			t.skip(ctx, request)
		}
		return
	}
	result, record := j.ask(ctx, request)
	if result.Err != nil {
		t.add(request, NotJudged, review.Internal, "usher failed; see its log")
		return
	}
	if len(record.Calls) == 0 {
		t.skip(ctx, request)
		return
	}
	call := record.Calls[0]
	words := func(text string) string {
		if request.Secret() {
			return withheld
		}
		return text
	}
	switch call.Outcome {
	case decision.Allowed:
	case decision.Denied:
		if call.Code >= http.StatusInternalServerError {
			t.add(request, NotJudged, "", "it reports a failure of its own: "+words(call.Message))
			return
		}
		t.add(request, Refused, "", words(call.Message))
	case decision.Changed:
		if differs(defaults.For(j.route.KubeMinor), request.GVK(), request.Object.Raw, result.Object) {
			t.add(request, Changed, "", inWords(call.Changes))
		}
	default:
		t.add(request, NotJudged, call.Cause, failure(request, call))
		return
	}
	t.answered = true
	for _, warning := range call.Warnings {
		t.add(request, Warned, "", words(warning))
	}
}

// skip notes a request that a matchCondition has kept from the plugin. If that was only for being a dry run, or for
// being the caller's, the object would look clean without reason.
func (t *trial) skip(ctx context.Context, request *review.Request) {
	matches := func(other admissionv1.AdmissionRequest) bool {
		reason, _ := t.judge.route.Attributes(&other).Match(ctx, t.judge.plugin)
		return reason == ""
	}
	forReal := request.AdmissionRequest
	forReal.DryRun = new(false)
	byAnother := forReal
	byAnother.UserInfo = authenticationv1.UserInfo{Username: "anyone", Groups: []string{"system:authenticated"}}
	switch {
	case matches(forReal):
		t.add(request, NotJudged, review.Condition, "its matchConditions leave out dry runs")
	case matches(byAnother):
		t.add(request, NotJudged, review.Condition, "its matchConditions leave out your requests; scan as another user")
	default:
		t.skipped = true
	}
}

// add folds a finding into an equal one of the other operation.
func (t *trial) add(request *review.Request, verdict Verdict, cause review.Cause, reason string) {
	i := slices.IndexFunc(t.findings, func(f Finding) bool { return f.Verdict == verdict && f.Reason == reason })
	if i < 0 {
		i = len(t.findings)
		t.findings = append(t.findings,
			Finding{Object: t.index, Plugin: t.judge.plugin.Name, Verdict: verdict, Reason: reason, Cause: cause})
	}
	t.findings[i].Operations = slices.Compact(append(t.findings[i].Operations, request.Operation))
}

// failure is in usher's words. It never quotes a plugin's broken reply, which the apiserver would not show either.
func failure(request *review.Request, call *decision.Call) string {
	if call.Cause == review.Condition && !request.Secret() {
		return call.Detail + ": " + call.Message
	}
	return call.Detail
}

func inWords(changes []decision.Change) string {
	var texts []string
	for _, change := range changes[:min(len(changes), maxChanges)] {
		texts = append(texts, change.Text)
	}
	if more := len(changes) - maxChanges; more > 0 {
		texts = append(texts, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(texts, ", ")
}
