package share

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/store"
)

// patience is how long, in all, a consumer may keep the log full while another has nothing to read.
const patience = 2 * time.Second

// departure is how far a consumer has come in leaving for its private copy of the producer.
type departure string

const (
	// leaving is stored before anything is copied: all the copies must be of one moment, even across a crash.
	leaving departure = "leaving"
	left    departure = "left"
)

func (l *Log) loadDepartures() error {
	entry, found, err := l.log.Last(departuresKind)
	if !found {
		return err
	}
	return json.Unmarshal(entry.Data, &l.departures)
}

func (l *Log) setDeparture(cursor string, d departure) error {
	l.mu.Lock()
	next := maps.Clone(l.departures)
	maps.DeleteFunc(next, func(id string, _ departure) bool { _, wanted := l.cursors[id]; return !wanted })
	l.mu.Unlock()
	next[cursor] = d
	data, err := json.Marshal(next)
	if err != nil {
		return err
	}
	seq, err := l.log.Append(store.Record{Kind: departuresKind, Data: data})
	if err != nil {
		return err
	}
	l.update(func() { l.departures = next })
	return l.log.Trim(departuresKind, seq)
}

// blame counts time for which a consumer has held up others, and tells it to leave once that is too much.
func (l *Log) blame(cursor string, delay time.Duration) error {
	if l.delays[cursor] += delay; l.delays[cursor] < patience || l.config.Copy == nil {
		return nil
	}
	return l.setDeparture(cursor, leaving)
}

// seeOff gives each consumer that is leaving its copy of the producer, and the results that it has yet to read.
func (l *Log) seeOff(ctx context.Context) error {
	l.mu.Lock()
	dismissed := slices.DeleteFunc(slices.Clone(l.dismissed), func(id string) bool { return l.departures[id] != "" })
	l.mu.Unlock()
	for _, cursor := range dismissed {
		if err := l.blame(cursor, patience); err != nil {
			return err
		}
	}
	l.mu.Lock()
	cursors := maps.Clone(l.cursors)
	maps.DeleteFunc(cursors, func(id string, _ uint64) bool { return l.departures[id] != leaving })
	l.mu.Unlock()
	for cursor, next := range cursors {
		err := l.config.Copy(ctx, cursor)
		if err == nil {
			err = l.moveUnread(ctx, cursor, next)
		}
		if err == nil {
			err = l.setDeparture(cursor, left)
		}
		if err != nil {
			return fmt.Errorf("give a query that lags a private copy of the shared work: %w", err)
		}
	}
	return nil
}

func (l *Log) moveUnread(ctx context.Context, cursor string, from uint64) error {
	private, err := l.privateLog(cursor)
	if err != nil {
		return err
	}
	moved, _, err := private.last()
	if err != nil {
		return err
	}
	for from = max(from, moved.origin+1); ctx.Err() == nil; {
		r, found, err := l.next(from)
		if !found {
			return err
		}
		r.origin, from = r.seq, r.seq+1
		if _, err := private.log.Append(r.encode()); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (l *Log) privateLog(cursor string) (*Log, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.private[cursor] == nil {
		private, err := Open(cursor, Config{Open: l.config.Open, Quota: l.config.Quota})
		if err != nil {
			return nil, err
		}
		private.SetCursors([]string{cursor}, nil)
		l.private[cursor] = private
	}
	return l.private[cursor], nil
}

// Left reports whether a consumer has left for its private copy of the producer.
func (l *Log) Left(cursor string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.departures[cursor] == left
}

// AwaitPrivate waits until a consumer has left, and returns the log to which its copy of the producer writes.
func (l *Log) AwaitPrivate(ctx context.Context, cursor string) (*Log, error) {
	for {
		changed, _ := l.watch()
		if l.Left(cursor) {
			return l.privateLog(cursor)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
