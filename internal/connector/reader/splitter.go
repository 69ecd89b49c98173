package reader

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/wire"
)

var (
	// ErrNotYet is what content returns in place of io.EOF when more may be written.
	ErrNotYet = errors.New("no more input yet")
	// ErrRewritten means that the bytes already read are no longer there.
	ErrRewritten = errors.New("the input was rewritten")
)

// LayoutError means that content cannot be read in the declared format.
type LayoutError struct{ error }

func (e LayoutError) Unwrap() error { return e.error }

// Position is a place between records, or inside one that is too long.
type Position struct {
	connector.Place
	skipping bool
	// nesting is set if what is being skipped is an object of a JSON document, and not a line.
	nesting format.Nesting
}

// Splitter cuts a file or a pipe into blocks. It holds no bytes: a half-written record is read again.
type Splitter struct {
	// layout is nil until there is a record to read.
	layout *format.Layout
	// Cut is the end of the blocks that were cut, and done the end of those handed on, which is on that line.
	Cut, Done Position
	line      int64
	Pending   int
	// Head is a place among the first records that were read, which even a copy that stops short of cut will have.
	Head connector.Place
	// rowBytes is the size of recent records, when only a few are wanted at a time.
	rowBytes int
	// The whole lines from cut to heldTo are an event that may have more. It is cut anyway at release.
	heldTo  int64
	Release time.Time
}

// Holds reports whether an event waits for more lines.
func (t *Splitter) Holds() bool { return t.heldTo > t.Cut.Offset }

// DueBy returns a time, or the earlier one at which an event has waited long enough.
func (t *Splitter) DueBy(latest time.Time) time.Time {
	if t.Holds() && t.Release.Before(latest) {
		return t.Release
	}
	return latest
}

// hold returns the length of the block to cut from data, which is all that has been written from start on, and whose
// whole events have that length. The last event follows once no line has come for a while, or at once if now is zero.
func (t *Splitter) hold(f *format.Format, layout *format.Layout, data []byte, start int64, length int, now time.Time) int {
	patience, joins := f.Joins()
	if !joins {
		return length
	}
	lines := layout.WholeLines(data)
	if end := start + int64(lines); lines == length {
		t.heldTo = min(t.heldTo, end)
	} else if end > t.heldTo {
		t.heldTo, t.Release = end, now.Add(patience)
	}
	if now.IsZero() || !now.Before(t.Release) {
		return lines
	}
	return length
}

// Next cuts a block into b, and reports whether it did. With or without one, it returns io.EOF or ErrNotYet if the
// content has no further record.
func (t *Splitter) Next(s *Settings, content io.ReaderAt, b *Block, most int, now time.Time) (bool, error) {
	layout, start := t.layout, t.Cut.Offset
	if layout == nil {
		var err error
		if layout, start, err = begin(s, content, b); err != nil {
			return false, err
		}
	}
	tail, size := int(min(start, connector.TailSize)), BlockSize
	if most < Unlimited && t.rowBytes > 0 {
		size = int(min(int64(most+2)*int64(t.rowBytes)*5/4, BlockSize))
	}
	for ; ; size = min(2*size, format.MaxBuffer) {
		n, err := content.ReadAt(b.resize(tail+size), start-int64(tail))
		if err != nil && !AtEnd(err) && n <= tail {
			return false, err
		}
		if n < tail || t.layout != nil && connector.PlaceAfter(start, b.buffer[:tail]) != t.Cut.Place {
			return false, ErrRewritten
		}
		data := b.buffer[tail:n]
		length, end := t.measure(s.Format, layout, data, errors.Is(err, io.EOF), b)
		if errors.Is(err, ErrNotYet) && !b.skipped {
			length = t.hold(s.Format, layout, data, start, length, now)
		}
		if length == 0 && err == nil {
			continue
		}
		if length == 0 {
			return false, err
		}
		if most < Unlimited && !b.skipped {
			if wanted := s.Format.First(layout, data[:length], most); wanted < length {
				length, t.rowBytes, err = wanted, wanted/most+1, nil
			} else if err == nil && size < BlockSize {
				continue
			}
		}
		placeAfter := func(n int) connector.Place { return connector.PlaceAfter(start+int64(n), b.buffer[:tail+n]) }
		end.Place = placeAfter(length)
		t.pass(b, layout, data[:length], end, placeAfter(min(length, connector.TailSize)), now)
		b.last = errors.Is(err, io.EOF)
		if !AtEnd(err) || b.skipped && length < len(data) {
			err = nil
		}
		return true, err
	}
}

// pass makes b the next block.
func (t *Splitter) pass(b *Block, layout *format.Layout, data []byte, end Position, head connector.Place, now time.Time) {
	if t.layout == nil {
		t.layout, t.line = layout, layout.Line
	}
	if t.Head.Offset == 0 {
		t.Head = head
	}
	t.Cut = end
	t.Pending++
	b.Data, b.layout, b.current, b.readAt = data, t.layout, &t.layout, now
	b.Advance = func(lines int64) int64 {
		t.Pending--
		t.Done, t.line = end, t.line+lines
		return t.line - lines
	}
}

// AtEnd reports whether an error says only that there is no more input now.
func AtEnd(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, ErrNotYet) }

// measure returns the length of the block at the start of data, and whether it ends inside a record that is too long.
func (t *Splitter) measure(f *format.Format, layout *format.Layout, data []byte, final bool, b *Block) (length int, end Position) {
	if !t.Cut.skipping {
		if length = f.Cut(layout, data, final); length > 0 || len(data) < format.MaxBuffer {
			return length, end
		}
	}
	b.skipped, b.tooLong = true, !t.Cut.skipping
	aligned := len(data) &^ 1 // for UTF-16
	if end.nesting = t.Cut.nesting; end.nesting.Depth > 0 || b.tooLong && layout.StartsObject(data) {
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
func begin(s *Settings, content io.ReaderAt, b *Block) (*format.Layout, int64, error) {
	b.resize(format.HeadSize)
	for start := int64(0); ; {
		n, err := content.ReadAt(b.buffer, start)
		if err != nil && !AtEnd(err) && n == 0 {
			return nil, 0, err
		}
		// A writer that keeps its offset when its file is truncated leaves a hole of zeros.
		if hole := n - len(bytes.TrimLeft(b.buffer[:n], "\x00")); s.Endless && (hole >= 4 || start > 0 && hole > 0) {
			start += int64(hole)
			continue
		}
		layout, refused := s.Format.Begin(b.buffer[:n], errors.Is(err, io.EOF), s.Columns)
		if errors.Is(refused, format.ErrShort) && err != nil {
			return nil, 0, err
		} else if refused != nil {
			return nil, 0, LayoutError{refused}
		}
		return layout, start + layout.Offset, nil
	}
}

// SkipToEnd moves past the whole lines that a file has now, and returns the offset from which lines are then counted.
func (t *Splitter) SkipToEnd(s *Settings, content io.ReaderAt, size int64) (countedFrom int64, err error) {
	const mostCounted = 32 << 20
	var b Block
	layout, start, err := begin(s, content, &b)
	if err != nil {
		return 0, err
	}
	t.layout, t.line = layout, layout.Line
	if jump := size - start; jump > mostCounted {
		// Land in some line near the end, and drop the rest of it.
		start += (jump - BlockSize) &^ 1
		t.Cut.skipping = true
	}
	if t.Cut.Place, err = connector.PlaceAt(content, start); err != nil {
		return 0, err
	}
	jumped := t.Cut.skipping
	for more := true; more && t.Cut.Offset < size; {
		b.Work = Work{}
		ok, err := t.Next(s, content, &b, Unlimited, time.Time{})
		if more = err == nil; ok {
			b.Advance(layout.Lines(b.Data))
		}
		if ok && !b.skipped {
			t.layout, _ = s.Format.LaterHeader(t.layout, b.Data)
		}
		if err != nil && !AtEnd(err) {
			return 0, err
		}
	}
	if t.Done = t.Cut; jumped {
		t.line = 1
		return t.Done.Offset, nil
	}
	return 0, nil
}

// Save writes the position of the blocks handed on.
func (t *Splitter) Save(w *wire.Writer) {
	if w.Bool(t.Done.Offset > 0); t.Done.Offset == 0 {
		return
	}
	t.Done.Write(w)
	w.Bool(t.Done.skipping)
	t.Head.Write(w)
	w.Int(t.line)
	layout, err := json.Marshal(t.layout)
	if err != nil {
		panic(fmt.Sprintf("marshal a layout: %v", err))
	}
	w.Bytes(layout)
	if n := t.Done.nesting; t.Done.skipping && t.layout.Document {
		w.Int(n.Depth)
		w.Bool(n.Quoted)
		w.Bool(n.Escaped)
	}
}

// LoadSplitter reverses [Splitter.Save].
func LoadSplitter(r *wire.Reader) Splitter {
	if !r.Bool() {
		return Splitter{}
	}
	t := Splitter{Done: Position{Place: connector.ReadPlace(r), skipping: r.Bool()}, Head: connector.ReadPlace(r), line: r.Int(), layout: new(format.Layout)}
	if json.Unmarshal(r.Bytes(), t.layout) != nil {
		r.Fail()
	}
	if t.Done.skipping && t.layout.Document {
		t.Done.nesting = format.Nesting{Depth: r.Int(), Quoted: r.Bool(), Escaped: r.Bool()}
	}
	t.Cut = t.Done
	return t
}
