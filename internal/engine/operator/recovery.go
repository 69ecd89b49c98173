package operator

import (
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
)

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
	r.rt.withhold(r.graph.partialUpTo(upTo))
}
