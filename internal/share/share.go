// Package share lets several queries use one aggregate or join. The shared part, the trunk, runs as a query of its own
// whose sink is a durable [Log]. Each query taps that log at its own pace, and applies its own HAVING and select list.
// Only whole results enter the log, so a query that attaches late never sees part of a window.
package share

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/batch"
	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/wire"
)

// A record is: version, the delivery's id, the batch's number in it, and the batch. An empty id marks the end.
const (
	recordVersion            = 1
	recordKind    store.Kind = 1
	// trimBytes is the size under which the log is not worth trimming.
	trimBytes = 64 << 10
)

// Log holds a trunk's results until every tap has them. It is the trunk's [connector.Sink].
type Log struct {
	log   *store.Log
	quota func() int64

	mu sync.Mutex
	// taps has how far each tap has committed.
	taps    map[string]uint64
	failure error
	changed chan struct{}
}

// New wraps a store's log. Once it holds quota bytes, the trunk waits for its slowest tap.
func New(log *store.Log, quota func() int64) *Log {
	return &Log{log: log, quota: quota, taps: map[string]uint64{}, changed: make(chan struct{})}
}

// update changes what mu guards, and wakes those who wait.
func (l *Log) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	close(l.changed)
	l.changed = make(chan struct{})
}

func (l *Log) watch() (<-chan struct{}, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.changed, l.failure
}

// SetTaps names the taps for which results are kept, whether or not they have been opened yet.
func (l *Log) SetTaps(names []string) {
	l.update(func() {
		taps := map[string]uint64{}
		for _, name := range names {
			taps[name] = l.taps[name]
		}
		l.taps = taps
	})
}

// trim drops what every tap has. The last record stays, to tell a repeated delivery from a new one.
func (l *Log) trim() error {
	if l.log.Size() < min(trimBytes, l.quota()) {
		return nil
	}
	last, _, err := l.log.Last(recordKind)
	if err != nil {
		return err
	}
	before := last.Seq
	l.mu.Lock()
	for _, next := range l.taps {
		before = min(before, next)
	}
	l.mu.Unlock()
	return l.log.Trim(recordKind, before)
}

// caughtUp reports whether every tap has the last record, so that waiting could not make room.
func (l *Log) caughtUp(last uint64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, next := range l.taps {
		if next <= last {
			return false
		}
	}
	return true
}

type record struct {
	delivery string
	number   uint64
	rows     *batch.Batch
}

func (r record) encode() store.Record {
	var w wire.Writer
	w.Byte(recordVersion)
	w.Text(r.delivery)
	w.Uint(r.number)
	r.rows.Encode(&w)
	return store.Record{Kind: recordKind, Data: w.Data}
}

func decode(data []byte) (decoded record, err error) {
	r := wire.Reader{Data: data}
	if version := r.Byte(); version != recordVersion {
		return decoded, fmt.Errorf("shared results of version %d are not known to this release", version)
	}
	decoded.delivery, decoded.number = r.Text(), r.Uint()
	decoded.rows, err = batch.Decode(&r)
	return decoded, err
}

// Mark has nothing to record: the log's last record says how far a delivery came.
func (l *Log) Mark() ([]byte, error) { return nil, nil }

// Write appends the batches of a delivery that are not there yet.
func (l *Log) Write(ctx context.Context, d connector.Delivery) error {
	var have record
	entry, found, err := l.log.Last(recordKind)
	if found {
		have, err = decode(entry.Data)
	}
	if err != nil || found && have.delivery == "" {
		return err
	}
	last, number := entry.Seq, uint64(0)
	for rows, err := range d.Batches {
		if number++; err != nil {
			return err
		}
		if have.delivery == d.ID && number <= have.number {
			continue
		}
		if err := l.awaitRoom(ctx, last); err != nil {
			return err
		}
		if last, err = l.log.Append(record{d.ID, number, rows}.encode()); err != nil {
			return err
		}
		l.update(func() {})
	}
	return nil
}

func (l *Log) awaitRoom(ctx context.Context, last uint64) error {
	for {
		changed, _ := l.watch()
		if err := l.trim(); err != nil || l.log.Size() < l.quota() || l.caughtUp(last) {
			return err
		}
		select {
		case <-changed:
		case <-time.After(time.Second): // the quota may have grown
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Close leaves the log to its taps.
func (l *Log) Close() error { return nil }

// End tells the taps that the trunk has finished or, if failure is not empty, failed.
func (l *Log) End(failure string) {
	var err error
	if failure != "" {
		err = errors.New(failure)
	} else {
		_, err = l.log.Append(record{rows: new(batch.Batch)}.encode())
	}
	l.update(func() { l.failure = err })
}
