//go:build unix

package connector

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// noWait keeps the opening of a named pipe from blocking.
const noWait = syscall.O_NONBLOCK

// Identify returns what stays the same when a file is renamed. A new file may be given a deleted one's identity.
func Identify(info fs.FileInfo) FileID {
	stat := info.Sys().(*syscall.Stat_t)
	return FileID{Device: uint64(stat.Dev), Number: stat.Ino} //nolint:unconvert // its type differs by platform
}

// Lock reports false if another writer holds the file. A file system without locks refuses nobody.
func Lock(file *os.File) bool {
	return !errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}
