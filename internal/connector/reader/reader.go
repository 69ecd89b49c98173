// Package reader turns a node's inputs into chunks of rows, with watermarks and a position to resume from.
//
// An input cuts its bytes into blocks of whole records. Blocks are decoded on any core, and then judged and handed on
// in the order in which they were cut, so the number of cores changes no result. Each file or partition is a partition with
// a watermark of its own.
package reader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/wake"
	"github.com/weirstream/weir/internal/wire"
)

// checkpointVersion 2 adds the delay that rows have shown.
const checkpointVersion = 2

// Start says where a reader begins, and what it need decode.
type Start struct {
	// Checkpoint is nil at first.
	Checkpoint []byte
	// Watermark is the least that the reader's watermarks start at: batch.MinTime, or that of a running query.
	Watermark int64
	// Needed says by column which values are wanted. Nil means all.
	Needed []bool
	// Run, if not nil, is called to do each piece of decoding. It may be called from several goroutines.
	Run func(ctx context.Context, work func()) error
	// Most, if not nil, says about how many rows a step should hold at most, or 0 for no limit.
	Most func() int
	// Skipped, if not nil, is called by Open if start = 'latest' has passed over rows, or may have.
	Skipped func()
	// Awaited, if not nil, returns the next watermark that matters to the caller, or batch.MaxTime if each row does. The
	// reader need not hurry to an earlier one. Only Next calls it, and the caller ends Next's context if it falls.
	Awaited func() int64
	// Leaving, if not nil, reports whether the node is being retired. The caller ends Next's context when that begins.
	Leaving func() bool
}

// ErrLeft ends an endless input on a node that is being retired.
var ErrLeft = errors.New("the node is being retired")

// Kept is an input whose rows are on this node, so that they would go with it.
type Kept interface {
	// Exhausted reports whether it has cut all that it had when it was first asked.
	Exhausted(now time.Time) bool
}

// Step is some progress: rows, a later watermark, or news. It is valid until the next call of [Reader.Next].
type Step struct {
	// Chunk.Rows is never nil.
	Chunk batch.Chunk
	// Watermark is the least of all partitions, after the chunk. It is batch.MaxTime in the last step of finite input.
	Watermark int64
	// Bytes is the size of the raw input.
	Bytes int64
	// Text, if not nil, returns it.
	Text func() []byte
	// Lost counts rows that are gone unread, and Repeated those that may be read twice. -1 is an unknown number.
	Lost, Repeated int64
	// Warnings count against the query's health, and Hints do not.
	Warnings, Hints []string
	// CaughtUp says that nothing more is ready now.
	CaughtUp bool
}

// Input is what a connector gives a reader. Only that calls it, one call at a time.
type Input interface {
	// Read fills b with at most about `most` records, and reports false if none is ready. It does not wait. After the
	// last record of finite input it returns io.EOF.
	Read(b *Block, most int, now time.Time) (bool, error)
	// Ready reports whether read is known to have more.
	Ready() bool
	// Due is when read should be called again even if nothing wakes the reader.
	Due(now time.Time) time.Time
	// Least is the least watermark of the partitions that can still have rows. It reports false if there is none.
	Least() (int64, bool)
	// Condition leaves State empty unless there is a fault.
	Condition() Condition
	// Save and committed write and read the position of the blocks handed on so far.
	Save(w *wire.Writer)
	Committed(r *wire.Reader)
	Close()
}

// Base is what a reader lends to its input.
type Base struct {
	*Settings
	Clock Clock
	host  *connector.Host
	// Needed says which of the decoded columns are wanted. Nil means all.
	Needed []bool
	// Wake has room for one signal, which any goroutine may send.
	Wake            wake.Signal
	Lost, repeated  int64
	warnings, hints []string
	// Member is nil unless blocks may be shared with other readers.
	Member *Member
	// Skipped is set by an input that begins after some of its rows.
	Skipped bool

	// busy is held by whoever uses the input.
	busy sync.Mutex
	// waiting says that the caller is in Next, and wakes for what the input signals.
	waiting, closed bool
}

// WhileAway calls do, which may use the input, unless the reader's caller is using it. Any goroutine may call it.
func (s *Base) WhileAway(do func()) {
	if !s.busy.TryLock() {
		return
	}
	defer s.busy.Unlock()
	if !s.closed && !s.waiting {
		do()
	}
}

// Warn adds a warning to the next step.
func (s *Base) Warn(format string, args ...any) {
	const most = 100
	if len(s.warnings) < most {
		s.warnings = append(s.warnings, fmt.Sprintf(format, args...))
	}
}

// Lose counts lost rows; -1 stands for an unknown number.
func (s *Base) Lose(rows int64) { s.Lost = addCounts(s.Lost, rows) }

// Repeat likewise counts rows that may be read twice.
func (s *Base) Repeat(rows int64) { s.repeated = addCounts(s.repeated, rows) }

func addCounts(a, b int64) int64 {
	if a < 0 || b < 0 {
		return -1
	}
	return a + b
}

// Reader reads one source for one query. Condition and Committed may be called from any goroutine, and the other
// methods from one at a time.
type Reader struct {
	Base
	Input   Input
	queue   *queue
	pace    pace
	most    func() int
	awaited func() int64
	leaving func() bool
	columns columnWatch
	empty   *batch.Batch
	// end is io.EOF or a fault, once the input has returned it. The queue is handed on first.
	end      error
	finished bool
	// behind says that the last step promised more, so the caller is owed one that has caught up.
	behind bool
	// rows and bytes so far give the size of a row.
	rows, bytes int64
	lastRow     time.Time
	shown       atomic.Pointer[snapshot]
}

// Next waits until there are rows, the watermark moves, or there is news. After the last step it returns io.EOF. If
// ctx ends, nothing is lost, and Next may be called again. Passing faults of an endless source are retried inside.
func (r *Reader) Next(ctx context.Context) (Step, error) {
	r.busy.Lock()
	defer r.busy.Unlock()
	for !r.finished {
		if err := ctx.Err(); err != nil {
			return Step{}, err
		}
		now := time.Now()
		left := r.hasLeft(now)
		if !left {
			r.fill(now)
		}
		b, err := r.queue.take(ctx)
		if err != nil {
			return Step{}, err
		}
		if b != nil {
			trickles := now.Sub(r.lastRow) < 2*longestRest
			step := r.step(r.accept(b), b.rawSize())
			if step.Text = b.rawText; trickles && step.CaughtUp {
				r.gather(now)
			}
			return step, nil
		}
		if r.end != nil && !errors.Is(r.end, io.EOF) {
			return Step{}, r.end
		}
		r.finished = r.end != nil
		r.columns.review(&r.Base, now, r.finished)
		if r.finished || r.Lost != 0 || r.repeated != 0 || len(r.warnings)+len(r.hints) > 0 || r.least() > r.Clock.watermark || r.behind {
			return r.step(batch.Chunk{Rows: r.empty}, 0), nil
		}
		if left || r.hasLeft(now) {
			return Step{}, ErrLeft
		}
		r.show()
		r.wait(ctx, now)
	}
	return Step{}, io.EOF
}

// hasLeft reports whether a node that is being retired has read enough. Finite input is read to its end.
func (r *Reader) hasLeft(now time.Time) bool {
	if !r.Endless || r.leaving == nil || !r.leaving() {
		return false
	}
	kept, here := r.Input.(Kept)
	return !here || kept.Exhausted(now)
}

// gather lets rows gather while they cannot bring the watermark that the caller awaits, if their times keep to the clock.
// A wake costs as much as hundreds of rows.
func (r *Reader) gather(now time.Time) {
	if r.awaited == nil || !r.Endless || r.Rate > 0 || r.Clock.watermark == batch.MinTime {
		return
	}
	if awaited := r.awaited(); awaited != batch.MaxTime {
		r.pace.gather(now, time.Unix(0, awaited).Sub(time.Unix(0, r.Clock.watermark)))
	}
}

// fill reads as far ahead as the queue has room.
func (r *Reader) fill(now time.Time) {
	for r.end == nil && r.queue.hasRoom() {
		most := r.pace.credit(now)
		if most == 0 {
			return
		}
		if r.most != nil {
			most = min(most, cmp.Or(r.most(), most))
		}
		b := r.queue.spare()
		var ok bool
		if ok, r.end = r.Input.Read(b, most, now); ok {
			b.cutAt = now
			r.queue.push(b)
		} else {
			r.pace.forfeit()
		}
		if !ok || !r.Input.Ready() {
			return
		}
	}
}

// accept moves the position past a decoded block, and judges its rows.
func (r *Reader) accept(b *Block) batch.Chunk {
	now := time.Now()
	chunk := b.finish()
	count := int64(chunk.Rows.Len + len(chunk.Rejects))
	r.rows, r.bytes, r.lastRow = r.rows+count, r.bytes+int64(len(b.Data)), now
	r.pace.spend(count, now)
	r.pace.bytes.Add(now, float64(len(b.Data)))
	if b.Generate == nil {
		r.columns.note(b.seen(), chunk.Rows.Len, now)
	}
	r.columns.review(&r.Base, now, false)
	r.columns.report(&r.Base, b, now)
	r.Clock.judge(b, &chunk, now)
	r.keepRange(b.Partition, &chunk)
	return chunk
}

func (r *Reader) least() int64 {
	if r.finished {
		return batch.MaxTime
	}
	least, ok := r.Input.Least()
	if !ok && r.Endless {
		least = r.Clock.Front.Watermark
	} else if !ok {
		least = batch.MinTime
	}
	return max(least, r.Clock.watermark)
}

func (r *Reader) step(chunk batch.Chunk, bytes int64) Step {
	r.Clock.watermark = r.least()
	step := Step{
		Chunk: chunk, Watermark: r.Clock.watermark, Bytes: bytes, Lost: r.Lost, Repeated: r.repeated, Warnings: r.warnings, Hints: r.hints,
		CaughtUp: r.finished || r.queue.isEmpty() && (!r.Input.Ready() || r.pace.credit(time.Now()) == 0),
	}
	r.Lost, r.repeated, r.warnings, r.hints, r.behind = 0, 0, nil, nil, !step.CaughtUp && chunk.Rows != r.empty
	r.show()
	return step
}

func (r *Reader) wait(ctx context.Context, now time.Time) {
	if r.awaited != nil {
		r.Clock.awaited = r.awaited()
	}
	signal, until := r.Wake, r.Input.Due(now)
	if r.Endless {
		until = r.columns.dueBy(until)
	}
	// Asking for credit starts the pace's clock, which must stand still while there is no input.
	if now.Before(r.pace.rest) || !r.pace.origin.IsZero() && r.pace.credit(now) == 0 {
		signal, until = nil, r.pace.next()
	}
	if !r.Input.Ready() {
		r.queue.release()
	}
	r.waiting = signal != nil
	r.busy.Unlock()
	wake.Wait(ctx, signal, time.Until(until))
	r.busy.Lock()
	r.waiting = false
}

// Checkpoint returns the position and the watermarks as of the last step, or of the opening.
func (r *Reader) Checkpoint() []byte {
	r.busy.Lock()
	defer r.busy.Unlock()
	var position wire.Writer
	r.Input.Save(&position)
	w := wire.Writer{Data: []byte{checkpointVersion}}
	w.Text(r.Connector)
	w.Bytes(position.Data)
	r.Clock.save(&w)
	r.pace.save(&w)
	r.Clock.saveDelay(&w)
	return w.Data
}

// openCheckpoint returns the input's part of a checkpoint, and what follows it.
func (r *Reader) openCheckpoint(checkpoint []byte) (position, rest *wire.Reader, err error) {
	rest = &wire.Reader{Data: checkpoint}
	if version := rest.Byte(); version < 1 || version > checkpointVersion {
		return nil, nil, fmt.Errorf("the stored position has version %d, and this program reads up to version %d", version, checkpointVersion)
	}
	if connector := rest.Text(); connector != r.Connector && rest.Err() == nil {
		return nil, nil, errOtherConnector
	}
	return &wire.Reader{Data: rest.Bytes()}, rest, nil
}

var errOtherConnector = errors.New("the stored position is of another connector")

// Committed says that a checkpoint is durable, so what came before it is not needed again.
func (r *Reader) Committed(checkpoint []byte) {
	if position, _, err := r.openCheckpoint(checkpoint); err == nil {
		r.Input.Committed(position)
	}
}

// Close ends the reader. What it has not committed can be read again.
func (r *Reader) Close() error {
	r.busy.Lock()
	defer r.busy.Unlock()
	r.close()
	return nil
}

func (r *Reader) close() {
	if !r.closed {
		r.closed = true
		r.queue.close()
		r.Input.Close()
		if r.Member != nil {
			r.Member.leave()
		}
	}
}
