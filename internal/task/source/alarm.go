package source

import (
	"context"
	"sync"
	"time"
)

// alarm lets other goroutines end the loop's wait for input. Its zero value is ready to use.
type alarm struct {
	mu     sync.Mutex
	rung   bool
	cancel context.CancelFunc
}

// ring ends the wait under way, or else the next.
func (a *alarm) ring() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.rung = true
	if a.cancel != nil {
		a.cancel()
	}
}

// wait returns a context that ends when the alarm rings, or at a time unless that is zero.
func (a *alarm) wait(ctx context.Context, until time.Time) (_ context.Context, done func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if until.IsZero() {
		ctx, a.cancel = context.WithCancel(ctx)
	} else {
		ctx, a.cancel = context.WithDeadline(ctx, until)
	}
	if a.rung {
		a.cancel()
	}
	return ctx, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.cancel()
		a.rung, a.cancel = false, nil
	}
}
