package lookup_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/lookup"
	"github.com/weirstream/weir/internal/wire"
)

var columns = batch.Schema{{Name: "k", Type: batch.BigInt}}

func encode(keys ...int64) (encoded []byte, hash string) {
	var w wire.Writer
	(&batch.Batch{Len: len(keys), Columns: []batch.Column{{Type: batch.BigInt, Ints: keys}}}).Encode(&w)
	return w.Data, plan.HashOf(w.Data)
}

func join() *operator.Table {
	return operator.NewTable(operator.Branch{Scan: &operator.Scan{Source: "t", Columns: columns, Time: -1}}, columns, []int{0})
}

func open(t *testing.T, dir string) *lookup.Store {
	s, err := lookup.Open(dir, false)
	check(t, err)
	return s
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAFetchResumesAfterARestartAndIsChecked(t *testing.T) {
	dir := t.TempDir()
	encoded, hash := encode(1, 2, 3)
	fetch := func(from int64, data []byte, end error) error {
		return open(t, dir).Fetch(t.Context(), hash, func(offset int64, to io.Writer) error {
			if offset != from {
				t.Errorf("it asked from %d, not %d", offset, from)
			}
			_, err := to.Write(data)
			return errors.Join(err, end)
		})
	}
	if other, _ := encode(1, 2, 4); fetch(0, other, nil) == nil {
		t.Fatal("it took another table")
	}
	if fetch(0, encoded[:4], io.ErrClosedPipe) == nil {
		t.Fatal("it took half a table")
	}
	check(t, fetch(4, encoded[4:], nil))

	s := open(t, dir)
	first, err := s.Index(t.Context(), hash, join())
	check(t, err)
	runtime.GC()
	if second, _ := s.Index(t.Context(), hash, join()); first != second {
		t.Error("two joins have an index each")
	}
	check(t, os.WriteFile(filepath.Join(dir, hash), encoded[:4], 0o600))
	if _, err := open(t, dir).Index(t.Context(), hash, join()); !errors.Is(err, lookup.ErrMissing) {
		t.Errorf("a damaged table gave %v", err)
	}
	check(t, fetch(0, encoded, nil))
}

func TestOnlyWhatIsNamedOrNotedIsKept(t *testing.T) {
	dir, now := t.TempDir(), time.Unix(1e9, 0)
	a, named := encode(1)
	b, noted := encode(2)
	c, unused := encode(3)
	s := open(t, dir)
	check(t, s.Put(map[string][]byte{named: a, noted: b, unused: c}))
	check(t, s.Note("join", noted))
	s = open(t, dir)
	for _, step := range []struct {
		wanted []string
		files  int
	}{{nil, 4}, {[]string{named, "join"}, 3}, {[]string{named}, 1}, {nil, 0}} {
		now = now.Add(2 * lookup.Grace)
		check(t, s.Sweep(now, func() []string { return step.wanted }))
		if files, _ := os.ReadDir(dir); len(files) != step.files {
			t.Errorf("with %.8s wanted, it has %v", step.wanted, files)
		}
	}
}
