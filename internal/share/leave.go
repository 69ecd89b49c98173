package share

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"github.com/weirstream/weir/internal/store"
)

// patience is how long, in all, a tap may keep the log full while another has nothing to read.
const patience = 2 * time.Second

// departure is how far a tap has come in leaving for its private copy of the trunk.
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

func (l *Log) setDeparture(tap string, d departure) error {
	l.mu.Lock()
	next := maps.Clone(l.departures)
	maps.DeleteFunc(next, func(id string, _ departure) bool { _, wanted := l.taps[id]; return !wanted })
	l.mu.Unlock()
	next[tap] = d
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

// blame counts time for which a tap has held up others, and tells it to leave once that is too much.
func (l *Log) blame(tap string, delay time.Duration) error {
	if l.delays[tap] += delay; l.delays[tap] < patience || l.config.Copy == nil {
		return nil
	}
	return l.setDeparture(tap, leaving)
}

// seeOff gives each tap that is leaving its copy of the trunk, and the results that it has yet to read.
func (l *Log) seeOff(ctx context.Context) error {
	l.mu.Lock()
	taps := maps.Clone(l.taps)
	maps.DeleteFunc(taps, func(id string, _ uint64) bool { return l.departures[id] != leaving })
	l.mu.Unlock()
	for tap, next := range taps {
		err := l.config.Copy(ctx, tap)
		if err == nil {
			err = l.moveUnread(ctx, tap, next)
		}
		if err == nil {
			err = l.setDeparture(tap, left)
		}
		if err != nil {
			return fmt.Errorf("give a query that lags a private copy of the shared work: %w", err)
		}
	}
	return nil
}

func (l *Log) moveUnread(ctx context.Context, tap string, from uint64) error {
	private, err := l.privateLog(tap)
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

func (l *Log) privateLog(tap string) (*Log, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.private[tap] == nil {
		private, err := Open(tap, Config{Open: l.config.Open, Quota: l.config.Quota})
		if err != nil {
			return nil, err
		}
		private.SetTaps([]string{tap})
		l.private[tap] = private
	}
	return l.private[tap], nil
}

// Left reports whether a tap has left for its private copy of the trunk.
func (l *Log) Left(tap string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.departures[tap] == left
}

// AwaitPrivate waits until a tap has left, and returns the log to which its copy of the trunk writes.
func (l *Log) AwaitPrivate(ctx context.Context, tap string) (*Log, error) {
	for {
		changed, _ := l.watch()
		if l.Left(tap) {
			return l.privateLog(tap)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
