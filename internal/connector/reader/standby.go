package reader

import (
	"sync"
	"time"
)

// standbyEvery is how often the files of a reader that is held back are looked at.
const standbyEvery = time.Second

// standBy keeps track of followed files while nobody asks for rows, as when a spool is full. Otherwise a generation
// could come and go unseen, and nothing would tell afterwards whether one had.
func (r *Reader) standBy() (stop func()) {
	in, ok := r.input.(*fileInput)
	if !ok || in.follower == nil {
		return func() {}
	}
	var running sync.WaitGroup
	stopped := make(chan struct{})
	running.Go(func() {
		ticker := time.NewTicker(standbyEvery)
		defer ticker.Stop()
		for {
			select {
			case <-stopped:
				return
			case <-ticker.C:
			}
			if r.busy.TryLock() {
				in.follower.lookHeldBack(time.Now())
				r.busy.Unlock()
			}
		}
	})
	return sync.OnceFunc(func() {
		close(stopped)
		running.Wait()
	})
}
