package scan

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/usher-gateway/usher/gateway/dispatch"
	"github.com/usher-gateway/usher/gateway/dispatch/upstream"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// A batch begins no further object once it has run for batchTime, or has had maxTrials. That keeps it within the
// admin API's timeout, and bounds its answer, however many plugins there are.
const (
	batchTime = 10 * time.Second
	maxTrials = 1000
)

// Scanner serves all scans of a replica. It is safe for concurrent use.
//
// It has connections, breakers and memory budgets of its own, and stores no record. So nothing that a scan
// meets counts for real requests or shows in their figures.
type Scanner struct {
	table      func() *routing.Table
	kubeMinor  func() int
	pool       *upstream.Pool
	dispatcher *dispatch.Dispatcher
	gate       *gate
	log        *slog.Logger

	lifetime context.Context //nolint:containedctx // It ends the batches that are under way.
	stop     context.CancelFunc
}

// Config is what a Scanner works with. Every field is required.
type Config struct {
	// Table gives the current plugins.
	Table func() *routing.Table
	// KubeMinor gives the minor version of the apiserver, or 0 if that is not known.
	KubeMinor func() int
	Upstream  upstream.Config
	// Busy reports whether a real review is under way.
	Busy func() bool
	Log  *slog.Logger
}

// New returns a scanner that is ready for batches.
func New(config Config) *Scanner {
	pool := upstream.NewPool(config.Upstream)
	s := &Scanner{
		table: config.Table, kubeMinor: config.KubeMinor, pool: pool,
		dispatcher: dispatch.New(pool, config.Log), gate: newGate(config.Busy), log: config.Log,
	}
	s.lifetime, s.stop = context.WithCancel(context.Background())
	return s
}

// Retain closes the connections to all plugins except these.
func (s *Scanner) Retain(plugins []*routing.Plugin) { s.pool.Retain(plugins) }

// Stop fails the present and all later batches with 503, so that a scan goes on elsewhere and holds up no shutdown.
func (s *Scanner) Stop() { s.stop() }

// Close must follow Stop, once no batch is under way.
func (s *Scanner) Close() {
	s.dispatcher.Close()
	s.pool.Close()
}

// tableOf has the plugins alone. Of the gateway's environment it keeps only what decides a match.
func tableOf(from *routing.Table, plugins ...*routing.Plugin) *routing.Table {
	env := routing.Environment{Namespace: from.Environment.Namespace, Namespaces: from.Environment.Namespaces}
	return routing.NewTable(env, plugins)
}

// revisionOf adds the fingerprint, because an adopted webhook keeps its revision through edits.
func revisionOf(p *routing.Plugin) string { return string(p.Revision) + "." + p.Fingerprint }

// Judge sends the objects of a batch to its plugins, in the name of a user. The caller must have checked that user's
// rights. Unless the namespace is empty, every object must be in it. The error is a Status.
func (s *Scanner) Judge(
	ctx context.Context, user authenticationv1.UserInfo, namespace string, batch *Batch,
) (*Results, error) {
	if count := len(batch.Objects); count > MaxObjects {
		return nil, apierrors.NewRequestEntityTooLargeError(
			fmt.Sprintf("the batch has %d objects, and the limit is %d", count, MaxObjects))
	}
	if len(batch.Objects) == 0 {
		return nil, badRequest("the batch has no object")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.lifetime, cancel)()

	judges := s.judgesOf(batch)
	results := &Results{
		Revisions: map[string]string{}, Judged: map[string]int{}, Skipped: map[string]int{}, Findings: []Finding{},
	}
	for _, j := range judges {
		results.Revisions[j.plugin.Name] = revisionOf(j.plugin)
	}
	var trials []*trial
	var running sync.WaitGroup
	var err error
	for began := time.Now(); results.Done < len(batch.Objects); results.Done++ {
		if len(trials) >= maxTrials || time.Since(began) > batchTime || ctx.Err() != nil {
			break
		}
		var stored *object
		stored, err = readObject(batch.Resource, namespace, user, batch.Objects[results.Done])
		if err != nil {
			err = badRequest("object %d of the batch: %v", results.Done, err)
			cancel()
			break
		}
		for _, j := range judges {
			t := j.try(ctx, results.Done, stored)
			if t == nil || s.gate.enter(ctx) != nil {
				continue
			}
			trials = append(trials, t)
			running.Go(func() {
				defer s.gate.leave()
				t.run(ctx, s.log)
			})
		}
	}
	running.Wait()
	switch {
	case err != nil:
		return nil, err
	case s.lifetime.Err() != nil:
		return nil, apierrors.NewServiceUnavailable("this replica is shutting down")
	case ctx.Err() != nil:
		return nil, apierrors.NewTimeoutError("the plugins have not judged the batch in time", 0)
	}
	for _, t := range trials {
		results.Findings = append(results.Findings, t.findings...)
		switch {
		case slices.ContainsFunc(t.findings, func(f Finding) bool { return f.Verdict == NotJudged }):
		case t.answered:
			results.Judged[t.judge.plugin.Name]++
		case t.skipped:
			results.Skipped[t.judge.plugin.Name]++
		}
	}
	return results, nil
}

// judgesOf gives a judge for each plugin of the batch that exists, in the order of the plugins.
func (s *Scanner) judgesOf(batch *Batch) []*judge {
	operations := map[string][]admissionv1.Operation{}
	for _, name := range batch.Create {
		operations[name] = []admissionv1.Operation{admissionv1.Create}
	}
	for _, name := range batch.Update {
		operations[name] = slices.Compact(append(operations[name], admissionv1.Update))
	}
	table := s.table()
	var judges []*judge
	for _, p := range table.Plugins {
		if operations[p.Name] != nil && p.Spec.Type != api.Conversion {
			judges = append(judges, s.newJudge(table, p, operations[p.Name]))
		}
	}
	return judges
}
