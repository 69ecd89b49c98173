package scalar

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strconv"
	"time"

	"github.com/weirstream/weir/internal/engine/format/swar"
)

// AppendInt appends a whole number. It writes one of up to eight digits as a single word.
func AppendInt(dst []byte, v int64) []byte {
	if v < 0 || v >= 1e8 {
		return strconv.AppendInt(dst, v, 10)
	}
	digits := swar.Digits(uint64(v))
	zeros := bits.TrailingZeros64(digits|1<<56) / 8
	return appendWord(dst, digits>>(8*zeros), 8-zeros)
}

// appendWord appends the first n of a word's digits.
func appendWord(dst []byte, digits uint64, n int) []byte {
	dst = slices.Grow(dst, 8)
	binary.LittleEndian.PutUint64(dst[len(dst):len(dst)+8], digits|swar.Repeat('0'))
	return dst[:len(dst)+n]
}

// TimeWriter writes times as RFC 3339 in UTC, with no more of a fraction than they need. It remembers the last
// second, which the next row is likely to share. The zero value is ready.
type TimeWriter struct {
	second int64
	text   [len("2006-01-02T15:04:05")]byte
}

// Append appends a time given in nanoseconds.
func (w *TimeWriter) Append(dst []byte, t int64) []byte {
	second, nanos := t/1e9, t%1e9
	if nanos < 0 {
		second, nanos = second-1, nanos+1e9
	}
	if second != w.second || w.text[0] == 0 {
		var room [len(time.RFC3339)]byte
		copy(w.text[:], time.Unix(second, 0).UTC().AppendFormat(room[:0], time.RFC3339))
		w.second = second
	}
	dst = append(dst, w.text[:]...)
	if nanos > 0 {
		rest := swar.Digits(uint64(nanos % 1e8))
		dst = appendWord(append(dst, '.', '0'+byte(nanos/1e8)), rest, 8-bits.LeadingZeros64(rest)/8)
	}
	return append(dst, 'Z')
}
