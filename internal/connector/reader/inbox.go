package reader

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/wake"
	"github.com/weirstream/weir/internal/wire"
)

// inbox is the durable queue of one push source on one node. Each query reads it by a cursor of its own, and it keeps
// what any cursor still needs. It always keeps its last record, which says where the numbering stands.
type inbox struct {
	log    *store.Log
	id     string
	limit  int64
	groups Groups

	// writing is held for every change to the log. It is taken before mu.
	writing sync.Mutex
	// stateSeq is at most the Seq of the latest state.
	stateSeq uint64

	mu sync.Mutex
	// cursors has the Seq that each has committed up to: 0 until it is opened.
	cursors map[string]uint64
	readers map[*inboxInput]bool
	head    mark
	lastSeq uint64
	// trimmed is the Seq before which there is no record.
	trimmed uint64
	state   []byte
	queue   []*put
	// reserved is the bytes of the envelopes that have room and are not yet stored.
	reserved int64
	// room fires whenever there may be more room.
	room wake.Event
	// dropsOldest makes room at the cost of the slowest cursor. lossy says that an envelope which fails does not come again.
	dropsOldest, lossy bool
	dropped            int64
	// asked has room for one signal, from a reader to the feed.
	asked wake.Signal
	health
}

// health is how an inbox's feed is doing.
type health struct {
	up    bool
	fault error
	// warning is of something amiss that does not stop the feed.
	warning string
	// caughtUp is the last time by which a server is known to have held nothing back. It is zero for a feed that listens.
	caughtUp time.Time
	// upsets counts the times that messages may have been held up, and blocked the senders that wait now.
	upsets, blocked int
}

func openInbox(log *store.Log, limit int64) (*inbox, error) {
	if limit <= 0 {
		limit = 1e9
	}
	in := &inbox{log: log, limit: limit, cursors: map[string]uint64{}, readers: map[*inboxInput]bool{}, asked: wake.NewSignal()}
	cursors, found, err := log.Last(cursorsKind)
	if err != nil {
		return nil, err
	}
	if !found {
		in.id = rand.Text()[:16]
		err = in.saveCursors()
	} else {
		err = in.loadCursors(cursors.Data)
	}
	if err != nil {
		return nil, err
	}
	return in, in.loadHead()
}

// saveCursors stores the inbox's id and the names of its cursors.
func (in *inbox) saveCursors() error {
	w := wire.Writer{Data: []byte{inboxVersion}}
	w.Text(in.id)
	in.mu.Lock()
	for _, cursor := range slices.Sorted(maps.Keys(in.cursors)) {
		w.Text(cursor)
	}
	in.mu.Unlock()
	return in.log.Replace(store.Record{Kind: cursorsKind, Data: w.Data})
}

func (in *inbox) loadCursors(data []byte) error {
	r := wire.Reader{Data: data}
	if version := r.Byte(); version != inboxVersion {
		return fmt.Errorf("it has version %d, and this program reads version %d", version, inboxVersion)
	}
	for in.id = r.Text(); len(r.Data) > 0 && r.Err() == nil; {
		in.cursors[r.Text()] = 0
	}
	return r.Err()
}

func (in *inbox) loadHead() error {
	last, found, err := in.log.Last(messagesKind)
	if err != nil {
		return err
	}
	state, hasState, err := in.log.Last(stateKind)
	if err != nil {
		return err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if found {
		r, err := decodeRecord(last)
		if err != nil {
			return err
		}
		in.head, in.lastSeq = r.end(), last.Seq
	}
	if hasState {
		in.state, in.stateSeq = append([]byte{}, state.Data...), state.Seq
	}
	return nil
}

// change alters the inbox, and wakes whoever waits on it.
func (in *inbox) change(do func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	do()
	in.room.Fire()
	in.wakeReaders()
}

func (in *inbox) wakeReaders() {
	for r := range in.readers {
		r.Wake.Fire()
	}
}

func (in *inbox) ID() string { return in.id }
func (in *inbox) Up()        { in.change(func() { in.up, in.fault = true, nil }) }

func (in *inbox) CaughtUp(at time.Time) {
	in.change(func() { in.up, in.fault, in.caughtUp = true, nil, at })
}

func (in *inbox) Asked() <-chan struct{} { return in.asked }
func (in *inbox) Warn(text string)       { in.change(func() { in.warning = text }) }

func (in *inbox) down(fault error) {
	in.change(func() { in.up, in.fault, in.warning, in.upsets = false, fault, "", in.upsets+1 })
}

func (in *inbox) State() []byte {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.state
}
