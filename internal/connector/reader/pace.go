package reader

import (
	"math"
	"time"

	"github.com/weirstream/weir/internal/schedule"
	"github.com/weirstream/weir/internal/wire"
)

const (
	// paceStep is the least time between two reads of a paced source that has kept up.
	paceStep = 25 * time.Millisecond
	// An input that trickles is left to gather rows for up to longestRest, or until about restBytes have come. That is
	// less than a pipe holds, so its writer never waits. A rest under shortestRest would save nothing.
	longestRest  = 256 * time.Millisecond
	shortestRest = 16 * time.Millisecond
	restBytes    = 32 << 10
	// Unlimited is more records than a block can hold.
	Unlimited = math.MaxInt32
)

// pace offers rows at a rate, as a live feed would: those that are due pile up while nobody reads them.
type pace struct {
	rate float64 // rows a second, or 0 for no limit
	// The rows taken since origin. The first is due at origin itself.
	origin time.Time
	taken  int64
	// Nothing is read before rest.
	rest  time.Time
	bytes schedule.Meter
}

// owed is the number of rows that are due and not taken.
func (p *pace) owed(now time.Time) int64 {
	if p.origin.IsZero() {
		return 0
	}
	return max(0, int64(min(now.Sub(p.origin).Seconds()*p.rate, 1e18))+1-p.taken)
}

// credit is the number of rows that may be read now.
func (p *pace) credit(now time.Time) int {
	if now.Before(p.rest) {
		return 0
	} else if p.rate == 0 {
		return Unlimited
	}
	if p.origin.IsZero() {
		p.origin = now
	}
	return int(min(p.owed(now), Unlimited))
}

func (p *pace) spend(rows int64, now time.Time) {
	if p.rate == 0 {
		return
	}
	if p.taken += rows; float64(p.owed(now)) <= p.rate*paceStep.Seconds() {
		p.rest = now.Add(paceStep)
	}
}

// gather rests for at most a while. Rests end at round times, so that a node's readers wake together and share a block.
func (p *pace) gather(now time.Time, most time.Duration) {
	for rest := longestRest; rest >= shortestRest; rest /= 2 {
		if rest <= most && p.bytes.Rate(now)*rest.Seconds() <= restBytes {
			p.rest = schedule.Next(now, rest)
			return
		}
	}
}

// forfeit drops the credit, because the input has nothing to spend it on.
func (p *pace) forfeit() { p.origin, p.taken = time.Time{}, 0 }

// next is when there will be credit.
func (p *pace) next() time.Time {
	if p.origin.IsZero() {
		return p.rest
	}
	return last(p.rest, p.origin.Add(time.Duration(min(float64(p.taken)/p.rate*1e9, 1e18))+time.Microsecond))
}

func (p *pace) save(w *wire.Writer) {
	w.Float(p.rate)
	SaveTime(w, p.origin)
	w.Int(p.taken)
}

func (p *pace) load(r *wire.Reader, now time.Time) {
	rate, origin, taken := r.Float(), LoadTime(r), r.Int()
	// A clock that was set back must not stop the feed.
	if saved := (pace{rate: rate, origin: origin, taken: taken}); rate == p.rate && rate > 0 && !saved.next().After(now) {
		*p = saved
	}
}

// SaveTime writes a time, which may be zero.
func SaveTime(w *wire.Writer, t time.Time) {
	if t.IsZero() {
		w.Int(0)
	} else {
		w.Int(t.UnixNano())
	}
}

// LoadTime reverses [SaveTime].
func LoadTime(r *wire.Reader) time.Time {
	if nanoseconds := r.Int(); nanoseconds != 0 {
		return time.Unix(0, nanoseconds)
	}
	return time.Time{}
}
