package store

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io/fs"
	"maps"
	"math"
	"slices"
	"time"
)

// The folders in the store's folder.
const (
	databaseDir = "db"
	damagedDir  = "damaged"
	// discardedDir takes a folder that is done with, so that it is gone in one step.
	discardedDir = "discarded"
)

// retryAfter spaces out the attempts to write to a disk that has failed.
const retryAfter = time.Second

func (s *Store) path(name string) string { return s.config.Disk.PathJoin(s.config.Dir, name) }

// reopen replaces the database. One that cannot be written is still opened for reading, so that what it holds can be
// delivered. One that is damaged is salvaged.
func (s *Store) reopen(writable bool) {
	s.dbMu.Lock()
	defer s.dbMu.Unlock()
	if s.db == nil && time.Now().Before(s.retryAt) {
		return
	}
	s.fault = cmp.Or(s.fault, errFull)
	s.closeDatabase()
	for attempt := 0; attempt < 3 && s.db == nil; attempt++ {
		if err := s.connect(writable); err != nil {
			s.closeDatabase()
			s.noteFault(err)
			writable = false
		}
	}
}

func (s *Store) noteFault(err error) {
	s.fault, s.retryAt = err, time.Now().Add(retryAfter)
	if errors.Is(err, errDamaged) {
		s.damage = err
	}
}

func (s *Store) closeDatabase() {
	if s.db == nil {
		return
	}
	s.db.close()
	if err := s.db.disk.fault(); err != nil {
		s.noteFault(err)
	}
	s.db = nil
}

func (s *Store) connect(writable bool) (err error) {
	disk := s.config.Disk
	_ = disk.RemoveAll(s.path(discardedDir))
	if s.damage != nil {
		s.config.Log.Error("salvaging the store", "cause", s.damage)
		if err := s.setAside(); err != nil {
			return err
		}
		s.damage = nil
	}
	salvaging, first := exists(disk, s.path(damagedDir)), s.logs == nil
	if first {
		s.doubtful = salvaging
	}
	if salvaging && !s.space.makeFlushRoom() {
		return errFull
	}
	s.db, err = s.openDatabase(!writable && !salvaging)
	if err == nil && salvaging {
		err = s.db.salvage(disk, s.path(damagedDir))
	}
	if err == nil && first {
		err = s.load()
	}
	// A throwaway store that has met a fault has lost what was in memory.
	if err == nil && (salvaging || s.config.Throwaway && !first) {
		err = s.markDamaged(first)
	}
	if err == nil && (salvaging || writable && !first) {
		err = s.rewrite()
	}
	if err == nil && salvaging {
		err = discard(disk, s.path(damagedDir), s.path(discardedDir))
	}
	if err != nil && first {
		s.logs = nil
		clear(s.changed)
	}
	return err
}

// setAside moves the database to where it is salvaged from. If a salvage was filling it, its files join those there.
func (s *Store) setAside() error {
	disk, from, to := s.config.Disk, s.path(databaseDir), s.path(damagedDir)
	if !exists(disk, to) {
		return rename(disk, from, to)
	}
	names, err := disk.List(from)
	if err != nil {
		return err
	}
	prefix := rand.Text() + "-"
	for _, name := range names {
		if err := rename(disk, disk.PathJoin(from, name), disk.PathJoin(to, prefix+name)); err != nil {
			return err
		}
	}
	return discard(disk, from, s.path(discardedDir))
}

// load reads every key. So it finds the logs, their sizes, and any damage before a task depends on them.
func (s *Store) load() error {
	it, err := s.db.NewIter(nil)
	if err != nil {
		return err
	}
	s.logs, s.garbage = map[string]*Log{}, 0
	for it.First(); it.Valid() && err == nil; it.Next() {
		name, p := splitKey(it.Key())
		l := s.logs[string(name)]
		if l == nil {
			l = s.newLog(string(name))
			s.logs[l.name] = l
		}
		if p.seq == 0 {
			err = l.decode(it.Value())
			continue
		}
		l.last, l.erased[p.kind] = max(l.last, p.seq), cmp.Or(l.erased[p.kind], p.seq)
		if size := int64(len(it.Key()) + len(it.Value())); p.seq < l.floors[p.kind] {
			s.garbage += size
		} else {
			l.size.Add(size)
		}
	}
	return errors.Join(err, it.Close())
}

// markDamaged follows a salvage. A store that was open knows what each log held, and one that was not must doubt all.
func (s *Store) markDamaged(all bool) error {
	s.mu.Lock()
	kinds := map[*Log][]Kind{}
	for _, l := range s.logs {
		kinds[l] = slices.Collect(maps.Keys(l.erased))
	}
	s.mu.Unlock()
	for l := range kinds {
		var size int64
		for _, kind := range kinds[l] {
			part, err := l.measure(s.db.DB, kind, 0, math.MaxUint64)
			if err != nil {
				return err
			}
			size += part
		}
		if l.size.Swap(size) != size || all {
			l.MarkDamaged()
		}
	}
	return nil
}

func exists(disk Disk, path string) bool {
	_, err := disk.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// rename is on the disk when it returns.
func rename(disk Disk, from, to string) error {
	if err := disk.Rename(from, to); err != nil {
		return err
	}
	dir, err := disk.OpenDir(disk.PathDir(to))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func discard(disk Disk, dir, discarded string) error {
	if err := rename(disk, dir, discarded); err != nil {
		return err
	}
	return disk.RemoveAll(discarded)
}
