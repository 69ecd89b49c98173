package store

import (
	"bytes"
	"errors"
	"slices"
	"testing"
)

const (
	frames Kind = iota + 1
	states
)

func open(t testing.TB, dir string, sync bool) (*Store, *Log) {
	t.Helper()
	s, err := Open(dir, sync)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	log, err := s.Log("query/Ünï.code *")
	if err != nil {
		t.Fatal(err)
	}
	return s, log
}

func TestAppendsStopShortOfAFullDiskAndTrimsGoOn(t *testing.T) {
	s, log := open(t, t.TempDir(), false)
	first := mustAppend(t, log, Record{frames, []byte("kept")})
	s.free = func(string) (uint64, error) { return reserve, nil }
	if _, err := log.Append(Record{frames, []byte("refused")}); !errors.Is(err, errFull) {
		t.Fatalf("got %v", err)
	}
	if _, err := s.Log("new"); !errors.Is(err, errFull) {
		t.Fatalf("got %v", err)
	}
	if err := log.Trim(frames, first+1); err != nil || log.Size() > 0 {
		t.Fatal(log.Size(), err)
	}
	s.free = freeBytes
	if seq := mustAppend(t, log, Record{frames, []byte("next")}); seq != first+1 {
		t.Errorf("the next record is number %d, after %d", seq, first)
	}
}

func mustAppend(t testing.TB, log *Log, records ...Record) uint64 {
	t.Helper()
	seq, err := log.Append(records...)
	if err != nil {
		t.Fatal(err)
	}
	return seq
}

func all(t *testing.T, log *Log, kind Kind) []string {
	t.Helper()
	var got []string
	for from := uint64(0); ; {
		entry, found, err := log.Next(kind, from)
		if err != nil {
			t.Fatal(err)
		}
		if !found {
			return got
		}
		got, from = append(got, string(entry.Data)), entry.Seq+1
	}
}

func TestKindsAreTrimmedApartAndSurviveARestart(t *testing.T) {
	dir := t.TempDir()
	s, log := open(t, dir, true)
	mustAppend(t, log, Record{frames, []byte("a")}, Record{states, []byte("1")})
	second := mustAppend(t, log, Record{frames, nil}, Record{frames, []byte("c")}, Record{states, []byte("2")})
	before := log.Size()
	if err := log.Trim(states, second); err != nil || log.Size() >= before {
		t.Fatalf("trim: %v; size went from %d to %d", err, before, log.Size())
	}
	s.Close()

	s, log = open(t, dir, true)
	mustAppend(t, log, Record{frames, []byte("d")})
	if got := all(t, log, frames); !slices.Equal(got, []string{"a", "", "c", "d"}) {
		t.Errorf("frames: %q", got)
	}
	if got := all(t, log, states); !slices.Equal(got, []string{"2"}) {
		t.Errorf("states: %q", got)
	}
	if names, err := s.Names(); err != nil || !slices.Equal(names, []string{log.name}) {
		t.Errorf("names: %q, %v", names, err)
	}
	if err := s.Remove(log.name); err != nil {
		t.Fatal(err)
	}
	if names, _ := s.Names(); len(names) != 0 {
		t.Errorf("after Remove: %q", names)
	}
}

func TestARecordLargerThanAMessageComesBackWhole(t *testing.T) {
	_, log := open(t, t.TempDir(), false)
	big := bytes.Repeat([]byte("0123456"), pieceBytes/3)
	seq := mustAppend(t, log, Record{frames, []byte("small")}, Record{frames, big})
	last, found, err := log.Last(frames)
	if err != nil || !found || last.Seq != seq || !bytes.Equal(last.Data, big) {
		t.Fatalf("last: seq %d, want %d; %d bytes; %v", last.Seq, seq, len(last.Data), err)
	}
	if got := all(t, log, frames); len(got) != 2 || got[1] != string(big) {
		t.Fatalf("read %d records", len(got))
	}
}

func TestAnAppendWhoseAnswerWasLostIsNotStoredTwice(t *testing.T) {
	_, log := open(t, t.TempDir(), false)
	record := Record{frames, []byte("once")}
	seq := mustAppend(t, log, record)
	log.lastSeq, log.unsure = seq-1, true
	if again := mustAppend(t, log, record); again != seq || len(all(t, log, frames)) != 1 {
		t.Fatalf("stored at %d and %d", seq, again)
	}
}

func TestTheStoreRecoversWhenJetStreamShutsItselfDown(t *testing.T) {
	s, log := open(t, t.TempDir(), true)
	mustAppend(t, log, Record{frames, []byte("before")})
	// This is what the server does on a full disk.
	if err := s.engine.server.ShutdownJetStream(); err != nil {
		t.Fatal(err)
	}
	mustAppend(t, log, Record{frames, []byte("after")})
	if got := all(t, log, frames); !slices.Equal(got, []string{"before", "after"}) {
		t.Fatalf("got %q", got)
	}
}

func BenchmarkCommit(b *testing.B) {
	data := make([]byte, 2000)
	for name, records := range map[string][]Record{"one": {{frames, data}}, "two": {{frames, data}, {states, data}}} {
		b.Run(name, func(b *testing.B) {
			_, log := open(b, b.TempDir(), true)
			for b.Loop() {
				mustAppend(b, log, records...)
			}
		})
	}
	b.Run("trimmed", func(b *testing.B) {
		_, log := open(b, b.TempDir(), true)
		for i := 0; b.Loop(); i++ {
			seq := mustAppend(b, log, Record{frames, data}, Record{states, data})
			if i%20 == 19 {
				_, _ = log.Trim(frames, seq), log.Trim(states, seq)
			}
		}
	})
	b.Run("open", func(b *testing.B) {
		for b.Loop() {
			s, _ := open(b, b.TempDir(), false)
			s.Close()
		}
	})
}
