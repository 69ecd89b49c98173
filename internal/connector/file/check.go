package file

import (
	"context"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/reader"
)

const (
	// checkEvery is how often files are checked for changes that the system does not announce, as on a network file
	// system, and pollEvery how often where it announces none.
	checkEvery = time.Second
	pollEvery  = 20 * time.Millisecond
)

// pause is the time from one look to the next, given how long a look takes.
func pause(announced bool, least, took time.Duration) time.Duration {
	if !announced {
		return max(pollEvery, 10*took)
	}
	return max(least, min(100*took, linger/2))
}

// check lists the files of one pattern for all of its readers, and tells them only of changes.
type check struct {
	subscriptions map[*subscription]bool // guarded by the watcher's lock
	stop          func()
}

// listing is what a check has seen.
type listing struct {
	files, folders []entry
	failed         bool
}

func list(files *connector.Files, pattern string) listing {
	found, folders, err := listFiles(files, pattern)
	l := listing{files: found, failed: err != nil}
	for _, folder := range folders {
		if info, err := files.Stat(folder); err == nil {
			l.folders = append(l.folders, entry{folder, info})
		}
	}
	return l
}

// since returns the files that have been written since an earlier listing, or reports that more than that has changed.
func (l listing) since(before listing) (written []string, moved bool) {
	same := func(a, b entry) bool { return a.path == b.path && a.id() == b.id() && a.info.Mode() == b.info.Mode() }
	untouched := func(a, b entry) bool {
		return same(a, b) && a.info.Size() == b.info.Size() && a.info.ModTime().Equal(b.info.ModTime())
	}
	if l.failed != before.failed || !slices.EqualFunc(l.files, before.files, same) || !slices.EqualFunc(l.folders, before.folders, untouched) {
		return nil, true
	}
	for i, e := range l.files {
		if !untouched(e, before.files[i]) {
			written = append(written, e.path)
		}
	}
	return written, false
}

// startCheck takes its first listing before it returns, so that a reader's own first look comes after it.
func (w *watcher) startCheck(files *connector.Files, pattern string) *check {
	ctx, cancel := context.WithCancel(context.Background())
	c, before := &check{subscriptions: map[*subscription]bool{}, stop: cancel}, list(files, pattern)
	w.running.Go(func() {
		timer, stoodBy := time.NewTimer(pollEvery), time.Now()
		defer timer.Stop()
		for {
			select {
			case <-timer.C:
			case <-ctx.Done():
				return
			}
			began := time.Now()
			after := list(files, pattern)
			took := time.Since(began)
			written, moved := after.since(before)
			subscriptions, announced := w.report(c, written, moved, began)
			if began.Sub(stoodBy) >= checkEvery {
				stoodBy = began
				for _, s := range subscriptions {
					s.standBy()
				}
			}
			before = after
			timer.Reset(pause(announced, checkEvery, took))
		}
	})
	return c
}

// report tells a check's subscriptions what it has found. It returns them, and whether the system announces to all.
func (w *watcher) report(c *check, written []string, moved bool, began time.Time) (subscriptions []*subscription, announced bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	announced = true
	for s := range c.subscriptions {
		subscriptions, announced = append(subscriptions, s), announced && s.reliable
		for _, path := range written {
			s.noteWrite(path)
		}
		// Without announcements, a file may have been rotated and written again unseen.
		s.moved = s.moved || moved || len(written) > 0 && !s.reliable
		if s.moved || len(s.written) > 0 {
			reader.Signal(s.wake)
		} else {
			s.unchanged = began
		}
	}
	return subscriptions, announced
}
