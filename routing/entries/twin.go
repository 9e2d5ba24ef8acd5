package entries

import (
	"cmp"
	"slices"
	"strings"

	regv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// An adopted configuration is called the original. Its twin has an entry for each of its webhooks, with the
// same name and the same match. The original's webhooks are parked, so that the apiserver does not call them too.
const (
	// TwinSuffix makes a twin's name sort right after its original's, so that the mutators keep their order.
	TwinSuffix = "--usher"
	// TwinAnnotation on a twin holds the name of its original.
	TwinAnnotation = api.Group + "/twin-of"
	// LeavingAnnotation on a twin says that it is about to be deleted, so that nothing may be parked for it.
	LeavingAnnotation = api.Group + "/leaving"

	// cloudOptOut, as a label or an annotation, keeps AKS from adding selector terms to a configuration.
	cloudOptOut = "admissions.enforcer/disabled"
)

// IsTwin reports whether a configuration, which may be nil, is a twin. One that has lost its annotation still
// has paths that only usher writes, and must be mended or deleted like any other.
func IsTwin(c *Configuration) bool {
	if c == nil || !strings.HasSuffix(c.Name, TwinSuffix) {
		return false
	}
	return c.Annotations[TwinAnnotation]+TwinSuffix == c.Name || slices.ContainsFunc(c.Webhooks, func(w Webhook) bool {
		members, _ := routing.ParsePath(TypeOf(c), PathOf(w))
		return len(members) == 1 && members[0].Revision.Adopted() && strings.Contains(PathOf(w), sealTag)
	})
}

// IsUshers reports whether usher has written a configuration, whatever its purpose.
func IsUshers(c *Configuration) bool {
	return IsOwn(c) || IsTwin(c) || c.Name == SeparateName || c.Name == ProbeName
}

// Twin gives the twin of an original, with an entry for each of these adopted webhooks.
// It has none of the original's labels and annotations, because CA injectors select on those.
func (p *Plan) Twin(
	original *Configuration, plugins []*routing.Plugin, gateway regv1.WebhookClientConfig, seal Seal,
) *Configuration {
	twin := NewConfiguration(TypeOf(original), original.Name+TwinSuffix)
	twin.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: original.APIVersion, Kind: original.Kind, Name: original.Name, UID: original.UID,
	}}
	twin.Labels = map[string]string{cloudOptOut: original.Labels[cloudOptOut]}
	twin.Annotations = map[string]string{
		TwinAnnotation: original.Name, GatewayAnnotation: BaseURL(gateway),
		cloudOptOut: original.Annotations[cloudOptOut],
	}
	for _, plugin := range plugins {
		e := TwinEntry(plugin, p.Table.Environment.Namespace)
		e.kubeMinor = p.KubeMinor
		twin.Webhooks = append(twin.Webhooks, e.webhook(at(gateway, seal.Sign(e.path()))))
	}
	return twin
}

// TwinEntry gives the entry of an adopted webhook. The namespace is usher's.
func TwinEntry(p *routing.Plugin, namespace string) *Entry {
	return &Entry{
		Name: p.Adopted.Webhook, Type: p.Spec.Type, Configuration: p.Adopted.Configuration + TwinSuffix,
		Plugins: []*routing.Plugin{p}, Apart: "it is adopted, and keeps its name and its place",
		members: []member{newMember(p, Input{Apart: true})}, namespace: namespace,
	}
}

// Pair is the two configurations of a type that have an original's name and its twin's. Each may be nil.
type Pair struct {
	Type     api.Type
	Name     string
	Original *Configuration
	// Twin can be an earlier original's. It is nil if somebody else's configuration has the name.
	Twin *Configuration
}

// NewPair takes the configurations of the two names.
func NewPair(typ api.Type, name string, original, second *Configuration) Pair {
	pair := Pair{Type: typ, Name: name, Original: original}
	if IsTwin(second) {
		pair.Twin = second
	}
	return pair
}

// Pairs gives a pair for each original or twin among the configurations, by name and then by type.
func Pairs(configurations []*Configuration) []Pair {
	type key struct {
		typ  api.Type
		name string
	}
	byKey := map[key]*Configuration{}
	for _, c := range configurations {
		byKey[key{TypeOf(c), c.Name}] = c
	}
	var pairs []Pair
	for k, c := range byKey {
		original := key{k.typ, strings.TrimSuffix(k.name, TwinSuffix)}
		if !IsUshers(c) {
			pairs = append(pairs, NewPair(k.typ, k.name, c, byKey[key{k.typ, k.name + TwinSuffix}]))
		} else if IsTwin(c) && byKey[original] == nil {
			pairs = append(pairs, NewPair(k.typ, original.name, nil, c))
		}
	}
	slices.SortFunc(pairs, func(a, b Pair) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), cmp.Compare(a.Type, b.Type))
	})
	return pairs
}

// Current reports whether there is a twin, and it belongs to this very original.
func (p Pair) Current() bool {
	return p.Original != nil && p.Twin != nil && slices.ContainsFunc(p.Twin.OwnerReferences,
		func(owner metav1.OwnerReference) bool { return owner.UID == p.Original.UID })
}

// Leaving reports whether someone has begun to release the pair.
func (p Pair) Leaving() bool { return p.Twin != nil && p.Twin.Annotations[LeavingAnnotation] != "" }

// Entry gives the current twin's entry for a webhook, or nil.
func (p Pair) Entry(webhook string) *Webhook {
	if !p.Current() {
		return nil
	}
	if i := slices.IndexFunc(p.Twin.Webhooks, func(w Webhook) bool { return w.Name == webhook }); i >= 0 {
		return &p.Twin.Webhooks[i]
	}
	return nil
}

// Broken reports whether a webhook is parked and has no entry. Its policy is then switched off.
func (p Pair) Broken() bool {
	for webhook := range Parks(p.Original) {
		if p.Entry(webhook) == nil {
			return true
		}
	}
	return false
}

// Untouched reports whether usher has left no trace.
func (p Pair) Untouched() bool {
	marked := p.Original != nil && p.Original.Annotations[UnparkedAnnotation] != ""
	return p.Twin == nil && len(Parks(p.Original)) == 0 && !marked
}
