package schedule

import (
	"math"
	"time"
)

// Bucket holds spending to a rate. A spender may go into debt, and the next one waits until that is paid.
// The zero value has no limit.
type Bucket struct {
	rate    float64
	burst   time.Duration
	balance float64
	at      time.Time
}

// SetRate sets the units allowed each second, or 0 for no limit, and for how long unused ones are kept.
func (b *Bucket) SetRate(now time.Time, rate float64, burst time.Duration) {
	b.refill(now)
	b.rate, b.burst = rate, burst
}

// Rate is the limit, or 0.
func (b *Bucket) Rate() float64 { return b.rate }

func (b *Bucket) refill(now time.Time) {
	if b.rate == 0 {
		b.balance, b.at = 0, now
	} else if now.After(b.at) {
		b.balance, b.at = min(b.balance+b.rate*now.Sub(b.at).Seconds(), b.rate*b.burst.Seconds()), now
	}
}

// Spend takes an amount, or returns it if it is negative.
func (b *Bucket) Spend(now time.Time, amount float64) {
	b.refill(now)
	b.balance -= amount
}

// Brimming reports whether the bucket is as full as it gets, so that some of its rate is going unused.
func (b *Bucket) Brimming(now time.Time) bool {
	b.refill(now)
	return b.balance >= b.rate*b.burst.Seconds()
}

// Wait is the time until the bucket is out of debt.
func (b *Bucket) Wait(now time.Time) time.Duration {
	if b.refill(now); b.balance >= 0 {
		return 0
	}
	return time.Duration(math.Ceil(min(-b.balance/b.rate, time.Hour.Seconds()) * float64(time.Second)))
}

// Meter measures a rate, forgetting the past with a time constant of one second.
type Meter struct {
	rate float64
	at   time.Time
}

// Add counts an amount.
func (m *Meter) Add(now time.Time, amount float64) {
	m.rate = m.Rate(now) + amount
	if now.After(m.at) {
		m.at = now
	}
}

// Rate is the recent amount per second.
func (m *Meter) Rate(now time.Time) float64 {
	if m.rate == 0 {
		return 0
	}
	return m.rate * math.Exp(-max(now.Sub(m.at).Seconds(), 0))
}
