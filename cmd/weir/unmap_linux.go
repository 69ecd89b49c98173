package main

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// unmapProgram gives up the program's read-only pages. Starting touches most of them, in libraries that may never run
// again. They stay in the page cache, where the system can drop them first, and those that are used come back.
func unmapProgram() {
	program, _ := os.Executable()
	smaps, _ := os.ReadFile("/proc/self/smaps")
	var start, end uintptr
	var access string
	for line := range strings.Lines(string(smaps)) {
		if strings.HasSuffix(line, " "+program+"\n") {
			_, _ = fmt.Sscanf(line, "%x-%x %s", &start, &end, &access)
		} else if size, found := strings.CutPrefix(line, "Anonymous:"); found {
			// A page that a loader or a debugger has changed is anonymous, and would be lost.
			if strings.HasPrefix(access, "r-") && strings.TrimSpace(size) == "0 kB" {
				_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED)
			}
			access = ""
		}
	}
}
