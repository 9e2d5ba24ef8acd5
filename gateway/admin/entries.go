package admin

import (
	"cmp"
	"slices"
	"time"

	regv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/usher-gateway/usher/gateway/controller/configuration"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/entries"
)

// Role says what a webhook in one of usher's configurations is for.
type Role string

// The roles of a webhook.
const (
	RoleEntry   Role = "entry"   // it leads to plugins, through usher
	RoleTwin    Role = "twin"    // it leads to an adopted webhook, through usher
	RoleNative  Role = "native"  // an eject has written it, and it calls its plugin directly
	RoleOwn     Role = "own"     // usher answers it itself
	RoleForeign Role = "foreign" // another writer has added it
)

// EntryView is one webhook in one of usher's configurations.
type EntryView struct {
	Name           string                  `json:"name"`
	Type           api.Type                `json:"type"`
	Configuration  string                  `json:"configuration"`
	Role           Role                    `json:"role"`
	Plugins        []string                `json:"plugins"`
	FailurePolicy  regv1.FailurePolicyType `json:"failurePolicy"`
	TimeoutSeconds int32                   `json:"timeoutSeconds"`

	Rules             []regv1.RuleWithOperations `json:"rules,omitempty"`
	NamespaceSelector *metav1.LabelSelector      `json:"namespaceSelector,omitempty"`
	ObjectSelector    *metav1.LabelSelector      `json:"objectSelector,omitempty"`
	MatchConditions   []regv1.MatchCondition     `json:"matchConditions,omitempty"`
	// Foreign are those of the selector terms and conditions that another writer has added.
	Foreign []string `json:"foreign,omitempty"`
	// Apart says why it is not part of another entry.
	Apart string `json:"apart,omitempty"`
}

// EjectView says who has taken usher off the apiserver's path.
type EjectView struct {
	By       string    `json:"by"`
	Watchdog bool      `json:"watchdog"`
	Reason   string    `json:"reason,omitempty"`
	Time     time.Time `json:"time,omitzero"`
	// Undoing says that usher has been asked to take over again, and has not yet done so.
	Undoing bool `json:"undoing"`
}

func ejectView(configurations []*entries.Configuration) *EjectView {
	swapped := slices.IndexFunc(configurations, entries.IsSwapped)
	if swapped < 0 {
		return nil
	}
	eject := cmp.Or(entries.Ejected(configurations), entries.LastEject(configurations[swapped]))
	return &EjectView{
		By: eject.By(), Watchdog: eject.Watchdog, Reason: eject.Reason, Time: eject.Time,
		Undoing: entries.UndoPending(configurations),
	}
}

// rendered are the configurations of a gateway without a cluster. No view shows their address.
func rendered(plan *entries.Plan) []*entries.Configuration {
	address := regv1.WebhookClientConfig{URL: new("https://usher.invalid")}
	return slices.Concat(
		plan.Render(api.Mutating, address, entries.Seal{}), plan.Render(api.Validating, address, entries.Seal{}))
}

// entryViews describes the configurations that usher has written. It leaves out their addresses, since an entry's
// path is a secret. The plan gives only the reasons for being apart.
func entryViews(configurations []*entries.Configuration, plan *entries.Plan) []EntryView {
	views := []EntryView{}
	for _, c := range configurations {
		if !entries.IsUshers(c) {
			continue
		}
		owners, foreign := entries.Owners(c), configuration.DescribeForeign(c)
		for _, w := range c.Webhooks {
			v := EntryView{
				Name: w.Name, Type: entries.TypeOf(c), Configuration: c.Name, Plugins: []string{},
				FailurePolicy: ptr.Deref(w.FailurePolicy, regv1.Fail), TimeoutSeconds: ptr.Deref(w.TimeoutSeconds, 0),
				Rules: w.Rules, NamespaceSelector: w.NamespaceSelector, ObjectSelector: w.ObjectSelector,
				MatchConditions: w.MatchConditions, Foreign: foreign[w.Name],
			}
			role, members := roleOf(c, w, owners)
			v.Role = role
			for _, m := range members {
				v.Plugins = append(v.Plugins, m.Name)
			}
			v.Apart = apart(v, plan)
			views = append(views, v)
		}
	}
	slices.SortStableFunc(views, func(a, b EntryView) int {
		return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Configuration, b.Configuration))
	})
	return views
}

func roleOf(c *entries.Configuration, w entries.Webhook, owners map[string]entries.Owner) (Role, []routing.Member) {
	if entries.IsTwin(c) {
		if members, _ := routing.ParsePath(entries.TypeOf(c), entries.PathOf(w)); len(members) > 0 {
			return RoleTwin, members
		}
		return RoleForeign, nil
	}
	switch owner, owned := owners[w.Name]; {
	case owner.Native || c.Name == entries.SeparateName:
		return RoleNative, owner.Members
	case !owned:
		return RoleForeign, nil
	case len(owner.Members) == 0 || w.Name == routing.ProbeEntry:
		return RoleOwn, nil
	default:
		return RoleEntry, owner.Members
	}
}

// apart is empty for an entry that the plan no longer has, since the reason would be for another one.
func apart(v EntryView, plan *entries.Plan) string {
	if v.Role == RoleTwin {
		if p := plan.Table.Plugin(v.Plugins[0]); p != nil && p.Adopted != nil {
			return entries.TwinEntry(p, "").Apart
		}
	}
	for _, e := range plan.Entries {
		if v.Role == RoleEntry && e.Name == v.Name && slices.Equal(routing.Names(e.Plugins), v.Plugins) {
			return e.Apart
		}
	}
	return ""
}
