package release

import (
	"maps"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/protocol"
)

// A sink releases frames only once losing its node would lose nothing that rests on them:
//
//	committed ──the target has the rows──► written ──another node has the snapshots──► released

// Delivered says that the target has the rows of the last commit.
type Delivered struct{}

// Keep asks for a copy of [Sink.Written] and its snapshots on another node.
type Keep struct{}

// Kept says that another node has a copy of a state, or that none can be had.
type Kept struct{ State *protocol.SinkState }

func (Delivered) message() {}
func (Keep) action()       {}
func (Kept) message()      {}

// releasing is how far a sink's commits have come on that way.
type releasing struct {
	written, released *protocol.SinkState
	// unwritten is set while the last commit's rows are on their way, and keeps if snapshots are to be copied.
	unwritten, keeps bool
	receipt          protocol.Receipt
	// Roots that share the keys may have sharedHold passed on, and nextHold once all are written up to nextAt.
	sharedHold, nextHold, nextAt int64
}

// KeepSnapshots has a new sink hold back releases that rest on a snapshot, until it is told [Kept].
func (s *Sink) KeepSnapshots() { s.keeps = true }

// Written is the last state whose rows the target has. The caller must not change it.
func (s *Sink) Written() *protocol.SinkState { return s.written }

// settle releases what it can.
func (s *Sink) settle(actions []Action) []Action {
	before := s.written
	if !s.unwritten {
		s.written = new(s.state)
	}
	for _, t := range s.producers {
		if was, now := before.Cut(t.ID).Snapshot, s.written.Cut(t.ID).Snapshot; was > 0 && now != was {
			actions = append(actions, DropSnapshots{t.ID, max(now, was+1)})
		}
	}
	if s.keeps && s.written.HasOtherSnapshots(s.released) {
		actions = append(actions, Keep{})
	} else {
		s.released = s.written
	}
	s.receipt = protocol.Receipt{Term: s.state.Term.Number, Watermark: batch.MinTime, Rows: s.written.Emitted, Own: s.written.Own()}
	s.settleShares()
	return actions
}

// settleShares lags the hold of roots that share the keys. One root that took over from them all would go on from the
// slowest's watermark, and needs every frame that any of them needed there.
func (s *Sink) settleShares() {
	least, most, hold := batch.MaxTime, batch.MinTime, batch.MaxTime
	for _, t := range s.producers {
		if t.Shares > 1 {
			c := s.released.Cut(protocol.CutID(t))
			least, most, hold = min(least, c.Watermark), max(most, c.Watermark), min(hold, c.Hold)
		}
	}
	if most < least {
		return
	}
	if least >= s.nextAt {
		s.sharedHold, s.nextHold, s.nextAt = s.nextHold, hold, most
	}
	if least == most {
		s.sharedHold = hold
	}
}

func (s *Sink) passAll(actions []Action) []Action {
	for _, u := range s.links {
		actions = pass(actions, u.link, &u.passed, s.releaseFor(u.task))
	}
	return actions
}

// releaseFor returns what a producer may forget. Roots that share the keys share their sources too, so those may drop
// only what all of them have released.
func (s *Sink) releaseFor(t protocol.Task) protocol.Release {
	id, r := protocol.CutID(t), protocol.NothingReleased()
	committed, released := s.state.Cut(id), s.released.Cut(id)
	if r.Written = s.receipt; t.Kind == protocol.KindSource {
		r.Through = map[string]uint64{t.ID: released.Seq}
		return r
	}
	r.Watermark, r.CommittedHold, r.Own, r.Misses, r.Standby = committed.Watermark, committed.Hold, committed.Own, committed.Misses, t.StandbyOf != ""
	r.Hold, r.Through, r.Written.Watermark = released.Hold, released.Through, s.written.Cut(id).Watermark
	if !s.Cleared(t) { // the results before its cut-over are an earlier version's, which has yet to write them
		r.Written.Watermark = batch.MinTime
	}
	if t.Shares <= 1 {
		return r
	}
	r.Hold, r.Through = s.sharedHold, maps.Clone(r.Through)
	for _, other := range s.producers {
		for source, seq := range r.Through {
			r.Through[source] = min(seq, s.released.Cut(protocol.CutID(other)).Through[source])
		}
		r.Written.Watermark = min(r.Written.Watermark, s.written.Cut(protocol.CutID(other)).Watermark)
	}
	return r
}

// LastReceipt returns that for a source of a query that has finished.
func (s *Sink) LastReceipt(source protocol.Task) protocol.Receipt {
	for _, t := range s.producers {
		if t.StandbyOf == "" && (t.Free() || t.Node == source.Node && (t.ID == source.ID || t.Fixed)) {
			r := s.releaseFor(t)
			r.Written.Hold, r.Written.Through, r.Written.Final = r.Hold, r.Through[source.ID], true
			return r.Written
		}
	}
	return protocol.NoReceipt()
}

// catchUp accounts for results that this sink has no record of, and a source has a receipt for. The target is known to
// have so many rows.
func catchUp(now time.Time, next *protocol.SinkState, r protocol.Receipt, inTarget int64) (note string) {
	next.Emitted, next.Retired = max(next.Emitted, r.Rows), next.Retired.Plus(r.Own.Minus(next.Own()))
	if r.Term != next.Term.Number {
		next.Doubt(now, protocol.HomeLost)
		return protocol.HomeLost
	}
	next.Doubt(now, protocol.HomeRestored)
	if inTarget >= r.Rows {
		return protocol.HomeRestored
	}
	next.Retired.Gaps++
	next.Loss = protocol.Incident{At: now.UTC(), Text: "the home's folder and its sink's file were restored from a copy, so the results since then are missing"}
	return next.Loss.Text
}
