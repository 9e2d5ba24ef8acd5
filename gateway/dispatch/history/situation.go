package history

import (
	"bytes"
	"hash/maphash"

	"github.com/tidwall/gjson"

	"github.com/usher-gateway/usher/gateway/dispatch/review"
)

var seed = maphash.MakeSeed()

// A Situation describes a guess at three levels of detail. Each is a hash, so it keeps nothing of a request.
//
//  1. The operation, the resource, and the steps that lead from the present mutator to the one that is guessed at.
//  2. Also the namespace, and the keys of the object's labels and annotations. Injectors go by those.
//  3. Also the labels' values and the number of fields. That tells workloads apart, and often the two rounds.
type Situation [3]uint64

// Of describes a request with its object at one point of the chain. It has no steps yet.
func Of(r *review.Request, object []byte) Situation {
	var h maphash.Hash
	h.SetSeed(seed)
	var s Situation
	maphash.WriteComparable(&h, r.Resource)
	maphash.WriteComparable(&h, [2]string{r.SubResource, string(r.Operation)})
	s[0] = h.Sum64()

	metadata := gjson.GetBytes(object, "metadata")
	labels := metadata.Get("labels")
	maphash.WriteComparable(&h, r.Namespace)
	for _, values := range []gjson.Result{labels, metadata.Get("annotations")} {
		for key := range values.ForEach {
			maphash.WriteComparable(&h, key.Str)
		}
	}
	s[1] = h.Sum64()

	maphash.WriteComparable(&h, labels.Raw)
	maphash.WriteComparable(&h, bytes.Count(object, []byte(":")))
	s[2] = h.Sum64()
	return s
}

// Then is the situation one step further along the chain.
func (s Situation) Then(step string) Situation {
	name := maphash.String(seed, step)
	for i := range s {
		s[i] = maphash.Comparable(seed, [2]uint64{s[i], name})
	}
	return s
}

// SameSteps reports whether both situations are for the same way through a chain.
func (s Situation) SameSteps(other Situation) bool { return s[0] == other[0] }
