package store

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/weirstream/weir/internal/store/storetest"
)

// smallDisk has a real limit. The store sizes its memtables by it, so little data makes for flushes and compactions.
type smallDisk struct {
	*storetest.Disk
	size  int64
	taken atomic.Int64 // by other programs
}

func newSmallDisk(size int64) *smallDisk { return limit(storetest.NewDisk(), size) }

func limit(disk *storetest.Disk, size int64) *smallDisk {
	d := &smallDisk{Disk: disk, size: size}
	d.Before = func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileWrite && d.used("/") >= d.size-d.taken.Load() {
			return syscall.ENOSPC
		}
		return nil
	}
	return d
}

func (d *smallDisk) used(path string) (size int64) {
	if info, err := d.Stat(path); err == nil && !info.IsDir() {
		return info.Size()
	}
	for _, file := range d.Files(path) {
		size += d.used(file)
	}
	return size
}

func (d *smallDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{TotalBytes: uint64(d.size), AvailBytes: uint64(max(0, d.size-d.taken.Load()-d.used("/")))}, nil
}

// model is what a log must hold. Each append is a frame and a state of the same bytes.
type model struct {
	data map[uint64][]byte // by the frame's Seq
	// trimmed is where the log was trimmed to, and surely where it was when an append last returned.
	trimmed, surely uint64
	// doubtful is an append that failed.
	doubtful []byte
}

// work appends and trims until an append fails, or for a number of steps.
func work(t *testing.T, random *rand.Rand, s *Store, models map[string]*model, steps int) error {
	for range steps {
		name := fmt.Sprint(random.IntN(len(models)))
		log, m := logOf(t, s, name), models[name]
		data := noise(random.Uint64(), []int{10, 1000, 5000, 70_000}[random.IntN(4)])
		seq, err := log.Append(Record{frames, data}, Record{states, data})
		if err != nil {
			m.doubtful = data
			return err
		}
		m.data[seq-1] = data
		for _, m := range models {
			m.surely, m.doubtful = m.trimmed, nil
		}
		if to := seq - 1 - 2*random.Uint64N(4); random.IntN(3) == 0 && to > m.trimmed && to < seq {
			before := m.trimmed
			m.trimmed = to
			if err := errors.Join(log.Trim(frames, to), log.Trim(states, to)); err != nil {
				m.surely = min(m.surely, before)
				return err
			}
		}
	}
	return nil
}

func newModels() map[string]*model {
	return map[string]*model{"0": {data: map[uint64][]byte{}}, "1": {data: map[uint64][]byte{}}, "2": {data: map[uint64][]byte{}}}
}

// verify holds a store to its models, and settles what was in doubt.
func verify(t *testing.T, s *Store, models map[string]*model) {
	t.Helper()
	for name, m := range models {
		log, seen := logOf(t, s, name), map[uint64]bool{}
		for _, frame := range entries(t, log, frames) {
			if m.data[frame.Seq] == nil {
				m.data[frame.Seq], m.doubtful = m.doubtful, nil
			}
			state, _, err := log.Next(states, frame.Seq)
			check(t, err)
			whole := frame.Seq < m.trimmed || state.Seq == frame.Seq+1 && bytes.Equal(state.Data, frame.Data)
			if seen[frame.Seq] = true; !whole || frame.Seq < m.surely || !bytes.Equal(frame.Data, m.data[frame.Seq]) {
				t.Fatalf("log %s has a wrong record at %d (whole: %t, trimmed to %d)", name, frame.Seq, whole, m.surely)
			}
		}
		for seq := range m.data {
			if seq >= m.trimmed && !seen[seq] {
				t.Fatalf("log %s has lost the record at %d, whose append had returned", name, seq)
			}
		}
		check(t, errors.Join(log.Trim(frames, m.trimmed), log.Trim(states, m.trimmed)))
		if m.doubtful = nil; log.Damaged() {
			t.Fatalf("log %s is said to be damaged", name)
		}
	}
}

func TestWhatWasAppendedSurvivesAPowerCutAtAnyWrite(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random, disk, models := rand.New(rand.NewPCG(seed, 0)), newSmallDisk(16<<20), newModels()
			var countdown atomic.Int64
			disk.Before = func(errorfs.Op) error {
				if countdown.Add(-1) == 0 {
					disk.PowerOff()
				}
				return nil
			}
			for range 6 {
				countdown.Store(1 + random.Int64N([]int64{40, 400}[random.IntN(2)]))
				if s, err := Open(on(disk)); err == nil {
					_ = work(t, random, s, models, 100)
					disk.PowerOff()
					s.Close()
				}
				countdown.Store(0)
				disk.PowerOn(random, 50*random.IntN(3))
				s, _ := open(t, on(disk))
				verify(t, s, models)
				s.Close()
			}
		})
	}
}

func TestAWriteThatFailsIsUndoneAndTheStoreGoesOn(t *testing.T) {
	for seed := range uint64(6) {
		synctest.Test(t, func(t *testing.T) {
			random, disk, models := rand.New(rand.NewPCG(seed, 1)), newSmallDisk(32<<20), newModels()
			var countdown atomic.Int64
			disk.Before = func(op errorfs.Op) error {
				if countdown.Add(-1) == 0 {
					return []error{syscall.ENOSPC, syscall.EIO}[seed%2]
				}
				return nil
			}
			s, _ := open(t, on(disk))
			for range 8 {
				countdown.Store(1 + random.Int64N(100))
				_ = work(t, random, s, models, 30)
				for _, m := range models {
					m.doubtful = nil // only a crash may bring it back
				}
				verify(t, s, models)
				time.Sleep(retryAfter)
			}
			countdown.Store(0)
			time.Sleep(retryAfter)
			check(t, work(t, random, s, models, 1))
			s, _ = open(t, on(limit(disk.Clone(), disk.size)))
			verify(t, s, models)
		})
	}
}

func TestOnAFullDiskAppendsWaitAndAllElseGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := storetest.NewDisk()
		var changes atomic.Int64
		disk.Before = func(errorfs.Op) error { changes.Add(1); return nil }
		s, log := open(t, on(disk))
		first := mustAppend(t, log, Record{frames, []byte("sent")})
		mustAppend(t, log, Record{frames, []byte("kept")})
		disk.SetFull(true)
		for range 2 {
			if _, err := log.Append(Record{frames, []byte("refused")}); !errors.Is(err, errFull) {
				t.Fatalf("got %v", err)
			}
			if got := s.Trouble(); !strings.Contains(got, "the disk is full") {
				t.Errorf("its trouble is %q", got)
			}
			check(t, log.Trim(frames, first+1))
			expect(t, log, frames, "kept")
			s.Close()
			s, log = open(t, on(disk))
		}
		before := changes.Load()
		time.Sleep(time.Hour)
		if changes.Load() != before {
			t.Errorf("it tried %d changes while it waited", changes.Load()-before)
		}
		check(t, log.Trim(frames, first+1))
		disk.SetFull(false)
		mustAppend(t, log, Record{frames, []byte("next")})
		expect(t, log, frames, "kept", "next")
		if got := s.Trouble(); got != "" {
			t.Errorf("its trouble is still %q", got)
		}
	})
}

func TestAStoreThatHasFilledItsDiskFreesItByTrimming(t *testing.T) {
	for _, crowded := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			disk, data := newSmallDisk(16<<20), noise(1, 20_000)
			s, a := open(t, on(disk))
			logs, sink := []*Log{a, logOf(t, s, "b"), logOf(t, s, "c")}, logOf(t, s, "sink")
			sink.UseReserve()
			for round := range 3 {
				var err error
				var last uint64
				for i := 0; err == nil; i++ {
					var seq uint64
					seq, err = logs[i%3].Append(Record{frames, data})
					last = max(last, seq)
					synctest.Wait()
				}
				if held := 3 * a.Size(); !errors.Is(err, errFull) || held < disk.size/2 {
					t.Fatalf("round %d: with %d bytes held: %v", round, held, err)
				}
				mustAppend(t, sink, Record{states, data})
				if crowded {
					disk.taken.Store(disk.size - disk.used("/"))
				}
				for _, log := range logs {
					check(t, log.Trim(frames, last+1))
					synctest.Wait()
				}
				eventually(t, "room", func() bool {
					_, err := a.Append(Record{frames, data})
					return err == nil
				})
				disk.taken.Store(0)
			}
		})
	}
}

// damageable returns a disk as a power cut leaves it, with records in tables and in the write-ahead log.
func damageable(t *testing.T) (*storetest.Disk, map[string]*model) {
	disk, models := newSmallDisk(16<<20), newModels()
	s, _ := open(t, on(disk))
	check(t, work(t, rand.New(rand.NewPCG(1, 2)), s, models, 25))
	for i := range 9 {
		data, name := noise(uint64(i), 100), fmt.Sprint(i%3)
		models[name].data[mustAppend(t, logOf(t, s, name), Record{frames, data}, Record{states, data})-1] = data
	}
	check(t, s.Remove(logName))
	disk.PowerOff()
	s.Close()
	return disk.Clone(), models
}

// survey requires that no record is wrong, that none is lost in silence, and that the store still works.
func survey(t *testing.T, what string, s *Store, models map[string]*model) (lost, total int) {
	t.Helper()
	names := s.Names()
	for name, m := range models {
		log, missing := logOf(t, s, name), maps.Clone(m.data)
		maps.DeleteFunc(missing, func(seq uint64, _ []byte) bool { return seq < m.trimmed })
		total += len(missing)
		for _, entry := range entries(t, log, frames) {
			if delete(missing, entry.Seq); !bytes.Equal(entry.Data, m.data[entry.Seq]) {
				t.Fatalf("%s: log %s has a wrong record at %d", what, name, entry.Seq)
			}
		}
		if lost += len(missing); len(missing) > 0 && slices.Contains(names, name) && !log.Damaged() {
			t.Fatalf("%s: log %s has lost %d records in silence", what, name, len(missing))
		}
		mustAppend(t, log, Record{states, nil})
	}
	return lost, total
}

func TestAFlippedBitIsNeverSilentAndCostsLittle(t *testing.T) {
	original, models := damageable(t)
	random := rand.New(rand.NewPCG(3, 4))
	var lost, total int
	for _, path := range original.Files("/node/store/db") {
		bits := 8 * len(original.Read(path))
		for i := 0; i < 6 && bits > 0; i++ {
			// A file's last bytes are its index and footer, or the last commit.
			bit := bits - 1 - random.IntN(min(bits, []int{bits, 8 * 1500, 8 * 200}[i%3]))
			disk := original.Clone()
			check(t, disk.Flip(path, bit))
			s, err := Open(on(disk))
			if err != nil {
				t.Fatalf("bit %d of %s: %v", bit, path, err)
			}
			l, n := survey(t, fmt.Sprint("bit ", bit, " of ", path), s, models)
			lost, total = lost+l, total+n
			s.Close()
		}
	}
	if lost == 0 || lost > total/5 {
		t.Errorf("%d of %d records were lost", lost, total)
	}
}

func TestEveryBitOfTheLastCommitsIsGuarded(t *testing.T) {
	disk := storetest.NewDisk()
	s, log := open(t, on(disk))
	mustAppend(t, log, Record{frames, []byte("first")})
	mustAppend(t, log, Record{frames, []byte("last")})
	crashed := disk.Clone()
	s.Close()
	for _, disk := range []*storetest.Disk{crashed, disk} {
		file := disk.Read("/node/store/db/000002.log")
		count := func(file []byte) (records int, sound bool) {
			sound = readRecords(file, func([]byte) { records++ })
			return records, sound
		}
		for n := range len(file) + 1 {
			if _, sound := count(file[:n]); !sound {
				t.Errorf("a crash after %d bytes is taken for damage", n)
			}
		}
		for bit := range 8 * len(file) {
			flipped := bytes.Clone(file)
			flipped[bit/8] ^= 1 << (bit % 8)
			if records, sound := count(flipped); records == 0 || records < 2 && sound {
				t.Errorf("bit %d: %d records are left, and it is sound: %t", bit, records, sound)
			}
		}
	}
}

func TestAMissingFileIsNeverSilent(t *testing.T) {
	original, models := damageable(t)
	for _, path := range original.Files("/node/store/db") {
		disk := original.Clone()
		for _, other := range disk.Files("/node/store/db") {
			// Whatever deletes one file that is named like a log deletes them all.
			if other == path || strings.HasSuffix(path, ".log") && strings.HasSuffix(other, ".log") {
				check(t, disk.Remove(other))
			}
		}
		s, _ := open(t, on(disk))
		if lost, total := survey(t, path, s, models); lost == total {
			t.Errorf("without %s all is lost", path)
		}
		s.Close()
	}
}

func TestDamageThatIsFoundWhileRunningIsMended(t *testing.T) {
	disk, data := newSmallDisk(16<<20), func(i int) []byte { return noise(uint64(i), 8000) }
	s, log := open(t, on(disk))
	other := logOf(t, s, "other")
	mustAppend(t, other, Record{frames, []byte("untouched")})
	var want []string
	for i := range 12 {
		if mustAppend(t, log, Record{frames, data(i)}); i != 7 {
			want = append(want, string(data(i)))
		}
	}
	check(t, s.db.Flush())
	eventually(t, "the write-ahead log to go", func() bool { return !exists(disk, "/node/store/db/000002.log") })
	for _, path := range disk.Files("/node/store/db") {
		if at := bytes.Index(disk.Read(path), data(7)); at >= 0 && strings.HasSuffix(path, ".sst") {
			check(t, disk.Flip(path, 8*at))
		}
	}
	expect(t, log, frames, want...)
	expect(t, other, frames, "untouched")
	s.Close()
	for _, damaged := range []bool{true, false} {
		s, log = open(t, on(disk))
		if log.Damaged() != damaged || logOf(t, s, "other").Damaged() {
			t.Errorf("the log that lost a record must say so once, and no other")
		}
		s.Close()
	}
}

func TestDamageToTheDatabaseThatASalvageFillsLosesNothing(t *testing.T) {
	disk, models := damageable(t)
	check(t, disk.Rename("/node/store/db", "/node/store/damaged"))
	check(t, disk.MkdirAll("/node/store/db", 0o700))
	marker, err := disk.Create("/node/store/db/marker.manifest.000001.MANIFEST-000001", vfs.WriteCategoryUnspecified)
	check(t, err)
	check(t, marker.Close())
	s, err := Open(on(disk))
	check(t, err)
	defer s.Close()
	if lost, _ := survey(t, "a second salvage", s, models); lost > 0 {
		t.Errorf("%d records were lost", lost)
	}
}

func TestASalvageSurvivesAPowerCutAtAnyWrite(t *testing.T) {
	original, models := damageable(t)
	files := original.Files("/node/store/db")
	check(t, original.Flip(files[slices.IndexFunc(files, func(path string) bool { return strings.Contains(path, "/MANIFEST") })], 100))
	for step, finished := int64(1), false; !finished; step++ {
		disk := original.Clone()
		var changes atomic.Int64
		disk.Before = func(op errorfs.Op) error {
			if op.Kind != errorfs.OpFileWrite && changes.Add(1) == step {
				disk.PowerOff()
			}
			return nil
		}
		if s, err := Open(on(disk)); err == nil {
			s.Close()
		}
		finished, disk.Before = changes.Load() < step, nil
		disk.PowerOn(rand.New(rand.NewPCG(uint64(step), 0)), int(step%3*50))
		s, err := Open(on(disk))
		check(t, err)
		names := s.Names()
		if lost, _ := survey(t, fmt.Sprint("step ", step), s, models); lost > 0 || len(names) != len(models) {
			t.Fatalf("step %d: %d records were lost, and the logs are %q", step, lost, names)
		}
		if _, err := disk.Stat("/node/store/damaged"); !os.IsNotExist(err) {
			t.Fatalf("step %d: the damaged files stay: %v", step, err)
		}
		s.Close()
	}
}
