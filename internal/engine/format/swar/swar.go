// Package swar looks at eight bytes at a time in an ordinary register. For the short fields of a log line that is
// faster than a call to a vectorised search.
//
// A mask has the high bit set in each byte that matched. The first byte of the input is the lowest.
package swar

import (
	"encoding/binary"
	"math/bits"
)

const (
	ones = 0x0101010101010101
	// High is the mask of all bytes. A word's own high bits mark the bytes that are not ASCII.
	High = 0x8080808080808080
)

// Load returns the eight bytes at i, which must be within b's capacity.
func Load(b []byte, i int) uint64 { return binary.LittleEndian.Uint64(b[i : i+8 : i+8]) }

// Repeat returns a word of eight c.
func Repeat(c byte) uint64 { return ones * uint64(c) }

// Equal marks the bytes in which two words agree.
func Equal(a, b uint64) uint64 {
	x := a ^ b
	return ^((x&^High + ^uint64(High)) | x) & High
}

// StringStops marks quotes, backslashes, control characters and bytes that are not ASCII. Only the first mark is sure.
func StringStops(w uint64) uint64 {
	// Flipping one bit puts the quote just above the control characters, and keeps those below it.
	return ((w ^ ones*0x02 - ones*0x21) | (w ^ ones*'\\' - ones) | w) & High
}

// NonDigits marks the bytes that are not digits. Only the first mark is sure.
func NonDigits(w uint64) uint64 {
	x := w ^ ones*'0'
	return (x + ones*0x76 | x) & High
}

// First returns the position of a mask's first mark, or 8.
func First(mask uint64) int { return bits.TrailingZeros64(mask) >> 3 }

// Number returns the value of a word's first n bytes, which are digits; n is from 1 to 8.
func Number(w uint64, n int) uint64 {
	w = w << (uint(64-8*n) & 63) & (ones * 0x0f)
	w = w * (10<<8 + 1) >> 8 & 0x00ff00ff00ff00ff
	w = w * (100<<16 + 1) >> 16 & 0x0000ffff0000ffff
	return w * (10000<<32 + 1) >> 32
}

// Digits returns the values of the eight digits of a number under 1e8, with the most significant first.
func Digits(v uint64) uint64 {
	w := v/1e4 | v%1e4<<32
	high := w * 10486 >> 20 & 0x0000007f0000007f // each half divided by 100
	w = high | (w-100*high)<<16
	high = w * 103 >> 10 & 0x000f000f000f000f // each quarter divided by 10
	return high | (w-10*high)<<8
}
