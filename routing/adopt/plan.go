package adopt

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/entries"
)

// Survey is what a plan is made from. It comes from a cluster or from files.
type Survey struct {
	Cluster
	Adoptions []*api.Adoption
	// Environment has the namespace that usher runs in, or will.
	Environment routing.Environment
}

// Fate is what becomes of a configuration.
type Fate string

// The fates, as a plan shows them.
const (
	// Moves holds only if the trial call passes.
	Moves   Fate = "moves"
	Adopted Fate = "is adopted"
	Stays   Fate = "stays native"
	// Waits is for a name that no configuration has yet.
	Waits Fate = "waits"
	// Refused is for a name that no Adoption can have.
	Refused Fate = "is refused"
)

// Item is one configuration in a plan. If its fate is Waits or Refused, it is only a name.
type Item struct {
	Name     string
	Type     api.Type
	Webhooks int
	Managers []string
	Fate     Fate
	// Obstacle says why it stays native, or is refused.
	Obstacle string
}

// Plan says what adopting would do.
type Plan struct {
	// Items are sorted by name, and then by type.
	Items []Item
	Risks []Risk
	// Adoptions are those that are to exist. One that exists already has its present spec.
	Adoptions []*api.Adoption
	// Missing counts those that do not exist yet.
	Missing int
}

// NewPlan plans for these names, or for all of other people's configurations if there is no name.
func NewPlan(ctx context.Context, survey Survey, names []string) (*Plan, error) {
	if err := checkNames(survey.Configurations); err != nil {
		return nil, err
	}
	plan := new(Plan)
	compiler := routing.NewCompiler(true)
	risks := newRisks(survey.Environment)
	for _, pair := range entries.Pairs(survey.Configurations) {
		if pair.Original == nil {
			continue
		}
		plugins := Plugins(compiler, pair.Original, nil)
		item := survey.item(pair, plugins)
		chosen := len(names) == 0 || slices.Contains(names, pair.Name)
		if chosen {
			plan.Items = append(plan.Items, item)
			risks.addOwn(ctx, item, plugins)
		}
		if item.Fate == Stays || item.Fate == Moves && !chosen {
			risks.addNative(ctx, item, plugins)
		}
	}
	for _, name := range names {
		if len(plan.Named(name)) == 0 {
			plan.Items = append(plan.Items, bareName(name))
		}
	}
	slices.SortStableFunc(plan.Items, func(a, b Item) int { return strings.Compare(a.Name, b.Name) })
	plan.Risks = risks.found()
	plan.addAdoptions(survey)
	return plan, nil
}

// checkNames finds what a file can have and a cluster cannot.
func checkNames(configurations []*entries.Configuration) error {
	seen := map[string]bool{}
	for _, c := range configurations {
		if problems := validation.IsDNS1123Subdomain(c.Name); len(problems) > 0 {
			return fmt.Errorf("a %s has the name %q: %s", c.Kind, c.Name, problems[0])
		}
		key := c.Kind + " " + c.Name
		if seen[key] {
			return fmt.Errorf("the %s is given twice", key)
		}
		seen[key] = true
	}
	return nil
}

func (s Survey) item(pair entries.Pair, plugins []*routing.Plugin) Item {
	item := Item{Name: pair.Name, Type: pair.Type, Webhooks: len(plugins), Managers: Managers(pair.Original)}
	adoption := s.adoption(pair.Name)
	cluster := s.Cluster
	cluster.Namespace = s.Environment.Namespace
	item.Obstacle = cmp.Or(Obstacle(pair.Original, plugins, cluster), reportedObstacle(adoption, pair.Type))
	parked := pair.Current() && !pair.Leaving() && !pair.Broken() && len(entries.Parks(pair.Original)) == len(plugins)
	switch {
	case item.Obstacle != "":
		item.Fate = Stays
	case parked:
		item.Fate = Adopted
	default:
		item.Fate = Moves
	}
	return item
}

func (s Survey) adoption(name string) *api.Adoption {
	if i := slices.IndexFunc(s.Adoptions, func(a *api.Adoption) bool { return a.Name == name }); i >= 0 {
		return s.Adoptions[i]
	}
	return nil
}

// reportedObstacle is what usher has found out by trying. The adoption may be nil.
func reportedObstacle(adoption *api.Adoption, typ api.Type) string {
	if ready := Readiness(adoption); ready == nil || ready.Reason != string(api.Native) {
		return ""
	}
	for _, w := range adoption.Status.Webhooks {
		if w.Type == typ && w.State == api.Native {
			return w.Message
		}
	}
	return ""
}

// Readiness gives an Adoption's Ready condition. It is nil unless a leader has seen the present generation.
func Readiness(adoption *api.Adoption) *metav1.Condition {
	if adoption == nil {
		return nil
	}
	ready := meta.FindStatusCondition(adoption.Status.Conditions, api.Ready)
	if ready == nil || ready.ObservedGeneration != adoption.Generation {
		return nil
	}
	return ready
}

// CannotCall begins the obstacle of a configuration with a webhook that is out of usher's reach.
const CannotCall = "usher cannot call"

// Uncallable reports whether the status of an Adoption, which may be nil, gives that obstacle for a type.
func Uncallable(adoption *api.Adoption, typ api.Type) bool {
	return adoption != nil && slices.ContainsFunc(adoption.Status.Webhooks, func(w api.WebhookStatus) bool {
		return w.Type == typ && strings.Contains(w.Message, CannotCall)
	})
}

// bareName gives the item for a name that none of other people's configurations has.
func bareName(name string) Item {
	obstacle := Obstacle(entries.NewConfiguration(api.Validating, name), nil, Cluster{})
	if obstacle == "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		obstacle = "no configuration can have that name; give it without the kind, in lower case"
	}
	if obstacle != "" {
		return Item{Name: name, Fate: Refused, Obstacle: obstacle}
	}
	return Item{Name: name, Fate: Waits}
}

// addAdoptions gives a name an Adoption even if only one of its two configurations can move.
func (p *Plan) addAdoptions(survey Survey) {
	added := map[string]bool{}
	for _, item := range p.Items {
		present := survey.adoption(item.Name)
		if added[item.Name] || item.Obstacle != "" && present == nil {
			continue
		}
		added[item.Name] = true
		adoption := &api.Adoption{
			TypeMeta:   metav1.TypeMeta{APIVersion: api.APIVersion, Kind: api.AdoptionKind},
			ObjectMeta: metav1.ObjectMeta{Name: item.Name},
		}
		if present == nil {
			p.Missing++
		} else {
			adoption.Spec = present.Spec
		}
		p.Adoptions = append(p.Adoptions, adoption)
	}
}

// Named gives the items of a name.
func (p *Plan) Named(name string) []Item {
	return slices.DeleteFunc(slices.Clone(p.Items), func(item Item) bool { return item.Name != name })
}

// Unmoved gives the names that are refused, or have a configuration that stays native.
func (p *Plan) Unmoved() []string {
	var names []string
	for _, item := range p.With(Stays, Refused) {
		names = append(names, item.Name)
	}
	return slices.Compact(names)
}

// With gives the items that have one of these fates.
func (p *Plan) With(fates ...Fate) []Item {
	return slices.DeleteFunc(slices.Clone(p.Items), func(item Item) bool { return !slices.Contains(fates, item.Fate) })
}
