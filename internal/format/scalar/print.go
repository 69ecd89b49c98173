package scalar

import "time"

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
		dst = append(dst, '.')
	}
	for rest := uint32(nanos); rest > 0; rest = rest % 1e8 * 10 {
		dst = append(dst, '0'+byte(rest/1e8))
	}
	return append(dst, 'Z')
}
