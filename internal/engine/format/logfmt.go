package format

import (
	"bytes"
	"errors"

	"github.com/weirstream/weir/internal/engine/format/jsonscan"
)

var (
	errNoPairs = errors.New("the line has no key=value pair")
	errPairKey = errors.New("a value has no key")
	errPairEnd = errors.New("a value goes on after its closing quote")
)

// parseLogfmt reads key=value pairs. A key alone is true, and one with nothing after its = is NULL.
func (d *Decoder) parseLogfmt(line []byte) error {
	if isRemark(line) && !d.format.commentGiven {
		return errNoPairs
	}
	paired := false
	for k := &d.keys.start; ; {
		line = trimSpace(line)
		if len(line) == 0 {
			break
		}
		if k = d.pairKey(line, k); k == nil {
			return errPairKey
		}
		var value []byte
		kind := plain
		line = line[len(k.name):]
		switch {
		case len(line) == 0 || line[0] != '=':
			d.arena = append(d.arena, "true"...)
			value = d.arena[len(d.arena)-len("true"):]
		case len(line) > 1 && line[1] == '"':
			end := closingQuote(line[2:])
			if end < 0 {
				return errOpenQuote
			}
			value, line, paired = line[2:2+end], line[3+end:], true
			if len(line) > 0 && line[0] != ' ' && line[0] != '\t' {
				return errPairEnd
			}
			if k.column >= 0 && bytes.IndexByte(value, '\\') >= 0 {
				start := len(d.arena)
				d.arena = jsonscan.Unescape(d.arena, value)
				value = d.arena[start:]
			}
		default:
			end := 1
			for end < len(line) && line[end] != ' ' && line[end] != '\t' {
				end++
			}
			value, line, paired = line[1:end], line[end:], true
			if end == 1 {
				kind = null
			}
		}
		if k.column >= 0 {
			d.fill(k, kind, value)
		}
	}
	if !paired {
		return errNoPairs
	}
	return nil
}

// pairKey reads a key, which is likely the one that last followed previous. It returns nil if there is none.
func (d *Decoder) pairKey(text []byte, previous *key) *key {
	if k := previous.next; k != nil && len(text) > len(k.text) && text[len(k.text)] == '=' && bytes.HasPrefix(text, k.text) {
		return k
	}
	end := 0
	for end < len(text) && text[end] != '=' && text[end] != '"' && text[end] != ' ' && text[end] != '\t' {
		end++
	}
	if end == 0 || end < len(text) && text[end] == '"' {
		return nil
	}
	k := d.keyNamed(text[:end])
	d.foresee(previous, k)
	return k
}
