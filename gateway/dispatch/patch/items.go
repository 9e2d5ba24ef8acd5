package patch

import "slices"

// mergeKeys are the members by which Kubernetes knows the items of a list. For any other list it is "name".
var mergeKeys = map[string][]string{
	"conditions":                {"type"},
	"hostAliases":               {"ip"},
	"ownerReferences":           {"uid"},
	"ports":                     {"containerPort", "port"},
	"topologySpreadConstraints": {"topologyKey"},
	"volumeDevices":             {"devicePath"},
	"volumeMounts":              {"mountPath"},
}

// item is one item of a list, in one version of a document.
type item struct {
	text string
	// id is a hash of its merge key if it is keyed, and else of all its content. No two items of a list share one.
	id    uint64
	keyed bool
	// partner is its index in the other version, or -1.
	partner int
}

// identify returns the items of the list in a field.
func identify(field, list string) []item {
	keys := append([]string{}, mergeKeys[field]...)
	keys = append(keys, "name")
	var found []item
	repeats := map[uint64]uint64{}
	for _, text := range items(list) {
		key := mergeKey(text, keys)
		s := scanner{text: text}
		if key != "" {
			s.text = key
		}
		hash := s.value()
		found = append(found, item{text: text, id: mix(hash, repeats[hash]), keyed: key != "", partner: -1})
		repeats[hash]++
	}
	return found
}

// mergeKey returns the value of the first of these keys that an item has.
func mergeKey(item string, keys []string) string {
	if !isObject(item) {
		return ""
	}
	for _, key := range keys {
		if value := child(item, key); value != "" {
			return value
		}
	}
	return ""
}

// pairItems finds the partners in two versions of a list. If as many items without a key came as went, they are taken
// to have been changed, in their order.
func pairItems(before, after []item) {
	pair := func(i, j int) {
		before[i].partner = j
		after[j].partner = i
	}
	byID, byText := make(map[uint64]int, len(before)), make(map[string]int, len(before))
	for i, old := range slices.Backward(before) {
		byID[old.id] = i
		byText[old.text] = i
	}
	// An unchanged item comes first, so that it is not taken for a new one with the same key.
	for j, present := range after {
		if i, found := byText[present.text]; found && before[i].partner < 0 {
			pair(i, j)
		}
	}
	for j, present := range after {
		if i, found := byID[present.id]; found && before[i].partner < 0 && present.partner < 0 {
			pair(i, j)
		}
	}
	went, came := leftOver(before), leftOver(after)
	if len(went) == len(came) {
		for n := range went {
			pair(went[n], came[n])
		}
	}
}

// leftOver returns the indexes of the items that have neither a key nor a partner.
func leftOver(items []item) (indexes []int) {
	for i, it := range items {
		if !it.keyed && it.partner < 0 {
			indexes = append(indexes, i)
		}
	}
	return indexes
}
