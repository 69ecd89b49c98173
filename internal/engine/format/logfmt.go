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
	for n := 0; ; n++ {
		line = trimSpace(line)
		if len(line) == 0 {
			break
		}
		m, end := d.pairKey(line, n)
		if end == 0 {
			return errPairKey
		}
		var value []byte
		kind := plain
		line = line[end:]
		switch {
		case len(line) == 0 || line[0] != '=':
			d.arena = append(d.arena, "true"...)
			value = d.arena[len(d.arena)-len("true"):]
		case len(line) > 1 && line[1] == '"':
			end = closingQuote(line[2:])
			if end < 0 {
				return errOpenQuote
			}
			value, line, paired = line[2:2+end], line[3+end:], true
			if len(line) > 0 && line[0] != ' ' && line[0] != '\t' {
				return errPairEnd
			}
			if m.column >= 0 && bytes.IndexByte(value, '\\') >= 0 {
				start := len(d.arena)
				d.arena = jsonscan.Unescape(d.arena, value)
				value = d.arena[start:]
			}
		default:
			for end = 1; end < len(line) && line[end] != ' ' && line[end] != '\t'; {
				end++
			}
			value, line, paired = line[1:end], line[end:], true
			if end == 1 {
				kind = null
			}
		}
		if m.column >= 0 {
			d.fill(m, kind, value)
		} else if m.newKey != nil {
			d.newKeys = append(d.newKeys, *m.newKey)
		}
	}
	if !paired {
		return errNoPairs
	}
	return nil
}

// foreseenPairs is how many of a line's keys are remembered for the next.
const foreseenPairs = 64

// pair is a key of an earlier line.
type pair struct {
	key []byte
	match
}

// pairKey reads a line's nth key, which is likely that of the line before. end is 0 if there is none.
func (d *Decoder) pairKey(text []byte, n int) (m match, end int) {
	if n < len(d.pairs) {
		if p := &d.pairs[n]; len(text) > len(p.key) && text[len(p.key)] == '=' && bytes.HasPrefix(text, p.key) {
			return p.match, len(p.key)
		}
	}
	for end < len(text) && text[end] != '=' && text[end] != '"' && text[end] != ' ' && text[end] != '\t' {
		end++
	}
	if end == 0 || end < len(text) && text[end] == '"' {
		return m, 0
	}
	m = d.columnOf(text[:end])
	if n == len(d.pairs) && n < foreseenPairs {
		d.pairs = append(d.pairs, pair{})
	}
	if n < len(d.pairs) && end <= maxCachedKeySize {
		d.pairs[n] = pair{append(d.pairs[n].key[:0], text[:end]...), m}
	}
	return m, end
}
