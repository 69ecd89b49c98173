package format

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
)

// Keys may be data, such as ids, so what is remembered about them is bounded.
const (
	maxCachedKeys    = 4096
	maxCachedKeySize = 256
)

// key is the text that leads up to a value: a name, or in JSON such as `,"status":`. Lines mostly repeat their keys in order,
// so each remembers what followed it, and a comparison then stands for validating, unescaping and looking up a name.
type key struct {
	// words and masks are the first 16 bytes of text.
	words, masks [2]uint64
	text         []byte
	// column is the one that it fills, or -1. A key that is not exact differs in letter case, and yields to one that is.
	column int
	exact  bool
	name   string
	// next is the key that last followed this one, and other the one before that.
	next, other *key
}

func (k *key) starts(text *[16]byte) bool {
	first, second := binary.LittleEndian.Uint64(text[:8]), binary.LittleEndian.Uint64(text[8:])
	return (first^k.words[0])&k.masks[0]|(second^k.words[1])&k.masks[1] == 0
}

type keyCache struct {
	// start stands before a record's first key.
	start  key
	byText map[string]*key
}

// keyNamed returns a key whose text is its name.
func (d *Decoder) keyNamed(name []byte) *key {
	if k := d.keys.byText[string(name)]; k != nil {
		return k
	}
	return d.addKey(name, name)
}

func (d *Decoder) addKey(text, name []byte) *key {
	k := &key{name: string(name)}
	if k.column, k.exact = d.columnOf(k.name); k.column >= 0 {
		d.seen[k.column] = true
	}
	if len(text) > maxCachedKeySize {
		return k
	}
	if d.keys.byText == nil || len(d.keys.byText) >= maxCachedKeys {
		d.keys = keyCache{byText: map[string]*key{}}
	}
	k.text = bytes.Clone(text)
	for i, b := range text[:min(len(text), 16)] {
		k.words[i/8] |= uint64(b) << (i % 8 * 8)
		k.masks[i/8] |= 0xff << (i % 8 * 8)
	}
	d.keys.byText[string(text)] = k
	return k
}

func (d *Decoder) columnOf(name string) (column int, exact bool) {
	if d.survey != nil && d.survey.overflowed {
		return -1, false
	}
	wanted := cmp.Or(d.format.keys[name], name)
	if i := slices.IndexFunc(d.schema, func(f batch.Field) bool { return f.Name == wanted }); i >= 0 {
		return i, true
	} else if d.survey != nil {
		return d.addColumn(name), true
	}
	return slices.IndexFunc(d.schema, func(f batch.Field) bool { return alike(f.Name, name) }), false
}

func alike(a, b string) bool { return strings.EqualFold(strings.TrimSpace(a), strings.TrimSpace(b)) }

// foresee expects a key after another from now on. One that detected columns do not have is never foreseen, so that only
// this path need look for such keys.
func (d *Decoder) foresee(previous, k *key) {
	if k.column < 0 && d.format.detected {
		d.newKeys = append(d.newKeys, k.name)
	} else if k.text != nil && k != previous.next {
		previous.next, previous.other = k, previous.next
	}
}

// fill gives a key's value to its column. Of two values for one column, the later counts.
func (d *Decoder) fill(k *key, kind cellKind, text []byte) {
	if c := &d.columns[k.column]; k.exact || c.kind == absent || !c.exact {
		c.text, c.kind, c.exact = text, kind, k.exact
	}
}
