package main

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestPagesThatOnlyStartingTouchedAreGivenUp(t *testing.T) {
	mapped := func() (kilobytes int) {
		status, _ := os.ReadFile("/proc/self/status")
		_, rest, _ := strings.Cut(string(status), "RssFile:")
		if _, err := fmt.Sscan(rest, &kilobytes); err != nil {
			t.Skip("the system does not count mapped pages:", err)
		}
		return kilobytes
	}
	before := mapped()
	unmapProgram()
	if after := mapped(); after >= before {
		t.Errorf("%d kB of files were mapped, and %d kB are now", before, after)
	}
}
