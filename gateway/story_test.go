package gateway_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/gateway/observe/story"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
	"github.com/usher-gateway/usher/routing"
)

// stories lets all calls end, and returns what the first of two replicas then tells, oldest first. The second one's
// clock is ahead by skew. It needs fake time.
func stories(t *testing.T, replicas []*rig, skew time.Duration) []*story.Story {
	t.Helper()
	stores := [2]*decision.Store{replicas[0].store, replicas[1].store}
	for i, r := range replicas[:2] {
		for _, record := range r.settled() {
			record.Time = record.Time.Add(time.Duration(i) * skew)
			stores[i].Add(record)
		}
	}
	peer := story.NewFinder(stores[1], "usher-1", nil)
	finder := story.NewFinder(stores[0], "usher-0", func(_ context.Context, path string, _ ...string) []story.PeerAnswer {
		question, query, _ := strings.Cut(strings.TrimPrefix(path, story.PeerPath), "?")
		values, _ := url.ParseQuery(query)
		report, err := peer.Answer(question, values)
		body, _ := json.Marshal(report)
		for _, field := range []string{"asked", "answered", "reach.all", "reach.notable"} {
			body, _ = sjson.SetBytes(body, field, gjson.GetBytes(body, field).Time().Add(skew))
		}
		return []story.PeerAnswer{{Replica: "usher-1", Body: body, Err: err}}
	})
	var all []*story.Story
	for query := (story.Query{Limit: 20}); ; {
		list, err := finder.Find(t.Context(), query)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, list.Items...)
		if query.Continue = list.Continue; list.Continue == "" {
			slices.Reverse(all)
			return all
		}
	}
}

// tagged posts a review with a uid of the test's choice, by which the test knows the review again.
func (r *rig) tagged(path, review, uid string, header ...string) answer {
	review, _ = sjson.Set(review, "request.uid", uid)
	_, raw := r.post(path, strings.NewReader(review), header...)
	var decoded admissionv1.AdmissionReview
	if err := json.Unmarshal(raw, &decoded); err != nil || decoded.Response == nil {
		r.t.Errorf("no answer: %.500s", raw)
		return answer{t: r.t}
	}
	return answer{AdmissionResponse: *decoded.Response, t: r.t, sent: review, raw: raw}
}

// told is stories in short, by the uids of their reviews, such as "a1 a2 | b1?". The mark is for an incomplete one.
func told(stories []*story.Story) string {
	var all []string
	for _, s := range stories {
		var uids []string
		for _, r := range s.Reviews {
			uids = append(uids, r.UID)
		}
		all = append(all, strings.Join(uids, " ")+map[bool]string{true: "?"}[s.Incomplete])
	}
	slices.Sort(all)
	return strings.Join(all, " | ")
}

func with(object string, pathsAndValues ...string) string {
	for pair := range slices.Chunk(pathsAndValues, 2) {
		object, _ = sjson.SetRaw(object, pair[0], pair[1])
	}
	return object
}

func TestWhichReviewsAreJoined(t *testing.T) {
	const trace = "00-0af7651916cd43dd8448eb211c80319%d-b7ad6b7169203331-01"
	var (
		plain   = with(barePod, "metadata.labels", `{"app":"web"}`)
		onNodeA = with(plain, "spec.nodeName", `"a"`)
		onNodeB = with(plain, "spec.nodeName", `"b"`)
		secret  = `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"web"},"data":{"k":"%s"}}`
		secrets = of("", "v1", "Secret", "secrets")
	)
	noted := func(object string) string { return with(object, "metadata.annotations", `{"native":"y"}`) }
	update := func(version string) []string {
		return []string{"request.operation", `"UPDATE"`, "request.oldObject", with(plain, "metadata.resourceVersion", version)}
	}
	type review struct {
		uid, entry, object string
		edits              []string
		trace              int
		pause              time.Duration
	}
	for name, tc := range map[string]struct {
		reviews []review
		want    string
	}{
		"the same request twice in a row": {[]review{
			{uid: "a1", entry: "m", object: plain}, {uid: "a2", entry: "v", object: plain},
			{uid: "b1", entry: "m", object: plain}, {uid: "b2", entry: "v", object: plain},
		}, "a1 a2 | b1 b2"},
		"the validators of two objects": {[]review{
			{uid: "a1", entry: "m", object: plain}, {uid: "a2", entry: "v", object: with(plain, "metadata.uid", `"a"`)},
			{uid: "b1", entry: "w", object: with(plain, "metadata.uid", `"b"`)},
		}, "a1 a2 | b1"},
		"one that ends before the validators, and then the same again": {[]review{
			{uid: "a1", entry: "again", object: plain},
			{uid: "b1", entry: "again", object: plain}, {uid: "b2", entry: "v", object: plain},
		}, "a1 | b1 b2"},
		"a native webhook in between": {[]review{
			{uid: "a1", entry: "m", object: onNodeA}, {uid: "b1", entry: "m", object: onNodeB},
			{uid: "a2", entry: "v", object: noted(onNodeA)}, {uid: "b2", entry: "v", object: noted(onNodeB)},
		}, "a1 a2 | b1 b2"},
		"a native webhook changes the very part that tells them apart": {[]review{
			{uid: "a1", entry: "m", object: onNodeA}, {uid: "b1", entry: "m", object: onNodeB},
			{uid: "a2", entry: "v", object: with(plain, "spec.nodeName", `"c"`)},
			{uid: "b2", entry: "v", object: with(plain, "spec.nodeName", `"d"`)},
			{uid: "c1", entry: "m", object: onNodeA, pause: 3 * time.Second},
			{uid: "c2", entry: "v", object: with(plain, "spec.nodeName", `"c"`)},
		}, "a1? | a2? | b1? | b2? | c1 c2"},
		"a native webhook makes one equal to the other": {[]review{
			{uid: "a1", entry: "m", object: plain}, {uid: "b1", entry: "m", object: onNodeB},
			{uid: "a2", entry: "v", object: onNodeB}, {uid: "b2", entry: "v", object: onNodeB},
		}, "a1? | a2? | b1? | b2?"},
		"halves of two requests with different labels": {[]review{
			{uid: "a1", entry: "m", object: plain}, {uid: "b1", entry: "v", object: with(plain, "metadata.labels.app", `"db"`)},
		}, "a1? | b1?"},
		"siblings that pass only an IfNeeded mutator": {[]review{
			{uid: "a1", entry: "again", object: onNodeA}, {uid: "b1", entry: "again", object: onNodeB},
		}, "a1 | b1"},
		"an update that is tried again after a conflict": {[]review{
			{uid: "a1", entry: "m", object: plain, edits: update(`"1"`)},
			{uid: "b1", entry: "m", object: plain, edits: update(`"2"`)},
			{uid: "a2", entry: "v", object: plain, edits: update(`"1"`)},
			{uid: "b2", entry: "v", object: plain, edits: update(`"2"`)},
		}, "a1 a2 | b1 b2"},
		"two traces": {[]review{
			{uid: "a1", entry: "m", object: plain, trace: 1}, {uid: "b1", entry: "m", object: plain, trace: 2},
			{uid: "a2", entry: "v", object: plain, trace: 1}, {uid: "b2", entry: "v", object: plain, trace: 2},
		}, "a1 a2 | b1 b2"},
		"two requests in one trace": {[]review{
			{uid: "a1", entry: "m", object: onNodeA, trace: 1}, {uid: "b1", entry: "m", object: onNodeB, trace: 1},
			{uid: "a2", entry: "v", object: onNodeA, trace: 1}, {uid: "b2", entry: "v", object: onNodeB, trace: 1},
		}, "a1 a2 | b1 b2"},
		"a Secret": {[]review{
			{uid: "a1", entry: "m", object: fmt.Sprintf(secret, "eA=="), edits: secrets},
			{uid: "a2", entry: "v", object: fmt.Sprintf(secret, "eA=="), edits: secrets},
		}, "a1 a2"},
		"two Secrets of one name, whose values must not be compared": {[]review{
			{uid: "a1", entry: "m", object: fmt.Sprintf(secret, "eA=="), edits: secrets},
			{uid: "b1", entry: "m", object: fmt.Sprintf(secret, "eQ=="), edits: secrets},
			{uid: "a2", entry: "v", object: fmt.Sprintf(secret, "eA=="), edits: secrets},
			{uid: "b2", entry: "v", object: fmt.Sprintf(secret, "eQ=="), edits: secrets},
		}, "a1? | a2? | b1? | b2?"},
	} {
		t.Run(name, func(t *testing.T) {
			withReplicas(t, routing.Environment{}, 2, func(t *testing.T, replicas []*rig) {
				for _, r := range replicas {
					r.set(r.Mutator("m", plugintest.Allow()), r.Mutator("again", plugintest.Allow(), ifNeeded),
						r.Validator("v", plugintest.Allow()), r.Validator("w", plugintest.Allow()))
				}
				for i, review := range tc.reviews {
					time.Sleep(time.Millisecond + review.pause)
					var header []string
					if review.trace != 0 {
						header = []string{"traceparent", fmt.Sprintf(trace, review.trace)}
					}
					r := replicas[i%2]
					r.tagged(r.entry(review.entry), reviewOf(review.object, review.edits...), review.uid, header...)
				}
				equal(t, told(stories(t, replicas, -3*time.Second)), tc.want)
			})
		})
	}
}

func TestChangesFollowItemsByName(t *testing.T) {
	patches := []string{
		`[{"op":"add","path":"/spec/containers/-","value":{"name":"mesh-proxy","image":"proxy:1"}},
		  {"op":"add","path":"/metadata/labels","value":{"team":"a"}},
		  {"op":"add","path":"/spec/tolerations","value":[{"key":"gpu","effect":"NoSchedule"}]}]`,
		`[{"op":"add","path":"/spec/containers/0","value":{"name":"logs","image":"logs:1"}},
		  {"op":"add","path":"/spec/tolerations/0","value":{"key":"spot"}},
		  {"op":"add","path":"/metadata/labels/tier","value":"b"}]`,
		`[{"op":"replace","path":"/spec/containers/1/image","value":"app:2"},
		  {"op":"add","path":"/spec/containers/2/env","value":[{"name":"MODE","value":"hunter2"}]},
		  {"op":"add","path":"/spec/tolerations/1/operator","value":"Exists"}]`,
		`[{"op":"replace","path":"/spec/containers/2/image","value":"proxy:2"},
		  {"op":"replace","path":"/spec/containers/2/env/0/value","value":"hunter3"},
		  {"op":"replace","path":"/spec/tolerations/1/effect","value":"NoExecute"},
		  {"op":"remove","path":"/metadata/labels/tier"}]`,
		`[{"op":"move","from":"/spec/containers/2","path":"/spec/containers/0"},
		  {"op":"add","path":"/metadata/labels/tier","value":"e"}]`,
	}
	want := []string{
		"a added label team", "a added container mesh-proxy", "a added spec.tolerations[0]",
		"b added label tier", "b added container logs", "b added spec.tolerations[0]",
		"c changed image of container app", "c added env var MODE of container mesh-proxy",
		"c added spec.tolerations[1].operator",
		"d removed label tier", "d changed value of env var MODE of container mesh-proxy",
		"d changed image of container mesh-proxy", "d changed spec.tolerations[1].effect",
		"d overwrote b at /metadata/labels/tier", "d overwrote c at /spec/containers/2/env/0/value",
		"d overwrote a at /spec/containers/2/image", "d overwrote a at /spec/tolerations/1/effect",
		"e added label tier", "e reordered spec.containers", "e overwrote d at /metadata/labels/tier",
	}
	for _, entries := range [][]string{{"abcde"}, {"a", "b", "c", "d", "e"}, {"ab", "cd", "e"}} {
		withReplicas(t, routing.Environment{}, 2, func(t *testing.T, replicas []*rig) {
			var plugins []*api.AdmissionPlugin
			for i, patch := range patches {
				plugins = append(plugins, replicas[0].Mutator("abcde"[i:i+1], plugintest.Patch(patch)))
			}
			var steps []step
			for i, entry := range entries {
				steps = append(steps, replicas[i%2].set(plugins...).step(strings.Split(entry, "")...))
			}
			admit(steps, barePod)
			all := stories(t, replicas, 0)
			equal(t, len(all), 1)
			var got []string
			for _, r := range all[0].Reviews {
				for _, c := range r.Calls {
					for _, change := range c.Changes {
						got = append(got, c.Plugin+" "+change.Text)
					}
					for _, o := range c.Overwrote {
						got = append(got, c.Plugin+" overwrote "+o.Plugin+" at "+o.Path)
					}
				}
			}
			equal(t, got, want)
		})
	}
}

func TestNoValueIsToldAsAName(t *testing.T) {
	r := newRig(t)
	r.set(r.Mutator("m", plugintest.Patch(`[{"op":"add","path":"/spec/env/0","value":{"name":"hunter2"}}]`),
		plugintest.Rules(plugintest.Rule("x.test", "v1", "vaults"))))
	a := r.mutate(`{"apiVersion":"x.test/v1","kind":"Vault","metadata":{"name":"web"},"spec":{"env":[{"name":"x"}]}}`,
		of("x.test", "v1", "Vault", "vaults")...)
	shown, _ := json.Marshal(a.record)
	equal(t, gjson.GetBytes(shown, "calls.0.changes").Raw, `[{"path":"/spec/env/0","text":"added spec.env[0]"}]`)

	r.set(r.Mutator("m", plugintest.Deny("hunter2 is too short"), plugintest.Rules(plugintest.Rule("", "v1", "secrets"))))
	a = r.send(r.entry("m"), reviewOf(`{"kind":"Secret","data":{"k":"eA=="}}`, of("", "v1", "Secret", "secrets")...))
	equal(t, a.record.Link.In.Whole, 0)
	equal(t, a.record.Calls[0].Message, "")
	contains(t, a.record.Calls[0].Withheld, "could quote the Secret")
}

func TestARecordHasAPluginsWordsOrSaysWhatItLacks(t *testing.T) {
	r := newRig(t)
	call := func(handler http.Handler) *decision.Call {
		return r.set(r.Validator("v", handler)).validate(barePod).record.Calls[0]
	}
	long := strings.Repeat("why ", 375)
	c := call(plugintest.Deny(long))
	equal(t, c.Message+c.Withheld, long)
	warnings := slices.Repeat([]string{long[:300]}, 20)
	c = call(plugintest.Allow(warnings...))
	equal(t, c.Warnings, warnings)
	equal(t, c.Withheld, "")

	contains(t, call(plugintest.Deny(strings.Repeat(long, 4))).Withheld, "4096 of the message's 6000 bytes")
	contains(t, call(plugintest.Allow(slices.Repeat([]string{"w"}, 100)...)).Withheld, "64 of 100 warnings")
}

func TestARefusalIsShownWhileAShadowCallRuns(t *testing.T) {
	withFakeTime(t, func(t *testing.T, r *rig) {
		finder := story.NewFinder(r.store, "usher-0", func(context.Context, string, ...string) []story.PeerAnswer { return nil })
		refused := func() *decision.Record {
			list, _ := finder.Find(t.Context(), story.Query{Results: []decision.Result{decision.ResultDenied}})
			equal(t, len(list.Items), 1)
			return list.Items[0].Reviews[0]
		}
		r.set(r.Validator("guard", plugintest.Deny("no")),
			r.Validator("trial", plugintest.After(8*time.Second, plugintest.Deny("no")), mode(api.Shadow)))
		r.try("/validate", reviewOf(barePod)).refused(403)
		synctest.Wait()
		interim := refused()
		equal(t, answer{record: interim}.calls(), "guard:denied trial:running")

		r.store.Add(r.nextRecord())
		equal(t, answer{record: refused()}.calls(), "guard:denied trial:denied")
		equal(t, refused().ID, interim.ID)
		figures, _ := finder.Figures(t.Context(), "")
		equal(t, []int{figures.Plugins[0].Denied, figures.Plugins[1].Denied, figures.Plugins[1].WouldDeny}, []int{1, 0, 1})
	})
}
