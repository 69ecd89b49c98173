package file

import (
	"context"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/wake"
)

// watcher tells a node's readers of changes in folders. It takes nothing from the system until a folder is watched.
type watcher struct {
	mu       sync.Mutex
	system   *fsnotify.Watcher
	disabled bool // readers poll
	// folders counts the subscriptions to each folder that the system watches.
	folders       map[string]int
	subscriptions []*subscription
	// checks stops the check of each pattern.
	checks  map[string]context.CancelFunc
	running sync.WaitGroup
}

// subscription is one reader's part of a watcher.
type subscription struct {
	watcher *watcher
	wake    wake.Signal
	pattern string
	standBy func()
	// reliable says that every folder is watched.
	reliable bool

	folders, files, written map[string]bool
	moved                   bool
	// unchanged is when the last check began that had no news for it.
	unchanged time.Time
}

func (w *watcher) subscribe(files *connector.Files, pattern string, wake wake.Signal, standBy func()) *subscription {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := &subscription{watcher: w, wake: wake, pattern: pattern, standBy: standBy, folders: map[string]bool{}, written: map[string]bool{}}
	if w.checks[pattern] == nil {
		// The first listing is taken now, so that the reader's own first look comes after it.
		first := list(files, pattern)
		ctx, stop := context.WithCancel(context.Background())
		w.checks[pattern] = stop
		w.running.Go(func() { w.check(ctx, files, pattern, first) })
	}
	w.subscriptions = append(w.subscriptions, s)
	return s
}

func (w *watcher) subscribersOf(pattern string) []*subscription {
	return slices.DeleteFunc(slices.Clone(w.subscriptions), func(s *subscription) bool { return s.pattern != pattern })
}

// cover sets what is watched, and reports whether any of it is new.
func (s *subscription) cover(folders, files map[string]bool) (grew bool) {
	w := s.watcher
	w.mu.Lock()
	defer w.mu.Unlock()
	for folder := range s.folders {
		if !folders[folder] {
			delete(s.folders, folder)
			w.release(folder)
		}
	}
	s.reliable = true
	for folder := range folders {
		if s.folders[folder] {
			continue
		}
		if w.acquire(folder) {
			s.folders[folder], grew = true, true
		} else {
			s.reliable = false
		}
	}
	for file := range files {
		grew = grew || !s.files[file]
	}
	s.files = files
	return grew
}

func (w *watcher) acquire(folder string) bool {
	if w.system == nil && !w.disabled {
		system, err := fsnotify.NewWatcher()
		if w.disabled = err != nil; err == nil {
			w.system = system
			w.running.Go(func() { w.relay(system) })
		}
	}
	if w.disabled || w.folders[folder] == 0 && w.system.Add(folder) != nil {
		return false
	}
	w.folders[folder]++
	return true
}

func (w *watcher) release(folder string) {
	if w.folders[folder]--; w.folders[folder] <= 0 {
		delete(w.folders, folder)
		_ = w.system.Remove(folder) // it may be gone
	}
}

func (w *watcher) relay(system *fsnotify.Watcher) {
	for {
		select {
		case event, ok := <-system.Events:
			if !ok {
				return
			}
			w.announce(event)
		case _, ok := <-system.Errors:
			if !ok {
				return
			}
			w.announce(fsnotify.Event{}) // events were dropped
		}
	}
}

func (w *watcher) announce(event fsnotify.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// The system drops the watch of a folder that is removed or renamed.
	dropped := w.folders[event.Name] > 0 && event.Has(fsnotify.Remove|fsnotify.Rename)
	if dropped {
		w.folders[event.Name] = 0
		w.release(event.Name)
	}
	for _, s := range w.subscriptions {
		switch {
		case dropped && s.folders[event.Name]:
			delete(s.folders, event.Name)
			s.moved = true
		case event.Op == fsnotify.Write && s.files[event.Name]:
			s.written[event.Name] = true
		case event.Op != fsnotify.Write && (event.Name == "" || s.folders[filepath.Dir(event.Name)]):
			s.moved = true
		default:
			continue
		}
		s.wake.Fire()
	}
}

// take returns the files written since the last call, whether any name has come or gone, and a time up to which neither
// had happened.
func (s *subscription) take() (written map[string]bool, moved bool, unchanged time.Time) {
	s.watcher.mu.Lock()
	defer s.watcher.mu.Unlock()
	if len(s.written) > 0 {
		written, s.written = s.written, map[string]bool{}
	}
	moved, s.moved = s.moved, false
	return written, moved, s.unchanged
}

func (s *subscription) close() {
	s.cover(nil, nil)
	w := s.watcher
	w.mu.Lock()
	defer w.mu.Unlock()
	w.subscriptions = slices.DeleteFunc(w.subscriptions, func(other *subscription) bool { return other == s })
	if len(w.subscribersOf(s.pattern)) == 0 {
		w.checks[s.pattern]()
		delete(w.checks, s.pattern)
	}
}

func (w *watcher) close() {
	w.mu.Lock()
	system := w.system
	w.disabled = true
	for _, stop := range w.checks {
		stop()
	}
	w.mu.Unlock()
	if system != nil {
		system.Close()
	}
	w.running.Wait()
}
