package operator

import (
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/wire"
)

const snapshotVersion = 1

// findHold works back from the output. For each stage it finds a due time after which a rebuilt root must get the
// stage's output right, and from that a time after which it needs the stage's input.
func (r *Root) findHold() int64 {
	hold := r.rt.watermark
	if hold == batch.MinTime || hold == batch.MaxTime {
		return hold
	}
	neededAfter := map[*inlet]int64{}
	for i, s := range slices.Backward(r.graph.stages) {
		exactAfter := r.rt.watermark
		for _, out := range s.outlets {
			if out.to.stage != nil {
				exactAfter = min(exactAfter, Later(neededAfter[out.to], out.to.clock.Early))
			}
		}
		for _, in := range s.inlets {
			if in.reach() == Never {
				neededAfter[in] = batch.MinTime // and no horizon is ever passed
				continue
			}
			t := Later(exactAfter, -in.retention)
			if step := in.clock.Step; step > 1 && t > batch.MinTime { // no row has a time between two steps
				t = Later(floor(t, step), step-1)
			}
			neededAfter[in] = min(t, r.states[i].replayAfter(exactAfter))
			if in.port >= 0 {
				hold = min(hold, Later(neededAfter[in], in.reach()))
			}
		}
	}
	return hold
}

// Hold returns a watermark such that parts with no later Horizon are not needed to rebuild the state as of the last
// Advance. They do no harm either.
func (r *Root) Hold() int64 { return r.hold }

// Missed says that input with event times up to the given one may be missing. The root then withholds every result
// that could be partial. It must be told before it advances past that time, and a rebuilt root must be told again.
func (r *Root) Missed(upTo int64) {
	if upTo <= r.rt.missed {
		return
	}
	r.rt.missed = upTo
	if !slices.ContainsFunc(r.graph.stages, func(s *stage) bool { return !s.traits.monotonic }) {
		return
	}
	for _, in := range r.graph.ports {
		// A result with no window is of whatever was read.
		if in.warmUp() != Never {
			r.rt.withhold(Later(Later(upTo, in.clock.Offset), in.warmUp()))
		}
	}
}

// Snapshot returns the state and the watermark: a version, a hash of the graph, and then each stage's rows.
func (r *Root) Snapshot() []byte {
	var w wire.Writer
	w.Byte(snapshotVersion)
	w.Uint(xxhash.Sum64String(r.graph.key))
	w.Int(r.rt.watermark)
	w.Int(r.hold)
	w.Int(r.rt.missed)
	w.Int(r.rt.withheld)
	for _, s := range r.states {
		s.save(&w)
	}
	return w.Data
}

// Restore replaces the state with a snapshot of the same query. If it fails, the root is as it was.
func (r *Root) Restore(snapshot []byte) error {
	data := wire.Reader{Data: snapshot}
	if version := data.Byte(); version != snapshotVersion {
		return fmt.Errorf("%w: snapshot version %d is not known to this release", wire.ErrCorrupt, version)
	}
	if data.Uint() != xxhash.Sum64String(r.graph.key) {
		return fmt.Errorf("%w: the snapshot is of another query", wire.ErrCorrupt)
	}
	restored := r.graph.NewRoot()
	restored.MaxSize, restored.rt.watermark, restored.hold = r.MaxSize, data.Int(), data.Int()
	restored.Missed(data.Int())
	restored.rt.withheld = data.Int()
	for _, s := range restored.states {
		if err := s.load(&data); err != nil {
			return fmt.Errorf("restore a snapshot: %w", err)
		}
	}
	if data.Err() != nil || len(data.Data) > 0 {
		return fmt.Errorf("restore a snapshot: %w", wire.ErrCorrupt)
	}
	*r = *restored
	return nil
}
