//go:build !(linux || darwin || freebsd)

package schedule

import "time"

// threadTime falls back on the wall clock, where there is no precise clock for a thread.
func threadTime() time.Duration { return time.Duration(time.Now().UnixNano()) }
