package expr

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

const errLayout problem = "the text does not fit the format; try_strptime gives NULL instead"

func (t table) addTimeFormats() {
	t.add("strftime", of(timestamp, text), text, nil).prepared(prepareStrftime(0, 1))
	t.add("strftime", of(text, timestamp), text, nil).prepared(prepareStrftime(1, 0))
	t.add("strptime", of(text, text), timestamp, nil).prepared(prepareStrptime(false))
	t.add("try_strptime", of(text, text), timestamp, nil).prepared(prepareStrptime(true)).neverFails()
	t.add("convert_tz", of(timestamp, text, text), timestamp, nil).prepared(prepareZones)
}

// step is one part of a time format: a %verb, or with no verb, a byte of plain text.
type step struct {
	verb, plain byte
	unpadded    bool
}

func compileLayout(arg *Expr, verbs string) ([]step, error) {
	layout, ok := arg.constantText()
	if !ok {
		return nil, errors.New("the format must be constant text, such as '%Y-%m-%d %H:%M:%S'")
	}
	layout = strings.NewReplacer("%%", "%%", "%c", "%Y-%m-%d %H:%M:%S", "%x", "%Y-%m-%d", "%F", "%Y-%m-%d",
		"%X", "%H:%M:%S", "%T", "%H:%M:%S", "%h", "%b").Replace(layout)
	var steps []step
	for s := (scanner{rest: []byte(layout)}); len(s.rest) > 0; {
		if !s.accept("%") {
			steps, s.rest = append(steps, step{plain: s.rest[0]}), s.rest[1:]
			continue
		}
		next := step{plain: '%', unpadded: s.accept("-")}
		if !s.accept("%") {
			if next.verb = s.oneOf(verbs); next.verb == 0 {
				return nil, fmt.Errorf("unknown specifier %%%.1s in the format; after %% comes one of %sFT%%", s.rest, verbs)
			}
		}
		steps = append(steps, next)
	}
	return steps, nil
}

func prepareStrftime(timeAt, layoutAt int) func(args []*Expr) (rowFunc, error) {
	return func(args []*Expr) (rowFunc, error) {
		steps, err := compileLayout(args[layoutAt], "YymdHIMSfgnpaAbBjuwUWVGzZ")
		return func(c *call) error {
			out, t := c.out.Bytes, civil(c.int(timeAt))
			for _, step := range steps {
				out = step.appendTo(out, t)
			}
			return c.giveBuilt(out)
		}, err
	}
}

func (s step) appendTo(dst []byte, t time.Time) []byte {
	switch s.verb {
	case 0:
		return append(dst, s.plain)
	case 'a':
		return append(dst, t.Weekday().String()[:3]...)
	case 'A':
		return append(dst, t.Weekday().String()...)
	case 'b':
		return append(dst, t.Month().String()[:3]...)
	case 'B':
		return append(dst, t.Month().String()...)
	case 'p':
		return append(dst, "AP"[t.Hour()/12], 'M')
	case 'z':
		return append(dst, "+00"...)
	case 'Z':
		return dst
	}
	if s.unpadded {
		return strconv.AppendInt(dst, int64(s.numberOf(t)), 10)
	}
	return appendPadded(dst, int64(s.numberOf(t)), s.digits())
}

func (s step) digits() int {
	switch s.verb {
	case 'u', 'w':
		return 1
	case 'j', 'g':
		return 3
	case 'Y', 'G':
		return 4
	case 'f':
		return 6
	case 'n':
		return 9
	}
	return 2
}

func (s step) numberOf(t time.Time) int {
	switch s.verb {
	case 'Y':
		return t.Year()
	case 'y':
		return t.Year() % 100
	case 'm':
		return int(t.Month())
	case 'd':
		return t.Day()
	case 'H':
		return t.Hour()
	case 'I':
		return (t.Hour()+11)%12 + 1
	case 'M':
		return t.Minute()
	case 'S':
		return t.Second()
	case 'g':
		return t.Nanosecond() / 1e6
	case 'f':
		return t.Nanosecond() / 1e3
	case 'n':
		return t.Nanosecond()
	case 'j':
		return t.YearDay()
	case 'u':
		return isoWeekday(t)
	case 'w':
		return int(t.Weekday())
	case 'U':
		return (t.YearDay() + 6 - int(t.Weekday())) / 7
	case 'W':
		return (t.YearDay() + 7 - isoWeekday(t)) / 7
	case 'V':
		return isoWeek(t)
	}
	return isoYear(t)
}

func prepareStrptime(try bool) func(args []*Expr) (rowFunc, error) {
	return func(args []*Expr) (rowFunc, error) {
		steps, err := compileLayout(args[1], "YymdHIMSfgnpaAbBjzZ")
		// Beside a month or a day of the month, the day of the year adds nothing.
		dated := slices.ContainsFunc(steps, func(s step) bool { return strings.IndexByte("mdbB", s.verb) >= 0 })
		return func(c *call) error {
			t, err := c.readTime(c.text(0), steps, dated)
			if err != nil && try {
				return c.giveNull()
			}
			return c.giveOr(t, err)
		}, err
	}
}

func (c *call) readTime(text []byte, steps []step, dated bool) (int64, error) {
	s, m := scanner{rest: skipSpace(text)}, moment{year: 1900, month: 1, day: 1}
	var half byte
	var zone []byte
	for _, step := range steps {
		switch step.verb {
		case 0:
			s.plain(step.plain)
		case 'a', 'A':
			s.named(0, 6, weekdayName, step.verb == 'a')
		case 'b', 'B':
			m.month = s.named(1, 12, monthName, step.verb == 'b')
		case 'p':
			half = s.oneOf("AaPp") | 0x20
			s.expect("Mm")
		case 'z':
			m.shift -= s.offset()
		case 'Z':
			zone = s.zoneName()
		case 'j':
			yearDay := s.number(step.digits())
			s.failed = s.failed || yearDay < 1 || yearDay > 366
			m.shift += (yearDay - 1) * day * bit(!dated)
		case 'f', 'g', 'n':
			s.failed = s.failed || !s.seesDigit()
			for unit, left := second/10, step.digits(); left > 0 && s.seesDigit(); unit, left = unit/10, left-1 {
				m.shift += unit * s.number(1)
			}
		default:
			s.failed = !m.set(step.verb, s.number(step.digits())) || s.failed
		}
	}
	if half != 0 {
		s.failed = s.failed || half == ' ' || m.hour > 12
		m.hour = m.hour%12 + 12*bit(half == 'p')
	}
	if s.failed || len(skipSpace(s.rest)) > 0 {
		return 0, errLayout
	}
	return c.inZone(m, zone)
}

// plain passes one byte of a format's text. A blank stands for any run of them.
func (s *scanner) plain(b byte) {
	switch {
	case isSpace(b):
		s.rest = skipSpace(s.rest)
	case len(s.rest) > 0 && s.rest[0] == b:
		s.rest = s.rest[1:]
	default:
		s.failed = true
	}
}

// set stores a number that a verb has read, and reports whether it is in range.
func (m *moment) set(verb byte, v int64) bool {
	switch verb {
	case 'Y':
		m.year = v
	case 'y':
		m.year = 1900 + v + 100*bit(v < 69)
	case 'm':
		m.month = v
	case 'd':
		m.day = v
	case 'H':
		m.hour = v
		return v < 24
	case 'I':
		m.hour = v
		return v >= 1 && v <= 12
	case 'M':
		m.minute = v
	case 'S':
		m.second = v
	}
	return true
}
