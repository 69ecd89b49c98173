package store

import (
	"context"
	"errors"
	"io"
	"os"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// guardedDisk is the disk as Pebble sees it. Pebble ends the process when some writes fail, and tries others again at
// full speed. So it is never told: from the first fault on, its writes are dropped, which leaves the files as a crash
// would. The store, which asks for the fault after every commit, then opens the database again.
type guardedDisk struct {
	Disk
	syncs bool
	// failed ends with the first fault as its cause.
	failed context.Context
	fail   context.CancelCauseFunc
	// mayCompact reports whether a compaction may begin another file. That is the one refusal which Pebble sees.
	mayCompact func() bool
}

func (d *guardedDisk) fault() error { return context.Cause(d.failed) }

// change alters the disk, unless it has failed.
func (d *guardedDisk) change(do func() error) error {
	if d.failed.Err() != nil {
		return nil //nolint:nilerr // Pebble is never told
	}
	if err := do(); errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		d.fail(errFull)
	} else if err != nil {
		d.fail(err)
	}
	return nil
}

func (d *guardedDisk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if category == "pebble-compaction" && !d.mayCompact() {
		return nil, errFull
	}
	return d.open(func() (vfs.File, error) { return d.Disk.Create(name, category) })
}

func (d *guardedDisk) OpenDir(name string) (vfs.File, error) {
	return d.open(func() (vfs.File, error) { return d.Disk.OpenDir(name) })
}

func (d *guardedDisk) open(do func() (vfs.File, error)) (vfs.File, error) {
	f := guardedFile{File: vfs.NewMemFile(nil), disk: d}
	return &f, d.change(func() error {
		file, err := do()
		if err == nil {
			f.File = file
		}
		return err
	})
}

func (d *guardedDisk) Remove(name string) error {
	return d.change(func() error {
		_ = d.Disk.Remove(name) // a file that stays is removed when the database is next opened
		return nil
	})
}

func (d *guardedDisk) Rename(from, to string) error {
	return d.change(func() error { return d.Disk.Rename(from, to) })
}

// MkdirAll keeps rows from other users.
func (d *guardedDisk) MkdirAll(dir string, _ os.FileMode) error {
	return d.change(func() error { return d.Disk.MkdirAll(dir, 0o700) })
}

// Lock does nothing: the data folder has a lock, and another would need room on the disk.
func (d *guardedDisk) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

type guardedFile struct {
	vfs.File
	disk *guardedDisk
}

func (f *guardedFile) Write(data []byte) (int, error) {
	return len(data), f.disk.change(func() error {
		_, err := f.File.Write(data)
		return err
	})
}

func (f *guardedFile) Sync() error     { return f.sync(f.File.Sync) }
func (f *guardedFile) SyncData() error { return f.sync(f.File.SyncData) }

func (f *guardedFile) sync(do func() error) error {
	if !f.disk.syncs {
		return nil
	}
	return f.disk.change(do)
}

// SyncTo and Preallocate are only hints. Without the second, a file ends where its last write does.
func (f *guardedFile) SyncTo(int64) (bool, error)     { return false, nil }
func (f *guardedFile) Preallocate(int64, int64) error { return nil }

func (f *guardedFile) Close() error {
	err := f.File.Close()
	return f.disk.change(func() error { return err })
}
