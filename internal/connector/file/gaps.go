package file

import (
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/connector"
)

// Generations that come and go between two looks leave no trace. But rotation deletes the oldest first, so none is
// missing while one is left from before the last look.

// overtaking returns the generations of a log if all of them were written after a time, and otherwise nil.
func overtaking(log string, siblings []entry, since time.Time) []entry {
	var newer []entry
	for _, e := range siblings {
		if !isRotation(log, e.path) {
			continue
		} else if !e.info.ModTime().After(since) {
			return nil
		}
		if !beingZipped(e, siblings) {
			newer = append(newer, e)
		}
	}
	return newer
}

// gapAfter reports whether generations may be missing between f, which was at its partition's path, and the later ones.
func (in *input) gapAfter(f *file, w whereabouts, siblings []entry) bool {
	log := f.partition.Name
	if w.path == "" {
		return f.known().Offset > 0 && !w.doubled && len(overtaking(log, siblings, f.modified)) > 0 &&
			!slices.ContainsFunc(siblings, func(e entry) bool { return in.holds(e, f) })
	}
	present := map[int]bool{}
	for _, e := range siblings {
		if shape(e.path) != shape(w.path) {
			continue
		} else if unzippedName(e.path) != unzippedName(w.path) && compareAge(log, e, w.entry) == 0 {
			return true // it was not read, and may have come after
		} else if n, ok := counter(log, e.path); ok {
			present[n] = true
		}
	}
	// A number is also vacant for a moment during a rotation, which is when a reader that is running looks.
	from, counted := counter(log, w.path)
	return counted && in.blind && slices.ContainsFunc(w.later, func(later *file) bool {
		to, ok := counter(log, later.path)
		for n := min(from, to) + 1; ok && n < max(from, to); n++ {
			if !present[n] {
				return true
			}
		}
		return false
	})
}

func (in *input) reportGap(log string) {
	in.Lose(-1)
	in.Warn("%s was rotated while it was not being read, and not every generation since could be found: rows may be lost", log)
}

// emptyLogs returns the logs that have nothing at their path, each with the identity of its file if there is one.
func (in *input) emptyLogs() map[string]connector.FileID {
	logs := map[string]connector.FileID{}
	if !IsGlob(in.pattern) {
		logs[filepath.Clean(in.pattern)] = connector.FileID{}
	}
	for _, f := range in.files {
		if f.rotated {
			continue
		}
		logs[f.partition.Name] = f.id
		if f.known().Offset > 0 {
			delete(logs, f.partition.Name)
		}
	}
	return logs
}

// checkUnseen reports what may be missing of a log that was empty or absent at the last look, and so has no checksum by
// which its first generation since could be known.
func (in *input) checkUnseen(log string, siblings []entry) {
	id, wasEmpty := in.empty[log]
	delete(in.empty, log)
	newer := overtaking(log, siblings, in.settled.Add(in.took))
	if !wasEmpty || len(newer) == 0 || len(newer) == 1 && !in.blind {
		return
	}
	oldest := slices.MinFunc(newer, func(a, b entry) int { return compareAge(log, a, b) })
	// A new file may be given a deleted one's identity.
	isItself := func(path string, info fs.FileInfo) bool {
		return connector.Identify(info) == id && !in.fs.Born(path).After(in.settled.Add(in.took+stampLag))
	}
	current, err := in.fs.Stat(log)
	copied := isZippedName(oldest.path) || err == nil && isItself(log, current)
	seenBefore := slices.ContainsFunc(in.files, func(f *file) bool { return f.marked && f.rotated && f.partition.Name == log && f.path != "" })
	switch {
	case seenBefore || isItself(oldest.path, oldest.info):
	case in.rotates[log] || id != connector.FileID{} && !copied:
		in.reportGap(log)
	case in.blind:
		in.Warn("%s was first rotated while it was not being read: it is read from %s on, and any earlier generation is gone", log, oldest.path)
	}
}

// reportGone ends a file of which no copy was found, and says what that may have cost.
func (in *input) reportGone(f *file, found []entry) {
	_, err := in.fs.Stat(f.partition.Name)
	removed, what := err != nil, "was truncated or replaced"
	if removed {
		what = "was removed"
	}
	switch {
	case f.ended:
	case !in.Endless || f.unread > 0:
		in.abandon(f, "%s %s before it was read to the end, and no copy was found: rows are lost", f.origin(), what)
	case f.rotated || removed && (!in.blind || in.wasFinished(f, found)):
	case f.known().Offset == 0 && in.rotatedSinceLook(f.partition.Name): // checkUnseen judges that
	case in.blind || in.behind:
		in.abandon(f, "%s %s while it was not being read, and no copy was found: rows may be lost", f.origin(), what)
	default:
		in.Warn("%s %s, and is read from its start", f.origin(), what)
	}
	in.end(f)
}

// wasFinished reports whether a file had long been still at the last look, and was not the latest of a series that has
// gone on since, such as one with a new name each day.
func (in *input) wasFinished(f *file, found []entry) bool {
	alike := func(path string) bool { return shape(path) == shape(f.partition.Name) }
	latest := !slices.ContainsFunc(in.files, func(other *file) bool { return alike(other.partition.Name) && other.modified.After(f.modified) })
	goneOn := slices.ContainsFunc(found, func(e entry) bool { return alike(e.path) && e.info.ModTime().After(in.settled) })
	return in.settled.Sub(f.modified) > settleTime && (!latest || !goneOn)
}

func (in *input) rotatedSinceLook(log string) bool {
	siblings := in.siblings(log, true)
	return slices.ContainsFunc(siblings, func(e entry) bool { return in.isUnseen(log, e, siblings) })
}
