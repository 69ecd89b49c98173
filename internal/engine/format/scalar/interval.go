package scalar

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
)

var errInterval = errors.New("is not an interval: write it like 1.5s, 2 days or 01:30:00")

const day = 24 * time.Hour

// Interval reads a length of time such as 1m30s, 2 days 01:30:00 or 90 seconds, in nanoseconds.
func Interval(text []byte) (int64, error) {
	var total time.Duration
	words := strings.Fields(strings.ToLower(string(text)))
	if len(words) == 0 {
		return 0, errInterval
	}
	for len(words) > 0 {
		part, times := words[0], time.Duration(1)
		words = words[1:]
		if len(words) > 0 && isLetter(words[0][0]) {
			if !isDigit(part[len(part)-1]) {
				return 0, errInterval
			}
			unit := intervalUnits[strings.TrimSuffix(words[0], "s")]
			part, times, words = part+cmp.Or(unit.symbol, words[0]), max(1, unit.times), words[1:]
		} else if clock := strings.Split(part, ":"); len(clock) == 3 {
			part = clock[0] + "h" + clock[1] + "m" + clock[2] + "s"
		}
		d, err := time.ParseDuration(part)
		if err != nil || math.Abs(float64(d)*float64(times))+math.Abs(float64(total)) >= math.MaxInt64 {
			return 0, errInterval
		}
		total += d * times
	}
	return int64(total), nil
}

// intervalUnits has each unit as one that time.ParseDuration knows, and how many of those it is.
var intervalUnits = map[string]struct {
	symbol string
	times  time.Duration
}{
	"week": {"h", 7 * 24}, "day": {"h", 24}, "hour": {"h", 1}, "minute": {"m", 1}, "min": {"m", 1},
	"second": {"s", 1}, "sec": {"s", 1}, "millisecond": {"ms", 1}, "microsecond": {"us", 1},
}

// AppendInterval appends a length of time, like 2 days 01:30:00.5.
func AppendInterval(dst []byte, nanos int64) []byte {
	sign, size := "", uint64(nanos)
	if nanos < 0 {
		sign, size = "-", -size
	}
	if days := size / uint64(day); days > 0 {
		dst = fmt.Appendf(dst, "%s%d day", sign, days)
		if days > 1 {
			dst = append(dst, 's')
		}
		size %= uint64(day)
		if size == 0 {
			return dst
		}
		dst = append(dst, ' ')
	}
	seconds := size / 1e9
	dst = fmt.Appendf(dst, "%s%02d:%02d:%02d", sign, seconds/3600, seconds/60%60, seconds%60)
	if size%1e9 == 0 {
		return dst
	}
	return bytes.TrimRight(fmt.Appendf(dst, ".%09d", size%1e9), "0")
}
