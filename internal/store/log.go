package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
)

// Kind tells a log's records apart. Each kind is read and trimmed on its own.
type Kind byte

// Record is what is appended.
type Record struct {
	Kind Kind
	Data []byte
}

// Entry is a record that was appended. Seq rises, with gaps.
type Entry struct {
	Seq  uint64
	Data []byte
}

// Log is an append-only sequence of records: one stream, with a subject for each kind.
type Log struct {
	store        *Store
	name, stream string
	damaged      bool

	handle atomic.Pointer[handle]
	size   atomic.Int64

	writing sync.Mutex
	lastSeq uint64
	// unsure is set after an append that failed, which may have been stored all the same.
	unsure bool
}

// handle is the stream as one engine knows it.
type handle struct {
	engine *engine
	stream jetstream.Stream
}

func (l *Log) open(ctx context.Context, e *engine) error {
	stream, err := e.js.Stream(ctx, l.stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if err := l.store.checkRoom(0); err != nil {
			return err
		}
		// Limits retention with purges is the one mode in which a crash never tears an atomic batch.
		stream, err = e.js.CreateStream(ctx, jetstream.StreamConfig{
			Name: l.stream, Subjects: []string{l.stream + ".*"}, Retention: jetstream.LimitsPolicy,
			Discard: jetstream.DiscardNew, Storage: jetstream.FileStorage, AllowAtomicPublish: true, AllowDirect: true,
			// Any such limit makes JetStream use files of 4 MB instead of 8. It holds whole files in memory.
			MaxMsgsPerSubject: math.MaxInt64,
		})
	}
	if err != nil {
		return err
	}
	state := stream.CachedInfo().State
	l.lastSeq = state.LastSeq
	l.size.Store(int64(state.Bytes))
	l.handle.Store(&handle{e, stream})
	l.damaged, err = l.lostData(ctx, e)
	return err
}

// lostData asks the server directly, because the client library leaves this out of a stream's state.
func (l *Log) lostData(ctx context.Context, e *engine) (bool, error) {
	reply, err := e.conn.RequestWithContext(ctx, fmt.Sprintf(server.JSApiStreamInfoT, l.stream), []byte(`{"deleted_details":true}`))
	if err != nil {
		return false, err
	}
	var info struct {
		State server.StreamState `json:"state"`
	}
	err = json.Unmarshal(reply.Data, &info)
	return info.State.Lost != nil, err
}

// Damaged reports whether records that were torn or corrupt had to be dropped when the log was opened.
func (l *Log) Damaged() bool { return l.damaged }

// Delete removes one entry.
func (l *Log) Delete(entry Entry) error {
	return l.read(func(ctx context.Context, stream jetstream.Stream) error { return stream.DeleteMsg(ctx, entry.Seq) })
}

func (l *Log) streamOn(ctx context.Context, e *engine) (jetstream.Stream, error) {
	if h := l.handle.Load(); h.engine == e {
		return h.stream, nil
	}
	stream, err := e.js.Stream(ctx, l.stream)
	if err == nil {
		l.handle.Store(&handle{e, stream})
	}
	return stream, err
}

// state asks on a handle of its own, because a handle's cached answer is not safe for concurrent use.
func (l *Log) state(ctx context.Context, e *engine) (jetstream.StreamState, error) {
	stream, err := e.js.Stream(ctx, l.stream)
	if err != nil {
		return jetstream.StreamState{}, err
	}
	state := stream.CachedInfo().State
	l.size.Store(int64(state.Bytes))
	return state, nil
}

func (l *Log) subject(kind Kind) string { return l.stream + "." + strconv.Itoa(int(kind)) }

// Size returns the bytes that the log holds.
func (l *Log) Size() int64 { return l.size.Load() }

// Next returns the first entry of a kind with Seq >= from. It passes over an entry that the disk has damaged, so a
// caller that must notice keeps a sequence of its own.
func (l *Log) Next(kind Kind, from uint64) (entry Entry, found bool, err error) {
	err = l.read(func(ctx context.Context, stream jetstream.Stream) error {
		entry, found = Entry{}, false
		for next := max(from, 1); !found; {
			msg, err := stream.GetMsg(ctx, next, jetstream.WithGetMsgSubject(l.subject(kind)))
			if err != nil {
				return err
			}
			if isFirst(msg) {
				entry = Entry{Seq: msg.Sequence, Data: msg.Data}
			} else if entry.Seq > 0 && msg.Sequence == next {
				entry.Data = append(entry.Data, msg.Data...)
			} else {
				entry = Entry{}
			}
			found = entry.Seq > 0 && isLast(msg)
			next = msg.Sequence + 1
		}
		return nil
	})
	return entry, found, err
}

// Last returns the newest entry of a kind.
func (l *Log) Last(kind Kind) (Entry, bool, error) {
	var first uint64
	err := l.read(func(ctx context.Context, stream jetstream.Stream) error {
		msg, err := stream.GetLastMsgForSubject(ctx, l.subject(kind))
		for err == nil {
			if isFirst(msg) {
				first = msg.Sequence
				break
			}
			msg, err = stream.GetMsg(ctx, msg.Sequence-1)
		}
		return err
	})
	if first == 0 {
		return Entry{}, false, err
	}
	return l.Next(kind, first)
}

func (l *Log) read(request func(context.Context, jetstream.Stream) error) error {
	err := l.store.do(func(ctx context.Context, e *engine) error {
		stream, err := l.streamOn(ctx, e)
		if err == nil {
			err = request(ctx, stream)
		}
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("read log %s: %w", l.name, err)
	}
	return nil
}

// Freeze keeps the log from changing until thaw is called, so that several reads see one moment.
func (l *Log) Freeze() (thaw func()) {
	l.writing.Lock()
	return l.writing.Unlock
}

// Trim removes the entries of a kind with Seq < before.
func (l *Log) Trim(kind Kind, before uint64) error {
	if before <= 1 {
		return nil // JetStream takes these to mean everything
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	err := l.store.do(func(ctx context.Context, e *engine) error {
		stream, err := l.streamOn(ctx, e)
		if err == nil {
			err = stream.Purge(ctx, jetstream.WithPurgeSubject(l.subject(kind)), jetstream.WithPurgeSequence(min(before, l.lastSeq+1)))
		}
		if err == nil {
			_, err = l.state(ctx, e)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("trim log %s: %w", l.name, err)
	}
	return nil
}
