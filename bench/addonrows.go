package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// publishDelay is long enough for usher to count a request's calls in its metrics.
	publishDelay = 1500 * time.Millisecond
	// burstRounds limits the rounds of the burst, which would otherwise take as long as all other rows together.
	burstRounds = 3
)

var (
	// learning warms both sides up, and lets usher see every workload.
	learning = load{clients: 4, requests: 60}
	// reconnecting opens the connections that a balancer has closed.
	reconnecting = load{clients: 2, requests: 4}
)

// addonRow is one comparison on the cluster with the add-ons.
type addonRow struct {
	name     string
	load     load
	wait     time.Duration
	replicas int
	// allSideEffects makes every webhook NoneOnDryRun.
	allSideEffects bool
	// burst makes each turn the Pods of one new ReplicaSet.
	burst bool
}

func addonRows() []addonRow {
	const slow = 20 * time.Millisecond
	many, few := load{clients: 1, requests: 30}, load{clients: 1, requests: 12}
	return []addonRow{
		{name: "Add-ons, 5 ms", load: many, wait: pluginWait, replicas: 1},
		{name: "Add-ons, 20 ms", load: few, wait: slow, replicas: 1},
		{name: "Add-ons, 5 ms, two replicas", load: many, wait: pluginWait, replicas: 2},
		{name: "Add-ons, 20 ms, two replicas", load: few, wait: slow, replicas: 2},
		{name: "Add-ons, 5 ms, burst of 500 Pods", load: load{50, 500}, wait: pluginWait, replicas: 1, burst: true},
		{name: "Add-ons, 5 ms, no early calls", load: few, wait: pluginWait, replicas: 1, allSideEffects: true},
	}
}

// withAddons compares a cluster that calls the add-ons itself with one where usher has adopted them.
func (b *bench) withAddons(ctx context.Context) error {
	rows := slices.DeleteFunc(addonRows(), func(row addonRow) bool { return !b.only.MatchString(row.name) })
	if len(rows) == 0 {
		return nil
	}
	native, adopted := &addonCluster{name: "native"}, &addonCluster{name: "usher", adopts: true}
	var starting errgroup.Group
	for _, c := range []*addonCluster{native, adopted} {
		defer c.stop()
		starting.Go(func() error { return c.start(ctx, b.dir) })
	}
	if err := starting.Wait(); err != nil {
		return err
	}
	for _, row := range rows {
		fmt.Fprintln(os.Stderr, "measuring:", row.name)
		if err := b.compareAddons(ctx, row, native, adopted); err != nil {
			return fmt.Errorf("%s: %w", row.name, err)
		}
	}
	return nil
}

// compareAddons starts new replicas of usher, so that they have learned nothing from an earlier row.
func (b *bench) compareAddons(ctx context.Context, row addonRow, native, adopted *addonCluster) error {
	direct := &servers{cluster: native, balanced: row.replicas > 1}
	behind := &servers{cluster: adopted, balanced: row.replicas > 1}
	for _, s := range []*servers{direct, behind} {
		defer s.stop()
		if err := s.start(ctx, b, row); err != nil {
			return err
		}
	}
	c := comparison{name: row.name, native: row.side(direct), usher: row.side(behind)}
	if err := b.warmUp(ctx, learning, c.native, c.usher); err != nil {
		return err
	}

	b.rest(publishDelay)
	callsBefore, earlyBefore, err := behind.usherCalls(ctx)
	if err != nil {
		return err
	}
	rounds := b.rounds
	if row.burst {
		rounds = min(rounds, burstRounds)
	}
	endProfiles := b.profile(ctx, row.name, native, adopted)
	err = b.measure(ctx, rounds, row.load, c.native, c.usher)
	if err := errors.Join(err, endProfiles()); err != nil {
		return err
	}
	b.rest(publishDelay)
	calls, early, err := behind.usherCalls(ctx)
	if err := errors.Join(err, adopted.checkAdopted(ctx)); err != nil {
		return err
	}

	for _, u := range behind.replicas {
		_, peak := u.Memory()
		c.peak = max(c.peak, peak)
	}
	earlyShare := 100 * (early - earlyBefore) / max(calls-callsBefore, 1)
	b.report.addons = append(b.report.addons, addonComparison{c, earlyShare, row.burst})
	return nil
}

// side sends the row's Pods to one cluster.
func (row addonRow) side(running *servers) *side {
	pods, plane := newTraffic(), running.cluster.plane
	s := &side{name: running.cluster.name, apiserver: plane.APIServer, received: running.calls.Load}
	for _, u := range running.replicas {
		s.gateways = append(s.gateways, u.Process)
	}
	s.do = func(ctx context.Context) error {
		pod, marks := pods.next()
		body, err := json.Marshal(pod)
		if err != nil {
			return err
		}
		return tryPod(ctx, plane, pod.Namespace, body, marks)
	}
	s.prepare = func(ctx context.Context) error {
		if row.burst {
			pods.rollOut()
		}
		if !running.balanced {
			return nil
		}
		running.hangUp()
		_, err := s.take(ctx, reconnecting)
		return err
	}
	return s
}
