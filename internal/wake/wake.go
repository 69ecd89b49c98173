// Package wake lets a loop sleep until an event or its next deadline, in place of a ticker.
package wake

import (
	"context"
	"math"
	"sync"
	"time"
)

// Never is a time, or a wait, that does not end.
const Never = time.Duration(math.MaxInt64)

// Signal wakes one loop. Signals that arrive while it is busy count as one.
type Signal chan struct{}

// NewSignal returns a signal that has not fired.
func NewSignal() Signal { return make(Signal, 1) }

// Fire never blocks.
func (s Signal) Fire() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Event wakes all who wait for it. Its owner's lock guards it.
type Event struct{ next chan struct{} }

// Next returns a channel that is closed when the event next fires.
func (e *Event) Next() <-chan struct{} {
	if e.next == nil {
		e.next = make(chan struct{})
	}
	return e.next
}

// Fire never blocks.
func (e *Event) Fire() {
	if e.next != nil {
		close(e.next)
		e.next = nil
	}
}

// Wait waits for an event or at most d, and reports whether ctx is still live.
func Wait(ctx context.Context, event <-chan struct{}, d time.Duration) bool {
	var expired <-chan time.Time
	if d != Never {
		timer := time.NewTimer(d)
		defer timer.Stop()
		expired = timer.C
	}
	select {
	case <-ctx.Done():
	case <-event:
	case <-expired:
	}
	return ctx.Err() == nil
}

// Deadlines finds the next time at which a pass over some state would decide otherwise. Times count from any one origin.
type Deadlines struct{ Now, Next time.Duration }

// From begins a pass.
func From(now time.Duration) *Deadlines { return &Deadlines{now, Never} }

// Passed reports whether a time has come, and adds it if not.
func (d *Deadlines) Passed(at time.Duration) bool {
	if at <= d.Now {
		return true
	}
	d.Add(at)
	return false
}

// Add asks for another pass by a time.
func (d *Deadlines) Add(at time.Duration) { d.Next = min(d.Next, at) }

// Alarm runs a function at the earliest time that it was set for since it last rang. It is safe for concurrent use.
type Alarm struct {
	now  func() time.Duration
	ring func(late time.Duration)

	mu    sync.Mutex
	at    time.Duration
	timer *time.Timer
}

// NewAlarm returns an alarm that is not set.
func NewAlarm(now func() time.Duration, ring func(late time.Duration)) *Alarm {
	return &Alarm{now: now, ring: ring, at: Never}
}

// Set never puts the alarm off.
func (a *Alarm) Set(at time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if at >= a.at {
		return
	}
	now := a.now()
	a.at = max(at, now)
	if a.timer == nil {
		a.timer = time.AfterFunc(at-now, a.expire)
	} else {
		a.timer.Reset(at - now)
	}
}

func (a *Alarm) expire() {
	a.mu.Lock()
	late := max(a.now()-a.at, 0)
	a.at = Never
	a.mu.Unlock()
	a.ring(late)
}

// Stop cancels the alarm.
func (a *Alarm) Stop() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.at = Never
	if a.timer != nil {
		a.timer.Stop()
	}
}
