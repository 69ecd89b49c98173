// Package storetest has a disk for tests, which loses power, fills up and flips bits.
package storetest

import (
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

// capacity is small because the store sizes its memtables and its ballast by it.
const capacity = 32 << 20

// Disk is a file system in memory.
type Disk struct {
	vfs.FS
	// Before, if set, sees every change to the disk, and may fail it. Set it while the disk is not in use.
	Before func(errorfs.Op) error

	files     *vfs.MemFS
	off, full atomic.Bool
}

// NewDisk returns an empty disk.
func NewDisk() *Disk {
	d := new(Disk)
	d.mount(vfs.NewCrashableMem())
	return d
}

func (d *Disk) mount(files *vfs.MemFS) {
	d.files, d.FS = files, errorfs.Wrap(files, errorfs.InjectorFunc(d.inject))
}

func (d *Disk) inject(op errorfs.Op) error {
	if op.Kind.ReadOrWrite() == errorfs.OpIsRead || op.Kind == errorfs.OpFileClose {
		return nil
	}
	if d.Before != nil {
		if err := d.Before(op); err != nil {
			return err
		}
	}
	if d.off.Load() {
		return syscall.EIO
	}
	if d.full.Load() && (op.Kind == errorfs.OpFileWrite || op.Kind == errorfs.OpFileWriteAt) {
		return syscall.ENOSPC
	}
	return nil
}

// GetDiskUsage says that all is free, or nothing.
func (d *Disk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	if d.full.Load() {
		return vfs.DiskUsage{TotalBytes: capacity, UsedBytes: capacity}, nil
	}
	return vfs.DiskUsage{TotalBytes: capacity, AvailBytes: capacity}, nil
}

// SetFull has another program take all the room, also any that is freed, or give it back.
func (d *Disk) SetFull(full bool) { d.full.Store(full) }

// PowerOff makes every change fail from now on. Whatever uses the disk must be stopped before PowerOn.
func (d *Disk) PowerOff() { d.off.Store(true) }

// PowerOn brings back what was synced, and by chance a percentage of the blocks and names that were not.
func (d *Disk) PowerOn(random *rand.Rand, percent int) {
	d.mount(d.files.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: percent, RNG: random}))
	d.off.Store(false)
}

// Clone returns a disk with what is synced on this one.
func (d *Disk) Clone() *Disk {
	clone := new(Disk)
	clone.mount(d.files.CrashClone(vfs.CrashCloneCfg{}))
	return clone
}

// Files returns the paths of the files in a folder, in order.
func (d *Disk) Files(dir string) []string {
	names, _ := d.files.List(dir)
	slices.Sort(names)
	for i, name := range names {
		names[i] = d.PathJoin(dir, name)
	}
	return names
}

// Read returns a file's bytes, or none if it cannot be read.
func (d *Disk) Read(path string) []byte {
	file, err := d.files.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	data, _ := io.ReadAll(file)
	return data
}

// Flip inverts one bit of a file, counted from its start.
func (d *Disk) Flip(path string, bit int) error {
	file, err := d.files.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	var b [1]byte
	if _, err = file.ReadAt(b[:], int64(bit/8)); err == nil {
		b[0] ^= 1 << (bit % 8)
		_, err = file.WriteAt(b[:], int64(bit/8))
	}
	return errors.Join(err, file.Sync(), file.Close())
}
