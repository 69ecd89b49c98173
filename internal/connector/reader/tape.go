package reader

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/wire"
)

var (
	// errNotYet is what content returns in place of io.EOF when more may be written.
	errNotYet = errors.New("no more input yet")
	// errRewritten means that the bytes already read are no longer there.
	errRewritten = errors.New("the input was rewritten")
)

// layoutError means that content cannot be read in the declared format.
type layoutError struct{ error }

func (e layoutError) Unwrap() error { return e.error }

// position is a place between records, or inside one that is too long.
type position struct {
	connector.Place
	skipping bool
	// nesting is set if what is being skipped is an object of a JSON document, and not a line.
	nesting format.Nesting
}

// tape cuts a file or a pipe into blocks. It holds no bytes: a half-written record is read again.
type tape struct {
	// layout is nil until there is a record to read.
	layout *format.Layout
	// cut is the end of the blocks that were cut, and done the end of those handed on, which is on that line.
	cut, done position
	line      int64
	pending   int
	// head is a place among the first records that were read, which even a copy that stops short of cut will have.
	head connector.Place
	// rowBytes is the size of recent records, when only a few are wanted at a time.
	rowBytes int
	// The whole lines from cut to heldTo are an event that may have more. It is cut anyway at release.
	heldTo  int64
	release time.Time
}

// holds reports whether an event waits for more lines.
func (t *tape) holds() bool { return t.heldTo > t.cut.Offset }

// dueBy returns a time, or the earlier one at which an event has waited long enough.
func (t *tape) dueBy(latest time.Time) time.Time {
	if t.holds() && t.release.Before(latest) {
		return t.release
	}
	return latest
}

// hold returns the length of the block to cut from data, which is all that has been written from start on, and whose
// whole events have that length. The last event follows once no line has come for a while, or at once if now is zero.
func (t *tape) hold(f *format.Format, layout *format.Layout, data []byte, start int64, length int, now time.Time) int {
	patience, joins := f.Joins()
	if !joins {
		return length
	}
	lines := layout.Cut(data, false)
	if end := start + int64(lines); lines == length {
		t.heldTo = min(t.heldTo, end)
	} else if end > t.heldTo {
		t.heldTo, t.release = end, now.Add(patience)
	}
	if now.IsZero() || !now.Before(t.release) {
		return lines
	}
	return length
}

// next cuts a block into b, and reports whether it did. With or without one, it returns io.EOF or errNotYet if the
// content has no further record.
func (t *tape) next(s *settings, content io.ReaderAt, b *block, most int, now time.Time) (bool, error) {
	layout, start := t.layout, t.cut.Offset
	if layout == nil {
		var err error
		if layout, start, err = begin(s, content, b); err != nil {
			return false, err
		}
	}
	tail, size := int(min(start, connector.TailSize)), blockSize
	if most < unlimited && t.rowBytes > 0 {
		size = int(min(int64(most+2)*int64(t.rowBytes)*5/4, blockSize))
	}
	for ; ; size = min(2*size, format.MaxBuffer) {
		b.buffer = slices.Grow(b.buffer[:0], connector.TailSize+size)[:tail+size]
		n, err := content.ReadAt(b.buffer, start-int64(tail))
		if err != nil && !atEnd(err) && n <= tail {
			return false, err
		}
		if n < tail || t.layout != nil && connector.PlaceAfter(start, b.buffer[:tail]) != t.cut.Place {
			return false, errRewritten
		}
		data := b.buffer[tail:n]
		length, end := t.measure(s.format, layout, data, errors.Is(err, io.EOF), b)
		if errors.Is(err, errNotYet) && !b.skipped {
			length = t.hold(s.format, layout, data, start, length, now)
		}
		if length == 0 && err == nil {
			continue
		}
		if length == 0 {
			return false, err
		}
		if most < unlimited && !b.skipped {
			if wanted := s.format.First(layout, data[:length], most); wanted < length {
				length, t.rowBytes, err = wanted, wanted/most+1, nil
			} else if err == nil && size < blockSize {
				continue
			}
		}
		placeAfter := func(n int) connector.Place { return connector.PlaceAfter(start+int64(n), b.buffer[:tail+n]) }
		end.Place = placeAfter(length)
		t.pass(b, layout, data[:length], end, placeAfter(min(length, connector.TailSize)), now)
		b.last = errors.Is(err, io.EOF)
		if !atEnd(err) || b.skipped && length < len(data) {
			err = nil
		}
		return true, err
	}
}

// pass makes b the next block.
func (t *tape) pass(b *block, layout *format.Layout, data []byte, end position, head connector.Place, now time.Time) {
	if t.layout == nil {
		t.layout, t.line = layout, layout.Line
	}
	if t.head.Offset == 0 {
		t.head = head
	}
	t.cut = end
	t.pending++
	b.data, b.layout, b.current, b.readAt = data, t.layout, &t.layout, now
	b.advance = func(lines int64) int64 {
		t.pending--
		t.done, t.line = end, t.line+lines
		return t.line - lines
	}
}

func atEnd(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, errNotYet) }

// measure returns the length of the block at the start of data, and whether it ends inside a record that is too long.
func (t *tape) measure(f *format.Format, layout *format.Layout, data []byte, final bool, b *block) (length int, end position) {
	if !t.cut.skipping {
		if length = f.Cut(layout, data, final); length > 0 || len(data) < format.MaxBuffer {
			return length, end
		}
	}
	b.skipped, b.tooLong = true, !t.cut.skipping
	aligned := len(data) &^ 1 // for UTF-16
	if end.nesting = t.cut.nesting; end.nesting.Depth > 0 || b.tooLong && layout.StartsObject(data) {
		length = layout.SkipObject(data[:aligned], &end.nesting)
	} else {
		length = layout.LineEnd(data)
	}
	if end.skipping = length < 0; end.skipping {
		return aligned, end
	}
	return length, end
}

// begin reads the head of the content, and returns its layout and the offset of its first record.
func begin(s *settings, content io.ReaderAt, b *block) (*format.Layout, int64, error) {
	b.buffer = slices.Grow(b.buffer[:0], format.HeadSize)[:format.HeadSize]
	for start := int64(0); ; {
		n, err := content.ReadAt(b.buffer, start)
		if err != nil && !atEnd(err) && n == 0 {
			return nil, 0, err
		}
		// A writer that keeps its offset when its file is truncated leaves a hole of zeros.
		if hole := n - len(bytes.TrimLeft(b.buffer[:n], "\x00")); s.endless && (hole >= 4 || start > 0 && hole > 0) {
			start += int64(hole)
			continue
		}
		layout, refused := s.format.Begin(b.buffer[:n], errors.Is(err, io.EOF), s.columns)
		if errors.Is(refused, format.ErrShort) && err != nil {
			return nil, 0, err
		} else if refused != nil {
			return nil, 0, layoutError{refused}
		}
		return layout, start + layout.Offset, nil
	}
}

// skipToEnd moves past the whole lines that a file has now, and returns the offset from which lines are then counted.
func (t *tape) skipToEnd(s *settings, content io.ReaderAt, size int64) (countedFrom int64, err error) {
	const mostCounted = 32 << 20
	var b block
	layout, start, err := begin(s, content, &b)
	if err != nil {
		return 0, err
	}
	t.layout, t.line = layout, layout.Line
	if jump := size - start; jump > mostCounted {
		// Land in some line near the end, and drop the rest of it.
		start += (jump - blockSize) &^ 1
		t.cut.skipping = true
	}
	if t.cut.Place, err = connector.PlaceAt(content, start); err != nil {
		return 0, err
	}
	jumped := t.cut.skipping
	for more := true; more && t.cut.Offset < size; {
		b.work = work{}
		ok, err := t.next(s, content, &b, unlimited, time.Time{})
		if more = err == nil; ok {
			b.advance(layout.Lines(b.data))
		}
		if ok && !b.skipped {
			t.layout, _ = s.format.LaterHeader(t.layout, b.data)
		}
		if err != nil && !atEnd(err) {
			return 0, err
		}
	}
	if t.done = t.cut; jumped {
		t.line = 1
		return t.done.Offset, nil
	}
	return 0, nil
}

func (t *tape) save(w *wire.Writer) {
	if w.Bool(t.done.Offset > 0); t.done.Offset == 0 {
		return
	}
	t.done.Write(w)
	w.Bool(t.done.skipping)
	t.head.Write(w)
	w.Int(t.line)
	layout, err := json.Marshal(t.layout)
	if err != nil {
		panic(fmt.Sprintf("marshal a layout: %v", err))
	}
	w.Bytes(layout)
	if n := t.done.nesting; t.done.skipping && t.layout.Document {
		w.Int(n.Depth)
		w.Bool(n.Quoted)
		w.Bool(n.Escaped)
	}
}

func loadTape(r *wire.Reader) tape {
	if !r.Bool() {
		return tape{}
	}
	t := tape{done: position{Place: connector.ReadPlace(r), skipping: r.Bool()}, head: connector.ReadPlace(r), line: r.Int(), layout: new(format.Layout)}
	if json.Unmarshal(r.Bytes(), t.layout) != nil {
		r.Fail()
	}
	if t.done.skipping && t.layout.Document {
		t.done.nesting = format.Nesting{Depth: r.Int(), Quoted: r.Bool(), Escaped: r.Bool()}
	}
	t.cut = t.done
	return t
}
