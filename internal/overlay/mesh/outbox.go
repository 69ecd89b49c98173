package mesh

import (
	"slices"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/wire"
)

const (
	maxQueued     = 8 << 20 // bytes of control frames, and again of data
	maxQueuedBulk = 4 * maxMessage
	frameCost     = 32      // what a queued frame counts for, beyond its body
	batchSize     = 8 << 10 // a NATS message takes frames until it is this large, and arrives whole

	// A message over twice pieceSize is cut up. Only a window of pieces is in flight, because a socket's buffer
	// would take in seconds of a thin link, and whatever came next would wait behind them.
	pieceSize    = 4 << 10
	minWindow    = 2
	maxWindow    = 512
	queueTarget  = 100 * time.Millisecond // the window shrinks once pieces wait this much longer than they can
	maxTransfers = 4                      // large messages that take turns
)

// outbox orders a session's frames: control first, then pieces of large messages, then data. A full queue refuses.
type outbox struct {
	ready signal

	mu            sync.Mutex
	control, data queue
	finished      bool

	transfers  []transfer
	bulkSize   int
	lastID     uint64
	inFlight   []instant // when each unacknowledged piece left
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

func (o *outbox) push(f frame) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	defer o.ready.fire()
	switch {
	case o.finished:
		return false
	case f.kind == frameData:
		return o.data.push(f)
	case len(f.body) <= 2*pieceSize || !f.kind.mayBeCut():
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

// finish makes f the last frame, after the control frames that are waiting.
func (o *outbox) finish(f frame) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.control.push(f)
	o.finished, o.data, o.transfers = true, queue{}, nil
	o.ready.fire()
}

func (o *outbox) isFinished() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.finished
}

// fill puts the next frames, if any, in an empty batch. They are of one priority, and a piece goes alone.
func (o *outbox) fill(batch []byte, now instant) (filled []byte, finished bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if batch = o.control.fill(batch); len(batch) > 0 {
		return batch, o.finished
	}
	if len(o.transfers) > 0 && len(o.inFlight) < o.window {
		o.inFlight = append(o.inFlight, now)
		return o.nextPiece().appendTo(batch), false
	}
	return o.data.fill(batch), o.finished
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

func (o *outbox) acknowledge(now instant) {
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
	o.ready.fire()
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
	return frame{kind, body}, nil
}
