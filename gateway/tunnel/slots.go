package tunnel

import (
	"slices"
	"sync"
	"time"
)

const (
	// MaxOpen tunnels are a small part of the connections that the webhook port takes, so reviews always find room.
	MaxOpen = 256
	// ClaimWithin is how long a tunnel stays open without an authenticated request.
	ClaimWithin = 10 * time.Second
)

// slots bounds the tunnels. A new one always gets a slot: if none is free, the user with the most tunnels loses the
// oldest. All unclaimed tunnels count as one user's. So whoever floods the port pushes out only their own tunnels.
type slots struct {
	mu sync.Mutex
	// taken has the oldest first.
	taken []*Slot
}

// Slot is one tunnel's place among those that are open.
type Slot struct {
	slots     *slots
	end       func()
	unclaimed *time.Timer
	// user is guarded by the mutex of slots.
	user string
}

// take gives a slot to a tunnel, which the function ends.
func (s *slots) take(end func()) *Slot {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.taken) == MaxOpen {
		i := s.oldestOfGreediest()
		s.taken[i].end()
		s.taken = slices.Delete(s.taken, i, i+1)
	}
	slot := &Slot{slots: s, end: end, unclaimed: time.AfterFunc(ClaimWithin, end)}
	s.taken = append(s.taken, slot)
	return slot
}

func (s *slots) oldestOfGreediest() int {
	held := map[string]int{}
	most := 0
	for _, slot := range s.taken {
		held[slot.user]++
		most = max(most, held[slot.user])
	}
	return slices.IndexFunc(s.taken, func(slot *Slot) bool { return held[slot.user] == most })
}

// Claim says whose tunnel it is. From then on it stays open for as long as its server keeps the connection.
func (s *Slot) Claim(user string) {
	s.unclaimed.Stop()
	s.slots.mu.Lock()
	defer s.slots.mu.Unlock()
	s.user = user
}

func (s *Slot) release() {
	s.unclaimed.Stop()
	s.slots.mu.Lock()
	defer s.slots.mu.Unlock()
	s.slots.taken = slices.DeleteFunc(s.slots.taken, func(other *Slot) bool { return other == s })
}
