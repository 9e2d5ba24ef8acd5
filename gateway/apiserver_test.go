package gateway_test

import (
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"
	regv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-gateway/usher/gateway/dispatch/defaults"
	"github.com/usher-gateway/usher/gateway/observe/decision"
)

// step is one webhook, as the apiserver sees it.
type step struct {
	call     func(review string) answer
	ifNeeded bool
}

// step is the entry with these members.
func (r *rig) step(names ...string) step {
	path := r.entry(names...)
	return step{
		call:     func(review string) answer { return r.try(path, review) },
		ifNeeded: r.registry.Table().Plugin(names[0]).Spec.ReinvocationPolicy == regv1.IfNeededReinvocationPolicy,
	}
}

// admitted is what came of an API request.
type admitted struct {
	Object, Refusal string
	Warnings        []string
}

// admit takes an object through webhooks one by one, with the apiserver's defaults and its second round.
func admit(steps []step, object string, edits ...string) (result admitted) {
	withDefaults := func(object string) string {
		kind := schema.FromAPIVersionAndKind("v1", gjson.Get(object, "kind").Str)
		defaulted, err := defaults.For(0).Apply(kind, []byte(object))
		if err != nil {
			panic(err)
		}
		return string(defaulted)
	}
	result.Object = withDefaults(object)
	var upToDate, due []int
	for round := range 2 {
		for i, s := range steps {
			if round == 1 && !slices.Contains(due, i) {
				continue
			}
			time.Sleep(time.Millisecond)
			a := s.call(reviewOf(result.Object, edits...))
			result.Warnings = append(result.Warnings, a.Warnings...)
			if !a.Allowed {
				return admitted{Refusal: gjson.GetBytes(a.raw, "response.status").Raw, Warnings: result.Warnings}
			}
			if next := withDefaults(a.allowed().Raw); next != result.Object {
				result.Object = next
				due, upToDate = append(due, upToDate...), nil
			}
			if s.ifNeeded {
				upToDate = append(upToDate, i)
			}
		}
	}
	return result
}

// settled lets every held call expire, and gives the records since the last time. It needs fake time.
func (r *rig) settled() (records []*decision.Record) {
	time.Sleep(time.Minute)
	synctest.Wait()
	for len(r.records) > 0 {
		records = append(records, <-r.records)
	}
	slices.SortStableFunc(records, func(a, b *decision.Record) int { return a.Time.Compare(b.Time) })
	return records
}

// story is the settled records in short, such as "a:allowed | b:changed(early)".
func (r *rig) story() string {
	var reviews []string
	for _, record := range r.settled() {
		reviews = append(reviews, answer{record: record}.calls())
	}
	return strings.Join(reviews, " | ")
}
