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

// follower is what an endless input needs to keep its files in step with the disk.
type follower struct {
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
	// last has the files' sizes when the node began to leave.
	last map[*file]int64
}

// Exhausted implements [reader.Kept].
func (in *input) Exhausted(now time.Time) bool {
	if in.last == nil {
		in.survey(now, false)
		in.last = map[*file]int64{}
		for _, f := range in.files {
			in.last[f] = f.size
		}
	}
	return !slices.ContainsFunc(in.files, func(f *file) bool {
		size, known := in.last[f]
		return known && (f.ready || f.awaitsRelease()) && (f.zipped || f.Cut.Offset < size)
	})
}

func (in *input) start(resumed bool, now time.Time) error {
	in.reported, in.blind, in.asked = map[string]bool{}, resumed, now
	in.empty = in.emptyLogs()
	in.survey(now, !resumed)
	if errors.Is(in.fault, connector.ErrNotAllowed) && !IsGlob(in.pattern) && !resumed {
		return in.fault
	}
	return nil
}

// due is the time of the next full look. Looks take at most about a tenth of the time, and an idle reader's a hundredth.
func (in *input) due() time.Time {
	switch {
	case in.again:
		return in.looked.Add(10 * in.took)
	case in.watchful:
		return in.looked.Add(pause(in.watch.reliable, in.Clock.Tick(), in.took))
	case in.written && in.looked.Add(surveyEvery).Before(in.quietDue):
		return in.looked.Add(surveyEvery)
	}
	return in.quietDue
}

// plan finds when the clock next needs a look.
func (in *input) plan() {
	var due time.Time
	for _, f := range in.files {
		if f.spent() {
			continue
		}
		if at := in.Clock.Due(f.partition, f.modified, in.looked); due.IsZero() || at.Before(due) {
			due = at
		}
	}
	if due.IsZero() {
		due = in.Clock.Due(in.Clock.Front, time.Time{}, in.looked)
	}
	in.quietDue = slices.MaxFunc([]time.Time{due, in.looked.Add(pause(true, 0, in.took))}, time.Time.Compare)
}

// look is called before each read.
func (in *input) look(now time.Time) {
	in.heed()
	in.behind = in.behind || now.Sub(in.asked) > linger
	in.asked = now
	if !now.Before(in.due()) {
		in.survey(now, false)
	}
}

// standBy keeps track of the files while nobody asks for rows, as when a spool is full. Otherwise a generation could come
// and go unseen, and nothing would tell afterwards whether one had. The watcher calls it about once a second.
func (in *input) standBy() {
	in.WhileAway(func() {
		in.heed()
		now := time.Now()
		in.behind = now.Sub(in.asked) > linger
		// One that is merely busy looks for itself when that is due.
		if in.behind || now.Sub(in.due()) >= checkEvery/2 && now.Sub(in.asked) >= checkEvery/2 {
			in.survey(now, false)
		}
	})
}

// heed takes the watcher's news. A check that has found no change stands in for a look.
func (in *input) heed() {
	written, moved, unchanged := in.watch.take()
	if unchanged.After(in.attended) && !in.again && !in.written && !in.watchful {
		in.attended, in.settled = unchanged, unchanged
		if unchanged.After(in.asked) && !in.Ready() {
			in.asked = unchanged
			for _, f := range in.files {
				f.partition.StayQuiet(unchanged)
			}
		}
	}
	if len(written) > 0 {
		in.written = true
		for _, f := range in.files {
			if written[f.watched] || written[f.path] {
				f.ready, moved = !f.ended, moved || f.ended
			}
		}
	}
	in.again = in.again || moved
}

// survey is a full look: it finds what has grown, moved and appeared, and tells the clock which partitions are quiet.
func (in *input) survey(now time.Time, first bool) {
	began := time.Now()
	in.blind = in.blind || !first && now.Sub(in.attended) > linger
	unmarked := in.unmarked()
	l := list(in.fs, in.pattern)
	found := l.files
	in.fault = l.fault
	in.warnOnce(l.fault)
	infos := make(map[string]fs.FileInfo, len(found))
	for _, e := range found {
		infos[e.path] = e.info
	}
	for _, f := range slices.Clone(in.files) {
		in.check(f, infos[f.path], found, now)
	}
	in.recoverUnseen(unmarked, now)
	in.again, in.watchful = false, l.fault != nil
	if settled := in.admit(found, first, now); settled {
		in.settled, in.empty = now, in.emptyLogs()
		in.retire(found, now)
		if in.asked.Equal(now) { // a reader that is held back is not quiet
			in.rest(now)
		}
	} else {
		in.again = true
	}
	in.missing = len(found) == 0 && !slices.ContainsFunc(in.files, func(f *file) bool { return now.Sub(f.stirred) < linger })
	// Whatever changed before a new watch began is seen by the next look.
	in.again = in.watch.cover(in.targets(l.folders)) || in.again
	for fault, met := range in.reported {
		if in.reported[fault] = false; !met {
			delete(in.reported, fault)
		}
	}
	in.watchful = in.watchful || slices.ContainsFunc(in.files, func(f *file) bool {
		return f.fault != nil || !f.listed || !f.ended && (f.rotated || in.isSealed(f) || f.zipped && !f.isStill(now))
	})
	in.looked, in.attended, in.took = now, now, time.Since(began)
	in.written, in.blind, in.behind = false, false, false
	in.plan()
}

// warnOnce warns of a fault, if there is one, unless it has lasted since the last warning.
func (in *input) warnOnce(fault error) {
	if fault == nil {
		return
	}
	if _, known := in.reported[fault.Error()]; !known {
		in.Warn("cannot read %v", fault)
	}
	in.reported[fault.Error()] = true
}

// check compares a known file with the disk. info is nil if its path no longer matches the pattern.
func (in *input) check(f *file, info fs.FileInfo, found []entry, now time.Time) {
	var err error
	switch {
	case info != nil:
	case f.path != "":
		info, err = in.fs.Stat(f.path)
	case f.content != nil:
		info, err = f.content.file.Stat()
	case f.ended:
		return
	default:
		err = fs.ErrNotExist
	}
	if err != nil && !connector.Absent(err) {
		in.trouble(f, err)
		return
	}
	if err != nil || connector.Identify(info) != f.id {
		in.relocate(f, found, now)
		return
	}
	changed := !f.looksLike(info)
	if changed && in.rewritten(f) {
		in.relocate(f, found, now)
	} else if changed {
		f.complete = false
		if f.known().Offset == 0 {
			if err := in.openFile(f); isMoved(err) {
				in.relocate(f, found, now)
				return
			} else if err == nil {
				f.glimpse = f.content.glimpse()
			}
		}
		in.revive(f)
		f.resize(info)
		f.ready, f.stirred = true, now
	} else if f.fault != nil || f.zipped && !f.ended && f.isStill(now) && !f.isStill(in.looked) {
		f.ready = true
	}
}

// admit starts reading the files that are new. It reports false if some have moved during the look.
func (in *input) admit(found []entry, first bool, now time.Time) (settled bool) {
	byID := make(map[connector.FileID]*file, len(in.files))
	for _, f := range in.files {
		if f.listed = false; f.path != "" {
			byID[f.id] = f
		}
	}
	for _, e := range found {
		f := byID[e.id()]
		if f == nil {
			var err error
			if f, err = in.meet(e, found, first, now); isMoved(err) && !first {
				return false
			} else if !isMoved(err) {
				in.warnOnce(err)
			}
		}
		if f != nil {
			f.listed, byID[f.id] = true, f
		} else {
			in.watchful = true
		}
	}
	return true
}

// meet adds a new file. It returns nil for one that is, or may be, a copy of a known one.
func (in *input) meet(e entry, found []entry, first bool, now time.Time) (*file, error) {
	l := reader.NewPartition(e.path)
	if !first {
		if isCopy, err := in.isCopy(e, found, now); isCopy || err != nil {
			return nil, err
		}
		l = in.partitionNamed(e.path)
	}
	f, err := in.discover(l, e, now)
	if isMoved(err) {
		return nil, err
	}
	in.files = append(in.files, f)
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
func (in *input) retire(found []entry, now time.Time) {
	succeeded := map[*reader.Partition]bool{}
	for _, f := range in.files {
		if !f.rotated && f.size > 0 {
			succeeded[f.partition] = true
		}
	}
	for _, f := range slices.Clone(in.files) {
		if f.ended || !f.rotated && !in.isSealed(f) {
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
			if in.end(f); f.path == "" {
				in.relocate(f, found, now)
			}
		}
	}
	// One that has just moved may have been missed by the listing.
	in.files = slices.DeleteFunc(in.files, func(f *file) bool {
		return f.spent() && (f.path == "" || !f.listed && now.Sub(f.stirred) >= linger)
	})
}

// rest tells the clock which partitions have nothing to read.
func (in *input) rest(now time.Time) {
	silentSince, busy := map[*reader.Partition]time.Time{}, map[*reader.Partition]bool{}
	for _, f := range in.files {
		if f.ready || f.fault != nil {
			busy[f.partition] = true
		}
		if since, ok := silentSince[f.partition]; !f.spent() && (!ok || f.modified.After(since)) {
			silentSince[f.partition] = f.modified
		}
	}
	if in.fault != nil {
		in.Clock.Front.Disturb()
	} else if len(silentSince) == 0 {
		in.Clock.Quiet(in.Clock.Front, now)
	}
	var idle []*reader.Partition
	for l := range silentSince {
		if !busy[l] && in.Clock.Quiet(l, now) {
			idle = append(idle, l)
		}
	}
	for _, l := range idle {
		in.Clock.Stale(l, silentSince[l], now)
	}
}

// targets returns the real paths of the folders to watch, and of the files whose writes matter.
func (in *input) targets(matched []entry) (folders, files map[string]bool) {
	folders, files = map[string]bool{}, map[string]bool{}
	for _, folder := range matched {
		folders[in.fs.Real(folder.path)] = true
	}
	for _, f := range in.files {
		if f.watched == "" && f.path != "" {
			f.watched = in.fs.Real(f.path)
		}
		if f.watched != "" {
			folders[filepath.Dir(f.watched)], files[f.watched] = true, true
		}
	}
	return folders, files
}
