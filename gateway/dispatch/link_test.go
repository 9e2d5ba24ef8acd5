package dispatch

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace/noop"

	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// podOf returns a Pod of about so many bytes. Nearly all are in short keys and values, which take longest to read.
func podOf(metadata string, size int) string {
	var env []string
	for i := range size / 70 {
		env = append(env, fmt.Sprintf(`{"name":"SETTING_%03d","value":"https://cart.shop.svc:8443/api/v%03d"}`, i, i))
	}
	return `{"kind":"Pod","apiVersion":"v1","metadata":{` + metadata + `,"namespace":"shop","labels":{"app":"web"},` +
		`"ownerReferences":[{"apiVersion":"apps/v1","kind":"ReplicaSet","name":"web-5d9c7b6f4","uid":"1","controller":true}]},` +
		`"spec":{"containers":[{"name":"app","image":"app:1","env":[` + strings.Join(env, ",") + `]}]}}`
}

// BenchmarkKeepingAReview measures what stories cost each review: its link, and its place in the store.
func BenchmarkKeepingAReview(b *testing.B) {
	for name, tc := range map[string]struct {
		object         string
		calls          int
		entry, changed bool
	}{
		"bare path, named, 10 kB":             {object: podOf(`"name":"web"`, 10_000), calls: 1},
		"bare path, named, 10 kB, 10 calls":   {object: podOf(`"name":"web"`, 10_000), calls: 10},
		"entry, generateName, 4 kB":           {object: podOf(`"generateName":"web-"`, 4000), calls: 1, entry: true},
		"entry, generateName, 10 kB":          {object: podOf(`"generateName":"web-"`, 10_000), calls: 1, entry: true},
		"entry, generateName, 10 kB, changed": {object: podOf(`"generateName":"web-"`, 10_000), calls: 1, entry: true, changed: true},
	} {
		b.Run(name, func(b *testing.B) {
			admission, err := review.Decode([]byte(`{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{` +
				`"uid":"1","kind":{"version":"v1","kind":"Pod"},"resource":{"version":"v1","resource":"pods"},` +
				`"namespace":"shop","operation":"CREATE","userInfo":{"username":"dev"},"object":` + tc.object + `}}`))
			if err != nil {
				b.Fatal(err)
			}
			r := &request{admission: admission, route: &routing.Route{Entry: tc.entry}, changed: tc.changed}
			r.record = decision.NewRecord(api.Validating, time.Now(), noop.Span{})
			r.recordAdmission()
			for i := range tc.calls {
				name := fmt.Sprint("policy-", i)
				r.record.Calls = append(r.record.Calls, &decision.Call{
					Plugin: name, Mode: api.Enforce, URL: "https://" + name + ".policies.svc:443/admit", Outcome: decision.Allowed,
				})
			}
			store := decision.NewStore()
			b.ReportAllocs()
			for b.Loop() {
				r.recordLink(admission.Object.Raw)
				r.record.ID = 0
				store.Add(r.record)
			}
		})
	}
}
