// Package check tries a plugin with dry-run reviews, and names the mistakes
// that would otherwise show up as failed requests.
package check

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
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/gateway"
	"github.com/usher-gateway/usher/gateway/decision"
	"github.com/usher-gateway/usher/gateway/review"
	"github.com/usher-gateway/usher/gateway/sample"
	"github.com/usher-gateway/usher/gateway/upstream"
	"github.com/usher-gateway/usher/gateway/verdict"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// Report is what a check found. Each fault and warning says the cause and the fix.
type Report struct {
	// Faults are certain: requests would fail.
	Faults []string `json:"faults,omitempty"`
	// Warnings are doubts.
	Warnings []string `json:"warnings,omitempty"`
	// Speaks are the review versions in which the plugin answered properly.
	Speaks []string `json:"speaks"`
	// Answer is what the plugin made of the sample.
	Answer string `json:"answer,omitempty"`
	// Unreachable says that the one fault is that no connection could be made from here.
	Unreachable bool `json:"-"`
}

// Err is the report's faults as a 422 Status, or nil.
func (r Report) Err(plugin string) error {
	if len(r.Faults) == 0 {
		return nil
	}
	status := metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusUnprocessableEntity, Reason: metav1.StatusReasonInvalid,
		Message: fmt.Sprintf("plugin %q fails its check: %s", plugin, strings.Join(r.Faults, "; and ")),
		Details: &metav1.StatusDetails{Group: api.Group, Kind: api.Kind, Name: plugin},
	}
	if r.Unreachable {
		status.Message += ". For a plugin that is not up yet, skip the check with --skip-check or ?skipCheck=true"
	}
	for _, fault := range r.Faults {
		status.Details.Causes = append(status.Details.Causes, metav1.StatusCause{Type: "CheckFailed", Field: "check", Message: fault})
	}
	return &apierrors.StatusError{ErrStatus: status}
}

// Checker checks plugins.
type Checker struct {
	Upstream    upstream.Config
	Environment routing.Environment
	Catalog     sample.Catalog
	Log         *slog.Logger
}

// trial is one check of one plugin.
type trial struct {
	Checker
	Report
	pool   *upstream.Pool
	plugin *routing.Plugin
	// sure says that the sample is an object which the plugin could really get.
	sure bool
}

// Check tries a valid plugin. The manifest is the object to send; with nil, one is made up.
func (c Checker) Check(ctx context.Context, p *routing.Plugin, manifest []byte) (Report, error) {
	t := &trial{Checker: c, pool: upstream.NewPool(c.Upstream), plugin: p, sure: manifest != nil}
	defer t.pool.Close()
	t.Speaks, t.Warnings = []string{}, routing.Risks(ctx, c.Environment, p)
	if fault := t.pool.Connect(ctx, p); fault != nil {
		t.Unreachable = fault.Cause == review.Unreachable
		t.add(true, fault)
		return t.Report, nil
	}
	try := t.admission
	if p.Spec.Type == api.Conversion {
		try = t.conversion
	}
	err := try(ctx, manifest)
	return t.Report, err
}

// outcome is one dry run.
type outcome struct {
	*decision.Call
	fault  *review.Fault
	object []byte // as the plugin left it
}

func (t *trial) admission(ctx context.Context, manifest []byte) error {
	var samples sample.MadeUp
	var err error
	if manifest != nil {
		samples.Plain, err = sample.FromManifest(t.Catalog, manifest, sample.Options{Operation: t.operation(), User: authenticationv1.UserInfo{Username: review.ProbeName}})
	} else {
		samples, err = sample.ForPlugin(t.Catalog, &t.plugin.Spec)
		t.sure = samples.Valid
	}
	if err != nil {
		return err
	}
	request, version := samples.Plain, t.plugin.Spec.ReviewVersion()
	first := t.send(ctx, version, request)
	if first.Cause == review.Inapplicable && samples.Decorated != nil {
		// A patch that needs labels or annotations to be there is wrong for some objects only.
		if second := t.send(ctx, version, samples.Decorated); second.fault == nil {
			t.Warnings = append(t.Warnings, "an object with no labels or annotations would be refused: "+first.fault.Error())
			request, first = samples.Decorated, second
		}
	}
	t.versions(first.fault, manifest != nil, func(other string) *review.Fault { return t.send(ctx, other, request).fault })
	if first.fault == nil {
		t.judge(ctx, request, first)
	}
	return nil
}

// operation is the first of CREATE, UPDATE and DELETE that the plugin is routed.
func (t *trial) operation() admissionv1.Operation {
	routed := slices.Clone(t.plugin.Spec.Operations)
	for _, rule := range t.plugin.Spec.Rules {
		routed = append(routed, rule.Operations...)
	}
	for _, op := range []regv1.OperationType{regv1.Create, regv1.Update, regv1.Delete} {
		if slices.Contains(routed, op) || slices.Contains(routed, regv1.OperationAll) {
			return admissionv1.Operation(op)
		}
	}
	return admissionv1.Create
}

// versions reports the fault of the call in the plugin's listed version, and finds out what it speaks.
func (t *trial) versions(fault *review.Fault, given bool, try func(version string) *review.Fault) {
	listed := t.plugin.Spec.ReviewVersion()
	for _, version := range []string{"v1", "v1beta1"} {
		if version == listed && spoke(fault) || version != listed && (fault == nil || fault.Cause != review.Timeout) && spoke(try(version)) {
			t.Speaks = append(t.Speaks, version)
		}
	}
	switch {
	case fault == nil:
	case !spoke(fault) && len(t.Speaks) > 0 && fault.Cause != review.BadUID && fault.Cause != review.BadPatch:
		t.Faults = append(t.Faults, fmt.Sprintf("wrong review version: it is registered for %s and speaks only %s, so list that instead (%v)", listed, t.Speaks[0], fault))
	case slices.Contains([]review.Cause{review.HTTPStatus, review.Unreachable, review.Timeout, review.Declined}, fault.Cause):
		t.add(given, fault) // it may just have choked on the made-up object
	default:
		t.add(t.sure || !spoke(fault), fault)
	}
}

// spoke reports whether a call got a well-formed reply, whatever was wrong with its content.
func spoke(fault *review.Fault) bool {
	return fault == nil || fault.Cause == review.Writes || fault.Cause == review.Declined || fault.Cause == review.Inapplicable
}

// judge looks at a well-formed answer.
func (t *trial) judge(ctx context.Context, request *review.Request, first outcome) {
	subject := fmt.Sprintf("the %s of a %s", request.Operation, api.GroupVersionKind(request.Kind))
	switch first.Outcome {
	case decision.Denied:
		t.Answer = fmt.Sprintf("denied %s: %s", subject, first.Message)
		if first.Cause == review.Misplaced {
			t.Faults = append(t.Faults, first.Detail+", or the apiserver shows no reason")
		} else if first.Message == verdict.NoExplanation {
			t.Warnings = append(t.Warnings, "it denies without a reason; put one in response.status.message")
		}
	case decision.Changed:
		t.Answer = fmt.Sprintf("changed %s at %s", subject, strings.Join(first.Changed, ", "))
		again := *request
		again.Object.Raw = first.object
		second := t.send(ctx, t.plugin.Spec.ReviewVersion(), &again)
		if second.Outcome != decision.Changed && second.fault == nil {
			return
		}
		what := "changed " + strings.Join(second.Changed, ", ") + " again"
		if second.fault != nil {
			what = "failed (" + second.fault.Error() + ")"
		}
		t.note(t.plugin.Spec.ReinvocationPolicy == regv1.IfNeededReinvocationPolicy,
			"it is not idempotent: shown its own output, it "+what+"; have it leave alone an object that already has its change")
	default:
		t.Answer = "allowed " + subject
	}
}

// send runs a request through a gateway of this one plugin, which is routed everything.
func (t *trial) send(ctx context.Context, version string, request *review.Request) outcome {
	object := t.plugin.Object.DeepCopy()
	s, all := &object.Spec, []string{"*"}
	s.Kinds, s.Operations, s.NamespaceSelector, s.ObjectSelector, s.MatchConditions = nil, nil, nil, nil, nil
	s.Rules = []api.Rule{{Operations: []regv1.OperationType{regv1.OperationAll}, APIGroups: all, APIVersions: all, Resources: []string{"*/*"}}}
	s.Mode, s.FailurePolicy, s.AdmissionReviewVersions = api.Enforce, regv1.Fail, []string{version}
	table := routing.NewTable(routing.Environment{}, []*routing.Plugin{routing.NewCompiler(false).Compile(object, t.plugin.Origin)})

	e := gateway.Explain(ctx, table, t.pool, request, t.Log)
	o := outcome{object: e.Object}
	for _, phase := range e.Phases {
		for _, call := range phase.Calls {
			o.Call = call
		}
	}
	if o.Outcome == decision.Failed {
		o.fault = &review.Fault{Cause: o.Cause, Detail: o.Detail, Quote: o.Message}
	}
	return o
}

func (t *trial) add(certain bool, fault *review.Fault) {
	text := fault.Error()
	switch fault.Cause {
	case review.Unreachable:
		text += "; start the plugin, or correct its clientConfig"
	case review.BadPath:
		text += "; correct the path in its clientConfig"
	case review.HTTPStatus, review.Timeout, review.BadReply:
		text += "; it must answer a dry run in time, with HTTP 200 and a review"
	case review.Writes:
		text += "; add that to writes, or have it leave the field alone"
	default: // the detail names the fix
	}
	t.note(certain, text)
}

func (t *trial) note(certain bool, text string) {
	if certain {
		t.Faults = append(t.Faults, text)
	} else {
		t.Warnings = append(t.Warnings, text)
	}
}
