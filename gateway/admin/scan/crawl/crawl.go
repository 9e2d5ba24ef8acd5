// Package crawl is the client's side of usher scan. It reads a cluster's objects with its caller's credentials, has a
// gateway judge them, and groups the findings by owner. It holds one page of objects and a bounded part of the report.
package crawl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"
	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/usher-gateway/usher/gateway/admin/scan"
	"github.com/usher-gateway/usher/plugins/client"
)

// DefaultRate is in objects a second.
const DefaultRate = 50

// Options say what to scan.
type Options struct {
	// Namespace is empty for the whole cluster, with the objects that are in no namespace.
	Namespace string
	// Plugins are names. None means all mutators and validators.
	Plugins []string
	// Operation is CREATE or UPDATE. Empty means both.
	Operation admissionv1.Operation
	Secrets   bool
	// Rate is the most objects to send in a second. 0 is no limit.
	Rate int
}

// Observer is told how a scan goes, in the goroutine that runs it.
type Observer interface {
	// Found gets the findings, sorted by owner. That is once, unless there are more than fit in memory.
	// Then it is called for each part, and an owner can be in more than one.
	Found([]Group)
	Advanced(Progress)
}

// Progress says how far a scan is.
type Progress struct {
	// Resource is being read. It is number Position, from 1, of Resources.
	Resource            string
	Position, Resources int
	// Done and Total count its objects. Total is the apiserver's estimate, and 0 if there is none.
	Done, Total int
	Findings    int
}

// Scan is one scan that has its plan.
type Scan struct {
	options Options
	cluster *apiserver
	gateway gateway
	targets []scan.Target
	limiter *rate.Limiter

	observer Observer
	owners   *owners
	held     groups
	summary  *Summary
	progress Progress
}

// Prepare asks the cluster and the gateway what there is to scan. It tries only once, so that a mistake shows at once.
// An unknown plugin or namespace is a BadRequest.
func Prepare(ctx context.Context, cluster *rest.Config, usher *client.Client, options Options) (*Scan, error) {
	server, err := newAPIServer(cluster)
	if err != nil {
		return nil, err
	}
	inquiry := scan.Inquiry{Plugins: options.Plugins, Operation: options.Operation, Secrets: options.Secrets}
	inquiry.Resources, inquiry.Undiscovered, err = server.discover(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot ask the cluster for its resources: %w", err)
	}
	if options.Namespace != "" && server.lacksNamespace(ctx, options.Namespace) {
		// It would look like a clean one.
		return nil, apierrors.NewBadRequest(fmt.Sprintf("there is no namespace %q", options.Namespace))
	}
	s := &Scan{options: options, cluster: server, gateway: gateway{usher, options.Namespace}}
	plan, err := s.gateway.plan(ctx, inquiry)
	if err != nil {
		return nil, err
	}
	s.targets = plan.Targets
	s.summary = newSummary(options.Namespace, plan)
	s.owners = newOwners(server, inquiry.Resources)
	s.limiter = rate.NewLimiter(rate.Inf, 0)
	if options.Rate > 0 {
		s.limiter = rate.NewLimiter(rate.Limit(options.Rate), s.batchSize())
	}
	return s, nil
}

// Run scans. Whatever goes wrong is in the summary, and so is the end of ctx.
func (s *Scan) Run(ctx context.Context, observer Observer) *Summary {
	s.observer = observer
	began := time.Now()
	for i, target := range s.targets {
		s.progress = Progress{
			Resource: target.Resource.String(), Position: i + 1, Resources: len(s.targets),
			Findings: s.progress.Findings,
		}
		observer.Advanced(s.progress)
		err := s.read(ctx, target)
		if err == nil {
			continue
		}
		where := fmt.Sprintf("%s, after %d of them", target.Resource, s.progress.Done)
		if left := len(s.targets) - i - 1; left > 0 {
			where += fmt.Sprintf(" and before %d more of the %d resources", left, len(s.targets))
		}
		if ctx.Err() != nil {
			s.summary.gap("It was interrupted in %s.", where)
			break
		}
		if _, gone := errors.AsType[lostError](err); gone {
			s.summary.gap("It gave up in %s: %v", where, err)
			break
		}
		if s.progress.Done > 0 {
			s.summary.gap("%s were left after the first %d: %v", target.Resource, s.progress.Done, err)
		} else {
			s.summary.gap("%s were not scanned: %v", target.Resource, err)
		}
	}
	s.flush()
	if s.owners.incomplete {
		s.summary.Notes = append(s.summary.Notes, "Some owners could not be read, so they may have owners themselves.")
	}
	s.summary.noteSkipped()
	s.summary.Duration = time.Since(began)
	s.summary.Complete = len(s.summary.Gaps) == 0 && len(s.summary.NotJudged) == 0
	return s.summary
}

// read takes all objects of a target through its plugins.
func (s *Scan) read(ctx context.Context, target scan.Target) error {
	pages := s.cluster.pages(target.Resource, s.options.Namespace, s.pageSize())
	for !pages.over && s.stillAsks(&target) {
		objects, err := pages.next(ctx)
		if err != nil {
			return err
		}
		if pages.remaining != nil || pages.over {
			s.progress.Total = s.progress.Done + len(objects) + pages.left()
		}
		for len(objects) > 0 && s.stillAsks(&target) {
			done, err := s.judge(ctx, target, objects)
			if err != nil {
				return err
			}
			objects = objects[done:]
			s.progress.Done += done
			if !target.Again {
				s.summary.Objects += done
			}
			s.observer.Advanced(s.progress)
		}
	}
	return nil
}

// stillAsks takes the plugins that the scan has given up out of a target, and reports whether any is left.
func (s *Scan) stillAsks(target *scan.Target) bool {
	dropped := func(name string) bool { return s.summary.byName[name].dropped }
	target.Create = slices.DeleteFunc(target.Create, dropped)
	target.Update = slices.DeleteFunc(target.Update, dropped)
	return len(target.Create)+len(target.Update) > 0
}

// Under a limit, pages and batches are small, so that the load on the apiserver and the plugins is even.

func (s *Scan) pageSize() int { return s.inSeconds(2) }

func (s *Scan) batchSize() int { return s.inSeconds(0.5) }

func (s *Scan) inSeconds(seconds float64) int {
	if s.options.Rate == 0 {
		return scan.MaxObjects
	}
	return int(min(max(seconds*float64(s.options.Rate), 1), scan.MaxObjects))
}

func (s *Scan) flush() {
	if found := s.held.take(); len(found) > 0 {
		s.observer.Found(found)
	}
}
