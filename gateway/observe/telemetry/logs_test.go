package telemetry

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/usher-gateway/usher/gateway/dispatch/patch"
	"github.com/usher-gateway/usher/gateway/observe/decision"
)

func changedRecord() *decision.Record {
	return &decision.Record{
		Result: decision.ResultChanged, Link: decision.Link{Key: 777, In: patch.Outline{Whole: 777}},
		Calls: []*decision.Call{{
			Outcome: decision.Changed, Changed: []string{"/spec/replicas"}, Warnings: []string{"private"},
			Changes: []decision.Change{{Text: "added container private"}},
		}},
	}
}

func TestWhatIsLoggedAtTheDefaultLevel(t *testing.T) {
	for want, record := range map[string]*decision.Record{
		`"changed":["/spec/replicas"]`: changedRecord(),
		`"slow":true,"ms":800`:         {Result: decision.ResultAllowed, Duration: 800 * time.Millisecond},
		`"slow":true,"ms":0`:           {Calls: []*decision.Call{{Mode: "Shadow", Outcome: decision.Allowed, Duration: time.Second}}},
		`"level":"WARN"`:               {Result: decision.ResultFailed},
		"":                             {Result: decision.ResultAllowed, Duration: 400 * time.Millisecond},
	} {
		var out strings.Builder
		withoutTime := &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return a
		}}
		newLogs(slog.New(slog.NewJSONHandler(&out, withoutTime))).observe(record)
		line := out.String()
		if !strings.Contains(line, want) || want == "" && line != "" || strings.Contains(line, "private") || strings.Contains(line, "777") {
			t.Errorf("want %q, got: %s", want, line)
		}
	}
}

func TestAFloodOfChangesDropsNoRefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		l := newLogs(slog.New(slog.NewJSONHandler(&out, nil)))
		for range 1500 {
			l.observe(changedRecord())
		}
		out.Reset()
		l.observe(&decision.Record{Result: decision.ResultDenied, Calls: []*decision.Call{{Outcome: decision.Denied}}})
		if line := out.String(); !strings.Contains(line, `"result":"denied"`) || !strings.Contains(line, `"lines_dropped":500`) {
			t.Errorf("the refusal's line: %s", line)
		}
	})
}
