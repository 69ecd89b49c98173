package node

import (
	"syscall"
	"testing"
)

// A child process has a copy of every file from its fork until its exec.
func TestAClosedFolderIsFreeThoughAProgramIsStarting(t *testing.T) {
	dir := t.TempDir()
	opened, err := openFolder(dir)
	if err != nil {
		t.Fatal(err)
	}
	inherited, err := syscall.Dup(int(opened.lock.Fd()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Close(inherited) })
	opened.close()
	if err := CheckFolder(dir); err != nil {
		t.Error(err)
	}
}
