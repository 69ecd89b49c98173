package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A record is stored as one or more messages, its pieces. These headers say that a piece is not its first, or not its last.
const (
	followsHeader   = "Follows"
	continuesHeader = "Continues"
)

const (
	// pieceBytes lets nearly every record be one message. Several need an atomic batch, which JetStream stages in a
	// store of its own, with syncs, at many times the cost.
	pieceBytes = 4 << 20
	// maxPieces is within what JetStream takes in one atomic batch.
	maxPieces = 250
	// pieceOverhead is about what JetStream adds to a message, besides its subject.
	pieceOverhead = 100
)

func isFirst(piece *jetstream.RawStreamMsg) bool { return piece.Header.Get(followsHeader) == "" }
func isLast(piece *jetstream.RawStreamMsg) bool  { return piece.Header.Get(continuesHeader) == "" }

// Append adds all of the records or none, and returns the Seq of the last. After an error, appending the same records
// again never stores them twice. One call takes up to 250 records and about 1 GB.
func (l *Log) Append(records ...Record) (uint64, error) {
	var pieces []*nats.Msg
	lastStart, size := 0, 0
	for _, record := range records {
		lastStart = len(pieces)
		pieces = append(pieces, l.cut(record)...)
		size += len(record.Data)
	}
	if len(pieces) == 0 || len(pieces) > maxPieces {
		return 0, fmt.Errorf("append to log %s: a commit has %d pieces, and may have 1 to %d", l.name, len(pieces), maxPieces)
	}
	// A batch is staged on disk before it is stored.
	if err := l.store.checkRoom(2 * size); err != nil {
		return 0, fmt.Errorf("append to log %s: %w", l.name, err)
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	err := l.store.do(func(ctx context.Context, e *engine) error {
		if l.unsure {
			if stored, err := l.alreadyStored(ctx, e, pieces); stored || err != nil {
				return err
			}
		}
		l.unsure = true
		if err := l.publish(ctx, e, pieces); err != nil {
			return err
		}
		l.lastSeq, l.unsure = l.lastSeq+uint64(len(pieces)), false
		l.size.Add(int64(size + len(pieces)*(pieceOverhead+len(l.stream))))
		return nil
	})
	if err != nil {
		return 0, fmt.Errorf("append to log %s: %w", l.name, err)
	}
	return l.lastSeq - uint64(len(pieces)-1-lastStart), nil
}

func (l *Log) cut(record Record) []*nats.Msg {
	var pieces []*nats.Msg
	for rest := record.Data; len(pieces) == 0 || len(rest) > 0; {
		n := min(len(rest), pieceBytes)
		piece := &nats.Msg{Subject: l.subject(record.Kind), Header: nats.Header{}, Data: rest[:n]}
		if len(pieces) > 0 {
			piece.Header.Set(followsHeader, "1")
		}
		if rest = rest[n:]; len(rest) > 0 {
			piece.Header.Set(continuesHeader, "1")
		}
		pieces = append(pieces, piece)
	}
	return pieces
}

// alreadyStored finds out what became of the append that failed.
func (l *Log) alreadyStored(ctx context.Context, e *engine, pieces []*nats.Msg) (bool, error) {
	state, err := l.state(ctx, e)
	if err != nil {
		return false, err
	}
	stored := false
	if state.LastSeq == l.lastSeq+uint64(len(pieces)) {
		stream, err := l.streamOn(ctx, e)
		if err != nil {
			return false, err
		}
		last, err := stream.GetMsg(ctx, state.LastSeq)
		if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
			return false, err
		}
		stored = err == nil && bytes.Equal(last.Data, pieces[len(pieces)-1].Data)
	}
	l.lastSeq, l.unsure = state.LastSeq, false
	return stored, nil
}

func (l *Log) publish(ctx context.Context, e *engine, pieces []*nats.Msg) error {
	id := rand.Text()[:12]
	for i, piece := range pieces {
		if len(pieces) > 1 {
			piece.Header.Set(server.JSBatchId, id)
			piece.Header.Set(server.JSBatchSeq, strconv.Itoa(i+1))
		}
	}
	pieces[0].Header.Set(jetstream.ExpectedLastSeqHeader, strconv.FormatUint(l.lastSeq, 10))
	last := pieces[len(pieces)-1]
	if len(pieces) > 1 {
		last.Header.Set(server.JSBatchCommit, "1")
	}
	for _, piece := range pieces[:len(pieces)-1] {
		if err := e.conn.PublishMsg(piece); err != nil {
			return err
		}
	}
	reply, err := e.conn.RequestMsgWithContext(ctx, last)
	if err != nil {
		return err
	}
	var ack struct {
		Error *jetstream.APIError `json:"error"`
	}
	if err := json.Unmarshal(reply.Data, &ack); err != nil {
		return fmt.Errorf("unreadable acknowledgement: %w", err)
	}
	if ack.Error != nil {
		return errors.New(ack.Error.Description)
	}
	return nil
}
