package file

import (
	"bytes"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/format"
)

// stampLag is how far a file's time can be behind the clock: the kernel stamps files by a coarse one.
const stampLag = 50 * time.Millisecond

// cameAfter reports whether e was rotated from f's path later than f, which is now at `at` if that has a path.
func cameAfter(f *file, at, e entry) bool {
	alike := at.path != "" && shape(e.path) == shape(at.path)
	switch {
	case e.path == at.path || !alike && !isRotation(f.partition.Name, e.path):
		return false
	case at.path == "":
		return e.info.ModTime().After(f.modified)
	}
	return !e.info.ModTime().Before(f.modified) && compareAge(f.partition.Name, e, at) > 0
}

// isArchive reports whether a path is one that a log is rotated to, and the pattern matches that log as well.
func (in *input) isArchive(path string) bool {
	log := unrotated(filepath.Base(path))
	matches, _ := filepath.Match(filepath.Base(in.pattern), log)
	return matches && log != filepath.Base(path)
}

// generations returns the wanted siblings of a partition's path that are not yet known, the oldest first, and then the file
// at the path itself. former, if not nil, is the file that was there before them.
func (in *input) generations(l *reader.Partition, former *file, siblings []entry, wanted func(entry) bool, now time.Time) []*file {
	known := func(e entry) bool {
		return slices.ContainsFunc(in.files, func(f *file) bool {
			return f != former && f.path != "" && f.id == e.id() && (f.looksLike(e.info) || in.holds(e, f))
		})
	}
	var found, current []*file
	if info, err := in.fs.Stat(l.Name); err == nil && info.Mode().IsRegular() && !known(entry{l.Name, info}) {
		if f, err := in.discover(l, entry{l.Name, info}, now); err == nil {
			current = append(current, f)
		}
	}
	missed := slices.DeleteFunc(slices.Clone(siblings), func(e entry) bool {
		return e.path == l.Name || beingZipped(e, siblings) || !wanted(e) || known(e)
	})
	slices.SortStableFunc(missed, func(a, b entry) int { return compareAge(l.Name, a, b) })
	for _, e := range missed {
		others := slices.DeleteFunc(slices.Concat(in.files, current, found), func(f *file) bool { return !isRelated(f.partition.Name, e.path) })
		if repeats, _ := in.repeats(e, others); repeats {
			continue
		}
		if f, err := in.discover(l, e, now); !isMoved(err) {
			f.rotated, found = true, append(found, f)
		}
	}
	return append(found, current...)
}

func beingZipped(e entry, siblings []entry) bool {
	return isZippedName(e.path) && slices.ContainsFunc(siblings, func(other entry) bool { return other.path == unzippedName(e.path) })
}

// discover makes a file of an entry, with a checksum by which it can be found even before it is read.
func (in *input) discover(l *reader.Partition, e entry, now time.Time) (*file, error) {
	f := newFile(l, e.path, e.info, now)
	var err error
	f.glimpse, err = in.glimpse(e)
	return f, err
}

func (in *input) glimpse(e entry) (connector.Place, error) {
	c, err := openKnown(in.fs, e.path, e.id())
	if err != nil {
		return connector.Place{}, err
	}
	defer c.close()
	return c.glimpse(), nil
}

// adopt adds files to their partition, ahead of the one that is in use.
func (in *input) adopt(files []*file) {
	for _, f := range files {
		at := slices.IndexFunc(in.files, func(other *file) bool { return other.partition == f.partition && !other.rotated })
		if at < 0 {
			at = len(in.files)
		}
		in.files = slices.Insert(in.files, at, f)
	}
}

// unmarked returns the partitions whose path has been empty or missing since the last look, and so would give no sign of a
// rotation.
func (in *input) unmarked() map[string]*reader.Partition {
	partitions := map[string]*reader.Partition{}
	if path := filepath.Clean(in.pattern); !IsGlob(path) {
		partitions[path] = reader.NewPartition(path)
	}
	for _, f := range in.files {
		if !f.ended && !in.isArchive(f.partition.Name) {
			partitions[f.partition.Name] = f.partition
		}
	}
	for _, f := range in.files {
		if !f.rotated && f.marked {
			delete(partitions, f.partition.Name)
		}
		f.marked = f.known().Offset > 0
	}
	return partitions
}

// isUnseen reports whether an entry is a generation of a log that was written since the last look.
func (in *input) isUnseen(log string, e entry, siblings []entry) bool {
	// One that has only now been compressed may have a new time.
	renewed := func(known entry) bool {
		return e.info.ModTime().After(known.info.ModTime()) && compareAge(log, e, known) < 0 &&
			slices.ContainsFunc(in.files, func(f *file) bool { return f.marked && f.path == known.path })
	}
	return isRotation(log, e.path) && e.info.ModTime().After(in.settled.Add(-stampLag)) && !slices.ContainsFunc(siblings, renewed)
}

// recoverUnseen finds what has been written and rotated away in some partitions since the last look.
func (in *input) recoverUnseen(partitions map[string]*reader.Partition, now time.Time) {
	listed, rotates := map[string][]string{}, map[string]bool{}
	for name, l := range partitions {
		folder := filepath.Dir(name)
		if _, done := listed[folder]; !done {
			listed[folder], _ = in.fs.Names(folder)
		}
		if !slices.ContainsFunc(listed[folder], func(other string) bool { return isRotation(name, other) }) {
			continue
		}
		rotates[name] = true
		if in.settled.IsZero() {
			continue
		}
		var found []*file
		var seen []entry
		in.steadily(name, func(siblings []entry) {
			seen = siblings
			found = in.generations(l, nil, siblings, func(e entry) bool { return in.isUnseen(name, e, siblings) }, now)
		})
		in.adopt(found)
		in.checkUnseen(name, seen)
	}
	for _, f := range in.files {
		if f.rotated {
			rotates[f.partition.Name] = true
		}
	}
	in.rotates = rotates
}

// isCopy reports whether a file that is new to the pattern repeats a known one, as it does while a log is copied or
// compressed. It is then left alone until the original goes, and it takes over. An error means that it is too soon to tell.
func (in *input) isCopy(e entry, found []entry, now time.Time) (bool, error) {
	originals := slices.DeleteFunc(slices.Clone(in.files), func(f *file) bool {
		return e.path == f.partition.Name && !in.isArchive(e.path) || !isRelated(f.partition.Name, e.path)
	})
	if repeats, err := in.repeats(e, originals); repeats || err != nil {
		return repeats, err
	}
	// The original may have been truncated since a copy was made that stops short of what was read.
	for _, f := range originals {
		if !f.ended && in.rewritten(f) {
			in.relocate(f, found, now)
			return false, reader.ErrRewritten
		}
	}
	return false, nil
}

// repeats reports whether an entry is a copy, whole or begun, of one of the files. It fails if it cannot read the entry.
func (in *input) repeats(e entry, files []*file) (bool, error) {
	if len(files) == 0 {
		return false, nil
	}
	c, err := openKnown(in.fs, e.path, e.id())
	if err != nil {
		return false, err
	}
	defer c.close()
	ours := c.head(format.HeadSize)
	// One that is damaged from its start may hold anything. Only a copy that is still being written gets the benefit of the doubt.
	if len(ours) == 0 && (!in.Endless || time.Since(e.info.ModTime()) > longLinger) {
		if _, err := c.ReadAt(make([]byte, 1), 0); errors.As(err, new(reader.DamageError)) {
			return false, nil
		}
	}
	return slices.ContainsFunc(files, func(f *file) bool {
		if theirs, ok := in.headOf(f); ok {
			return bytes.HasPrefix(theirs, ours)
		}
		return f.known().Offset > 0 && f.Head.In(c) && f.known().In(c)
	}), nil
}

// headOf returns the start of a file, and reports false if the file is no longer where or what it was.
func (in *input) headOf(f *file) ([]byte, bool) {
	c := f.content
	if c == nil || c.zipped() {
		var err error
		if c, err = openKnown(in.fs, f.path, f.id); err != nil {
			return nil, false
		}
		defer c.close()
	}
	return c.head(format.HeadSize), f.glimpse.In(c) && (c.zipped() || f.known().In(c))
}
