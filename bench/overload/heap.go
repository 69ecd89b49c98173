package main

import (
	"math"
	"runtime"
	"strings"
)

// profileRate is the bytes allocated for each sample of the heap profile.
const profileRate = 64 << 10

// heap is the live bytes of all nodes together.
type heap struct {
	// blocks are JetStream's copies of the file that each log is appending to. One grows with its file, up to 4 MB.
	blocks float64
	rest   float64
}

// liveHeap reads the heap profile. That is as of an earlier collection, since forcing one would hold the nodes up.
func liveHeap() (h heap) {
	n, _ := runtime.MemProfile(nil, false)
	records := make([]runtime.MemProfileRecord, 2*n)
	n, _ = runtime.MemProfile(records, false)
	for _, r := range records[:min(n, len(records))] {
		if r.InUseObjects() == 0 {
			continue
		}
		sampled := 1 - math.Exp(-float64(r.InUseBytes())/float64(r.InUseObjects())/profileRate)
		if bytes := float64(r.InUseBytes()) / sampled; isBlock(r.Stack()) {
			h.blocks += bytes
		} else {
			h.rest += bytes
		}
	}
	return h
}

func isBlock(stack []uintptr) bool {
	for frames := runtime.CallersFrames(stack); ; {
		frame, more := frames.Next()
		if found := strings.HasSuffix(frame.Function, "server.getMsgBlockBuf"); found || !more {
			return found
		}
	}
}
