package reader

import (
	"cmp"
	"time"

	"github.com/weirstream/weir/internal/wire"
)

// inboxInput reads an inbox by one cursor.
type inboxInput struct {
	*Base
	inbox     *inbox
	cursor    string
	partition *Partition
	// cut is the end of the blocks that were cut, and done the end of those handed on.
	cut, done mark
	// formerly is where the checkpoint stood, which may have been in another inbox.
	formerly mark
	// current is the record that cut is inside, if any.
	current *record
	// head and feeding are the inbox's, as last seen.
	head    mark
	feeding health
	// storing says that messages were then on their way to the disk, and may have their time of arrival already.
	storing bool
	// fault is the store's; told is the last fault that was warned of.
	fault error
	told  string
	// These are when the input was last held up or had rows, asked its feed for an answer, and gave the feed's warning.
	stirredAt, askedAt, warnedAt time.Time
	leave                        func()
}

// join finds where the input starts, and has the inbox keep everything from there on.
func (in *inboxInput) join(saved *wire.Reader) error {
	box := in.inbox
	box.writing.Lock()
	defer box.writing.Unlock()
	in.observe()
	resumed := false
	if saved != nil {
		id, l, at := saved.Text(), LoadPartition(saved), readMark(saved)
		in.partition.Watermark, in.partition.hadRow, in.cut, in.formerly = l.Watermark, l.hadRow, at, at
		if resumed = id == box.id && at.number <= in.head.number && at.seq <= in.head.seq; !resumed && id == box.id {
			in.Lose(-1)
			in.Warn("the end of the inbox of %s is damaged: rows may be lost", in.Name)
			in.cut, resumed = in.head, true
		}
	}
	if !resumed {
		in.cut, in.Skipped = in.head, in.Latest && saved == nil && in.head.number > 0
	}
	// One whose source has been replaced goes on with all that the new inbox has.
	if !resumed && (!in.Latest || saved != nil) {
		first, err := in.fetch(0)
		if err != nil {
			return err
		} else if first != nil {
			in.cut = first.mark
		}
	}
	in.done = in.cut
	var known bool
	box.change(func() {
		_, known = box.cursors[in.cursor]
		box.cursors[in.cursor], box.readers[in] = in.cut.seq, true
	})
	if known {
		return nil
	}
	err := box.saveCursors()
	if err != nil {
		box.change(func() { delete(box.cursors, in.cursor); delete(box.readers, in) })
	}
	return err
}

// fetch returns the first sound record from a Seq on, or nil. The numbering shows what a damaged one held.
func (in *inboxInput) fetch(seq uint64) (*record, error) {
	for {
		entry, found, err := in.inbox.log.Next(messagesKind, seq)
		if !found {
			return nil, err
		}
		if r, err := decodeRecord(entry); err == nil {
			return r, nil
		}
		seq = entry.Seq + 1
	}
}

// observe reports whether any message may be held up on its way in.
func (in *inboxInput) observe() (heldUp bool) {
	box := in.inbox
	box.mu.Lock()
	defer box.mu.Unlock()
	heldUp = !box.up || box.blocked > 0 || box.upsets != in.feeding.upsets
	in.head, in.feeding, in.storing = box.head, box.health, box.reserved > 0
	return heldUp
}

// span is a stretch of an inbox, with what was lost or repeated in it.
type span struct {
	from, end     mark
	lost, repeats int64
	gaps          []gap
}

// cutSpan fills b with the next messages.
func (in *inboxInput) cutSpan(b *Block, most int) span {
	s := span{from: in.cut}
	for in.Ready() && len(b.Data) < BlockSize && len(b.Messages) < most {
		if in.current == nil {
			if in.current, in.fault = in.fetch(in.cut.seq); in.fault != nil {
				break
			} else if in.current == nil {
				in.current = &record{mark: mark{seq: in.head.seq - 1, number: in.head.number, bytes: in.head.bytes}}
			}
		}
		r := in.current
		if in.cut.number <= r.number {
			s.repeats += r.repeats
			s.lost, in.cut = s.lost+r.number-in.cut.number, r.mark
			if r.gap != "" {
				s.gaps = append(s.gaps, gap{r.gap, r.gapSize})
			}
		}
		rest := r.messages[min(in.cut.number-r.number, int64(len(r.messages))):]
		for ; len(rest) > 0 && len(b.Data) < BlockSize && len(b.Messages) < most; rest = rest[1:] {
			m := b.AddMessage(rest[0], r.arrived)
			if len(r.sentBy) == len(r.messages) {
				m.sender = r.sentBy[len(r.sentBy)-len(rest)]
			}
			if len(r.topics) == len(r.messages) {
				m.Topic = r.topics[len(r.topics)-len(rest)]
			}
			in.cut.number, in.cut.bytes = in.cut.number+1, in.cut.bytes+int64(len(rest[0]))
		}
		if len(rest) == 0 {
			in.cut.seq, in.current = r.seq+1, nil
		}
	}
	s.end = in.cut
	return s
}

func (in *inboxInput) Read(b *Block, most int, now time.Time) (bool, error) {
	heldUp, attentive := in.observe(), in.Clock.Attentive(now)
	from := in.cut
	in.fault = nil
	s := in.Member.nextSpan(from, b, most, func() span { return in.cutSpan(b, most) })
	if in.cut != s.end {
		in.cut, in.current = s.end, nil
	}
	in.tell(now)
	if heldUp || in.fault != nil {
		in.partition.Disturb()
		in.stirredAt = now
	} else if in.cut.number != from.number {
		in.stirredAt = now
	} else if in.cut == from && attentive && (!in.storing || !in.byArrival) {
		in.rest(now)
	}
	if in.cut == from {
		return false, nil
	}
	b.Partition, b.Origin, b.stored = in.partition, in.partition.Name, true
	b.Advance = func(int64) int64 {
		in.done = s.end
		if s.repeats > 0 {
			in.Warn("%s: the broker has sent %d messages again, as they were not acknowledged", in.Name, s.repeats)
			in.Repeat(s.repeats)
		}
		in.reportLoss(s.lost, s.gaps)
		return 0
	}
	return true, nil
}

// rest counts the time without messages as quiet. A connection that hangs brings none either, so with a server that
// time ends at its last answer.
func (in *inboxInput) rest(now time.Time) {
	answered := in.feeding.caughtUp
	if answered.IsZero() {
		in.Clock.Quiet(in.partition, now)
		return
	}
	if answered.After(in.stirredAt) {
		in.Clock.Quiet(in.partition, answered)
	}
	every := min(in.Clock.idle/10, 5*time.Second)
	if in.Clock.Column >= 0 && min(now.Sub(in.askedAt), now.Sub(in.stirredAt)) >= max(every, in.Clock.Tick()/2) {
		in.askedAt = now
		in.inbox.asked.Fire()
	}
}

// gap is a loss of messages before they reached the inbox. Its size is 0 if unknown.
type gap struct {
	reason string
	size   int64
}

func (in *inboxInput) reportLoss(messages int64, gaps []gap) {
	if messages > 0 {
		in.Warn("%d messages of %s were lost, because its inbox was full or damaged", messages, in.Name)
		if in.ManyRows {
			messages = -1
		}
		in.Lose(messages)
	}
	for _, gap := range gaps {
		in.Warn("%s: %s", in.Name, gap.reason)
		in.Lose(cmp.Or(gap.size, -1))
	}
}

// tell warns once of each outage, and once a minute of what the feed finds amiss.
func (in *inboxInput) tell(now time.Time) {
	if in.feeding.warning != "" && now.Sub(in.warnedAt) >= time.Minute {
		in.Warn("%s: %s", in.Name, in.feeding.warning)
		in.warnedAt = now
	}
	c := in.Condition()
	if c.State != "" && c.Detail != in.told && c.Detail != Connecting && c.State != Throttled {
		in.Warn("%s: %s; trying again", in.Name, c.Detail)
	}
	in.told = c.Detail
}

const Connecting = "connecting"

func (in *inboxInput) Condition() Condition {
	c := Condition{BacklogBytes: max(0, in.head.bytes-in.cut.bytes)}
	switch {
	case in.fault != nil:
		c.State, c.Detail = Unreadable, in.fault.Error()
	case in.feeding.fault != nil:
		c.State, c.Detail = Disconnected, in.feeding.fault.Error()
	case !in.feeding.up:
		c.State, c.Detail = Disconnected, Connecting
	case in.feeding.blocked > 0:
		c.State, c.Detail = Throttled, "the inbox is full, so senders are held back"
	}
	return c
}

func (in *inboxInput) Ready() bool          { return in.cut.seq < in.head.seq && in.fault == nil }
func (in *inboxInput) Least() (int64, bool) { return in.partition.Watermark, true }
func (in *inboxInput) Close()               { in.leave() }

// Exhausted implements [Kept]. The feed has been stopped.
func (in *inboxInput) Exhausted(time.Time) bool {
	in.observe()
	return in.cut.seq >= in.head.seq
}

func (in *inboxInput) Save(w *wire.Writer) {
	w.Text(in.inbox.id)
	in.partition.Save(w)
	in.done.write(w)
}

func (in *inboxInput) Committed(r *wire.Reader) {
	if id, _, at := r.Text(), LoadPartition(r), readMark(r); id == in.inbox.id && r.Err() == nil {
		in.inbox.advance(in.cursor, at.seq)
	}
}

func (in *inboxInput) Due(now time.Time) time.Time {
	if in.fault != nil {
		return now.Add(in.Clock.Tick())
	}
	return in.Clock.DueAttentive(in.partition, now)
}
