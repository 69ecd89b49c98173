package expr

import (
	"strings"
	"time"

	"github.com/weirstream/weir/internal/engine/format/scalar"
)

// Spans, in the nanoseconds that timestamps and intervals count.
const (
	microsecond = int64(time.Microsecond)
	millisecond = int64(time.Millisecond)
	second      = int64(time.Second)
	minute      = int64(time.Minute)
	hour        = int64(time.Hour)
	day         = 24 * hour
	week        = 7 * day
)

const errNotTimestamp problem = "not a timestamp such as '2026-01-31 12:00:00'; strptime reads other forms"

func civil(t int64) time.Time { return time.Unix(0, t).UTC() }

// instant converts back from civil, and reports whether the time is in range.
func instant(t time.Time) (int64, bool) {
	n := t.UnixNano()
	return n, time.Unix(0, n).Equal(t)
}

func floorDiv(a, b int64) int64 { return a/b - bit(a%b < 0) }
func floorMod(a, b int64) int64 { return a%b + b*bit(a%b < 0) }

// moment is a time as people write it.
type moment struct {
	year, month, day, hour, minute, second int64
	// shift is added last: the fraction of a second, less the zone's offset.
	shift int64
}

func (m moment) timestamp() (int64, error) {
	if m.year < 1677 || m.year > 2262 {
		return 0, errTimeRange
	}
	date := time.Date(int(m.year), time.Month(m.month), int(m.day), 0, 0, 0, 0, time.UTC)
	if m.month < 1 || m.month > 12 || int64(date.Day()) != m.day || m.day > 31 {
		return 0, problem("there is no such date")
	}
	endOfDay := m.hour == 24 && m.minute == 0 && m.second == 0
	if min(m.hour, m.minute, m.second) < 0 || m.hour > 23 && !endOfDay || m.minute > 59 || m.second > 59 {
		return 0, problem("there is no such time of day")
	}
	t, ok := instant(date.Add(time.Duration(m.hour*hour + m.minute*minute + m.second*second + m.shift)))
	if !ok {
		return 0, errTimeRange
	}
	return t, nil
}

// scanner reads the fields of a time. After a mismatch, failed stays set.
type scanner struct {
	rest   []byte
	failed bool
}

// accept passes one byte if it is among the choices.
func (s *scanner) accept(choices string) bool {
	if len(s.rest) == 0 || strings.IndexByte(choices, s.rest[0]) < 0 {
		return false
	}
	s.rest = s.rest[1:]
	return true
}

func (s *scanner) expect(choices string) { s.failed = !s.accept(choices) || s.failed }

func (s *scanner) seesDigit() bool { return len(s.rest) > 0 && isDigit(s.rest[0]) }

// number reads from one digit up to most.
func (s *scanner) number(most int) (v int64) {
	s.failed = s.failed || !s.seesDigit()
	for ; most > 0 && s.seesDigit(); most-- {
		v, s.rest = v*10+int64(s.rest[0]-'0'), s.rest[1:]
	}
	return v
}

// fraction reads the digits after a point, as billionths.
func (s *scanner) fraction() (v int64) {
	for unit := second / 10; s.seesDigit(); unit /= 10 {
		v += unit * s.number(1)
	}
	return v
}

func (s *scanner) word() []byte {
	n := 0
	for n < len(s.rest) && isLetter(s.rest[n]) {
		n++
	}
	word := s.rest[:n]
	s.rest = s.rest[n:]
	return word
}

// month reads the first three letters of a month's name.
func (s *scanner) month() (number int64) {
	if name := s.word(); len(name) == 3 {
		number = int64(scalar.MonthOf(name))
	}
	s.failed = s.failed || number == 0
	return number
}

// parseTimestamp reads ISO 8601 with a T or a space, a date alone, and the form of access logs.
func (c *call) parseTimestamp(text []byte) (int64, error) {
	s := scanner{rest: trimSpace(text)}
	var m moment
	var zone []byte
	if len(s.rest) > 3 && s.rest[2] == '/' && isLetter(s.rest[3]) {
		m.day = s.number(2)
		s.expect("/")
		m.month = s.month()
		s.expect("/")
		m.year = s.number(4)
	} else {
		digits, _ := scalar.CutDigits(s.rest)
		m.year, s.failed = s.number(4), len(digits) != 4
		s.expect("-/ ")
		m.month = s.number(2)
		s.expect("-/ ")
		m.day = s.number(2)
	}
	if s.accept("Tt :") {
		s.rest = skipSpace(s.rest)
		zone = s.clock(&m)
	}
	if s.failed || len(s.rest) > 0 {
		return 0, errNotTimestamp
	}
	if zone != nil {
		return c.inZone(m, zone)
	}
	return m.timestamp()
}

// clock reads a time of day and its offset, or returns the name of its zone.
func (s *scanner) clock(m *moment) (zone []byte) {
	m.hour = s.number(2)
	s.expect(":")
	m.minute = s.number(2)
	if s.accept(":") {
		m.second = s.number(2)
		if s.accept(".") {
			m.shift = s.fraction()
		}
	}
	s.rest = skipSpace(s.rest)
	switch {
	case len(s.rest) == 0:
	case len(s.rest) == 1 || !isLetter(s.rest[0]):
		offset, rest, ok := scalar.CutOffset(s.rest)
		m.shift -= int64(offset) * second
		s.rest, s.failed = rest, s.failed || !ok
	case isOneOf(s.rest, "UTC GMT"):
		s.rest = nil
	default:
		zone, s.rest = scalar.CutZoneName(s.rest)
	}
	return zone
}

// appendTimestamp writes as much of a fraction as the time has. It goes by way of RFC 3339, which package time is quick at.
func appendTimestamp(dst []byte, t int64) []byte {
	written := civil(t).AppendFormat(dst, time.RFC3339Nano)
	written[len(dst)+len(time.DateOnly)] = ' '
	return written[:len(written)-len("Z")]
}
