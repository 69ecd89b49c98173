package main

import (
	"math"
	"runtime"
)

// profileRate is the bytes allocated for each sample of the heap profile.
const profileRate = 64 << 10

// liveHeap returns the live bytes of all nodes, from the heap profile. That is
// as of an earlier collection, since forcing one would hold the nodes up.
func liveHeap() (bytes float64) {
	n, _ := runtime.MemProfile(nil, false)
	records := make([]runtime.MemProfileRecord, 2*n)
	n, _ = runtime.MemProfile(records, false)
	for _, r := range records[:min(n, len(records))] {
		if r.InUseObjects() == 0 {
			continue
		}
		sampled := 1 - math.Exp(-float64(r.InUseBytes())/float64(r.InUseObjects())/profileRate)
		bytes += float64(r.InUseBytes()) / sampled
	}
	return bytes
}
