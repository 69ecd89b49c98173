// Package keys hashes, numbers and sorts rows by the values of some of their columns.
//
// All of it follows SQL's grouping rules: NULL equals NULL, NaN equals NaN and is above every number, and -0 equals 0.
// JSON values are equal if their [Canonical] forms are.
package keys

import (
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/weirstream/weir/internal/engine/batch"
)

// HashVersion numbers the values that Hash gives. Nodes that run one query must have the same.
const HashVersion = 1

const nullHash = 0x9e3779b97f4a7c15

// Hash returns a hash of each of the n rows, in dst if it has room. Hashes are the same on every node and in every
// release, because samples, partitions and sketches rest on them. JSON goes by its bytes.
func Hash(dst []uint64, columns []batch.Column, n int) []uint64 {
	dst = slices.Grow(dst[:0], n)[:n]
	clear(dst)
	for i := range columns {
		c := &columns[i]
		for row, null := range c.Nulls {
			if null {
				dst[row] ^= nullHash
			}
		}
		for row, v := range c.Ints {
			dst[row] = Mix(dst[row] + uint64(v))
		}
		for row, v := range c.Floats {
			dst[row] = Mix(dst[row] + FloatBits(v))
		}
		for row, v := range c.Wides {
			dst[row] = Mix(Mix(dst[row]+uint64(v.Hi)) + v.Lo)
		}
		start := uint32(0)
		for row, end := range c.Ends {
			dst[row] = Mix(dst[row] + xxhash.Sum64(c.Bytes[start:end]))
			start = end
		}
	}
	return dst
}

// Mix scrambles a number. It is a step of SplitMix64.
func Mix(v uint64) uint64 {
	v += 0x9e3779b97f4a7c15
	v = (v ^ v>>30) * 0xbf58476d1ce4e5b9
	v = (v ^ v>>27) * 0x94d049bb133111eb
	return v ^ v>>31
}

// FloatBits returns a number that sorts and compares as the float does.
func FloatBits(v float64) uint64 {
	switch {
	case math.IsNaN(v):
		return math.MaxUint64
	case v < 0:
		return ^math.Float64bits(v)
	}
	return math.Float64bits(v) | 1<<63
}
