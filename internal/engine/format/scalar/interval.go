package scalar

import (
	"bytes"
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
			var unit string
			unit, times = intervalUnit(words[0])
			part, words = part+unit, words[1:]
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

// intervalUnit returns a unit as one that time.ParseDuration knows, and how many of those it is.
func intervalUnit(word string) (string, time.Duration) {
	switch strings.TrimSuffix(word, "s") {
	case "week":
		return "h", 7 * 24
	case "day":
		return "h", 24
	case "hour":
		return "h", 1
	case "minute", "min":
		return "m", 1
	case "second", "sec":
		return "s", 1
	case "millisecond":
		return "ms", 1
	case "microsecond":
		return "us", 1
	}
	return word, 1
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
