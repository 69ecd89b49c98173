// Package lookup keeps a node's lookup tables: on disk by their hashes, and in memory once for all its queries.
package lookup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
	"weak"

	"github.com/weirstream/weir/internal/atomicfile"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/wire"
)

const (
	// A table's file is named by its hash, and has partSuffix while it arrives. A file with noteSuffix holds a hash.
	partSuffix = ".part"
	noteSuffix = ".last"
	// Grace is how long a file outlasts its use, so that an ad-hoc query which is asked again sends nothing.
	Grace = time.Minute
)

// ErrMissing means that a table is not here, or was damaged and has been removed.
var ErrMissing = errors.New("it does not have the table")

// Store is a folder of tables. It is safe for concurrent use.
type Store struct {
	dir     string
	durable bool

	mu      sync.Mutex
	entries map[string]*entry
}

// entry is a table, or a note.
type entry struct {
	// users and wantedAt are guarded by the store, and the rest by holding turn.
	users    int
	wantedAt time.Time
	// last is a note's hash, which the store guards.
	last string

	turn    chan struct{}
	rows    weak.Pointer[batch.Batch]
	indexes map[string]weak.Pointer[operator.Index]
}

// Open opens a folder, which is made when it is first needed.
func Open(dir string, durable bool) (*Store, error) {
	s := &Store{dir: dir, durable: durable, entries: map[string]*entry{}}
	files, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("open the lookup tables: %w", err)
	}
	for _, file := range files {
		name, _, _ := strings.Cut(file.Name(), ".")
		if e := s.entry(name); strings.HasSuffix(file.Name(), noteSuffix) {
			last, _ := os.ReadFile(s.path(file.Name())) // without it, a query only waits for its table
			e.last = string(last)
		}
	}
	return s, nil
}

func (s *Store) path(name string) string { return filepath.Join(s.dir, filepath.Base(name)) }

func (s *Store) entry(name string) *entry {
	if s.entries[name] == nil {
		s.entries[name] = &entry{turn: make(chan struct{}, 1), indexes: map[string]weak.Pointer[operator.Index]{}}
	}
	return s.entries[name]
}

// hold keeps an entry from being swept, until it is released and the grace has passed.
func (s *Store) hold(name string) (e *entry, release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e = s.entry(name)
	e.users++
	return e, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		e.users, e.wantedAt = e.users-1, time.Time{}
	}
}

// inTurn does work on an entry, after whoever is at it now.
func (s *Store) inTurn(ctx context.Context, name string, work func(*entry) error) error {
	e, release := s.hold(name)
	defer release()
	select {
	case e.turn <- struct{}{}:
		defer func() { <-e.turn }()
		return work(e)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Put stores encoded tables under their hashes. It takes no turn, as a fetch may be waiting for these very rows.
func (s *Store) Put(tables map[string][]byte) error {
	for hash, encoded := range tables {
		_, release := s.hold(hash)
		defer release()
		if s.Check(hash) == nil {
			continue
		}
		if err := s.write(hash, encoded); err != nil {
			return fmt.Errorf("store a lookup table: %w", err)
		}
	}
	return nil
}

func (s *Store) write(name string, data []byte) error {
	return s.inTurn(context.Background(), "writing", func(*entry) error { return atomicfile.Write(s.path(name), data, s.durable) })
}

func (s *Store) has(hash string) bool {
	_, err := os.Stat(s.path(hash))
	return err == nil
}

// Read opens a table's encoded rows, for another node or a backup.
func (s *Store) Read(hash string) (*os.File, error) {
	file, err := os.Open(s.path(hash))
	if errors.Is(err, fs.ErrNotExist) {
		err = ErrMissing
	}
	return file, err
}

// Check removes a table if it is damaged, and then returns ErrMissing.
func (s *Store) Check(hash string) error {
	file, err := s.Read(hash)
	if err != nil {
		return err
	}
	defer file.Close()
	if found, err := plan.HashFrom(file); err != nil || found == hash {
		return err
	}
	return errors.Join(fmt.Errorf("its copy was damaged, so %w", ErrMissing), os.Remove(file.Name()))
}

// Fetch completes a table, unless it is here. It has fetch write all that follows an offset, and keeps what came if that fails.
func (s *Store) Fetch(ctx context.Context, hash string, fetch func(offset int64, to io.Writer) error) error {
	return s.inTurn(ctx, hash, func(*entry) error {
		if s.has(hash) {
			return nil
		}
		if err := os.MkdirAll(s.dir, 0o700); err != nil {
			return err
		}
		part, err := os.OpenFile(s.path(hash+partSuffix), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return err
		}
		defer part.Close()
		if err := fetch(s.Fetched(hash), part); err != nil {
			return err
		}
		if found, err := plan.HashFrom(io.NewSectionReader(part, 0, s.Fetched(hash))); err != nil || found != hash {
			return errors.Join(errors.New("what came is not the table"), err, os.Remove(part.Name()))
		}
		return atomicfile.Rename(part, s.path(hash), s.durable)
	})
}

// Fetched returns how many bytes of a table are here.
func (s *Store) Fetched(hash string) int64 {
	for _, name := range []string{hash + partSuffix, hash} {
		if info, err := os.Stat(s.path(name)); err == nil {
			return info.Size()
		}
	}
	return 0
}

// Index returns a stored table as a join uses it. Joins share one index if they can, and otherwise the rows.
func (s *Store) Index(ctx context.Context, hash string, t *operator.Table) (index *operator.Index, err error) {
	if !s.has(hash) {
		return nil, ErrMissing
	}
	err = s.inTurn(ctx, hash, func(e *entry) error {
		if index = e.indexes[t.View()].Value(); index != nil {
			return nil
		}
		rows := e.rows.Value()
		if rows == nil {
			if err := s.Check(hash); err != nil {
				return err
			}
			encoded, err := os.ReadFile(s.path(hash))
			if err != nil {
				return err
			}
			if rows, err = batch.Decode(&wire.Reader{Data: encoded}); err != nil {
				return err
			}
		}
		index = t.Index(rows)
		maps.DeleteFunc(e.indexes, func(_ string, x weak.Pointer[operator.Index]) bool { return x.Value() == nil })
		e.rows, e.indexes[t.View()] = weak.Make(rows), weak.Make(index)
		return nil
	})
	return index, err
}

// Last returns the hash that was noted under a name, or nothing.
func (s *Store) Last(note string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.entries[note]; e != nil {
		return e.last
	}
	return ""
}

// Note stores a hash under a name that has no dot. The table is then kept for as long as the note.
func (s *Store) Note(note, hash string) error {
	if s.Last(note) == hash {
		return nil
	}
	e, release := s.hold(note)
	defer release()
	s.mu.Lock()
	e.last = hash
	s.mu.Unlock()
	return s.write(note+noteSuffix, []byte(hash))
}

// Sweep deletes the tables and notes that no sweep has found wanted for the grace. It asks only if it has any.
func (s *Store) Sweep(now time.Time, wanted func() []string) (err error) {
	s.mu.Lock()
	empty := len(s.entries) == 0
	if s.mu.Unlock(); empty {
		return nil
	}
	names := wanted()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		for e := s.entries[name]; e != nil && !e.wantedAt.Equal(now); e = s.entries[e.last] {
			e.wantedAt = now
		}
	}
	for name, e := range s.entries {
		if e.users > 0 || e.wantedAt.IsZero() {
			e.wantedAt = now
		} else if now.Sub(e.wantedAt) > Grace {
			delete(s.entries, name)
			for _, suffix := range []string{"", partSuffix, noteSuffix, atomicfile.DraftSuffix, noteSuffix + atomicfile.DraftSuffix} {
				if failed := os.Remove(s.path(name + suffix)); !errors.Is(failed, fs.ErrNotExist) {
					err = errors.Join(err, failed)
				}
			}
		}
	}
	return err
}
