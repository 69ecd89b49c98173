package reader

import (
	"cmp"
	"context"
	"encoding/binary"
	"runtime"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/engine/xslices"
)

const (
	// BlockSize keeps a block and its columns in a core's own cache.
	BlockSize = 256 << 10
	// maxAhead is the most blocks that one reader decodes at once.
	maxAhead = 16
)

// Block is a run of whole records from one partition. Its memory is used again and again.
type Block struct {
	Work
	buffer []byte
	// buffers lends the buffer, unless it is nil.
	buffers *Buffers
	decoder *format.Decoder
	decoded batch.Chunk
	// deriver is nil if the source has only decoded columns.
	deriver *deriver
	// lines counts the lines decoded, which are numbered from 0 until the block is handed on.
	lines      int64
	outcome    format.Outcome
	watermarks []int64
	// done is nil unless another goroutine decodes the block.
	done chan error
}

// Work is what an input puts in a block.
type Work struct {
	Partition *Partition
	Origin    string
	// Topic is that of all its messages, if they have none of their own.
	Topic string
	Data  []byte
	// layout is that of data's file. Without one, data is the messages.
	layout   *format.Layout
	Messages []message
	// current points to the layout of its file as of the blocks handed on.
	current **format.Layout
	readAt  time.Time
	// cutAt is when its rows were received, unless they were stored before, each at its message's time.
	cutAt  time.Time
	stored bool
	// rows is its rows once it is decoded. If some have since been rejected, kept has the places that the others had.
	rows *batch.Batch
	kept []int32
	// shared, if not nil, is the same block as other readers have it.
	shared *sharedBlock
	// Generate, if not nil, makes the rows in place of any data.
	Generate func(rows *batch.Batch)
	// skipped says that data is a part of a line that is too long, and tooLong that it is the first part.
	skipped, tooLong bool
	// last says that its file ends with data.
	last bool
	// Advance moves the input's position past the block, and returns the number of its first line.
	Advance   func(lines int64) int64
	firstLine int64
}

// message is one piece of a block that came by itself.
type message struct {
	end int
	// at is when it arrived, which completes a time that has no year.
	at time.Time
	// Topic is empty unless a partition has many.
	Topic  string
	Key    []byte
	sender *connector.Sender
	// rows counts the block's rows up to the end of this message, once it is decoded.
	rows int
}

// Buffers lends memory to a node's readers, so that those which wait hold none. The zero value is ready for use.
type Buffers struct{ pool sync.Pool }

// resize returns the block's buffer with a length. What it held is lost.
func (b *Block) resize(n int) []byte {
	if cap(b.buffer) < n && b.buffers != nil {
		if lent, ok := b.buffers.pool.Get().(*[]byte); ok {
			b.buffer = *lent
		}
	}
	b.buffer = slices.Grow(b.buffer[:0], max(n, connector.TailSize+BlockSize))[:n]
	return b.buffer
}

// release gives the buffer back.
func (b *Block) release() {
	if size := cap(b.buffer); size > BlockSize && size <= 4*BlockSize {
		b.buffers.pool.Put(new(b.buffer))
	}
	b.buffer = nil
}

// AddMessage appends a message to a block that has no layout. The caller may fill in the result, until it adds another.
func (b *Block) AddMessage(data []byte, at time.Time) *message {
	b.buffer = append(b.buffer[:len(b.Data)], data...)
	b.Data = b.buffer
	b.Messages = append(b.Messages, message{end: len(b.Data), at: at})
	return &b.Messages[len(b.Messages)-1]
}

func (b *Block) decode() {
	format.Reset(&b.decoded)
	b.lines, b.outcome = 0, format.Outcome{}
	switch {
	case b.shared != nil:
		b.shared.decodeOnce()
		// Each reader numbers the lines for itself.
		b.lines, b.outcome = b.shared.lines, b.shared.outcome
		b.decoded.Lines = append(b.decoded.Lines, b.shared.decoded.Lines...)
		b.decoded.Rejects = append(b.decoded.Rejects, b.shared.decoded.Rejects...)
	case b.Generate != nil:
		b.Generate(b.decoded.Rows)
	case b.skipped:
		if b.lines = b.layout.Lines(b.Data); b.tooLong {
			b.decoded.Rejects = append(b.decoded.Rejects, format.TooLong(0, b.Data))
		}
	default:
		b.lines = b.decodeInto(&b.decoded)
		b.outcome = b.decoder.Outcome()
	}
	if b.rows, b.kept = b.decoded.Rows, nil; b.shared != nil {
		b.rows = b.shared.decoded.Rows
	}
	if b.deriver != nil {
		b.deriver.derive(b)
	}
}

func (b *Block) decodeInto(out *batch.Chunk) (lines int64) {
	if layout := b.layout; layout != nil {
		if b.last {
			layout = layout.AtEnd(b.Data)
		}
		return b.decoder.Decode(out, layout, b.Data, 0, b.readAt)
	}
	start := 0
	for i := range b.Messages {
		m, rejected := &b.Messages[i], len(out.Rejects)
		b.decoder.DecodeMessage(out, b.Data[start:m.end], m.at)
		for j := rejected; j < len(out.Rejects); j++ {
			out.Rejects[j].Origin = m.Topic
		}
		start, m.rows = m.end, out.Rows.Len
	}
	return 0
}

// rawSize is what shipping the block as it came would take. Generated rows count as their columns.
func (b *Block) rawSize() int64 {
	if b.Generate != nil {
		return int64(b.decoded.Rows.Size())
	}
	return int64(len(b.Data))
}

func (b *Block) rawText() []byte {
	if b.Generate == nil {
		return b.Data
	}
	var text []byte
	for _, column := range b.decoded.Rows.Columns {
		text, _ = binary.Append(text, binary.LittleEndian, column.Ints)
		text, _ = binary.Append(text, binary.LittleEndian, column.Floats)
		text = append(text, column.Bytes...)
	}
	return text
}

func (b *Block) seen() []bool {
	if b.shared != nil {
		return b.shared.seen
	}
	return b.decoder.Seen()
}

// finish moves the position past the block, and returns its rows.
func (b *Block) finish() batch.Chunk {
	if b.current != nil && *b.current != nil {
		// It was decoded ahead, and a block before it has since brought another header.
		if b.layout != *b.current {
			b.layout, b.shared = *b.current, nil
			b.decode()
		}
		*b.current = cmp.Or(b.outcome.Layout, b.layout)
	}
	chunk := b.decoded
	chunk.Origin, chunk.Rows = b.Origin, b.rows
	b.Partition.Pending--
	if b.firstLine = b.Advance(b.lines); b.layout == nil {
		return chunk
	}
	for i := range chunk.Lines {
		chunk.Lines[i] += b.firstLine
	}
	for i := range chunk.Rejects {
		chunk.Rejects[i].Line += b.firstLine
	}
	return chunk
}

// reject turns the bad ones among a chunk's rows into rejects. Rows keep no text, so it decodes the block again.
func (b *Block) reject(chunk *batch.Chunk, bad func(row int) bool, reason func(row int) string) {
	texts := b.decoder.Texts(func() { b.decodeInto(&batch.Chunk{}) })
	if b.kept == nil {
		b.kept = keys.Sequence[int32](chunk.Rows.Len)
	}
	var good []int32
	rejects := slices.Clone(chunk.Rejects)
	for row, place := range b.kept {
		if !bad(row) {
			good = append(good, int32(row))
			continue
		}
		reject := batch.Reject{Reason: reason(row)}
		if int(place) < len(texts) { // a generated row has none
			reject.Text = texts[place]
		}
		if i := sort.Search(len(b.Messages), func(i int) bool { return b.Messages[i].rows > int(place) }); i < len(b.Messages) {
			reject.Origin = b.Messages[i].Topic
		}
		if len(chunk.Lines) > 0 {
			reject.Line = chunk.Lines[row]
		}
		rejects = append(rejects, reject)
	}
	slices.SortStableFunc(rejects, func(a, b batch.Reject) int { return cmp.Compare(a.Line, b.Line) })
	if chunk.Rows, chunk.Rejects, b.kept = chunk.Rows.Take(good), rejects, xslices.Gather(b.kept, good); len(chunk.Lines) > 0 {
		chunk.Lines = xslices.Gather(chunk.Lines, good)
	}
}

// queue decodes blocks, and hands them on in order. With one core, or one block, it starts no goroutine.
type queue struct {
	newBlock func() *Block
	run      func(ctx context.Context, work func()) error
	deriver  *deriver
	depth    int
	waiting  []*Block
	// undecoded has the waiting blocks that no worker has begun.
	undecoded chan *Block
	free      []*Block
	// idle has the blocks of a reader that waits, until the collector takes them.
	idle sync.Pool
	lent *Block // the caller's until it next asks for a block

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
}

func newQueue(s *Settings, needed []bool, buffers *Buffers, run func(context.Context, func()) error) *queue {
	q := &queue{run: run, depth: 1, undecoded: make(chan *Block, maxAhead)}
	if cores := runtime.GOMAXPROCS(0); cores > 1 && s.Rate == 0 {
		q.depth = min(4*cores, maxAhead)
	}
	if run == nil {
		q.run = func(_ context.Context, work func()) error { work(); return nil }
	}
	q.newBlock = func() *Block {
		return &Block{buffers: buffers, deriver: q.deriver, decoder: s.Format.NewDecoder(s.Columns, needed), decoded: batch.Chunk{Rows: batch.New(s.Columns)}}
	}
	q.ctx, q.cancel = context.WithCancel(context.Background())
	return q
}

func (q *queue) deriving(d *deriver) *queue {
	q.deriver = d
	return q
}

func (q *queue) isEmpty() bool { return len(q.waiting) == 0 }
func (q *queue) hasRoom() bool { return len(q.waiting) < q.depth }

// spare returns an empty block, which stays spare until it is pushed.
func (q *queue) spare() *Block {
	q.takeBack()
	if len(q.free) == 0 {
		b, _ := q.idle.Get().(*Block)
		if b == nil {
			b = q.newBlock()
		}
		q.free = append(q.free, b)
	}
	b := q.free[len(q.free)-1]
	b.Work = Work{Messages: b.Messages[:0]}
	return b
}

func (q *queue) takeBack() {
	// One that has grown for a very long line is let go.
	if q.lent != nil && cap(q.lent.buffer) <= 4*BlockSize {
		q.lent.Data, q.lent.shared, q.lent.rows = nil, nil, nil
		q.free = append(q.free, q.lent)
	}
	q.lent = nil
}

// release lets go of the memory of a reader that has nothing to read.
func (q *queue) release() {
	q.takeBack()
	for _, b := range q.free {
		b.release()
		b.Work = Work{Messages: b.Messages[:0]}
		q.idle.Put(b)
	}
	q.free = slices.Delete(q.free, 0, len(q.free))
}

func (q *queue) push(b *Block) {
	b.Partition.Pending++
	q.free = slices.Delete(q.free, len(q.free)-1, len(q.free))
	if q.waiting = append(q.waiting, b); len(q.waiting) == 1 {
		return
	}
	for _, b := range q.waiting {
		if b.done == nil {
			b.done = make(chan error, 1)
			q.undecoded <- b
			q.workers.Go(q.decodeOldest)
		}
	}
}

// decodeOldest keeps to the order in which blocks are wanted. The runtime starts the newest goroutine first.
func (q *queue) decodeOldest() {
	b := <-q.undecoded
	b.done <- q.run(q.ctx, b.decode)
}

// take returns the oldest block, decoded, or nil if there is none.
func (q *queue) take(ctx context.Context) (*Block, error) {
	q.takeBack()
	if q.isEmpty() {
		return nil, nil
	}
	b := q.waiting[0]
	var err error
	if b.done == nil {
		err = q.run(ctx, b.decode)
	} else {
		select {
		case err = <-b.done:
			b.done = nil
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if err != nil {
		return nil, err
	}
	q.waiting, q.lent = slices.Delete(q.waiting, 0, 1), b
	return b, nil
}

func (q *queue) close() {
	q.cancel()
	q.workers.Wait()
}
