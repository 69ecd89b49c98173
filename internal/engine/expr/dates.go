package expr

import (
	"bytes"
	"slices"
)

// A date is a TIMESTAMP at midnight, whose [Shape] says so.

func (e *Expr) asDate() *Expr { return e.Shaped(Shape{Date: true}) }

// toDate gives the midnight that starts a timestamp's day.
func toDate(e *Expr) (*Expr, error) {
	e, err := resolve("date_trunc", constText("day"), e)
	if err != nil {
		return nil, err
	}
	return e.asDate(), nil
}

// Written returns a value as a list or a JSON value holds it, which for a date is its text.
func Written(e *Expr) *Expr {
	if !e.isDate() {
		return e
	}
	if e.op == "date_trunc" {
		written, _ := resolve("strftime", e, constText("%Y-%m-%d")) // it takes any timestamp
		return written
	}
	// A column of endless input in which only dates were found may yet bring a time of day, which must not be hidden.
	row := func(c *call) error {
		return c.giveBuilt(bytes.TrimSuffix(appendTimestamp(c.out.Bytes, c.int(0)), []byte(" 00:00:00")))
	}
	return fold(&Expr{Type: text, op: "date_text", args: []*Expr{e}, kernel: kernel{row: row, total: true}})
}

// literalsAsDates makes dates of the text literals among values of which all the others are dates.
func literalsAsDates(values []*Expr) ([]*Expr, error) {
	if !SharedShape(values...).Date || slices.ContainsFunc(values, (*Expr).isList) {
		return values, nil
	}
	return mapAll(values, func(e *Expr) (*Expr, error) {
		if !e.loose || e.isNull() {
			return e, nil
		}
		if stamp, err := Cast(e, timestamp); err == nil {
			return toDate(stamp)
		}
		return e, nil // for the caller to report
	})
}

// addDays builds a date plus or minus a number of days. It returns nil for other operands.
func addDays(op string, args []*Expr) (*Expr, error) {
	if len(args) != 2 {
		return nil, nil
	}
	date, days := args[0], args[1]
	if op == "+" && days.isDate() {
		date, days = days, date
	}
	if !date.isDate() || !isWhole(days) {
		return nil, nil
	}
	span, err := resolve("to_days", days)
	if err == nil {
		date, err = resolve(op, date, span)
	}
	if err != nil {
		return nil, err
	}
	return date.asDate(), nil
}

// bucketOfDate builds a time_bucket of a date, which is a date unless its origin is a timestamp.
func bucketOfDate(args []*Expr) (*Expr, error) {
	e, err := resolve("time_bucket", args...)
	if err != nil || !args[1].isDate() || len(args) == 3 && args[2].Type == timestamp && !args[2].isDate() {
		return e, err
	}
	if size, ok := args[0].Value(); ok && size.Type == interval && size.Ints[0]%day == 0 && len(args) == 2 {
		return e.asDate(), nil
	}
	return toDate(e)
}

// withPrecision cuts a timestamp down to a number of digits after the second. As in DuckDB, there are four precisions, of
// which seconds and milliseconds round, a half away from 1970.
func withPrecision(e *Expr, digits int) (*Expr, error) {
	unit := millisecond
	switch {
	case digits > 6:
		return e, nil
	case digits > 3:
		return resolve("date_trunc", constText("microsecond"), e)
	case digits == 0:
		unit = second
	}
	row := func(c *call) error {
		rest := c.int(0) % unit
		return c.giveChecked(add(c.int(0)-rest, 2*rest/unit*unit))
	}
	return fold(&Expr{Type: timestamp, op: "round", args: []*Expr{e, constInt(interval, unit)}, kernel: kernel{row: row}}), nil
}
