package merge

import (
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
)

// deadlineSteps bounds the deadlines that are kept: they are at least this fraction of max_wait apart.
const deadlineSteps = 100

// deadlines applies max_wait: a window waits that long for the other nodes once the first has closed it.
type deadlines struct {
	// leads has when the foremost node reached each watermark that is still waiting.
	leads []lead
	// forced is the latest watermark whose wait is over.
	forced    int64
	hasForced bool
}

type lead struct {
	watermark int64
	at        time.Time
}

// target returns how far to advance, given the nodes' watermarks in rising order and when any was last heard.
func (d *deadlines) target(now time.Time, maxWait time.Duration, nodes []int64, heard time.Time) int64 {
	if len(nodes) == 0 {
		return batch.MinTime
	}
	if maxWait == 0 {
		return nodes[0]
	}
	// A node whose input has ended would close every window. It does so only once the others have fallen silent.
	foremost := batch.MinTime
	for _, w := range nodes {
		if w != batch.MaxTime {
			foremost = w
		} else if now.Sub(heard) >= maxWait {
			return w
		}
	}
	switch n := len(d.leads); {
	case n > 0 && foremost <= d.leads[n-1].watermark:
	case n > 0 && now.Sub(d.leads[n-1].at) < maxWait/deadlineSteps:
		d.leads[n-1].watermark = foremost
	default:
		d.leads = append(d.leads, lead{foremost, now})
	}
	for len(d.leads) > 0 && now.Sub(d.leads[0].at) >= maxWait {
		d.forced, d.hasForced, d.leads = d.leads[0].watermark, true, d.leads[1:]
	}
	if d.hasForced {
		return max(nodes[0], d.forced)
	}
	return nodes[0]
}
