package format

import (
	"bytes"
	"errors"

	"github.com/weirstream/weir/internal/engine/format/jsonscan"
	"github.com/weirstream/weir/internal/engine/format/swar"
)

var errNotObject = errors.New("the line is not a JSON object")

// parseJSON reads one object, with any space around it.
func (d *Decoder) parseJSON(b []byte) error {
	i := jsonscan.Space(b, 0)
	if i == len(b) || b[i] != '{' {
		return errNotObject
	}
	i = d.scanObject(b, i)
	if i >= 0 {
		i = jsonscan.Space(b, i)
		if i == len(b) {
			return nil
		}
		i = ^i
	}
	return errors.New(jsonscan.Explain(b, i))
}

// scanObject validates the object at i and fills the cells. It returns a position as jsonscan does.
func (d *Decoder) scanObject(b []byte, i int) int {
	previous := &d.keys.start
	for {
		k := previous.next
		if k != nil && i+16 <= cap(b) && k.starts((*[16]byte)(b[i:i+16:i+16])) && (len(k.text) <= 16 || bytes.HasPrefix(b[i:], k.text)) {
			i += len(k.text)
		} else if k, i = d.nextKey(b, i, previous); k == nil {
			return i
		}
		if i >= len(b) {
			return ^len(b)
		}

		start, kind := i, jsonOther
		switch c := b[i]; {
		case c == '"':
			// Plain ASCII is skipped here, which saves a call for most strings.
			kind = jsonString
			for i++; i < len(b) && i+8 <= cap(b); i += 8 {
				if stops := swar.StringStops(swar.Load(b, i)); stops != 0 {
					i += swar.First(stops)
					break
				}
			}
			if i < len(b) && b[i] == '"' {
				i++
			} else if end, escaped := jsonscan.String(b, start); escaped {
				i, kind = end, jsonEscaped
			} else {
				i = end
			}
		case c-'1' <= 8 && i+8 <= cap(b):
			// So are short whole numbers.
			i += swar.First(swar.NonDigits(swar.Load(b, i)))
			if i >= len(b) || b[i] != ',' {
				i = jsonscan.Number(b, start)
			}
		default:
			start = jsonscan.Space(b, i)
			i, kind = scanValue(b, start)
		}
		if i < 0 {
			return i
		}
		if k.column >= 0 {
			d.fill(k, kind, b[start:i])
		}
		if i < len(b) && b[i] == '}' {
			return i + 1
		}
		previous = k
	}
}

func scanValue(b []byte, i int) (int, cellKind) {
	switch {
	case i < len(b) && b[i] == '"':
		end, escaped := jsonscan.String(b, i)
		if escaped {
			return end, jsonEscaped
		}
		return end, jsonString
	case i < len(b) && b[i] == 'n':
		return jsonscan.Value(b, i, 1), null
	}
	return jsonscan.Value(b, i, 1), jsonOther
}

// nextKey reads a key that was not foreseen. With no key, it returns the object's end or a fault.
func (d *Decoder) nextKey(b []byte, start int, previous *key) (*key, int) {
	if k := previous.other; k != nil && bytes.HasPrefix(b[start:], k.text) {
		previous.next, previous.other = k, previous.next
		return k, start + len(k.text)
	}
	i := jsonscan.Space(b, start)
	if previous == &d.keys.start {
		i = jsonscan.Space(b, i+1)
		if i < len(b) && b[i] == '}' {
			return nil, i + 1
		}
	} else {
		switch {
		case i < len(b) && b[i] == '}':
			return nil, i + 1
		case i == len(b) || b[i] != ',':
			return nil, ^i
		}
		i = jsonscan.Space(b, i+1)
	}
	nameEnd, end := jsonscan.Key(b, i)
	if end < 0 {
		return nil, end
	}
	k := d.keys.byText[string(b[start:end])]
	if k == nil {
		d.scratch = jsonscan.Unescape(d.scratch[:0], b[i+1:nameEnd-1])
		k = d.addKey(b[start:end], d.scratch)
	}
	d.foresee(previous, k)
	return k, end
}
