package protocol

import (
	"fmt"
	"maps"
	"slices"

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
	// Admitted is the probability with which the rows were sampled.
	Admitted float64
	Rows     int
	Counters Counters
	Notes    []string
	// Ended is set on a producer's last frame.
	Ended bool
	// Body is the packed parts.
	Body []byte

	// A root sends each advance of its watermark as one unit: frames with more set, then one with the rest of the cut.
	More     bool
	Hold     int64
	Own      Counters
	Snapshot []byte
	Through  map[string]uint64
	// Misses is set only when it has changed.
	Misses Misses
}

func NewFrame(kind FrameKind) Frame {
	return Frame{Kind: kind, Watermark: batch.MinTime, Horizon: batch.MinTime, Missed: batch.MinTime, Hold: batch.MinTime, Admitted: 1}
}

// Flags, which let a frame leave out what it does not use.
const (
	flagEnded = 1 << iota
	flagMore
	flagSampled
	flagOwn
	flagMisses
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
	flags := 0
	for flag, set := range []bool{f.Ended, f.More, f.Admitted != 1, f.Own != Counters{}, f.Misses != nil} {
		if set {
			flags |= 1 << flag
		}
	}
	w.Count(flags)
	w.Uint(f.Seq)
	w.Uint(f.Seq - f.Previous)
	for _, t := range []int64{f.Watermark, f.Horizon, f.Missed, f.Hold} {
		WriteTime(w, t)
	}
	if flags&flagSampled != 0 {
		w.Float(f.Admitted)
	}
	if flags&flagOwn != 0 {
		f.Own.encode(w)
	}
	w.Count(f.Rows)
	f.Counters.encode(w)
	w.Count(len(f.Notes))
	for _, note := range f.Notes {
		w.Text(note)
	}
	writeThrough(w, f.Through)
	w.Bytes(f.Snapshot)
	w.Bytes(f.Body)
	if flags&flagMisses != 0 {
		f.Misses.encode(w)
	}
}

func writeThrough(w *wire.Writer, through map[string]uint64) {
	w.Count(len(through))
	for _, id := range slices.Sorted(maps.Keys(through)) {
		w.Text(id)
		w.Uint(through[id])
	}
}

func readThrough(r *wire.Reader) map[string]uint64 {
	n := r.Count()
	if n == 0 {
		return nil
	}
	through := map[string]uint64{}
	for range n {
		id := r.Text()
		through[id] = r.Uint()
	}
	return through
}

func DecodeFrame(data []byte) (Frame, error) { return readFrame(&wire.Reader{Data: data}) }

func readFrame(r *wire.Reader) (Frame, error) {
	if version := r.Byte(); version != frameVersion {
		return Frame{}, fmt.Errorf("frame version %d is not known to this release", version)
	}
	f := NewFrame(FrameKind(r.Byte()))
	flags := r.Uint()
	f.Ended, f.More = flags&flagEnded != 0, flags&flagMore != 0
	f.Seq = r.Uint()
	f.Previous = f.Seq - r.Uint()
	for _, t := range []*int64{&f.Watermark, &f.Horizon, &f.Missed, &f.Hold} {
		*t = ReadTime(r)
	}
	if flags&flagSampled != 0 {
		f.Admitted = r.Float()
	}
	if flags&flagOwn != 0 {
		f.Own.decode(r)
	}
	f.Rows = int(r.Uint())
	f.Counters.decode(r)
	for range r.Count() {
		f.Notes = AddNotes(f.Notes, r.Text())
	}
	f.Through = readThrough(r)
	f.Snapshot, f.Body = r.Bytes(), r.Bytes()
	if flags&flagMisses != 0 {
		f.Misses.decode(r)
	}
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
