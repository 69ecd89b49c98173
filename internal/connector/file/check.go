package file

import (
	"context"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/connector"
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

// since returns the files that have been written since an earlier listing, or reports that more than that has changed.
func (l listing) since(before listing) (written []string, moved bool) {
	same := func(a, b entry) bool { return a.sameAs(b) && a.info.Mode() == b.info.Mode() }
	untouched := func(a, b entry) bool {
		return same(a, b) && a.info.Size() == b.info.Size() && a.info.ModTime().Equal(b.info.ModTime())
	}
	if (l.fault == nil) != (before.fault == nil) || !slices.EqualFunc(l.files, before.files, same) || !slices.EqualFunc(l.folders, before.folders, untouched) {
		return nil, true
	}
	for i, e := range l.files {
		if !untouched(e, before.files[i]) {
			written = append(written, e.path)
		}
	}
	return written, false
}

// check lists the files of one pattern for all of its readers, and tells them only of changes since the listing before.
func (w *watcher) check(ctx context.Context, files *connector.Files, pattern string, before listing) {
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
		subscriptions, announced := w.report(pattern, written, moved, began)
		if began.Sub(stoodBy) >= checkEvery {
			stoodBy = began
			for _, s := range subscriptions {
				s.standBy()
			}
		}
		before = after
		timer.Reset(pause(announced, checkEvery, took))
	}
}

// report tells a pattern's subscriptions what its check has found. It returns them, and whether the system announces to all.
func (w *watcher) report(pattern string, written []string, moved bool, began time.Time) (subscriptions []*subscription, announced bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	subscriptions, announced = w.subscribersOf(pattern), true
	for _, s := range subscriptions {
		announced = announced && s.reliable
		for _, path := range written {
			s.written[path] = true
		}
		// Without announcements, a file may have been rotated and written again unseen.
		s.moved = s.moved || moved || len(written) > 0 && !s.reliable
		if s.moved || len(s.written) > 0 {
			s.wake.Fire()
		} else {
			s.unchanged = began
		}
	}
	return subscriptions, announced
}
