package explain

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/gateway/observe/story"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/client"
)

// AccountsPath is where a gateway takes an Inquiry.
const AccountsPath = "/v1/explain/accounts"

// The time that a gateway gets for an inquiry without dry runs, and for one with.
const (
	markTimeout     = 5 * time.Second
	accountsTimeout = 20 * time.Second
)

// Gateway tells a user what the plugins did in that user's own dry runs.
type Gateway interface {
	Accounts(context.Context, Inquiry) (*Report, error)
}

// Inquiry asks about dry runs that were sent after a mark. Without any, it asks for a mark.
type Inquiry struct {
	After   Mark     `json:"after"`
	DryRuns []DryRun `json:"dryRuns,omitempty"`
}

// Mark tells later reviews from earlier ones, even if the clocks of the caller and the replicas differ.
type Mark struct {
	// Since is a little before the mark. Seen has the ids of the user's reviews between the two.
	Since time.Time `json:"since"`
	Seen  []uint64  `json:"seen,omitempty"`
}

// DryRun is a request that was sent to the apiserver.
type DryRun struct {
	Operation admissionv1.Operation `json:"operation"`
	Kind      api.GroupVersionKind  `json:"kind"`
	Resource  string                `json:"resource"`
	Namespace string                `json:"namespace,omitempty"`
	// Name is as in an Explanation.
	Name      string            `json:"name"`
	Labels    map[string]string `json:"labels,omitempty"`
	OldLabels map[string]string `json:"oldLabels,omitempty"`
	Allowed   bool              `json:"allowed"`
}

// Report answers an Inquiry, with a mark or with an account of each dry run.
type Report struct {
	Mark     Mark      `json:"mark,omitzero"`
	Accounts []Account `json:"accounts,omitempty"`
}

// Account is the gateway's part of an Explanation.
type Account struct {
	// Story is nil if no review is known.
	Story        *story.Story    `json:"story,omitempty"`
	NotCalled    []decision.Skip `json:"notCalled,omitempty"`
	OtherPlugins int             `json:"otherPlugins,omitempty"`
	Notes        []string        `json:"notes,omitempty"`
}

// Remote is a Gateway in another process.
type Remote struct{ Client *client.Client }

// Accounts sends the inquiry to the gateway's admin API.
func (r Remote) Accounts(ctx context.Context, inquiry Inquiry) (*Report, error) {
	body, err := json.Marshal(inquiry)
	if err != nil {
		return nil, err
	}
	report := new(Report)
	_, err = r.Client.Do(ctx, http.MethodPost, AccountsPath, body, report)
	return report, err
}

// narrator adds the gateway's accounts to explanations.
type narrator struct {
	gateway Gateway
	mark    Mark
	err     error

	dryRuns      []DryRun
	explanations []*Explanation
}

// newNarrator must be called before the dry runs are sent.
func newNarrator(ctx context.Context, gateway Gateway) *narrator {
	ctx, cancel := context.WithTimeout(ctx, markTimeout)
	defer cancel()
	report, err := gateway.Accounts(ctx, Inquiry{})
	if err != nil {
		return &narrator{err: err}
	}
	return &narrator{gateway: gateway, mark: report.Mark}
}

func (n *narrator) add(k *kubectl) {
	e := k.explanation
	run := DryRun{
		Operation: e.Operation, Kind: api.GroupVersionKind(k.resource.Kind), Resource: k.resource.Name,
		Namespace: e.Namespace, Name: e.Name, Allowed: e.Allowed, Labels: cmp.Or(k.final, k.object).GetLabels(),
	}
	run.OldLabels = run.Labels
	if k.live != nil && k.live.GetKind() == k.object.GetKind() {
		run.OldLabels = k.live.GetLabels()
	}
	n.dryRuns = append(n.dryRuns, run)
	n.explanations = append(n.explanations, e)
}

func (n *narrator) tell(ctx context.Context) {
	accounts := n.accounts(ctx)
	for i, e := range n.explanations {
		if i >= len(accounts) {
			e.note("The verdict is the apiserver's, but usher cannot say which plugin did what: %v", n.err)
			continue
		}
		a := accounts[i]
		e.NotCalled, e.OtherPlugins = a.NotCalled, a.OtherPlugins
		e.Notes = append(e.Notes, a.Notes...)
		if a.Story != nil {
			e.RequestID, e.Phases = a.Story.ID, a.Story.Reviews
		}
	}
}

// accounts gives as many as it can get. If any is missing, it sets n.err.
func (n *narrator) accounts(ctx context.Context) []Account {
	if n.err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, accountsTimeout)
	defer cancel()
	var all []Account
	for dryRuns := range slices.Chunk(n.dryRuns, MaxObjects) {
		report, err := n.gateway.Accounts(ctx, Inquiry{After: n.mark, DryRuns: dryRuns})
		if err != nil || len(report.Accounts) != len(dryRuns) {
			n.err = cmp.Or(err, errors.New("the gateway's answer does not fit the question"))
			break
		}
		all = append(all, report.Accounts...)
	}
	return all
}
