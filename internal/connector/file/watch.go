package file

import (
	"path/filepath"
	"sync"

	"github.com/fsnotify/fsnotify"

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
	relaying      sync.WaitGroup
}

// subscription is one reader's part of a watcher.
type subscription struct {
	watcher *watcher
	wake    chan<- struct{}
	// reliable says that every folder is watched. Only the reader uses it.
	reliable bool

	folders, files, written map[string]bool
	moved                   bool
}

func (w *watcher) subscribe(wake chan<- struct{}) *subscription {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.subscriptions == nil {
		w.subscriptions, w.folders = map[*subscription]bool{}, map[string]int{}
	}
	s := &subscription{watcher: w, wake: wake, folders: map[string]bool{}}
	w.subscriptions[s] = true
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
			w.relaying.Go(func() { w.relay(system) })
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
			if s.written == nil {
				s.written = map[string]bool{}
			}
			s.written[event.Name] = true
		case event.Op != fsnotify.Write && (event.Name == "" || s.folders[filepath.Dir(event.Name)]):
			s.moved = true
		default:
			continue
		}
		reader.Signal(s.wake)
	}
}

// take returns the files written since the last call, and whether any name has come or gone.
func (s *subscription) take() (written map[string]bool, moved bool) {
	s.watcher.mu.Lock()
	defer s.watcher.mu.Unlock()
	written, moved, s.written, s.moved = s.written, s.moved, nil, false
	return written, moved
}

func (s *subscription) close() {
	s.cover(nil, nil)
	s.watcher.mu.Lock()
	defer s.watcher.mu.Unlock()
	delete(s.watcher.subscriptions, s)
}

func (w *watcher) close() {
	w.mu.Lock()
	system := w.system
	w.disabled = true
	w.mu.Unlock()
	if system != nil {
		system.Close()
		w.relaying.Wait()
	}
}
