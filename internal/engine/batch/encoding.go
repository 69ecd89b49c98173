package batch

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/weirstream/weir/internal/wire"
)

// EncodingVersion starts an encoded batch. Then come rows, columns, and for each column its type, a flag and a bitmap if it
// has NULLs, and its values. Integers are varints, divided by their common power of ten, and differenced when that is
// shorter. Floats are written byte plane by byte plane, which compresses better. Text is its lengths, then its bytes.
const EncodingVersion = 1

// maxBareRows bounds a batch with no columns, whose size says nothing of its length.
const maxBareRows = 1 << 30

// runLength is how many values are transformed at a time, on the stack.
const runLength = 256

// Encode appends the batch, uncompressed. Every column must have all its values.
func (b *Batch) Encode(w *wire.Writer) {
	w.Byte(EncodingVersion)
	w.Count(b.Len)
	w.Count(len(b.Columns))
	for i := range b.Columns {
		b.Columns[i].encode(w)
	}
}

// Decode takes one batch from r. Its text shares r's memory.
func Decode(r *wire.Reader) (*Batch, error) {
	if version := r.Byte(); version != EncodingVersion {
		return nil, fmt.Errorf("%w: batch encoding %d is not known to this release", wire.ErrCorrupt, version)
	}
	rows := r.Uint()
	b := &Batch{Len: int(rows), Columns: make([]Column, r.Count())}
	if rows > maxBareRows {
		r.Fail()
	}
	for i := 0; i < len(b.Columns) && r.Err() == nil; i++ {
		b.Columns[i].decode(r, b.Len)
	}
	if err := r.Err(); err != nil {
		return nil, fmt.Errorf("decode a batch: %w", err)
	}
	return b, nil
}

func (c *Column) encode(w *wire.Writer) {
	w.Byte(byte(c.Type))
	hasNulls := slices.Contains(c.Nulls, true)
	w.Bool(hasNulls)
	if hasNulls {
		bitmap := make([]byte, (len(c.Nulls)+7)/8)
		for i, null := range c.Nulls {
			if null {
				bitmap[i/8] |= 1 << (i % 8)
			}
		}
		w.Data = append(w.Data, bitmap...)
	}
	switch {
	case c.Type.IsBytes():
		data, start := w.Data, uint32(0)
		for _, end := range c.Ends {
			data, start = binary.AppendUvarint(data, uint64(end-start)), end
		}
		w.Data = append(data, c.Bytes[:start]...)
	case c.Type == Double:
		data := w.Data
		for shift := 0; shift < 64; shift += 8 {
			for _, v := range c.Floats {
				data = append(data, byte(math.Float64bits(v)>>shift))
			}
		}
		w.Data = data
	case c.Type == HugeInt:
		encodeWides(w, c.Wides)
	default:
		encodeInts(w, c.Ints)
	}
}

func encodeInts(w *wire.Writer, values []int64) {
	unit := int64(1e9)
	plainBits, deltaBits, previous := 0, 0, int64(0)
	for _, v := range values {
		for unit > 1 && v != previous && v%unit != 0 {
			unit /= 10
		}
		plainBits += magnitude(v)
		deltaBits += magnitude(v - previous)
		previous = v
	}
	// Differences of unordered values look a little shorter but compress worse, so they must save a bit a row.
	differenced := deltaBits+len(values) < plainBits
	w.Int(unit)
	w.Bool(differenced)
	var room [runLength]int64
	var last, quotient int64
	for run := range slices.Chunk(values, runLength) {
		for i, v := range run {
			before := quotient
			if unit == 1 {
				quotient = v
			} else if v != last { // division is slow, and times repeat
				last, quotient = v, v/unit
			}
			room[i] = quotient
			if differenced {
				room[i] -= before
			}
		}
		w.Ints(room[:len(run)])
	}
}

// encodeWides writes the low halves, and then the high halves less what the low halves' signs imply.
func encodeWides(w *wire.Writer, values []Int128) {
	var room [runLength]int64
	for run := range slices.Chunk(values, runLength) {
		for i, v := range run {
			room[i] = int64(v.Lo)
		}
		w.Ints(room[:len(run)])
	}
	for run := range slices.Chunk(values, runLength) {
		for i, v := range run {
			room[i] = v.Hi - int64(v.Lo)>>63
		}
		w.Ints(room[:len(run)])
	}
}

func magnitude(v int64) int { return bits.Len64(uint64(v<<1 ^ v>>63)) }

func (c *Column) decode(r *wire.Reader, rows int) {
	c.Type = Type(r.Byte())
	hasNulls := r.Bool()
	// Every value takes at least a byte, which bounds what damaged input can make us allocate.
	if c.Type < Boolean || c.Type > HugeInt || rows > len(r.Data) {
		r.Fail()
		return
	}
	if hasNulls {
		bitmap := r.Raw((rows + 7) / 8)
		c.Nulls = make([]bool, rows)
		for i := range c.Nulls {
			c.Nulls[i] = bitmap[i/8]&(1<<(i%8)) != 0
		}
	}
	switch {
	case c.Type.IsBytes():
		c.decodeBytes(r, rows)
	case c.Type == Double:
		c.decodeFloats(r, rows)
	case c.Type == HugeInt:
		c.decodeWides(r, rows)
	default:
		c.decodeInts(r, rows)
	}
}

func (c *Column) decodeBytes(r *wire.Reader, rows int) {
	c.Ends = make([]uint32, rows)
	data, size := r.Data, 0
	for i := range c.Ends {
		length, n := binary.Uvarint(data)
		if n <= 0 || length > uint64(len(data)) {
			r.Fail()
			return
		}
		data, size = data[n:], size+int(length)
		c.Ends[i] = uint32(size)
	}
	r.Data = data
	c.Bytes = r.Raw(size)
}

func (c *Column) decodeWides(r *wire.Reader, rows int) {
	c.Wides = make([]Int128, rows)
	var room [runLength]int64
	for run := range slices.Chunk(c.Wides, runLength) {
		r.Ints(room[:len(run)])
		for i := range run {
			run[i] = Widen(room[i])
		}
	}
	for run := range slices.Chunk(c.Wides, runLength) {
		r.Ints(room[:len(run)])
		for i := range run {
			run[i].Hi += room[i]
		}
	}
}

func (c *Column) decodeFloats(r *wire.Reader, rows int) {
	planes := r.Raw(8 * rows)
	if r.Err() != nil {
		return
	}
	c.Floats = make([]float64, rows)
	for i := range c.Floats {
		var v uint64
		for plane := range 8 {
			v |= uint64(planes[plane*rows+i]) << (8 * plane)
		}
		c.Floats[i] = math.Float64frombits(v)
	}
}

func (c *Column) decodeInts(r *wire.Reader, rows int) {
	unit, differenced := r.Int(), r.Bool()
	c.Ints = make([]int64, rows)
	r.Ints(c.Ints)
	if unit == 1 && !differenced {
		return
	}
	previous := int64(0)
	for i, v := range c.Ints {
		if differenced {
			v += previous
		}
		c.Ints[i], previous = v*unit, v
	}
}
