package source

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/protocol/release"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/task"
)

const (
	// Old checkpoints are dropped once there are this many, or they keep this many bytes on the disk.
	trimEvery = 64
	trimBytes = 8 << 20
	// smallCheckpoint holds the positions in a few files.
	smallCheckpoint = 4 << 10
)

// journal makes a source's work durable. One commit holds its frames, the change to its open partial aggregates, its
// counters and its read positions.
type journal struct {
	host    *task.Host
	query   *task.Query
	log     *slog.Logger
	trouble *task.Watched[string]
	spool   *spool

	damage   string
	last     protocol.Checkpoint
	combiner *operator.Combiner
	// base is the last checkpoint that was whole; records and bytes count those after it.
	base           uint64
	records, bytes int
	// owesWhole is set if the last checkpoint is only in its bundle, which will be dropped, so the next cannot build on it.
	// Nor may a bundle without a checkpoint follow it, since recovery looks only in the last.
	owesWhole bool
	// stale and staleBytes count the checkpoints that wait to be trimmed. The bytes include the frames between them,
	// since the disk gets a file back only when all in it is gone.
	stale, staleBytes int
}

// recover reads the log, and reports whether it had a checkpoint. It sets damage if the disk has lost part of it.
func (j *journal) recover(id string) (found bool, err error) {
	found, partialsLost, err := j.replayCheckpoints()
	if err != nil {
		return false, err
	}
	damaged := j.spool.log.Damaged()
	lastFrame, torn, err := j.spool.recover(id, &j.last, damaged)
	switch {
	case partialsLost || lastFrame != j.last.Seq:
		j.damage = "the spool was damaged, and rows in it were lost"
		j.last.Counters.Gaps++
		j.last.Loss = protocol.Incident{At: time.Now().UTC(), Text: j.damage}
		// Its consumer must hear the watermark, and perhaps the end, again.
		j.last.Announced, j.last.Ended = batch.MinTime, false
	case torn || damaged:
		j.damage = "the spool was damaged; reading goes on from its last whole commit"
	}
	return found, err
}

func (j *journal) replayCheckpoints() (found, partialsLost bool, err error) {
	replay := func(c protocol.Checkpoint) error {
		found, partialsLost = true, !c.Whole && (partialsLost || c.Number != j.last.Number+1)
		return j.apply(c)
	}
	for from := uint64(0); ; {
		entry, more, err := j.spool.log.Next(protocol.StateRecord, from)
		if err != nil {
			return false, false, err
		} else if !more {
			break
		}
		c, err := protocol.DecodeCheckpoint(entry.Data)
		if err == nil {
			err = replay(c)
		}
		if err != nil {
			return false, false, err
		}
		j.account(entry.Seq, len(entry.Data))
		from = entry.Seq + 1
	}
	carried, err := j.lastCarried()
	if j.owesWhole = err == nil && carried.Number > j.last.Number; j.owesWhole {
		err = replay(carried)
	}
	return found, partialsLost, err
}

// lastCarried returns the checkpoint in the last bundle. Its number is 0 if there is none.
func (j *journal) lastCarried() (protocol.Checkpoint, error) {
	entry, found, err := j.spool.log.Last(protocol.BundleRecord)
	if err != nil || !found {
		return protocol.Checkpoint{}, err
	}
	b, err := protocol.DecodeBundle(entry.Data)
	if err != nil || len(b.Checkpoint) == 0 {
		return protocol.Checkpoint{}, err
	}
	return protocol.DecodeCheckpoint(b.Checkpoint)
}

func (j *journal) apply(c protocol.Checkpoint) error {
	if j.last = c; c.Whole {
		j.combiner = j.query.NewCombiner()
	}
	parts, err := j.host.UnpackParts(c.Partials)
	for i := 0; err == nil && i < len(parts); i++ {
		err = j.combiner.Add(parts[i])
	}
	if err != nil {
		return fmt.Errorf("recover partial aggregates: %w", err)
	}
	j.combiner.Drain(c.Drained)
	return nil
}

func (j *journal) account(seq uint64, size int) {
	j.records, j.bytes = j.records+1, j.bytes+size
	if j.last.Whole {
		j.stale, j.staleBytes = j.stale+j.records, j.staleBytes+j.bytes
		j.base, j.records, j.bytes = seq, 0, 0
	}
}

// combine folds partial aggregates into the open ones, unless they are to go directly. It records the change in next,
// and returns what must be sent.
func (j *journal) combine(next *protocol.Checkpoint, parts []operator.Part, directly bool) ([]operator.Part, error) {
	var ready, added []operator.Part
	for _, part := range parts {
		if directly || j.query.Kind == plan.Stateless || !j.combiner.Takes(part.Port) {
			ready = append(ready, part)
		} else if err := j.combiner.Add(part); err != nil {
			return nil, err
		} else {
			added = append(added, part)
		}
	}
	next.Drained = next.Watermark
	if int64(j.combiner.Size()) > min(release.MaxCombined, j.spool.quota()/8) {
		next.Drained = batch.MaxTime
	}
	ready = append(ready, j.combiner.Drain(next.Drained)...)
	// Writing the whole state is worth it once the changes outweigh it.
	next.Whole = j.owesWhole || j.bytes+task.SizeOf(added) >= j.combiner.Size() || next.Drained == batch.MaxTime
	if next.Whole {
		added, next.Drained = j.combiner.Peek(), batch.MinTime
	}
	next.Partials = j.host.PackParts(added)
	return ready, nil
}

// commit stores frames and their checkpoint, waiting out a full disk.
func (j *journal) commit(ctx context.Context, next protocol.Checkpoint, frames []protocol.Frame) error {
	next.Number, next.Dropped = j.last.Number+1, j.spool.state().dropped
	state := store.Record{Kind: protocol.StateRecord, Data: next.Encode()}
	records := []store.Record{state}
	var packed store.Record
	if len(frames) > 0 && (j.owesWhole || j.worthCarrying(state.Data, frames)) {
		// The bundle alone is the commit, so no atomic batch is needed.
		packed = store.Record{Kind: protocol.BundleRecord, Data: protocol.EncodeBundle(state.Data, frames)}
		if _, err := j.store(ctx, packed); err != nil {
			return err
		}
	} else if len(frames) > 0 {
		packed = store.Record{Kind: protocol.BundleRecord, Data: protocol.EncodeBundle(nil, frames)}
		records = []store.Record{packed, state}
	}
	seq, err := j.store(ctx, records...)
	if err != nil {
		return err
	}
	j.last, j.owesWhole = next, false
	j.account(seq, len(state.Data))
	if len(frames) > 0 {
		b, err := protocol.DecodeBundle(packed.Data)
		if err != nil {
			return err
		}
		j.spool.add(b, int64(len(packed.Data)), seq)
	}
	if j.staleBytes += len(packed.Data); j.stale >= trimEvery || int64(j.staleBytes) > min(trimBytes, j.spool.quota()/16) {
		j.trim()
	}
	return nil
}

// worthCarrying reports whether a copy of the checkpoint would cost the spool little: it is small beside the frames, or
// it is small and they are likely to go soon.
func (j *journal) worthCarrying(state []byte, frames []protocol.Frame) bool {
	size := 0
	for i := range frames {
		size += len(frames[i].Body)
	}
	return len(state) <= size/8 || len(state) <= smallCheckpoint && j.spool.state().unsent.Bytes == 0
}

func (j *journal) store(ctx context.Context, records ...store.Record) (seq uint64, err error) {
	err = task.Persist(ctx, j.log, j.trouble, func() (err error) {
		if seq, err = j.spool.append(records...); err != nil {
			j.trim() // it may make room
		}
		return err
	})
	return seq, err
}

func (j *journal) trim() {
	if j.stale == 0 {
		return
	}
	if err := j.spool.log.Trim(protocol.StateRecord, j.base); err != nil {
		j.log.Warn("old checkpoints were not dropped", "error", err)
	}
	j.stale, j.staleBytes = 0, 0
	j.spool.measure()
}
