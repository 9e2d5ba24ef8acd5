package decision

import (
	"cmp"
	"iter"
	"maps"
	"slices"
)

// Stored is a record that has not been decoded yet. It stays valid when the store drops the record.
type Stored struct {
	Entry
	data []byte
}

// Record decodes the record. The caller may change it.
func (s Stored) Record() *Record {
	record := &Record{Calls: []*Call{}}
	s.ReadInto(record)
	return record
}

// ReadInto is Record for a caller that reads many: it uses the memory of an earlier record again.
func (s Stored) ReadInto(record *Record) { record.code(&codec{data: s.data, at: s.offset}) }

// Read decodes records, and completes their links with what the store knows about them.
func (s *Store) Read(stored []Stored) []*Record {
	records := make([]*Record, len(stored))
	for i := range stored {
		records[i] = stored[i].Record()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, record := range records {
		pin, pinned := s.pins[record.ID]
		record.Link.Kept = pinned || stored[i].Rank != Plain
		record.Link.Apart = cmp.Or(pin.Apart, record.Link.Apart)
	}
	return records
}

// All yields the records that the store has now, roughly from the newest to the oldest. It holds up no writer.
func (s *Store) All() iter.Seq[Stored] {
	s.mu.Lock()
	blocks := slices.Concat(s.older[Troubled].blocks, s.older[Refused].blocks, s.recent.blocks)
	interim := slices.Collect(maps.Values(s.interim))
	s.mu.Unlock()

	unfinished := newShelf(0)
	for _, record := range interim {
		unfinished.add(record, record.Rank())
	}
	blocks = append(blocks, unfinished.blocks...)
	return func(yield func(Stored) bool) {
		for _, b := range slices.Backward(blocks) {
			for _, entry := range slices.Backward(b.index) {
				if !yield(Stored{Entry: entry, data: b.data}) {
					return
				}
			}
		}
	}
}

// Newest returns up to limit records that are wanted, newest first.
func (s *Store) Newest(limit int, wanted func(Stored) bool) []Stored {
	var found []Stored
	cut := func() {
		slices.SortFunc(found, func(a, b Stored) int { return b.Compare(a.Entry) })
		found = found[:min(len(found), limit)]
	}
	var floor *Entry // Nothing below it can be among the newest.
	for stored := range s.All() {
		if floor != nil && stored.Compare(*floor) < 0 || !wanted(stored) {
			continue
		}
		found = append(found, stored)
		if len(found) == 2*limit {
			cut()
			floor = new(found[limit-1].Entry)
		}
	}
	cut()
	return found
}

// Compare orders entries by time. No two records are equal in it.
func (e Entry) Compare(other Entry) int {
	return cmp.Or(cmp.Compare(e.Time, other.Time), cmp.Compare(e.ID, other.ID))
}
