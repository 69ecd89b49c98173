package membership

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"hash/fnv"
	"time"
)

// signal wakes one loop. Signals that arrive while it is busy count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) fire() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// await waits for an event or at most d, and reports whether ctx is still live.
func await(ctx context.Context, event <-chan struct{}, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-event:
	case <-timer.C:
	}
	return ctx.Err() == nil
}

// newUnique returns a number that is not zero and, unlike a seeded one, does not come again after a restart.
func newUnique() uint64 {
	var b [8]byte
	rand.Read(b[:])
	return binary.LittleEndian.Uint64(b[:])>>16 | 1
}

func hashName(name string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return hash.Sum64()
}
