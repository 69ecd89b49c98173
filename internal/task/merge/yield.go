package merge

import (
	"math"
	"time"
)

// yieldMemory is how long a peak in a root's yield takes to fade.
const yieldMemory = time.Minute

// yieldMeter measures the bytes that a root sends for each that it is sent. While one input is held back, the others'
// bytes go unanswered and the ratio sags, just when a move depends on it. So the meter keeps to the ratio's peaks.
// Its zero value is ready to use.
type yieldMeter struct {
	peak float64
	at   time.Time
}

func (m *yieldMeter) observe(now time.Time, report Report) float64 {
	received := 0.0
	for _, flow := range report.Received {
		received += flow.Rate
	}
	if received > 0 {
		faded := m.peak * math.Exp(-now.Sub(m.at).Seconds()/yieldMemory.Seconds())
		m.peak, m.at = max(report.Sent.Rate/received, faded), now
	}
	return m.peak
}
