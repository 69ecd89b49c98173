package store

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weirstream/weir/internal/store/storetest"
)

// oldLogs is what a store of format 1 holds, and the Seq that comes next in each log.
type oldLogs struct {
	frames, states map[string][]Entry
	next           map[string]uint64
}

// writeFormat1 makes a log with a backlog and a record of three messages, one that is all trimmed, and an empty one.
func writeFormat1(t *testing.T, backlog int) (dir string, want oldLogs) {
	dir = t.TempDir()
	want = oldLogs{map[string][]Entry{}, map[string][]Entry{}, map[string]uint64{}}
	check(t, withJetStream(dir, func(js jetstream.JetStream) error {
		streams := map[string]jetstream.Stream{}
		for name, encoded := range map[string]string{"a": "ME", "b": "MI", "c": "MM"} {
			stream, err := js.CreateStream(t.Context(), jetstream.StreamConfig{
				Name: encoded, Subjects: []string{encoded + ".*"}, AllowDirect: true, AllowAtomicPublish: true, MaxMsgsPerSubject: 1 << 60,
			})
			check(t, err)
			streams[name], want.next[name] = stream, 1
		}
		publish := func(name string, kind Kind, data []byte, headers ...string) uint64 {
			msg := &nats.Msg{Subject: fmt.Sprint(streams[name].CachedInfo().Config.Name, ".", kind), Header: nats.Header{}, Data: data}
			for _, header := range headers {
				msg.Header.Set(header, "1")
			}
			ack, err := js.PublishMsg(t.Context(), msg)
			check(t, err)
			want.next[name] = ack.Sequence + 1
			return ack.Sequence
		}
		for i := range uint64(backlog) {
			data := noise(i, 400_000)
			want.frames["a"] = append(want.frames["a"], Entry{publish("a", frames, data), data})
			want.states["a"] = []Entry{{publish("a", states, data[:9]), data[:9]}}
		}
		large := noise(99, 900_000)
		want.frames["a"] = append(want.frames["a"][1:], Entry{publish("a", frames, large[:400_000], continuesHeader), large})
		publish("a", frames, large[400_000:800_000], followsHeader, continuesHeader)
		publish("a", frames, large[800_000:], followsHeader)
		check(t, streams["a"].Purge(t.Context(), jetstream.WithPurgeSubject("ME.1"), jetstream.WithPurgeSequence(2)))
		check(t, streams["a"].Purge(t.Context(), jetstream.WithPurgeSubject("ME.2"), jetstream.WithPurgeSequence(want.states["a"][0].Seq)))
		publish("b", frames, []byte("trimmed"))
		return streams["b"].Purge(t.Context(), jetstream.WithPurgeSubject("MI.1"), jetstream.WithPurgeSequence(2))
	}))
	return dir, want
}

func expectImported(t *testing.T, config Config, want oldLogs) {
	t.Helper()
	s, err := Open(config)
	check(t, err)
	defer s.Close()
	got := oldLogs{map[string][]Entry{}, map[string][]Entry{}, map[string]uint64{}}
	names := s.Names()
	for _, name := range names {
		log := logOf(t, s, name)
		for kind, into := range map[Kind]map[string][]Entry{frames: got.frames, states: got.states} {
			if all := entries(t, log, kind); len(all) > 0 {
				into[name] = all
			}
		}
		log.UseReserve()
		if got.next[name] = mustAppend(t, log, Record{frames, nil}); log.Damaged() {
			t.Errorf("%s is said to be damaged", name)
		}
	}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %d frames and next %v, want %d and %v", len(got.frames["a"]), got.next, len(want.frames["a"]), want.next)
	}
	if exists(vfs.Default, filepath.Join(config.Dir, "jetstream")) {
		t.Error("the old logs stay")
	}
}

// The power goes at each change to the new store in turn. The old one, which is on the real disk, is copied as it
// stands at that moment, so its server has had no chance to stop cleanly either.
func TestFormat1IsImportedWholeThroughACrashAtEachStep(t *testing.T) {
	t.Parallel()
	original, want := writeFormat1(t, 4)
	for step, finished := int64(1), false; !finished; step++ {
		dir, atCrash, disk := t.TempDir(), t.TempDir(), storetest.NewDisk()
		check(t, os.CopyFS(dir, os.DirFS(original)))
		var changes atomic.Int64
		disk.Before = func(op errorfs.Op) error {
			if (isSync(op) || op.Kind == errorfs.OpCreate) && changes.Add(1) == step {
				disk.PowerOff()
				// JetStream is at rest only while the importer waits for a commit.
				if strings.HasSuffix(op.Path, ".log") && os.CopyFS(atCrash, os.DirFS(dir)) != nil {
					_ = os.RemoveAll(atCrash)
				}
			}
			return nil
		}
		if s, err := Open(Config{Dir: dir, Disk: disk}); err == nil {
			s.Close()
		}
		finished, disk.Before = changes.Load() < step, nil
		if exists(vfs.Default, filepath.Join(atCrash, "jetstream")) {
			check(t, os.RemoveAll(dir))
			check(t, os.Rename(atCrash, dir))
		}
		disk.PowerOn(rand.New(rand.NewPCG(uint64(step), 0)), int(step%3*50))
		expectImported(t, Config{Dir: dir, Disk: disk}, want)
		check(t, os.RemoveAll(dir))
	}
}

// sharedDisk counts the old store, on the real disk, against the same room as the new.
type sharedDisk struct {
	*smallDisk
	old string
}

func (d sharedDisk) GetDiskUsage(path string) (vfs.DiskUsage, error) {
	d.taken.Store(folderSize(d.old))
	return d.smallDisk.GetDiskUsage(path)
}

func TestFormat1IsImportedOnANearlyFullDisk(t *testing.T) {
	t.Parallel()
	dir, want := writeFormat1(t, 100)
	disk := sharedDisk{newSmallDisk(folderSize(dir) + 100_000), dir}
	if _, err := Open(Config{Dir: dir, Disk: disk}); err == nil || !strings.Contains(err.Error(), "the disk is full") {
		t.Fatalf("with no room: %v", err)
	}
	disk.size += 12 << 20
	expectImported(t, Config{Dir: dir, Disk: disk}, want)
}

func TestAStreamOfFormat1ThatCannotBeReadIsNotThrownAway(t *testing.T) {
	dir, want := writeFormat1(t, 2)
	meta := filepath.Join(dir, streamsDir, "ME", "meta.inf")
	check(t, os.Rename(meta, filepath.Join(dir, "saved")))
	if _, err := Open(Config{Dir: dir}); err == nil || !strings.Contains(err.Error(), "cannot be read") {
		t.Fatalf("got %v", err)
	}
	check(t, os.Rename(filepath.Join(dir, "saved"), meta))
	expectImported(t, Config{Dir: dir}, want)
}
