package verdict

import (
	"fmt"
	"net/http"
	"strings"
	"unicode"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/plugins/api"
)

// The keys of usher's own audit annotations. Each lists plugins, or their overrides, with commas between.
const (
	ChangedBy    = "changed-by"
	DeniedBy     = "denied-by"
	FailedClosed = "failed-closed"
	FailedOpen   = "failed-open"
	WarnedBy     = "warned-by"
	Overrides    = "overrides"
)

// maxAuditKey is the longest key that the apiserver takes after the entry's name.
const maxAuditKey = 63

// Verdict gathers outcomes, which must be added in the plugins' order. The zero value allows.
type Verdict struct {
	// Adopted names the plugin whose twin was called, if one was. The apiserver
	// then names that webhook itself, so what it says passes through unchanged.
	Adopted string

	refusals    []Refusal
	warnings    []string
	annotations map[string]string
}

// Heard takes the warnings and audit annotations of a reply. Warnings pass
// one by one and with no prefix, as the apiserver filters and merges them.
func (v *Verdict) Heard(plugin string, reply *review.Reply) {
	for _, warning := range reply.Warnings {
		v.warnings = append(v.warnings, OneLine(warning))
	}
	for key, value := range reply.AuditAnnotations {
		// A plugin's name has no underscore, so keys cannot collide. The first value stays, as natively.
		if plugin != v.Adopted {
			key = api.Shorten(plugin+"_"+key, maxAuditKey)
		}
		if v.annotations[key] == "" {
			v.annotate(key, value)
		}
	}
	if reply.Misplaced {
		v.Warn(plugin, `sent its Status under "result"; the key must be "status", or the apiserver shows no reason`)
	}
}

// Changed notes that a plugin changed the object.
func (v *Verdict) Changed(plugin string) { v.list(ChangedBy, plugin) }

// Overridden notes the use of an override.
func (v *Verdict) Overridden(use string) { v.list(Overrides, use) }

// Refuse adds a reason to refuse.
func (v *Verdict) Refuse(r Refusal) {
	v.refusals = append(v.refusals, r)
	if r.isDenial() {
		v.list(DeniedBy, r.Plugin)
	} else {
		v.list(FailedClosed, r.Plugin)
	}
}

// Skip notes that a plugin failed, and that its policy is to go on without it.
func (v *Verdict) Skip(plugin string, callErr *review.CallError) {
	v.Warn(plugin, "was skipped, as its failurePolicy is Ignore: "+failure(callErr.Cause))
	v.list(FailedOpen, plugin)
}

// Advise turns the refusal of a plugin in Warn mode into a warning.
func (v *Verdict) Advise(r Refusal) {
	text := r.Text()
	if !r.isDenial() {
		text = failure(r.Cause)
	}
	v.Warn(r.Plugin, "(mode Warn): "+text)
	v.list(WarnedBy, r.Plugin)
}

// failure is all that a user is told about a failed call that does not refuse the request.
// Natively the user is told nothing, so it has neither the plugin's address nor its reply.
func failure(cause review.Cause) string { return fmt.Sprintf("failed (%s)", cause) }

// Refused reports whether there is a reason to refuse.
func (v *Verdict) Refused() bool { return len(v.refusals) > 0 }

func (v *Verdict) onlyAdoptedRefuses() bool {
	return len(v.refusals) == 1 && v.refusals[0].Plugin == v.Adopted
}

// Code is the status code of a refusal.
func (v *Verdict) Code() int32 {
	if len(v.refusals) == 1 {
		return v.refusals[0].Status.Code
	}
	code, _ := foldCodes(v.refusals)
	return code
}

// AdoptedFailed reports whether the one reason to refuse is that the call to the adopted webhook failed.
func (v *Verdict) AdoptedFailed() bool {
	return v.onlyAdoptedRefuses() && !v.refusals[0].isDenial() && v.Code() == http.StatusInternalServerError
}

// Response returns the answer. It carries the patch only if the request is allowed.
func (v *Verdict) Response(patch []byte) admissionv1.AdmissionResponse {
	response := admissionv1.AdmissionResponse{
		Allowed:          !v.Refused(),
		Warnings:         v.warnings,
		AuditAnnotations: v.annotations,
	}
	switch {
	case v.onlyAdoptedRefuses() && v.refusals[0].isDenial():
		response.Result = v.refusals[0].given
	case v.Refused():
		response.Result = fold(v.refusals)
	case patch != nil:
		response.Patch = patch
		response.PatchType = new(admissionv1.PatchTypeJSONPatch)
	}
	return response
}

// Warn adds a warning of usher's own about a plugin.
func (v *Verdict) Warn(plugin, text string) {
	v.warnings = append(v.warnings, fmt.Sprintf("plugin %q %s", plugin, OneLine(text)))
}

// OneLine makes text fit for a Warning header. The apiserver drops a warning that has a control character.
func OneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

func (v *Verdict) list(key, plugin string) {
	if names := v.annotations[key]; !strings.Contains(","+names+",", ","+plugin+",") {
		v.annotate(key, strings.TrimPrefix(names+","+plugin, ","))
	}
}

func (v *Verdict) annotate(key, value string) {
	if v.annotations == nil {
		v.annotations = map[string]string{}
	}
	v.annotations[key] = value
}
