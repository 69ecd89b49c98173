package scalar

import (
	"bytes"
	"time"

	"github.com/weirstream/weir/internal/engine/format/swar"
)

const noYear = -1

// Stamp is a date and time as written.
type Stamp struct {
	Year, Month, Day, Hour, Minute, Second, Nanos int
	// Offset is in seconds east of UTC, if zoned.
	Offset int
	zoned  bool
}

// exists reports whether the calendar and clock have this reading. A leap second counts, and runs into the next minute.
func (s *Stamp) exists() bool {
	if s.Month < 1 || s.Month > 12 || s.Day < 1 || s.Hour > 23 || s.Minute > 59 || s.Second > 60 {
		return false
	}
	return s.Day <= 28 || s.Day <= time.Date(s.Year, time.Month(s.Month+1), 0, 0, 0, 0, 0, time.UTC).Day()
}

// seconds returns the Unix time that the stamp would be in UTC.
func (s *Stamp) seconds() int64 {
	return time.Date(s.Year, time.Month(s.Month), s.Day, s.Hour, s.Minute, s.Second, 0, time.UTC).Unix()
}

const accessLogSize = len("17/Nov/2013:06:31:30 -0500")

// logMinute is an access log's timestamp without the two digits of its second.
type logMinute struct{ date, middle, minute, zone uint64 }

func logMinuteOf(text []byte) logMinute {
	return logMinute{swar.Load(text, 0), swar.Load(text, 8), swar.Load(text, 10), swar.Load(text, 18) >> 16}
}

// accessLogStamp reads 17/Nov/2013:06:31:30 -0500 by position.
func accessLogStamp(text []byte) (s Stamp, ok bool) {
	if len(text) != accessLogSize || text[2] != '/' || text[6] != '/' || text[11] != ':' || text[14] != ':' || text[17] != ':' || text[20] != ' ' {
		return s, false
	}
	s = Stamp{
		Year: pair(text, 7)*100 + pair(text, 9), Month: MonthOf(text[3:6]), Day: pair(text, 0),
		Hour: pair(text, 12), Minute: pair(text, 15), Second: pair(text, 18), zoned: true,
	}
	s.Offset, ok = offsetOf(text[21], pair(text, 22), pair(text, 24))
	return s, ok && s.Year <= 9999
}

// datePatterns are the dates that have one reading. Only countries that put the day first write points.
var datePatterns = [...]string{
	"%Y-%m-%d", "%Y/%m/%d", "%d/%b/%Y", "%d.%m.%Y", "%Y.%m.%d", "%d-%b-%Y", "%d %b %Y", "%a, %d %b %Y", "%b %d, %Y", "%b %d %Y",
	"%Y %b %d",
}

// anyStamp reads a date in any common form, with or without a time and a zone.
func anyStamp(text []byte, order Order) (Stamp, error) {
	var m matcher
	for _, pattern := range datePatterns {
		if m.matchWithClock(pattern, text) {
			return m.Stamp, nil
		}
	}
	if m.matchEitherOrder(text) {
		if order == UnknownOrder {
			return m.Stamp, ErrOrder
		}
		if order == MonthFirst {
			m.Day, m.Month = m.Month, m.Day
		}
		return m.Stamp, nil
	}
	if m.matchWithClock("%d/%m/%y", text) && min(m.Day, m.Month) >= 1 && min(m.Day, m.Month) <= 12 && max(m.Day, m.Month) <= 31 {
		return m.Stamp, errShortYear
	}
	for _, pattern := range [...]string{
		"%b %d %H:%M:%S", "%a %b %d %H:%M:%S %Y", "%Y%m%dT%H%M%S%z", "%b %d %H:%M:%S %Y", "%b %d %H:%M:%S %Z",
	} {
		m = matcher{Reading: Reading{Stamp: Stamp{Year: noYear}}}
		if rest, ok := m.match(pattern, text); ok && len(rest) == 0 {
			return m.Stamp, nil
		}
	}
	return m.Stamp, errTime
}

// ProvesOrder returns the order that a date such as 31/01/2026 must be in.
func ProvesOrder(text []byte) Order {
	var m matcher
	switch {
	case !m.matchEitherOrder(text) || m.Day > 12 == (m.Month > 12):
		return UnknownOrder
	case m.Day > 12:
		return DayFirst
	}
	return MonthFirst
}

// matchEitherOrder reads the first number as the day.
func (m *matcher) matchEitherOrder(text []byte) bool {
	return m.matchWithClock("%d/%m/%Y", text) || m.matchWithClock("%d-%m-%Y", text)
}

func (m *matcher) matchWithClock(date string, text []byte) bool {
	*m = matcher{}
	text, ok := m.match(date, text)
	if !ok || len(text) == 0 {
		return ok
	}
	text = bytes.TrimPrefix(text, []byte(","))
	if len(text) == 0 || text[0]|0x20 != 't' && text[0] != ' ' && text[0] != ':' {
		return false
	}
	text, ok = m.match("%H:%M", text[1:])
	if !ok {
		return false
	}
	for _, optional := range [...]string{":%S", " %p", " %z"} {
		attempt := *m
		if rest, ok := attempt.match(optional, text); ok {
			*m, text = attempt, rest
		}
	}
	// Go prints a zone's name after its offset.
	if name, found := bytes.CutPrefix(text, []byte(" ")); found && m.zoned {
		text = bytes.TrimLeft(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ")
	}
	return len(text) == 0
}

// pair reads two digits. Anything else gives a number too large for any part of a date.
func pair(text []byte, i int) int {
	tens, units := text[i]-'0', text[i+1]-'0'
	if tens > 9 || units > 9 {
		return 10_000
	}
	return int(tens)*10 + int(units)
}

func offsetOf(sign byte, hours, minutes int) (int, bool) {
	offset := hours*3600 + minutes*60
	if sign == '-' {
		offset = -offset
	}
	return offset, (sign == '+' || sign == '-') && hours < 24 && minutes < 60
}

// cutFraction reads the digits after a second's point. Those past the ninth are dropped.
func cutFraction(text []byte) (nanos int, rest []byte) {
	n := 0
	for ; n < len(text) && isDigit(text[n]); n++ {
		if n < 9 {
			nanos = nanos*10 + int(text[n]-'0')
		}
	}
	return nanos * int(powersOfTen[max(9-n, 0)]), text[n:]
}

// MonthOf returns the number of an English month's first three letters, or 0.
func MonthOf(name []byte) int {
	const names = "janfebmaraprmayjunjulaugsepoctnovdec"
	a, b, c := name[0]|0x20, name[1]|0x20, name[2]|0x20
	for i := 0; i < len(names); i += 3 {
		if names[i] == a && names[i+1] == b && names[i+2] == c {
			return i/3 + 1
		}
	}
	return 0
}
