package patch

// Outline tells whether two Kubernetes objects are equal, and in which parts they are not. It is the same in every
// process. Whoever has it can test a guess at the object's values, so it must be kept like the object.
//
// It leaves out what the apiserver itself sets between the mutators and the validators.
type Outline struct {
	// Whole is zero only in the zero Outline.
	Whole uint64
	// Parts are short, so two that are equal are only a hint.
	Parts [16]uint16
	// Labels is a Bloom filter of the labels, with their values.
	Labels uint64
	// Leaves counts the strings, numbers and booleans.
	Leaves int
}

// Identity is the metadata that says which object it is. Each field is JSON, and shares the object's memory.
type Identity struct {
	GenerateName, UID, ResourceVersion, OwnerReferences string
}

// The fields that admission changes most often have a part of their own. All others share the remaining parts.
const (
	labelsPart = iota
	annotationsPart
	metadataPart
	containersPart
	initContainersPart
	volumesPart
	affinityPart
	tolerationsPart
	firstSharedPart
)

// NewOutline reads a whole object. Its status counts only if withStatus is true.
func NewOutline(object []byte, withStatus bool) (Outline, Identity) {
	o := outliner{scanner: scanner{text: view(object)}}
	for key := range o.scanner.members() {
		switch {
		case key == "metadata":
			o.readMetadata(true)
		case key == "status" && !withStatus:
			o.skip()
		case o.scanner.peek() == '{':
			for field := range o.scanner.members() {
				o.add(partOf(field), hashMember(key, hashMember(field, o.scanner.value())))
			}
		default:
			o.add(partOf(key), hashMember(key, o.scanner.value()))
		}
	}
	o.outline.Whole |= 1
	o.outline.Leaves = o.scanner.leaves
	return o.outline, o.identity
}

// Identify reads no more of an object than it must.
func Identify(object []byte) Identity {
	o := outliner{scanner: scanner{text: view(object)}}
	for key := range o.scanner.members() {
		if key == "metadata" {
			o.readMetadata(false)
			break
		}
		o.skip()
	}
	return o.identity
}

type outliner struct {
	scanner  scanner
	outline  Outline
	identity Identity
}

func (o *outliner) readMetadata(whole bool) {
	named := false
	for key := range o.scanner.members() {
		switch key {
		case "name":
			named = true
			o.skip()
		case "managedFields":
			// They are long. In a built-in kind they come last, and in a custom one they come before the name.
			if named && !whole {
				return
			}
			o.skip()
		case "namespace", "selfLink", "generation", "creationTimestamp":
			o.skip()
		case "generateName":
			o.identity.GenerateName = o.skip()
		case "uid":
			o.identity.UID = o.skip()
		case "resourceVersion":
			o.identity.ResourceVersion = o.skip()
		case "ownerReferences":
			text, hash := o.scanner.raw()
			o.identity.OwnerReferences = text
			o.add(metadataPart, hashMember(key, hash))
		case "labels":
			o.readLabels()
		case "annotations":
			o.add(annotationsPart, hashMember(key, o.scanner.value()))
		default:
			o.add(metadataPart, hashMember(key, o.scanner.value()))
		}
	}
}

func (o *outliner) readLabels() {
	for key := range o.scanner.members() {
		hash := hashMember(key, o.scanner.value())
		o.add(labelsPart, hash)
		o.outline.Labels |= 1<<(hash%64) | 1<<(hash>>58)
	}
}

// skip reads a value that does not count, and returns its text.
func (o *outliner) skip() string {
	leaves := o.scanner.leaves
	text, _ := o.scanner.raw()
	o.scanner.leaves = leaves
	return text
}

func (o *outliner) add(part int, hash uint64) {
	o.outline.Whole += hash
	o.outline.Parts[part] += uint16(hash >> 48)
}

func partOf(field string) int {
	switch field {
	case "containers":
		return containersPart
	case "initContainers":
		return initContainersPart
	case "volumes":
		return volumesPart
	case "affinity":
		return affinityPart
	case "tolerations":
		return tolerationsPart
	default:
		return firstSharedPart + int(Hash(field)>>61)
	}
}

// Differences has a bit for each part that differs. It is zero only if the objects are known to be equal.
func (o *Outline) Differences(other *Outline) (parts uint32) {
	const unseen = 1 << len(o.Parts)
	switch {
	case o.Whole == 0 || other.Whole == 0:
		return 2*unseen - 1
	case o.Whole == other.Whole:
		return 0
	}
	for i := range o.Parts {
		if o.Parts[i] != other.Parts[i] {
			parts |= 1 << i
		}
	}
	return parts | unseen
}
