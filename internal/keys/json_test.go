package keys

import (
	"testing"

	"github.com/weirstream/weir/internal/batch"
)

func TestJSONNumbersAreOrderedByValue(t *testing.T) {
	ascending := []string{`"10"`, `"9"`, "-9007199254740993", "-9007199254740992", "-10", "-2", "0.5", "9", "10", "2e1", "[1]", "true"}
	for i, a := range ascending {
		for _, b := range ascending[i+1:] {
			if CompareBytes(batch.JSON, []byte(a), []byte(b)) != -1 || CompareBytes(batch.JSON, []byte(b), []byte(a)) != 1 {
				t.Errorf("%s is not before %s", a, b)
			}
		}
	}
}
