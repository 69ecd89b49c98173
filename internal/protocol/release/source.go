package release

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/protocol"
)

// fineSpans is how many commits are indexed singly. Beyond that they are indexed in runs, so memory stays flat.
const fineSpans = 1024

// freshness is how often a watermark is announced though it closes nothing, so that the status does not fall behind.
const freshness = int64(time.Minute)

// Spooled says that a source has committed frames, of so many bytes, before the place Next in its log.
type Spooled struct {
	Frames []protocol.EncodedFrame
	Bytes  int64
	Next   uint64
}

// Room says how much of its quota a source's log uses. Blocked is set while the disk has no room for a commit.
type Room struct {
	Quota, Used int64
	Blocked     bool
}

// Dialled brings a consumer's hello.
type Dialled struct {
	Link  Link
	Peer  string
	Hello protocol.Hello
}

// Sent says that a consumer has been sent the frames up to Seq.
type Sent struct {
	Link Link
	Seq  uint64
}

// Leaving says that the node is being retired, so that all frames must be made durable elsewhere once the last is spooled.
type Leaving struct{}

// Finished brings the last receipt.
type Finished struct{ Receipt protocol.Receipt }

// Serve sends a consumer the frames that it lacks. None is before the place From in the log.
type Serve struct {
	Link Link
	From uint64
}

// Press asks a consumer for a snapshot.
type Press struct{ Link Link }

// Remember stores a receipt, no later than the trim that follows it.
type Remember struct{ Receipt protocol.Receipt }

// Trim drops the frames before a place in the log.
type Trim struct{ Before uint64 }

func (Spooled) message()  {}
func (Room) message()     {}
func (Dialled) message()  {}
func (Sent) message()     {}
func (Leaving) message()  {}
func (Finished) message() {}
func (Serve) action()     {}
func (Press) action()     {}
func (Trim) action()      {}
func (Remember) action()  {}

// Source decides who may read a source's frames, and keeps them until the sink has released them. It always keeps the
// last, which tells a rebuilt consumer the source's watermark and counters.
type Source struct {
	id     string
	layout *protocol.Layout
	room   Room
	spans  []span
	// total is all that was spooled, and next where in the log the next frame will be, at the earliest.
	total     amount
	next      uint64
	consumers []*consumer
	// sent is how far the slowest consumer has come, or had come when the last one left.
	sent    uint64
	receipt protocol.Receipt
	// direct is set if the sink takes its frames itself.
	direct  bool
	dropped uint64
	// final is the last frame that it will make, once it has.
	final   uint64
	leaving bool
}

type amount struct{ bytes, rows int64 }

// span indexes a run of frames in the log.
type span struct {
	previous, first, last uint64 // frame numbers
	// from is at or before the first frame's place in the log, and after every earlier frame's.
	from    uint64
	horizon int64
	before  amount
}

type consumer struct {
	link Link
	peer string
	task protocol.Task
	// pressed is the last frame before which it was asked for a snapshot.
	sent, pressed uint64
	awaited       int64
	// bridged is set if frames may be released under it. A standby may lack the snapshot that released them.
	bridged bool
	// leads is set if the sink takes its results. A standby, or a root that was replaced, may be dead and still
	// connected, and must not hold the spool.
	leads bool
}

// NewSource returns the machine of a source task, which must then be told of the frames in its log. Its checkpoint names
// the last frame that had been dropped by then. Any others that the log lacks are taken to have been dropped since.
func NewSource(id string, dropped uint64, receipt protocol.Receipt) *Source {
	return &Source{id: id, receipt: receipt, layout: new(protocol.Layout), dropped: dropped}
}

// Step takes [Spooled], [Room], [Dialled], [Sent], [Released], [Leaving], [Finished] and [Lost]. It returns [Serve], [HangUp], [Press],
// [Remember] and [Trim].
func (s *Source) Step(_ time.Time, m Message) (actions []Action) {
	switch m := m.(type) {
	case Spooled:
		s.index(m)
	case Room:
		s.room = m
	case Dialled:
		actions = s.admit(m)
	case Sent:
		if c := s.consumer(m.Link); c != nil {
			c.sent = m.Seq
		}
	case Released:
		if c := s.consumer(m.Link); c != nil {
			actions = s.release(c, m.Release)
		}
	case Finished:
		actions = s.remember(m.Receipt)
	case Leaving:
		s.leaving = true
	case Lost:
		s.consumers = slices.DeleteFunc(s.consumers, func(c *consumer) bool { return c.link == m.Link })
	}
	s.findSlowest()
	for _, c := range s.consumers {
		if s.needsSnapshot(c) {
			c.pressed = c.sent
			actions = append(actions, Press{c.link})
		}
	}
	return actions
}

func (s *Source) consumer(link Link) *consumer {
	for _, c := range s.consumers {
		if c.link == link {
			return c
		}
	}
	return nil
}

func (s *Source) index(m Spooled) {
	if len(s.spans) == 0 {
		s.dropped = max(s.dropped, m.Frames[0].Previous)
	}
	if n := len(s.spans); n < fineSpans || s.total.bytes-s.spans[n-1].before.bytes > s.room.Quota/fineSpans {
		s.spans = append(s.spans, span{previous: m.Frames[0].Previous, first: m.Frames[0].Seq, from: s.next, horizon: batch.MinTime, before: s.total})
	}
	latest := &s.spans[len(s.spans)-1]
	for i := range m.Frames {
		f := &m.Frames[i]
		latest.last, latest.horizon = f.Seq, max(latest.horizon, f.Horizon)
		s.total.rows += int64(f.Rows)
		if s.final = 0; f.Ended || f.Left {
			s.final = f.Seq
		}
	}
	s.total.bytes += m.Bytes
	s.next = m.Next
}

// admit serves only consumers that the newest layout names.
func (s *Source) admit(m Dialled) (actions []Action) {
	hello := m.Hello
	if hello.Layout.Replaces(s.layout) {
		s.layout = hello.Layout
	}
	self, _ := hello.Layout.Find(hello.Consumer)
	c := &consumer{
		link: m.Link, peer: m.Peer, task: self, sent: hello.After, pressed: min(hello.After, hello.Release.Through[s.id]),
		awaited: batch.MaxTime, bridged: self.Kind != protocol.KindSink && !hello.Release.Standby,
	}
	var named []*consumer
	for _, other := range append(s.consumers, c) {
		if s.layout.Feeds(s.id, other.peer) {
			named = append(named, other)
		} else {
			actions = append(actions, HangUp{other.link, fmt.Sprintf("%s no longer feeds a task on %s", s.id, other.peer)})
		}
	}
	s.consumers = named
	if s.consumer(m.Link) == nil {
		return actions
	}
	from := s.next
	if rest := s.after(hello.After); len(rest) > 0 {
		from = rest[0].from
	}
	return slices.Concat(actions, []Action{Serve{m.Link, from}}, s.release(c, hello.Release))
}

// release drops the frames at the front that the sink no longer needs. Frames that have not been sent stay even if
// their windows have closed, so that their rows are counted as late.
func (s *Source) release(c *consumer, r protocol.Release) []Action {
	if r.Standby {
		return nil
	}
	c.awaited = r.Awaited
	for _, other := range s.consumers {
		other.leads = other == c || other.leads && c.task.Shares > 1
	}
	s.findSlowest()
	through := r.Through[s.id]
	if !s.Made(through) {
		through = 0
	}
	s.direct = c.task.Kind == protocol.KindSink
	r.Written.Hold, r.Written.Through = r.Hold, through
	return append(s.remember(r.Written), s.dropWhile(func(sp span) bool {
		return sp.last <= s.sent && (sp.last <= through || r.Hold != batch.MinTime && sp.horizon <= r.Hold)
	})...)
}

func (s *Source) remember(r protocol.Receipt) []Action {
	if r = s.receipt.Join(r); r == s.receipt {
		return nil
	}
	s.receipt = r
	return []Action{Remember{r}}
}

// Receipt is what a consumer is greeted with.
func (s *Source) Receipt() protocol.Receipt { return s.receipt }

// dropWhile drops spans at the front, but never the last.
func (s *Source) dropWhile(needless func(span) bool) []Action {
	n := 0
	for n < len(s.spans)-1 && needless(s.spans[n]) {
		n++
	}
	if n == 0 {
		return nil
	}
	s.dropped = s.spans[n-1].last
	s.spans = slices.Delete(s.spans, 0, n)
	return []Action{Trim{s.spans[0].from}}
}

func (s *Source) findSlowest() {
	anyLeads, first := slices.ContainsFunc(s.consumers, func(c *consumer) bool { return c.leads }), true
	for _, c := range s.consumers {
		if c.leads == anyLeads && (first || c.sent < s.sent) {
			s.sent, first = c.sent, false
		}
	}
}

// needsSnapshot reports whether what a merge has been sent, but still rests on, fills half the spool or has stopped the
// source, or would go with its node.
func (s *Source) needsSnapshot(c *consumer) bool {
	if c.task.Kind == protocol.KindSink {
		return false
	}
	if s.leaving && c.pressed < s.final && s.final <= c.sent {
		return true
	}
	unsent := s.beyond(c.sent).Bytes
	held := s.beyond(c.pressed).Bytes - unsent
	return held > s.room.Quota/2 || held > 0 && unsent == 0 && s.Full()
}

// after returns the spans that have a frame beyond seq.
func (s *Source) after(seq uint64) []span {
	i, _ := slices.BinarySearchFunc(s.spans, seq+1, func(sp span, seq uint64) int { return cmp.Compare(sp.last, seq) })
	return s.spans[i:]
}

// Made reports whether a frame may be one of its own. If a consumer has had another, the source has gone back.
func (s *Source) Made(seq uint64) bool {
	if seq <= s.dropped {
		return true
	}
	rest := s.after(seq - 1)
	return len(rest) > 0 && (seq >= rest[0].first || seq == rest[0].previous)
}

// Backlog is frames that wait.
type Backlog struct {
	Bytes, Rows int64
	// Oldest is the first one's number, and so its time.
	Oldest uint64
}

func (s *Source) beyond(seq uint64) Backlog {
	rest := s.after(seq)
	if len(rest) == 0 {
		return Backlog{}
	}
	first := rest[0]
	return Backlog{Bytes: s.total.bytes - first.before.bytes, Rows: s.total.rows - first.before.rows, Oldest: max(first.first, seq)}
}

// Unsent is what the slowest consumer that counts has not been sent.
func (s *Source) Unsent() Backlog { return s.beyond(s.sent) }

// Undelivered is what is unsent, or on its way to a sink that has not written it.
func (s *Source) Undelivered() Backlog {
	if s.direct {
		return s.beyond(s.receipt.Through)
	}
	return s.Unsent()
}

// Full reports whether the source must wait for a release. A spool with only its last commit has nothing to release.
func (s *Source) Full() bool {
	return len(s.spans) > 1 && (s.room.Blocked || s.room.Used >= s.room.Quota)
}

// HandedOver reports whether it has made its last frame, and the sink needs none again.
func (s *Source) HandedOver() bool { return s.final > 0 && s.receipt.Through >= s.final }

// Dropped is the last frame that was released.
func (s *Source) Dropped() uint64 { return s.dropped }

// Previous returns the frame that a consumer's next one should name as the one before it. That is the consumer's last if
// all between them were released, as they can be under a merge that replays them. Any other gap is damage, which the
// consumer must see.
func (s *Source) Previous(link Link, named uint64) uint64 {
	if c := s.consumer(link); c != nil && c.bridged && c.sent > 0 && c.sent < named && named <= s.dropped {
		return c.sent
	}
	return named
}

// Awaited returns the least watermark that is worth announcing after another, as far as the consumers know.
func (s *Source) Awaited(announced int64) int64 {
	if announced == batch.MinTime {
		return announced + 1
	}
	awaited := min(announced-announced%freshness, batch.MaxTime-freshness) + freshness
	for _, c := range s.consumers {
		if c.awaited == protocol.EveryWatermark || c.awaited > announced {
			awaited = min(awaited, max(c.awaited, announced+1))
		}
	}
	return awaited
}
