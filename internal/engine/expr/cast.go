package expr

import (
	"math"
	"math/big"
	"strconv"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format/jsonscan"
	"github.com/weirstream/weir/internal/engine/format/scalar"
	"github.com/weirstream/weir/internal/engine/sql"
)

const (
	castOp    = "cast"
	tryCastOp = "try_cast"
)

// Cast converts an expression to a type, as CAST does.
func Cast(e *Expr, to batch.Type) *Expr {
	if e.Type == to {
		return e
	}
	converted := cast(e, to, false)
	if e.isConstant() {
		sql.Check(converted.fault)
	}
	return converted
}

// casts reports whether Cast would succeed.
func casts(e *Expr, to batch.Type) bool { return sql.Catch(func() { Cast(e, to) }) == nil }

func cast(e *Expr, to batch.Type, try bool) *Expr {
	switch {
	case e.isUntyped():
		return Null(to)
	case e.Type == to && e.loose:
		return Const(e.value)
	case e.Type == to:
		return e
	}
	k := caster(e.Type, to)
	if k.row == nil {
		fail("%s cannot be cast to %s%s", e.Type, to, castHint(e.Type, to))
	}
	if !try || k.total {
		return fold(&Expr{Type: to, op: castOp, args: []*Expr{e}, kernel: k})
	}
	lenient := func(c *call) error {
		if k.row(c) == nil {
			return nil
		}
		return c.giveNull()
	}
	return fold(&Expr{Type: to, op: tryCastOp, args: []*Expr{e}, kernel: kernel{row: lenient, total: true}})
}

func castHint(from, to batch.Type) string {
	switch {
	case to == timestamp && isNumber(from):
		return "; use to_timestamp(seconds) or epoch_ms(milliseconds)"
	case to == interval && isNumber(from):
		return "; use to_seconds(x), or x * INTERVAL '1 second'"
	case isNumber(to):
		return "; use epoch(x) for seconds, or epoch_ms(x)"
	}
	return ""
}

// caster returns a kernel with no row function if there is no such cast.
func caster(from, to batch.Type) kernel {
	switch {
	case to == text:
		return kernel{total: true, row: func(c *call) error { return c.giveBuilt(c.appendText(c.out.Bytes, 0)) }}
	case from == text:
		return kernel{row: func(c *call) error { return c.giveParsed(c.text(0)) }}
	case to == json:
		return kernel{total: true, row: func(c *call) error { return c.giveBuilt(c.appendJSON(c.out.Bytes, 0)) }}
	case from == json:
		return kernel{row: func(c *call) error { return c.giveFromJSON(trimSpace(c.text(0))) }}
	case width(from) == 0 || width(to) == 0:
		return kernel{}
	}
	k := kernel{total: width(to) > width(from) || to == boolean}
	switch from {
	case double:
		k.row = func(c *call) error { return c.giveFromFloat(c.float(0)) }
	case huge:
		k.row = func(c *call) error { return c.giveFromWide(c.wide(0)) }
	default:
		k.row = func(c *call) error { return c.giveFromWide(batch.Widen(c.int(0))) }
		if to == double {
			k.bulk = bulkToFloat
		}
	}
	return k
}

func bulkToFloat(c *call, n int) bool {
	from, out := &c.args[0], c.out.Floats[:n]
	for i := range out {
		out[i] = float64(from.Ints[i&from.mask])
	}
	c.out.Floats = out
	return true
}

// giveFromWide gives an integer as the result's type, which is a number or Boolean.
func (c *call) giveFromWide(v batch.Int128) error {
	switch c.out.Type {
	case boolean:
		return c.giveBool(v != batch.Int128{})
	case double:
		return c.giveFloat(v.Float64())
	case huge:
		return c.giveWide(v)
	}
	if narrow, ok := v.Int64(); ok {
		return c.giveInt(narrow)
	}
	return errRange
}

func (c *call) giveFromFloat(v float64) error {
	switch rounded, ok := toInteger(v); {
	case c.out.Type == double:
		return c.giveFloat(v)
	case c.out.Type == boolean:
		return c.giveBool(v != 0)
	case ok:
		return c.giveFromWide(batch.Widen(rounded))
	case c.out.Type == huge && math.Abs(v) < 1<<127:
		whole, _ := big.NewFloat(v).Int(nil)
		return c.giveBig(whole)
	}
	return errRange
}

// giveParsed reads text as the result's type.
func (c *call) giveParsed(s []byte) error {
	switch c.out.Type {
	case boolean:
		v, err := scalar.Bool(s)
		if err != nil {
			return problem("neither true nor false")
		}
		return c.giveBool(v)
	case timestamp:
		return c.giveOr(c.parseTimestamp(s))
	case interval:
		return c.giveOr(parseInterval(s))
	case double:
		v, err := parseFloat(s)
		if err != nil {
			return err
		}
		return c.giveFloat(v)
	case json:
		if !jsonscan.Valid(s) {
			return problem("not valid JSON; to make a JSON string, use to_json")
		}
		return c.giveText(s)
	}
	v, err := parseInteger(s)
	if err != nil {
		return err
	}
	return c.giveFromWide(v)
}

func (c *call) giveOr(v int64, err error) error {
	if err != nil {
		return err
	}
	return c.giveInt(v)
}

// giveFromJSON gives a JSON value as the result's type.
func (c *call) giveFromJSON(value []byte) error {
	switch kind := kindOf(value); {
	case kind == 'n':
		return c.giveNull()
	case c.out.Type == json:
		return c.giveBuilt(c.appendNormal(c.out.Bytes, value))
	case c.out.Type == text && kind == '"':
		return c.giveBuilt(appendUnquoted(c.out.Bytes, value))
	case c.out.Type == text:
		return c.giveBuilt(c.appendNormal(c.out.Bytes, value))
	case kind == '"':
		c.scratch = appendUnquoted(c.scratch[:0], value)
		return c.giveParsed(c.scratch)
	case kind == '{' || kind == '[' || width(c.out.Type) == 0:
		return problem("the JSON value is of another kind")
	case kind == 't' || kind == 'f':
		return c.giveFromWide(batch.Widen(bit(kind == 't')))
	}
	if isWholeNumber(value) {
		if v, err := parseInteger(value); err == nil {
			return c.giveFromWide(v)
		}
	}
	v, err := parseFloat(value)
	if err != nil {
		return err
	}
	return c.giveFromFloat(v)
}

// appendText writes a value that is not NULL as CAST to TEXT does.
func appendText(dst []byte, c *batch.Column, row int) []byte {
	switch c.Type {
	case boolean:
		return strconv.AppendBool(dst, c.Ints[row] != 0)
	case integer:
		return strconv.AppendInt(dst, c.Ints[row], 10)
	case huge:
		return c.Wides[row].AppendDigits(dst)
	case double:
		return appendFloat(dst, c.Floats[row])
	case timestamp:
		return appendTimestamp(dst, c.Ints[row])
	case interval:
		return scalar.AppendInterval(dst, c.Ints[row])
	}
	return append(dst, c.At(row)...)
}

func (c *call) appendText(dst []byte, k int) []byte {
	column, row := c.value(k)
	return appendText(dst, column, row)
}

// asText returns an argument as text, which lasts until the scratch space is next used.
func (c *call) asText(k int) []byte {
	if c.args[k].Type == text {
		return c.text(k)
	}
	c.scratch = c.appendText(c.scratch[:0], k)
	return c.scratch
}
