package cases

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/usher-gateway/usher/gateway/admin/explain"
	"github.com/usher-gateway/usher/gateway/dispatch"
	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/routing"
)

// Options say how cases are run.
type Options struct {
	// Addresses are NAME=URL, where * in a name stands for any text.
	Addresses []string
	// CA vouches for the https addresses, in place of the plugins' own. It is PEM.
	CA []byte
	// Namespace is usher's own, which no plugin sees.
	Namespace string
	// Record writes the final objects into the files in which the cases expect them.
	Record bool
}

// Outcome is how a case has ended.
type Outcome string

// The outcomes.
const (
	Passed   Outcome = "ok"
	Recorded Outcome = "wrote" // passed, with a final object that has just been written
	Failed   Outcome = "FAIL"
	InError  Outcome = "ERROR" // the verdict is not known
)

// Result is what came of a case. Its texts may have several lines, and may quote plugins.
type Result struct {
	Case     *Case
	Outcome  Outcome
	Duration time.Duration
	// Details say what is wrong, or what has been written.
	Details []string
	// Notes say what a cluster would do to the object before the plugins see it, and usher does not.
	Notes []string
	// Called are the plugins that the request reached.
	Called []string
}

// Runner runs cases, one at a time.
type Runner struct {
	options    Options
	plugins    []*routing.Plugin
	caller     *caller
	dispatcher *dispatch.Dispatcher
}

// NewRunner takes the result of ReadPlugins. It fails for a bad address, and dials nothing yet.
func NewRunner(plugins []*routing.Plugin, options Options, log *slog.Logger) (*Runner, error) {
	addresses, err := parseAddresses(options.Addresses, plugins)
	if err != nil {
		return nil, err
	}
	r := &Runner{options: options}
	addressed := map[string]bool{}
	for _, p := range plugins {
		address := addressOf(p, addresses)
		tested, err := underTest(p, address, options.CA)
		if err != nil {
			return nil, err
		}
		r.plugins = append(r.plugins, tested)
		addressed[p.Name] = address != nil || onThisHost(&p.Spec)
	}
	r.caller = newCaller(addressed)
	r.dispatcher = dispatch.New(r.caller, log)
	return r, nil
}

// Close ends the connections to the plugins.
func (r *Runner) Close() {
	r.dispatcher.Close()
	r.caller.pool.Close()
}

// CheckNames gives an error for each place where a case names a plugin that is not there.
func (r *Runner) CheckNames(cases []*Case) error {
	byName := map[string]*routing.Plugin{}
	for _, p := range r.plugins {
		byName[p.Name] = p
	}
	names := routing.Names(r.plugins)
	var all []error
	for _, c := range cases {
		var errs field.ErrorList
		check := func(at *field.Path, name string, known bool) {
			if !known {
				errs = append(errs, invalid(at, routing.NoSuchPlugin(name, names)))
			}
		}
		for _, name := range slices.Sorted(maps.Keys(c.expect.denials)) {
			check(atExpect.Child("deniedBy").Key(name), name, byName[name] != nil)
		}
		for i, name := range c.expect.called {
			check(atExpect.Child("called").Index(i), name, byName[name] != nil)
		}
		for i, pattern := range c.expect.notCalled {
			check(atExpect.Child("notCalled").Index(i), pattern, routing.AnyFits([]string{pattern}, names...))
		}
		for _, name := range slices.Sorted(maps.Keys(c.assumed)) {
			at, p := field.NewPath("assumeConditions").Key(name), byName[name]
			check(at, name, p != nil)
			if p != nil && !p.UsesAuthorizer {
				errs = append(errs, field.Forbidden(at, "usher can check all of this plugin's conditions itself"))
			}
		}
		all = append(all, c.doc.Error(errs))
	}
	return errors.Join(all...)
}

// Await returns when every plugin with an address takes connections, or when the time is over.
func (r *Runner) Await(ctx context.Context, limit time.Duration) {
	const pause = 100 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for _, p := range r.plugins {
		if !r.caller.addressed[p.Name] {
			continue
		}
		// If the time runs out, the cases that need the plugin say what is wrong with it.
		_ = wait.PollUntilContextCancel(ctx, pause, true, func(ctx context.Context) (bool, error) {
			err := r.caller.pool.Connect(ctx, p)
			return err == nil || err.Cause == review.Certificate, nil
		})
	}
}

// Run takes the request of a case through the plugins, and judges what comes of it.
func (r *Runner) Run(ctx context.Context, c *Case) Result {
	began := time.Now()
	result := r.run(ctx, c)
	result.Case = c
	result.Duration = time.Since(began)
	return result
}

func (r *Runner) run(ctx context.Context, c *Case) Result {
	plugins := slices.DeleteFunc(slices.Clone(r.plugins), func(p *routing.Plugin) bool {
		holds, assumed := c.assumed[p.Name]
		return assumed && !holds
	})
	table := routing.NewTable(routing.Environment{Namespace: r.options.Namespace}, plugins)
	list, err := explain.Local{Dispatcher: r.dispatcher, Table: table}.Explain(ctx, c.Request)
	switch {
	case ctx.Err() != nil:
		return Result{Outcome: InError, Details: []string{"the run was interrupted"}}
	case err != nil:
		return Result{Outcome: InError, Details: []string{err.Error()}}
	}
	t := newTrial(c, table, list.Items[0], r.caller.denial)
	result := Result{Notes: t.explanation.Unapplied, Called: slices.Sorted(maps.Keys(t.calls))}
	result.Outcome, result.Details = t.judge(r.options.Record)
	return result
}
