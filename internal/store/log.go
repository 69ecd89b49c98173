package store

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// maxAppend is the most bytes in one call, well within what a batch can hold on a 32-bit machine.
const maxAppend = 1 << 30

// Kind tells a log's records apart. Each kind is read and trimmed on its own.
type Kind byte

// Record is what is appended.
type Record struct {
	Kind Kind
	Data []byte
}

// Entry is a record that was appended. Seq rises, with gaps.
type Entry struct {
	Seq  uint64
	Data []byte
}

// Log is an append-only sequence of records.
type Log struct {
	store       *Store
	name        string
	keys        logKeys
	size        atomic.Int64
	usesReserve atomic.Bool

	// writing is held for every change to the records.
	writing sync.Mutex

	// The store's mu guards the rest.
	head
	// erased has, for each kind that the log has had, the Seq before which its records are deleted.
	erased  map[Kind]uint64
	removed bool
}

func (s *Store) newLog(name string) *Log {
	return &Log{store: s, name: name, keys: keysOf(name), head: head{floors: map[Kind]uint64{}}, erased: map[Kind]uint64{}}
}

// Size returns the bytes that the log holds.
func (l *Log) Size() int64 { return l.size.Load() }

// UseReserve lets appends go on while the disk is nearly full. It is for a log whose appends let others be trimmed.
func (l *Log) UseReserve() { l.usesReserve.Store(true) }

// Damaged reports, once, that the disk may have lost some of the log's records. A commit that a crash cut short is no
// damage: it never returned.
func (l *Log) Damaged() bool {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	if !l.damaged {
		return false
	}
	l.damaged, l.store.changed[l] = false, true
	return true
}

// MarkDamaged makes the next call of Damaged report true, also after a restart.
func (l *Log) MarkDamaged() {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	l.damaged, l.store.changed[l] = true, true
}

// SetNote keeps a few bytes beside the records. Like a trim it costs no write of its own, and it is stored no later
// than the trims that follow it.
func (l *Log) SetNote(note []byte) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	l.note, l.store.changed[l] = note, true
}

// Note returns what SetNote was last given.
func (l *Log) Note() []byte {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	return l.note
}

// Freeze keeps the log from changing until thaw is called, so that several reads see one moment.
func (l *Log) Freeze() (thaw func()) {
	l.writing.Lock()
	return l.writing.Unlock
}

// Append adds all of the records or none, and returns the Seq of the last. They are on the disk when it returns. After
// an error they are not in the log, though a crash may yet bring them all back, as one during the call could.
func (l *Log) Append(records ...Record) (uint64, error) {
	l.writing.Lock()
	defer l.writing.Unlock()
	_, seq := l.bounds(0)
	numbered := make([]numberedRecord, len(records))
	for i, record := range records {
		numbered[i] = numberedRecord{record, seq + uint64(i)}
	}
	last := seq + uint64(len(records)) - 1
	if err := l.put(numbered, last); err != nil {
		return 0, fmt.Errorf("append to log %s: %w", l.name, err)
	}
	return last, nil
}

type numberedRecord struct {
	Record
	seq uint64
}

// put commits records, and makes last the newest Seq.
func (l *Log) put(records []numberedRecord, last uint64) error {
	r := &request{usesReserve: l.usesReserve.Load()}
	for _, record := range records {
		r.bytes += int64(len(l.keys) + len(record.Data))
	}
	if r.bytes > maxAppend {
		return fmt.Errorf("a commit of %d bytes is over the limit of %d", r.bytes, maxAppend)
	}
	var size int64
	r.log = l
	r.write = func(b *pebble.Batch) {
		for _, record := range records {
			p := place{record.Kind, record.seq, 0, len(record.Data)}
			for ; p.offset == 0 || p.offset < p.length; p.offset += maxValue {
				key, value := l.keys.value(p), record.Data[p.offset:min(p.offset+maxValue, p.length)]
				_ = b.Set(key, value, nil) // only an indexed batch can fail
				size += int64(len(key) + len(value))
			}
		}
	}
	r.committed = func() {
		l.last = last
		l.size.Add(size)
	}
	l.store.mu.Lock()
	for _, record := range records {
		l.erased[record.Kind] = max(l.erased[record.Kind], 1)
	}
	l.store.mu.Unlock()
	return l.store.submit(r)
}

// bounds returns the Seqs that the records of a kind lie between: from the first, and before the second.
func (l *Log) bounds(kind Kind) (from, before uint64) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	return l.floors[kind], l.last + 1
}

// iterate calls do with the values of a kind from one Seq and before another, unless there can be none.
func (l *Log) iterate(db *pebble.DB, kind Kind, from, before uint64, do func(*pebble.Iterator)) error {
	floor, end := l.bounds(kind)
	from, before = max(from, floor), min(before, end)
	if from >= before {
		return nil
	}
	it, err := db.NewIter(&pebble.IterOptions{LowerBound: l.keys.at(kind, from), UpperBound: l.keys.at(kind, before)})
	if err != nil {
		return err
	}
	do(it)
	return errors.Join(it.Error(), it.Close())
}

// Next returns the first entry of a kind with Seq >= from. It passes over an entry that the disk has lost, so a caller
// that must notice keeps a sequence of its own.
func (l *Log) Next(kind Kind, from uint64) (Entry, bool, error) {
	return l.find(kind, from, func(it *pebble.Iterator) Entry {
		it.First()
		return firstWhole(it)
	})
}

// Each visits the entries of a kind with Seq >= from, as Next finds them, until visit fails.
func (l *Log) Each(kind Kind, from uint64, visit func(Entry) error) error {
	for {
		entry, found, err := l.Next(kind, from)
		if !found {
			return err
		}
		if err := visit(entry); err != nil {
			return err
		}
		from = entry.Seq + 1
	}
}

// Last returns the newest entry of a kind.
func (l *Log) Last(kind Kind) (Entry, bool, error) {
	return l.find(kind, 0, func(it *pebble.Iterator) Entry {
		for more := it.Last(); more; {
			_, p := splitKey(it.Key())
			start := l.keys.at(kind, p.seq)
			it.SeekGE(start)
			if entry := firstWhole(it); entry.Seq > 0 || it.Error() != nil {
				return entry
			}
			more = it.SeekLT(start)
		}
		return Entry{}
	})
}

func (l *Log) find(kind Kind, from uint64, seek func(*pebble.Iterator) Entry) (entry Entry, found bool, err error) {
	err = l.store.read(func(db *pebble.DB) error {
		entry = Entry{}
		return l.iterate(db, kind, from, math.MaxUint64, func(it *pebble.Iterator) { entry = seek(it) })
	})
	if err != nil {
		return Entry{}, false, fmt.Errorf("read log %s: %w", l.name, err)
	}
	return entry, entry.Seq > 0, nil
}

// firstWhole reads on to the first record that has all its values. Its Seq is 0 if there is none.
func firstWhole(it *pebble.Iterator) Entry {
	var entry Entry
	for ; it.Valid(); it.Next() {
		_, p := splitKey(it.Key())
		if p.offset == 0 {
			entry = Entry{p.seq, make([]byte, 0, p.length)}
		}
		if p.seq != entry.Seq || p.offset != len(entry.Data) {
			continue
		}
		entry.Data = append(entry.Data, it.Value()...)
		if len(entry.Data) == p.length {
			return entry
		}
	}
	return Entry{}
}

// measure returns the bytes of a kind from one Seq and before another.
func (l *Log) measure(db *pebble.DB, kind Kind, from, before uint64) (size int64, err error) {
	err = l.iterate(db, kind, from, before, func(it *pebble.Iterator) {
		for it.First(); it.Valid(); it.Next() {
			size += int64(len(it.Key()) + len(it.Value()))
		}
	})
	return size, err
}

// Trim removes the entries of a kind with Seq < before. It costs no write of its own, and works on a full disk. A crash
// undoes it unless an append, to any log, has come after it.
func (l *Log) Trim(kind Kind, before uint64) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	s := l.store
	err := s.read(func(db *pebble.DB) error {
		size, err := l.measure(db, kind, 0, before)
		if err != nil || size == 0 {
			return err
		}
		l.size.Add(-size)
		s.mu.Lock()
		defer s.mu.Unlock()
		l.floors[kind], s.changed[l] = min(before, l.last+1), true
		s.garbage += size
		if s.garbage >= idleGarbage {
			s.wake.Fire()
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("trim log %s: %w", l.name, err)
	}
	return nil
}

// Replace appends a record, and trims the earlier ones of its kind.
func (l *Log) Replace(record Record) error {
	seq, err := l.Append(record)
	if err != nil {
		return err
	}
	return l.Trim(record.Kind, seq)
}

// Delete removes one entry.
func (l *Log) Delete(kind Kind, seq uint64) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	var size int64
	err := l.store.read(func(db *pebble.DB) (err error) {
		size, err = l.measure(db, kind, seq, seq+1)
		return err
	})
	if err == nil {
		err = l.store.submit(&request{
			log: l, frees: true,
			write: func(b *pebble.Batch) {
				_ = b.Set(l.keys.head(), l.encode(), nil) // it may have been the newest
				_ = b.DeleteRange(l.keys.at(kind, seq), l.keys.at(kind, seq+1), nil)
			},
			committed: func() { l.size.Add(-size) },
		})
	}
	if err != nil {
		return fmt.Errorf("delete from log %s: %w", l.name, err)
	}
	return nil
}
