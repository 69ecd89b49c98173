package connector

import (
	"io/fs"
	"os"
	"syscall"
)

const noWait = 0

// Identify returns what stays the same when a file is renamed: here, the time at which it was made.
func Identify(info fs.FileInfo) FileID {
	return FileID{Number: uint64(info.Sys().(*syscall.Win32FileAttributeData).CreationTime.Nanoseconds())}
}

// Lock does nothing, because a lock on Windows would also shut out the file's readers.
func Lock(*os.File) bool { return true }
