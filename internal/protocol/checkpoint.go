package protocol

import (
	"fmt"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/wire"
)

// Version 2 added all that follows the partial aggregates, and 3 Uncovered.
const checkpointVersion = 3

// Checkpoint is a source's state, committed together with its frames.
type Checkpoint struct {
	// Number counts checkpoints, so that one that is missing is noticed.
	Number    uint64
	Reader    []byte
	Counters  Counters
	Watermark int64
	// Missed is the event time up to which a replaced query took rows, and latest that up to which either did.
	Missed, Latest int64
	// Uncovered is as in its frames.
	Uncovered int64
	// Seq is the last frame, and announced the watermark that it carried.
	Seq       uint64
	Announced int64
	// Ended and Left are as in that frame.
	Ended, Left bool
	// Dropped is the last frame that had been released, and Horizon the latest of all frames'.
	Dropped uint64
	Horizon int64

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
	// Born is when the log was begun, as a frame's number. Numbering is of the rows that the query's Version has made.
	Born, Version uint64
	Numbering     Numbering
}

func FirstCheckpoint(watermark int64) Checkpoint {
	const never = batch.MinTime
	return Checkpoint{Watermark: watermark, Missed: never, Latest: never, Uncovered: never, Announced: never, Horizon: never, Drained: never, Whole: true}
}

func (c *Checkpoint) code(to codec, version byte) {
	to.uints(&c.Number)
	to.bytes(&c.Reader)
	c.Counters.code(to)
	to.times(&c.Watermark, &c.Missed, &c.Latest, &c.Announced, &c.Drained)
	to.uints(&c.Seq, &c.Dropped)
	to.bools(&c.Ended, &c.Whole)
	to.bytes(&c.Partials)
	if version > 1 {
		to.ints(&c.Counters.Repeated, &c.Counters.Rereads)
		c.Loss.code(to)
		c.Repeat.code(to)
		to.ints(&c.SkippedAt)
		c.Held.code(to)
		c.Troubled.code(to)
		to.times(&c.Horizon)
		to.bools(&c.Left)
		to.uints(&c.Born, &c.Version)
		c.Numbering.code(to)
	}
	if version > 2 {
		to.times(&c.Uncovered)
	}
}

func (c *Checkpoint) Encode() []byte {
	w := wire.Writer{Data: []byte{checkpointVersion}}
	c.code(codec{w: &w}, checkpointVersion)
	return w.Data
}

func DecodeCheckpoint(data []byte) (c Checkpoint, err error) {
	r := wire.Reader{Data: data}
	version := r.Byte()
	if version < 1 || version > checkpointVersion {
		return c, fmt.Errorf("checkpoint version %d is not known to this release", version)
	}
	c.Horizon, c.Uncovered = batch.MinTime, batch.MinTime
	if c.code(codec{r: &r}, version); len(c.Reader) == 0 {
		c.Reader = nil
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

func (p *HeldPosition) code(c codec) {
	if c.uints(&p.Last); p.Last > 0 {
		c.uints(&p.Through, &p.Passed, &p.Dropped.Seq)
		c.times(&p.Watermark, &p.Target, &p.Dropped.Least, &p.Dropped.Most)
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
