package plan_test

import (
	"encoding/hex"
	"strings"
	"testing"
	"time"
)

// The file has what format 1 stored for each query: its fingerprint, its sharing key, and the snapshot of its empty
// root, which starts with a hash of its graph. Users' folders hold these, so the file is never written again.
func TestStoredKeysStillMatch(t *testing.T) {
	w := auctions(1, 10, time.Second, time.Second)
	for _, c := range readGolden(t, "testdata/keys-v1.txt") {
		q := compile(t, w, c.script)
		_, _, shareKey, _ := q.Share()
		sameLines(t, c.script, []string{"fingerprint " + q.Fingerprint(), strings.TrimSpace("share " + shareKey)}, c.want[:2])
		snapshot, err := hex.DecodeString(strings.TrimPrefix(c.want[2], "snapshot "))
		if err == nil {
			err = q.NewRoot().Restore(snapshot)
		}
		if err != nil {
			t.Errorf("%s: %v", c.script, err)
		}
	}
}
