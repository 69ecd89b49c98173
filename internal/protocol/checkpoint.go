package protocol

import (
	"fmt"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/wire"
)

// Version 2 added all that follows the partial aggregates.
const checkpointVersion = 2

// Checkpoint is a source's state, committed together with its frames.
type Checkpoint struct {
	// Number counts checkpoints, so that one that is missing is noticed.
	Number    uint64
	Reader    []byte
	Counters  Counters
	Watermark int64
	// Missed is the event time up to which a replaced query took rows, and latest that up to which either did.
	Missed, Latest int64
	// Seq is the last frame, and announced the watermark that it carried.
	Seq       uint64
	Announced int64
	Ended     bool
	// Dropped is the last frame that had been released.
	Dropped uint64

	// Partials changes the open partial aggregates, so that a commit costs what changed: they are added to what earlier
	// checkpoints left, and then all up to drained is removed. If whole is set, they replace it instead.
	Partials []byte
	Whole    bool
	Drained  int64

	Loss, Repeat Incident
	// SkippedAt is when reading began after rows that were there already, until it is known what missed should be.
	SkippedAt int64
	Held      HeldPosition
	// Troubled has the time of the latest bad row while that is recent, and the totals from before it was.
	Troubled PastTotals
}

func FirstCheckpoint(watermark int64) Checkpoint {
	return Checkpoint{Watermark: watermark, Missed: batch.MinTime, Latest: batch.MinTime, Announced: batch.MinTime, Drained: batch.MinTime, Whole: true}
}

func (c *Checkpoint) times() []*int64 {
	return []*int64{&c.Watermark, &c.Missed, &c.Latest, &c.Announced, &c.Drained}
}

func (c *Checkpoint) Encode() []byte {
	var w wire.Writer
	w.Byte(checkpointVersion)
	w.Uint(c.Number)
	w.Bytes(c.Reader)
	c.Counters.encode(&w)
	for _, t := range c.times() {
		WriteTime(&w, *t)
	}
	w.Uint(c.Seq)
	w.Uint(c.Dropped)
	w.Bool(c.Ended)
	w.Bool(c.Whole)
	w.Bytes(c.Partials)
	w.Int(c.Counters.Repeated)
	w.Int(c.Counters.Rereads)
	c.Loss.encode(&w)
	c.Repeat.encode(&w)
	w.Int(c.SkippedAt)
	c.Held.encode(&w)
	c.Troubled.encode(&w)
	return w.Data
}

func DecodeCheckpoint(data []byte) (Checkpoint, error) {
	r := wire.Reader{Data: data}
	version := r.Byte()
	if version < 1 || version > checkpointVersion {
		return Checkpoint{}, fmt.Errorf("checkpoint version %d is not known to this release", version)
	}
	c := Checkpoint{Number: r.Uint()}
	if c.Reader = r.Bytes(); len(c.Reader) == 0 {
		c.Reader = nil
	}
	c.Counters.decode(&r)
	for _, t := range c.times() {
		*t = ReadTime(&r)
	}
	c.Seq, c.Dropped, c.Ended, c.Whole, c.Partials = r.Uint(), r.Uint(), r.Bool(), r.Bool(), r.Bytes()
	if version > 1 {
		c.Counters.Repeated, c.Counters.Rereads = r.Int(), r.Int()
		c.Loss.decode(&r)
		c.Repeat.decode(&r)
		c.SkippedAt = r.Int()
		c.Held.decode(&r)
		c.Troubled.decode(&r)
	}
	return c, r.Err()
}

// HeldRows is one record, and the range of its event times.
type HeldRows struct {
	Seq         uint64
	Least, Most int64
}

// HeldPosition is the part of a checkpoint that says what has become of the held rows.
type HeldPosition struct {
	Last uint64
	// The records up to through are settled as far as watermark. A pass is under way that has settled those up to
	// passed as far as target.
	Through, Passed   uint64
	Watermark, Target int64
	// Dropped is the range of the times of rows for which there was no room, if any.
	Dropped HeldRows
}

func (p *HeldPosition) encode(w *wire.Writer) {
	if w.Uint(p.Last); p.Last == 0 {
		return
	}
	for _, seq := range []uint64{p.Through, p.Passed, p.Dropped.Seq} {
		w.Uint(seq)
	}
	for _, t := range []int64{p.Watermark, p.Target, p.Dropped.Least, p.Dropped.Most} {
		WriteTime(w, t)
	}
}

func (p *HeldPosition) decode(r *wire.Reader) {
	if p.Last = r.Uint(); p.Last > 0 {
		p.Through, p.Passed, p.Dropped.Seq = r.Uint(), r.Uint(), r.Uint()
		p.Watermark, p.Target, p.Dropped.Least, p.Dropped.Most = ReadTime(r), ReadTime(r), ReadTime(r), ReadTime(r)
	}
}

// Settled returns the watermark up to which a record's missed rows have been given.
func (p *HeldPosition) Settled(seq uint64) int64 {
	switch {
	case seq <= p.Passed:
		return p.Target
	case seq <= p.Through:
		return p.Watermark
	}
	return batch.MinTime
}
