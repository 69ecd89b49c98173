// Package wire reads and writes the varints and byte strings that Weir's binary formats are made of.
package wire

import (
	"encoding/binary"
	"errors"
	"math"
)

// ErrCorrupt means that bytes are not what their format says.
var ErrCorrupt = errors.New("corrupt data")

// Writer appends values to Data.
type Writer struct{ Data []byte }

// Byte appends one byte.
func (w *Writer) Byte(v byte) { w.Data = append(w.Data, v) }

// Bool appends one byte.
func (w *Writer) Bool(v bool) {
	if v {
		w.Byte(1)
	} else {
		w.Byte(0)
	}
}

// Uint appends a varint.
func (w *Writer) Uint(v uint64) { w.Data = binary.AppendUvarint(w.Data, v) }

// Int appends a zigzag varint.
func (w *Writer) Int(v int64) { w.Data = binary.AppendVarint(w.Data, v) }

// Count appends a length.
func (w *Writer) Count(n int) { w.Uint(uint64(n)) }

// Float appends eight bytes.
func (w *Writer) Float(v float64) {
	w.Data = binary.LittleEndian.AppendUint64(w.Data, math.Float64bits(v))
}

// Bytes appends a length and the bytes.
func (w *Writer) Bytes(v []byte) {
	w.Count(len(v))
	w.Data = append(w.Data, v...)
}

// Text appends a length and the text.
func (w *Writer) Text(v string) {
	w.Count(len(v))
	w.Data = append(w.Data, v...)
}

// Reader takes values from the front of Data. After a fault it returns zeros, so a caller checks Err once, at the end.
type Reader struct {
	Data   []byte
	failed bool
}

// Fail marks the data as corrupt.
func (r *Reader) Fail() { r.Data, r.failed = nil, true }

// Err returns ErrCorrupt if any read has failed.
func (r *Reader) Err() error {
	if r.failed {
		return ErrCorrupt
	}
	return nil
}

// Raw takes n bytes, without copying.
func (r *Reader) Raw(n int) []byte {
	if n < 0 || n > len(r.Data) {
		r.Fail()
		return nil
	}
	v := r.Data[:n:n]
	r.Data = r.Data[n:]
	return v
}

// Byte takes one byte.
func (r *Reader) Byte() byte {
	if v := r.Raw(1); v != nil {
		return v[0]
	}
	return 0
}

// Bool takes one byte.
func (r *Reader) Bool() bool { return r.Byte() != 0 }

// Uint takes a varint.
func (r *Reader) Uint() uint64 {
	v, n := binary.Uvarint(r.Data)
	if n <= 0 {
		r.Fail()
		return 0
	}
	r.Data = r.Data[n:]
	return v
}

// Int takes a zigzag varint.
func (r *Reader) Int() int64 {
	v := r.Uint()
	return int64(v>>1) ^ -int64(v&1)
}

// Count takes the number of items that follow, each of at least one byte; so it is safe to allocate that many.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.Data)) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Float takes eight bytes.
func (r *Reader) Float() float64 {
	if v := r.Raw(8); v != nil {
		return math.Float64frombits(binary.LittleEndian.Uint64(v))
	}
	return 0
}

// Bytes takes a length and that many bytes, without copying.
func (r *Reader) Bytes() []byte { return r.Raw(r.Count()) }

// Text takes a length and that much text.
func (r *Reader) Text() string { return string(r.Bytes()) }
