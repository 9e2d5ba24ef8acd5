package story

import (
	"context"
	"time"

	"github.com/usher-gateway/usher/gateway/observe/decision"
)

// maxPinned is how many notable requests one turn looks at. The room for older records holds about as many.
const maxPinned = 2000

// KeepNotable keeps this replica's part of the requests that any replica has found notable. It returns when ctx ends.
//
// A store keeps a notable review by itself, but the other reviews of its request look like any in the flood. So they
// are looked for several times before their turn comes to be dropped. At rest this does nothing.
func (f *Finder) KeepNotable(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-f.store.Turns():
			f.pinNotable(ctx)
		}
	}
}

func (f *Finder) pinNotable(ctx context.Context) {
	all, _ := f.store.Reach()
	s, err := newSearch(Query{Since: At(all)}, time.Now())
	if err != nil {
		return
	}
	s.notable = true
	list, err := f.list(ctx, s, maxPinned)
	if err != nil {
		return // The gateway is stopping.
	}
	pins := map[uint64]decision.Pin{}
	for _, story := range list.Items {
		var pin decision.Pin
		if story.doubtful {
			pin.Apart = story.ID
		}
		for _, r := range story.Reviews {
			pin.Rank = max(pin.Rank, r.Rank())
		}
		for _, r := range story.Reviews {
			pins[r.ID] = pin
		}
	}
	f.store.Pin(pins)
}
