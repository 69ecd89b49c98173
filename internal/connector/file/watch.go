package file

import (
	"path/filepath"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/reader"
)

// watcher tells a node's readers of changes in folders. It takes nothing from the system until a folder is watched.
type watcher struct {
	mu       sync.Mutex
	system   *fsnotify.Watcher
	disabled bool // readers poll
	// folders counts the subscriptions to each folder that the system watches.
	folders       map[string]int
	subscriptions map[*subscription]bool
	// checks is by pattern.
	checks  map[string]*check
	running sync.WaitGroup
}

// subscription is one reader's part of a watcher.
type subscription struct {
	watcher *watcher
	wake    chan<- struct{}
	pattern string
	standBy func()
	// reliable says that every folder is watched.
	reliable bool

	folders, files, written map[string]bool
	moved                   bool
	// unchanged is when the last check began that had no news for it.
	unchanged time.Time
}

func (w *watcher) subscribe(files *connector.Files, pattern string, wake chan<- struct{}, standBy func()) *subscription {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.subscriptions == nil {
		w.subscriptions, w.folders, w.checks = map[*subscription]bool{}, map[string]int{}, map[string]*check{}
	}
	s := &subscription{watcher: w, wake: wake, pattern: pattern, standBy: standBy, folders: map[string]bool{}}
	if w.checks[pattern] == nil {
		w.checks[pattern] = w.startCheck(files, pattern)
	}
	w.subscriptions[s], w.checks[pattern].subscriptions[s] = true, true
	return s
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
	for s := range w.subscriptions {
		switch {
		case dropped && s.folders[event.Name]:
			delete(s.folders, event.Name)
			s.moved = true
		case event.Op == fsnotify.Write && s.files[event.Name]:
			s.noteWrite(event.Name)
		case event.Op != fsnotify.Write && (event.Name == "" || s.folders[filepath.Dir(event.Name)]):
			s.moved = true
		default:
			continue
		}
		reader.Signal(s.wake)
	}
}

func (s *subscription) noteWrite(path string) {
	if s.written == nil {
		s.written = map[string]bool{}
	}
	s.written[path] = true
}

// take returns the files written since the last call, whether any name has come or gone, and a time up to which neither
// had happened.
func (s *subscription) take() (written map[string]bool, moved bool, unchanged time.Time) {
	s.watcher.mu.Lock()
	defer s.watcher.mu.Unlock()
	written, moved, s.written, s.moved = s.written, s.moved, nil, false
	return written, moved, s.unchanged
}

func (s *subscription) close() {
	s.cover(nil, nil)
	s.watcher.mu.Lock()
	defer s.watcher.mu.Unlock()
	delete(s.watcher.subscriptions, s)
	c := s.watcher.checks[s.pattern]
	delete(c.subscriptions, s)
	if len(c.subscriptions) == 0 {
		c.stop()
		delete(s.watcher.checks, s.pattern)
	}
}

func (w *watcher) close() {
	w.mu.Lock()
	system := w.system
	w.disabled = true
	for _, c := range w.checks {
		c.stop()
	}
	w.mu.Unlock()
	if system != nil {
		system.Close()
	}
	w.running.Wait()
}
