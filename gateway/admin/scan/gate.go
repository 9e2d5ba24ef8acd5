package scan

import (
	"context"
	"time"
)

const (
	// maxCalls is how many calls the scans of one replica have under way together.
	maxCalls = 8
	// patience is how long a trial gives way to real reviews. Trials wait one after the other, so a replica that
	// always has a review under way begins a hundred a second at most, and does not starve its scans.
	patience  = 10 * time.Millisecond
	lookEvery = time.Millisecond
)

// gate lets trials begin, in the order of their arrival.
type gate struct {
	// busy is polled, so that a real review has to wake nobody.
	busy        func() bool
	first, room chan struct{}
}

func newGate(busy func() bool) *gate {
	return &gate{busy: busy, first: make(chan struct{}, 1), room: make(chan struct{}, maxCalls)}
}

// enter fails only if ctx ends. Otherwise leave must follow.
func (g *gate) enter(ctx context.Context) error {
	select {
	case g.first <- struct{}{}:
		defer func() { <-g.first }()
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case g.room <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	for began := time.Now(); g.busy() && time.Since(began) < patience; {
		time.Sleep(lookEvery)
	}
	return nil
}

func (g *gate) leave() { <-g.room }
