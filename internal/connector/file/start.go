package file

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/wire"
)

// Open starts reading the files of a source, from a saved position if there is one.
func (ss *Sources) Open(s *reader.Base, saved *wire.Reader) (reader.Input, error) {
	now := time.Now()
	in := &input{Base: s, fs: ss.host.Files, pattern: ss.host.Expand(s.Path)}
	if s.Endless {
		in.watch = ss.watcher.subscribe(in.fs, in.pattern, s.Wake, in.standBy)
	}
	resumed := saved != nil && in.resume(saved, now)
	var err error
	switch {
	case s.Endless:
		err = in.start(resumed, now)
	case !resumed:
		err = in.listOnce(now)
	}
	if err == nil && !resumed && s.Latest {
		err = in.skipToEnd(now)
	} else if err == nil && !resumed && s.Ranged() {
		err = in.seek(now)
	}
	if err != nil {
		in.Close()
		return nil, err
	}
	if s.Endless && s.Rate == 0 {
		s.Member = ss.groups.Join(s.Settings, s.Needed)
	}
	return in, nil
}

// listOnce finds the files of finite input.
func (in *input) listOnce(now time.Time) error {
	found, err := findFiles(in.fs, in.pattern)
	if errors.Is(err, fs.ErrNotExist) {
		in.Warn("%v", err)
		return nil
	}
	for _, e := range found {
		in.files = append(in.files, newFile(reader.NewPartition(e.path), e.path, e.info, now))
	}
	return err
}

// skipToEnd passes over all that the files hold now.
func (in *input) skipToEnd(now time.Time) error {
	for _, f := range in.files {
		err := in.openFile(f)
		in.Skipped = in.Skipped || f.size > 0
		switch {
		case err != nil:
		case !in.Endless || f.zipped && (in.isSealed(f) || now.Sub(f.modified) > settleTime):
			in.end(f) // it is inflated only if it grows after all
		default:
			if err = in.skip(f); err != nil {
				return err
			}
		}
	}
	return nil
}

// skip passes over what an open file held when it was last seen. It fails only if the file is not in the source's format.
func (in *input) skip(f *file) (err error) {
	size, content := f.size, io.ReaderAt(f.content)
	if f.zipped {
		size, _ = io.Copy(io.Discard, &reader.Unzipper{Source: bufio.NewReader(io.NewSectionReader(f.content.file, 0, size))})
		content = reader.UpTo{ReaderAt: content, End: size}
	}
	f.countedFrom, err = f.SkipToEnd(in.Settings, content, size)
	if _, unfit := errors.AsType[reader.LayoutError](err); unfit {
		return f.named(err)
	} else if err != nil {
		f.Splitter = reader.Splitter{}
	}
	return nil
}

// revive reads on in a file that has changed, even if it had ended.
func (in *input) revive(f *file) {
	skipped := in.Latest && f.ended && f.Cut.Offset == 0
	f.ended, f.complete = false, false
	if skipped && in.openFile(f) == nil && f.zipped {
		_ = in.skip(f) // the fault shows when it is read
	}
}

func (in *input) Save(w *wire.Writer) {
	w.Text(in.pattern)
	reader.SaveTime(w, in.settled)
	saveFiles(w, in.files)
	// The files that a loss was found in are forgotten by now, so one that has not been handed on is kept here.
	w.Bool(in.Lost != 0)
	w.Count(len(in.rotates))
	for _, log := range slices.Sorted(maps.Keys(in.rotates)) {
		w.Text(log)
	}
	if len(in.unmatched) > 0 {
		saveFiles(w, in.unmatched)
	}
}

func saveFiles(w *wire.Writer, files []*file) {
	for _, f := range files {
		if f.spent() && f.path == "" {
			continue
		}
		w.Bool(true)
		f.partition.Save(w)
		// Most files are still at their partition's path.
		if w.Bool(f.path != f.partition.Name); f.path != f.partition.Name {
			w.Text(f.path)
		}
		f.id.Write(w)
		f.Save(w)
		f.glimpse.Write(w)
		w.Int(f.size)
		reader.SaveTime(w, f.modified)
		w.Int(f.countedFrom)
		w.Bool(f.spent())
		w.Bool(f.rotated)
		w.Bool(f.unread > 0 || f.Pending > 0)
	}
	w.Bool(false)
}

// resume goes on from a position. If that is for another path, it keeps the logs that this one matches too, and reports
// false if there is none.
func (in *input) resume(r *wire.Reader, now time.Time) bool {
	same := r.Text() == in.pattern
	if !same && !in.Endless {
		return false
	}
	in.load(r, now)
	if same {
		return true
	}
	found, kept := list(in.fs, in.pattern).files, map[*reader.Partition]bool{}
	all := slices.Concat(in.files, in.unmatched)
	for _, f := range all {
		matches := func(e entry) bool { return e.path == f.partition.Name || e.id() == f.id }
		kept[f.partition] = kept[f.partition] || slices.ContainsFunc(found, matches)
	}
	in.files, in.unmatched = nil, nil
	for _, f := range all {
		if kept[f.partition] {
			in.files = append(in.files, f)
		} else if _, err := in.fs.Stat(f.partition.Name); !errors.Is(err, fs.ErrNotExist) {
			in.unmatched = append(in.unmatched, f)
		}
	}
	if len(in.files) == 0 {
		in.settled, in.rotates = time.Time{}, nil
	}
	return len(in.files) > 0
}

func (in *input) load(r *wire.Reader, now time.Time) {
	in.settled = reader.LoadTime(r)
	in.files = loadFiles(r, now)
	if len(r.Data) == 0 {
		return // the first release stored no more
	}
	if r.Bool() {
		in.Lose(-1)
		in.Warn("files that match '%s' were gone before they were read: rows may be lost", in.pattern)
	}
	in.rotates = map[string]bool{}
	for range r.Count() {
		in.rotates[r.Text()] = true
	}
	if len(r.Data) > 0 {
		in.unmatched = loadFiles(r, now)
	}
}

func loadFiles(r *wire.Reader, now time.Time) (files []*file) {
	partitions := map[string]*reader.Partition{}
	for r.Bool() {
		l := reader.LoadPartition(r)
		if partitions[l.Name] == nil {
			partitions[l.Name] = l
		}
		f := &file{partition: partitions[l.Name], path: l.Name, stirred: now}
		if r.Bool() {
			f.path = r.Text()
		}
		f.id, f.Splitter, f.glimpse = connector.ReadFileID(r), reader.LoadSplitter(r), connector.ReadPlace(r)
		f.size, f.modified, f.countedFrom = r.Int(), reader.LoadTime(r), r.Int()
		f.ended, f.rotated = r.Bool(), r.Bool()
		if r.Bool() {
			f.unread = max(1, f.size-f.Done.Offset)
		}
		f.ready, f.marked = !f.ended, f.known().Offset > 0
		files = append(files, f)
	}
	return files
}

func (*input) Committed(*wire.Reader) {}
