package reader

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/wake"
)

// groupBytes is about the most that one commit takes from several senders.
const groupBytes = 4 << 20

// put is an envelope on its way to the disk.
type put struct {
	connector.Envelope
	size int64
	done bool
	err  error
}

func (in *inbox) Put(ctx context.Context, envelope connector.Envelope) error {
	const overhead = 400 // the record's own, and the store's
	p := &put{Envelope: envelope, size: int64(overhead + len(envelope.State))}
	for _, m := range envelope.Messages {
		p.size += int64(len(m)) + 4
	}
	for _, topic := range envelope.Topics {
		p.size += int64(len(topic)) + 3
	}
	for _, sender := range envelope.Senders {
		p.size += int64(len(sender.Peer)+len(sender.Path)) + 6
	}
	err := in.enqueue(ctx, p)
	if err == nil {
		// Whoever gets the lock commits for all who have queued meanwhile.
		in.writing.Lock()
		for !p.done {
			in.commit()
		}
		in.writing.Unlock()
		err = p.err
	}
	if err != nil {
		in.change(func() {
			if in.upsets++; in.lossy {
				in.dropped += p.Dropped + int64(len(p.Messages))
			}
		})
	}
	return err
}

// enqueue waits for room.
func (in *inbox) enqueue(ctx context.Context, p *put) error {
	for {
		in.mu.Lock()
		// An envelope larger than the limit goes in when nothing else is held.
		drained := in.reserved == 0 && in.trimmed >= in.lastSeq && (in.lastSeq == 0 || in.evicts() || in.needed() > in.lastSeq)
		fits, room := drained || in.log.Size()+in.reserved+p.size <= in.limit, in.room.Next()
		if fits {
			in.queue, in.reserved = append(in.queue, p), in.reserved+p.size
		}
		in.mu.Unlock()
		if fits {
			return nil
		}
		if freed, err := in.makeRoom(p.size); err != nil {
			return err
		} else if !freed && !in.awaitRoom(ctx, room) {
			return connector.ErrFull
		}
	}
}

func (in *inbox) awaitRoom(ctx context.Context, room <-chan struct{}) bool {
	count := func(n int) {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.blocked, in.upsets = in.blocked+n, in.upsets+1
		in.wakeReaders()
	}
	count(1)
	defer count(-1)
	return wake.Wait(ctx, room, wake.Never)
}

func (in *inbox) evicts() bool { return in.dropsOldest || len(in.cursors) == 0 }

// needed is the least Seq that a cursor may still ask for. With no cursor, all is kept for the first to come.
func (in *inbox) needed() uint64 {
	if len(in.cursors) == 0 {
		return 0
	}
	least := uint64(math.MaxUint64)
	for _, seq := range in.cursors {
		least = min(least, seq)
	}
	return least
}

func (in *inbox) makeRoom(size int64) (freed bool, err error) {
	in.writing.Lock()
	defer in.writing.Unlock()
	in.mu.Lock()
	before, trimmed, last, evicts := min(in.needed(), in.lastSeq), in.trimmed, in.lastSeq, in.evicts()
	in.mu.Unlock()
	if before <= trimmed && evicts {
		before = trimmed
		for wanted := size + in.limit/16; wanted > 0 && before < last; {
			entry, found, err := in.log.Next(messagesKind, before)
			if err != nil {
				return false, err
			} else if !found {
				entry.Seq = last
			}
			before, wanted = min(entry.Seq+1, last), wanted-int64(len(entry.Data))-100
		}
	}
	if before <= trimmed {
		return false, nil
	}
	return true, in.trim(before)
}

func (in *inbox) trim(before uint64) error {
	if err := in.log.Trim(messagesKind, before); err != nil {
		return err
	}
	err := in.log.Trim(stateKind, in.stateSeq)
	in.change(func() { in.trimmed = before })
	return err
}

// commit stores the envelopes at the front of the queue as one record.
func (in *inbox) commit() {
	in.mu.Lock()
	n, size := 0, int64(0)
	for ; n < len(in.queue) && size < groupBytes; n++ {
		size += in.queue[n].size
	}
	group, dropped := slices.Clone(in.queue[:n]), in.dropped
	in.queue = slices.Delete(in.queue, 0, n)
	r, state := newRecord(in.head, dropped, group, time.Now())
	in.mu.Unlock()

	var records []store.Record
	if state != nil {
		records = append(records, store.Record{Kind: stateKind, Data: state})
	}
	var err error
	r.seq, err = in.log.Append(append(records, store.Record{Kind: messagesKind, Data: r.encode(size)})...)
	for _, p := range group {
		p.done, p.err = true, err
	}
	in.change(func() {
		if in.reserved -= size; err != nil {
			return
		}
		if state != nil {
			in.state, in.stateSeq = state, in.lastSeq
		}
		in.head, in.lastSeq, in.dropped = r.end(), r.seq, in.dropped-dropped
	})
}

// advance notes what a cursor has committed, and trims what no cursor needs.
func (in *inbox) advance(cursor string, seq uint64) {
	in.mu.Lock()
	at, known := in.cursors[cursor]
	if known && seq > at {
		in.cursors[cursor] = seq
		in.room.Fire()
	}
	in.mu.Unlock()
	if !known {
		return
	}
	in.writing.Lock()
	defer in.writing.Unlock()
	in.mu.Lock()
	before, trimmed := min(in.needed(), in.lastSeq), in.trimmed
	in.mu.Unlock()
	if before > trimmed {
		_ = in.trim(before) // it is tried again when room is needed
	}
}
