//go:build !linux

package connector

import "time"

// Born returns the zero time: when a file was made is asked only of Linux, which is quick to reuse a file's identity.
func (*Files) Born(string) time.Time { return time.Time{} }
