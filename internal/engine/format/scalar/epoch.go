package scalar

import (
	"errors"
	"math"
	"time"
)

var (
	errCompact = errors.New("may be a date or a count since 1970: set time_format, such as '%Y%m%d' or 'epoch_s'")
	errSerial  = errors.New("may be a spreadsheet's date or seconds since 1970: set time_format = 'excel' or 'epoch_s'")
)

// epochShift returns the power of ten that turns a time format's unit into nanoseconds.
func epochShift(format string) (int, bool) {
	switch format {
	case "epoch_s":
		return 9, true
	case "epoch_ms":
		return 6, true
	case "epoch_us":
		return 3, true
	}
	return 0, format == "epoch_ns"
}

// isCount reports whether a time format is a number and not a pattern.
func isCount(format string) bool {
	_, ok := epochShift(format)
	return ok || format == "excel"
}

func (r *TimeReader) readCount(text []byte, format string) (int64, error) {
	d, ok := SplitDecimal(text)
	if !ok {
		return 0, errPattern
	}
	if shift, ok := epochShift(format); ok {
		return d.nanos(shift)
	}
	// A spreadsheet counts days of local time from 1899-12-30, and is precise to the millisecond.
	days, err := Float(text)
	if err != nil || days < 61 || days > 200_000 {
		return 0, errTimeRange
	}
	t := time.UnixMilli(int64(math.Round((days - 25569) * 86400e3))).UTC()
	s := stamp{year: t.Year(), month: int(t.Month()), day: t.Day(), nanos: t.Nanosecond()}
	s.hour, s.minute, s.second = t.Clock()
	return r.instant(s, false)
}

// readEpoch tells the unit by the size: the ranges of the four units do not overlap between 1973 and 2261.
func (r *TimeReader) readEpoch(d Decimal) (int64, error) {
	whole, _, fits := d.scaled(0)
	switch size := max(whole, -whole); {
	case !fits:
		return 0, errTimeRange
	case spellsDate(d.Whole):
		return 0, errCompact
	case r.Rules.Spreadsheet && whole >= 36526 && whole < 54789: // the years 2000 to 2049
		return 0, errSerial
	case size < 1e11:
		return d.nanos(9)
	case size < 1e14:
		return d.nanos(6)
	case size < 1e17:
		return d.nanos(3)
	}
	return d.nanos(0)
}

func (d Decimal) nanos(shift int) (int64, error) {
	v, _, fits := d.scaled(shift)
	if !fits || v == math.MinInt64 || v == math.MaxInt64 {
		return 0, errTimeRange
	}
	return v, nil
}

// spellsDate reports whether digits read as YYYYMMDD, alone or with HHMM or HHMMSS.
func spellsDate(digits []byte) bool {
	if n := len(digits); n != 8 && n != 12 && n != 14 {
		return false
	}
	s := stamp{year: pair(digits, 0)*100 + pair(digits, 2), month: pair(digits, 4), day: pair(digits, 6)}
	return s.year >= 1900 && s.year < 2100 && s.exists()
}
