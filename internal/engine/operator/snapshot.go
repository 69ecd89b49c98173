package operator

import (
	"errors"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/weirstream/weir/internal/wire"
)

// A snapshot is a version, the root's four times, and then for each stage its id and its state, with their lengths.
// Version 1 has a hash of the graph's key after the version, and the states in order, with no ids or lengths.
const snapshotVersion = 2

// ErrNoState means that a snapshot lacks the state of one of the query's operators.
var ErrNoState = errors.New("the snapshot is of another query")

// Snapshot returns the state and the watermark.
func (r *Root) Snapshot() []byte {
	var w, state wire.Writer
	w.Byte(snapshotVersion)
	for _, t := range r.times() {
		w.Int(*t)
	}
	w.Count(len(r.states))
	for i, s := range r.graph.stages {
		state.Data = state.Data[:0]
		r.states[i].save(&state)
		w.Text(s.id)
		w.Bytes(state.Data)
	}
	return w.Data
}

func (r *Root) times() []*int64 {
	return []*int64{&r.rt.watermark, &r.hold, &r.rt.missed, &r.rt.withheld}
}

// Restore replaces the state with a snapshot's. That may be of another version of the query, as long as it has all of this
// one's operators. If it fails, the root is as it was.
func (r *Root) Restore(snapshot []byte) error {
	restored, data := r.graph.NewRoot(), &wire.Reader{Data: snapshot}
	var err error
	switch version := data.Byte(); version {
	case 1:
		err = restored.loadInOrder(data)
	case snapshotVersion:
		err = restored.loadByID(data)
	default:
		err = fmt.Errorf("%w: version %d is not known to this release", wire.ErrCorrupt, version)
	}
	if err == nil {
		err = finished(data)
	}
	if err != nil {
		return fmt.Errorf("restore a snapshot: %w", err)
	}
	r.states, r.rt, r.hold = restored.states, restored.rt, restored.hold
	return nil
}

func (r *Root) loadByID(data *wire.Reader) error {
	for _, t := range r.times() {
		*t = data.Int()
	}
	stored := map[string][]byte{}
	for range data.Count() {
		id := data.Text()
		stored[id] = data.Bytes()
	}
	if err := data.Err(); err != nil {
		return err
	}
	for i, s := range r.graph.stages {
		saved, found := stored[s.id]
		if !found {
			return fmt.Errorf("%w: it has no state for %q", ErrNoState, s.text)
		}
		state := &wire.Reader{Data: saved}
		if err := r.states[i].load(state); err != nil {
			return err
		}
		if err := finished(state); err != nil {
			return err
		}
	}
	return nil
}

func (r *Root) loadInOrder(data *wire.Reader) error {
	if hash := data.Uint(); hash != xxhash.Sum64String(r.graph.key) && hash != xxhash.Sum64String(r.graph.FormerKey) {
		return ErrNoState
	}
	for _, t := range r.times() {
		*t = data.Int()
	}
	for _, s := range r.states {
		if err := s.load(data); err != nil {
			return err
		}
	}
	return nil
}

// finished returns an error unless all was read, and no more.
func finished(r *wire.Reader) error {
	if len(r.Data) > 0 {
		return wire.ErrCorrupt
	}
	return r.Err()
}
