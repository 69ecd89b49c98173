package store

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// JetStream writes its index when it stops and every two minutes, so after a crash that names files since trimmed.
func TestAfterACrashOnlyATornRecordCountsAsDamage(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	s, log := open(t, dir, true)
	mustAppend(t, log, Record{frames, []byte("early")})
	s.Close()
	_, log = open(t, dir, true)
	mustAppend(t, log, Record{frames, make([]byte, pieceBytes)})
	check(log.Trim(frames, mustAppend(t, log, Record{frames, []byte("kept")})))
	mustAppend(t, log, Record{frames, []byte("last")})

	for torn, want := range map[bool][]string{false: {"kept", "last"}, true: {"kept"}} {
		crashed := t.TempDir()
		check(os.CopyFS(crashed, os.DirFS(dir)))
		if torn {
			blocks, err := filepath.Glob(filepath.Join(crashed, "jetstream/*/streams/*/msgs/*.blk"))
			check(err)
			info, err := os.Stat(blocks[len(blocks)-1])
			check(err)
			check(os.Truncate(blocks[len(blocks)-1], info.Size()-10))
		}
		_, log := open(t, crashed, true)
		if got := all(t, log, frames); log.Damaged() != torn || !slices.Equal(got, want) {
			t.Errorf("torn: %v, damaged: %v, records: %.10q", torn, log.Damaged(), got)
		}
	}
}
