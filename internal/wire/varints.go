package wire

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// Columns hold varints of mixed lengths, so a loop over their bytes mispredicts at nearly every value. These functions
// take a varint of up to eight bytes as one word. The bytes are the same as those of Int.

// continued has the bit of each byte that says that another follows.
const continued = 0x8080808080808080

// Ints appends each value as Int does.
func (w *Writer) Ints(values []int64) {
	data := w.Data
	for _, signed := range values {
		v := uint64(signed<<1 ^ signed>>63)
		if v < 0x80 || v >= 1<<56 {
			data = binary.AppendUvarint(data, v)
			continue
		}
		last := uint(bits.Len64(v|1)-1) / 7
		v = v&0x0fffffff | v&0x00fffffff0000000<<4
		v = v&0x00003fff00003fff | v&0x0fffc0000fffc000<<2
		v = v&0x007f007f007f007f | v&0x3f803f803f803f80<<1
		end := len(data) + int(last) + 1
		data = slices.Grow(data, 8)
		binary.LittleEndian.PutUint64(data[len(data):len(data)+8], v|continued&(1<<(8*last&63)-1))
		data = data[:end]
	}
	w.Data = data
}

// Ints fills values as Int would.
func (r *Reader) Ints(values []int64) {
	for i, at := 0, 0; i < len(values); at = 0 {
		for data := r.Data; i < len(values) && at+8 <= len(data); i++ {
			v := binary.LittleEndian.Uint64(data[at:])
			ends := ^v & continued
			if ends == 0 {
				break
			}
			if ends == continued { // a branch that is foreseen need not wait for the length
				values[i] = int64(byte(v)>>1) ^ -int64(v&1)
				at++
				continue
			}
			at += bits.TrailingZeros64(ends)/8 + 1
			v &= ends ^ (ends - 1)
			v = v&0x007f007f007f007f | v&0x7f007f007f007f00>>1
			v = v&0x00003fff00003fff | v&0x3fff00003fff0000>>2
			v = v&0x0fffffff | v&0x0fffffff00000000>>4
			values[i] = int64(v>>1) ^ -int64(v&1)
		}
		if r.Data = r.Data[at:]; i < len(values) {
			values[i] = r.Int()
			i++
		}
	}
}
