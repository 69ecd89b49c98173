package file

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/reader"
)

const (
	// surveyEvery is how often a reader takes a full look while its files are only written to.
	surveyEvery = 2 * time.Second
	// A rotated file is read on, in case its writer still has it open: for linger once the new file is in use, and
	// otherwise for longLinger.
	linger     = 5 * time.Second
	longLinger = 10 * time.Minute
)

// follower keeps a input's files in step with the disk.
type follower struct {
	*input
	watch *subscription
	// looked is when the last full look began, and took how long it lasted.
	looked time.Time
	took   time.Duration
	// attended is as looked, or the later time up to which the files are known not to have changed.
	attended time.Time
	// written says that a file has been written since the last full look, and watchful that it left something to wait for
	// which no announcement will tell of.
	written, watchful bool
	// quietDue is when the clock next needs a look.
	quietDue time.Time
	// settled is when the last look began that left nothing undecided.
	settled time.Time
	// again says that a full look is wanted soon, and blind that much may have happened since the last.
	again, blind bool
	// asked is when rows were last asked for, and behind says that this was long ago.
	asked  time.Time
	behind bool
	// empty has the logs that were so when it last settled, and rotates those that are known to have been rotated.
	empty   map[string]connector.FileID
	rotates map[string]bool
	// missing says that no file matches, and that this is not the moment between a rotation and the new file.
	missing bool
	// fault is why some files may not have been found.
	fault error
	// reported has the faults that have been warned of, and whether each has been met since the last full look.
	reported map[string]bool
}

func (w *follower) start(resumed bool, now time.Time) error {
	w.reported, w.blind, w.asked = map[string]bool{}, resumed, now
	w.empty = w.emptyLogs()
	w.survey(now, !resumed)
	if errors.Is(w.fault, connector.ErrNotAllowed) && !connector.IsGlob(w.pattern) && !resumed {
		return w.fault
	}
	return nil
}

// due is the time of the next full look. Looks take at most about a tenth of the time, and an idle reader's a hundredth.
func (w *follower) due() time.Time {
	switch {
	case w.again:
		return w.looked.Add(10 * w.took)
	case w.watchful:
		return w.looked.Add(pause(w.watch.reliable, w.Clock.Tick(), w.took))
	}
	due := w.quietDue
	if w.written && w.looked.Add(surveyEvery).Before(due) {
		return w.looked.Add(surveyEvery)
	}
	return due
}

// plan finds when the clock next needs a look.
func (w *follower) plan() {
	var due time.Time
	for _, f := range w.files {
		if f.spent() {
			continue
		}
		if at := w.Clock.Due(f.partition, f.modified, w.looked); due.IsZero() || at.Before(due) {
			due = at
		}
	}
	if due.IsZero() {
		due = w.Clock.Due(w.Clock.Front, time.Time{}, w.looked)
	}
	w.quietDue = slices.MaxFunc([]time.Time{due, w.looked.Add(pause(true, 0, w.took))}, time.Time.Compare)
}

// look is called before each read.
func (w *follower) look(now time.Time) {
	w.heed()
	w.behind = w.behind || now.Sub(w.asked) > linger
	w.asked = now
	if !now.Before(w.due()) {
		w.survey(now, false)
	}
}

// standBy keeps track of the files while nobody asks for rows, as when a spool is full. Otherwise a generation could come
// and go unseen, and nothing would tell afterwards whether one had. The watcher calls it about once a second.
func (w *follower) standBy() {
	w.WhileAway(func() {
		w.heed()
		now := time.Now()
		w.behind = now.Sub(w.asked) > linger
		// One that is merely busy looks for itself when that is due.
		if w.behind || now.Sub(w.due()) >= checkEvery/2 && now.Sub(w.asked) >= checkEvery/2 {
			w.survey(now, false)
		}
	})
}

// heed takes the watcher's news. A check that has found no change stands in for a look.
func (w *follower) heed() {
	written, moved, unchanged := w.watch.take()
	if unchanged.After(w.attended) && !w.again && !w.written && !w.watchful {
		w.attended, w.settled = unchanged, unchanged
		if unchanged.After(w.asked) && !w.Ready() {
			w.asked = unchanged
			for _, f := range w.files {
				f.partition.StayQuiet(unchanged)
			}
		}
	}
	if len(written) > 0 {
		w.written = true
		for _, f := range w.files {
			if written[f.watched] || written[f.path] {
				f.ready, moved = !f.ended, moved || f.ended
			}
		}
	}
	w.again = w.again || moved
}

// survey is a full look: it finds what has grown, moved and appeared, and tells the clock which partitions are quiet.
func (w *follower) survey(now time.Time, first bool) {
	began := time.Now()
	w.blind = w.blind || !first && now.Sub(w.attended) > linger
	unmarked := w.unmarked()
	found, folders, err := listFiles(w.fs, w.pattern)
	if w.fault = err; err != nil && w.isNews(err) {
		w.Warn("cannot read %v", err)
	}
	byPath := make(map[string]fs.FileInfo, len(found))
	for _, e := range found {
		byPath[e.path] = e.info
	}
	for _, f := range slices.Clone(w.files) {
		w.check(f, byPath[f.path], found, now)
	}
	w.recoverUnseen(unmarked, now)
	w.again, w.watchful = false, err != nil
	if settled := w.admit(found, first, now); settled {
		w.settled, w.empty = now, w.emptyLogs()
		w.retire(found, now)
		if w.asked.Equal(now) { // a reader that is held back is not quiet
			w.rest(now)
		}
	} else {
		w.again = true
	}
	w.missing = len(found) == 0 && !slices.ContainsFunc(w.files, func(f *file) bool { return now.Sub(f.stirred) < linger })
	// Whatever changed before a new watch began is seen by the next look.
	w.again = w.watch.cover(w.targets(folders)) || w.again
	for fault, met := range w.reported {
		if w.reported[fault] = false; !met {
			delete(w.reported, fault)
		}
	}
	w.watchful = w.watchful || slices.ContainsFunc(w.files, func(f *file) bool {
		return f.fault != nil || !f.listed || !f.ended && (f.rotated || w.isSealed(f) || f.zipped && !f.isStill(now))
	})
	w.looked, w.attended, w.took = now, now, time.Since(began)
	w.written, w.blind, w.behind = false, false, false
	w.plan()
}

func (w *follower) isNews(fault error) bool {
	_, known := w.reported[fault.Error()]
	w.reported[fault.Error()] = true
	return !known
}

// check compares a known file with the disk. info is nil if its path no longer matches the pattern.
func (w *follower) check(f *file, info fs.FileInfo, found []entry, now time.Time) {
	var err error
	switch {
	case info != nil:
	case f.path != "":
		info, err = w.fs.Stat(f.path)
	case f.content != nil:
		info, err = f.content.file.Stat()
	case f.ended:
		return
	default:
		err = fs.ErrNotExist
	}
	if err != nil && !connector.Absent(err) {
		w.trouble(f, err)
		return
	}
	if err != nil || connector.Identify(info) != f.id {
		w.relocate(f, found, now)
		return
	}
	changed := !f.looksLike(info)
	if changed && w.rewritten(f) {
		w.relocate(f, found, now)
	} else if changed {
		f.complete = false
		if f.known().Offset == 0 {
			if err := w.openFile(f); isMoved(err) {
				w.relocate(f, found, now)
				return
			} else if err == nil {
				f.glimpse = f.content.glimpse()
			}
		}
		w.revive(f)
		f.resize(info)
		f.ready, f.stirred = true, now
	} else if f.fault != nil || f.zipped && !f.ended && f.isStill(now) && !f.isStill(w.looked) {
		f.ready = true
	}
}

// admit starts reading the files that are new. It reports false if some have moved during the look.
func (w *follower) admit(found []entry, first bool, now time.Time) (settled bool) {
	byID := make(map[connector.FileID]*file, len(w.files))
	for _, f := range w.files {
		if f.listed = false; f.path != "" {
			byID[f.id] = f
		}
	}
	for _, e := range found {
		f := byID[e.id()]
		if f == nil {
			var err error
			if f, err = w.meet(e, found, first, now); isMoved(err) && !first {
				return false
			} else if err != nil && !isMoved(err) && w.isNews(err) {
				w.Warn("cannot read %v", err)
			}
		}
		if f != nil {
			f.listed, byID[f.id] = true, f
		} else {
			w.watchful = true
		}
	}
	return true
}

// meet adds a new file. It returns nil for one that is, or may be, a copy of a known one.
func (w *follower) meet(e entry, found []entry, first bool, now time.Time) (*file, error) {
	l := reader.NewPartition(e.path)
	if !first {
		if isCopy, err := w.isCopy(e, found, now); isCopy || err != nil {
			return nil, err
		}
		l = w.partitionNamed(e.path)
	}
	f, err := w.discover(l, e, now)
	if isMoved(err) {
		return nil, err
	}
	w.files = append(w.files, f)
	return f, nil
}

func (in *input) partitionNamed(path string) *reader.Partition {
	for _, f := range in.files {
		if f.partition.Name == path && !f.spent() {
			return f.partition
		}
	}
	return reader.NewPartition(path)
}

// retire finishes the rotated files that nobody writes to any more, and forgets those that cannot be met again.
func (w *follower) retire(found []entry, now time.Time) {
	succeeded := map[*reader.Partition]bool{}
	for _, f := range w.files {
		if !f.rotated && f.size > 0 {
			succeeded[f.partition] = true
		}
	}
	for _, f := range slices.Clone(w.files) {
		if f.ended || !f.rotated && !w.isSealed(f) {
			continue
		}
		wait := longLinger
		if f.rotated && succeeded[f.partition] || f.path == "" {
			wait = linger
		}
		still := now.Sub(f.stirred) >= wait
		if !f.complete && (still || now.Sub(f.modified) >= wait) {
			f.complete, f.ready = true, true
		} else if still && !f.ready && f.fault == nil {
			// One that was read through its handle may have left a copy, which must not pass for new.
			if w.end(f); f.path == "" {
				w.relocate(f, found, now)
			}
		}
	}
	// One that has just moved may have been missed by the listing.
	w.files = slices.DeleteFunc(w.files, func(f *file) bool {
		return f.spent() && (f.path == "" || !f.listed && now.Sub(f.stirred) >= linger)
	})
}

// rest tells the clock which partitions have nothing to read.
func (w *follower) rest(now time.Time) {
	silentSince, busy := map[*reader.Partition]time.Time{}, map[*reader.Partition]bool{}
	for _, f := range w.files {
		if f.ready || f.fault != nil {
			busy[f.partition] = true
		}
		if since, ok := silentSince[f.partition]; !f.spent() && (!ok || f.modified.After(since)) {
			silentSince[f.partition] = f.modified
		}
	}
	if w.fault != nil {
		w.Clock.Front.Disturb()
	} else if len(silentSince) == 0 {
		w.Clock.Quiet(w.Clock.Front, now)
	}
	var idle []*reader.Partition
	for l := range silentSince {
		if !busy[l] && w.Clock.Quiet(l, now) {
			idle = append(idle, l)
		}
	}
	for _, l := range idle {
		w.Clock.Stale(l, silentSince[l], now)
	}
}

// targets returns the real paths of the folders to watch, and of the files whose writes matter.
func (w *follower) targets(matched []string) (folders, files map[string]bool) {
	folders, files = map[string]bool{}, map[string]bool{}
	for _, folder := range matched {
		if _, err := w.fs.Stat(folder); err == nil {
			folders[w.fs.Real(folder)] = true
		}
	}
	for _, f := range w.files {
		if f.watched == "" && f.path != "" {
			f.watched = w.fs.Real(f.path)
		}
		if f.watched != "" {
			folders[filepath.Dir(f.watched)], files[f.watched] = true, true
		}
	}
	return folders, files
}
