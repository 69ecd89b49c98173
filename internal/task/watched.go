package task

import (
	"sync"

	"github.com/weirstream/weir/internal/wake"
)

// Watched is a value that goroutines can wait on. Its zero value is ready to use.
type Watched[T any] struct {
	mu      sync.Mutex
	value   T
	changed wake.Event
}

func (w *Watched[T]) Get() T {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.value
}

// Watch returns the value, and a channel that closes when it is next set.
func (w *Watched[T]) Watch() (T, <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.value, w.changed.Next()
}

func (w *Watched[T]) Set(value T) { w.Update(func(v *T) { *v = value }) }

func (w *Watched[T]) Update(change func(*T)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.value)
	w.changed.Fire()
}
