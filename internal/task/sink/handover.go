package sink

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/protocol/release"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/internal/wire"
)

// Replica is what another home needs of a sink's log: the state whose rows are written, and the snapshots that it rests on.
type Replica struct {
	State  *protocol.SinkState   `json:"state"`
	Layout protocol.StoredLayout `json:"layout"`
	// Snapshots is by input. It leaves out those that the receiver has.
	Snapshots map[string][]byte `json:"-"`
}

// Encode returns the replica as a link carries it.
func (b Replica) Encode() ([]byte, error) {
	head, err := json.Marshal(b)
	var w wire.Writer
	w.Bytes(head)
	for _, id := range slices.Sorted(maps.Keys(b.Snapshots)) {
		w.Text(id)
		w.Bytes(b.Snapshots[id])
	}
	return w.Data, err
}

// DecodeReplica undoes Encode.
func DecodeReplica(data []byte) (Replica, error) {
	r, b := wire.Reader{Data: data}, Replica{Snapshots: map[string][]byte{}}
	err := json.Unmarshal(r.Bytes(), &b)
	for len(r.Data) > 0 && r.Err() == nil {
		id := r.Text()
		b.Snapshots[id] = r.Bytes()
	}
	if b.State == nil || b.Layout.Layout == nil {
		r.Fail()
	}
	return b, cmp.Or(err, r.Err())
}

// Newer reports whether a replica has come further than another. A home's own log beats a copy of it.
func (b Replica) Newer(other Replica) bool {
	order := cmp.Or(b.State.Term.Compare(other.State.Term), cmp.Compare(b.State.Commits, other.State.Commits))
	return order > 0 || order == 0 && other.State.IsReplica && !b.State.IsReplica
}

// readSnapshots adds those that another state does not rest on.
func (b *Replica) readSnapshots(h *task.Host, logName string, except *protocol.SinkState) error {
	b.Snapshots = map[string][]byte{}
	for id, c := range b.State.Cuts {
		if c.Snapshot == 0 || except != nil && except.Cuts[id].Snapshot == c.Snapshot {
			continue
		}
		data, err := snapshotAt(h, logName+"/"+id, c.Snapshot)
		if err != nil {
			return err
		}
		b.Snapshots[id] = data
	}
	return nil
}

func snapshotAt(h *task.Host, logName string, seq uint64) ([]byte, error) {
	log, err := h.Store.Log(logName)
	if err != nil {
		return nil, err
	}
	entry, _, err := log.Next(protocol.SnapshotRecord, seq)
	if err != nil || entry.Seq != seq {
		return nil, cmp.Or(err, fmt.Errorf("a snapshot is missing from the log %s", logName))
	}
	return entry.Data, nil
}

// Unkept is signalled while releases wait for a replica on another node.
func (s *Task) Unkept() <-chan struct{} { return s.unkept }

// Written returns the last state whose rows the target has.
func (s *Task) Written() *protocol.SinkState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.machine.Written()
}

// LastReceipt returns that for a source, once the query has finished.
func (s *Task) LastReceipt(source protocol.Task) protocol.Receipt {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.machine.LastReceipt(source)
}

// Replica returns one for a node that has that of an earlier state, or of none.
func (s *Task) Replica(has *protocol.SinkState) (Replica, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := Replica{State: s.machine.Written(), Layout: protocol.StoredLayout{Layout: s.machine.Layout(), Memo: s.memo}}
	return b, b.readSnapshots(s.host, s.config.LogName, has)
}

// Kept releases the frames behind a state's snapshots.
func (s *Task) Kept(state *protocol.SinkState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.step(release.Kept{State: state})
}

// Export reads a log that no sink has open. Its snapshots are left out unless whole is set.
func Export(h *task.Host, logName string, whole bool) (Replica, error) {
	b := Replica{State: &protocol.SinkState{IsReplica: true}, Layout: protocol.StoredLayout{Layout: new(protocol.Layout)}}
	if !slices.Contains(h.Store.Names(), logName) {
		return b, nil
	}
	log, err := h.Store.Log(logName)
	if err != nil {
		return b, err
	}
	state, err := lastState(log)
	var attempts protocol.Attempts
	if err := errors.Join(err, lastJSON(log, protocol.LayoutRecord, &b.Layout), lastJSON(log, protocol.AttemptsRecord, &attempts)); err != nil {
		return b, err
	}
	// The pending rows will be made again, from the frames that they have not released.
	if b.State = state.Written(); state.Pending != nil {
		again := state.Pending.Rows
		if attempts.Delivery == state.Deliveries && !attempts.Trying {
			again = max(attempts.Progress.Taken, attempts.Progress.Sent)
		}
		if again > 0 {
			b.State.Repeated, b.State.Repeat = b.State.Repeated+again, protocol.SentAgain(time.Now())
		}
	}
	if log.Damaged() {
		log.MarkDamaged()
		b.State.IsReplica = true // it may not be the home's last word
	}
	if whole {
		err = b.readSnapshots(h, logName, nil)
	}
	return b, err
}

// Import makes a replica the state of a log that no sink has open.
func Import(h *task.Host, logName string, b Replica) error {
	log, err := h.Store.Log(logName)
	if err != nil {
		return err
	}
	old, err := lastState(log)
	if err != nil {
		return err
	}
	state := b.State.Clone()
	inputs := map[*store.Log]uint64{}
	for id, c := range state.Cuts {
		if c.Snapshot == 0 {
			continue
		}
		input, err := h.Store.Log(logName + "/" + id)
		if data, sent := b.Snapshots[id]; err == nil && sent {
			c.Snapshot, err = input.Append(store.Record{Kind: protocol.SnapshotRecord, Data: data})
		} else if c.Snapshot = old.Cuts[id].Snapshot; err == nil && (c.Snapshot == 0 || !maps.Equal(c.Through, old.Cuts[id].Through)) {
			err = fmt.Errorf("the snapshot of %s is missing", id)
		}
		if err != nil {
			return err
		}
		state.Cuts[id], inputs[input] = c, c.Snapshot
	}
	records, err := recordsOf(&state, &b.Layout)
	if err != nil {
		return err
	}
	seq, err := log.Append(records...)
	if err != nil {
		return err
	}
	err = errors.Join(log.Trim(protocol.CommitRecord, seq-1), log.Trim(protocol.LayoutRecord, seq))
	for input, seq := range inputs {
		err = errors.Join(err, input.Trim(protocol.SnapshotRecord, seq))
	}
	return err
}

// TakenOver returns the replica as a new term begins with it. Only the last home's own log has all that was written.
func (b Replica) TakenOver(now time.Time, term protocol.Term) Replica {
	state := b.State.Clone()
	if state.IsReplica || state.Term.Number != term.Number-1 {
		state.Doubt(now, protocol.HomeLost)
	}
	state.SkipDeliveries(now)
	state.Term, state.IsReplica, state.Mark, state.Marked = term, false, nil, state.Emitted
	b.State = &state
	return b
}
