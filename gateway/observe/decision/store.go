package decision

import (
	"cmp"
	"math/rand/v2"
	"sync"
	"time"
)

const (
	// These are the bytes for all recent records, and for the older ones of each rank.
	recentBytes   = 25 << 20
	troubledBytes = 2 << 20
	refusedBytes  = 5 << 20
	// blocksPerTurn are about a quarter of the recent records.
	blocksPerTurn = recentBytes / bufferBytes / 4
	// idRange is the range in which a store's ids start. It leaves room for 2^52 more ids below 2^53, the limit
	// up to which JavaScript reads a JSON integer exactly.
	idRange = 1 << 52
)

// Store holds a replica's records in 32 MiB. It is safe for concurrent use.
//
// Every record is recent at first. When newer ones need its room, it moves to the shelf for its rank.
type Store struct {
	began time.Time
	turns chan struct{}

	mu     sync.Mutex
	lastID uint64
	recent *shelf
	older  map[Rank]*shelf
	// blocks counts those that the recent shelf has begun.
	blocks int
	// interim are the records with calls under way. The dispatcher's budgets bound their number.
	interim map[uint64]*Record
	// pins are for recent records only.
	pins map[uint64]Pin
}

// Pin keeps a review for the sake of its API request.
type Pin struct {
	Rank Rank
	// Apart is the id of the review's story, if that could not be told from another. It keeps the story from being
	// joined by mistake once the other is gone.
	Apart uint64
}

// NewStore returns an empty store. Its ids count up from a random number, so that in practice no other replica and
// no later process gives out the same ones.
func NewStore() *Store {
	return &Store{
		began:   time.Now(),
		turns:   make(chan struct{}, 1),
		lastID:  rand.Uint64N(idRange), //nolint:gosec // Ids must differ, but they are not secret.
		recent:  newShelf(recentBytes),
		older:   map[Rank]*shelf{Troubled: newShelf(troubledBytes), Refused: newShelf(refusedBytes)},
		interim: map[uint64]*Record{},
		pins:    map[uint64]Pin{},
	}
}

// AddInterim gives an ID to a record that has calls under way, and shows it until Add gets one with that ID.
func (s *Store) AddInterim(record *Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.identify(record)
	s.interim[record.ID] = record
}

// Add keeps a copy of a finished record. It gives the record an ID, if it has none.
func (s *Store) Add(record *Record) {
	rank := record.Rank()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.identify(record)
	delete(s.interim, record.ID)
	if began := s.recent.add(record, rank); !began {
		return
	}
	s.recent.trim(s.moveOn)
	s.blocks++
	if s.blocks%blocksPerTurn == 0 && len(s.turns) == 0 {
		s.turns <- struct{}{}
	}
}

func (s *Store) identify(record *Record) {
	if record.ID == 0 {
		s.lastID++
		record.ID = s.lastID
	}
	record.Link.Key = cmp.Or(record.Link.Key, record.ID)
}

// moveOn puts a record that is no longer recent on the shelf for its rank. It reports false if there is none.
func (s *Store) moveOn(stored Stored) bool {
	pin := s.pins[stored.ID]
	delete(s.pins, stored.ID)
	rank := max(stored.Rank, pin.Rank)
	if rank == Plain {
		return false
	}
	record := stored.Record()
	record.Link.Kept = true
	record.Link.Apart = pin.Apart
	s.older[rank].add(record, rank)
	s.older[rank].trim(func(Stored) bool { return false })
	return true
}

// Turns signals each time that about a quarter of the room for recent records has been written.
func (s *Store) Turns() <-chan struct{} { return s.turns }

// Pin sets pins by the ids of records. It passes over those that are not among the recent ones.
func (s *Store) Pin(pins map[uint64]Pin) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.recent.blocks {
		for _, entry := range b.index {
			if pin, found := pins[entry.ID]; found {
				s.pins[entry.ID] = pin
			}
		}
	}
}

// Reach returns from when on the store has all records, and all that are above Plain.
func (s *Store) Reach() (all, notable time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	since := max(s.began.UnixNano(), s.older[Troubled].dropped, s.older[Refused].dropped)
	return time.Unix(0, max(since, s.recent.dropped)), time.Unix(0, since)
}
