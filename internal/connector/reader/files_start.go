package reader

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/wire"
)

// openFiles starts reading the files of a source, from a saved position if there is one.
func (h *Hub) openFiles(s *shared, saved *wire.Reader, now time.Time) (input, error) {
	in := &fileInput{shared: s, fs: h.host.Files, pattern: h.host.Expand(s.path)}
	if s.endless {
		in.follower = &follower{fileInput: in, watch: h.watcher.subscribe(s.wake)}
	}
	if s.endless && s.rate == 0 {
		in.member = h.convoys.join(s.settings, s.needed)
	}
	resumed := saved != nil && in.load(saved, now)
	var err error
	switch {
	case s.endless:
		err = in.follower.start(resumed, now)
	case !resumed:
		err = in.listOnce(now)
	}
	if err == nil && !resumed && s.latest {
		err = in.skipToEnd(now)
	}
	if err != nil {
		in.close()
		return nil, err
	}
	return in, nil
}

// listOnce finds the files of finite input.
func (in *fileInput) listOnce(now time.Time) error {
	found, err := findFiles(in.fs, in.pattern)
	if errors.Is(err, fs.ErrNotExist) {
		in.warn("%v", err)
		return nil
	}
	for _, e := range found {
		in.files = append(in.files, newFile(newLane(e.path), e.path, e.info, now))
	}
	return err
}

// skipToEnd passes over all that the files hold now.
func (in *fileInput) skipToEnd(now time.Time) error {
	for _, f := range in.files {
		err := in.openFile(f)
		in.skipped = in.skipped || f.size > 0
		switch {
		case err != nil:
		case !in.endless || f.zipped && (in.isSealed(f) || now.Sub(f.modified) > settleTime):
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
func (in *fileInput) skip(f *file) (err error) {
	size, content := f.size, io.ReaderAt(f.content)
	if f.zipped {
		size, _ = io.Copy(io.Discard, &members{source: bufio.NewReader(io.NewSectionReader(f.content.file, 0, size))})
		content = upTo{content, size}
	}
	f.countedFrom, err = f.skipToEnd(in.settings, content, size)
	if _, unfit := errors.AsType[layoutError](err); unfit {
		return f.named(err)
	} else if err != nil {
		f.tape = tape{}
	}
	return nil
}

// revive reads on in a file that has changed, even if it had ended.
func (in *fileInput) revive(f *file) {
	skipped := in.latest && f.ended && f.cut.Offset == 0
	f.ended, f.complete = false, false
	if skipped && in.openFile(f) == nil && f.zipped {
		_ = in.skip(f) // the fault shows when it is read
	}
}

func (in *fileInput) save(w *wire.Writer) {
	w.Text(in.pattern)
	var looked time.Time
	if in.follower != nil {
		looked = in.follower.settled
	}
	saveTime(w, looked)
	for _, f := range in.files {
		if f.spent() && f.path == "" {
			continue
		}
		w.Bool(true)
		f.lane.save(w)
		// Most files are still at their lane's path.
		if w.Bool(f.path != f.lane.name); f.path != f.lane.name {
			w.Text(f.path)
		}
		f.id.Write(w)
		f.save(w)
		f.glimpse.Write(w)
		w.Int(f.size)
		saveTime(w, f.modified)
		w.Int(f.countedFrom)
		w.Bool(f.spent())
		w.Bool(f.rotated)
		w.Bool(f.unread > 0 || f.pending > 0)
	}
	w.Bool(false)
	// The files that a loss was found in are forgotten by now, so one that has not been handed on is kept here.
	w.Bool(in.lost != 0)
	var rotates []string
	if in.follower != nil {
		rotates = slices.Sorted(maps.Keys(in.follower.rotates))
	}
	w.Count(len(rotates))
	for _, log := range rotates {
		w.Text(log)
	}
}

// load reports false if the position is for another path.
func (in *fileInput) load(r *wire.Reader, now time.Time) bool {
	if r.Text() != in.pattern {
		return false
	}
	if looked := loadTime(r); in.follower != nil {
		in.follower.settled = looked
	}
	lanes := map[string]*lane{}
	for r.Bool() {
		l := loadLane(r)
		if lanes[l.name] == nil {
			lanes[l.name] = l
		}
		f := &file{lane: lanes[l.name], path: l.name, stirred: now}
		if r.Bool() {
			f.path = r.Text()
		}
		f.id, f.tape, f.glimpse = connector.ReadFileID(r), loadTape(r), connector.ReadPlace(r)
		f.size, f.modified, f.countedFrom = r.Int(), loadTime(r), r.Int()
		f.ended, f.rotated = r.Bool(), r.Bool()
		if r.Bool() {
			f.unread = max(1, f.size-f.done.Offset)
		}
		f.ready, f.marked = !f.ended, f.known().Offset > 0
		in.files = append(in.files, f)
	}
	if len(r.Data) == 0 {
		return true // the first release stored no more
	}
	if r.Bool() {
		in.lose(-1)
		in.warn("files that match '%s' were gone before they were read: rows may be lost", in.pattern)
	}
	rotates := map[string]bool{}
	for range r.Count() {
		rotates[r.Text()] = true
	}
	if in.follower != nil {
		in.follower.rotates = rotates
	}
	return true
}

func (*fileInput) committed(*wire.Reader) {}
