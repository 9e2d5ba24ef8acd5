package gateway_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/gateway/observe/story"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
	"github.com/usher-gateway/usher/plugins/webhook"
	"github.com/usher-gateway/usher/routing"
)

// With random requests at once on two replicas whose clocks differ, each review is in one story, and no story mixes
// different requests. A story that is not marked incomplete has all reviews of its request, in their order, and the
// overwrites that a replay of the patches finds.
func TestStoriesAreTrue(t *testing.T) {
	seen := map[string]int{}
	for seed := range uint64(16) {
		withReplicas(t, routing.Environment{}, 2, func(t *testing.T, replicas []*rig) {
			c := &crowd{t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 15)), replicas: replicas}
			c.build()
			c.play()
			c.check(stories(t, replicas, time.Duration(c.roll(400)-200)*time.Millisecond), seen)
		})
	}
	t.Log(seen)
	for _, what := range []string{"overwrites", "second rounds", "refusals", "whole across a native change"} {
		if seen[what] == 0 {
			t.Errorf("the test never saw this: %s", what)
		}
	}
	if seen["whole"] < seen["requests"]*2/3 {
		t.Errorf("only %d of %d requests have a whole story", seen["whole"], seen["requests"])
	}
}

// A mutation gives the patch for a Pod. Each is idempotent.
type mutation func(pod gjson.Result) []webhook.Op

func setLabel(key, value string) mutation {
	return func(gjson.Result) []webhook.Op {
		return []webhook.Op{{Op: "add", Path: "/metadata/labels/" + key, Value: value}}
	}
}

func addContainer(name, index string) mutation {
	return func(pod gjson.Result) []webhook.Op {
		if pod.Get(`spec.containers.#(name=="` + name + `")`).Exists() {
			return nil
		}
		return []webhook.Op{{Op: "add", Path: "/spec/containers/" + index, Value: map[string]string{"name": name, "image": name}}}
	}
}

func setImage(container, image string) mutation {
	return func(pod gjson.Result) []webhook.Op {
		i := slices.IndexFunc(pod.Get("spec.containers.#.name").Array(), func(name gjson.Result) bool { return name.Str == container })
		if i < 0 {
			return nil
		}
		return []webhook.Op{{Op: "replace", Path: fmt.Sprintf("/spec/containers/%d/image", i), Value: image}}
	}
}

func (m mutation) apply(pod string) string {
	ops, _ := json.Marshal(append([]webhook.Op{}, m(gjson.Parse(pod))...))
	patch, _ := jsonpatch.DecodePatch(ops)
	patched, err := patch.Apply([]byte(pod))
	if err != nil {
		panic(err)
	}
	return string(patched)
}

// fields are the values that the mutations can set, by names that do not depend on any index.
func fields(pod string) map[string]string {
	found := map[string]string{}
	for key, value := range gjson.Get(pod, "metadata.labels").ForEach {
		found["label "+key.Str] = value.Str
	}
	for _, container := range gjson.Get(pod, "spec.containers").Array() {
		found["image "+container.Get("name").Str] = container.Get("image").Str
	}
	return found
}

// crowd is random webhooks, and requests that go through them at the same time.
type crowd struct {
	t        *testing.T
	seed     uint64
	replicas []*rig
	hooks    []hook
	// validators are entries of one plugin each.
	validators []string

	mu       sync.Mutex
	random   *rand.Rand
	requests []*played
}

// hook is a mutating entry, or a native webhook if it has no names.
type hook struct {
	names     []string
	mutations []mutation
	ifNeeded  bool
}

// played is what really happened to a request.
type played struct {
	// content is equal for identical requests.
	content    string
	entries    []string
	overwrites []string
	native     bool
}

func (c *crowd) roll(n int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.random.IntN(n)
}

func (c *crowd) pause() { time.Sleep(time.Duration(100+c.roll(8000)) * time.Microsecond) }

func (c *crowd) build() {
	var plugins []*api.AdmissionPlugin
	for range 2 + c.roll(5) {
		if c.roll(4) == 0 {
			native := []mutation{setLabel("native", "y"), addContainer("native", "0"), setImage("app", "mirror")}[c.roll(3)]
			c.hooks = append(c.hooks, hook{mutations: []mutation{native}})
			continue
		}
		h := hook{ifNeeded: c.roll(3) == 0}
		for len(h.names) == 0 || !h.ifNeeded && c.roll(4) == 0 {
			name := fmt.Sprintf("m%02d", len(plugins))
			m := []mutation{
				setLabel("team", name), setLabel(name, "y"), addContainer("side", "-"), addContainer(name, "0"),
				setImage("side", name), setImage("app", name), setImage("absent", ""),
			}[c.roll(7)]
			handler := webhook.Admission(func(_ context.Context, r *webhook.Request) webhook.Response {
				c.pause()
				return webhook.Patch(m(gjson.ParseBytes(r.Object.Raw))...)
			})
			p := c.replicas[0].Mutator(name, handler, plugintest.Pure)
			if h.ifNeeded {
				ifNeeded(&p.Spec)
			}
			plugins = append(plugins, p)
			h.names, h.mutations = append(h.names, name), append(h.mutations, m)
		}
		c.hooks = append(c.hooks, h)
	}
	for i := range c.roll(4) {
		c.validators = append(c.validators, fmt.Sprint("v", i))
		plugins = append(plugins, c.replicas[0].Validator(c.validators[i], onObject(func(pod gjson.Result) webhook.Response {
			c.pause()
			if pod.Get("metadata.labels.app").Str == fmt.Sprint("app", i+1) {
				return webhook.Deny("no")
			}
			return webhook.Allow()
		})))
	}
	for _, r := range c.replicas {
		r.set(plugins...)
	}
}

func (c *crowd) play() {
	for range 3 {
		var all sync.WaitGroup
		for range 10 {
			pod := with(barePod, "metadata", `{"generateName":"web-","labels":{"app":"web"}}`)
			switch n := c.roll(3); c.roll(5) {
			case 0:
				pod = with(pod, "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms",
					fmt.Sprintf(`[{"matchFields":[{"key":"metadata.name","operator":"In","values":["node%d"]}]}]`, n))
			case 1:
				pod = with(pod, "metadata.labels.app", fmt.Sprintf(`"app%d"`, n))
			case 2:
				pod = with(pod, "spec.containers.0.args", fmt.Sprintf(`["%d"]`, n))
			case 3:
				pod = with(pod, "spec.volumes", fmt.Sprintf(`[{"name":"kube-api-access-%d","emptyDir":{}}]`, c.roll(1<<20)))
			}
			user := fmt.Sprintf(`"user%d"`, c.roll(4)/3)
			c.requests = append(c.requests, &played{content: user + pod})
			number := len(c.requests) - 1
			request := c.requests[number]
			all.Go(func() { c.send(request, number, pod, user) })
		}
		all.Wait()
	}
}

// send plays the apiserver for one request, and replays the patches on the way.
func (c *crowd) send(request *played, number int, pod, user string) {
	uid := fmt.Sprint(number)
	setBy := map[string]string{}
	var steps []step
	for _, h := range c.hooks {
		steps = append(steps, step{ifNeeded: h.ifNeeded, call: func(review string) answer {
			c.pause()
			object := gjson.Get(review, "request.object").Raw
			if h.names == nil {
				request.native = request.native || len(request.entries) > 0
				a := answer{t: c.t, sent: with(review, "request.object", h.mutations[0].apply(object))}
				a.Allowed = true
				return a
			}
			for i, m := range h.mutations {
				before := fields(object)
				object = m.apply(object)
				after := fields(object)
				for _, field := range slices.Sorted(maps.Keys(after)) {
					if after[field] == before[field] {
						continue
					}
					if setBy[field] != "" && setBy[field] != h.names[i] {
						request.overwrites = append(request.overwrites, h.names[i]+" overwrote "+setBy[field])
					}
					setBy[field] = h.names[i]
				}
			}
			request.entries = append(request.entries, h.names[0])
			r := c.replicas[c.roll(2)]
			return r.tagged(r.entry(h.names...), review, uid)
		}})
	}
	pod = admit(steps, pod, "request.name", `""`, "request.userInfo.username", user).Object
	if strings.Contains(pod, "node2") {
		return // The apiserver's own validation refuses it.
	}
	name := fmt.Sprintf(`"web-%05d"`, number)
	pod = with(pod, "metadata.name", name, "metadata.uid", name, "metadata.generation", "1", "status.phase", `"Pending"`)
	var all sync.WaitGroup
	for _, validator := range c.validators {
		all.Go(func() {
			c.pause()
			r := c.replicas[c.roll(2)]
			r.tagged(r.entry(validator), reviewOf(pod, "request.name", name, "request.userInfo.username", user), uid)
		})
	}
	request.entries = append(request.entries, c.validators...)
	all.Wait()
}

func (c *crowd) check(all []*story.Story, seen map[string]int) {
	requestOf := func(r *decision.Record) *played { return c.requests[gjson.Parse(r.UID).Int()] }
	ids := map[uint64]bool{}
	for _, s := range all {
		want := requestOf(s.Reviews[0])
		var entries, validators, overwrites []string
		for _, r := range s.Reviews {
			if ids[r.ID] || requestOf(r).content != want.content {
				c.t.Errorf("seed %d: the story %s has a review twice, or mixes requests", c.seed, told([]*story.Story{s}))
			}
			ids[r.ID] = true
			entry, _, _ := strings.Cut(r.Entry, " ")
			if r.Phase == api.Validating {
				validators = append(validators, entry)
				continue
			}
			if second := slices.Contains(entries, entry); second != (r.Round == 2) && !s.Incomplete {
				c.t.Errorf("seed %d: %s after %v has the round %d", c.seed, entry, entries, r.Round)
			}
			entries = append(entries, entry)
			seen["second rounds"] += r.Round / 2
			for _, call := range r.Calls {
				for _, o := range call.Overwrote {
					overwrites = append(overwrites, call.Plugin+" overwrote "+o.Plugin)
				}
			}
		}
		if s.Incomplete {
			continue
		}
		slices.Sort(validators)
		if entries = append(entries, validators...); !slices.Equal(entries, want.entries) || !slices.Equal(overwrites, want.overwrites) {
			c.t.Errorf("seed %d: the story %s has %v and %v, not %v and %v", c.seed, told([]*story.Story{s}),
				entries, overwrites, want.entries, want.overwrites)
		}
		seen["whole"]++
		seen["overwrites"] += len(overwrites)
		if s.Result == decision.ResultDenied {
			seen["refusals"]++
		}
		if want.native {
			seen["whole across a native change"]++
		}
	}
	reviews := 0
	for _, request := range c.requests {
		reviews += len(request.entries)
		seen["requests"] += min(len(request.entries), 1)
	}
	if len(ids) != reviews {
		c.t.Errorf("seed %d: the stories have %d of %d reviews", c.seed, len(ids), reviews)
	}
}
