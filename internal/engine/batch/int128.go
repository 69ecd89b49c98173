package batch

import (
	"cmp"
	"math/big"
	"math/bits"
	"strconv"
)

// Int128 is a two's complement integer of 128 bits.
type Int128 struct {
	Hi int64
	Lo uint64
}

// Widen converts an int64.
func Widen(v int64) Int128 { return Int128{Hi: v >> 63, Lo: uint64(v)} }

// Add returns a+b. Sums of int64 cannot overflow it in fewer than 2^64 steps.
func (a Int128) Add(b Int128) Int128 {
	lo, carry := bits.Add64(a.Lo, b.Lo, 0)
	return Int128{Hi: a.Hi + b.Hi + int64(carry), Lo: lo}
}

// Compare returns -1, 0 or 1.
func (a Int128) Compare(b Int128) int {
	return cmp.Or(cmp.Compare(a.Hi, b.Hi), cmp.Compare(a.Lo, b.Lo))
}

// Int64 returns the value, and whether it fits.
func (a Int128) Int64() (int64, bool) { return int64(a.Lo), a.Hi == int64(a.Lo)>>63 }

// Float64 returns the nearest float.
func (a Int128) Float64() float64 {
	if v, ok := a.Int64(); ok {
		return float64(v)
	}
	f, _ := a.Big().Float64()
	return f
}

// Big returns the value as a big integer.
func (a Int128) Big() *big.Int {
	v := big.NewInt(a.Hi)
	return v.Lsh(v, 64).Add(v, new(big.Int).SetUint64(a.Lo))
}

// FromBig converts a big integer, and reports whether it fits.
func FromBig(v *big.Int) (Int128, bool) {
	hi := new(big.Int).Rsh(v, 64)
	lo := new(big.Int).Sub(v, new(big.Int).Lsh(hi, 64))
	return Int128{Hi: hi.Int64(), Lo: lo.Uint64()}, hi.IsInt64()
}

// AppendDigits appends the decimal digits.
func (a Int128) AppendDigits(dst []byte) []byte {
	if v, ok := a.Int64(); ok {
		return strconv.AppendInt(dst, v, 10)
	}
	return a.Big().Append(dst, 10)
}
