// Package store keeps all of a node's durable logs in one Pebble database. One loop commits for all of them, so the
// appends and trims of one moment share a batch and a sync. All methods are safe for concurrent use.
//
// The store's folder holds:
//
//	db/         the database
//	ballast     room that is given up when the disk is full, so that trims can still be written
//	damaged/    a database that is being salvaged
//	jetstream/  the logs of a folder of format 1, until they are imported
package store

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/weirstream/weir/internal/wake"
)

// ErrClosed is returned after Close.
var ErrClosed = errors.New("the store is closed")

// Disk is the file system that a store is on.
type Disk = vfs.FS

// Config describes a store. Only one may be open in a folder, which the caller sees to.
type Config struct {
	Dir string
	// Throwaway is for a store that need not outlast the machine's power. It never syncs, and what is
	// trimmed soon never reaches the disk.
	Throwaway bool
	// Disk is the real one if nil.
	Disk Disk
	Log  *slog.Logger
}

// Store is a folder of logs.
type Store struct {
	config   Config
	space    space
	doubtful bool

	// refusal is the last request that failed, until it is known that the like would not.
	refusal atomic.Pointer[refusal]

	requests chan *request
	// wake asks the loop for a commit that nobody waits for.
	wake          wake.Signal
	closing, done chan struct{}
	closeOnce     sync.Once

	// dbMu is held for reading while db is read, and by the loop to replace it. It is taken before mu.
	dbMu sync.RWMutex
	db   *database // nil while it cannot be opened
	// fault is why db is not writable, and retryAt when to try again. They belong to the loop, as do damage and erased.
	fault   error
	retryAt time.Time
	// damage is set from when it is found until the database has been set aside.
	damage error
	// erased is the bytes deleted since the database was last compacted whole.
	erased int64

	// naming keeps a log from being opened while it is being removed.
	naming sync.RWMutex

	// mu guards these, and the heads of the logs.
	mu   sync.Mutex
	logs map[string]*Log // nil until they are loaded
	// changed has the logs whose heads go with the next commit.
	changed map[*Log]bool
	// garbage is the bytes that are trimmed, and not yet deleted.
	garbage int64
}

// Open opens or creates a store. It first finishes any salvage or import.
func Open(config Config) (*Store, error) {
	config.Disk, config.Log = cmp.Or(config.Disk, vfs.Default), cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	s := &Store{
		config: config, requests: make(chan *request, maxGroup), changed: map[*Log]bool{},
		wake: wake.NewSignal(), closing: make(chan struct{}), done: make(chan struct{}),
	}
	s.space = newSpace(config)
	s.reopen(s.space.free() >= s.space.flushRoom())
	if s.db == nil {
		return nil, fmt.Errorf("open the store in %s: %w", config.Dir, s.fault)
	}
	go s.run()
	if err := s.importFormat1(); err != nil {
		s.Close()
		return nil, fmt.Errorf("upgrade the store in %s (nothing is lost, and the next start goes on from here): %w", config.Dir, err)
	}
	s.doubtful = s.doubtful || len(s.Names()) == 0
	return s, nil
}

// Close commits what is trimmed, if it can, and closes the database. It may be called again.
func (s *Store) Close() {
	s.closeOnce.Do(func() { close(s.closing) })
	<-s.done
}

type refusal struct {
	err  error
	room int64 // what the request needed
}

// Trouble says why commits are failing, or is empty.
func (s *Store) Trouble() string {
	last := s.refusal.Load()
	switch {
	case last == nil:
		return ""
	case !errors.Is(last.err, errFull):
		return "its store cannot be written: " + last.err.Error()
	case s.space.free() < last.room:
		return fmt.Sprintf("the disk is full: commits wait until %d MB are free in %s", last.room/1e6+1, s.config.Dir)
	}
	s.refusal.CompareAndSwap(last, nil)
	return ""
}

// Log opens a log. One that is new is stored with the next commit, so this works on a full disk too.
func (s *Store) Log(name string) (*Log, error) {
	if len(name) > maxName {
		return nil, fmt.Errorf("open log %s: its name is longer than %d bytes", name, maxName)
	}
	s.naming.RLock()
	defer s.naming.RUnlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.logs[name] == nil {
		s.logs[name] = s.newLog(name)
		s.changed[s.logs[name]] = true
	}
	return s.logs[name], nil
}

// Remove deletes a log, if there is one. Nobody may use it afterwards.
func (s *Store) Remove(name string) error {
	s.naming.Lock()
	defer s.naming.Unlock()
	s.mu.Lock()
	log := s.logs[name]
	s.mu.Unlock()
	if log == nil {
		return nil
	}
	err := s.submit(&request{
		frees: true,
		write: func(b *pebble.Batch) { _ = b.DeleteRange(log.keys.head(), log.keys.end(), nil) },
		committed: func() {
			log.removed = true
			s.erased += log.size.Swap(0)
			delete(s.logs, name)
		},
	})
	if err != nil {
		return fmt.Errorf("remove log %s: %w", name, err)
	}
	return nil
}

// Doubtful reports whether whole logs may be missing: the store was salvaged as it opened, or had none.
func (s *Store) Doubtful() bool { return s.doubtful }

// Names lists the logs.
func (s *Store) Names() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.logs))
}

// read runs a function on the database. If that meets a fault, the loop mends it and the function runs again.
func (s *Store) read(do func(*pebble.DB) error) (err error) {
	for range 3 {
		if err = s.tryRead(do); err == nil {
			return nil
		}
		if failure := s.submit(new(request)); failure != nil {
			return failure
		}
	}
	return err
}

func (s *Store) tryRead(do func(*pebble.DB) error) error {
	s.dbMu.RLock()
	defer s.dbMu.RUnlock()
	if s.db == nil {
		return ErrClosed
	}
	return do(s.db.DB)
}
