package protocol

import (
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/operator"
)

// Counters say what became of the rows read. They are totals since the query began.
type Counters struct {
	Read     int64 `json:"read,omitempty"`
	Rejected int64 `json:"rejected,omitempty"`
	Errors   int64 `json:"errors,omitempty"`
	Late     int64 `json:"late,omitempty"`
	Shed     int64 `json:"shed,omitempty"`
	Lost     int64 `json:"lost,omitempty"`
	// Gaps counts the losses of an unknown number of rows.
	Gaps int64 `json:"gaps,omitempty"`
	// RawBytes is the size of the input as it was read.
	RawBytes int64 `json:"raw_bytes,omitempty"`
	// Repeated counts rows that may have been read twice, and Rereads the times that an unknown number were. Frames do
	// not carry these two.
	Repeated int64 `json:"repeated,omitempty"`
	Rereads  int64 `json:"rereads,omitempty"`

	// A source task that reaches the end of its input sets that input's bit in Useless if it rejected all of its rows,
	// and in Useful if it accepted any.
	Useless uint64 `json:"useless,omitempty"`
	Useful  uint64 `json:"useful,omitempty"`
}

// framedFields is how many of the fields a frame carries.
const framedFields = 8

func (c *Counters) fields() [10]*int64 {
	return [...]*int64{&c.Read, &c.Rejected, &c.Errors, &c.Late, &c.Shed, &c.Lost, &c.Gaps, &c.RawBytes, &c.Repeated, &c.Rereads}
}

func (c Counters) combine(other Counters, by func(a, b int64) int64) Counters {
	for i, field := range c.fields() {
		*field = by(*field, *other.fields()[i])
	}
	c.Useless, c.Useful = c.Useless|other.Useless, c.Useful|other.Useful
	return c
}

// Plus returns the sums.
func (c Counters) Plus(other Counters) Counters {
	return c.combine(other, func(a, b int64) int64 { return a + b })
}

// Minus returns by how much each total is the greater, if it is.
func (c Counters) Minus(other Counters) Counters {
	return c.combine(other, func(a, b int64) int64 { return max(0, a-b) })
}

// Max merges two views of the same totals, either of which may be stale.
func (c Counters) Max(other Counters) Counters {
	return c.combine(other, func(a, b int64) int64 { return max(a, b) })
}

// Dropped is the rows that were read, and are in no result.
func (c Counters) Dropped() int64 { return c.Rejected + c.Errors + c.Late + c.Shed }

func (c *Counters) Count(tally operator.Tally) {
	c.Late += tally.Late
	c.Errors += tally.Errors
	c.Shed += tally.Shed
}

func (c *Counters) code(to codec) {
	fields := c.fields()
	to.ints(fields[:framedFields]...)
	to.uints(&c.Useless, &c.Useful)
}

// Incident is something that went wrong, and when it last did. Its zero value is none.
type Incident struct {
	At   time.Time `json:"at"`
	Text string    `json:"text,omitempty"`
}

// Within returns the incident if it happened in the span before now, and otherwise none.
func (i Incident) Within(now time.Time, span time.Duration) Incident {
	if now.Sub(i.At) > span {
		return Incident{}
	}
	return i
}

// Happened reports whether there is an incident.
func (i Incident) Happened() bool { return !i.At.IsZero() }

func (i *Incident) code(c codec) {
	if c.has(i.Happened()) {
		c.seconds(&i.At)
		c.texts(&i.Text)
	}
}

// PastTotals is what had been counted before a time.
type PastTotals struct {
	At     time.Time
	Totals Counters
}

func (p *PastTotals) code(c codec) {
	if c.has(!p.At.IsZero()) {
		c.seconds(&p.At)
		p.Totals.code(c)
	}
}

// MaxNotes is how many messages about bad rows and the like are kept in any one place.
const MaxNotes = 20

// AddNotes returns the latest notes, each once: replay repeats them.
func AddNotes(notes []string, more ...string) []string {
	for _, note := range more {
		if !slices.Contains(notes, note) {
			notes = append(notes, note)
		}
	}
	return notes[max(0, len(notes)-MaxNotes):]
}

// AddTallies returns the sum of two tallies.
func AddTallies(a, b operator.Tally) operator.Tally {
	a.Late, a.Errors, a.Shed = a.Late+b.Late, a.Errors+b.Errors, a.Shed+b.Shed
	a.Problems = AddNotes(a.Problems, b.Problems...)
	return a
}

// SentAgain is the incident of a delivery that had to be sent again.
func SentAgain(now time.Time) Incident {
	return Incident{At: now.UTC(), Text: "they were sent again, as it was not known whether the target had them"}
}
