package file

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/connector/reader"
)

// zoneSlack is how far a row's time may be ahead of its file's, as when local times are read as UTC.
const zoneSlack = 24 * time.Hour

// seek adds the generations of each log, and passes over what is outside the source's range.
func (in *input) seek(now time.Time) error {
	unreadable := in.addGenerations(now)
	// begun has the time of each file's first rows, and reached each log's latest such time that is before the range.
	begun, reached := map[*file]time.Time{}, map[string]time.Time{}
	_, joins := in.Format.Joins()
	for _, f := range in.files {
		f.live = !in.Endless && in.Options["follow"] == "true" && !joins && !f.rotated && !in.isArchive(f.path) && now.Sub(f.modified) < linger
		if in.tooOld(f.modified) || in.isBeingZipped(f) {
			in.end(f)
			continue
		} else if in.openFile(f) != nil {
			continue // the fault shows when it is read
		}
		f.glimpse = f.content.glimpse()
		earliest, first, ok := in.FirstTimes(f.content)
		if ok && in.Beyond(earliest) {
			in.end(f)
			continue
		}
		// A writer may go on in the old file for a while after it has begun the new one.
		if ok && first.Add(longLinger).Before(in.SeekTime()) {
			begun[f] = first
			if log := in.logOf(f); first.After(reached[log]) {
				reached[log] = first
			}
		}
		if !f.zipped && !in.Since.IsZero() {
			f.countedFrom = f.Seek(in.Base, f.content, f.size)
			f.unread = max(0, f.size-f.Cut.Offset)
		}
	}
	// A compressed file cannot be searched, but it ends where the next generation begins.
	for f, first := range begun {
		if f.zipped && isRotation(in.logOf(f), f.path) && first.Before(reached[in.logOf(f)]) {
			in.end(f)
		}
	}
	for _, g := range unreadable {
		later := func(f *file) bool {
			_, before := begun[f]
			return before && in.logOf(f) == g.log && (!f.zipped || f.modified.After(g.modified))
		}
		if slices.ContainsFunc(in.files, later) {
			continue
		}
		err := fmt.Errorf("%s may hold rows of the range, and only gzip and zstd are read: unpack it, or begin the range later", g.path)
		// One that was last written before the range has rows in it only if their times are ahead of the clock.
		if likely := !g.modified.Before(in.SeekTime()); likely && !in.Endless {
			return err
		} else if likely {
			in.Lose(-1)
		}
		in.Warn("%v", err)
	}
	return nil
}

func (in *input) tooOld(modified time.Time) bool {
	return modified.Add(zoneSlack).Before(in.SeekTime())
}

// isBeingZipped reports whether a file of finite input is the compressed copy of a generation that is still there.
func (in *input) isBeingZipped(f *file) bool {
	plain := unzippedName(f.path)
	return !in.Endless && plain != f.path && in.isArchive(plain) && slices.ContainsFunc(in.files, func(other *file) bool { return other.path == plain })
}

// foreignGeneration is one that is compressed in another way than with gzip or zstd.
type foreignGeneration struct {
	log, path string
	modified  time.Time
}

// foreign reports whether a name beside a log is such a generation, and recent enough to hold the range.
func (in *input) foreign(log, name string) (foreignGeneration, bool) {
	ext := filepath.Ext(name)
	if slices.Contains([]string{".xz", ".bz2", ".lz4", ".zip"}, ext) && isRotation(log, strings.TrimSuffix(name, ext)) {
		path := filepath.Join(filepath.Dir(log), name)
		if info, err := in.fs.Stat(path); err == nil && !in.tooOld(info.ModTime()) {
			return foreignGeneration{log, path, info.ModTime()}, true
		}
	}
	return foreignGeneration{}, false
}

// logOf returns the path at which a file was written.
func (in *input) logOf(f *file) string {
	if name := f.partition.Name; in.isArchive(name) {
		return filepath.Join(filepath.Dir(name), unrotated(filepath.Base(name)))
	}
	return f.partition.Name
}

// addGenerations finds the rotated files that the pattern does not match, and returns those that it cannot read.
func (in *input) addGenerations(now time.Time) (unreadable []foreignGeneration) {
	var logs []*reader.Partition
	for _, f := range in.files {
		logs = append(logs, f.partition)
	}
	if len(logs) == 0 && !IsGlob(in.pattern) {
		logs = append(logs, reader.NewPartition(filepath.Clean(in.pattern)))
	}
	names := map[string][]string{}
	for _, l := range logs {
		folder := filepath.Dir(l.Name)
		if _, listed := names[folder]; !listed {
			names[folder], _ = in.fs.Names(folder)
		}
		for _, name := range names[folder] {
			if g, is := in.foreign(l.Name, name); is {
				unreadable = append(unreadable, g)
			}
		}
		if !slices.ContainsFunc(names[folder], func(name string) bool { return isRotation(l.Name, name) }) {
			continue
		}
		var found []*file
		in.steadily(l.Name, func(siblings []entry) {
			found = in.generations(l, nil, siblings, func(e entry) bool { return isRotation(l.Name, e.path) && !in.tooOld(e.info.ModTime()) }, now)
		})
		for _, f := range found {
			if !in.Endless { // each is judged by its own watermark, so their order does not matter
				f.partition = reader.NewPartition(l.Name)
			}
		}
		in.adopt(found)
	}
	return unreadable
}
