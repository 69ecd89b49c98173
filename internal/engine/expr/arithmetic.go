package expr

import (
	"math"
	"math/big"
	"math/bits"

	"github.com/weirstream/weir/internal/engine/batch"
)

// maxDigits is the length of the longest integer of 128 bits.
const maxDigits = 39

func (t table) addArithmetic() {
	t.addIntegerArithmetic()
	t.add("+", of(double, double), double, func(c *call) error { return c.giveFloat(c.float(0) + c.float(1)) }).inBulk(bulkFloats).neverFails()
	t.add("-", of(double, double), double, func(c *call) error { return c.giveFloat(c.float(0) - c.float(1)) }).inBulk(bulkFloats).neverFails()
	t.add("*", of(double, double), double, func(c *call) error { return c.giveFloat(c.float(0) * c.float(1)) }).inBulk(bulkFloats).neverFails()
	t.add("/", of(double, double), double, func(c *call) error { return c.giveFloat(c.float(0) / c.float(1)) }).inBulk(bulkFloats).neverFails()
	t.add("//", of(double, double), double, func(c *call) error {
		if c.float(1) == 0 {
			return c.giveNull()
		}
		return c.giveFloat(c.float(0) / c.float(1))
	}).neverFails()
	t.add("%, mod", of(double, double), double, func(c *call) error { return c.giveFloat(math.Mod(c.float(0), c.float(1))) }).neverFails()
	t.add("-", of(double), double, func(c *call) error { return c.giveFloat(-c.float(0)) }).neverFails()
	for _, number := range of(integer, huge, double) {
		t.add("+", of(number), number, func(c *call) error { return c.giveArg(0) }).neverFails()
	}
	t.addTimeArithmetic()
	t.addBits()
}

func addRow(c *call) error      { return c.giveChecked(add(c.int(0), c.int(1))) }
func subtractRow(c *call) error { return c.giveChecked(subtract(c.int(0), c.int(1))) }
func multiplyRow(c *call) error { return c.giveChecked(multiply(c.int(0), c.int(1))) }
func negateRow(c *call) error   { return c.giveChecked(subtract(0, c.int(0))) }

func divideRow(c *call) error {
	if c.int(1) == 0 {
		return c.giveNull()
	}
	return c.giveChecked(divide(c.int(0), c.int(1)))
}

func (t table) addIntegerArithmetic() {
	t.add("+", of(integer, integer), integer, addRow).inBulk(bulkInts)
	t.add("-", of(integer, integer), integer, subtractRow).inBulk(bulkInts)
	t.add("*", of(integer, integer), integer, multiplyRow).inBulk(bulkInts)
	t.add("//", of(integer, integer), integer, divideRow).inBulk(bulkInts)
	t.add("%, mod", of(integer, integer), integer, func(c *call) error {
		if c.int(1) == 0 {
			return c.giveNull()
		}
		return c.giveChecked(remainder(c.int(0), c.int(1)))
	}).inBulk(bulkInts)
	t.add("-", of(integer), integer, negateRow)

	t.add("+", of(huge, huge), huge, wideRow(add, (*big.Int).Add, false))
	t.add("-", of(huge, huge), huge, wideRow(subtract, (*big.Int).Sub, false))
	t.add("*", of(huge, huge), huge, wideRow(multiply, (*big.Int).Mul, false))
	t.add("//", of(huge, huge), huge, wideRow(divide, (*big.Int).Quo, true))
	t.add("%, mod", of(huge, huge), huge, wideRow(remainder, (*big.Int).Rem, true))
	t.add("-", of(huge), huge, func(c *call) error { return c.giveNegated(c.wide(0)) })
}

func (t table) addTimeArithmetic() {
	t.add("+, date_add", of(timestamp, interval), timestamp, addRow).inBulk(bulkInts)
	t.add("-", of(timestamp, interval), timestamp, subtractRow).inBulk(bulkInts)
	t.add("-", of(timestamp, timestamp), interval, subtractRow).inBulk(bulkInts)
	t.add("+", of(interval, interval), interval, addRow)
	t.add("-", of(interval, interval), interval, subtractRow)
	t.add("-", of(interval), interval, negateRow)
	t.add("*", of(interval, integer), interval, multiplyRow)
	t.add("*", of(integer, interval), interval, multiplyRow)
	t.add("*", of(interval, double), interval, func(c *call) error { return c.giveChecked(scale(c.int(0), c.float(1))) })
	t.add("*", of(double, interval), interval, func(c *call) error { return c.giveChecked(scale(c.int(1), c.float(0))) })
	t.add("/", of(interval, integer), interval, divideRow)
	t.add("/", of(interval, double), interval, func(c *call) error {
		if c.float(1) == 0 {
			return c.giveNull()
		}
		return c.giveChecked(toInteger(float64(c.int(0)) / c.float(1)))
	})
}

func (t table) addBits() {
	t.add("&", of(integer, integer), integer, func(c *call) error { return c.giveInt(c.int(0) & c.int(1)) }).neverFails()
	t.add("|", of(integer, integer), integer, func(c *call) error { return c.giveInt(c.int(0) | c.int(1)) }).neverFails()
	t.add("xor", of(integer, integer), integer, func(c *call) error { return c.giveInt(c.int(0) ^ c.int(1)) }).neverFails()
	t.add("~", of(integer), integer, func(c *call) error { return c.giveInt(^c.int(0)) }).neverFails()
	t.add("bit_count", of(integer), integer, func(c *call) error { return c.giveInt(int64(bits.OnesCount64(uint64(c.int(0))))) }).neverFails()
	t.add("<<", of(integer, integer), integer, func(c *call) error {
		v, by := c.int(0), c.int(1)
		if v < 0 || by < 0 {
			return problem("a left shift takes no negative numbers")
		}
		return c.giveChecked(v<<by, v<<by>>by == v)
	})
	t.add(">>", of(integer, integer), integer, func(c *call) error {
		if by := c.int(1); by >= 0 && by < 64 {
			return c.giveInt(c.int(0) >> by)
		}
		return c.giveInt(0)
	}).neverFails()
}

// These return false on overflow, and for a divisor of zero.

func add(a, b int64) (int64, bool)      { return a + b, (a^(a+b))&(b^(a+b)) >= 0 }
func subtract(a, b int64) (int64, bool) { return a - b, (a^b)&(a^(a-b)) >= 0 }

func multiply(a, b int64) (int64, bool) {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	return int64(lo), int64(hi)-a>>63&b-b>>63&a == int64(lo)>>63
}

func divide(a, b int64) (int64, bool) {
	if b == 0 || b == -1 && a == math.MinInt64 {
		return 0, false
	}
	return a / b, true
}

func remainder(a, b int64) (int64, bool) {
	quotient, ok := divide(a, b)
	return a - quotient*b, ok
}

// multiplyAdd returns a*b + c.
func multiplyAdd(a, b, c int64) (int64, bool) {
	product, fits := multiply(a, b)
	sum, ok := add(product, c)
	return sum, fits && ok
}

// toInteger rounds to the nearest integer, and a half to the even one.
func toInteger(v float64) (int64, bool) {
	v = math.RoundToEven(v)
	if v >= -1<<63 && v < 1<<63 {
		return int64(v), true
	}
	return 0, false
}

// scale multiplies by a float, and keeps every digit of the product with its whole part.
func scale(v int64, by float64) (int64, bool) {
	whole, fraction := math.Modf(by)
	times, fits := toInteger(whole)
	rest, _ := toInteger(float64(v) * fraction)
	product, ok := multiplyAdd(v, times, rest)
	return product, fits && ok
}

// bulkInts declines if any row overflows or divides by zero. Each operator has its own loop so that it is inlined.
func bulkInts(c *call, n int) bool {
	a, b, out := c.args[0].Ints, c.args[1].Ints, c.out.Ints[:n]
	maskA, maskB, ok := c.args[0].mask, c.args[1].mask, true
	switch c.expr.op {
	case "+":
		for i := 0; i < n && ok; i++ {
			out[i], ok = add(a[i&maskA], b[i&maskB])
		}
	case "-":
		for i := 0; i < n && ok; i++ {
			out[i], ok = subtract(a[i&maskA], b[i&maskB])
		}
	case "*":
		for i := 0; i < n && ok; i++ {
			out[i], ok = multiply(a[i&maskA], b[i&maskB])
		}
	case "//":
		for i := 0; i < n && ok; i++ {
			out[i], ok = divide(a[i&maskA], b[i&maskB])
		}
	case "%":
		for i := 0; i < n && ok; i++ {
			out[i], ok = remainder(a[i&maskA], b[i&maskB])
		}
	}
	if ok {
		c.out.Ints = out
	}
	return ok
}

func bulkFloats(c *call, n int) bool {
	a, b, out := c.args[0].Floats, c.args[1].Floats, c.out.Floats[:n]
	maskA, maskB := c.args[0].mask, c.args[1].mask
	switch c.expr.op {
	case "+":
		for i := range out {
			out[i] = a[i&maskA] + b[i&maskB]
		}
	case "-":
		for i := range out {
			out[i] = a[i&maskA] - b[i&maskB]
		}
	case "*":
		for i := range out {
			out[i] = a[i&maskA] * b[i&maskB]
		}
	case "/":
		for i := range out {
			out[i] = a[i&maskA] / b[i&maskB]
		}
	}
	c.out.Floats = out
	return true
}

// wideRow works in 64 bits where it can. Sums seldom outgrow them.
func wideRow(narrow func(a, b int64) (int64, bool), exact func(z, a, b *big.Int) *big.Int, divides bool) rowFunc {
	return func(c *call) error {
		a, smallA := c.wide(0).Int64()
		b, smallB := c.wide(1).Int64()
		if divides && smallB && b == 0 {
			return c.giveNull()
		}
		if v, ok := narrow(a, b); ok && smallA && smallB {
			return c.giveWide(batch.Widen(v))
		}
		return c.giveBig(exact(new(big.Int), c.wide(0).Big(), c.wide(1).Big()))
	}
}

func (c *call) giveBig(v *big.Int) error {
	if wide, ok := batch.FromBig(v); ok {
		return c.giveWide(wide)
	}
	return errOverflow
}

func (c *call) giveNegated(v batch.Int128) error {
	if v == (batch.Int128{Hi: math.MinInt64}) {
		return errOverflow
	}
	return c.giveWide(batch.Int128{Hi: ^v.Hi, Lo: ^v.Lo}.Add(batch.Widen(1)))
}
