package spec

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// ParseDuration reads a duration that is not negative, such as '250ms', '1m30s' or '2d'.
func ParseDuration(text string) (time.Duration, error) {
	if days, unit, ok := splitUnit(text); ok && unit == "d" && days < 100_000 {
		return time.Duration(days * 24 * float64(time.Hour)), nil
	}
	d, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
	if err != nil || d < 0 {
		return 0, fmt.Errorf("'%s' is not a duration: write it like 250ms, 5s, 1m or 2h", text)
	}
	return d, nil
}

// ParseSize reads a number of bytes, such as '1GB' or '64KiB'.
func ParseSize(text string) (int64, error) {
	number, unit, ok := splitUnit(text)
	scale, known := prefixScale(strings.TrimSuffix(strings.ToLower(unit), "b"))
	if !ok || !known || number*scale < 1 || number*scale >= math.MaxInt64 {
		return 0, fmt.Errorf("'%s' is not a size: write it like 500kB, 64MB or 1GB", text)
	}
	return int64(number * scale), nil
}

// ParseRate reads a rate, such as '64kbit', '1Mbit' or '2MB/s', and returns bytes a second.
func ParseRate(text string) (float64, error) {
	number, unit, ok := splitUnit(text)
	for _, suffix := range []struct {
		text  string
		bytes float64
	}{{"bit", 0.125}, {"bit/s", 0.125}, {"bps", 0.125}, {"B/s", 1}} {
		prefix, found := strings.CutSuffix(unit, suffix.text)
		if scale, known := prefixScale(strings.ToLower(prefix)); ok && found && known && number > 0 {
			return number * scale * suffix.bytes, nil
		}
	}
	return 0, fmt.Errorf("'%s' is not a rate: write it like 64kbit, 1Mbit or 2MB/s", text)
}

// FormatSize writes a number of bytes for people, in powers of ten.
func FormatSize(bytes float64) string {
	if bytes < 999.5 {
		return fmt.Sprintf("%.0f B", bytes)
	}
	prefixes := "kMGTP"
	for bytes /= 1000; bytes >= 999.95 && len(prefixes) > 1; bytes /= 1000 {
		prefixes = prefixes[1:]
	}
	return fmt.Sprintf("%.1f %cB", bytes, prefixes[0])
}

func splitUnit(text string) (number float64, unit string, ok bool) {
	text = strings.TrimSpace(text)
	unit = strings.TrimLeft(text, "0123456789.")
	number, err := strconv.ParseFloat(text[:len(text)-len(unit)], 64)
	return number, strings.TrimSpace(unit), err == nil
}

func prefixScale(prefix string) (float64, bool) {
	scale, ok := map[string]float64{
		"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40,
	}[prefix]
	return scale, ok
}
