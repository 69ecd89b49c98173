package store

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/weirstream/weir/internal/wire"
)

// All of a log's keys begin alike. Numbers are big-endian, so that keys sort by them.
//
//	'l' len(name) name 0                                   its head
//	'l' len(name) name 1 kind seq(8) offset(4) length(4)   a record's bytes from that offset on
const (
	logSpace = 'l'
	maxName  = 255

	headTag, recordTag, endTag = 0, 1, 2

	// maxValue bounds Pebble's blocks. It holds a block in memory whole, and searches a damaged one for the bit that
	// flipped, which takes a moment at this size and minutes at a few megabytes.
	maxValue = 16 << 10
)

// logKeys is the start of a log's keys.
type logKeys []byte

func keysOf(name string) logKeys { return append([]byte{logSpace, byte(len(name))}, name...) }

func (k logKeys) with(more ...byte) []byte {
	return append(append(make([]byte, 0, len(k)+18), k...), more...)
}

func (k logKeys) head() []byte { return k.with(headTag) }
func (k logKeys) end() []byte  { return k.with(endTag) }

// at sorts before the record at seq, and after all earlier ones.
func (k logKeys) at(kind Kind, seq uint64) []byte {
	return binary.BigEndian.AppendUint64(k.with(recordTag, byte(kind)), seq)
}

func (k logKeys) value(p place) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(k.at(p.kind, p.seq), uint32(p.offset)), uint32(p.length))
}

// place says which record a value is of, and where in the record's length it goes. A head has seq 0.
type place struct {
	kind           Kind
	seq            uint64
	offset, length int
}

// splitKey returns the name of a key's log, and its place there if it has one.
func splitKey(key []byte) (name []byte, p place) {
	name, rest := key[2:2+int(key[1])], key[2+int(key[1]):]
	if len(rest) == 18 {
		p = place{Kind(rest[1]), binary.BigEndian.Uint64(rest[2:]), int(binary.BigEndian.Uint32(rest[10:])), int(binary.BigEndian.Uint32(rest[14:]))}
	}
	return name, p
}

// head is what a log knows besides its records.
type head struct {
	// last is the newest Seq. An append does not store the head, so a record may show a later one.
	last    uint64
	damaged bool
	note    []byte
	// floors has, for each kind, the Seq before which its records are trimmed. They are deleted later, many at once.
	floors map[Kind]uint64
}

func (h *head) encode() []byte {
	var w wire.Writer
	w.Uint(h.last)
	w.Bool(h.damaged)
	w.Bytes(h.note)
	for _, kind := range slices.Sorted(maps.Keys(h.floors)) {
		w.Byte(byte(kind))
		w.Uint(h.floors[kind])
	}
	return w.Data
}

func (h *head) decode(data []byte) error {
	r := wire.Reader{Data: data}
	h.last, h.damaged, h.note = r.Uint(), r.Bool(), slices.Clone(r.Bytes())
	for len(r.Data) > 0 {
		kind := Kind(r.Byte())
		h.floors[kind] = r.Uint()
	}
	return r.Err()
}
