package backup

import (
	"bytes"
	"crypto/sha256"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestOnlyAWholeFileIsRead(t *testing.T) {
	want := &Backup{
		Node: "hq", Made: time.Unix(1767225600, 0).UTC(), Overlay: make([]byte, 32), Authority: make([]byte, 32),
		Records: []byte("records"), Tables: map[string][]byte{"a": []byte("rows"), "b": []byte("more")},
	}
	file := want.Encode()
	if got, err := Read(bytes.NewReader(file)); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("read %+v, %v", got, err)
	}
	refused := func(data []byte, want string) {
		t.Helper()
		if _, err := Read(bytes.NewReader(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v for %q, want an error with %q", err, data, want)
		}
	}
	for i := range file {
		flipped := slices.Clone(file)
		flipped[i] ^= 4
		refused(flipped, "damaged")
		refused(file[:i], "cut short")
	}
	refused([]byte("weir-recovery1_abc\n"), "not a file from weir backup")

	newer := append([]byte(magic), version+1)
	sum := sha256.Sum256(newer)
	refused(append(newer, sum[:]...), "upgrade Weir")
}
