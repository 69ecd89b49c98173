package store

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
)

// scratchBytes is how much the logs of a scratch store hold in memory, between them.
const scratchBytes = 32 << 20

// Scratch returns a store that nobody will open again, so that its logs need the disk only for room. They start in
// memory, and the server is started when one outgrows it. The data of records and entries is shared, not copied, and
// must not be changed.
func Scratch(dir string) *Store {
	return &Store{dir: dir, free: freeBytes, logs: map[string]*Log{}, room: newRoom(scratchBytes)}
}

func newRoom(bytes int64) *atomic.Int64 {
	room := new(atomic.Int64)
	room.Store(bytes)
	return room
}

// front is the start of a log in a scratch store. Once an append does not fit, that and all later ones go to the
// log's stream, whose Seqs are counted on from the front's last. A nil front is empty and has overflowed.
type front struct {
	room *atomic.Int64

	mu         sync.Mutex
	entries    map[Kind][]Entry
	last       uint64
	bytes      int64
	overflowed bool
}

func cost(data []byte) int64 { return int64(len(data)) + pieceOverhead }

// append reports whether the records fitted. If not, the log's stream is open, unless that failed.
func (f *front) append(records []Record, openStream func() error) (last uint64, fitted bool, err error) {
	if f == nil {
		return 0, false, nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.overflowed {
		return f.last, false, nil
	}
	size := int64(0)
	for _, record := range records {
		size += cost(record.Data)
	}
	if f.room.Add(-size) < 0 {
		f.room.Add(size)
		err := openStream()
		f.overflowed = err == nil
		return f.last, false, err
	}
	f.bytes += size
	for _, record := range records {
		f.last++
		f.entries[record.Kind] = append(f.entries[record.Kind], Entry{Seq: f.last, Data: slices.Clip(record.Data)})
	}
	return f.last, true, nil
}

// stream reports whether the log has one, and what is added to the Seqs in it.
func (f *front) stream() (offset uint64, exists bool) {
	if f == nil {
		return 0, true
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.last, f.overflowed
}

// split returns the entries of a kind before seq, and the rest. The caller holds mu.
func (f *front) split(kind Kind, seq uint64) (before, rest []Entry) {
	entries := f.entries[kind]
	i, _ := slices.BinarySearchFunc(entries, seq, func(e Entry, seq uint64) int { return cmp.Compare(e.Seq, seq) })
	return entries[:i], entries[i:]
}

func (f *front) next(kind Kind, from uint64) (Entry, bool) {
	if f == nil {
		return Entry{}, false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, rest := f.split(kind, from); len(rest) > 0 {
		return rest[0], true
	}
	return Entry{}, false
}

func (f *front) newest(kind Kind) (Entry, bool) {
	if f == nil {
		return Entry{}, false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if entries := f.entries[kind]; len(entries) > 0 {
		return entries[len(entries)-1], true
	}
	return Entry{}, false
}

func (f *front) trim(kind Kind, before uint64) {
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	dropped, rest := f.split(kind, before)
	for _, entry := range dropped {
		f.free(entry)
	}
	clear(dropped)
	f.entries[kind] = rest
}

func (f *front) deleteFunc(unwanted func(Entry) bool) {
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for kind, entries := range f.entries {
		f.entries[kind] = slices.DeleteFunc(entries, func(entry Entry) bool {
			if !unwanted(entry) {
				return false
			}
			f.free(entry)
			return true
		})
	}
}

func (f *front) free(entry Entry) {
	f.bytes -= cost(entry.Data)
	f.room.Add(cost(entry.Data))
}

func (f *front) size() int64 {
	if f == nil {
		return 0
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.bytes
}
