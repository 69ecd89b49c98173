package reader

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/format"
)

const (
	// stampSlack covers file systems that round times.
	stampSlack = 2 * time.Second
	// A file that had not changed for settleTime and is then deleted is taken to have been complete.
	settleTime = time.Hour
)

// relocate deals with a file that a read has found to be gone or rewritten.
func (in *fileInput) relocate(f *file, now time.Time) {
	var found []entry
	if in.follower != nil {
		found, _, _ = listFiles(in.fs, in.pattern)
		in.follower.again = true
	}
	in.relocateAmong(f, found, now)
}

// relocateAmong follows a file's content to where it is now: renamed, copied or compressed. found is what matches the
// pattern.
func (in *fileInput) relocateAmong(f *file, found []entry, now time.Time) {
	siblings := in.siblings(f.lane.name)
	e, located := in.locate(f, slices.Concat(found, siblings), in.holds)
	held := !located && f.content != nil && f.cut.In(f.content)
	if !located && !held {
		// Lines written between a copy and the truncation are in neither file, and may have been read.
		if e, located = in.locate(f, slices.Concat(found, siblings), in.holdsPart); located {
			if f.unread > 0 {
				in.reportGone(f)
			}
			in.end(f)
		}
	}
	switch {
	case located:
		if e.id() != f.id {
			in.closeFile(f)
		}
		f.path, f.id, f.watched = e.path, e.id(), ""
		f.unread += max(0, e.info.Size()-max(f.size, f.cut.Offset))
		f.size, f.modified = e.info.Size(), e.info.ModTime()
		if f.ready = !f.ended; f.ended {
			f.unread = 0
		}
	case held:
		f.path, f.ready = "", !f.ended
	default:
		in.reportGone(f)
		f.path = ""
	}
	if f.stirred = now; f.path == f.lane.name {
		f.rotated = false
	} else if !f.rotated && in.endless {
		f.rotated = true
		in.adopt(f.lane, missedAfter(f, siblings), now)
	}
}

func (in *fileInput) reportGone(f *file) {
	_, err := in.fs.Stat(f.lane.name)
	what := "was truncated or replaced"
	if err != nil {
		what = "was removed"
	}
	switch w := in.follower; {
	case f.ended:
	case w == nil || f.unread > 0:
		in.abandon(f, "%s %s before it was read to the end, and no copy was found: rows are lost", f.origin(), what)
	case f.rotated || err != nil && (!w.blind || w.looked.Sub(f.modified) > settleTime):
	case w.blind:
		in.abandon(f, "%s %s while it was not being read, and no copy was found: rows may be lost", f.origin(), what)
	default:
		in.warn("%s %s, and is read from its start", f.origin(), what)
	}
	in.end(f)
}

// siblings returns the files in the folder of a path, and in that of its target if it is a link.
func (in *fileInput) siblings(path string) []entry {
	folders := []string{filepath.Dir(path)}
	if target := filepath.Dir(in.fs.Real(path)); target != in.fs.Real(folders[0]) {
		folders = append(folders, target)
	}
	var found []entry
	for _, folder := range folders {
		entries, _ := in.fs.List(folder)
		for _, e := range entries {
			if info, err := e.Info(); err == nil && info.Mode().IsRegular() {
				found = append(found, entry{filepath.Join(folder, e.Name()), info})
			}
		}
	}
	return found
}

// locate finds the file itself, or else a copy of it.
func (in *fileInput) locate(f *file, candidates []entry, holds func(entry, *file) bool) (entry, bool) {
	read, target := f.cut.Offset > 0, in.fs.Real(f.lane.name)
	related := func(e entry) bool { return isRelated(f.lane.name, e.path) || isRelated(target, e.path) }
	for _, e := range candidates {
		// The identity of a file that is not held open may have passed to another, and without a checksum only the name
		// speaks for it.
		if e.id() == f.id && (read || f.content != nil || related(e)) && holds(e, f) {
			return e, true
		}
	}
	copies := slices.DeleteFunc(candidates, func(e entry) bool {
		if !read {
			// With nothing read, whatever has replaced it will do, unless its handle may still have rows.
			return in.endless || f.content != nil || e.path != f.path
		}
		return e.id() == f.id || !related(e) || e.info.ModTime().Before(f.modified.Add(-stampSlack))
	})
	// A plain file comes first, because the compressed one may not be finished.
	slices.SortStableFunc(copies, func(a, b entry) int { return cmp.Compare(len(a.path), len(b.path)) })
	for _, e := range copies {
		if holds(e, f) {
			return e, true
		}
	}
	return entry{}, false
}

// holds reports whether a file on disk has what was read of f.
func (in *fileInput) holds(e entry, f *file) bool {
	return in.matches(e, f, func(c *content) bool { return f.cut.In(c) })
}

// holdsPart reports whether a file on disk starts as f does, and ends before the end of what was read.
func (in *fileInput) holdsPart(e entry, f *file) bool {
	return f.head.Offset > 0 && e.path != f.lane.name && in.matches(e, f, func(c *content) bool {
		found := f.head.In(c)
		_, err := connector.PlaceAt(c, f.cut.Offset)
		return found && errors.Is(err, io.EOF)
	})
}

// matches reports whether a file on disk passes a test, and is not being read as another than f.
func (in *fileInput) matches(e entry, f *file, test func(*content) bool) bool {
	c, err := openContent(in.fs, e.path)
	if err != nil {
		return false
	}
	defer c.close()
	return connector.Identify(c.info) == e.id() && test(c) && !slices.ContainsFunc(in.files, func(other *file) bool {
		return other != f && other.id == e.id() && other.path == e.path && other.cut.In(c)
	})
}

// rewritten reports whether a file no longer has what was read of it.
func (in *fileInput) rewritten(f *file) bool {
	if f.cut.Offset == 0 {
		return false
	}
	err := in.openFile(f)
	return errors.Is(err, errRewritten) || connector.Absent(err) || err == nil && f.content.zip == nil && !f.cut.In(f.content)
}

// isCopy reports whether a file that is new to the pattern repeats a known one, as it does while a log is copied or
// compressed. It is left alone until the original goes and it takes over. moved says that known files were relocated.
func (in *fileInput) isCopy(e entry, found []entry, now time.Time) (isCopy, moved bool) {
	var originals []*file
	for _, f := range in.files {
		if f.path != "" && e.path != f.lane.name && isRelated(f.lane.name, e.path) {
			originals = append(originals, f)
		}
	}
	if slices.ContainsFunc(originals, func(f *file) bool { return in.repeats(e.path, f.path) }) {
		return true, false
	}
	// The original may have been truncated since the copy was made.
	for _, f := range originals {
		if !f.ended && in.rewritten(f) {
			in.relocateAmong(f, found, now)
			moved = true
		}
	}
	return false, moved
}

// repeats reports whether one file's start is also another's.
func (in *fileInput) repeats(path, original string) bool {
	head := func(path string) ([]byte, bool) {
		c, err := openContent(in.fs, path)
		if err != nil {
			return nil, false
		}
		defer c.close()
		c.growing = true
		head, _, err := c.head(format.HeadSize)
		return head, err == nil
	}
	ours, ok := head(path)
	theirs, found := head(original)
	return ok && found && bytes.HasPrefix(theirs, ours)
}

// missedAfter returns the files that a path was rotated to after f, unseen.
func missedAfter(f *file, siblings []entry) []entry {
	return slices.DeleteFunc(slices.Clone(siblings), func(e entry) bool {
		if !isRotation(f.lane.name, e.path) && (f.path == "" || shape(e.path) != shape(f.path) || !isRelated(f.lane.name, e.path)) {
			return true
		}
		// Compressing a file can renew its time, so then the name must agree.
		byName := f.path != "" && shape(e.path) == shape(f.path) && compareAge(e.path, f.path) > 0
		byTime := e.info.ModTime().Compare(f.modified)
		return byTime < 0 || !byName && (byTime == 0 || strings.HasSuffix(e.path, ".gz"))
	})
}

// recoverUnseen finds what was written and rotated away while the reader was stopped, where it had read nothing by
// which to notice that.
func (w *follower) recoverUnseen(now time.Time) {
	if connector.IsGlob(w.pattern) || slices.ContainsFunc(w.files, func(f *file) bool { return !f.rotated && f.cut.Offset > 0 }) {
		return
	}
	path := filepath.Clean(w.pattern)
	w.adopt(w.laneNamed(path), slices.DeleteFunc(w.siblings(path), func(e entry) bool {
		return !isRotation(path, e.path) || !e.info.ModTime().After(w.looked) || slices.ContainsFunc(w.files, func(f *file) bool {
			return f.cut.Offset > 0 && w.holds(e, f)
		})
	}), now)
}

// adopt adds rotated files to a lane, the oldest first, ahead of the file that is in use.
func (in *fileInput) adopt(l *lane, missed []entry, now time.Time) {
	slices.SortFunc(missed, func(a, b entry) int {
		return cmp.Or(a.info.ModTime().Compare(b.info.ModTime()), compareAge(a.path, b.path), cmp.Compare(a.path, b.path))
	})
	for _, e := range missed {
		known := func(f *file) bool {
			return f.path != "" && (f.id == e.id() || f.lane == l && in.repeats(e.path, f.path))
		}
		if e.path == l.name || slices.ContainsFunc(in.files, known) || in.repeats(e.path, l.name) {
			continue
		}
		f := newFile(l, e.path, e.info, now)
		f.rotated = true
		at := slices.IndexFunc(in.files, func(f *file) bool { return f.lane == l && !f.rotated })
		if at < 0 {
			at = len(in.files)
		}
		in.files = slices.Insert(in.files, at, f)
	}
}
