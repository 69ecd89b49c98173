package task

import (
	"math"
	"sync"
	"time"
)

// meterMemory is how long a meter takes to forget: long enough to smooth the bursts of closing windows.
const meterMemory = 10 * time.Second

// Flow is how much has passed, and how fast it passes now.
type Flow struct {
	Bytes int64   `json:"bytes"`
	Rate  float64 `json:"rate"`
}

// Meter measures a Flow. Its zero value is ready to use.
type Meter struct {
	mu           sync.Mutex
	total        int64
	recent       float64
	first, since time.Time
}

func (m *Meter) Add(now time.Time, bytes int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.decay(now)
	m.total += int64(bytes)
	m.recent += float64(bytes)
}

func (m *Meter) decay(now time.Time) {
	if m.first.IsZero() {
		m.first, m.since = now, now
	}
	m.recent *= math.Exp(-now.Sub(m.since).Seconds() / meterMemory.Seconds())
	m.since = now
}

func (m *Meter) Flow(now time.Time) Flow {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.decay(now)
	// A young meter has not had its whole memory to fill.
	age := max(now.Sub(m.first), time.Second)
	filled := 1 - math.Exp(-age.Seconds()/meterMemory.Seconds())
	return Flow{Bytes: m.total, Rate: m.recent / (meterMemory.Seconds() * filled)}
}
