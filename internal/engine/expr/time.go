package expr

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/engine/spec"
)

const addMonthsOp = "add_months"

// Weeks start on a Monday, such as 3 January 2000. That is also where DuckDB starts time_bucket's buckets.
const firstMonday = 946_857_600 * second

func (t table) addTime() {
	t.addParts()
	t.addEpochs()
	t.add("date_trunc, datetrunc", of(text, timestamp), timestamp, nil).prepared(withUnit(func(c *call, u unit) error {
		return c.giveChecked(truncate(c.int(1), u.span))
	}))
	t.add("date_diff, datediff", of(text, timestamp, timestamp), integer, nil).prepared(withUnit(diffRow))
	t.add("date_sub, datesub", of(text, timestamp, timestamp), integer, nil).prepared(withUnit(wholeUnitsRow))
	t.add("time_bucket", of(interval, timestamp, timestamp), timestamp, func(c *call) error { return c.giveBucket(c.intOr(2, firstMonday)) }).optional(1)
	t.add("time_bucket", of(interval, timestamp, interval), timestamp, func(c *call) error {
		return c.giveBucket(firstMonday + c.int(2)%max(c.int(0), 1))
	})
	t.add(addMonthsOp, of(timestamp, integer), timestamp, func(c *call) error { return c.giveChecked(addMonths(c.int(0), c.int(1))) })
	t.add("date", of(timestamp), timestamp, func(c *call) error {
		year, month, day := civil(c.int(0)).Date()
		return c.giveChecked(instant(time.Date(year, month, day, 0, 0, 0, 0, time.UTC)))
	}).givesDate()
	t.add("last_day", of(timestamp), timestamp, func(c *call) error {
		year, month, _ := civil(c.int(0)).Date()
		return c.giveChecked(instant(time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC)))
	}).givesDate()
	t.add("make_date", of(integer, integer, integer), timestamp, func(c *call) error {
		return c.giveOr(moment{year: c.int(0), month: c.int(1), day: c.int(2)}.timestamp())
	}).givesDate()
	t.add("make_timestamp", of(integer, integer, integer, integer, integer, double), timestamp, func(c *call) error {
		micros, ok := toInteger(c.float(5) * 1e6)
		if !ok || micros < 0 || micros > 60e6 {
			return errRange
		}
		return c.giveOr(moment{c.int(0), c.int(1), c.int(2), c.int(3), c.int(4), 0, micros * microsecond}.timestamp())
	})
	for _, u := range units {
		if u.months == 0 {
			t.add("to_"+u.name+"s", of(integer), interval, func(c *call) error { return c.giveChecked(multiply(c.int(0), u.nanos)) })
			t.add("to_"+u.name+"s", of(double), interval, func(c *call) error { return c.giveChecked(scale(u.nanos, c.float(0))) })
		}
	}
}

func (t table) addParts() {
	for names, part := range map[string]func(time.Time) int{
		"year": time.Time.Year, "month": monthOf, "day, dayofmonth": time.Time.Day, "dayofyear": time.Time.YearDay,
		"quarter":            func(t time.Time) int { return int(t.Month()+2) / 3 },
		"decade":             func(t time.Time) int { return t.Year() / 10 },
		"century":            func(t time.Time) int { return (t.Year() + 99) / 100 },
		"dayofweek, weekday": weekdayOf, "isodow": isoWeekday, "week, weekofyear": isoWeek, "isoyear": isoYear,
		"yearweek": func(t time.Time) int { return isoYear(t)*100 + isoWeek(t) },
	} {
		t.add(names, of(timestamp), integer, func(c *call) error { return c.giveInt(int64(part(civil(c.int(0))))) }).neverFails()
	}
	for name, part := range map[string]struct{ within, unit int64 }{
		"hour": {day, hour}, "minute": {hour, minute}, "second": {minute, second},
		"millisecond": {minute, millisecond}, "microsecond": {minute, microsecond}, "nanosecond": {minute, 1},
	} {
		t.add(name, of(timestamp), integer, func(c *call) error { return c.giveInt(floorMod(c.int(0), part.within) / part.unit) }).neverFails()
		t.add(name, of(interval), integer, func(c *call) error { return c.giveInt(c.int(0) % part.within / part.unit) }).neverFails()
	}
	t.add("day", of(interval), integer, func(c *call) error { return c.giveInt(c.int(0) / day) }).neverFails()
	t.add("dayname", of(timestamp), text, func(c *call) error {
		return c.giveBuilt(append(c.out.Bytes, civil(c.int(0)).Weekday().String()...))
	}).neverFails()
	t.add("monthname", of(timestamp), text, func(c *call) error {
		return c.giveBuilt(append(c.out.Bytes, civil(c.int(0)).Month().String()...))
	}).neverFails()
}

func monthOf(t time.Time) int    { return int(t.Month()) }
func weekdayOf(t time.Time) int  { return int(t.Weekday()) }
func isoWeekday(t time.Time) int { return (int(t.Weekday())+6)%7 + 1 }

func isoWeek(t time.Time) int {
	_, week := t.ISOWeek()
	return week
}

func isoYear(t time.Time) int {
	year, _ := t.ISOWeek()
	return year
}

func (t table) addEpochs() {
	for _, from := range of(timestamp, interval) {
		t.add("epoch", of(from), double, func(c *call) error {
			if v := c.int(0); v%microsecond != 0 {
				return c.giveFloat(float64(v/second) + float64(v%second)/1e9)
			}
			return c.giveFloat(float64(c.int(0)/microsecond) / 1e6)
		}).neverFails()
		for name, unit := range map[string]int64{"epoch_ms": millisecond, "epoch_us": microsecond, "epoch_ns": 1} {
			t.add(name, of(from), integer, func(c *call) error { return c.giveInt(c.int(0) / unit) }).neverFails()
		}
	}
	for names, unit := range map[string]int64{
		"to_timestamp": second, "epoch_ms, make_timestamp_ms": millisecond, "make_timestamp": microsecond, "make_timestamp_ns": 1,
	} {
		t.add(names, of(integer), timestamp, func(c *call) error { return c.giveChecked(multiply(c.int(0), unit)) })
	}
	// A float holds today's time only to a microsecond or so. Finer digits would be noise.
	t.add("to_timestamp", of(double), timestamp, func(c *call) error {
		micros, ok := toInteger(c.float(0) * 1e6)
		if !ok {
			return errTimeRange
		}
		return c.giveChecked(multiply(micros, microsecond))
	})
}

// datePart turns date_part('hour', t) into hour(t).
func datePart(part, value *Expr) *Expr {
	name, ok := part.constantText()
	if !ok {
		fail("the part must be constant text, such as 'hour'")
	}
	others := strings.Fields("epoch dow dayofweek weekday isodow doy dayofyear isoyear yearweek")
	u, isUnit := findUnit([]byte(name))
	name = strings.ToLower(name)
	switch {
	case isUnit:
		name = u.name
	case name == "dow":
		name = "dayofweek"
	case name == "doy":
		name = "dayofyear"
	case !slices.Contains(others, name):
		fail("unknown part %s%s", part.detail, spec.Hint(name, append(unitNames(), others...)))
	}
	return resolve(name, value)
}

// withUnit prepares a function whose first argument names a unit.
func withUnit(row func(c *call, u unit) error) func(args []*Expr) rowFunc {
	return func(args []*Expr) rowFunc {
		name, ok := args[0].constantText()
		if !ok {
			fail("the unit comes first, and must be constant text, such as 'hour'")
		}
		u, ok := findUnit([]byte(name))
		if !ok {
			fail("unknown unit %s%s", args[0].detail, spec.Hint(name, unitNames()))
		}
		return func(c *call) error { return row(c, u) }
	}
}

// monthNumber counts months from the year 0.
func monthNumber(t int64) int64 {
	year, month, _ := civil(t).Date()
	return int64(year)*12 + int64(month) - 1
}

func truncate(t int64, unit span) (int64, bool) {
	switch {
	case unit.nanos == week:
		return bucket(t, week, firstMonday)
	case unit.months == 0:
		return subtract(t, floorMod(t, unit.nanos))
	}
	months := monthNumber(t) / unit.months * unit.months
	return instant(time.Date(0, time.Month(months+1), 1, 0, 0, 0, 0, time.UTC))
}

func bucket(t, size, origin int64) (int64, bool) {
	return subtract(t, floorMod(floorMod(t, size)-floorMod(origin, size), size))
}

func (c *call) giveBucket(origin int64) error {
	if c.int(0) <= 0 {
		return problem("a bucket's size must be positive")
	}
	return c.giveChecked(bucket(c.int(1), c.int(0), origin))
}

// addMonths keeps the day of the month, or takes the last day of a month that is too short.
func addMonths(t, months int64) (int64, bool) {
	if math.Abs(float64(months)) > 12*1000 {
		return 0, false
	}
	month := time.Month(monthNumber(t) + months + 1)
	lastDay := time.Date(0, month+1, 0, 0, 0, 0, 0, time.UTC).Day()
	return instant(time.Date(0, month, min(civil(t).Day(), lastDay), 0, 0, 0, 0, time.UTC).Add(time.Duration(floorMod(t, day))))
}

// diffRow counts the boundaries crossed. As in DuckDB, a week is any seven days.
func diffRow(c *call, u unit) error {
	from, to := c.int(1), c.int(2)
	switch {
	case u.months != 0:
		return c.giveInt(monthNumber(to)/u.months - monthNumber(from)/u.months)
	case u.nanos == week:
		return c.giveInt((floorDiv(to, day) - floorDiv(from, day)) / 7)
	}
	return c.giveChecked(subtract(floorDiv(to, u.nanos), floorDiv(from, u.nanos)))
}

// wholeUnitsRow counts the whole units that have passed.
func wholeUnitsRow(c *call, u unit) error {
	from, to := min(c.int(1), c.int(2)), max(c.int(1), c.int(2))
	sign := 1 - 2*bit(c.int(2) < c.int(1))
	if u.months == 0 {
		n := uint64(to-from) / uint64(u.nanos)
		return c.giveChecked(sign*int64(n), n <= math.MaxInt64)
	}
	months := monthNumber(to) - monthNumber(from)
	if reached, ok := addMonths(from, months); !ok || reached > to {
		months--
	}
	return c.giveInt(sign * (months / u.months))
}
