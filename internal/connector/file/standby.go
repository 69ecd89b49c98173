package file

import (
	"sync"
	"time"
)

// standbyEvery is how often the files of a reader that is held back are looked at.
const standbyEvery = time.Second

// standBy keeps track of followed files while nobody asks for rows, as when a spool is full. Otherwise a generation
// could come and go unseen, and nothing would tell afterwards whether one had.
func (in *input) standBy() (stop func()) {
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
			in.WhileAway(func() { in.follower.lookHeldBack(time.Now()) })
		}
	})
	return sync.OnceFunc(func() {
		close(stopped)
		running.Wait()
	})
}
