// Package explain says what would happen to the objects of a manifest, and which plugin would do what.
//
// Cluster sends a real dry run through the apiserver, and tells it with the gateway's records. Local has no
// apiserver. It calls the plugins itself, and says what it could not check.
package explain

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-gateway/usher/gateway/dispatch"
	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/routing/mapper"
)

// List has an explanation for each object of a manifest, in their order.
type List struct {
	// Allowed is true if every object is allowed.
	Allowed bool           `json:"allowed"`
	Items   []*Explanation `json:"items"`
}

func listOf(items []*Explanation) *List {
	refused := slices.ContainsFunc(items, func(e *Explanation) bool { return !e.Allowed })
	return &List{Allowed: !refused, Items: items}
}

// Judge says whose verdict an explanation has.
type Judge string

// The judges.
const (
	ByAPIServer Judge = "apiserver" // a real dry run
	ByUsher     Judge = "usher"     // the plugins alone
)

// Explanation is a dry run of one object. It holds the object's values, so it is only for the caller who sent the
// object, and is never stored.
type Explanation struct {
	Operation admissionv1.Operation `json:"operation"`
	// Kind is in full, as in "apps/v1 Deployment".
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	// Name is the object's, or its generateName and a star.
	Name string `json:"name,omitempty"`
	// Position is the object's file and line.
	Position string `json:"position"`

	By      Judge `json:"by"`
	Allowed bool  `json:"allowed"`
	// Unchanged says that kubectl apply would send nothing.
	Unchanged bool `json:"unchanged,omitempty"`
	// Status is the refusal.
	Status   *metav1.Status `json:"status,omitempty"`
	Warnings []string       `json:"warnings,omitempty"`
	// Notes say what was not checked or cannot be told. They belong next to the verdict.
	Notes []string `json:"notes,omitempty"`

	// Phases are the reviews, in the order of time.
	Phases []*decision.Record `json:"phases"`
	// RequestID is the id of the dry run's story.
	RequestID uint64 `json:"requestID,omitempty"`
	// NotCalled are the plugins for this kind that are in no review.
	NotCalled []decision.Skip `json:"notCalled,omitempty"`
	// OtherPlugins counts those for other kinds or operations. They are listed nowhere.
	OtherPlugins int `json:"otherPlugins,omitempty"`
	// Diffs are known only if usher has called the plugins itself, because records hold no values.
	Diffs []dispatch.Diff `json:"diffs,omitempty"`
	// Object is the final object.
	Object json.RawMessage `json:"object,omitempty"`

	// Unconverted are the plugins that Local has left out, because they want another version of the kind.
	Unconverted []string `json:"-"`
	// Unapplied are those of the notes that say how the plugins' object would differ in a cluster.
	Unapplied []string `json:"-"`
}

func (e *Explanation) note(format string, args ...any) {
	e.Notes = append(e.Notes, fmt.Sprintf(format, args...))
}

// Operation is what is done with each object of a manifest.
type Operation string

// The operations.
const (
	// Apply creates an object, or updates the one that exists.
	Apply  Operation = "APPLY"
	Create Operation = "CREATE"
	// Update sends its request even if that changes nothing.
	Update Operation = "UPDATE"
	Delete Operation = "DELETE"
)

// ParseOperation takes a name in any case. The empty one is Apply.
func ParseOperation(name string) (Operation, error) {
	switch operation := Operation(strings.ToUpper(name)); operation {
	case "":
		return Apply, nil
	case Apply, Create, Update, Delete:
		return operation, nil
	}
	return "", fmt.Errorf("operation %.64q is not APPLY, CREATE, UPDATE or DELETE", name)
}

// Options say what is done with a manifest.
type Options struct {
	Operation Operation
	// Namespace is for objects that name none. It is "default" if empty.
	Namespace string
	// OnlyNamespace has Cluster refuse an object that names another, as kubectl does with --namespace.
	OnlyNamespace bool

	// The other fields stand in for a cluster, so only Local takes them.

	// User is who the plugins see.
	User authenticationv1.UserInfo
	// Resource replaces the resource name that usher knows or guesses for a kind.
	Resource string
	// ClusterScoped says that the kind has no namespace, whatever usher knows or guesses.
	ClusterScoped bool
	// NamespaceLabels are those of every namespace that the manifest does not define. Nil means unknown.
	NamespaceLabels map[string]string
}

// restMapper has what the options say of a kind. For the rest it goes by Kubernetes' conventions.
func (o Options) restMapper(gvk schema.GroupVersionKind) mapper.RESTMapper {
	mapping := mapper.RESTMapper(nil).ByKind(gvk)
	mapping.Namespaced = mapping.Namespaced && !o.ClusterScoped
	return mapper.RESTMapper{mapping}
}

// maxNames is how many names a note lists.
const maxNames = 8

// listNames gives names for a note.
func listNames(names []string) string {
	if len(names) > maxNames {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNames], ", "), len(names)-maxNames)
	}
	return strings.Join(names, ", ")
}
