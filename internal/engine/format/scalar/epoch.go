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

// countFormats are the time formats that are numbers and not patterns. Each unit of time is a thousand of the one before.
var countFormats = []string{"epoch_ns", "epoch_us", "epoch_ms", "epoch_s", "excel"}

func (r *TimeReader) readCount(text []byte, unit int) (int64, error) {
	d, ok := SplitDecimal(text)
	if !ok {
		return 0, errPattern
	}
	if countFormats[unit] != "excel" {
		return d.nanos(3 * unit)
	}
	// A spreadsheet counts days of local time from 1899-12-30, and is precise to the millisecond.
	days, err := Float(text)
	if err != nil || days < 61 || days > 200_000 {
		return 0, errTimeRange
	}
	t := time.UnixMilli(int64(math.Round((days - 25569) * 86400e3))).UTC()
	s := Stamp{Year: t.Year(), Month: int(t.Month()), Day: t.Day(), Nanos: t.Nanosecond()}
	s.Hour, s.Minute, s.Second = t.Clock()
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
	s := Stamp{Year: pair(digits, 0)*100 + pair(digits, 2), Month: pair(digits, 4), Day: pair(digits, 6)}
	return s.Year >= 1900 && s.Year < 2100 && s.exists()
}
