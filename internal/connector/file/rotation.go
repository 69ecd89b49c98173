package file

import (
	"cmp"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/reader"
)

const (
	// stampSlack covers file systems that round times.
	stampSlack = 2 * time.Second
	// A file that had not changed for settleTime and is then deleted is taken to have been complete.
	settleTime = time.Hour
)

// whereabouts is what became of a file that is no longer as it was.
type whereabouts struct {
	// entry has no path if the file has no name left.
	entry
	// short says that the entry is a copy that stops before the end of what was read.
	short bool
	// held says that the file can still be read through its handle.
	held bool
	// doubled says that none of it has been read, and that its copy has been taken for a file of its own.
	doubled bool
	// later are the files that have been at its path since.
	later []*file
	// gap says that there may have been others.
	gap bool
}

// relocate follows a file's content to where it is now: renamed, copied or compressed. found is what matches the pattern.
func (in *input) relocate(f *file, found []entry, now time.Time) {
	var w whereabouts
	glimpse := f.glimpse
	in.steadily(f.partition.Name, func(siblings []entry) {
		if w = in.search(f, slices.Concat(siblings, found)); !f.rotated && w.path != f.partition.Name && in.Endless && !in.isArchive(f.partition.Name) {
			w.later = in.generations(f.partition, f, siblings, func(e entry) bool { return cameAfter(f, w.entry, e) }, now)
			w.gap = in.gapAfter(f, w, siblings)
		}
		// One that was empty when last seen needs a checksum before it moves again.
		if glimpse = f.glimpse; in.Endless && f.known().Offset == 0 && w.path != "" {
			glimpse, _ = in.glimpse(w.entry)
		}
	})
	f.glimpse = glimpse
	gone := w.path == "" && !w.held && !w.doubled
	if w.gap {
		in.reportGap(f.partition.Name)
	} else if gone || w.short && f.unread > 0 {
		in.reportGone(f, found)
	}
	if gone || w.short || w.doubled {
		in.end(f)
	}
	if w.path != "" {
		if w.id() != f.id {
			in.closeFile(f)
		} else if f.ended && w.info.Size() > f.size && !w.short {
			in.revive(f)
		}
		f.id, f.watched = w.id(), ""
		f.resize(w.info)
	}
	if f.path, f.ready, f.stirred = w.path, !f.ended, now; f.ended {
		f.unread = 0
	}
	f.rotated = in.Endless && f.path != f.partition.Name
	in.adopt(w.later)
}

// steadily looks at a log's siblings again until no name has changed during the look, since a rotation may be under way.
func (in *input) steadily(log string, look func(siblings []entry)) {
	const mostTries = 100
	before := in.siblings(log, true)
	for range mostTries {
		look(before)
		after := in.siblings(log, true)
		if slices.EqualFunc(before, after, entry.sameAs) {
			return
		}
		before = after
	}
}

// siblings returns the files in a log's folder, and in that of its target if it is a link: all, or those named after it.
func (in *input) siblings(log string, related bool) []entry {
	folders, target := []string{filepath.Dir(log)}, in.fs.Real(log)
	if filepath.Dir(target) != in.fs.Real(folders[0]) {
		folders = append(folders, filepath.Dir(target))
	}
	var found []entry
	for _, folder := range folders {
		entries, _ := in.fs.List(folder)
		for _, e := range entries {
			if related && !isRelated(log, e.Name()) && !isRelated(target, e.Name()) {
				continue
			}
			if info, err := e.Info(); err == nil && info.Mode().IsRegular() {
				found = append(found, entry{filepath.Join(folder, e.Name()), info})
			}
		}
	}
	slices.SortFunc(found, byPath)
	return found
}

// search finds the file itself, or else a copy of it.
func (in *input) search(f *file, candidates []entry) whereabouts {
	known, target := f.known(), in.fs.Real(f.partition.Name)
	related := func(e entry) bool { return isRelated(f.partition.Name, e.path) || isRelated(target, e.path) }
	itself := func(e entry) bool {
		// The identity of a file that is not held open may have passed to another, and without a checksum only the name
		// speaks for it. If it has been written and rotated since, it is found with the other generations, in its order.
		if in.Endless && known.Offset == 0 && f.content == nil && !f.rotated && isRotation(f.partition.Name, e.path) &&
			e.info.ModTime().After(f.modified) && !in.isArchive(f.partition.Name) {
			return false
		}
		untouched := e.path != f.path && f.looksLike(e.info)
		return e.id() == f.id && (known.Offset > 0 || f.content != nil || related(e)) && (untouched || in.holds(e, f))
	}
	if i := slices.IndexFunc(candidates, itself); i >= 0 {
		return whereabouts{entry: candidates[i]}
	}
	held := f.content != nil && known.In(f.content)
	oldest := f.modified
	if f.Cut.Offset > 0 {
		oldest = oldest.Add(-stampSlack)
	}
	copies := slices.DeleteFunc(candidates, func(e entry) bool {
		switch {
		case f.Cut.Offset == 0 && held:
			return true
		case known.Offset == 0:
			return in.Endless || e.path != f.path // nothing has been read, so whatever has replaced it will do
		}
		return !related(e) || e.info.ModTime().Before(oldest)
	})
	// A plain file comes first, because the compressed one may not be finished.
	slices.SortStableFunc(copies, func(a, b entry) int { return cmp.Compare(len(a.path), len(b.path)) })
	if i := slices.IndexFunc(copies, func(e entry) bool { return in.holds(e, f) }); i >= 0 {
		return whereabouts{entry: copies[i]}
	}
	if held {
		return whereabouts{held: true}
	}
	if f.Cut.Offset == 0 && known.Offset > 0 && slices.ContainsFunc(in.files, func(other *file) bool {
		return other != f && other.glimpse == known && isRelated(f.partition.Name, other.partition.Name)
	}) {
		return whereabouts{doubled: true}
	}
	// Lines written between a copy and the truncation are in neither file, and may have been read.
	if i := slices.IndexFunc(copies, func(e entry) bool { return in.holdsPart(e, f) }); i >= 0 {
		return whereabouts{entry: copies[i], short: true}
	}
	if !f.ended {
		all := in.siblings(f.partition.Name, false)
		if i := slices.IndexFunc(all, itself); i >= 0 {
			return whereabouts{entry: all[i]}
		}
	}
	return whereabouts{}
}

// holds reports whether a file on disk has what is known of f.
func (in *input) holds(e entry, f *file) bool {
	return in.matches(e, f, func(c *content) bool { return f.known().In(c) })
}

// holdsPart reports whether a file on disk starts as f does, and ends before the end of what was read.
func (in *input) holdsPart(e entry, f *file) bool {
	return f.Head.Offset > 0 && e.path != f.partition.Name && in.matches(e, f, func(c *content) bool {
		found := f.Head.In(c)
		_, err := connector.PlaceAt(c, f.Cut.Offset)
		return found && errors.Is(err, io.EOF)
	})
}

// matches reports whether a file on disk passes a test, and is not being read as another than f.
func (in *input) matches(e entry, f *file, test func(*content) bool) bool {
	c, err := openKnown(in.fs, e.path, e.id())
	if err != nil {
		return false
	}
	defer c.close()
	return test(c) && !slices.ContainsFunc(in.files, func(other *file) bool {
		return other != f && other.id == e.id() && other.path != "" && other.known().In(c)
	})
}

// rewritten reports whether a file no longer has what is known of it.
func (in *input) rewritten(f *file) bool {
	if f.known().Offset == 0 {
		return false
	}
	if f.zipped && f.content == nil {
		// Spare the inflating if it has not been touched.
		if info, err := in.fs.Stat(f.path); err == nil && connector.Identify(info) == f.id && f.looksLike(info) {
			return false
		}
	}
	err := in.openFile(f)
	return isMoved(err) || err == nil && !f.known().In(f.content)
}

// isMoved reports whether an error says that a file is not where, or what, it was.
func isMoved(err error) bool { return errors.Is(err, reader.ErrRewritten) || connector.Absent(err) }
