package task

import (
	"slices"
	"time"

	"github.com/weirstream/weir/internal/wire"
)

// How long trouble counts against a query's health.
const (
	RecentSpan   = 5 * time.Minute
	IncidentSpan = 24 * time.Hour
)

// Incident is something that went wrong, and when it last did. Its zero value is none.
type Incident struct {
	At   time.Time `json:"at"`
	Text string    `json:"text,omitempty"`
}

// within returns the incident if it happened in the span before now, and otherwise none.
func (i Incident) within(now time.Time, span time.Duration) Incident {
	if now.Sub(i.At) > span {
		return Incident{}
	}
	return i
}

// Happened reports whether there is an incident.
func (i Incident) Happened() bool { return !i.At.IsZero() }

func (i *Incident) encode(w *wire.Writer) {
	if w.Bool(i.Happened()); i.Happened() {
		w.Int(i.At.Unix())
		w.Text(i.Text)
	}
}

func (i *Incident) decode(r *wire.Reader) {
	if r.Bool() {
		*i = Incident{At: time.Unix(r.Int(), 0).UTC(), Text: r.Text()}
	}
}

// history remembers enough of some totals to say how much they grew in the last RecentSpan. It is a value: a copy is
// not changed by later notes.
type history []pastTotals

// pastTotals is what had been counted before a time.
type pastTotals struct {
	at     time.Time
	totals Counters
}

const historyStep = RecentSpan / 30

// note says that the totals are about to change.
func (h history) note(now time.Time, totals Counters) history {
	if len(h) > 0 && now.Sub(h[len(h)-1].at) < historyStep {
		return h
	}
	return append(h.current(now), pastTotals{now, totals})
}

func (h history) current(now time.Time) history {
	if i := slices.IndexFunc(h, func(p pastTotals) bool { return now.Sub(p.at) < RecentSpan+historyStep }); i >= 0 {
		return h[i:]
	}
	return nil
}

// growth returns how much of the totals is recent.
func (h history) growth(now time.Time, totals Counters) Counters {
	if h = h.current(now); len(h) == 0 {
		return Counters{}
	}
	return totals.Minus(h[0].totals)
}

// maxNotes is how many messages about bad rows and the like are kept in any one place.
const maxNotes = 20

// addNotes returns the latest notes, each once: replay repeats them.
func addNotes(notes []string, more ...string) []string {
	for _, note := range more {
		if !slices.Contains(notes, note) {
			notes = append(notes, note)
		}
	}
	return notes[max(0, len(notes)-maxNotes):]
}
