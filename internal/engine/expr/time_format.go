package expr

import (
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/engine/format/scalar"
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
	timeNumber
}

// timeNumber is what a verb that stands for a number shows, and to how many digits it is padded.
type timeNumber struct {
	digits int
	of     func(time.Time) int
}

var timeNumbers = map[byte]timeNumber{
	'Y': {4, time.Time.Year},
	'y': {2, func(t time.Time) int { return t.Year() % 100 }},
	'm': {2, monthOf},
	'd': {2, time.Time.Day},
	'H': {2, time.Time.Hour},
	'I': {2, func(t time.Time) int { return (t.Hour()+11)%12 + 1 }},
	'M': {2, time.Time.Minute},
	'S': {2, time.Time.Second},
	'g': {3, func(t time.Time) int { return t.Nanosecond() / 1e6 }},
	'f': {6, func(t time.Time) int { return t.Nanosecond() / 1e3 }},
	'n': {9, time.Time.Nanosecond},
	'j': {3, time.Time.YearDay},
	'u': {1, isoWeekday},
	'w': {1, weekdayOf},
	'U': {2, func(t time.Time) int { return (t.YearDay() + 6 - weekdayOf(t)) / 7 }},
	'W': {2, func(t time.Time) int { return (t.YearDay() + 7 - isoWeekday(t)) / 7 }},
	'V': {2, isoWeek},
	'G': {4, isoYear},
}

// compileLayout returns a format with its short forms written out, and its steps.
func compileLayout(arg *Expr, verbs string) (string, []step) {
	layout, ok := arg.constantText()
	if !ok {
		fail("the format must be constant text, such as '%%Y-%%m-%%d %%H:%%M:%%S'")
	}
	layout = strings.NewReplacer("%%", "%%", "%c", "%Y-%m-%d %H:%M:%S", "%x", "%Y-%m-%d", "%F", "%Y-%m-%d",
		"%X", "%H:%M:%S", "%T", "%H:%M:%S", "%h", "%b").Replace(layout)
	var steps []step
	for s := (scanner{rest: []byte(layout)}); len(s.rest) > 0; {
		if !s.accept("%") {
			steps, s.rest = append(steps, step{plain: s.rest[0]}), s.rest[1:]
			continue
		}
		next, unpadded := step{plain: '%'}, s.accept("-")
		if !s.accept("%") {
			next.verb = s.oneOf(verbs)
			if next.verb == 0 {
				fail("unknown specifier %%%.1s in the format; after %% comes one of %sFT%%", s.rest, verbs)
			}
		}
		next.timeNumber = timeNumbers[next.verb]
		if unpadded {
			next.digits = 1
		}
		steps = append(steps, next)
	}
	return layout, steps
}

func prepareStrftime(timeAt, layoutAt int) func(args []*Expr) rowFunc {
	return func(args []*Expr) rowFunc {
		_, steps := compileLayout(args[layoutAt], "YymdHIMSfgnpaAbBjuwUWVGzZ")
		return func(c *call) error {
			out, t := c.out.Bytes, civil(c.int(timeAt))
			for _, step := range steps {
				out = step.appendTo(out, t)
			}
			return c.giveBuilt(out)
		}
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
	return appendPadded(dst, int64(s.of(t)), s.digits)
}

func prepareStrptime(try bool) func(args []*Expr) rowFunc {
	return func(args []*Expr) rowFunc {
		layout, steps := compileLayout(args[1], "YymdHIMSfgnpaAbBjzZ")
		// Beside a month or a day of the month, the day of the year adds nothing.
		dated := slices.ContainsFunc(steps, func(s step) bool { return strings.IndexByte("mdbB", s.verb) >= 0 })
		return func(c *call) error {
			t, err := c.readTime(c.text(0), layout, dated)
			if err != nil && try {
				return c.giveNull()
			}
			return c.giveOr(t, err)
		}
	}
}

func (c *call) readTime(text []byte, layout string, dated bool) (int64, error) {
	r, ok := scalar.Strptime(layout, text)
	if !ok {
		return 0, errLayout
	}
	m := moment{
		year: int64(r.Year), month: int64(r.Month), day: int64(r.Day), hour: int64(r.Hour), minute: int64(r.Minute), second: int64(r.Second),
		shift: int64(r.Nanos) - int64(r.Offset)*second,
	}
	if r.YearDay > 0 && !dated {
		m.shift += int64(r.YearDay-1) * day
	}
	return c.inZone(m, r.Zone)
}
