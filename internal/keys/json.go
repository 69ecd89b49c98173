package keys

import (
	"bytes"
	"cmp"
	"math"
	"strconv"

	"github.com/weirstream/weir/internal/batch"
)

// CompareBytes orders two values of TEXT or JSON. JSON numbers go by their value, so that the greatest of a nested field
// is 10 and not 9; all else goes by its bytes. Only equal bytes are equal.
func CompareBytes(t batch.Type, a, b []byte) int {
	// No other JSON value sorts between two numbers' bytes, so the order is total.
	if t == batch.JSON && isNumber(a) && isNumber(b) {
		x, _ := strconv.ParseFloat(string(a), 64) // one out of range is infinite
		y, _ := strconv.ParseFloat(string(b), 64)
		if x != y {
			return cmp.Compare(x, y)
		}
		if sign := cmp.Compare(exactly(a), exactly(b)); sign != 0 {
			return sign
		}
	}
	return bytes.Compare(a, b)
}

func isNumber(json []byte) bool { return len(json) > 0 && (json[0] == '-' || json[0]-'0' <= 9) }

// exactly tells apart integers that round to one float.
func exactly(number []byte) int64 {
	n, err := strconv.ParseInt(string(number), 10, 64)
	if err != nil {
		return math.MinInt64
	}
	return n
}
