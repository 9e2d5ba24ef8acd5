package dispatch

import (
	"bytes"
	"context"
	"hash/maphash"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/usher-gateway/usher/gateway/dispatch/history"
	"github.com/usher-gateway/usher/gateway/dispatch/patch"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// These bound the object that a remembered patch is applied to, and the memory that applying it may take.
const (
	maxRehearsed     = 64 << 10
	maxRehearsalWork = 2 << 20
)

// outlook is the object at one point of the chain, which has come or is expected, and what follows from it.
type outlook struct {
	request *request
	// own are the attributes for the route's plugins, and others those for the mutators of other entries.
	own, others *routing.Attributes
	// defaulted is as in the chain.
	defaulted bool

	keys      map[*routing.Plugin]uint64
	described *history.Situation
}

// rehearsal is the patch that a mutator is expected to give, applied ahead of time.
type rehearsal struct {
	patch []byte
	// next is what the defaults made of patched, with this apiserver version and this argument for defaulted.
	patched, next []byte
	kubeMinor     int
	defaulted     bool
}

// key identifies the review that a mutator would be sent, as far as the mutator reads it.
func (o *outlook) key(p *routing.Plugin) uint64 {
	key, known := o.keys[p]
	if !known {
		seed := o.request.dispatcher.seed
		object := patch.Digest(seed, o.own.Object, reads(p)...)
		key = maphash.Comparable(seed, [3]uint64{maphash.String(seed, p.Name), o.request.digest(), object})
		if o.keys == nil {
			o.keys = map[*routing.Plugin]uint64{}
		}
		o.keys[p] = key
	}
	return key
}

// digest identifies the review, apart from its uid and its object.
func (r *request) digest() uint64 {
	if r.knownDigest == 0 {
		r.knownDigest = r.admission.Digest(r.dispatcher.seed)
	}
	return r.knownDigest
}

func (o *outlook) situation() history.Situation {
	if o.described == nil {
		o.described = new(history.Of(o.request.admission, o.own.Object))
	}
	return *o.described
}

// attributes are those that a mutator is matched against.
func (o *outlook) attributes(m mutator) *routing.Attributes {
	if m.own {
		return o.own
	}
	if o.others == nil {
		r := o.request
		o.others = r.route.Table.All(api.Mutating).Attributes(&r.admission.AdmissionRequest).With(o.own.Object)
	}
	return o.others
}

// repeats reports whether the same user may well send the same object again, as a controller does with its Pods.
func (o *outlook) repeats() bool {
	return o.request.admission.Operation == admissionv1.Create && len(o.own.Object) <= maxRehearsed
}

// notePatch tells the history what a mutator has made of the object.
func (o *outlook) notePatch(p *routing.Plugin, given []byte) {
	if o.repeats() {
		o.request.dispatcher.history.NotePatch(o.request.digest(), o.situation().Then(p.Name), given)
	}
}

// rehearse applies the patch that a mutator keeps giving for such an object. It returns nil if there is none.
func (o *outlook) rehearse(ctx context.Context, p *routing.Plugin, defaulted bool) *rehearsal {
	r := o.request
	if !o.repeats() {
		return nil
	}
	expected := r.dispatcher.history.Patch(r.digest(), o.situation().Then(p.Name))
	if expected == nil || patch.Memory(expected, o.own.Object) > maxRehearsalWork {
		return nil
	}
	operations, err := patch.Decode(expected)
	if err != nil {
		return nil
	}
	patched, err := operations.Apply(ctx, o.own.Object)
	if err != nil {
		return nil
	}
	_, next, err := r.diffAndDefault(o.own.Object, patched, defaulted, nil)
	if err != nil || len(next) > maxRehearsed {
		return nil
	}
	return &rehearsal{patch: expected, patched: patched, next: next, kubeMinor: r.route.KubeMinor, defaulted: defaulted}
}

// after is the outlook once a patch has been applied.
func (o *outlook) after(next []byte) *outlook {
	return &outlook{request: o.request, own: o.own.With(next), defaulted: true}
}

// foresaw reports whether a mutator has done what was expected. Without a rehearsal, that was to change nothing.
func (h *rehearsal) foresaw(given []byte) bool {
	if h == nil {
		return given == nil
	}
	return bytes.Equal(h.patch, given)
}

// hasDefaulted reports whether the rehearsal has already applied these very defaults to this very object.
func (h *rehearsal) hasDefaulted(patched []byte, kubeMinor int, defaulted bool) bool {
	return h != nil && h.kubeMinor == kubeMinor && h.defaulted == defaulted && bytes.Equal(h.patched, patched)
}
