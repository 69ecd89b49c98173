package source

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/protocol/release"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/task"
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
	// base is the last checkpoint that was whole, of baseBytes, and bytes counts those after it.
	base             uint64
	baseBytes, bytes int
	// owesWhole is set if the last checkpoint is only in a bundle, which will be dropped, so the next cannot build on it.
	owesWhole bool
}

// recover reads the log, and reports whether it had a checkpoint. It sets damage if the disk has lost part of it.
func (j *journal) recover(id string) (found bool, err error) {
	found, partialsLost, err := j.replayCheckpoints()
	if err != nil {
		return false, err
	}
	damaged := j.spool.log.Damaged()
	lastFrame, torn, err := j.spool.recover(id, &j.last)
	// A consumer that is rebuilt could not tell that frames are missing before its first.
	frontLost := damaged && j.spool.state().dropped > j.last.Dropped
	switch {
	case partialsLost || frontLost || lastFrame != j.last.Seq:
		j.damage = "the spool was damaged, and rows in it were lost"
		j.last.Counters.Gaps++
		j.last.Loss = protocol.Incident{At: time.Now().UTC(), Text: j.damage}
		// Its consumer must hear the watermark, and perhaps the end, again.
		j.last.Announced, j.last.Ended, j.last.Left = batch.MinTime, false, false
	case !found && damaged:
		j.damage = "the spool was damaged and has no checkpoint, so reading starts afresh, and rows may be missing or repeated"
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
	err = j.spool.log.Each(protocol.StateRecord, 0, func(entry store.Entry) error {
		c, err := protocol.DecodeCheckpoint(entry.Data)
		if err == nil {
			err = replay(c)
		}
		j.account(entry.Seq, len(entry.Data))
		return err
	})
	if err != nil {
		return false, false, err
	}
	carried, err := j.lastCarried()
	if j.owesWhole = err == nil && carried.Number > j.last.Number; j.owesWhole {
		err = replay(carried)
	}
	return found, partialsLost, err
}

// lastCarried returns the checkpoint in the last bundle, where format 1 kept a copy. Its number is 0 if there is none.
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
	j.bytes += size
	if j.last.Whole {
		j.base, j.baseBytes, j.bytes = seq, size, 0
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
	if next.Left || int64(j.combiner.Size()) > min(release.MaxCombined, j.spool.quota()/8) {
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
	state := next.Encode()
	records := []store.Record{{Kind: protocol.StateRecord, Data: state}}
	if len(frames) > 0 {
		records = slices.Insert(records, 0, store.Record{Kind: protocol.BundleRecord, Data: protocol.EncodeBundle(frames)})
	}
	var seq uint64
	err := task.Persist(ctx, j.log, j.trouble, func() (err error) {
		seq, err = j.spool.append(records...)
		return err
	})
	if err != nil {
		return err
	}
	if next.Whole {
		j.trim(seq)
	}
	j.last, j.owesWhole = next, false
	j.account(seq, len(state))
	if len(frames) == 0 {
		return nil
	}
	b, err := protocol.DecodeBundle(records[0].Data)
	if err == nil {
		j.spool.add(b, int64(len(records[0].Data)), seq)
	}
	return err
}

// trim drops the checkpoints before a whole one. The latest of them stay if they are small, in case the disk loses it.
func (j *journal) trim(whole uint64) {
	if int64(j.baseBytes+j.bytes) <= j.spool.quota()/16 {
		whole = j.base
	}
	if err := j.spool.log.Trim(protocol.StateRecord, whole); err != nil {
		j.log.Warn("old checkpoints were not dropped", "error", err)
	}
	j.spool.measure()
}
