package expr

import (
	"slices"
	"strconv"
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
	unpadded    bool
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
		next := step{plain: '%', unpadded: s.accept("-")}
		if !s.accept("%") {
			next.verb = s.oneOf(verbs)
			if next.verb == 0 {
				fail("unknown specifier %%%.1s in the format; after %% comes one of %sFT%%", s.rest, verbs)
			}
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
