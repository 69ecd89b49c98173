package reader

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/wake"
	"github.com/weirstream/weir/internal/wire"
)

const inboxPrefix = "inbox/"

// Inboxes is a node's inboxes, and the feeds that fill them.
type Inboxes struct {
	host       *connector.Host
	connectors []Connector

	mu sync.Mutex
	// all is by the name of the log. It is nil until the store has been listed.
	all    map[string]*pushSource
	closed bool
	// stopped keeps every feed from running.
	stopped bool
	leaving sync.WaitGroup
}

// NewInboxes returns the inboxes in a host's store.
func NewInboxes(host *connector.Host, connectors []Connector) *Inboxes {
	return &Inboxes{host: host, connectors: connectors}
}

// pushSource is an inbox and its feed.
type pushSource struct {
	*inbox
	// The feed runs with the declared source's settings, or else with those of the latest reader.
	declared *Settings
	reading  []*Settings
	// held is set while its source's definition cannot be read.
	held bool
	// last is what it last ran with. stop is nil unless it runs now.
	last *Settings
	stop func()
}

// inboxName differs for two sources of one name that take their messages from different places.
func inboxName(s *Settings) string {
	key := sha256.Sum256([]byte(s.Feed.Key()))
	return fmt.Sprintf("%s%x", inboxesOf(s.Name), key[:6])
}

func inboxesOf(source string) string { return fmt.Sprintf("%s%.64s/", inboxPrefix, source) }

func (x *Inboxes) load() error {
	if x.closed || x.host.Store == nil {
		return errors.New("this node has no store in which to keep an inbox")
	} else if x.all != nil {
		return nil
	}
	names := x.host.Store.Names()
	x.all = map[string]*pushSource{}
	for _, name := range names {
		if !strings.HasPrefix(name, inboxPrefix) {
			continue
		}
		if _, err := x.source(name); err != nil {
			x.host.Logger().Error("cannot open an inbox", "error", err)
		}
	}
	return nil
}

func (x *Inboxes) source(name string) (*pushSource, error) {
	if err := x.load(); err != nil || x.all[name] != nil {
		return x.all[name], err
	}
	log, err := x.host.Store.Log(name)
	if err != nil {
		return nil, err
	}
	box, err := openInbox(log, x.host.Spool)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", name, err)
	}
	x.all[name] = &pushSource{inbox: box}
	return x.all[name], nil
}

// sourceOf returns a source's inbox. One whose options have changed keeps the inbox that has its session on a server.
func (x *Inboxes) sourceOf(s *Settings) (*pushSource, error) {
	name := inboxName(s)
	subscriber, ok := s.Feed.(connector.Subscriber)
	if x.load() != nil || x.all[name] != nil || !ok {
		return x.source(name)
	}
	var found *pushSource
	for _, other := range slices.Sorted(maps.Keys(x.all)) {
		st := x.all[other]
		sameSource := other[:strings.LastIndex(other, "/")] == inboxPrefix+s.Name
		if sameSource && subscriber.Resumes(st.State()) && (found == nil || st.stop != nil) {
			found = st
		}
	}
	if found == nil {
		return x.source(name)
	}
	return found, nil
}

// Declare sets the sources that are applied to this node. A push connector listens while its source is declared or
// read, and its inbox lasts while it is declared or has a cursor.
// The inboxes of the sources named in unreadable stay as they are, as do those of the ones whose faults it returns.
func (x *Inboxes) Declare(sources []spec.Source, unreadable []string) map[string]error {
	x.mu.Lock()
	defer x.mu.Unlock()
	_ = x.load() // it is reported below, if there is a push source
	declared, faults := map[*pushSource]*Settings{}, map[string]error{}
	for _, source := range sources {
		s, err := ReadSettings(source, Defaults{}, x.connectors)
		// The queries of a source that starts at a time each read for themselves.
		if err == nil && s.Feed != nil && !s.startsAtTime {
			var st *pushSource
			st, err = x.sourceOf(s)
			declared[st] = s
		}
		if err != nil {
			faults[source.Name], unreadable = err, append(unreadable, source.Name)
		}
	}
	for name, st := range x.all {
		st.held = slices.ContainsFunc(unreadable, func(source string) bool {
			return strings.HasPrefix(strings.ToLower(name), strings.ToLower(inboxesOf(source)))
		})
		if !st.held {
			st.declared = declared[st]
		}
	}
	x.settle(true)
	return faults
}

// OpenCursor returns the input of a push source.
func (x *Inboxes) OpenCursor(cursor string, s *Base, saved *wire.Reader) (Input, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	st, err := x.sourceOf(s.Settings)
	if err != nil {
		return nil, err
	}
	in := &inboxInput{Base: s, inbox: st.inbox, cursor: cursor, partition: NewPartition(x.host.Expand(strings.Join(strings.Fields(s.Feed.Key()), " ")))}
	if err := in.join(saved); err != nil {
		return nil, err
	}
	s.Member = st.groups.Join(s.Settings, s.Needed)
	for _, other := range x.all {
		if other != st && x.forget(other, func(name string) bool { return name != cursor }) && other.holdsPast(in.formerly) {
			s.Lose(-1)
			s.Warn("%s now takes its messages from another place: those still unread from the old one are lost", s.Name)
		}
	}
	in.leave = sync.OnceFunc(func() {
		st.change(func() { delete(st.readers, in) })
		x.mu.Lock()
		defer x.mu.Unlock()
		st.reading = slices.DeleteFunc(st.reading, func(other *Settings) bool { return other == s.Settings })
		x.settle(false)
	})
	st.reading = append(st.reading, s.Settings)
	x.settle(false)
	return in, nil
}

// Forget drops a cursor that will not be opened again, so that no inbox keeps messages for it.
func (x *Inboxes) Forget(cursor string) { x.Keep(func(other string) bool { return other != cursor }) }

// Keep forgets every cursor that is not wanted, such as those of the queries that ended in a crash.
func (x *Inboxes) Keep(wanted func(cursor string) bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.load() != nil {
		return
	}
	for name, st := range x.all {
		if x.forget(st, wanted) && st.unused() {
			x.remove(name, st)
		}
	}
}

// forget reports whether it has dropped any cursor.
func (x *Inboxes) forget(st *pushSource, wanted func(cursor string) bool) (dropped bool) {
	st.writing.Lock()
	defer st.writing.Unlock()
	st.change(func() {
		before := len(st.cursors)
		maps.DeleteFunc(st.cursors, func(cursor string, _ uint64) bool { return !wanted(cursor) })
		dropped = len(st.cursors) < before
	})
	if dropped {
		if err := st.saveCursors(); err != nil {
			x.host.Logger().Warn("cannot store an inbox's cursors", "error", err)
		}
	}
	return dropped
}

func (st *pushSource) holdsPast(at mark) bool {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.head.number > at.number
}

func (st *pushSource) unused() bool {
	st.mu.Lock()
	defer st.mu.Unlock()
	return !st.held && st.declared == nil && len(st.reading) == 0 && len(st.cursors) == 0
}

// wanted returns what the feed should run with, or nil.
func (st *pushSource) wanted() *Settings {
	if st.declared == nil && len(st.reading) > 0 {
		return st.reading[len(st.reading)-1]
	}
	return st.declared
}

// settle starts and stops feeds. Until the sources have been declared, an inbox that has not run may yet be wanted.
func (x *Inboxes) settle(declared bool) {
	// All stop before any starts, so that one can take over another's port.
	for name, st := range x.all {
		if s := st.wanted(); st.stop != nil && (s == nil || x.closed || x.stopped || !sameFeed(s, st.last)) {
			st.stop()
			st.stop = nil
		}
		if (declared || st.last != nil) && !x.closed && st.unused() {
			x.remove(name, st)
		}
	}
	for _, st := range x.all {
		if s := st.wanted(); s != nil && st.stop == nil && !x.closed && !x.stopped {
			x.start(st, s)
		}
	}
}

func sameFeed(a, b *Settings) bool {
	return maps.Equal(a.inputOptions(), b.inputOptions()) && (!a.CutsRows || slices.Equal(a.Columns, b.Columns))
}

func (x *Inboxes) start(st *pushSource, s *Settings) {
	st.change(func() { st.dropsOldest, st.lossy = s.dropsOldest, !s.Feed.Pausable() })
	var told string
	st.last, st.stop = s, Persist(func(ctx context.Context) error { return s.Feed.Run(ctx, x.host, st.inbox) }, func(fault error) {
		// Readers warn of it themselves.
		var unread bool
		st.change(func() {
			if unread = len(st.readers) == 0; st.up {
				told = ""
			}
		})
		if st.down(fault); fault != nil && unread && fault.Error() != told {
			x.host.Logger().Warn("a source is down; trying again", "source", s.Name, "error", fault)
			told = fault.Error()
		}
	})
}

// Persist runs something again after each fault, until stop is called. ended gets each fault, and at last nil.
func Persist(run func(context.Context) error, ended func(fault error)) (stop func()) {
	const shortest, longest = 100 * time.Millisecond, 5 * time.Second
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		defer ended(nil)
		for pause := shortest; ctx.Err() == nil; pause = min(2*pause, longest) {
			began := time.Now()
			if err := run(ctx); ctx.Err() == nil {
				ended(err)
			}
			if time.Since(began) > longest {
				pause = shortest
			}
			wake.Wait(ctx, nil, pause)
		}
	})
	return func() { cancel(); running.Wait() }
}

func (x *Inboxes) remove(name string, st *pushSource) {
	delete(x.all, name)
	if err := x.host.Store.Remove(name); err != nil {
		x.host.Logger().Warn("cannot remove an inbox", "error", err)
	}
	if st.last == nil {
		return
	}
	if subscriber, ok := st.last.Feed.(connector.Subscriber); ok {
		var others []connector.Feed
		for _, other := range x.all {
			if s := other.wanted(); s != nil {
				others = append(others, s.Feed)
			}
		}
		x.leaving.Go(func() {
			ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
			defer cancel()
			if err := subscriber.Leave(ctx, x.host, st.inbox, others); err != nil {
				x.host.Logger().Debug("cannot end a source's session on its broker", "source", st.last.Name, "error", err)
			}
		})
	}
}

// StopFeeds takes in no more messages. Those that are stored can still be read.
func (x *Inboxes) StopFeeds() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.stopped = true
	x.settle(false)
}

// Close stops the feeds.
func (x *Inboxes) Close() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.closed = true
	x.settle(false)
	x.AwaitLeaving()
}

// AwaitLeaving returns once the servers have been told of the inboxes that were removed.
func (x *Inboxes) AwaitLeaving() { x.leaving.Wait() }
