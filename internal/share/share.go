// Package share keeps a result that several queries read. It is the sink of the query that produces it, and the source of
// each that consumes it, at its own pace. A consumer that comes late starts between two deliveries, so it never sees part
// of a window. One that holds up the others leaves for a private copy of the producer.
package share

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/store"
)

// Config describes a [Log].
type Config struct {
	// Open returns the store's log for the producer, or for the private copy of the consumer with that id.
	Open func(id string) (*store.Log, error)
	// Quota is the bytes at which the producer waits for its consumers. The log may pass it by one delivery.
	Quota func() int64
	// Copy gives a consumer a private copy of the producer, which stands still meanwhile. It is called until it succeeds, and
	// perhaps again after a crash. If it is nil, the slowest consumer sets the pace.
	Copy func(ctx context.Context, cursor string) error
}

// Log holds a producer's results until every consumer has them. It is the producer's [connector.Sink].
type Log struct {
	config Config
	log    *store.Log
	// delays is how long each consumer has held up others. Only Write uses it.
	delays map[string]time.Duration

	mu sync.Mutex
	// cursors has how far each consumer has committed.
	cursors    map[string]uint64
	dismissed  []string
	departures map[string]departure
	private    map[string]*Log
	failure    error
	changed    chan struct{}
}

// Open recovers the log of the producer with an id.
func Open(id string, config Config) (*Log, error) {
	log, err := config.Open(id)
	if err != nil {
		return nil, err
	}
	l := &Log{
		config: config, log: log, delays: map[string]time.Duration{},
		cursors: map[string]uint64{}, departures: map[string]departure{}, private: map[string]*Log{}, changed: make(chan struct{}),
	}
	return l, l.loadDepartures()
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

// SetCursors gives the ids of the consumers for which results are kept, whether or not they have been opened yet.
// Those that are dismissed leave for a private copy after the next delivery.
func (l *Log) SetCursors(ids, dismissed []string) {
	l.update(func() {
		cursors := map[string]uint64{}
		for _, id := range ids {
			cursors[id] = l.cursors[id]
		}
		l.cursors, l.dismissed = cursors, dismissed
	})
}

func (l *Log) commit(cursor string, next uint64) {
	l.update(func() {
		if _, wanted := l.cursors[cursor]; wanted {
			l.cursors[cursor] = next
		}
	})
}

// spread is where the consumers stand, other than those that have left.
type spread struct {
	// slowest has committed up to least. It is empty if every consumer has the last record.
	slowest string
	least   uint64
	// starved is set if some consumer has the last record.
	starved bool
}

func (l *Log) spread(last uint64) spread {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := spread{least: last}
	for id, next := range l.cursors {
		switch {
		case l.departures[id] == left:
		case next > last:
			s.starved = true
		case next <= s.least:
			s.slowest, s.least = id, next
		}
	}
	return s
}

// Mark has nothing to record: the log's last record says how far a delivery came.
func (l *Log) Mark() ([]byte, error) { return nil, nil }

// Write appends the batches of a delivery that are not there yet, and then waits until there is room for the next.
// While it waits the log has exactly what the producer has committed, so that is when a consumer can leave.
func (l *Log) Write(ctx context.Context, d connector.Delivery) error {
	have, found, err := l.last()
	if err != nil || found && have.isEnd() {
		return err
	}
	last, number := have.seq, uint64(0)
	for rows, err := range d.Batches {
		if number++; err != nil {
			return err
		}
		if have.delivery == d.ID && number <= have.number {
			continue
		}
		if last, err = l.log.Append(record{delivery: d.ID, number: number, rows: rows}.encode()); err != nil {
			return err
		}
		l.update(func() {})
	}
	return l.awaitRoom(ctx, last)
}

func (l *Log) awaitRoom(ctx context.Context, last uint64) error {
	for {
		if err := l.seeOff(ctx); err != nil {
			return err
		}
		changed, _ := l.watch()
		cursors := l.spread(last)
		// The last record stays, to tell a repeated delivery from a new one.
		if err := l.log.Trim(resultKind, cursors.least); err != nil {
			return err
		}
		if cursors.slowest == "" || l.log.Size() < l.config.Quota() {
			return nil
		}
		began := time.Now()
		select {
		case <-changed:
		case <-time.After(time.Second): // the quota may have grown
		case <-ctx.Done():
			return ctx.Err()
		}
		if cursors.starved {
			if err := l.blame(cursors.slowest, time.Since(began)); err != nil {
				return err
			}
		}
	}
}

// Close leaves the log to its consumers.
func (l *Log) Close() error { return nil }

// End tells the consumers that the producer has finished or, if failure is not empty, failed.
func (l *Log) End(failure string) {
	var err error
	if failure != "" {
		err = errors.New(failure)
	} else {
		_, err = l.log.Append(record{rows: new(batch.Batch)}.encode())
	}
	l.update(func() { l.failure = err })
}
