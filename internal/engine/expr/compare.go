package expr

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format/jsonscan"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// outcomes says what a comparison gives when its left side is less, equal and greater.
type outcomes [3]int64

// outcomesOf returns all zeros for an operator that is not a comparison.
func outcomesOf(op string) outcomes {
	switch op {
	case "<", "<=", "=", "<>", ">=", ">":
		return outcomes{bit(strings.Contains(op, "<")), bit(strings.Contains(op, "=")), bit(strings.Contains(op, ">"))}
	}
	return outcomes{}
}

func (t table) addComparisons() {
	for _, op := range []string{"<", "<=", "=", "<>", ">=", ">"} {
		gives := outcomesOf(op)
		t.add(op, of(anyType, anyType), boolean, func(c *call) error { return c.giveInt(gives[1+c.compare(0, 1)]) }).
			inBulk(gives.bulk).neverFails()
	}
	t.add("IS DISTINCT FROM", of(anyType, anyType), boolean, func(c *call) error {
		return c.giveBool(c.null(0) != c.null(1) || !c.null(0) && c.compare(0, 1) != 0)
	}).seesNulls().neverFails()
	t.add("IS NULL", of(anyType), boolean, func(c *call) error { return c.giveBool(c.null(0)) }).seesNulls().neverFails()
	t.add("IS TRUE", of(boolean), boolean, func(c *call) error { return c.giveInt(c.int(0)) }).seesNulls().neverFails()
	t.add("IS FALSE", of(boolean), boolean, func(c *call) error { return c.giveBool(!c.null(0) && c.int(0) == 0) }).seesNulls().neverFails()
	t.add("NOT", of(boolean), boolean, func(c *call) error { return c.giveInt(1 - c.int(0)) }).neverFails()
}

// compare orders two arguments of one type.
func (c *call) compare(a, b int) int {
	if c.args[a].Type == json && c.canonical.Equal(c.text(a), c.text(b)) {
		return 0
	}
	x, y := &c.args[a], &c.args[b]
	return keys.Compare(&x.Column, x.place(c.i), &y.Column, y.place(c.i))
}

// compareFloats puts NaN above every other value, and equal to itself.
func compareFloats(a, b float64) int { return cmp.Compare(-b, -a) }

func (gives outcomes) bulk(c *call, n int) bool {
	a, b, out := &c.args[0], &c.args[1], c.out.Ints[:n]
	switch {
	case a.Type.IsInt() && a.mask != 0 && b.mask == 0:
		y := b.Ints[0]
		for i, x := range a.Ints[:n] {
			out[i] = gives[bit(x >= y)+bit(x > y)]
		}
	case a.Type.IsInt():
		for i := range out {
			x, y := a.Ints[i&a.mask], b.Ints[i&b.mask]
			out[i] = gives[bit(x >= y)+bit(x > y)]
		}
	case a.Type == double:
		for i := range out {
			x, y := a.Floats[i&a.mask], b.Floats[i&b.mask]
			out[i] = gives[bit(x >= y)+bit(x > y)]
			if math.IsNaN(x) || math.IsNaN(y) {
				out[i] = gives[1+compareFloats(x, y)]
			}
		}
	case a.Type == text && gives[0] == gives[2] && b.mask == 0:
		y := b.At(0)
		for i := range out {
			out[i] = gives[bit(bytes.Equal(a.At(a.place(i)), y))]
		}
	default:
		return false
	}
	c.out.Ints = out
	return true
}

func comparison(op string, a, b *Expr) *Expr {
	if op != "IS DISTINCT FROM" && (a.Type == json && isWhole(b) || b.Type == json && isWhole(a)) {
		// Casting the JSON would round 20.4 to 20, and going through floats would confuse large integers.
		return Call(op, resolve(compareJSONOp, a, b), Int(integer, 0))
	}
	return resolve(op, alike(op == "=" || op == "<>" || op == "IS DISTINCT FROM", []*Expr{a, b})...)
}

func isWhole(e *Expr) bool { return e.Type == integer && !e.loose }

// alike converts values to one type. JSON takes the type of what it is compared with, and in a test of equality so
// does text.
func alike(equality bool, values []*Expr) []*Expr {
	firm := xslices.Without(values, func(e *Expr) bool { return e.loose || e.Type == json || equality && e.Type == text })
	t, ok := Common(firm...)
	if len(firm) == 0 || t == text {
		t, ok = Common(values...)
	}
	if t.IsBytes() && slices.ContainsFunc(values, func(e *Expr) bool { return e.Type == text && !e.isNull() && !looksLikeJSON(e) }) {
		t = text
	}
	if !ok {
		other, _ := xslices.Find(values, func(e *Expr) bool { return e.Type != firm[0].Type })
		fail("cannot compare %s with %s; %s", firm[0].Type, other.Type, comparisonHint(firm[0].Type, other.Type))
	}
	return convertAll(values, t)
}

// looksLikeJSON reports whether a text literal is written as a JSON string, array or object.
func looksLikeJSON(e *Expr) bool {
	value, ok := e.constantText()
	return ok && e.loose && jsonscan.Valid([]byte(value)) && strings.Contains(`"[{`, value[:1])
}

func comparisonHint(a, b batch.Type) string {
	switch {
	case a == text:
		return "cast the text, as in x::" + b.String()
	case b == text:
		return "cast the text, as in x::" + a.String()
	case a == interval || b == interval:
		return "write a span as INTERVAL '5 seconds', or take its seconds with epoch(x)"
	}
	return "write a time as TIMESTAMP '2026-01-31 12:00:00', or take its seconds with epoch(x)"
}
