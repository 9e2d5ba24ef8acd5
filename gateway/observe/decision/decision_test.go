package decision_test

import (
	"testing"
	"time"

	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
)

func TestOverheadIsTheTimeOfNoCall(t *testing.T) {
	call := func(start, duration time.Duration, mode api.Mode) *decision.Call {
		return &decision.Call{Start: start, Duration: duration, Mode: mode}
	}
	r := decision.Record{Duration: 100, Calls: []*decision.Call{
		call(60, 10, api.Enforce), call(10, 30, api.Enforce), call(15, 5, api.Warn), call(30, 20, api.Enforce), call(0, 500, api.Shadow), call(95, 50, api.Enforce), call(120, 5, api.Enforce),
	}}
	if r.Finish(true, false); r.Overhead != 100-40-10-5 {
		t.Errorf("overhead %d", r.Overhead)
	}
}
