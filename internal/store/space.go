package store

import (
	"errors"
	"math"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A memtable holds records until they are written to a table. One that outlasts them saves that write and the compactions
// after it, which would slow a query that passes rows through by half.
const (
	largeMemTable = 8 << 20
	smallMemTable = 2 << 20
)

var errFull = errors.New("the disk is full")

// space keeps the store short of a full disk. Pebble must write in order to delete, so as room runs out, appends stop
// first, then those that use the reserve and compactions, and last deletions, which have the ballast's room.
type space struct {
	disk         Disk
	dir, ballast string
	// memTable is the unit of all the margins. It is smaller on a small disk.
	memTable     int64
	lacksBallast bool
	// compactAbove is the room that Pebble's own compactions are thought to need.
	compactAbove int64
}

func newSpace(config Config) space {
	s := space{disk: config.Disk, dir: config.Dir, ballast: config.Disk.PathJoin(config.Dir, "ballast"), memTable: largeMemTable}
	if usage, err := s.disk.GetDiskUsage(s.disk.PathDir(s.dir)); err == nil && usage.TotalBytes > 0 {
		size := max(min(usage.TotalBytes/64, smallMemTable), usage.TotalBytes/1024)
		if config.Throwaway {
			size = usage.AvailBytes / 64
		}
		s.memTable = int64(min(max(size, 128<<10), largeMemTable))
	}
	info, err := s.disk.Stat(s.ballast)
	s.lacksBallast = !config.Throwaway && (err != nil || info.Size() < s.ballastSize())
	s.compactAbove = 2 * s.flushRoom()
	return s
}

func (s *space) flushRoom() int64   { return 2 * s.memTable }
func (s *space) ballastSize() int64 { return 4 * s.memTable }

// reserve is the room that appends leave.
func (s *space) reserve() int64 {
	if s.lacksBallast {
		return 8*s.memTable + s.ballastSize()
	}
	return 8 * s.memTable
}

func (s *space) free() int64 {
	usage, err := s.disk.GetDiskUsage(s.dir)
	if err != nil || usage.TotalBytes == 0 {
		return math.MaxInt64 // some file systems do not say
	}
	return int64(min(usage.AvailBytes, math.MaxInt64))
}

func (s *space) mayCompact() bool { return s.free() >= s.flushRoom()+s.memTable }

// needs counts a request twice, since for a while it is both in the write-ahead log and in a table.
func (s *space) needs(r *request) int64 {
	if r.usesReserve {
		return 2*r.bytes + s.flushRoom()
	}
	return 2*r.bytes + s.reserve()
}

// makeFlushRoom gives up the ballast if the reserve is mostly gone, and reports whether there is room for a flush.
func (s *space) makeFlushRoom() bool {
	if s.free() < 2*s.flushRoom() && s.disk.Remove(s.ballast) == nil {
		s.lacksBallast = true
	}
	return s.free() >= s.flushRoom()
}

// restoreBallast makes the ballast if there is room again, and returns the room that is left.
func (s *space) restoreBallast() (free int64) {
	free = s.free()
	if !s.lacksBallast || free < s.reserve() {
		return free
	}
	if file, err := s.disk.Create(s.ballast, vfs.WriteCategoryUnspecified); err == nil {
		// The room is allotted and not written, which spares the disk. Where that cannot be done there is no ballast.
		_ = file.Preallocate(0, s.ballastSize())
		_, err = file.WriteAt([]byte{0}, s.ballastSize()-1)
		s.lacksBallast = errors.Join(err, file.Close()) != nil
	}
	return s.free()
}
