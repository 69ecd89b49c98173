package task

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/weirstream/weir/internal/batch"
	"github.com/weirstream/weir/internal/operator"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/internal/store"
)

const (
	// maxCombined is the size at which open partial aggregates are sent on early.
	maxCombined = 32 << 20
	// Old checkpoints are dropped once there are this many, or they keep this many bytes on the disk.
	trimEvery = 64
	trimBytes = 8 << 20
)

// journal makes a source's work durable. One commit holds its frames, the change to its open partial aggregates, its
// counters and its read positions.
type journal struct {
	host    *Host
	query   *Query
	log     *slog.Logger
	trouble *watched[string]
	spool   *spool

	damage   string
	last     checkpoint
	combiner *operator.Combiner
	// base is the last checkpoint that was whole; records and bytes count those after it.
	base           uint64
	records, bytes int
	// stale and staleBytes count the checkpoints that wait to be trimmed. The bytes include the frames between them,
	// since the disk gets a file back only when all in it is gone.
	stale, staleBytes int
}

// recover reads the log, and reports whether it had a checkpoint. It sets damage if the disk has lost part of it.
func (j *journal) recover() (found bool, err error) {
	found, partialsLost, err := j.replayCheckpoints()
	if err != nil {
		return false, err
	}
	j.spool.dropped = j.last.dropped
	lastFrame, torn, err := j.spool.recover(j.last.seq)
	switch {
	case partialsLost || lastFrame != j.last.seq:
		j.damage = "the spool was damaged, and rows in it were lost"
		j.last.counters.Gaps++
		// Its consumer must hear the watermark, and perhaps the end, again.
		j.last.announced, j.last.ended = batch.MinTime, false
	case torn || j.spool.log.Damaged():
		j.damage = "the spool was damaged; reading goes on from its last whole commit"
	}
	return found, err
}

func (j *journal) replayCheckpoints() (found, partialsLost bool, err error) {
	for from := uint64(0); ; found = true {
		entry, more, err := j.spool.log.Next(stateRecord, from)
		if err != nil || !more {
			return found, partialsLost, err
		}
		before := j.last.number
		if j.last, err = decodeCheckpoint(entry.Data); err != nil {
			return false, false, err
		}
		if partialsLost = !j.last.whole && (partialsLost || j.last.number != before+1); j.last.whole {
			j.combiner = j.query.NewCombiner()
		}
		parts, err := j.host.unpackParts(j.last.partials)
		for i := 0; err == nil && i < len(parts); i++ {
			err = j.combiner.Add(parts[i])
		}
		if err != nil {
			return false, false, fmt.Errorf("recover partial aggregates: %w", err)
		}
		j.combiner.Drain(j.last.drained)
		j.account(entry.Seq, len(entry.Data))
		from = entry.Seq + 1
	}
}

func (j *journal) account(seq uint64, size int) {
	j.records, j.bytes = j.records+1, j.bytes+size
	if j.last.whole {
		j.stale, j.staleBytes = j.stale+j.records, j.staleBytes+j.bytes
		j.base, j.records, j.bytes = seq, 0, 0
	}
}

// combine folds partial aggregates into the open ones, records the change in next, and returns what must be sent.
func (j *journal) combine(next *checkpoint, parts []operator.Part) ([]operator.Part, error) {
	var ready, added []operator.Part
	for _, part := range parts {
		if j.host.Alone || j.query.Kind == plan.Stateless || !j.combiner.Takes(part.Port) {
			ready = append(ready, part)
		} else if err := j.combiner.Add(part); err != nil {
			return nil, err
		} else {
			added = append(added, part)
		}
	}
	next.drained = next.watermark
	if int64(j.combiner.Size()) > min(maxCombined, j.spool.quota()/8) {
		next.drained = batch.MaxTime
	}
	ready = append(ready, j.combiner.Drain(next.drained)...)
	// Writing the whole state is worth it once the changes outweigh it.
	next.whole = j.bytes+sizeOf(added) >= j.combiner.Size() || next.drained == batch.MaxTime
	if next.whole {
		added, next.drained = j.combiner.Peek(), batch.MinTime
	}
	next.partials = j.host.packParts(added)
	return ready, nil
}

// stamp numbers frames, and gives the last of them the checkpoint's progress.
func (j *journal) stamp(next *checkpoint, frames []frame, admitted float64, notes []string) {
	for i := range frames {
		f := &frames[i]
		f.previous, f.seq = next.seq, max(next.seq+1, uint64(time.Now().UnixMicro()))
		f.watermark, f.missed, f.admitted, f.counters = next.announced, next.missed, admitted, next.counters
		next.seq = f.seq
	}
	next.announced = j.query.Round(next.watermark)
	last := &frames[len(frames)-1]
	last.watermark, last.notes, last.ended = next.announced, notes, next.ended
}

// commit stores frames and their checkpoint, waiting out a full disk.
func (j *journal) commit(ctx context.Context, next checkpoint, frames []frame) error {
	var records []store.Record
	size := 0
	for i := range frames {
		records = append(records, store.Record{Kind: frameRecord, Data: frames[i].encode()})
		size += len(records[i].Data)
	}
	next.number, next.dropped = j.last.number+1, j.spool.lastDropped()
	state := next.encode()
	records = append(records, store.Record{Kind: stateRecord, Data: state})
	var seq uint64
	err := persist(ctx, j.log, j.trouble, func() (err error) {
		if seq, err = j.spool.append(records); err != nil {
			j.trim() // it may make room
		}
		return err
	})
	if err != nil {
		return err
	}
	j.last = next
	j.account(seq, len(state))
	if len(frames) > 0 {
		j.spool.index(frames, int64(size), seq)
	}
	if j.staleBytes += size; j.stale >= trimEvery || int64(j.staleBytes) > min(trimBytes, j.spool.quota()/16) {
		j.trim()
	}
	return nil
}

func (j *journal) trim() {
	if j.stale == 0 {
		return
	}
	if err := j.spool.log.Trim(stateRecord, j.base); err != nil {
		j.log.Warn("old checkpoints were not dropped", "error", err)
	}
	j.stale, j.staleBytes = 0, 0
}
