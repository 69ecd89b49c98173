package task

import (
	"fmt"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/wire"
)

// Version 2 added all that follows the partial aggregates.
const checkpointVersion = 2

// checkpoint is a source's state, committed together with its frames.
type checkpoint struct {
	// number counts checkpoints, so that one that is missing is noticed.
	number    uint64
	reader    []byte
	counters  Counters
	watermark int64
	// missed is the event time up to which a replaced query took rows, and latest that up to which either did.
	missed, latest int64
	// seq is the last frame, and announced the watermark that it carried.
	seq       uint64
	announced int64
	ended     bool
	// dropped is the last frame that had been released.
	dropped uint64

	// partials changes the open partial aggregates, so that a commit costs what changed: they are added to what earlier
	// checkpoints left, and then all up to drained is removed. If whole is set, they replace it instead.
	partials []byte
	whole    bool
	drained  int64

	loss, repeat Incident
	// skippedAt is when reading began after rows that were there already, until it is known what missed should be.
	skippedAt int64
	held      heldPosition
}

func firstCheckpoint(watermark int64) checkpoint {
	return checkpoint{watermark: watermark, missed: batch.MinTime, latest: batch.MinTime, announced: batch.MinTime, drained: batch.MinTime, whole: true}
}

func (c *checkpoint) times() []*int64 {
	return []*int64{&c.watermark, &c.missed, &c.latest, &c.announced, &c.drained}
}

func (c *checkpoint) encode() []byte {
	var w wire.Writer
	w.Byte(checkpointVersion)
	w.Uint(c.number)
	w.Bytes(c.reader)
	c.counters.encode(&w)
	for _, t := range c.times() {
		writeTime(&w, *t)
	}
	w.Uint(c.seq)
	w.Uint(c.dropped)
	w.Bool(c.ended)
	w.Bool(c.whole)
	w.Bytes(c.partials)
	w.Int(c.counters.Repeated)
	w.Int(c.counters.Rereads)
	c.loss.encode(&w)
	c.repeat.encode(&w)
	w.Int(c.skippedAt)
	c.held.encode(&w)
	return w.Data
}

func decodeCheckpoint(data []byte) (checkpoint, error) {
	r := wire.Reader{Data: data}
	version := r.Byte()
	if version < 1 || version > checkpointVersion {
		return checkpoint{}, fmt.Errorf("checkpoint version %d is not known to this release", version)
	}
	c := checkpoint{number: r.Uint()}
	if c.reader = r.Bytes(); len(c.reader) == 0 {
		c.reader = nil
	}
	c.counters.decode(&r)
	for _, t := range c.times() {
		*t = readTime(&r)
	}
	c.seq, c.dropped, c.ended, c.whole, c.partials = r.Uint(), r.Uint(), r.Bool(), r.Bool(), r.Bytes()
	if version > 1 {
		c.counters.Repeated, c.counters.Rereads = r.Int(), r.Int()
		c.loss.decode(&r)
		c.repeat.decode(&r)
		c.skippedAt = r.Int()
		c.held.decode(&r)
	}
	return c, r.Err()
}
