//go:build e2e

package e2e

import (
	"errors"
	"flag"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	regv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/plugins/api"
)

// This file has the faults of the differential test in motion. Each episode lets one fault overlap with changes.

var (
	motionSeed     = flag.Uint64("motion.seed", 1, "the seed of the differential test in motion")
	motionDuration = flag.Duration("motion.duration", time.Minute, "how long it runs; each episode runs at least once")
	motionEpisodes = selectionFlag("motion.episodes", "the episodes to run",
		"calm", "pause", "pause-leader", "kill", "refuse", "blackhole", "restart")
)

// Two replicas serve while plugins, add-ons and namespaces change, and while replicas and the apiserver fail.
// No Pod may be stored that a plugin in force denies, and no mutator in force may be missed or applied twice.
// Only a webhook whose configuration is switching to or from usher may be applied twice.
//
// The seed decides the episodes, the changes and the requests. It cannot decide how they interleave.
func TestDifferentialInMotion(t *testing.T) {
	t.Parallel() // it mostly waits
	m := newMotion(t)
	episodes := map[string]func(){
		"calm":         m.changes,
		"pause":        m.pauseFollower,
		"pause-leader": m.pauseLeaderPastItsLease,
		"kill":         m.kill,
		"refuse":       func() { m.cutOff((*rig.Balancer).Refuse) },
		"blackhole":    func() { m.cutOff((*rig.Balancer).Blackhole) },
		"restart":      m.restartAPIServer,
	}
	began := time.Now()
	over := func() bool { return m.round > 0 && time.Since(began) > *motionDuration }
	for ; !over() && len(motionEpisodes.on) > 0; m.round++ {
		deck := slices.Clone(motionEpisodes.on)
		m.dice.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		for _, name := range deck {
			if over() {
				break
			}
			m.note("episode: " + name)
			m.spreadConnections()
			episodes[name]()
			m.settle()
			m.dwell()
			m.judgeBatch(name)
			t.Logf("%s: %d requests after %s", name, m.seen["requests"], time.Since(began).Round(time.Second))
		}
	}
	m.load.stop()
	m.judgeBatch("end")
	for _, r := range m.replicas {
		m.seen.addEarlyCalls(t, r.usher)
	}

	required := []string{
		judgedStored, judgedDenial + "Fail", judgedDenial + "Ignore", judgedMutator + "Fail", judgedMutator + "Ignore",
		judgedUnselected, adoptedWebhooks, reachedAdopted, judgedAdoptedDenial, earlyAcross,
	}
	if len(motionEpisodes.on) == len(motionEpisodes.all) { // Fewer episodes may be too short for every change.
		required = append(required, "plugin edited", "plugin created", "plugin deleted", "namespace relabelled",
			"entries merged", "entries split")
		required = append(required, addonChanges...)
	}
	m.seen.report(t, required)
	t.Logf("-motion.seed=%d ran for %s", *motionSeed, time.Since(began).Round(time.Second))
	if stored, all := m.seen[judgedStored], m.seen[harmless]; stored < all/2 {
		t.Errorf("only %d Pods were stored, and %d asked for no denial", stored, all)
	}
}

// replica is an usher that reaches the apiserver through a proxy of its own.
type replica struct {
	usher      *rig.Usher
	proxy      *rig.Balancer
	kubeconfig string
}

// motion is the cluster, and the history of what was done to it. Only the test's own goroutine uses it.
type motion struct {
	t        *testing.T
	fleet    *fleet
	replicas []*replica
	dice     dice
	round    int
	history  history
	addons   addons
	load     *pacedLoad
	seen     tally
	// diary lists the events since the last judgement, for the report of a violation.
	diary []string
	// visitors counts the plugins that were created after the start.
	visitors int
	// saved is how many fewer entries than plugins there were at the last count.
	saved *int
}

func newMotion(t *testing.T) *motion {
	t.Helper()
	m := &motion{t: t, fleet: newEmptyFleet(t, newCluster(t)), dice: newDice(*motionSeed, 0), seen: tally{}}
	for range 2 {
		proxy, err := rig.NewBalancer(rig.FreeAddress())
		ok(t, err)
		t.Cleanup(proxy.Close)
		proxy.Set(m.apiserver())
		kubeconfig, err := m.fleet.KubeconfigAt(proxy.Address(), m.fleet.Config.BearerToken)
		ok(t, err)
		m.replicas = append(m.replicas, &replica{m.fleet.addBinary(binary, kubeconfig), proxy, kubeconfig})
	}
	m.load = newPacedLoad(m.fleet.cluster, *motionSeed)
	m.populate()
	m.load.start()
	return m
}

func (m *motion) apiserver() string { return strings.TrimPrefix(m.fleet.Config.Host, "https://") }

func (m *motion) note(event string, details ...string) {
	m.seen[event]++
	m.diary = append(m.diary, strings.Join(append([]string{clock(time.Now()), event}, details...), " "))
}

func clock(t time.Time) string { return t.Format("15:04:05.000") }

// dwell lets a few volleys of requests meet the present state.
func (m *motion) dwell() { m.load.await(4) }

// roles waits until exactly one replica leads.
func (m *motion) roles() (leader, follower *replica) {
	m.t.Helper()
	leads := func(r *replica) bool { return m.fleet.gauge(r.usher, "usher_leader") == 1 }
	eventually(m.t, func() error {
		leader, follower = m.replicas[0], m.replicas[1]
		if !leads(leader) {
			leader, follower = follower, leader
		}
		if !leads(leader) || leads(follower) {
			return errors.New("there is not exactly one leader")
		}
		return nil
	})
	return leader, follower
}

// victim is a follower in the first round, since changes must wait for the Lease of a leader that has failed.
func (m *motion) victim(event string) *replica {
	leader, follower := m.roles()
	if m.dice.oneIn(2) && m.round > 0 {
		m.note(event + ": the leader")
		return leader
	}
	m.note(event + ": a follower")
	return follower
}

// spreadConnections makes the apiserver connect anew. Otherwise a replica that was replaced would get no traffic.
func (m *motion) spreadConnections() {
	broken := m.history.begin(callsBreak)
	m.fleet.balancer.HangUp()
	broken.endAfter(2 * volleyEvery)
	m.dwell()
}

// pause stops a replica until the function returns.
func (m *motion) pause(r *replica, meanwhile func()) {
	paused := m.history.begin(callsHang)
	r.usher.Signal(syscall.SIGSTOP)
	meanwhile()
	// When it wakes, it hangs up on the connections whose read deadlines have passed.
	waking := m.history.begin(callsBreak)
	r.usher.Signal(syscall.SIGCONT)
	m.note("replica resumed")
	m.dwell()
	m.fleet.await(r.usher, true)
	paused.endAfter(0)
	waking.endAfter(0)
}

func (m *motion) pauseFollower() {
	_, follower := m.roles()
	m.note("paused: a follower")
	m.pause(follower, m.changes)
}

// pauseLeaderPastItsLease wakes a leader whose table is old, after another has registered a new Fail validator.
// If it writes that table, the validator is missing only until the new leader mends it. So the load aims at it.
func (m *motion) pauseLeaderPastItsLease() {
	leader, _ := m.roles()
	m.note("paused: the leader, past its Lease")
	var newest, version string
	m.pause(leader, func() {
		for range 20 {
			m.edit(pick(m.dice, m.history.present()...))
		}
		newest = m.createGuard()
		m.settle()
		configuration, err := m.fleet.Entries(m.t.Context(), api.Validating, "usher")
		ok(m.t, err)
		version = configuration.ResourceVersion
		m.load.aimAt(newest, true)
		m.dwell()
	})
	m.load.await(20)
	m.load.aimAt("", false)
	m.checkNeverDropped(newest, version)
}

// checkNeverDropped replays the writes to usher's configuration since a resourceVersion. A gap of a few
// milliseconds would let Pods through in a busy cluster, but the paced load may miss it.
func (m *motion) checkNeverDropped(validator, since string) {
	m.t.Helper()
	writes, err := m.fleet.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Watch(m.t.Context(),
		metav1.ListOptions{FieldSelector: "metadata.name=usher", ResourceVersion: since, TimeoutSeconds: new(int64(2))})
	ok(m.t, err)
	defer writes.Stop()
	leadsThere := func(w regv1.ValidatingWebhook) bool { return strings.Contains(*w.ClientConfig.URL, "/"+validator+"/") }
	for event := range writes.ResultChan() {
		written, isConfiguration := event.Object.(*regv1.ValidatingWebhookConfiguration)
		if !isConfiguration {
			m.t.Fatalf("cannot replay the writes: %v", event.Object)
		}
		if !slices.ContainsFunc(written.Webhooks, leadsThere) {
			m.t.Errorf("-motion.seed=%d, round %d, pause-leader: %s (Fail) was in force, and a later write lacks it",
				*motionSeed, m.round, validator)
		}
	}
}

func (m *motion) kill() {
	r := m.victim("killed")
	m.seen.addEarlyCalls(m.t, r.usher)
	dead := m.history.begin(callsBreak)
	r.usher.Kill()
	m.fleet.await(r.usher, false)
	m.fleet.forget(r.usher)
	dead.endAfter(200 * time.Millisecond)
	m.changes()
	r.usher = m.fleet.addBinary(binary, r.kubeconfig)
}

// cutOff keeps the cut for a while after the changes, so that what waits for the apiserver has to give up.
func (m *motion) cutOff(cut func(*rig.Balancer)) {
	r := m.victim("cut off from the apiserver")
	blind := m.history.begin(replicaIsBlind)
	cut(r.proxy)
	m.changes()
	time.Sleep((motionTimeout + 2) * time.Second)
	r.proxy.Restore(m.apiserver())
	m.note("reconnected")
	blind.endAfter(time.Second)
}

// restartAPIServer makes its changes just after the restart, while the replicas' watches still back off.
func (m *motion) restartAPIServer() {
	down := time.Second
	if m.dice.oneIn(3) && m.round > 0 {
		down = 30 * time.Second
	}
	m.note("apiserver killed", "for "+down.String())
	blind := m.history.begin(replicaIsBlind)
	m.fleet.APIServer.Kill()
	m.load.hold(true) // Requests to a closed port would say nothing about usher.
	time.Sleep(down)
	ok(m.t, m.fleet.StartAPIServer())
	m.load.hold(false)
	blind.endAfter(time.Second)
	m.changes()
}
