package expr

import (
	"github.com/weirstream/weir/internal/engine/sql"
	"github.com/weirstream/weir/internal/engine/xslices"
)

const (
	errNotInterval problem = "not an interval such as '90 seconds' or '1 day 02:30:00'"
	errMonths      problem = "months and years have no fixed length, so they can only be added to a timestamp or taken from one; " +
		"use days, or group by date_trunc('month', time)"
)

// span is a length of time. Months are kept apart, because their length varies.
type span struct{ months, nanos int64 }

type unit struct {
	name     string
	synonyms string
	span
}

var units = [...]unit{
	{"second", "seconds s sec secs", span{nanos: second}},
	{"minute", "minutes m min mins", span{nanos: minute}},
	{"hour", "hours h hr hrs", span{nanos: hour}},
	{"day", "days d dayofmonth", span{nanos: day}},
	{"week", "weeks w weekofyear", span{nanos: week}},
	{"millisecond", "milliseconds ms msec msecs msecond mseconds", span{nanos: millisecond}},
	{"microsecond", "microseconds us usec usecs usecond useconds", span{nanos: microsecond}},
	{"nanosecond", "nanoseconds ns", span{nanos: 1}},
	{"month", "months mon mons", span{months: 1}},
	{"quarter", "quarters", span{months: 3}},
	{"year", "years y yr yrs", span{months: 12}},
	{"decade", "decades", span{months: 120}},
	{"century", "centuries", span{months: 1200}},
}

func findUnit(word []byte) (unit, bool) {
	for _, u := range units {
		if isOneOf(word, u.name) || isOneOf(word, u.synonyms) {
			return u, true
		}
	}
	return unit{}, false
}

func parseInterval(text []byte) (int64, error) {
	total, err := parseSpan(text)
	if err == nil && total.months != 0 {
		return 0, errMonths
	}
	return total.nanos, err
}

// parseSpan reads amounts with units, then perhaps hours:minutes[:seconds], then perhaps "ago".
func parseSpan(text []byte) (span, error) {
	var total span
	s := scanner{rest: trimSpace(text)}
	for more := true; more; more = len(s.rest) > 0 {
		sign := int64(1)
		if s.accept("-") {
			sign = -1
		}
		part, err := s.spanPart()
		if err != nil {
			return span{}, err
		}
		var monthsFit, nanosFit bool
		total.months, monthsFit = multiplyAdd(part.months, sign, total.months)
		total.nanos, nanosFit = multiplyAdd(part.nanos, sign, total.nanos)
		if !monthsFit || !nanosFit {
			return span{}, errRange
		}
		s.rest = skipSpace(s.rest)
		if isOneOf(s.rest, "ago") {
			return span{-total.months, -total.nanos}, nil
		}
	}
	return total, nil
}

func (s *scanner) spanPart() (span, error) {
	whole, fraction := s.number(18), int64(0)
	u := unit{span: span{nanos: hour}}
	var known bool
	if s.accept(":") {
		minutes, seconds := s.number(2), int64(0)
		if s.accept(":") {
			seconds = s.number(2)
			if s.accept(".") {
				fraction = s.fraction()
			}
		}
		known = minutes < 60 && seconds < 60
		fraction += minutes*minute + seconds*second
	} else {
		if s.accept(".") {
			fraction = s.fraction()
		}
		s.rest = skipSpace(s.rest)
		u, known = findUnit(s.word())
		if u.months != 0 && fraction != 0 {
			return span{}, problem("a fraction of a month or year has no fixed length; use days")
		}
		fraction = fraction*(u.nanos/second) + fraction*(u.nanos%second)/second
	}
	if s.failed || !known {
		return span{}, errNotInterval
	}
	months, monthsFit := multiply(whole, u.months)
	nanos, nanosFit := multiplyAdd(whole, u.nanos, fraction)
	if !monthsFit || !nanosFit {
		return span{}, problem("an interval cannot pass 292 years")
	}
	return span{months, nanos}, nil
}

func (b *Binder) interval(node *sql.Interval) *Expr {
	if node.Unit == "" {
		return b.cast(&sql.Cast{Pos: node.Pos, Value: node.Value, Type: interval})
	}
	u, _ := findUnit([]byte(node.Unit))
	if u.months != 0 {
		sql.Check(errMonths)
	}
	return b.amount(node.Value, Int(interval, u.nanos), u.nanos == second || u.nanos == millisecond)
}

// amount multiplies a unit by the n of INTERVAL n UNIT. As in DuckDB, most units drop a fraction of n.
func (b *Binder) amount(node sql.Expr, unit *Expr, fractional bool) *Expr {
	n := b.bind(node)
	if n.Type != integer {
		n = Cast(n, double)
		if !fractional {
			n = Cast(resolve("trunc", n), integer)
		}
	}
	return Call("*", n, unit)
}

// calendarArithmetic binds a timestamp plus or minus an interval that is written with months. It returns nil for all else.
func (b *Binder) calendarArithmetic(op string, nodes []sql.Expr) *Expr {
	if op == "date_add" {
		op = "+"
	}
	if op != "+" && op != "-" || len(nodes) != 2 {
		return nil
	}
	start := nodes[0]
	months, rest := b.months(nodes[1])
	if months == nil && op == "+" {
		start = nodes[1]
		months, rest = b.months(nodes[0])
	}
	if months == nil {
		return nil
	}
	e := b.bind(start)
	if cost(e, timestamp) == unfit {
		sql.Check(errMonths)
	}
	return Call(op, Call(addMonthsOp, e, resolve(op, months)), Int(interval, rest))
}

// months returns the number of months in a written interval, or nil if it has none, and the nanoseconds beside them.
func (b *Binder) months(node sql.Expr) (*Expr, int64) {
	var value sql.Expr
	switch node := node.(type) {
	case *sql.Cast:
		if node.Type == interval {
			value = node.Value
		}
	case *sql.Interval:
		if u, _ := findUnit([]byte(node.Unit)); u.months != 0 {
			return b.amount(node.Value, Int(integer, u.months), false), 0
		}
		value = node.Value
	}
	if written, ok := value.(*sql.Literal); ok {
		if s, _ := parseSpan([]byte(written.Text)); s.months != 0 {
			return Int(integer, s.months), s.nanos
		}
	}
	return nil, 0
}

func unitNames() []string { return xslices.Map(units[:], func(u unit) string { return u.name }) }
