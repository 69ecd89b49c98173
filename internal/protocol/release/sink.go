package release

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/protocol"
)

// Start has a sink dial its inputs.
type Start struct{}

// Greeted says whether the producer on a link is in place.
type Greeted struct {
	Link    Link
	Present bool
}

// Unit is a whole unit that has come to the sink.
type Unit struct {
	protocol.Unit
	Link Link
	Rows int64
	// End is the frame that ended it, and Snapshot where that frame's snapshot was stored.
	End      protocol.Frame
	Snapshot uint64
}

// Gathered brings the units for one commit, and where in the target their rows will go. It says that the last delivery
// has been written, and how many of its rows may have been written twice.
type Gathered struct {
	Units    []Unit
	Mark     []byte
	Repeated int64
	// InTarget is how many of the query's rows the target has, if a unit has a receipt.
	InTarget int64
	// Version is that of the target.
	Version int
}

// Arrange brings the next layout, which the sink takes over.
type Arrange struct {
	Layout *protocol.Layout
	// HandedOver, if set, reports whether a node was retired, so that nothing is lost with its sources.
	HandedOver func(nodeID string) bool
}

// Stored says that the last [Store] is durable. No other message may come between the two.
type Stored struct{}

// Store makes a new state, a new layout or both durable, in one step. If that fails, the sink is as it was.
type Store struct {
	State  *protocol.SinkState
	Layout *protocol.Layout
	Notes  []string
}

// Refuse says why a layout cannot be taken.
type Refuse struct{ Err error }

// Dial opens a link to a producer, which resumes from a cut. Failures counts the links before it that brought nothing.
type Dial struct {
	Link     Link
	Task     protocol.Task
	From     protocol.Cut
	Release  protocol.Release
	Failures int
}

// DropSnapshots drops an input's snapshots before a place in its log.
type DropSnapshots struct {
	Input  string
	Before uint64
}

func (Start) message()        {}
func (Greeted) message()      {}
func (Gathered) message()     {}
func (Arrange) message()      {}
func (Stored) message()       {}
func (Store) action()         {}
func (Refuse) action()        {}
func (Dial) action()          {}
func (DropSnapshots) action() {}

// Sink decides what a sink commits, and what that releases. It takes units only from the links that it has dialled for
// the newest layout, each of which resumes from what was committed before it.
type Sink struct {
	state  protocol.SinkState
	layout *protocol.Layout
	// producers are the tasks that feed the sink in the layout.
	producers []protocol.Task
	limit     int64
	started   bool
	links     []*upstream
	lastLink  Link
	storing   Store
	releasing
}

type upstream struct {
	link     Link
	task     protocol.Task
	greeted  bool
	failures int
	passed   protocol.Release
}

// NewSink returns the machine of a sink with what it has stored. It takes up to limit rows, or all if that is negative.
func NewSink(state protocol.SinkState, layout *protocol.Layout, limit int64) *Sink {
	return &Sink{state: state, layout: layout, producers: layout.Producers(protocol.SinkID), limit: limit, releasing: releasing{
		written: state.Written(), released: new(protocol.SinkState), unwritten: state.Pending != nil,
		sharedHold: batch.MinTime, nextHold: batch.MinTime, nextAt: batch.MinTime,
	}}
}

// Step takes [Start], [Greeted], [Lost], [Gathered], [Arrange], [Follow], [End], [Counted], [Stored], [Delivered] and [Kept]. For
// those that change its state it returns one [Store] or [Refuse], and otherwise [HangUp], [Dial], [Pass], [Keep] and [DropSnapshots].
func (s *Sink) Step(now time.Time, m Message) []Action {
	switch m := m.(type) {
	case Start:
		s.started = true
		return s.connect(s.settle(nil))
	case Greeted:
		if u := s.upstream(m.Link); u != nil {
			u.greeted = m.Present
		}
	case Lost:
		if u := s.upstream(m.Link); u != nil {
			return s.dial(s.hangUp(nil, u), u.task, u.failures+1)
		}
	case Gathered:
		s.storing = s.account(now, m)
		return []Action{s.storing}
	case Arrange:
		return s.arrange(now, m.Layout, m.HandedOver)
	case Follow:
		s.storing = s.follow(now, m)
		return []Action{s.storing}
	case Counted:
		s.storing = s.count(m)
		return []Action{s.storing}
	case End:
		s.storing = s.end(m)
		return []Action{s.storing}
	case Stored:
		return s.adopt(s.storing)
	case Delivered:
		s.unwritten = false
		return s.passAll(s.settle(nil))
	case Kept:
		s.released = m.State
		return s.passAll(s.settle(nil))
	}
	return nil
}

func (s *Sink) upstream(link Link) *upstream {
	return s.find(func(u *upstream) bool { return u.link == link })
}

func (s *Sink) upstreamOf(id string) *upstream {
	return s.find(func(u *upstream) bool { return u.task.ID == id })
}

func (s *Sink) find(matches func(*upstream) bool) *upstream {
	if i := slices.IndexFunc(s.links, matches); i >= 0 {
		return s.links[i]
	}
	return nil
}

// account returns the state with the units applied.
func (s *Sink) account(now time.Time, m Gathered) Store {
	next, rows := s.state.Clone(), protocol.Delivery{Mark: m.Mark, Version: m.Version, At: now.UTC(), Before: map[string]protocol.Cut{}}
	next.Commits++
	if m.Repeated > 0 {
		next.Repeated, next.Repeat = next.Repeated+m.Repeated, protocol.SentAgain(now)
	}
	var notes []string
	for _, unit := range m.Units {
		u := s.upstream(unit.Link)
		if u == nil {
			continue // its successor resumes from before it
		}
		u.failures = 0
		if r := unit.End.Receipt; r != nil {
			notes = append(notes, catchUp(now, &next, *r, m.InTarget))
		}
		before := next.Cut(unit.Input)
		rows.Before[unit.Input] = s.state.Cut(unit.Input)
		after, damage := advanced(before, u.task, &unit)
		if after.Own.Gaps > before.Own.Gaps {
			next.Loss = protocol.Incident{At: now.UTC(), Text: wentBack}
			next.Retired.Rereads++
		} else if after.Own.Rereads > before.Own.Rereads && u.task.Kind == protocol.KindSource {
			next.Repeat = protocol.Incident{At: now.UTC(), Text: u.task.Node + " was restored from a copy, and has read its input again"}
		}
		next.Cuts[unit.Input], notes = after, append(notes, damage...)
		if unit.Rows > 0 {
			rows.Units, rows.Rows = append(rows.Units, unit.Unit), rows.Rows+unit.Rows
		}
	}
	if s.limit >= 0 {
		rows.Rows = min(rows.Rows, s.limit-next.Emitted)
	}
	if rows.Rows > 0 {
		next.Mark, next.Marked = m.Mark, next.Emitted
		next.Pending, next.Emitted, next.Deliveries = &rows, next.Emitted+rows.Rows, next.Deliveries+1
	}
	return Store{State: &next, Notes: notes}
}

// advanced returns a producer's cut after one more of its units.
func advanced(c protocol.Cut, producer protocol.Task, unit *Unit) (_ protocol.Cut, notes []string) {
	end := &unit.End
	c.Counters, c.Ended = c.Counters.Max(end.Counters), end.Ended
	switch {
	case producer.Kind != protocol.KindSource:
	case end.Receipt != nil:
		c.Seq, c.Numbering = end.Receipt.Through, protocol.Numbering{}
		return c, nil
	case end.Kind == protocol.RewoundFrame:
		c.Seq, c.Numbering, c.Own = end.Seq, end.Numbering, c.Own.Plus(end.Own)
		return c, nil
	case end.Seq <= c.Seq: // the source always keeps its last frame
		unit.Rows = 0
		return c, nil
	default:
		gaps, notes := continuity(producer, c.Seq, end.Previous)
		c.Seq, c.Numbering, c.Own = end.Seq, end.Numbering, c.Own.Plus(end.Own)
		c.Own.Gaps += gaps
		return c, notes
	}
	c.Watermark, c.Hold, c.Own = end.Watermark, max(c.Hold, end.Hold), end.Own
	if end.Misses != nil {
		c.Misses = end.Misses
	}
	if unit.Snapshot > 0 {
		c.Snapshot, c.Through, c.Horizon = unit.Snapshot, end.Through, end.Horizon
	} else if c.Snapshot > 0 && c.Hold >= c.Horizon {
		c.Snapshot, c.Horizon = 0, 0 // Through stays, since a source that is leaving waits to hear it
	}
	return c, nil
}

// arrange chooses where new sources start in the same step that stops the tasks that do not know them.
func (s *Sink) arrange(now time.Time, next *protocol.Layout, handedOver func(string) bool) []Action {
	if !next.Succeed(s.layout, s.joiningWatermark()) {
		next = s.layout
	}
	for _, root := range next.Producers(protocol.SinkID) {
		// A snapshot says how far it has read each source. A combiner would bring the same rows again.
		if s.state.Cut(root.ID).Snapshot > 0 && slices.ContainsFunc(next.Producers(root.ID), protocol.Task.Free) {
			return []Action{Refuse{errors.New("the root cannot be given a combiner while it rests on a snapshot")}}
		}
	}
	state := s.amended()
	if err := state.ShareCut(s.layout, next); err != nil {
		return []Action{Refuse{err}}
	}
	if s.unwritten && len(state.Cuts) > len(s.state.Cuts) {
		return []Action{Refuse{errors.New("the root's state cannot be split while its results are being written")}}
	}
	s.storing = Store{Layout: next, Notes: state.RetireInputs(now, s.layout, next, handedOver)}
	beginRoots(&state, next.Producers(protocol.SinkID))
	if state.Retired != s.state.Retired || !maps.EqualFunc(state.Cuts, s.state.Cuts, protocol.Cut.Equal) {
		s.storing.State = &state
	}
	return []Action{s.storing}
}

// joiningWatermark is where a new source must start: windows before it have been emitted without its rows.
func (s *Sink) joiningWatermark() *int64 {
	if !s.state.Earlier.Of(protocol.AllSites).Reached {
		return nil // they are the earlier version's, which has the source too
	}
	var latest *int64
	for _, t := range s.layout.Tasks {
		if w := s.state.Cut(t.ID).Watermark; t.Free() && w != batch.MinTime && (latest == nil || w > *latest) {
			latest = &w
		}
	}
	return latest
}

// adopt acts on what has become durable.
func (s *Sink) adopt(stored Store) (actions []Action) {
	before := s.state
	if stored.State != nil {
		s.state = *stored.State
	}
	delivering := s.state.Pending != nil && s.state.Pending != before.Pending
	s.unwritten = s.unwritten || delivering
	actions = s.settle(actions)
	for _, t := range s.producers {
		was, now := before.Cut(protocol.CutID(t)).Snapshot, s.state.Cut(protocol.CutID(t)).Snapshot
		// The sources now drop what a new snapshot covers, and a standby may not have had all of that.
		// A root that does not know where the query ends may be sending results from beyond that.
		if u := s.upstreamOf(t.ID); u != nil && (t.StandbyOf != "" && now > was || before.Until(t.Site()) == nil && s.state.Until(t.Site()) != nil) {
			actions = s.dial(s.hangUp(actions, u), t, 0)
		}
	}
	if stored.Layout != nil {
		s.layout, s.producers = stored.Layout, stored.Layout.Producers(protocol.SinkID)
	}
	if stored.Layout != nil || s.state.Earlier != before.Earlier {
		actions = s.connect(s.settle(actions))
	}
	if delivering { // one release will say that it is committed and written
		return actions
	}
	return s.passAll(actions)
}

// connect makes the links match the layout.
func (s *Sink) connect(actions []Action) []Action {
	if !s.started {
		return actions
	}
	var kept []*upstream
	var missing []protocol.Task
	for _, t := range s.producers {
		u := s.find(func(u *upstream) bool { return u.task.ID == t.ID && u.task.Epoch == t.Epoch })
		if u == nil {
			u = s.find(func(u *upstream) bool { return u.canTakeOver(t) })
		}
		if u == nil {
			missing = append(missing, t)
			continue
		}
		u.task, kept = t, append(kept, u)
	}
	for _, u := range slices.Clone(s.links) {
		if !slices.Contains(kept, u) {
			actions = s.hangUp(actions, u)
		}
	}
	for _, t := range missing {
		actions = s.dial(actions, t, 0)
	}
	return actions
}

// canTakeOver reports whether this is a live standby where a root is to run.
func (u *upstream) canTakeOver(root protocol.Task) bool {
	return u.greeted && u.task.StandbyOf == root.ID && u.task.Node == root.Node && slices.Equal(u.task.Inputs, root.Inputs)
}

func (s *Sink) hangUp(actions []Action, u *upstream) []Action {
	s.links = slices.DeleteFunc(s.links, func(other *upstream) bool { return other == u })
	return append(actions, HangUp{Link: u.link})
}

func (s *Sink) dial(actions []Action, t protocol.Task, failures int) []Action {
	from := s.state.Cut(protocol.CutID(t))
	if from.Ended || !s.state.Earlier.Of(t.Site()).Chosen {
		return actions
	}
	s.lastLink++
	u := &upstream{link: s.lastLink, task: t, failures: failures, passed: s.releaseFor(t)}
	s.links = append(s.links, u)
	return append(actions, Dial{Link: u.link, Task: t, From: from, Release: u.passed, Failures: failures})
}

// State is what has been committed. The caller must not change it.
func (s *Sink) State() *protocol.SinkState { return &s.state }

// Layout is the stored layout, which has version 0 before the first.
func (s *Sink) Layout() *protocol.Layout { return s.layout }

// Producers are the tasks that feed the sink.
func (s *Sink) Producers() []protocol.Task { return s.producers }

// LinkTo returns the link to a producer, or 0, and whether the producer is in place.
func (s *Sink) LinkTo(id string) (link Link, greeted bool) {
	if u := s.upstreamOf(id); u != nil {
		return u.link, u.greeted
	}
	return 0, false
}

// Complete reports whether the query has nothing more to emit. If it is closed, no source will be added.
func (s *Sink) Complete(closed bool) bool {
	if s.limit >= 0 && s.state.Emitted >= s.limit {
		return true
	}
	if !slices.ContainsFunc(s.layout.Tasks, func(t protocol.Task) bool { return t.Kind == protocol.KindSource }) {
		return closed && s.layout.Version > 0 && s.state.Earlier.Of(protocol.AllSites).Reached
	}
	return !slices.ContainsFunc(s.producers, func(t protocol.Task) bool { return t.StandbyOf == "" && !s.state.Cut(t.ID).Ended })
}
