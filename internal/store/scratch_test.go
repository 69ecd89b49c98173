package store

import (
	"bytes"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
)

// Wherever the memory runs out, a scratch log reads like a list.
func TestScratchLogOverflowsToDisk(t *testing.T) {
	for _, room := range []int64{0, 1500, 1 << 20} {
		dir, rng := t.TempDir(), rand.New(rand.NewPCG(uint64(room), 0))
		s := Scratch(dir)
		s.room.Store(room)
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(room, err)
			}
		}
		log, err := s.Log("log")
		must(err)
		want := map[Kind][]Entry{}
		for step := range 60 {
			kind := Kind(1 + rng.IntN(2))
			if entries := want[kind]; step%7 == 6 && len(entries) > 0 {
				i := rng.IntN(len(entries))
				must(log.Trim(kind, entries[i].Seq))
				must(log.Delete(entries[i]))
				want[kind] = entries[i+1:]
			} else {
				data := bytes.Repeat([]byte{byte(step)}, 1+rng.IntN(200))
				seq, err := log.Append(Record{Kind: 3}, Record{Kind: kind, Data: data})
				must(err)
				want[kind] = append(entries, Entry{seq, data})
			}
			var got []Entry
			entry, found, err := log.Next(kind, 0)
			for ; found; entry, found, err = log.Next(kind, entry.Seq+1) {
				got = append(got, entry)
			}
			must(err)
			same := func(a, b Entry) bool { return a.Seq == b.Seq && bytes.Equal(a.Data, b.Data) }
			last, found, err := log.Last(kind)
			must(err)
			if !slices.EqualFunc(got, want[kind], same) || found != (len(got) > 0) || found && !same(last, got[len(got)-1]) {
				t.Fatalf("room %d, step %d: read %v, last %v, want %v", room, step, got, last, want[kind])
			}
		}
		if files, _ := os.ReadDir(dir); (len(files) == 0) != (room == 1<<20) {
			t.Errorf("room %d: %d files on disk", room, len(files))
		}
		if names, _ := s.Names(); !slices.Equal(names, []string{"log"}) {
			t.Errorf("room %d: the logs are %q", room, names)
		}
		must(s.Remove("log"))
		if left := s.room.Load(); left != room {
			t.Errorf("room %d: %d once the log is removed", room, left)
		}
		s.Close()
	}
}
