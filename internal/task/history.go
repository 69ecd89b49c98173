package task

import (
	"slices"
	"time"

	"github.com/weirstream/weir/internal/protocol"
)

// How long trouble counts against a query's health.
const (
	RecentSpan   = 5 * time.Minute
	IncidentSpan = 24 * time.Hour
)

// History remembers enough of some totals to say how much they grew in the last RecentSpan. It is a value: a copy is
// not changed by later notes.
type History []protocol.PastTotals

const historyStep = RecentSpan / 30

// Note says that the totals are about to change.
func (h History) Note(now time.Time, totals protocol.Counters) History {
	if len(h) > 0 && now.Sub(h[len(h)-1].At) < historyStep {
		return h
	}
	return append(h.Current(now), protocol.PastTotals{At: now, Totals: totals})
}

func (h History) Current(now time.Time) History {
	if i := slices.IndexFunc(h, func(p protocol.PastTotals) bool { return now.Sub(p.At) < RecentSpan+historyStep }); i >= 0 {
		return h[i:]
	}
	return nil
}

// Growth returns how much of the totals is recent.
func (h History) Growth(now time.Time, totals protocol.Counters) protocol.Counters {
	if h = h.Current(now); len(h) == 0 {
		return protocol.Counters{}
	}
	return totals.Minus(h[0].Totals)
}
