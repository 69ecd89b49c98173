package task

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/wire"
)

// frameVersion is the first byte of a frame, on a link and in a source's log.
const frameVersion = 1

// frameBytes is about how much a frame holds before compression.
const frameBytes = 256 << 10

type frameKind byte

const (
	// dataFrame carries rows or progress.
	dataFrame frameKind = iota
	// greetingFrame says that the producer has accepted the connection.
	greetingFrame
	// pressureFrame says that frames kept for replay are filling a source's spool.
	pressureFrame
	// failureFrame ends the query, for the reason in its notes.
	failureFrame
	// oversizeFrame is a failure that splitting the root by key might avoid.
	oversizeFrame
)

// frame is what a producer sends to its consumer.
type frame struct {
	kind frameKind
	// A source numbers its frames by the clock in microseconds, so that numbers are not used again even if its disk
	// loses the last few. Naming the previous frame lets the consumer see a gap.
	seq, previous uint64
	// watermark holds once this frame has been applied.
	watermark int64
	// horizon is the latest watermark at which the rows, or the snapshot, can still matter.
	horizon int64
	// missed is the event time up to which the input may lack rows, because a query that this one replaced took them.
	missed int64
	// admitted is the probability with which the rows were sampled.
	admitted float64
	rows     int
	counters Counters
	notes    []string
	// ended is set on a producer's last frame.
	ended bool
	// body is the packed parts.
	body []byte
	// size is its length on the link, once it has been received.
	size int

	// A root sends each advance of its watermark as one unit: frames with more set, then one with the rest of the cut.
	more     bool
	hold     int64
	own      Counters
	snapshot []byte
	through  map[string]uint64
	// misses is set only when it has changed.
	misses misses
}

func newFrame(kind frameKind) frame {
	return frame{kind: kind, watermark: batch.MinTime, horizon: batch.MinTime, missed: batch.MinTime, hold: batch.MinTime, admitted: 1}
}

func failure(err error) frame {
	f := newFrame(failureFrame)
	if failed, _ := errors.AsType[queryFailure](err); failed.oversize {
		f.kind = oversizeFrame
	}
	f.notes = []string{err.Error()}
	return f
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
func (f *frame) room() int { return 192 + len(f.body) + len(f.snapshot) }

func (f *frame) encode() []byte {
	w := wire.Writer{Data: make([]byte, 0, f.room())}
	f.write(&w)
	return w.Data
}

func (f *frame) write(w *wire.Writer) {
	w.Byte(frameVersion)
	w.Byte(byte(f.kind))
	flags := 0
	for flag, set := range []bool{f.ended, f.more, f.admitted != 1, f.own != Counters{}, f.misses != nil} {
		if set {
			flags |= 1 << flag
		}
	}
	w.Count(flags)
	w.Uint(f.seq)
	w.Uint(f.seq - f.previous)
	for _, t := range []int64{f.watermark, f.horizon, f.missed, f.hold} {
		writeTime(w, t)
	}
	if flags&flagSampled != 0 {
		w.Float(f.admitted)
	}
	if flags&flagOwn != 0 {
		f.own.encode(w)
	}
	w.Count(f.rows)
	f.counters.encode(w)
	w.Count(len(f.notes))
	for _, note := range f.notes {
		w.Text(note)
	}
	w.Count(len(f.through))
	for _, id := range slices.Sorted(maps.Keys(f.through)) {
		w.Text(id)
		w.Uint(f.through[id])
	}
	w.Bytes(f.snapshot)
	w.Bytes(f.body)
	if flags&flagMisses != 0 {
		encoded, _ := json.Marshal(f.misses) // it holds nothing that JSON cannot
		w.Bytes(encoded)
	}
}

func decodeFrame(data []byte) (frame, error) { return readFrame(&wire.Reader{Data: data}) }

func readFrame(r *wire.Reader) (frame, error) {
	if version := r.Byte(); version != frameVersion {
		return frame{}, fmt.Errorf("frame version %d is not known to this release", version)
	}
	f := newFrame(frameKind(r.Byte()))
	flags := r.Uint()
	f.ended, f.more = flags&flagEnded != 0, flags&flagMore != 0
	f.seq = r.Uint()
	f.previous = f.seq - r.Uint()
	for _, t := range []*int64{&f.watermark, &f.horizon, &f.missed, &f.hold} {
		*t = readTime(r)
	}
	if flags&flagSampled != 0 {
		f.admitted = r.Float()
	}
	if flags&flagOwn != 0 {
		f.own.decode(r)
	}
	f.rows = int(r.Uint())
	f.counters.decode(r)
	for range r.Count() {
		f.notes = addNotes(f.notes, r.Text())
	}
	if n := r.Count(); n > 0 {
		f.through = map[string]uint64{}
		for range n {
			id := r.Text()
			f.through[id] = r.Uint()
		}
	}
	f.snapshot, f.body = r.Bytes(), r.Bytes()
	if flags&flagMisses != 0 && json.Unmarshal(r.Bytes(), &f.misses) != nil {
		r.Fail()
	}
	if err := r.Err(); err != nil {
		return frame{}, fmt.Errorf("decode a frame: %w", err)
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

func writeTime(w *wire.Writer, t int64) {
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

func readTime(r *wire.Reader) int64 {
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

// framesOf packs parts into frames of a bounded size. It always returns at least one.
func (h *Host) framesOf(parts []operator.Part) []frame {
	var frames []frame
	for len(frames) == 0 || len(parts) > 0 {
		f, n := newFrame(dataFrame), 0
		for size := 0; n < len(parts) && size < frameBytes; n++ {
			size += parts[n].Rows.Size()
			f.rows += parts[n].Rows.Len
			f.horizon = max(f.horizon, parts[n].Horizon)
		}
		f.body = h.packParts(parts[:n])
		frames, parts = append(frames, f), parts[n:]
	}
	return frames
}

func (h *Host) packParts(parts []operator.Part) []byte {
	if len(parts) == 0 {
		return nil
	}
	w := wire.NewPlain(sizeOf(parts) + 64)
	w.Count(len(parts))
	for _, part := range parts {
		w.Count(part.Port)
		writeTime(&w, part.Horizon)
		part.Rows.Encode(&w)
	}
	if h.Alone {
		return w.Data
	}
	return h.Packer.Compress(w.Data)
}

func (h *Host) unpackParts(body []byte) ([]operator.Part, error) {
	if len(body) == 0 {
		return nil, nil
	}
	data, err := h.Packer.Unpack(body)
	if err != nil {
		return nil, err
	}
	r := wire.Reader{Data: data}
	var parts []operator.Part
	for range r.Count() {
		part := operator.Part{Port: int(r.Uint() & 0xffff), Horizon: readTime(&r)}
		if part.Rows, err = batch.Decode(&r); err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return parts, r.Err()
}

func sizeOf(parts []operator.Part) int {
	size := 0
	for _, part := range parts {
		size += part.Rows.Size()
	}
	return size
}
