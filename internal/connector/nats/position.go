package nats

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/wire"
)

// position is a place in a JetStream stream. It does no I/O.
type position struct {
	// next is the sequence to read from. The first version stored nothing else.
	next uint64
	// created is when the stream was made, and lastRead when the last message read was stored, in Unix nanoseconds.
	created, lastRead int64
	// From countsFrom on, each sequence was a message for this source, so a jump counts lost ones. Before it, a sequence
	// may be another subject's, or have been removed before the source first read.
	countsFrom uint64
}

// resume returns where to read a stream, and an envelope that reports if it is no longer the same one.
func resume(state []byte, info *jetstream.StreamInfo, subject string, latest bool) (position, connector.Envelope) {
	held := info.State
	start := position{next: max(held.FirstSeq, 1), created: info.Created.UnixNano()}
	if subject != "" || held.NumDeleted > 0 {
		start.countsFrom = held.LastSeq + 1
	}
	if state == nil {
		if latest {
			start.next = held.LastSeq + 1
		}
		return start, connector.Envelope{}
	}
	r, p := wire.Reader{Data: state}, start
	if p.next = r.Uint(); len(r.Data) > 0 {
		p.created, p.lastRead, p.countsFrom = r.Int(), r.Int(), r.Uint()
	}
	// Some servers change a stream's creation time over restarts. Its old messages show that it is the same.
	oldest := held.FirstTime.UnixNano()
	same := p.created == start.created || held.Msgs > 0 && oldest <= p.lastRead && oldest < start.created
	if !same || p.next > held.LastSeq+1 {
		return start, connector.Envelope{Gap: "the stream " + info.Config.Name + " has been made anew, and is read from its start: what was unread in the old one is lost"}
	}
	p.created = start.created
	return p, connector.Envelope{}
}

func (p *position) save() []byte {
	var w wire.Writer
	w.Uint(p.next)
	w.Int(p.created)
	w.Int(p.lastRead)
	w.Uint(p.countsFrom)
	return w.Data
}

// skip moves on to a sequence, and adds to an envelope what was lost on the way. info is no older than that sequence.
// waited says that a pull was waiting all along, so the server would have sent any message of the source's subject.
func (p *position) skip(to uint64, info *jetstream.StreamInfo, subject string, waited bool, envelope *connector.Envelope) {
	if to <= p.next {
		return
	}
	if !takesAll(subject, &info.Config) {
		p.countsFrom = max(p.countsFrom, to)
	}
	counted := int64(to - min(to, max(p.next, p.countsFrom)))
	switch unknown := envelope.Gap != "" && envelope.GapSize == 0; {
	case unknown:
	case p.next < p.countsFrom && p.next < info.State.FirstSeq && !waited:
		envelope.Gap, envelope.GapSize = "the stream "+info.Config.Name+" has dropped messages that were not yet read, and any of them that were for this source are lost", 0
	case counted > 0:
		envelope.GapSize += counted
		envelope.Gap = fmt.Sprintf("the stream %s has dropped messages that were not yet read: %d are lost", info.Config.Name, envelope.GapSize)
	}
	p.next = to
}

// takesAll reports whether every sequence that a stream gives out is a message that a filter lets through.
func takesAll(filter string, stream *jetstream.StreamConfig) bool {
	// A mirror keeps the sequences of its origin, also where it leaves messages out.
	if m := stream.Mirror; m != nil && (m.FilterSubject != "" || len(m.SubjectTransforms) > 0) {
		return false
	} else if filter == "" || filter == ">" {
		return true
	}
	return stream.Mirror == nil && len(stream.Sources) == 0 && stream.SubjectTransform == nil &&
		!slices.ContainsFunc(stream.Subjects, func(subject string) bool { return !covers(filter, subject) })
}

// covers reports whether a filter matches all that another does.
func covers(filter, other string) bool {
	wanted, tokens := strings.Split(filter, "."), strings.Split(other, ".")
	for i, want := range wanted {
		switch {
		case i == len(tokens):
			return false
		case want == ">":
			return true
		case tokens[i] == ">" || want != "*" && want != tokens[i]:
			return false
		}
	}
	return len(wanted) == len(tokens)
}
