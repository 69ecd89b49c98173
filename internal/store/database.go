package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/weirstream/weir/internal/wake"
)

// format is part of the data folder's format, and changes only with it.
const format = pebble.FormatTableFormatV6

// database is Pebble, from when it is opened until its first fault.
type database struct {
	*pebble.DB
	disk     *guardedDisk
	readOnly bool

	// cramped turns off Pebble's own compactions, which it would try again at once if they lacked room. While they are
	// on, lacksRoom says that one did.
	cramped   bool
	lacksRoom wake.Signal
	// compactions asks for all to be compacted.
	compactions wake.Signal
	stop        context.CancelFunc
	compactor   sync.WaitGroup

	// written is the bytes of the commits since a time.
	written int
	since   time.Time
}

func (s *Store) openDatabase(readOnly bool) (*database, error) {
	d := &database{
		readOnly: readOnly, cramped: s.space.free() < s.space.compactAbove, since: time.Now(),
		lacksRoom: wake.NewSignal(), compactions: wake.NewSignal(),
	}
	d.disk = &guardedDisk{Disk: s.config.Disk, syncs: !s.config.Throwaway, mayCompact: s.space.mayCompact}
	d.disk.failed, d.disk.fail = context.WithCancelCause(context.Background())
	running, stop := context.WithCancel(d.disk.failed)
	d.stop = stop
	dir := s.path(databaseDir)
	if err := inspect(s.config.Disk, dir); err != nil {
		stop()
		return nil, err
	}
	var err error
	d.DB, err = pebble.Open(dir, d.options(s.space.memTable))
	if fault := d.disk.fault(); fault != nil || err != nil {
		d.close()
		if readOnly && (errors.Is(err, pebble.ErrDBDoesNotExist) || !exists(s.config.Disk, dir)) {
			return nil, s.fault // there was no room to make it
		}
		return nil, cmp.Or(fault, asDamage(err))
	}
	if d.cramped {
		d.compactions.Fire() // it may be deleted records that take the room
	}
	d.compactor.Go(func() {
		for {
			select {
			case <-d.compactions:
				_ = d.Compact(running, []byte{0}, []byte{math.MaxUint8}, false) // a failure is also a background error
			case <-running.Done():
				return
			}
		}
	})
	return d, nil
}

func (d *database) options(memTable int64) *pebble.Options {
	o := &pebble.Options{
		FS: d.disk, ReadOnly: d.readOnly, FormatMajorVersion: format, Logger: quietLogger{}, Cleaner: deleteAtOnce{},
		DisableWAL: !d.disk.syncs,
		// Pebble counts its memtables against the cache.
		MemTableSize: uint64(memTable), CacheSize: 2*memTable + 1<<20, MaxOpenFiles: 200,
		// Small levels keep a compaction within the reserve. Commits never wait for one, since it may lack room.
		LBaseMaxBytes: 4 * memTable, L0StopWritesThreshold: math.MaxInt32, MaxManifestFileSize: 1 << 20,
		DisableAutomaticCompactions: d.cramped,
		EventListener: &pebble.EventListener{
			DataCorruption: func(info pebble.DataCorruptionInfo) { d.disk.fail(damage("%s: %w", info.Path, info.Details)) },
			BackgroundError: func(err error) {
				if !errors.Is(err, errFull) {
					d.disk.fail(err)
				} else if !d.cramped {
					d.lacksRoom.Fire()
				}
			},
		},
	}
	for level := range o.TargetFileSizes {
		o.TargetFileSizes[level] = min(memTable, smallMemTable)
	}
	// Frames are compressed already.
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	// The usual scheduler wakes ten times a second, to notice changes to a limit that is fixed here.
	o.Experimental.CompactionScheduler = pebble.NewConcurrencyLimitSchedulerWithNoPeriodicGrantingForTest()
	// A salvage reads tables without the manifest, so none may hold keys that only the manifest hides.
	o.Experimental.EnableDeleteOnlyCompactionExcises = func() bool { return false }
	o.Experimental.ReadSamplingMultiplier = -1 // a record is read once
	o.Experimental.FileCacheShards = 1
	return o
}

// apply commits a batch. It is on the disk unless an error is returned.
func (d *database) apply(b *pebble.Batch) error {
	d.written += b.Len()
	err := d.Apply(b, &pebble.WriteOptions{Sync: d.disk.syncs})
	if err == nil && d.written >= smallMemTable*3/4 {
		// A large memtable is worth its memory only while it fills fast. One that is flushed early does not grow.
		if time.Since(d.since) > 5*time.Second {
			_, err = d.AsyncFlush()
		}
		d.written, d.since = 0, time.Now()
	}
	if err != nil {
		d.disk.fail(err)
	}
	return d.disk.fault()
}

func (d *database) close() {
	d.stop()
	d.compactor.Wait()
	if d.DB != nil {
		if !d.disk.syncs && !d.readOnly {
			_ = d.Flush() // it has no write-ahead log
		}
		_ = d.Close()
	}
}

// deleteAtOnce deletes old write-ahead logs. Pebble would write over them, and their remains would hide where the
// last commit ends. It spares them only for a cleaner that archives, so one is embedded, too deep for its Clean to count.
type deleteAtOnce struct {
	pebble.DeleteCleaner
	archiving
}

type archiving struct{ pebble.ArchiveCleaner }

type quietLogger struct{}

func (quietLogger) Infof(string, ...any)  {}
func (quietLogger) Errorf(string, ...any) {}

// Fatalf is left for Pebble's broken invariants, as it sees no fault of the disk.
func (quietLogger) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
