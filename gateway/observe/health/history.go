package health

import (
	"slices"
	"strings"
	"time"

	"github.com/usher-gateway/usher/gateway/dispatch/review"
)

const (
	// streak is how many calls in a row must fail, once one has succeeded.
	streak = 3
	// A plugin is also unhealthy while maxFailures calls have failed within burstWithin, whatever succeeded between
	// them. So one that fails every other call does not flap.
	maxFailures = 8
	burstWithin = 10 * time.Second
	// benefitOfDoubt is how long a success for others shows that one tenant's failures are that tenant's own.
	benefitOfDoubt = 5 * time.Minute
)

// CallsFail begins the detail of a problem that comes from failed calls.
const CallsFail = "calls to it fail: "

// Problem is why a plugin is unhealthy. It is in usher's words, and holds nothing of a plugin's reply.
type Problem struct {
	Cause  review.Cause `json:"cause"`
	Detail string       `json:"detail"`
}

// call is the end of one call to a plugin.
type call struct {
	Time      time.Time `json:"time"`
	Namespace string    `json:"namespace,omitempty"`
	Resource  string    `json:"resource,omitempty"`
	Name      string    `json:"name,omitempty"`
	// Problem is zero for a success.
	Problem Problem `json:"problem,omitzero"`
}

func byTime(a, b call) int { return a.Time.Compare(b.Time) }

func (c call) failedToConnect() bool {
	return c.Problem.Cause == review.Unreachable || c.Problem.Cause == review.Certificate
}

// sameObject takes the generated names of one workload's Pods for the same.
func (c call) sameObject(other call) bool {
	return c.Namespace == other.Namespace && c.Resource == other.Resource && stem(c.Name) == stem(other.Name)
}

// stem is a name without the five random characters or the star that follow a generateName.
func stem(name string) string {
	if i := strings.LastIndexByte(name, '-'); i >= 0 && (len(name)-i == 6 || name[i:] == "-*") {
		return name[:i]
	}
	return name
}

// history is what is known of a plugin's last calls. Merging is idempotent and takes any order, so replicas that
// exchange their histories come to the same one.
type history struct {
	// Successes are the last ones in two different namespaces, and Failures the last few. The oldest come first.
	Successes []call `json:"successes,omitempty"`
	Failures  []call `json:"failures,omitempty"`
	// Connected is when a test last made a connection, and Answered when a probe last closed the breaker.
	Connected time.Time `json:"connected,omitzero"`
	Answered  time.Time `json:"answered,omitzero"`
}

func (h *history) add(c call) {
	if c.Problem != (Problem{}) {
		if !slices.ContainsFunc(h.Failures, func(known call) bool { return known.Time.Equal(c.Time) }) {
			h.Failures = keepLast(append(h.Failures, c), maxFailures)
		}
		return
	}
	i := slices.IndexFunc(h.Successes, func(known call) bool { return known.Namespace == c.Namespace })
	if i < 0 {
		h.Successes = append(h.Successes, c)
	} else if c.Time.After(h.Successes[i].Time) {
		h.Successes[i] = c
	}
	h.Successes = keepLast(h.Successes, 2)
}

func keepLast(calls []call, n int) []call {
	slices.SortFunc(calls, byTime)
	return slices.Delete(calls, 0, max(len(calls)-n, 0))
}

func (h *history) merge(other history) {
	for _, c := range slices.Concat(other.Successes, other.Failures) {
		h.add(c)
	}
	h.Connected = later(h.Connected, other.Connected)
	h.Answered = later(h.Answered, other.Answered)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func (h *history) clone() history {
	copied := *h
	copied.Successes, copied.Failures = slices.Clone(h.Successes), slices.Clone(h.Failures)
	return copied
}

// last gives the time of the last of the calls, or the zero time.
func last(calls []call) time.Time {
	if len(calls) == 0 {
		return time.Time{}
	}
	return calls[len(calls)-1].Time
}

// lastFailureToConnect gives the time after which a test connection would say something new.
func (h *history) lastFailureToConnect() time.Time {
	return last(slices.DeleteFunc(slices.Clone(h.Failures), func(c call) bool { return !c.failedToConnect() }))
}

// problem is nil unless the plugin's calls fail. Time alone never ends a streak of failures.
func (h *history) problem(now time.Time) *Problem {
	failures := slices.DeleteFunc(slices.Clone(h.Failures), h.disproved)
	after := func(t time.Time) []call {
		return slices.DeleteFunc(slices.Clone(failures), func(c call) bool { return !c.Time.After(t) })
	}
	inARow, burst := after(last(h.Successes)), after(now.Add(-burstWithin))
	switch {
	case len(inARow) > 0 && len(h.Successes) == 0:
	case len(inARow) >= streak && !h.oneTenants(inARow):
	case len(burst) == maxFailures && !h.oneTenants(burst):
	default:
		return nil
	}
	latest := failures[len(failures)-1].Problem
	return &Problem{Cause: latest.Cause, Detail: CallsFail + latest.Detail}
}

// disproved reports whether usher has since seen by itself that the cause of a failure is gone.
func (h *history) disproved(failure call) bool {
	timedOut := failure.Problem.Cause == review.Timeout || failure.Problem.Cause == review.CircuitOpen
	return failure.failedToConnect() && h.Connected.After(failure.Time) || timedOut && h.Answered.After(failure.Time)
}

// oneTenants reports whether the failures are all for one namespace or one object, while a call for another has
// succeeded shortly before the last of them, or since.
func (h *history) oneTenants(failures []call) bool {
	first := failures[0]
	oneNamespace := !slices.ContainsFunc(failures, func(c call) bool { return c.Namespace != first.Namespace })
	oneObject := !slices.ContainsFunc(failures, func(c call) bool { return !c.sameObject(first) })
	return slices.ContainsFunc(h.Successes, func(success call) bool {
		forAnother := oneNamespace && success.Namespace != first.Namespace || oneObject && !success.sameObject(first)
		return forAnother && last(failures).Sub(success.Time) < benefitOfDoubt
	})
}
