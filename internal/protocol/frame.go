package protocol

import (
	"fmt"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/wire"
)

// frameVersion is the first byte of a frame, on a link and in a source's log.
const frameVersion = 1

type FrameKind byte

const (
	// DataFrame carries rows or progress.
	DataFrame FrameKind = iota
	// GreetingFrame says that the producer has accepted the connection.
	GreetingFrame
	// PressureFrame says that frames kept for replay are filling a source's spool.
	PressureFrame
	// FailureFrame ends the query, for the reason in its notes.
	FailureFrame
	// OversizeFrame is a failure that splitting the root by key might avoid.
	OversizeFrame
	// RewoundFrame says that a source has gone back, as when its folder is restored, and that its frames follow Seq. Own
	// counts a gap unless it reads again all that the consumer has had, and a reread unless the consumer can undo that.
	RewoundFrame
)

// Frame is what a producer sends to its consumer.
type Frame struct {
	Kind FrameKind
	// A source numbers its frames by the clock in microseconds, so that numbers are not used again even if its disk
	// loses the last few. Naming the previous frame lets the consumer see a gap.
	Seq, Previous uint64
	// Watermark holds once this frame has been applied.
	Watermark int64
	// Horizon is the latest watermark at which the rows, or the snapshot, can still matter.
	Horizon int64
	// Missed is the event time up to which the input may lack rows, because a query that this one replaced took them.
	Missed int64
	// Uncovered is the watermark up to which results go out without some of the source's rows, as it missed a change.
	Uncovered int64
	Rows      int
	Counters  Counters
	Notes     []string
	// Version is that of the query that made the rows.
	Version int
	// Ended is set on a producer's last frame.
	Ended bool
	// Left is set instead by an endless source whose node is being retired. The query goes on without it.
	Left bool
	// Hold is, from a root, that of its unit. From any other, it is the least hold that releases all earlier frames.
	Hold int64
	// Numbering is set if its rows would come in the same order when read again.
	Numbering Numbering
	// Body is the packed parts.
	Body []byte

	// A root sends each advance of its watermark as one unit: frames with more set, then one with the rest of the cut.
	More     bool
	Own      Counters
	Snapshot []byte
	Through  map[string]uint64
	// Misses is set only when it has changed.
	Misses Misses
	// Receipt is, in a greeting, the latest that the sources have. A root's unit has it if the sink lacks those results.
	Receipt *Receipt
}

func NewFrame(kind FrameKind) Frame {
	return Frame{Kind: kind, Watermark: batch.MinTime, Horizon: batch.MinTime, Missed: batch.MinTime, Uncovered: batch.MinTime, Hold: batch.MinTime}
}

// Greeting returns the frame with which a producer accepts a connection.
func Greeting(r Receipt) Frame {
	f := NewFrame(GreetingFrame)
	if r != NoReceipt() {
		f.Receipt = &r
	}
	return f
}

// Flags, which let a frame leave out what it does not use.
const (
	flagEnded = 1 << iota
	flagMore
	flagSampled // only in a folder of format 1
	flagOwn
	flagMisses
	flagVersion
	flagLeft
	flagReceipt
	flagNumbered
	flagUncovered
)

// room is enough for most frames to be written without growing.
func (f *Frame) room() int { return 192 + len(f.Body) + len(f.Snapshot) }

func (f *Frame) Encode() []byte {
	w := wire.Writer{Data: make([]byte, 0, f.room())}
	f.write(&w)
	return w.Data
}

func (f *Frame) write(w *wire.Writer) {
	w.Byte(frameVersion)
	w.Byte(byte(f.Kind))
	var flags uint64
	for flag, set := range []bool{
		f.Ended, f.More, false, f.Own != Counters{}, f.Misses != nil, f.Version > 0, f.Left, f.Receipt != nil, f.Numbering.Origin != 0,
		f.Uncovered != batch.MinTime,
	} {
		if set {
			flags |= 1 << flag
		}
	}
	w.Uint(flags)
	f.code(codec{w: w}, flags)
}

func (f *Frame) code(c codec, flags uint64) {
	step, rows, version := f.Seq-f.Previous, uint64(f.Rows), uint64(f.Version)
	c.uints(&f.Seq, &step)
	c.times(&f.Watermark, &f.Horizon, &f.Missed, &f.Hold)
	if flags&flagSampled != 0 {
		c.r.Float()
	}
	if flags&flagOwn != 0 {
		f.Own.code(c)
	}
	c.uints(&rows)
	f.Counters.code(c)
	c.notes(&f.Notes)
	c.through(&f.Through)
	c.bytes(&f.Snapshot, &f.Body)
	if flags&flagMisses != 0 {
		c.json(&f.Misses)
	}
	if flags&flagVersion != 0 {
		c.uints(&version)
	}
	if flags&flagNumbered != 0 {
		f.Numbering.code(c)
	}
	if flags&flagUncovered != 0 {
		c.times(&f.Uncovered)
	}
	if flags&flagReceipt != 0 {
		if c.r != nil {
			f.Receipt = new(Receipt)
		}
		f.Receipt.code(c)
	}
	if c.r != nil {
		f.Version, f.Left = int(version), flags&flagLeft != 0
		f.Previous, f.Rows, f.Ended, f.More = f.Seq-step, int(rows), flags&flagEnded != 0, flags&flagMore != 0
	}
}

func DecodeFrame(data []byte) (Frame, error) { return readFrame(&wire.Reader{Data: data}) }

func readFrame(r *wire.Reader) (Frame, error) {
	if version := r.Byte(); version != frameVersion {
		return Frame{}, fmt.Errorf("frame version %d is not known to this release", version)
	}
	f := NewFrame(FrameKind(r.Byte()))
	f.code(codec{r: r}, r.Uint())
	if err := r.Err(); err != nil {
		return Frame{}, fmt.Errorf("decode a frame: %w", err)
	}
	return f, nil
}

// How a time is written. Most are the ends of time, or whole seconds.
const (
	timeMin = iota
	timeMax
	timeSeconds
	timeNanos
)

func WriteTime(w *wire.Writer, t int64) {
	switch {
	case t == batch.MinTime:
		w.Byte(timeMin)
	case t == batch.MaxTime:
		w.Byte(timeMax)
	case t%1e9 == 0:
		w.Byte(timeSeconds)
		w.Int(t / 1e9)
	default:
		w.Byte(timeNanos)
		w.Int(t)
	}
}

func ReadTime(r *wire.Reader) int64 {
	switch r.Byte() {
	case timeMin:
		return batch.MinTime
	case timeMax:
		return batch.MaxTime
	case timeSeconds:
		return r.Int() * 1e9
	default:
		return r.Int()
	}
}
