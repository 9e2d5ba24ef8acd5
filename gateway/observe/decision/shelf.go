package decision

import "unsafe"

// A block is full at blockBytes. Its buffer has some more room, so that the last record seldom makes it grow.
const (
	blockBytes  = 60 << 10
	bufferBytes = 64 << 10
)

// Entry is what a Store knows about a record without decoding it.
type Entry struct {
	ID, Key uint64
	// Time is the record's, in Unix nanoseconds.
	Time int64
	Rank Rank
	// Size is that of the encoded record, less the texts that it shares with others.
	Size int

	offset int
}

// block is some encoded records with their index. Neither holds a pointer, so the garbage collector skips them. Both
// are only appended to, so a copy of a block can be read without a lock.
type block struct {
	data  []byte
	index []Entry
}

func (b block) size() int { return cap(b.data) + cap(b.index)*int(unsafe.Sizeof(Entry{})) }

// shelf holds blocks, oldest first, within a number of bytes.
type shelf struct {
	limit  int
	blocks []block
	// size is that of all blocks but the last, which the writer writes to.
	size   int
	writer codec
	// dropped is the latest time of a record that has been lost from here.
	dropped int64
}

func newShelf(limit int) *shelf {
	return &shelf{limit: limit, writer: codec{offsets: map[string]int{}}}
}

// add keeps a record, and reports whether it has begun a new block for it.
func (s *shelf) add(r *Record, rank Rank) (began bool) {
	began = len(s.blocks) == 0 || len(s.writer.data) >= blockBytes
	if began {
		s.begin()
	}
	entry := Entry{ID: r.ID, Key: r.Link.Key, Time: r.Time.UnixNano(), Rank: rank, offset: len(s.writer.data)}
	r.code(&s.writer)
	entry.Size = len(s.writer.data) - entry.offset
	last := &s.blocks[len(s.blocks)-1]
	last.data = s.writer.data
	last.index = append(last.index, entry)
	return began
}

func (s *shelf) begin() {
	var previous block
	if len(s.blocks) > 0 {
		previous = s.blocks[len(s.blocks)-1]
	}
	s.size += previous.size()
	s.blocks = append(s.blocks, block{index: make([]Entry, 0, len(previous.index)*9/8)})
	s.writer.data = make([]byte, 0, bufferBytes)
	clear(s.writer.offsets)
}

// trim drops the oldest blocks until the shelf is within its limit. It offers each of their records to rescue.
func (s *shelf) trim(rescue func(Stored) bool) {
	for s.size > s.limit {
		oldest := s.blocks[0]
		s.blocks[0] = block{}
		s.blocks = s.blocks[1:]
		s.size -= oldest.size()
		for _, entry := range oldest.index {
			if !rescue(Stored{Entry: entry, data: oldest.data}) {
				s.dropped = max(s.dropped, entry.Time)
			}
		}
	}
}
