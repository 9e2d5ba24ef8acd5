// Package scan is the gateway's side of usher scan: it says which resources the plugins need, and judges batches of
// stored objects as dry runs. It keeps nothing between two calls, so any replica can take the next one.
//
// Package crawl is the client's side. It reads the objects, so usher itself needs no right to them.
package scan

import (
	"encoding/json"
	"fmt"

	"github.com/tidwall/gjson"
	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/plugins/api"
)

// The paths of the admin API. Both take a POST, and ?namespace= unless the scan is of the whole cluster.
const (
	PlanPath  = "/v1/scan/plan"
	BatchPath = "/v1/scan"
)

// The limits of a body.
const (
	MaxBytes   = 8 << 20
	MaxObjects = 500
	// maxItems bounds every list, because a decoded item takes far more memory than its shortest text.
	maxItems = 20_000
)

// Resource is a resource in one version.
type Resource struct {
	Group      string `json:"group"`
	Version    string `json:"version"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	Namespaced bool   `json:"namespaced"`
}

// GVK is the kind of the resource's objects.
func (r Resource) GVK() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: r.Group, Version: r.Version, Kind: r.Kind}
}

// String is the name as kubectl takes it, as in "deployments.apps".
func (r Resource) String() string {
	return schema.GroupResource{Group: r.Group, Resource: r.Name}.String()
}

// Inquiry asks for a plan.
type Inquiry struct {
	// Plugins are names. None means all mutators and validators.
	Plugins []string `json:"plugins,omitempty"`
	// Operation is CREATE or UPDATE. Empty means both.
	Operation admissionv1.Operation `json:"operation,omitempty"`
	Secrets   bool                  `json:"secrets,omitempty"`
	// Resources are those that can be listed and written, with the preferred version of each first.
	Resources []Resource `json:"resources"`
	// Undiscovered are the API versions that did not say which resources they have, as in "example.com/v1".
	Undiscovered []string `json:"undiscovered,omitempty"`
}

// Native is a webhook that the apiserver calls directly, so that no scan can ask it.
type Native struct {
	// Plugin is the name that it would have behind usher.
	Plugin string
	// Down says that it would be adopted, if usher could call it.
	Down bool
}

// Plan says what to read, and for whom.
type Plan struct {
	Plugins []Plugin `json:"plugins"`
	Targets []Target `json:"targets"`
	// Notes say what is left out on purpose. Gaps say what should be read, and cannot be.
	Notes []string `json:"notes,omitempty"`
	Gaps  []string `json:"gaps,omitempty"`
}

// Plugin is one of those that a scan asks.
type Plugin struct {
	Name string   `json:"name"`
	Type api.Type `json:"type"`
	Mode api.Mode `json:"mode"`
	// Revision changes when the plugin is edited.
	Revision string `json:"revision"`
}

// Target is a resource to read, with the plugins that get its objects in that version, by operation.
type Target struct {
	Resource Resource `json:"resource"`
	Create   []string `json:"create,omitempty"`
	Update   []string `json:"update,omitempty"`
	// Again says that an earlier target has the same objects, in another version or group.
	Again bool `json:"again,omitempty"`
}

// Batch is some objects of a target, as a list has them.
type Batch struct {
	Resource Resource          `json:"resource"`
	Create   []string          `json:"create,omitempty"`
	Update   []string          `json:"update,omitempty"`
	Objects  []json.RawMessage `json:"objects"`
}

// Results are what came of a batch.
type Results struct {
	// Done counts the objects that are done with, from the first on. It is at least 1. Send the others again.
	Done int `json:"done"`
	// Revisions are those of the batch's plugins. One that no longer exists has none, and was not asked.
	Revisions map[string]string `json:"revisions"`
	// Judged counts, by plugin, the objects that it matches and has answered all calls for.
	Judged map[string]int `json:"judged"`
	// Skipped counts, by plugin, the objects that only its matchConditions have kept from it.
	Skipped  map[string]int `json:"skipped"`
	Findings []Finding      `json:"findings"`
}

// Verdict is the kind of a finding.
type Verdict string

// The verdicts.
const (
	Refused   Verdict = "refused"
	Changed   Verdict = "changed"
	Warned    Verdict = "warned"
	NotJudged Verdict = "notJudged"
)

// Finding is one thing that one plugin has to say about one object.
type Finding struct {
	// Object is an index into the batch.
	Object     int                     `json:"object"`
	Plugin     string                  `json:"plugin"`
	Verdict    Verdict                 `json:"verdict"`
	Operations []admissionv1.Operation `json:"operations"`
	Reason     string                  `json:"reason"`
	// Cause is set for NotJudged.
	Cause review.Cause `json:"cause,omitempty"`
}

// TimedOut reports whether the plugin has let a call wait in vain.
func (f Finding) TimedOut() bool { return f.Cause == review.Timeout || f.Cause == review.CircuitOpen }

// Decode reads the body of a request. Its error is a Status.
func Decode[T Inquiry | Batch](body []byte) (*T, error) {
	for _, member := range gjson.ParseBytes(body).ForEach {
		if member.IsArray() && member.Get("#").Int() > maxItems {
			return nil, apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("a list has over %d items", maxItems))
		}
	}
	decoded := new(T)
	if err := json.Unmarshal(body, decoded); err != nil {
		return nil, badRequest("the body is not as /openapi.yaml describes it: %v", err)
	}
	return decoded, nil
}

func badRequest(format string, args ...any) error {
	return apierrors.NewBadRequest(fmt.Sprintf(format, args...))
}
