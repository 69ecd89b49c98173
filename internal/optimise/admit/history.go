package admit

import (
	"math"
	"time"
)

const (
	historySpan = 3 * time.Second
	costMemory  = 2 * time.Second
)

// sample is a source's counters at one moment.
type sample struct {
	at                     time.Time
	read, behind, admitted float64 // rows
	delivered, queued      float64 // bytes that the consumer has taken, and bytes on their way to it
	pending                float64 // bytes that admitted rows will soon add
	cpu, borrowed, waited  float64 // seconds
}

func offeredRows(s sample) float64     { return s.read + s.behind }
func readRows(s sample) float64        { return s.read }
func admittedRows(s sample) float64    { return s.admitted }
func behindRows(s sample) float64      { return s.behind }
func deliveredBytes(s sample) float64  { return s.delivered }
func queuedBytes(s sample) float64     { return s.queued + s.pending }
func cpuSeconds(s sample) float64      { return s.cpu }
func borrowedSeconds(s sample) float64 { return s.borrowed }
func waitedSeconds(s sample) float64   { return s.waited }

// history is the last few seconds of samples, oldest first.
type history []sample

func (h *history) add(s sample) {
	for len(*h) > 1 && s.at.Sub((*h)[1].at) >= historySpan {
		*h = (*h)[1:]
	}
	*h = append(*h, s)
}

// fill repeats the last sample up to a time, for a source that has been idle since.
func (h *history) fill(until time.Time) {
	s := h.last()
	for back := historySpan; back >= 0; back -= Interval {
		s.at = until.Add(-back)
		if s.at.Sub(h.last().at) >= Interval {
			h.add(s)
		}
	}
}

func (h history) last() sample { return h[len(h)-1] }

// ago returns the latest sample that is at least that old, or else the oldest.
func (h history) ago(span time.Duration) sample {
	i := len(h) - 1
	for i > 0 && h.last().at.Sub(h[i].at) < span {
		i--
	}
	return h[i]
}

// rate is how fast a value has changed over about the last span.
func (h history) rate(value func(sample) float64, span time.Duration) float64 {
	from, to := h.ago(span), h.last()
	if !to.at.After(from.at) {
		return 0
	}
	return (value(to) - value(from)) / to.at.Sub(from.at).Seconds()
}

// age is at least how long the oldest item has waited, of those that have come and not gone.
// It looks back from now, because one sample may count a frame twice as it passes from the spool to the link.
func (h history) age(come func(sample) float64, gone float64) (age time.Duration) {
	for i := len(h) - 1; i >= 0 && come(h[i]) > gone; i-- {
		age = h.last().at.Sub(h[i].at)
	}
	return age
}

// smooth reports whether the samples of the last span came on time. If not, the whole process was held up.
func (h history) smooth(span time.Duration) bool {
	for i := len(h) - 1; i > 0 && h.last().at.Sub(h[i].at) < span; i-- {
		if h[i].at.Sub(h[i-1].at) > 5*Interval/2 {
			return false
		}
	}
	return true
}

// ratio is a running cost per unit, taken from two totals. It stands still while no units pass.
type ratio struct {
	cost, units     float64 // fading sums
	costAt, unitsAt float64 // the totals last counted
	countedAt       time.Time
}

func (r *ratio) observe(now time.Time, cost, units float64) {
	if units <= r.unitsAt && !r.countedAt.IsZero() {
		return
	}
	if keep := math.Exp(-now.Sub(r.countedAt).Seconds() / costMemory.Seconds()); !r.countedAt.IsZero() {
		r.cost, r.units = keep*r.cost+max(cost-r.costAt, 0), keep*r.units+units-r.unitsAt
	}
	r.costAt, r.unitsAt, r.countedAt = cost, units, now
}

func (r *ratio) value() float64 {
	if r.units == 0 {
		return 0
	}
	return r.cost / r.units
}

// steady is a measurement that moves only for a real change, so that noise does not keep the optimiser talking.
type steady float64

func (s *steady) follow(value float64) float64 {
	const deadband = 0.03
	if old := float64(*s); math.IsInf(old, 0) || math.Abs(value-old) > deadband*old {
		*s = steady(value)
	}
	return float64(*s)
}
