package expr

import (
	"math"
	"math/big"

	"github.com/weirstream/weir/internal/engine/batch"
)

func (t table) addMaths() {
	t.addRounding()
	t.add("abs", of(integer), integer, func(c *call) error { return c.giveChecked(multiply(c.int(0), 1|c.int(0)>>63)) })
	t.add("abs", of(huge), huge, func(c *call) error {
		if c.wide(0).Hi < 0 {
			return c.giveNegated(c.wide(0))
		}
		return c.giveArg(0)
	})
	t.add("sign", of(double), integer, func(c *call) error { return c.giveInt(bit(c.float(0) > 0) - bit(c.float(0) < 0)) }).neverFails()
	t.add("pi", nil, double, func(c *call) error { return c.giveFloat(math.Pi) })
	for names, f := range map[string]func(float64) float64{
		"abs": math.Abs, "floor": math.Floor, "ceil, ceiling": math.Ceil, "exp": math.Exp, "cbrt": math.Cbrt,
		"atan": math.Atan, "sinh": math.Sinh, "cosh": math.Cosh, "tanh": math.Tanh,
		"degrees": func(v float64) float64 { return v * (180 / math.Pi) },
		"radians": func(v float64) float64 { return v * (math.Pi / 180) },
	} {
		t.add(names, of(double), double, func(c *call) error { return c.giveFloat(f(c.float(0))) }).neverFails()
	}
	const errLogarithm problem = "only a positive number has a logarithm"
	t.addPartial("sqrt", math.Sqrt, 0, math.Inf(1), "a negative number has no square root")
	t.addPartial("ln", ln, math.SmallestNonzeroFloat64, math.Inf(1), errLogarithm)
	t.addPartial("log2", math.Log2, math.SmallestNonzeroFloat64, math.Inf(1), errLogarithm)
	t.addPartial("log10, log", log10, math.SmallestNonzeroFloat64, math.Inf(1), errLogarithm)
	t.addPartial("sin", math.Sin, -math.MaxFloat64, math.MaxFloat64, errRange)
	t.addPartial("cos", math.Cos, -math.MaxFloat64, math.MaxFloat64, errRange)
	t.addPartial("tan", math.Tan, -math.MaxFloat64, math.MaxFloat64, errRange)
	t.addPartial("asin", math.Asin, -1, 1, errRange)
	t.addPartial("acos", math.Acos, -1, 1, errRange)
	t.add("log", of(double, double), double, func(c *call) error {
		if c.float(0) <= 0 || c.float(0) == 1 || c.float(1) <= 0 {
			return errRange
		}
		return c.giveFloat(log10(c.float(1)) / log10(c.float(0)))
	})
	t.add("**, pow, power", of(double, double), double, func(c *call) error { return c.giveFloat(pow(c.float(0), c.float(1))) }).neverFails()
	t.add("atan2", of(double, double), double, func(c *call) error { return c.giveFloat(math.Atan2(c.float(0), c.float(1))) }).neverFails()
	t.add("isnan", of(double), boolean, func(c *call) error { return c.giveBool(math.IsNaN(c.float(0))) }).neverFails()
	t.add("isinf", of(double), boolean, func(c *call) error { return c.giveBool(math.IsInf(c.float(0), 0)) }).neverFails()
	t.add("isfinite", of(double), boolean, func(c *call) error { return c.giveBool(isFinite(c.float(0))) }).neverFails()
}

// addPartial adds a function that has a value only from low to high.
func (t table) addPartial(names string, f func(float64) float64, low, high float64, outside problem) {
	err := error(outside)
	t.add(names, of(double), double, func(c *call) error {
		if v := c.float(0); v < low || v > high {
			return err
		}
		return c.giveFloat(f(c.float(0)))
	})
}

func isFinite(v float64) bool { return math.Abs(v) <= math.MaxFloat64 }

// ln scales up a number that is too small for the processor's logarithm.
func ln(v float64) float64 {
	if v < 0x1p-1022 {
		return math.Log(v*0x1p52) - 52*math.Ln2
	}
	return math.Log(v)
}

// pow parts a very large or small number from its exponent. math.Pow takes a fractional power by way of the logarithm,
// whose error grows with its size.
func pow(x, y float64) float64 {
	fraction, exponent := math.Frexp(x)
	if x <= 0 || max(exponent, -exponent) <= 64 || y == math.Trunc(y) || math.Abs(y) == 0.5 || !(math.Abs(y) < 32) {
		return math.Pow(x, y)
	}
	twos := float64(exponent - 1)
	whole := math.Round(twos * y)
	return math.Ldexp(math.Pow(2*fraction, y)*math.Exp2(math.FMA(twos, y, -whole)), int(whole))
}

// log10 is exact for powers of ten, which math.Log10 is not: floor(log10(1000)) must be 3.
func log10(v float64) float64 {
	log := ln(v) * (1 / math.Ln10)
	if whole := math.Round(log); isFinite(log) && math.Pow10(int(whole)) == v {
		return whole
	}
	return log
}

func (t table) addRounding() {
	for name, f := range map[string]func(float64) float64{"round": math.Round, "trunc": math.Trunc} {
		nearest := name == "round"
		t.add(name, of(integer, integer), integer, func(c *call) error { return c.giveRounded(batch.Widen(c.int(0)), nearest) }).optional(1)
		t.add(name, of(huge, integer), huge, func(c *call) error { return c.giveRounded(c.wide(0), nearest) }).optional(1)
		t.add(name, of(double, integer), double, func(c *call) error { return c.giveFloat(roundFloat(c.float(0), c.intOr(1, 0), f, nearest)) }).
			optional(1).neverFails()
	}
}

func roundFloat(v float64, places int64, round func(float64) float64, nearest bool) float64 {
	places = min(max(places, -400), 400)
	if places < 0 {
		unit := math.Pow10(int(-places))
		if rounded := round(v/unit) * unit; isFinite(rounded) {
			return rounded
		}
		if nearest {
			return 0
		}
		return v
	}
	scale := math.Pow10(int(places))
	if rounded := round(v*scale) / scale; isFinite(rounded) {
		return rounded
	}
	return v
}

// giveRounded rounds an integer to a negative number of places: toward zero, or to the nearest with halves away from zero.
func (c *call) giveRounded(v batch.Int128, nearest bool) error {
	zeros := -max(c.intOr(1, 0), -maxDigits-1)
	if zeros <= 0 {
		return c.giveFromWide(v)
	}
	if small, ok := v.Int64(); ok && zeros <= 18 {
		unit := int64(math.Pow10(int(zeros)))
		rest := small % unit
		away := bit(nearest) * (2 * rest / unit) * unit
		return c.giveFromWide(batch.Widen(small - rest).Add(batch.Widen(away)))
	}
	unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(zeros), nil)
	units, rest := new(big.Int).QuoRem(v.Big(), unit, new(big.Int))
	if nearest {
		units.Add(units, rest.Quo(rest.Lsh(rest, 1), unit))
	}
	if rounded, ok := batch.FromBig(units.Mul(units, unit)); ok {
		return c.giveFromWide(rounded)
	}
	return errOverflow
}
