package telemetry

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/usher-gateway/usher/gateway/observe/decision"
)

// linesPerSecond keeps an outage from filling a disk. Metrics count every review.
const linesPerSecond = 100

type logs struct {
	log *slog.Logger
	// limits has one for each rank, so that no flood of changed or slow reviews drops a refusal.
	limits  [decision.Refused + 1]*rate.Limiter
	dropped atomic.Int64
}

func newLogs(log *slog.Logger) *logs {
	l := &logs{log: log}
	for rank := range l.limits {
		l.limits[rank] = rate.NewLimiter(linesPerSecond, 10*linesPerSecond)
	}
	return l
}

// loggedCall is a call as it appears in the log. It has none of the plugin's own words.
type loggedCall struct {
	Plugin  string   `json:"plugin"`
	Mode    string   `json:"mode"`
	Outcome string   `json:"outcome"`
	Millis  float64  `json:"ms"`
	Detail  string   `json:"detail,omitempty"`
	Changed []string `json:"changed,omitempty"`
}

// observe writes one line for a review, unless its level is off or there are too many lines.
func (l *logs) observe(r *decision.Record) {
	level := levelOf(r)
	if !l.log.Enabled(context.Background(), level) {
		return
	}
	if !l.limits[r.Rank()].Allow() {
		l.dropped.Add(1)
		return
	}
	dropped := l.dropped.Swap(0)
	attributes := []slog.Attr{
		slog.String("result", string(r.Result)),
		slog.Int("code", int(r.Code)),
		slog.String("error", r.Error),
		slog.String("phase", string(r.Phase)),
		slog.String("entry", r.Entry),
		slog.String("operation", r.Operation),
		slog.String("kind", r.Kind),
		slog.String("namespace", r.Namespace),
		slog.String("name", r.Name),
		slog.String("owner", r.Owner),
		slog.Bool("dry_run", r.DryRun),
		slog.Bool("slow", slow(r)),
		slog.String("user", r.User),
		slog.String("overrides", overridesOf(r)),
		slog.String("uid", r.UID),
		slog.String("trace_id", r.TraceID),
		slog.Int64("lines_dropped", dropped),
	}
	attributes = slices.DeleteFunc(attributes, isEmpty)
	attributes = append(attributes, slog.Float64("ms", millis(r.Duration)), slog.Any("calls", loggedCalls(r)))
	l.log.LogAttrs(context.Background(), level, "review", attributes...)
}

// levelOf is Warn for a review with a failure, Info for one with a denial or a change or that is slow, and Debug for
// any other.
func levelOf(r *decision.Record) slog.Level {
	has := func(outcome decision.Outcome) bool {
		return slices.ContainsFunc(r.Calls, func(c *decision.Call) bool { return c.Outcome == outcome })
	}
	switch {
	case r.Result == decision.ResultFailed || has(decision.Failed) || has(decision.FailedOpen):
		return slog.LevelWarn
	case has(decision.Denied) || r.Result == decision.ResultChanged || slow(r):
		return slog.LevelInfo
	default:
		return slog.LevelDebug
	}
}

// slow also holds for a review that did not have to wait for its slow call.
func slow(r *decision.Record) bool {
	return r.Duration >= decision.Slow || slices.ContainsFunc(r.Calls, func(c *decision.Call) bool {
		return c.Measured() && c.Duration >= decision.Slow
	})
}

func loggedCalls(r *decision.Record) []loggedCall {
	calls := make([]loggedCall, len(r.Calls))
	for i, c := range r.Calls {
		calls[i] = loggedCall{
			Plugin:  c.Plugin,
			Mode:    string(c.Mode),
			Outcome: string(c.Outcome),
			Millis:  millis(c.Duration),
			Detail:  c.Detail,
			Changed: c.Changed,
		}
	}
	return calls
}

// overridesOf has the form of the audit annotation.
func overridesOf(r *decision.Record) string {
	uses := make([]string, len(r.Overrides))
	for i, use := range r.Overrides {
		uses[i] = use.String()
	}
	return strings.Join(uses, ",")
}

func isEmpty(a slog.Attr) bool {
	value := a.Value.Any()
	return value == "" || value == int64(0) || value == false
}

func millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
