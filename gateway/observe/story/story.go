// Package story tells what happened to one API request. The apiserver sends a review for each entry, round and phase,
// to any replica, and nothing in a review says which request it belongs to. So reviews are joined when they are read.
package story

import (
	"time"

	"github.com/usher-gateway/usher/gateway/observe/decision"
)

// Story is one API request.
type Story struct {
	// ID is that of the first review. The id of any other review finds the story too.
	ID   uint64    `json:"id"`
	Time time.Time `json:"time"`
	// Duration runs from the arrival of the first review to the last answer.
	Duration time.Duration `json:"durationNanos"`
	TraceID  string        `json:"traceID,omitempty"`

	Operation string `json:"operation,omitempty"`
	Kind      string `json:"kind,omitempty"`
	Resource  string `json:"resource,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	// Name is the generated name if a validator saw it.
	Name   string `json:"name,omitempty"`
	Owner  string `json:"owner,omitempty"`
	User   string `json:"user,omitempty"`
	DryRun bool   `json:"dryRun,omitempty"`

	Result decision.Result `json:"result"`
	// Code is the HTTP code of a refusal.
	Code int32 `json:"code,omitempty"`
	Slow bool  `json:"slow,omitempty"`
	// Incomplete says that other reviews may belong to the request, but cannot be told from those of another.
	// Or they are no longer kept, or on a replica that did not answer.
	Incomplete bool `json:"incomplete,omitempty"`

	// Reviews are in the order in which the apiserver sent them.
	Reviews []*decision.Record `json:"reviews"`

	// doubtful says that it is Incomplete because of another request, and not for lack of records.
	doubtful bool
}

// List is one page of stories, newest first.
type List struct {
	Items []*Story `json:"items"`
	// Continue is set if there may be older stories. It goes into the Query for the next page.
	Continue string    `json:"continue,omitempty"`
	Now      time.Time `json:"now"`
	Reach    Reach     `json:"reach"`
	Replicas []Replica `json:"replicas"`
}

// Reach says from when on the replicas have kept all requests, and all refused, failed and slow ones.
type Reach struct {
	All     time.Time `json:"all"`
	Notable time.Time `json:"notable"`
}

// Replica is one that was asked.
type Replica struct {
	Name string `json:"name"`
	// Error says why it did not answer.
	Error string `json:"error,omitempty"`
}
