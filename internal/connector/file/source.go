package file

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/batch"
)

// maxOpen is how many files one reader keeps open.
const maxOpen = 32

// file is one run of content. It keeps its partition, which is named after its first path, through renames and copies.
type file struct {
	reader.Splitter
	partition *reader.Partition
	// path is where it was last seen. It is empty for one that has no name left, and is read through its handle.
	path    string
	id      connector.FileID
	content *content // nil while closed
	// glimpse stands in for the splitter's checksum until a record has been read.
	glimpse connector.Place
	// marked says that it had a checksum when the last look began.
	marked bool
	// watched is the real path, by which changes are announced.
	watched  string
	size     int64
	modified time.Time
	// unread is the bytes known to wait in it.
	unread int64
	// grownTo is its size when a read last left some behind, which may be long after the last look.
	grownTo int64
	// countedFrom is the offset of line 1.
	countedFrom int64
	turn        int64
	fault       error

	// ready: it may have records. ended: it has none, and is not expected to get any.
	ready, ended bool
	// rotated: it has left its partition's path. listed: its present name matches the pattern.
	rotated, listed bool
	// zipped says that it was compressed when it was last opened or read.
	zipped bool
	// complete says that a last line with no end is whole.
	complete bool
	// live says that it is still being written, though it is read only as far as it goes now.
	live bool
	// stirred is when it was last seen to grow or move.
	stirred time.Time
}

func (f *file) origin() string {
	name := f.path
	if name == "" {
		name = f.partition.Name
	}
	if f.countedFrom > 0 {
		return fmt.Sprintf("%s (from byte %d)", name, f.countedFrom)
	}
	return name
}

// known is the furthest place that the file is known to have.
func (f *file) known() connector.Place {
	if f.Cut.Offset == 0 {
		return f.glimpse
	}
	return f.Cut.Place
}

func (f *file) looksLike(info fs.FileInfo) bool {
	return info.Size() == f.size && info.ModTime().Equal(f.modified)
}

func (f *file) resize(info fs.FileInfo) {
	reached := max(f.size, f.Cut.Offset)
	if f.zipped {
		reached = f.size
	}
	f.unread += max(0, info.Size()-reached)
	f.size, f.modified = info.Size(), info.ModTime()
}

func (f *file) spent() bool { return f.ended && f.Pending == 0 }

// input reads the files that match a path.
type input struct {
	*reader.Base
	fs      *connector.Files
	pattern string
	files   []*file // within a partition, the oldest first
	open    []*file
	turns   int64
	// unmatched has the files that an earlier path matched, so that they are not read twice if a later one does too.
	unmatched []*file
	// A gzip file that had to be inflated again is read on, until that has paid.
	favourite     *file
	favouriteUpTo int64

	follower
}

func (in *input) Read(b *reader.Block, most int, now time.Time) (bool, error) {
	for {
		if in.Endless {
			in.look(now)
		}
		in.releaseHeld(now)
		f := in.pick()
		if f == nil && !in.Endless {
			return false, io.EOF
		} else if f == nil {
			return false, nil
		} else if f.partition.Passed {
			in.end(f)
			continue
		}
		if ok, err := in.readFile(f, b, most, now); ok || err != nil {
			return ok, err
		}
		b.Work = reader.Work{}
	}
}

// pick returns the file that is furthest behind. Without watermarks, finite files go in order and endless ones in turn.
func (in *input) pick() *file {
	if f := in.favourite; f != nil && f.ready && f.Cut.Offset < in.favouriteUpTo {
		return f
	}
	var best *file
	for _, f := range in.files {
		switch {
		case !f.ready:
		case best == nil:
			if best = f; in.Clock.Column < 0 && !in.Endless {
				return f
			}
		case f.partition == best.partition:
		case in.Clock.Column >= 0 && f.partition.Watermark < best.partition.Watermark, in.Clock.Column < 0 && f.turn < best.turn:
			best = f
		}
	}
	if best != nil && in.Endless {
		return in.files[slices.IndexFunc(in.files, func(f *file) bool { return f.ready && f.partition == best.partition })]
	}
	return best
}

func (in *input) readFile(f *file, b *reader.Block, most int, now time.Time) (ok bool, err error) {
	in.turns++
	f.turn, f.grownTo = in.turns, 0
	if err = in.openFile(f); err == nil && f.Cut.Offset == 0 && !f.glimpse.In(f.content) {
		err = reader.ErrRewritten
	} else if err == nil {
		f.zipped = f.content.zipped()
		if in.Member != nil && !f.zipped && !f.complete {
			in.Member.Forget(len(in.files))
			ok, err = in.Member.Next(&f.Splitter, f.id, f.content, b, most, now)
		} else {
			ok, err = f.Next(in.Settings, in.ending(f, now), b, most, now)
		}
		b.Partition, b.Origin = f.partition, f.origin()
		f.fault = nil
		if f.unread = max(0, f.size-f.Cut.Offset); f.zipped {
			f.unread = max(1, f.size-f.content.layers[0].consumed.Offset)
		} else if err == nil && f.content.growing {
			if info, err := f.content.file.Stat(); err == nil {
				f.grownTo = info.Size()
			}
		}
	}
	_, damaged := errors.AsType[reader.DamageError](err)
	switch {
	case err == nil:
	case reader.AtEnd(err):
		f.ready, f.unread = false, 0
		if in.Endless && f.Cut.Offset == 0 {
			in.again = true // it has no row to start its quiet spell, so a look must
		}
		if !in.Endless || errors.Is(err, io.EOF) && in.isSealed(f) {
			in.end(f)
		}
	case isMoved(err) && f.zipped && f.content != nil && f.content.growing && in.holds(entry{f.path, f.content.info}, f):
		f.ready = false // it is all there, but the decompressor keeps back the end of a member that is being written
	case isMoved(err) && in.Endless:
		in.relocate(f, list(in.fs, in.pattern).files, now)
		in.again = true
	case isMoved(err):
		in.relocate(f, nil, now)
	case !in.Endless:
		return false, f.named(err)
	case damaged:
		in.abandon(f, "%v; the rest of it is lost", f.named(err))
	default:
		in.trouble(f, f.named(err))
	}
	if in.Endless && (f.zipped || f.fault != nil) {
		in.watchful = true
	}
	return ok, nil
}

// ending returns a file's content, with an end that says whether a last line with no newline is whole. After a gzip
// member it is, unless the next follows soon.
func (in *input) ending(f *file, now time.Time) io.ReaderAt {
	if !f.zipped || !f.content.growing {
		return f.content
	}
	if info, err := f.content.file.Stat(); in.isSealed(f) || err == nil && f.looksLike(info) && f.isStill(now) {
		return f.content.top()
	}
	return f.content
}

// isStill reports whether a file has not changed for a while.
func (f *file) isStill(now time.Time) bool {
	return now.Sub(f.modified) >= linger || now.Sub(f.stirred) >= linger
}

// isSealed reports whether a file is a compressed generation of a log, to which nothing is added.
func (in *input) isSealed(f *file) bool {
	name := filepath.Base(f.path)
	return f.zipped && isZippedName(name) && (!isZippedName(f.partition.Name) || in.isArchive(name) && unrotated(name) != unzippedName(name))
}

// named makes sure that an error names the file.
func (f *file) named(err error) error {
	if f.content == nil {
		return err
	}
	return fmt.Errorf("%s: %w", f.origin(), err)
}

// trouble sets a file aside until the next look.
func (in *input) trouble(f *file, err error) {
	in.warnOnce(err)
	f.fault, f.ready = err, false
	f.partition.Disturb()
}

// abandon gives up a file that may have had more rows.
func (in *input) abandon(f *file, why string, args ...any) {
	in.Lose(-1)
	in.Warn(why, args...)
	in.end(f)
}

func (in *input) end(f *file) {
	f.ready, f.ended, f.unread, f.fault = false, true, 0, nil
	in.closeFile(f)
}

func (in *input) openFile(f *file) error {
	if f.content != nil {
		f.content.growing = in.Endless && !f.complete || f.live
		return nil
	} else if f.path == "" {
		return fs.ErrNotExist
	}
	c, err := openKnown(in.fs, f.path, f.id)
	if err != nil {
		return err
	}
	c.growing = in.Endless && !f.complete || f.live
	if f.zipped = c.zipped(); f.zipped {
		in.favourite, in.favouriteUpTo = f, 2*f.Cut.Offset
	}
	in.makeRoom()
	f.content, in.open = c, append(in.open, f)
	return nil
}

// makeRoom closes the file that was read longest ago, unless its handle is all that is left of it.
func (in *input) makeRoom() {
	if len(in.open) < maxOpen {
		return
	}
	var oldest *file
	for _, f := range in.open {
		if f.path != "" && (oldest == nil || f.turn < oldest.turn) {
			oldest = f
		}
	}
	if oldest != nil {
		in.closeFile(oldest)
	}
}

func (in *input) closeFile(f *file) {
	if f.content != nil {
		f.content.close()
		f.content, in.open = nil, slices.DeleteFunc(in.open, func(open *file) bool { return open == f })
	}
}

func newFile(l *reader.Partition, path string, info fs.FileInfo, now time.Time) *file {
	return &file{
		partition: l, path: path, id: connector.Identify(info), size: info.Size(), modified: info.ModTime(),
		unread: info.Size(), ready: true, stirred: now,
	}
}

func (in *input) Ready() bool {
	return slices.ContainsFunc(in.files, func(f *file) bool { return f.ready })
}

func (in *input) Due(now time.Time) time.Time {
	if !in.Endless {
		return now
	}
	in.plan()
	due := in.due()
	for _, f := range in.files {
		if f.awaitsRelease() {
			due = f.DueBy(due)
		}
	}
	return due
}

func (f *file) awaitsRelease() bool { return f.Holds() && !f.ended && f.fault == nil }

// releaseHeld has a file read again once its last event has waited long enough for more lines. Until then it is not quiet.
func (in *input) releaseHeld(now time.Time) {
	if _, joins := in.Format.Joins(); !joins {
		return
	}
	for _, f := range in.files {
		if f.awaitsRelease() {
			f.partition.Disturb()
			f.ready = f.ready || !now.Before(f.Release)
		}
	}
}

func (in *input) Least() (int64, bool) {
	least, found := batch.MaxTime, false
	for _, f := range in.files {
		if !f.spent() {
			least, found = min(least, f.partition.Watermark), true
		}
	}
	if in.fault != nil {
		return batch.MinTime, true
	}
	return least, found
}

func (in *input) Condition() reader.Condition {
	var c reader.Condition
	fault := in.fault
	for _, f := range in.files {
		if c.BacklogBytes += max(f.unread, f.grownTo-f.Cut.Offset); fault == nil {
			fault = f.fault
		}
	}
	if fault != nil {
		c.State, c.Detail = reader.Unreadable, fault.Error()
	} else if len(in.files) == 0 || in.missing {
		c.State, c.Detail = reader.Missing, fmt.Sprintf("no file matches '%s'", in.pattern)
	}
	return c
}

func (in *input) Close() {
	for len(in.open) > 0 {
		in.closeFile(in.open[0])
	}
	if in.Endless {
		in.watch.close()
	}
}
