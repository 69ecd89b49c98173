package transport

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/wake"
	"github.com/weirstream/weir/internal/wire"
)

const (
	maxQueued     = 8 << 20 // bytes of control frames, and again of data
	maxQueuedBulk = 4 * maxMessage
	frameCost     = 32      // what a queued frame counts for, beyond its body
	batchSize     = 8 << 10 // a write takes frames until it is this large, and TLS delivers it whole

	// A message over twice pieceSize is cut up. Only a window of pieces is in flight, because a socket's buffer
	// would take in seconds of a thin link, and whatever came next would wait behind them.
	pieceSize    = 4 << 10
	minWindow    = 2
	maxWindow    = 512
	queueTarget  = 100 * time.Millisecond // the window shrinks once pieces wait this much longer than they can
	maxTransfers = 4                      // large messages that take turns
)

// outbox orders a session's frames: control first, then pieces of large messages, then data. A full queue refuses.
// Frames wait until one of them is due or they fill a write, and then all leave together.
type outbox struct {
	ready wake.Signal

	mu            sync.Mutex
	control, data queue
	dueAt         Instant // zero while both queues are empty
	finished      bool

	transfers  []transfer
	bulkSize   int
	lastID     uint64
	inFlight   []Instant // when each unacknowledged piece left
	window     int
	leastDelay time.Duration
}

type transfer struct {
	id   uint64
	rest frame
}

type queue struct {
	frames []frame
	size   int
}

func (q *queue) push(f frame) bool {
	if q.size+len(f.body) > maxQueued || len(f.body) > maxFrame {
		return false
	}
	q.frames, q.size = append(q.frames, f), q.size+len(f.body)+frameCost
	return true
}

func (q *queue) fill(batch []byte) []byte {
	for len(q.frames) > 0 && len(batch) < batchSize {
		f := q.frames[0]
		q.frames[0] = frame{}
		q.frames, q.size = q.frames[1:], q.size-len(f.body)-frameCost
		batch = f.appendTo(batch)
	}
	return batch
}

func (o *outbox) push(f frame, due Instant) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	defer o.ready.Fire()
	switch {
	case o.finished:
		return false
	case f.kind == frameData:
		o.dueAt = min(cmp.Or(o.dueAt, due), due)
		return o.data.push(f)
	case len(f.body) <= 2*pieceSize || !f.kind.mayBeCut():
		o.dueAt = min(cmp.Or(o.dueAt, due), due)
		return o.control.push(f)
	case o.bulkSize+len(f.body) > maxQueuedBulk:
		return false
	}
	if len(o.transfers) == 0 && len(o.inFlight) == 0 {
		o.window, o.leastDelay = minWindow, time.Hour
	}
	o.lastID++
	o.transfers, o.bulkSize = append(o.transfers, transfer{o.lastID, f}), o.bulkSize+len(f.body)
	return true
}

func (k frameKind) mayBeCut() bool { return k == frameRequest || k == frameReply || k == frameNotice }

// finish makes f the last frame. Data that would hold it up is dropped.
func (o *outbox) finish(f frame) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.data.size > batchSize {
		o.data = queue{}
	}
	o.data.push(f)
	o.finished, o.dueAt, o.transfers = true, 1, nil
	o.ready.Fire()
}

func (o *outbox) isFinished() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.finished
}

// fill puts the next write in an empty batch, or else says how long until there is one.
func (o *outbox) fill(batch []byte, now Instant) (filled []byte, wait time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	queued, piece := o.control.size+o.data.size, len(o.transfers) > 0 && len(o.inFlight) < o.window
	switch {
	case piece && o.control.size == 0:
		o.inFlight = append(o.inFlight, now)
		return o.nextPiece().appendTo(batch), 0
	case queued == 0:
		o.dueAt = 0
		return batch, wake.Never
	case now < o.dueAt && queued < batchSize && !piece:
		return batch, o.dueAt - now
	}
	// Control arrives only when the whole write has, so it takes little data along.
	batch = o.control.fill(batch)
	if len(batch) == 0 || queued <= pieceSize {
		batch = o.data.fill(batch)
	}
	o.dueAt = now
	if o.control.size+o.data.size == 0 {
		o.dueAt = 0
	}
	return batch, 0
}

func (o *outbox) nextPiece() frame {
	t := o.transfers[0]
	part := t.rest.body[:min(pieceSize, len(t.rest.body))]
	t.rest.body, o.bulkSize = t.rest.body[len(part):], o.bulkSize-len(part)
	o.transfers = slices.Delete(o.transfers, 0, 1)
	if len(t.rest.body) > 0 {
		o.transfers = slices.Insert(o.transfers, min(len(o.transfers), maxTransfers-1), t)
	}
	return newFrame(framePiece, func(w *wire.Writer) {
		w.Uint(t.id)
		w.Byte(byte(t.rest.kind))
		w.Bool(len(t.rest.body) == 0)
		w.Data = append(w.Data, part...)
	})
}

func (o *outbox) acknowledge(now Instant) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.inFlight) == 0 {
		return
	}
	delay := now - o.inFlight[0]
	o.inFlight, o.leastDelay = o.inFlight[1:], min(o.leastDelay, delay)
	if delay < o.leastDelay+queueTarget {
		o.window = min(o.window+1, maxWindow)
	} else {
		o.window = max(o.window-1, minWindow)
	}
	o.ready.Fire()
}

// assembly puts large messages together again. It belongs to the session's reader.
type assembly map[uint64][]byte

// add returns the whole message once its last piece is in, and until then a frame of no kind.
func (a assembly) add(r *wire.Reader) (frame, error) {
	id, kind, last := r.Uint(), frameKind(r.Byte()), r.Bool()
	body, begun := a[id]
	if !kind.mayBeCut() || len(body)+len(r.Data) > maxMessage || !begun && len(a) >= maxTransfers {
		return frame{}, wire.ErrCorrupt
	}
	body = append(body, r.Data...)
	if !last {
		a[id] = body
		return frame{}, nil
	}
	delete(a, id)
	return frame{kind: kind, body: body}, nil
}
