package gateway_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
	"github.com/usher-gateway/usher/plugins/webhook"
	"github.com/usher-gateway/usher/routing"
)

// Whatever the timing, the guesses and the replica, and with identical requests at once, the result is that of the
// serial chain. No answer is used twice, for another user, or more than a second after it was given.
func TestHeldAnswersNeverChangeTheResult(t *testing.T) {
	seen := map[string]int{}
	for seed := range uint64(8) {
		withReplicas(t, routing.Environment{}, 3, func(t *testing.T, rigs []*rig) {
			w := &world{t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 14)), replicas: rigs[:2], serial: rigs[2]}
			w.build()
			w.play()
			for range w.used.Range {
				seen["checked answers"]++
			}
			for _, replica := range w.replicas {
				for _, record := range replica.settled() {
					for _, c := range record.Calls {
						if c.Invocation == decision.Early {
							seen[fmt.Sprint(c.Outcome, ", held: ", c.Held)]++
						}
					}
				}
			}
		})
	}
	t.Log("early calls:", seen)
	for _, what := range []string{
		"allowed, held: true", "changed, held: true", "denied, held: true", "discarded, held: true",
		"allowed, held: false", "discarded, held: false", "checked answers",
	} {
		if seen[what] == 0 {
			t.Errorf("the test never saw this: %s", what)
		}
	}
}

// world is random mutators in random entries. Two replicas may call them early, and the serial gateway never does.
type world struct {
	t        *testing.T
	seed     uint64
	replicas []*rig
	serial   *rig
	entries  [][]string
	// native are the entries that stay outside the replicas.
	native map[int]bool

	mu     sync.Mutex
	random *rand.Rand
	// homes are the replicas that the entries' connections lead to.
	homes   []int
	answers atomic.Int64
	used    sync.Map
}

func (w *world) roll(n int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.random.IntN(n)
}

// delay is mostly short, and now and then longer than an answer is held.
func (w *world) delay() time.Duration {
	if w.roll(60) == 0 {
		return time.Duration(w.roll(2500)) * time.Millisecond
	}
	return time.Duration(w.roll(20_000)) * time.Microsecond
}

// signed gives each answer a number, and notes whom it is for.
func (w *world) signed(handler webhook.Admission) webhook.Admission {
	return func(ctx context.Context, r *webhook.Request) webhook.Response {
		response := handler(ctx, r)
		signature := fmt.Sprint(w.answers.Add(1), " ", r.UserInfo.Username, " ", time.Now().UnixMilli())
		response.AuditAnnotations = map[string]string{"signature": signature}
		return response
	}
}

func (w *world) build() {
	var eager, patient []*api.AdmissionPlugin
	w.native = map[int]bool{}
	for e := range 3 + w.roll(4) {
		w.native[e] = w.roll(6) == 0
		w.entries = append(w.entries, nil)
		w.homes = append(w.homes, 0)
		size := max(w.roll(5)-1, 1)
		for range size {
			n := uint64(len(patient))
			pointers := [][]string{nil, nil, nil, {}, {"/metadata/labels"}, {"/spec/containers"}}[w.roll(6)]
			edits := []func(*api.Spec){plugintest.Ignore, func(s *api.Spec) { s.Reads = pointers }}
			if size == 1 && w.roll(3) == 0 {
				edits = append(edits, ifNeeded)
			} else if w.roll(6) == 0 {
				edits = append(edits, plugintest.Labelled("k1", "v1"))
			}
			looksAt := pointers
			if pointers == nil {
				looksAt = []string{""}
			}
			name := fmt.Sprintf("m%02d", n)
			w.entries[e] = append(w.entries[e], name)
			p := w.serial.Mutator(name, w.signed(moody(w.seed<<8+n, looksAt, w.delay)), edits...)
			patient = append(patient, p)
			if !w.native[e] {
				eager = append(eager, p.DeepCopy())
				plugintest.Pure(&eager[len(eager)-1].Spec)
			}
		}
	}
	w.serial.set(patient...)
	for _, replica := range w.replicas {
		replica.set(eager...)
	}
}

// steps lead each review to its entry's replica, or now and then to the other.
func (w *world) steps() (eager, serial []step) {
	for e, names := range w.entries {
		serial = append(serial, w.serial.step(names...))
		s := serial[e]
		if !w.native[e] {
			both := []step{w.replicas[0].step(names...), w.replicas[1].step(names...)}
			s.call = func(review string) answer {
				time.Sleep(w.delay() / 2)
				replica := w.homes[e]
				if w.roll(40) == 0 {
					replica = 1 - replica
				}
				arrived := time.Now()
				a := both[replica].call(review)
				w.checkSignatures(a, gjson.Get(review, "request.userInfo.username").Str, arrived)
				return a
			}
		}
		eager = append(eager, s)
	}
	return eager, serial
}

func (w *world) checkSignatures(a answer, user string, arrived time.Time) {
	for key, signature := range a.AuditAnnotations {
		if !strings.HasSuffix(key, "signature") {
			continue
		}
		var number, given int64
		var signedFor string
		_, err := fmt.Sscan(signature, &number, &signedFor, &given)
		_, usedBefore := w.used.LoadOrStore(number, true)
		if err != nil || usedBefore || signedFor != user || arrived.UnixMilli()-given > 1000 {
			w.t.Errorf("seed %d: %s got the answer %q at %d; used before: %t", w.seed, user, signature, arrived.UnixMilli(), usedBefore)
		}
	}
}

func (w *world) play() {
	eager, serial := w.steps()
	// The two objects look alike to the history, and get different patches.
	type creation struct{ user, object string }
	var creations []creation
	want := map[creation]admitted{}
	for _, user := range []string{`"calm"`, `"ann"`, `"bob"`} {
		for _, object := range []string{labelledPod, strings.Replace(labelledPod, "app:1", "app:2", 1)} {
			creations = append(creations, creation{user, object})
			want[creation{user, object}] = admit(serial, object, "request.userInfo.username", user)
		}
	}
	for range 4 {
		w.homes[w.roll(len(w.homes))] = w.roll(2)
		// One request teaches the replicas. Then all come at once, most of them several times.
		teacher := creations[w.roll(len(creations))]
		send := func(c creation) {
			got := admit(eager, c.object, "request.userInfo.username", c.user)
			if diff := cmp.Diff(want[c], got); diff != "" {
				w.t.Errorf("seed %d, %v (-serial +early):\n%s", w.seed, c, diff)
			}
		}
		for range 17 {
			send(teacher)
		}
		var all sync.WaitGroup
		for range 16 {
			all.Go(func() {
				time.Sleep(w.delay())
				send(creations[w.roll(len(creations))])
			})
		}
		all.Wait()
	}
}
