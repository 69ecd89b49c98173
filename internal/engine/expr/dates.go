package expr

import (
	"bytes"
	"slices"

	"github.com/weirstream/weir/internal/engine/xslices"
)

// A date is a TIMESTAMP at midnight, whose [Shape] says so.

func (e *Expr) asDate() *Expr { return e.Shaped(Shape{Date: true}) }

// toDate gives the midnight that starts a timestamp's day.
func toDate(e *Expr) *Expr { return resolve("date_trunc", constText("day"), e).asDate() }

// Written returns a value as a list or a JSON value holds it, which for a date is its text.
func Written(e *Expr) *Expr {
	if !e.isDate() {
		return e
	}
	if e.op == "date_trunc" {
		return resolve("strftime", e, constText("%Y-%m-%d"))
	}
	// A column of endless input in which only dates were found may yet bring a time of day, which must not be hidden.
	row := func(c *call) error {
		return c.giveBuilt(bytes.TrimSuffix(appendTimestamp(c.out.Bytes, c.int(0)), []byte(" 00:00:00")))
	}
	return fold(&Expr{Type: text, op: "date_text", args: []*Expr{e}, kernel: kernel{row: row, total: true}})
}

// literalsAsDates makes dates of the text literals among values of which all the others are dates.
func literalsAsDates(values []*Expr) []*Expr {
	if !SharedShape(values...).Date || slices.ContainsFunc(values, (*Expr).isList) {
		return values
	}
	return xslices.Map(values, func(e *Expr) *Expr {
		if e.loose && !e.isNull() && casts(e, timestamp) { // the caller reports one that does not
			return toDate(Cast(e, timestamp))
		}
		return e
	})
}

// addDays builds a date plus or minus a number of days. It returns nil for other operands.
func addDays(op string, date, days *Expr) *Expr {
	if op == "+" && days.isDate() {
		date, days = days, date
	}
	if !date.isDate() || !isWhole(days) {
		return nil
	}
	return resolve(op, date, resolve("to_days", days)).asDate()
}

// bucketOfDate builds a time_bucket of a date, which is a date unless its origin is a timestamp.
func bucketOfDate(args []*Expr) *Expr {
	e := resolve("time_bucket", args...)
	if !args[1].isDate() || len(args) == 3 && args[2].Type == timestamp && !args[2].isDate() {
		return e
	}
	if size, ok := args[0].Value(); ok && size.Type == interval && size.Ints[0]%day == 0 && len(args) == 2 {
		return e.asDate()
	}
	return toDate(e)
}

// withPrecision cuts a timestamp down to a number of digits after the second. As in DuckDB, there are four precisions, of
// which seconds and milliseconds round, a half away from 1970.
func withPrecision(e *Expr, digits int) *Expr {
	unit := millisecond
	switch {
	case digits > 6:
		return e
	case digits > 3:
		return resolve("date_trunc", constText("microsecond"), e)
	case digits == 0:
		unit = second
	}
	row := func(c *call) error {
		rest := c.int(0) % unit
		return c.giveChecked(add(c.int(0)-rest, 2*rest/unit*unit))
	}
	return fold(&Expr{Type: timestamp, op: "round", args: []*Expr{e, Int(interval, unit)}, kernel: kernel{row: row}})
}
