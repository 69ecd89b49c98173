package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/weirstream/weir/internal/store/storetest"
)

const (
	frames Kind = iota + 1
	states
)

const logName = "query/Ünï.code *"

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, config Config) (*Store, *Log) {
	t.Helper()
	config.Log = slog.New(slog.NewTextHandler(t.Output(), nil))
	s, err := Open(config)
	check(t, err)
	t.Cleanup(s.Close)
	return s, logOf(t, s, logName)
}

func on(disk Disk) Config { return Config{Dir: "/node/store", Disk: disk} }

func logOf(t testing.TB, s *Store, name string) *Log {
	t.Helper()
	log, err := s.Log(name)
	check(t, err)
	return log
}

func mustAppend(t testing.TB, log *Log, records ...Record) uint64 {
	t.Helper()
	seq, err := log.Append(records...)
	check(t, err)
	return seq
}

func entries(t testing.TB, log *Log, kind Kind) (got []Entry) {
	t.Helper()
	for from := uint64(0); ; {
		entry, found, err := log.Next(kind, from)
		check(t, err)
		if !found {
			return got
		}
		got, from = append(got, entry), entry.Seq+1
	}
}

func expect(t *testing.T, log *Log, kind Kind, want ...string) {
	t.Helper()
	var got []string
	for _, entry := range entries(t, log, kind) {
		got = append(got, string(entry.Data))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %.20q, want %.20q", got, want)
	}
}

func noise(seed uint64, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(data)
	return data
}

func isSync(op errorfs.Op) bool {
	return op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData
}

func TestKindsAreTrimmedApartAndSurviveARestart(t *testing.T) {
	for _, throwaway := range []bool{false, true} {
		trimAndRestart(t, Config{Dir: t.TempDir(), Throwaway: throwaway})
	}
}

func trimAndRestart(t *testing.T, config Config) {
	s, log := open(t, config)
	logOf(t, s, "empty")
	mustAppend(t, log, Record{frames, []byte("a")}, Record{states, []byte("1")})
	second := mustAppend(t, log, Record{frames, nil}, Record{frames, []byte("c")}, Record{states, []byte("2")})
	before := log.Size()
	check(t, log.Trim(states, second))
	after := log.Size()
	s.Close()
	if _, _, err := log.Last(frames); !errors.Is(err, ErrClosed) {
		t.Errorf("after Close: %v", err)
	}

	s, log = open(t, config)
	if log.Size() != after || after >= before || log.Damaged() {
		t.Errorf("the size went from %d to %d to %d", before, after, log.Size())
	}
	mustAppend(t, log, Record{frames, []byte("d")})
	expect(t, log, frames, "a", "", "c", "d")
	expect(t, log, states, "2")
	check(t, s.Remove(logName))
	if names := s.Names(); !slices.Equal(names, []string{"empty"}) {
		t.Errorf("after Remove: %q", names)
	}
	expect(t, logOf(t, s, logName), frames)
}

func TestNumbersAreNotUsedAgainOnceTheirRecordsAreGone(t *testing.T) {
	disk := storetest.NewDisk()
	s, log := open(t, on(disk))
	check(t, log.Trim(frames, mustAppend(t, log, Record{frames, make([]byte, idleGarbage)})+100))
	last := mustAppend(t, log, Record{frames, []byte("deleted")})
	expect(t, log, frames, "deleted")
	check(t, log.Delete(frames, last))
	s.Close()
	_, log = open(t, on(disk))
	if size, seq := log.Size(), mustAppend(t, log, Record{frames, nil}); size != 0 || seq != last+1 {
		t.Errorf("it held %d bytes, and went on at %d after %d", size, seq, last)
	}
}

func TestLargeRecordsComeBackWhole(t *testing.T) {
	_, log := open(t, Config{Dir: t.TempDir(), Throwaway: true})
	for _, size := range []int{maxValue - 1, maxValue, maxValue + 1, 2 * maxValue, 9 << 20} {
		big := noise(1, size)
		seq := mustAppend(t, log, Record{frames, []byte("small")}, Record{frames, big})
		last, found, err := log.Last(frames)
		if err != nil || !found || last.Seq != seq || !bytes.Equal(last.Data, big) {
			t.Fatalf("last: seq %d, want %d; %d of %d bytes; %v", last.Seq, seq, len(last.Data), size, err)
		}
		expect(t, log, frames, "small", string(big))
		check(t, log.Trim(frames, seq+1))
	}
}

func TestAppendsOfOneMomentShareASyncAndAnIdleStoreWritesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var syncs, changes atomic.Int64
		disk := storetest.NewDisk()
		disk.Before = func(op errorfs.Op) error {
			changes.Add(1)
			if isSync(op) && strings.HasSuffix(op.Path, ".log") {
				syncs.Add(1)
				time.Sleep(time.Millisecond)
			}
			return nil
		}
		s, _ := open(t, on(disk))
		var tasks sync.WaitGroup
		for i := range 200 {
			log := logOf(t, s, fmt.Sprint(i))
			tasks.Go(func() {
				seq, err := log.Append(Record{frames, []byte("rows")}, Record{states, []byte("position")})
				if err = errors.Join(err, log.Trim(frames, seq)); err != nil {
					t.Error(err)
				}
			})
		}
		tasks.Wait()
		synctest.Wait()
		before := changes.Load()
		time.Sleep(24 * time.Hour)
		if syncs.Load() > 2 || changes.Load() != before {
			t.Errorf("%d syncs, and %d changes while idle", syncs.Load(), changes.Load()-before)
		}
	})
}

func folderSize(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}

func TestTheRoomOfABacklogComesBackUnasked(t *testing.T) {
	dir := t.TempDir()
	s, a := open(t, Config{Dir: dir, Throwaway: true})
	logs, data := []*Log{a, logOf(t, s, "b")}, noise(1, 100_000)
	var last uint64
	for range 400 {
		for _, log := range logs {
			last = mustAppend(t, log, Record{frames, data})
		}
	}
	for _, log := range logs {
		check(t, log.Trim(frames, last))
	}
	eventually(t, "the folder to shrink", func() bool { return folderSize(dir) < 2*smallMemTable })
	expect(t, a, frames, string(data))
}

func BenchmarkCommit(b *testing.B) {
	for _, size := range []int{200, 64 << 10, 1 << 20} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			_, log := open(b, Config{Dir: b.TempDir()})
			data := noise(1, size)
			b.SetBytes(int64(size))
			for b.Loop() {
				seq := mustAppend(b, log, Record{frames, data}, Record{states, data[:100]})
				check(b, errors.Join(log.Trim(frames, seq-1), log.Trim(states, seq)))
			}
		})
	}
}

func BenchmarkOpen(b *testing.B) {
	for b.Loop() {
		s, _ := open(b, Config{Dir: b.TempDir(), Throwaway: true})
		s.Close()
	}
}

func TestTheMemTableGrowsOnlyWhileItFillsFast(t *testing.T) {
	for pause, grows := range map[time.Duration]bool{0: true, time.Second: false} {
		synctest.Test(t, func(t *testing.T) {
			s, log := open(t, on(vfs.NewMem()))
			for range 3 * largeMemTable / (64 << 10) {
				check(t, log.Trim(frames, mustAppend(t, log, Record{frames, make([]byte, 64<<10)})))
				time.Sleep(pause)
			}
			synctest.Wait()
			if size := s.db.Metrics().MemTable.Size; size >= largeMemTable != grows {
				t.Errorf("with an append every %s, memtables take %d bytes", pause, size)
			}
		})
	}
}
