package dispatch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/gateway/dispatch/patch"
	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// explainTimeout is the time that both phases of an explanation have together.
const explainTimeout = 30 * time.Second

// Explanation is a dry run of one object through both phases. It holds the object's values, so it is only for the
// caller who sent the object, and is never stored.
type Explanation struct {
	Allowed bool `json:"allowed"`
	// Status is the refusal, with every denial.
	Status   *metav1.Status `json:"status,omitempty"`
	Warnings []string       `json:"warnings,omitempty"`
	// Phases has the mutating phase, and the validating phase unless a mutator refused the object.
	Phases []*decision.Record `json:"phases"`
	// Diffs are what each mutator changed, or would have changed, in the order of the chain.
	Diffs []Diff `json:"diffs,omitempty"`
	// Object is the object as the mutators left it, with its defaults.
	Object json.RawMessage `json:"object,omitempty"`
}

// Diff is what one mutator changed.
type Diff struct {
	Plugin  string        `json:"plugin"`
	Mode    api.Mode      `json:"mode"`
	Changes patch.Changes `json:"changes"`
}

// Explain takes a request through all mutators of a table, and their output through all its validators. The request
// must be a dry run, and its object must have its defaults.
func (d *Dispatcher) Explain(ctx context.Context, table *routing.Table, admission *review.Request) *Explanation {
	ctx, cancel := context.WithTimeout(ctx, explainTimeout)
	defer cancel()

	mutated := d.Run(ctx, table.All(api.Mutating), admission, Options{Phase: api.Mutating, Purpose: Explaining})
	e := &Explanation{Object: mutated.Object}
	e.addPhase(mutated)
	if !e.Allowed {
		return e
	}

	output := forValidators(admission, mutated.Object)
	validated := d.Run(ctx, table.All(api.Validating), output, Options{Phase: api.Validating, Purpose: Explaining})
	e.addPhase(validated)
	return e
}

// forValidators gives the request with the mutators' object. Between the phases of a CREATE, the apiserver gives an
// object its uid, its time and, from a generateName, its name.
func forValidators(admission *review.Request, object []byte) *review.Request {
	output := *admission
	output.Object.Raw = object
	if admission.Operation != admissionv1.Create {
		return &output
	}
	metadata := gjson.GetBytes(object, "metadata")
	name := cmp.Or(metadata.Get("name").Str, metadata.Get("generateName").Str+"x7k2p")
	object, nameErr := sjson.SetBytes(object, "metadata.name", name)
	object, uidErr := sjson.SetBytes(object, "metadata.uid", "00000000-0000-4000-8000-000000000000")
	object, timeErr := sjson.SetBytes(object, "metadata.creationTimestamp", time.Now().UTC().Format(time.RFC3339))
	request := admission.AdmissionRequest
	request.Name = name
	created, err := review.DryRun(request, object, nil)
	if errors.Join(nameErr, uidErr, timeErr, err) != nil {
		return &output // A mutator has made the metadata something else than a map.
	}
	return created
}

// addPhase waits until a phase is finished, and adds it to the explanation.
func (e *Explanation) addPhase(result *Result) {
	e.Phases = append(e.Phases, result.Wait())
	e.Allowed = result.Response.Allowed
	e.Status = result.Response.Result
	e.Warnings = append(e.Warnings, result.Response.Warnings...)
	for _, c := range result.request.calls {
		if len(c.changes) > 0 {
			e.Diffs = append(e.Diffs, Diff{Plugin: c.plugin.Name, Mode: c.mode, Changes: c.changes})
		}
	}
}
